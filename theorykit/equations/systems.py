"""Systems of self-consistent equations that a user writes down."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.display.console import printable
from theorykit.display.latex import latex
from theorykit.display.steps import READ_AS, Step, Steps
from theorykit.equations import averages
from theorykit.equations.asymptotics import decaying_branch
from theorykit.equations.branches import Branch, FromInfinity, FromStart
from theorykit.equations.problem import Problem
from theorykit.equations.reading import equations_from
from theorykit.equations.root import SWEEP_DIGITS, Root, Solved
from theorykit.equations.spectrum import Spectrum
from theorykit.equations.support import Transform, spectrum_of
from theorykit.errors import InputError
from theorykit.formulas.numbers import exact, named_values
from theorykit.formulas.symbols import names_in, spelled, substitute, symbol
from theorykit.gaussian.law import names_from
from theorykit.montecarlo.simulator import Unreachable
from theorykit.numerics.means import DiscreteMean
from theorykit.numerics.nodes import Node
from theorykit.quantity import showing
from theorykit.quantity.core import Quantity, definition_of, with_reading
from theorykit.quantity.definition import Label, Values
from theorykit.tables.sweep import grid, sweep_table

if TYPE_CHECKING:
    from theorykit.tables.table import Table

_NO_OBJECT = Unreachable(
    "equations alone define no object to simulate; use tk.Quantity(solution, trial=...)"
)
# The signs with which x and z enter each kernel.
_KERNELS = {"1/(x+z)": (1, 1), "1/(x-z)": (1, -1), "1/(z-x)": (-1, 1)}


def self_consistent(
    equations: object,
    *,
    unknowns: object = None,
    variable: object = None,
    distributions: Mapping[str, object] | None = None,
) -> System:
    """A small system of equations, to be solved to any precision on a branch that is stated.

    Parameters
    ----------
    equations : str, sympy.Eq or a list of them
        A LaTeX ``align`` block holds one a line. ``E[f, g]`` or ``E_g[f]`` is the mean of f over a
        standard normal g, and ``E[f, t=[1, 2]]`` that over listed values, which are equally likely
        unless ``shares=[…]`` follows.
    unknowns : list of str, optional
        One name for each equation. The default is the left sides, if each is a name.
    variable : str, optional
        The parameter at whose large values the default branch is chosen. The default is z.
    distributions : dict, optional
        For each name, a mapping of its values to their shares. ``E[f, t]`` then uses that of t.

    Examples
    --------
    >>> system = tk.self_consistent(["m = 1/(z + 1/(1 + g*m))"], unknowns=["m"], variable="z")
    >>> system.solve(z="0.1", g="1/2")["m"].evalf(30)
    1.48331477354788277116749746463
    >>> evolution = tk.self_consistent("q = E[tanh(sqrt(s*q)*g + s*q), g]")
    >>> evolution.solve(s=2, start={"q": 1})["q"].evalf(10)
    0.6184475093
    """
    sources = list(equations) if isinstance(equations, list | tuple) else [equations]
    limits.whole_number(len(sources), "The number of equations", least=1, most=limits.UNKNOWNS)
    if not isinstance(distributions or {}, Mapping):
        raise InputError("distributions must be a dict such as {'t': {1: '1/2', 2: '1/2'}}.")
    laws = {
        spelled(name): averages.distribution(law, f"the distribution of {name}")
        for name, law in (distributions or {}).items()
    }
    names = () if unknowns is None else tuple(names_from(unknowns, "unknowns"))
    z = "z" if variable is None else spelled(variable)
    read = sympy.Tuple(*(pair for x in sources for pair in equations_from(x, names, z, laws)))
    limits.whole_number(len(read), "The number of equations", most=limits.UNKNOWNS)
    read = substitute(read, {name: symbol(name) for name in names_in(read)})
    if unknowns is None and all(left.is_Symbol for left, _ in read):
        names = tuple(left.name for left, _ in read)
    _check_names(names, read, laws)
    parameters = tuple(name for name in names_in(read) if name not in names)
    if variable is not None and z not in parameters:
        raise InputError(f"The variable {z} is not a parameter of the equations.")
    return System(names, parameters, z if z in parameters else None, read)


def _check_names(unknowns: Sequence[str], equations: sympy.Tuple, laws: Mapping[str, Any]) -> None:
    if not len(unknowns) == len(set(unknowns)) == len(equations):
        raise InputError(
            f"unknowns must list {len(equations)} different names, one an equation. It can be left "
            "out only if each equation has its unknown alone on the left."
        )
    present = set(names_in(equations))
    if absent := set(unknowns) - present:
        raise InputError(f"The unknown {min(absent)} is in none of the equations.")
    if loose := present & set(laws):
        raise InputError(
            f"{min(loose)} has a distribution, so it must stand in E[…, {min(loose)}]."
        )
    for left, right in equations:
        if not set(unknowns) & set(names_in(left - right)):
            raise InputError(f"The equation {left} = {right} says nothing of the unknowns.")


@dataclass(frozen=True, repr=False)
class System:
    """Equations for the `unknowns`, which depend on the `parameters`. See `self_consistent`."""

    unknowns: tuple[str, ...]
    parameters: tuple[str, ...]
    variable: str | None
    _equations: sympy.Tuple

    def solve(
        self,
        values: Mapping[Any, object] | None = None,
        /,
        *,
        start: object = None,
        **keywords: object,
    ) -> Solution:
        """A Quantity for each unknown. Parameters left without values stay its parameters.

        Without `start`, this is the branch on which the unknowns, or as many of them as can, decay
        like 1/z. It is followed in from infinity to z, which may be complex.

        `start` maps each unknown to a number. A start near a solution gives that one. From farther
        off, equations x = f(x) are iterated, and others are searched by Newton's method.

        Raises
        ------
        InputError
            If no start is given, and no branch decays or several do.
        ConvergenceError
            If there is no solution, or a fold or a branch point is in the way.

        Examples
        --------
        >>> m = tk.self_consistent("m = 1/(z + 1/(1 + g*m))").solve(g=1)["m"]
        >>> m.diff("z").subs(z=1).evalf(10)
        -0.4472135955
        >>> m.series("z", "oo", 4).expr
        1/z - 1/z**2 + 2/z**3
        """
        given = self._given(named_values(values, keywords))
        problem, branch = self._problem(given, start)
        steps = (*self._steps(), Step(branch))
        means = self._equations.atoms(DiscreteMean)
        requirements = tuple(r for mean in means for r in averages.share_requirements(mean.pairs))
        quantities, as_read = {}, [Step(READ_AS, *sides) for sides in self._equations]
        for index, name in enumerate(self.unknowns):
            label = Label(name, latex(symbol(name)), branch)
            solved = Solved(
                Root.of(problem, index, problem.parameters),
                _NO_OBJECT,
                label,
                steps,
                (),
                requirements,
            )
            quantities[name] = with_reading(Quantity(solved.with_values(given)), *as_read)
        root = quantities[self.unknowns[0]].expr
        if not root.free_symbols:
            problem.require_branch(root.values)
        return Solution(quantities)

    def sweep(
        self,
        values: Mapping[Any, object] | None = None,
        /,
        *,
        start: object = None,
        **keywords: object,
    ) -> Table:
        """The unknowns in float64, to 10 digits, over a grid whose last name runs fastest.

        Values may be complex. The digits of a complex result count from its modulus.

        Examples
        --------
        >>> table = tk.self_consistent("m = 1/(z + 1/(1 + g*m))").sweep(g=1, z=[0.5, 1 / 6])
        >>> table["m"].round(10)
        array([1., 2.])
        """
        axes = self._complete(named_values(values, keywords), self.parameters)
        points = grid(axes, allow_complex=True)
        solution = self.solve(start=start)
        results = {name: np.atleast_1d(q.to_numpy()(**points)) for name, q in solution.items()}
        for name, column in results.items():
            for row in np.flatnonzero(np.isnan(column))[:1]:
                point = {key: values[row].item() for key, values in points.items()}
                solution[name].subs(point).evalf(SWEEP_DIGITS)  # It raises, and says why.
        symbols = {name: latex(symbol(name)) for name in (*points, *results)}
        return sweep_table(points, results, symbols=symbols, right_digits=SWEEP_DIGITS)

    def spectrum(
        self,
        values: Mapping[Any, object] | None = None,
        /,
        *,
        unknown: str | None = None,
        kernel: str | None = None,
        **keywords: object,
    ) -> Spectrum:
        """The density, edges and atoms of the law whose Stieltjes transform is an unknown.

        Parameters
        ----------
        unknown : str, optional
            The default is the first.
        kernel : {"1/(x + z)", "1/(x - z)", "1/(z - x)"}, optional
            What the unknown is the mean of. The default is the first if it decays like +1/z, and
            the second if like −1/z.

        Examples
        --------
        >>> tk.self_consistent("m = 1/(z + 1/(1 + g*m))").spectrum(g=4)
        Spectrum: density on [1, 9]; atom of 0.75 at 0
        """
        name = self.unknowns[0] if unknown is None else spelled(unknown)
        if name not in self.unknowns:
            raise InputError(f"unknown must be one of {', '.join(self.unknowns)}, not {name}.")
        named = named_values(values, keywords)
        others = [parameter for parameter in self.parameters if parameter != self.variable]
        root = self.solve(self._complete(named, others))[name].expr
        branch = root.problem.branch
        if branch.asymptote.decays[root.index] != 1 or not branch.is_rational:
            raise InputError(
                f"{name} must decay like 1/{self.variable} and solve rational equations."
            )
        problem = dataclasses.replace(
            root.problem, branch=dataclasses.replace(branch, from_above=True)
        )
        leading = float(
            Quantity(substitute(branch.asymptote.coefficients[root.index], self._given(named)))
        )
        x_sign, z_sign = _kernel_signs(kernel, leading)
        above = Root.of(problem, root.index, root.values)
        return spectrum_of(Transform(above, branch.asymptote.z, x_sign, z_sign))

    def _complete(self, named: dict[str, Any], needed: Sequence[str]) -> dict[str, Any]:
        if set(named) != set(needed):
            raise InputError(
                f"Give values for just these parameters: {', '.join(needed) or 'none'}."
            )
        return named

    def _given(self, named: Mapping[str, object]) -> dict[str, sympy.Expr]:
        if strangers := set(named) - set(self.parameters):
            have = ", ".join(self.parameters) or "none"
            raise InputError(
                f"{min(strangers)} is not a parameter of the system, which has {have}."
            )
        return {name: exact(value, name, allow_complex=True) for name, value in named.items()}

    def _problem(self, given: Values, start: object) -> tuple[Problem, str]:
        """The problem, and its branch in words."""
        # A parameter that is 0 takes terms away, and with them perhaps the leading ones.
        zeros = {name: x for name, x in given.items() if x == 0 and name != self.variable}
        typed = [substitute(left - right, zeros) for left, right in self._equations]
        sides = [averages.written_out(side) for side in typed]
        if any(side.has(sympy.nan, sympy.zoo) for side in sides):
            raise InputError(f"The equations divide by 0{''.join(f' at {n} = 0' for n in zeros)}.")
        residuals = tuple(_closed(averages.for_tape(side)) for side in typed)
        unknowns = tuple(map(symbol, self.unknowns))
        branch: Branch
        if start is not None:
            lefts = [left for left, _ in self._equations]
            if iterates := set(lefts) == set(unknowns):
                residuals = tuple(residuals[lefts.index(unknown)] for unknown in unknowns)
            branch = FromStart(self._start(start), iterates)
            pairs = zip(unknowns, branch.start, strict=True)
            words = "the solution from the start " + ", ".join(f"{x} = {at}" for x, at in pairs)
        elif self.variable is None:
            raise InputError("Choose a solution: give start=, or a variable= in which it decays.")
        else:
            z = symbol(self.variable)
            sums = tuple(map(_closed, sides))
            asymptote = decaying_branch(sums, unknowns, z)
            residuals = residuals if asymptote.residuals == sums else asymptote.residuals
            is_rational = all(residual.is_rational_function(z, *unknowns) for residual in sums)
            branch, words = (
                FromInfinity(asymptote, is_rational),
                f"the branch with {asymptote} at large {z}",
            )
        return Problem(residuals, unknowns, tuple(map(symbol, self.parameters)), branch), words

    def _start(self, start: Any) -> tuple[sympy.Expr, ...]:
        if isinstance(start, Mapping):
            named = named_values(start, {})
        else:
            listed = (
                start
                if isinstance(start, list | tuple) or getattr(start, "ndim", False)
                else [start]
            )
            named = dict(zip((*self.unknowns, "too many"), listed, strict=False))
        if set(named) != set(self.unknowns):
            raise InputError(f"start must give one number for each of {', '.join(self.unknowns)}.")
        numbers = tuple(
            exact(named[x], f"The start of {x}", allow_complex=True) for x in self.unknowns
        )
        if any(number.free_symbols or number.has(sympy.oo, -sympy.oo) for number in numbers):
            raise InputError(f"start must hold finite numbers, not {start}.")
        return numbers

    def _steps(self) -> Steps:
        return Steps(Step("given", left, right) for left, right in self._equations)

    @printable
    def __repr__(self) -> str:
        return "\n".join(f"{left} = {right}" for left, right in self._equations)

    def _repr_latex_(self) -> str:
        return _aligned(f"{latex(a)} &= {latex(b)}" for a, b in self._equations)


def _closed(expr: sympy.Expr) -> sympy.Expr:
    """With closed forms for its Gaussian averages, but for those that have no value somewhere."""
    forms = {node: node.doit() for node in expr.atoms(Node)}
    partial = {node for node, form in forms.items() if form.has(sympy.nan, sympy.oo, -sympy.oo)}
    return expr.xreplace({node: forms[node] for node in forms.keys() - partial})


def _kernel_signs(kernel: object, leading: float) -> tuple[int, int]:
    if kernel is None:
        return 1, 1 if leading > 0 else -1
    if (signs := _KERNELS.get(str(kernel).replace(" ", ""))) is None:
        raise InputError(f"kernel must be one of {', '.join(_KERNELS)}, not {kernel!r}.")
    if signs[1] * leading < 0:
        raise InputError(f"The unknown decays like {leading:g}/z, so it is no mean of {kernel}.")
    return signs


def _aligned(rows: Iterator[str]) -> str:
    body = r" \\ ".join(rows)
    return rf"$\displaystyle \begin{{aligned}} {body} \end{{aligned}}$"


class Solution(Mapping[str, Quantity]):
    """The Quantity of each unknown, by its name."""

    def __init__(self, quantities: dict[str, Quantity]) -> None:
        self._quantities = quantities

    def __getitem__(self, name: object) -> Quantity:
        return self._quantities[spelled(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._quantities)

    def __len__(self) -> int:
        return len(self._quantities)

    @printable
    def __repr__(self) -> str:
        return "\n".join(map(repr, self.values()))

    def _repr_latex_(self) -> str:
        rows = ["& " + showing.as_math(definition_of(quantity)) for quantity in self.values()]
        return _aligned(
            iter([*rows, *(step.latex() for step in next(iter(self.values())).as_read)])
        )
