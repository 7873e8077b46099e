"""The leap exponent of a link function of several variables."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import sympy

from theorykit.definitions.slopes import is_clearly_nonzero
from theorykit.display.console import printable
from theorykit.display.latex import latex
from theorykit.formulas.structure import Variables
from theorykit.formulas.symbols import Z
from theorykit.gaussian.exponents import Exponent
from theorykit.gaussian.hermite.generating import dot
from theorykit.gaussian.hermite.joint import JointLink, read_joint_link
from theorykit.gaussian.hermite.leading import LeadingDegree
from theorykit.gaussian.hermite.series import read_link
from theorykit.gaussian.hermite.stages import Search, Stage
from theorykit.numerics.evaluate import evalf, has_nodes

_SHOWN_DIGITS, _LONGEST_SHOWN = 6, 8


def leap_exponent(link: object, *, variable: object = None, positive: object = ()) -> Leap:
    """The highest Hermite degree that is needed to learn the directions of a link, stage by stage.

    Start with the subspace U = {0}. Expand f in Hermite polynomials of the directions orthogonal
    to U, with coefficients that are functions on U. Take the lowest degree k ≥ 1 that is present,
    and add to U every direction on which that part depends. Repeat until f depends on U alone.
    The leap exponent is the largest k met. It does not depend on the coordinates, and in one
    variable it is the information exponent.

    Parameters
    ----------
    link : str or SymPy expression
        With parameters, the exponent is the generic one, and `jumps` has the exceptions.
    variable : list of str, optional
        The random names. The default is every name z1, z2, … in the formula, or else z.
    positive : list of str
        Parameters that are known to be positive.

    Raises
    ------
    InputError
        If the link is constant.
    DivergenceError
        If E f² is infinite.

    Examples
    --------
    >>> e = tk.leap_exponent("z1 + z1*z2*z3")
    >>> int(e), e.proved
    (2, True)
    >>> e.stages[1]
    Stage(degree=2, directions=((0, 1, 0), (0, 0, 1)))
    """
    joint = read_joint_link(link, variable, positive, least=1)
    if joint is None:
        single = read_link(link, variable, positive)
        joint = JointLink(single.expr, (Z,), single.name)
    return Leap(joint, "leap", functools.partial(_largest_leap, joint.variables))


@dataclass(frozen=True)
class _LeadingLeap(LeadingDegree):
    stages: tuple[Stage, ...] = ()


def _largest_leap(variables: Variables, link: sympy.Expr) -> _LeadingLeap | None:
    search = Search(link, variables)
    if not (stages := tuple(search.stages())):
        return None
    degree = max(stage.degree for stage in stages)
    unproved = sorted({*search.unproved, *([] if search.is_end_proved else [degree + 1])})
    return _LeadingLeap(degree, search.witness(degree), tuple(unproved), stages)


@dataclass(frozen=True, repr=False, eq=False)
class Leap(Exponent):
    """A leap exponent. ``int(e)`` is its value, and it compares like that number.

    Examples
    --------
    >>> tk.leap_exponent("z1 + z2 + z1*z2")
    leap exponent = 2  (proved)
      degree 1: z1 + z2
      degree 2: z1 - z2
    """

    _link: JointLink
    _unsolved = "possibly different"

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The `degree` and the new `directions` of each stage, in the order of learning."""
        assert isinstance(self._leading, _LeadingLeap)
        return self._leading.stages

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the variables, in the order of a direction's entries."""
        return tuple(x.name for x in self._link.variables)

    def _evidence(self) -> str:
        return (
            "proved" if self.proved else "not proved: some coefficients were only seen to be tiny"
        )

    def _forms(self, stage: Stage) -> list[sympy.Expr]:
        return [dot([*map(_shown, vector)], self._link.variables) for vector in stage.directions]

    @printable
    def __repr__(self) -> str:
        rows = (f"  degree {s.degree}: {', '.join(map(str, self._forms(s)))}" for s in self.stages)
        return "\n".join([super().__repr__(), *rows])

    def _as_math(self) -> str:
        rows = [
            rf"\text{{degree {stage.degree}: }} " + r",\ ".join(map(latex, self._forms(stage)))
            for stage in self.stages
        ]
        return r"\begin{array}{l}" + r" \\ ".join([super()._as_math(), *rows]) + r"\end{array}"


def _shown(entry: sympy.Expr) -> sympy.Expr:
    """An entry that is long or holds integrals is shown by its digits, if it has any."""
    is_long = has_nodes(entry) or sympy.count_ops(entry) > _LONGEST_SHOWN
    if is_long and not entry.free_symbols and is_clearly_nonzero(entry):
        return evalf(entry, _SHOWN_DIGITS)
    return entry
