"""The information exponent and the generative exponent of a link function."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import sympy

from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook, latex
from theorykit.errors import InputError, SuggestsAttributes
from theorykit.gaussian.activation import Activation
from theorykit.gaussian.hermite.expansion import expansion_of
from theorykit.gaussian.hermite.joint import JointLink, read_joint_link
from theorykit.gaussian.hermite.jumps import Jumps, condition_latex, condition_text, jumps_of
from theorykit.gaussian.hermite.leading import (
    LeadingDegree,
    generative_leading,
    information_leading,
)
from theorykit.gaussian.hermite.series import read_link
from theorykit.gaussian.hermite.stages import lowest_degree


def information_exponent(
    link: object, *, variable: object = None, positive: object = ()
) -> Exponent:
    """The lowest degree k ≥ 1 at which the Hermite coefficient E[f h_k] is not 0.

    The definition is that of Ben Arous, Gheissari and Jagannath (2021). A coefficient counts
    however small it is.

    Parameters
    ----------
    link : str, SymPy expression or Activation
        With parameters, the exponent is the generic one, and `jumps` has the exceptions.
    variable : str or list of str, optional
        The name of the variable. The default is z, or else the formula's only name. With several
        names, which are z1, z2, … by default, the degree of a term is its total degree.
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
    >>> e = tk.information_exponent("h3 + h5")
    >>> int(e), e.proved, e.degree
    (3, True, 5)
    >>> tk.information_exponent("z^3 + a*z").jumps
    {Eq(a, -3): 3}
    >>> int(tk.information_exponent("z1*z2 + z3^4", variable=["z1", "z2", "z3"]))
    2
    """
    if (joint := read_joint_link(link, variable, positive)) is not None:
        return Exponent(joint, "information", functools.partial(lowest_degree, joint.variables))
    return Exponent(read_link(link, variable, positive), "information", information_leading)


def generative_exponent(
    link: object, *, variable: object = None, positive: object = ()
) -> Exponent:
    """The lowest information exponent of T(f(z)), over all transformations T of the label.

    The definition is that of Damian, Pillaud-Vivien, Lee and Bruna (2024). For a polynomial it
    is 2 if the polynomial is even, and 1 otherwise. For another link it is given when a
    transformation is found that reaches it, and the lower degrees are proved to be out of reach.
    The parameters are those of `information_exponent`.

    Raises
    ------
    ConvergenceError
        If it cannot be decided. The message says what is known.

    Examples
    --------
    >>> [int(tk.generative_exponent(f)) for f in ("h3", "h4", "z^2*exp(-z^2)")]
    [1, 2, 4]
    """
    return Exponent(read_link(link, variable, positive), "generative", generative_leading)


@functools.total_ordering
@dataclass(frozen=True, repr=False, eq=False)
class Exponent(SuggestsAttributes):
    """An exponent of a link function. ``int(e)`` is its value, and it compares like that number.

    Examples
    --------
    >>> tk.information_exponent("abs")
    information exponent = 2  (proved)
    >>> tk.information_exponent("relu(z + b) - Phi(b)*z").subs(b=1) == 2
    True
    """

    _link: Activation | JointLink
    _kind: str
    _search: Callable[[sympy.Expr], LeadingDegree | None]
    _unsolved = "possibly higher"

    def __post_init__(self) -> None:
        self._leading  # noqa: B018  A link without an exponent is refused at once.

    @functools.cached_property
    def _leading(self) -> LeadingDegree:
        leading = self._search(self._link.expr)
        if leading is None:
            raise InputError(
                f"{self._link.name} is constant, so it has no {self._kind} exponent. "
                "Give a function that depends on its variable."
            )
        return leading

    @property
    def proved(self) -> bool:
        """Whether each lower coefficient was proved to be 0, and not only seen to be tiny."""
        return not self._leading.unproved

    @property
    def degree(self) -> int | float:
        """The degree of the link, or `math.inf` if it is no polynomial."""
        link = self._link
        return link.degree if isinstance(link, JointLink) else expansion_of(link.expr).degree

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that still need values, sorted."""
        return self._link.parameters

    @property
    def jumps(self) -> Jumps:
        """The exponent wherever it is not the generic one, by condition on the parameters.

        A later condition overrides an earlier one. The value is `math.inf` where the link is
        constant, and None for a condition that was not solved: the exponent may differ there,
        and `subs` gives it at any one point.
        """
        return dict(self._jumps)

    @functools.cached_property
    def _jumps(self) -> Jumps:
        return jumps_of(self._link.expr, self._leading, self._search)

    def subs(self, values: Mapping[Any, object] | None = None, /, **keywords: object) -> Exponent:
        """The exponent at these values of parameters, given as keywords or in a mapping."""
        return dataclasses.replace(self, _link=self._link.subs(values, **keywords))

    def __int__(self) -> int:
        return self._leading.degree

    __index__ = __int__

    def __eq__(self, other: Any) -> bool:
        return int(self) == (int(other) if isinstance(other, Exponent) else other)

    def __lt__(self, other: Any) -> bool:
        return int(self) < (int(other) if isinstance(other, Exponent) else other)

    def __hash__(self) -> int:
        return hash(int(self))

    def _sympy_(self) -> sympy.Integer:
        return sympy.Integer(int(self))

    def _evidence(self) -> str:
        if self.proved:
            return "proved"
        degrees = ", ".join(map(str, self._leading.unproved))
        return f"not proved: the coefficients of degree {degrees} were only seen to be tiny"

    @printable
    def __repr__(self) -> str:
        exceptions = "".join(
            f"; {self._unsolved if value is None else sympy.S(value)} if {condition_text(where)}"
            for where, value in self._jumps.items()
        )
        return f"{self._kind} exponent = {int(self)}{exceptions}  ({self._evidence()})"

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self._as_math()}$"

    _latex = as_in_notebook

    def _as_math(self) -> str:
        parts = [rf"\text{{{self._kind} exponent}} = {int(self)}"]
        for where, value in self._jumps.items():
            shown = rf"\text{{{self._unsolved}}}" if value is None else latex(sympy.S(value))
            parts.append(rf"{shown} \text{{ if }} {condition_latex(where)}")
        cases = r";\quad ".join(parts)
        return rf"{cases} \quad \text{{({self._evidence()})}}"
