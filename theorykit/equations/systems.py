"""System: self-consistent equations, and the ways to solve them."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.definitions.definition import Values
from theorykit.definitions.special_values import NOT_FINITE
from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook, latex
from theorykit.display.steps import READ_AS, Step
from theorykit.distributions.shares import Requirement
from theorykit.equations import averages, showing
from theorykit.equations.asymptotics import decaying_branch
from theorykit.equations.bounded import WHOLE_LINE, BoundedSystem, Interval, read_range
from theorykit.equations.branch_search import BranchSearch
from theorykit.equations.branches import Branch, FromInfinity, FromStart, named
from theorykit.equations.diagram import Diagram
from theorykit.equations.fixed_points import Equilibrium, equilibrium, fixed_points
from theorykit.equations.iteration import trajectory
from theorykit.equations.problem import Problem
from theorykit.equations.reading import where_defined
from theorykit.equations.root import SWEEP_DIGITS, Bound, Root
from theorykit.equations.solution import Origin, Solution, Solutions
from theorykit.equations.spectrum import Spectrum
from theorykit.equations.support import Transform, spectrum_of
from theorykit.equations.sweeps import Sweep
from theorykit.errors import ConvergenceError, InputError, SuggestsAttributes
from theorykit.formulas.symbols import names_in, spelled, substitute, symbol
from theorykit.numerics.arithmetic import Array, Floats
from theorykit.numerics.nodes import Node
from theorykit.quantity.core import Quantity, definition_of
from theorykit.reading.numbers import exact, named_values
from theorykit.reading.reader import names_in_abs
from theorykit.tables.sweep import sweep_table

if TYPE_CHECKING:
    from theorykit.tables.table import Table

# The signs with which x and z enter each kernel.
_KERNELS = {"1/(x+z)": (1, 1), "1/(x-z)": (1, -1), "1/(z-x)": (-1, 1)}

# An exponent with one of these values is put into the equations. A larger one would be slow.
_DEGREES = frozenset(map(sympy.Integer, range(-64, 65)))


@dataclass(frozen=True, repr=False)
class System(SuggestsAttributes):
    """Equations for the `unknowns`, which depend on the `parameters`. See `self_consistent`."""

    unknowns: tuple[str, ...]
    parameters: tuple[str, ...]
    variable: str | None
    _equations: sympy.Tuple
    # The equations as typed, the parts of `where` that have values, and the declared intervals.
    _steps: tuple[Step, ...]
    _parts: tuple[tuple[str, sympy.Expr], ...]
    _domain: tuple[tuple[str, Interval], ...]
    _potential: sympy.Expr | None
    # What the shares and covariances of its distributions must meet.
    _of_laws: tuple[Requirement, ...]
    # The names under a modulus: in the equations (""), in the potential and in each part.
    _in_abs: tuple[tuple[str, frozenset[str]], ...]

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

        `start` maps each unknown to a number, or to a formula in the parameters. A start near a
        solution gives that one. From farther off, equations x = f(x) are iterated, and others are
        searched by Newton's method. An unknown that an equation gives from the others needs none.

        With neither a start nor a z, this is the only one of the `fixed_points`, or the one with
        the largest potential.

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
        given = self._given(named := named_values(values, keywords))
        if start is None and self._has_equilibrium and set(given) == set(self.parameters):
            return equilibrium(self._origin(self._numbers(given, self.parameters)))[0]
        origin = self._origin(given, names_in_abs(*named.values()))
        problem, words = self._problem(origin, start)
        solution = Solution(origin, problem, {}, words)
        root = definition_of(solution[self.unknowns[0]]).expr
        if not root.free_symbols:
            problem.require_branch(root.values)
            if origin.system.margins and isinstance(problem.branch, FromInfinity):
                _require_inside(origin.system, problem.roughly(root.values), words)
        return solution

    def fixed_points(
        self, values: Mapping[Any, object] | None = None, /, **keywords: object
    ) -> Solutions:
        """A list of all real solutions in the domain, ordered by the first unknown.

        No start is needed. The search is numerical, and the manual says what it can miss.

        Raises
        ------
        ConvergenceError
            If there is no solution in the domain, or if solutions merge, as they do at a fold.

        Examples
        --------
        >>> tk.self_consistent("m = tanh(beta*m)", domain={"m": (-1, 1)}).fixed_points(beta=2)
        m = -0.957504  (stable)
        m = 0  (unstable)
        m = 0.957504  (stable)
        """
        origin = self._origin(self._numbers(named_values(values, keywords), self.parameters))
        return Solutions(solution for solution, _ in fixed_points(origin))

    def branches(
        self,
        parameter: object,
        span: tuple[object, object],
        values: Mapping[Any, object] | None = None,
        /,
        *,
        start: object = None,
        **keywords: object,
    ) -> Diagram:
        """All branches of solutions as `parameter` runs over `span`, with their transitions.

        The result has `folds`, `bifurcations` and `crossings`, a `table` and a `plot`. With
        `start`, only the branch through that solution is followed. The start is taken at the
        first end of `span` that has a solution, unless it gives the parameter a value too.

        Examples
        --------
        >>> system = tk.self_consistent("m = tanh(2*(m + h))", domain={"m": (-1, 1)})
        >>> system.branches("h", (-1, 1)).folds[1]["h"].evalf(20)
        0.26641998767677601178
        """
        name, named = spelled(parameter), named_values(values, keywords)
        if name in named:
            raise InputError(f"{name} is the parameter that varies, so it takes no value.")
        ends = read_range(span, f"The range of {name}")
        origin = self._origin(self._numbers(named, [p for p in self.parameters if p != name]))
        for end in ends:
            self._numbers({**named, name: end}, self.parameters)
        point = None if start is None else self._first_point(origin, name, ends, start)
        search = BranchSearch(origin, symbol(name), ends, point)
        if not search.arcs:
            raise ConvergenceError(
                f"No branch of solutions was found in the domain for {name} from {ends[0]} to "
                f"{ends[1]}. Widen the range or the domain."
            )
        for doubt in dict.fromkeys(search.doubts):
            warnings.warn(f"{doubt} A transition there may be missing.", stacklevel=2)
        return Diagram(search)

    def iterate(
        self,
        values: Mapping[Any, object] | None = None,
        /,
        *,
        steps: int,
        start: object,
        **keywords: object,
    ) -> Table:
        """The trajectory of x ← f(x) from `start`, to 10 digits, with a row for each step from 0.

        The unknowns in `start` are updated together. The others are computed from them at each
        step, as p is from q in a state evolution q ← f(p), p = g(q).

        Examples
        --------
        >>> tk.self_consistent("x = x^2 + c").iterate(steps=3, start=0, c=1)["x"]
        array([0., 1., 2., 5.])
        """
        given = self._numbers(named_values(values, keywords), self.parameters)
        system = self._origin(given).system
        if not system.iterates:
            raise InputError("iterate needs equations x = f(x), each with its unknown on the left.")
        count = limits.whole_number(steps, "steps", most=limits.ITERATIONS)
        first = {
            name: substitute(x, given) for name, x in self._start(start, system, given).items()
        }
        if any(not number.is_extended_real for number in first.values()):
            raise InputError("iterate takes a real start.")
        path = trajectory(system, given | first, [self.unknowns.index(x) for x in first], count)
        results = dict(zip(self.unknowns, path, strict=True))
        symbols = {name: latex(symbol(name)) for name in results}
        points = {"step": np.arange(count + 1)}
        return sweep_table(points, results, symbols=symbols, right_digits=SWEEP_DIGITS)

    def sweep(
        self,
        values: Mapping[Any, object] | None = None,
        /,
        *,
        start: object = None,
        follow: bool = False,
        errors: str = "raise",
        **keywords: object,
    ) -> Table:
        """The unknowns in float64, to 10 digits, over a grid whose last name runs fastest.

        Each point is solved as by `solve`, with a warning if that leads to different branches.
        Values may be complex. The digits of a complex result count from its modulus. Each part
        that `where` names has a column too, with NaN where it has no value.

        Parameters
        ----------
        follow : bool
            Solve only the first point of each curve, and stay on its branch until that ends.
        errors : {"raise", "nan"}
            Whether a point without a solution is an error, or is marked by NaN.

        Examples
        --------
        >>> table = tk.self_consistent("m = 1/(z + 1/(1 + g*m))").sweep(g=1, z=[0.5, 1 / 6])
        >>> table["m"].round(10)
        array([1., 2.])
        >>> magnet = tk.self_consistent("m = tanh(2*(m + h))")
        >>> magnet.sweep(h=[0, -0.2, -0.4], start=1, follow=True, errors="nan")["m"].round(4)
        array([0.9575, 0.8732,    nan])
        """
        if errors not in ("raise", "nan"):
            raise InputError(f"errors must be 'raise' or 'nan', not {errors!r}.")
        axes, origin = (
            self._complete(named_values(values, keywords), self.parameters),
            self._origin({}),
        )
        sweep = Sweep(origin, axes)
        sweep.fill(self._problem(origin, start)[0], follow=follow, must_succeed=errors == "raise")
        if start is not None or self.variable is None:
            sweep.warn_of_jumps(follow=follow)
        return sweep.table()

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
        if self.variable in named:
            raise InputError(
                f"{self.variable} is the variable of the transform, and takes no value."
            )
        root = self.solve(named)[name].expr
        branch = root.problem.branch
        if branch.asymptote.decays[root.index] != 1 or not branch.is_rational:
            raise InputError(
                f"{name} must decay like 1/{self.variable} and solve rational equations."
            )
        problem = dataclasses.replace(
            root.problem, branch=dataclasses.replace(branch, from_above=True)
        )
        leading = substitute(branch.asymptote.coefficients[root.index], self._given(named))
        if leading.free_symbols:  # Its sign tells the convention.
            raise InputError(f"{name} decays like ({leading})/{self.variable}. Give that a value.")
        x_sign, z_sign = _kernel_signs(kernel, float(Quantity(leading)))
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

    def _numbers(self, named: dict[str, Any], needed: Sequence[str]) -> dict[str, sympy.Expr]:
        """A finite real number for each of the `needed` parameters."""
        given = self._given(named)
        for name, value in self._complete(given, needed).items():
            if value.free_symbols or value.has(sympy.I, sympy.oo, -sympy.oo):
                raise InputError(f"{name} must be a finite real number here, not {value}.")
        for requirement in self._requirements():
            requirement.check(substitute(requirement.expr, given))
        return given

    def _requirements(self) -> tuple[Requirement, ...]:
        bounds = (
            Bound(side * (symbol(name) - end), f"{name} must be {words} {end}")
            for name, ends in self._domain
            for side, words, end in zip((1, -1), ("at least", "at most"), ends, strict=True)
            if name in self.parameters and not end.is_infinite
        )
        return (*self._of_laws, *bounds)

    def _typed(self, given: Values) -> list[sympy.Expr]:
        """left − right of each equation, in the order in which they were typed."""
        # The leading terms depend on the exponents, and on the parameters that are 0.
        powers, growing = self._equations.atoms(sympy.Pow), {*self.unknowns, self.variable}
        of_growing = (x for x in powers if self.variable and {*names_in(x.base)} & growing)
        exponents = {name for power in of_growing for name in names_in(power.exp)}
        fixed = {name: x for name, x in given.items() if name != self.variable}
        zeros = {name: x for name, x in fixed.items() if x == 0}
        whole = {name: x for name, x in fixed.items() if name in exponents and x in _DEGREES}
        typed = [substitute(left - right, zeros | whole) for left, right in self._equations]
        if any(where_defined(side).has(sympy.nan, sympy.zoo) for side in typed):
            raise InputError(f"The equations divide by 0{''.join(f' at {n} = 0' for n in zeros)}.")
        return typed

    def _origin(self, given: Values, in_abs: frozenset[str] = frozenset()) -> Origin:
        unknowns, lefts = tuple(map(symbol, self.unknowns)), [left for left, _ in self._equations]
        residuals = tuple(_closed(averages.for_tape(side)) for side in self._typed(given))
        if iterates := set(lefts) == set(unknowns):
            residuals = tuple(residuals[lefts.index(unknown)] for unknown in unknowns)
        domain = tuple(dict(self._domain).get(name, WHOLE_LINE) for name in self.unknowns)
        system = BoundedSystem(
            unknowns, tuple(map(symbol, self.parameters)), residuals, domain, iterates
        )
        as_read = tuple(
            dataclasses.replace(step, reason=READ_AS) if step.reason == "given" else step
            for step in self._steps
        )
        outputs = {name: _closed(averages.for_tape(x)) for name, x in self._parts}
        potential = self._potential and _closed(averages.for_tape(self._potential))
        rules = self._requirements(), {key: names | in_abs for key, names in self._in_abs}
        return Origin(system, given, outputs, potential, self._steps, as_read, *rules)

    @property
    def _has_equilibrium(self) -> bool:
        """Whether, without a start, a solution is chosen from all that there are."""
        has_choice = self._potential is not None or set(dict(self._domain)) & set(self.unknowns)
        return bool(self.variable is None and has_choice)

    def _problem(self, origin: Origin, start: object) -> tuple[Problem, str]:
        """The problem, and its branch in words."""
        system, given = origin.system, origin.values
        if start is None and self._has_equilibrium:
            words = (
                "the only solution in the domain" if origin.potential is None else "the equilibrium"
            )
            return system.problem(Equilibrium(system, origin.potential)), words
        if start is not None or (self.variable is None and not system.fewest_known()):
            first = self._start({} if start is None else start, system, given)
            derived = system.derived([self.unknowns.index(name) for name in first])
            starts = (
                derived[k][1] if k in derived else first[x] for k, x in enumerate(self.unknowns)
            )
            branch = FromStart(tuple(starts), system.iterates, tuple(derived), system.margins)
            words = ", ".join(f"{name} = {at}" for name, at in first.items())
            return system.problem(branch), "the solution" + f" from the start {words}" * bool(words)
        if self.variable is None:
            raise InputError(
                "Choose a solution: give start=, or a variable= in which it decays. "
                "fixed_points() lists them all."
            )
        z, typed = symbol(self.variable), self._typed(given)
        sums = tuple(_closed(averages.written_out(side)) for side in typed)
        asymptote = decaying_branch(sums, system.unknowns, z)
        residuals = tuple(_closed(averages.for_tape(side)) for side in typed)
        residuals = residuals if asymptote.residuals == sums else asymptote.residuals
        is_rational = all(residual.is_rational_function(z, *system.unknowns) for residual in sums)
        problem = Problem(
            residuals, system.unknowns, system.parameters, FromInfinity(asymptote, is_rational)
        )
        return problem, f"the branch with {asymptote} at large {z}"

    def _on_branch(self, branch: Branch, words: str, needed: Sequence[sympy.Symbol]) -> Solution:
        """The solution that a model's own rule picks. The rule reads the `needed` parameters."""
        origin, helpers = self._origin({}), branch.moving()
        kept = dict.fromkeys(p for p in (*origin.system.parameters, *needed) if p not in helpers)
        problem = Problem(origin.system.residuals, origin.system.unknowns, tuple(kept), branch)
        at_the_end = dict.fromkeys(helpers, sympy.S.Zero)
        steps = tuple(
            Step(x.reason, x.left, x.right and x.right.xreplace(at_the_end)) for x in self._steps
        )
        return Solution(dataclasses.replace(origin, steps=steps, as_read=()), problem, {}, words)

    def _start(self, start: Any, system: BoundedSystem, given: Values) -> dict[str, sympy.Expr]:
        """The numbers in a user's start, by name, from which the other unknowns follow."""
        if isinstance(start, Mapping):
            named = named_values(start, {})
        else:
            is_list = isinstance(start, list | tuple) or getattr(start, "ndim", False)
            named = dict(
                zip((*self.unknowns, "too many"), start if is_list else [start], strict=False)
            )
        known = [row for row, name in enumerate(self.unknowns) if name in named]
        if set(named) - set(self.unknowns) or len(known) + len(system.derived(known)) < len(
            self.unknowns
        ):
            raise InputError(
                f"start must give one number for each of {', '.join(self.unknowns)}, but for those "
                "that an equation such as y = f(x) gives from the others."
            )
        numbers = {}
        for row in known:
            name, (low, high) = (
                self.unknowns[row],
                substitute(sympy.Tuple(*system.domain[row]), given),
            )
            numbers[name] = x = exact(named[name], f"The start of {name}", allow_complex=True)
            x = substitute(x, given)
            if set(names_in(x)) - set(self.parameters) or x.has(*NOT_FINITE):
                raise InputError(
                    f"start must hold finite numbers, or formulas in the parameters, not {start}."
                )
            is_outside = (x - low).is_extended_negative or (high - x).is_extended_negative
            if is_outside or (x.has(sympy.I) and (low, high) != WHOLE_LINE):
                raise InputError(
                    f"The start {name} = {named[name]} lies outside its domain, [{low}, {high}]."
                )
        return numbers

    def _first_point(self, origin: Origin, name: str, span: Interval, start: object) -> Array:
        """The solution in floats from which `branches` follows one branch."""
        places: Sequence[object] = span
        if isinstance(start, Mapping) and name in (named := named_values(start, {})):
            places, start = [exact(named.pop(name), name)], named
            if not (places[0].is_number and span[0] <= places[0] <= span[1]):
                raise InputError(f"The start {name} = {places[0]} lies outside its range.")
        failures = []
        for place in places:
            try:
                solution = self.solve({**origin.values, name: place}, start=start)
            except ConvergenceError as failure:
                failures.append(failure)
            else:
                return origin.system.point({**origin.values, name: place, **solution._in_floats()})
        raise failures[0]

    def to_latex(self) -> str:
        """The equations as they were typed, with their "where" list, for a paper's math mode.

        Examples
        --------
        >>> "tanh" in tk.self_consistent("m = tanh(beta*m)").to_latex()
        True
        """
        return showing.system_as_math(self._steps, self._domain)

    @printable
    def __repr__(self) -> str:
        return showing.system_as_text(self._steps, self._domain)

    _latex = as_in_notebook

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.to_latex()}$"


def _require_inside(system: BoundedSystem, point: Array, words: str) -> None:
    if not system.equations.is_inside(point.real, Floats())[0]:
        at = named(system.unknowns, point[:, 0])
        raise ConvergenceError(f"On {words}, {at} lies outside the domain. Give start=.")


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
