"""One unknown of a system of equations, as a part of a SymPy expression and as a Definition."""

from __future__ import annotations

import collections
import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.caching import cached
from theorykit.definitions import expansion, slopes
from theorykit.definitions.definition import Definition, Formula, Values
from theorykit.definitions.puiseux import constant_bits
from theorykit.distributions.shares import Requirement
from theorykit.equations.branches import FromInfinity
from theorykit.equations.laurent import W
from theorykit.equations.problem import Orders, Problem
from theorykit.equations.subspaces import staying_at_zero
from theorykit.errors import ConvergenceError, InputError, TheoryError, UnprovableError
from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import names_in, substitute
from theorykit.numerics.arithmetic import Array, Entries, Floats
from theorykit.numerics.checked_form import CheckedForm
from theorykit.numerics.evaluate import approximate, evalf, has_nodes
from theorykit.numerics.nodes import Held, NeedsValuesError, Node, outermost_nodes
from theorykit.numerics.precision import FLOAT_DIGITS, Approximation, context, to_digits
from theorykit.proofs.forms import ProofSystem, SystemRoot, provable
from theorykit.reading.numbers import exact

SWEEP_DIGITS = 10
# Digits are printed from floats only if they hold with this many times the estimated error.
_CAUTION = 8
# Branches are chosen in floats, which must be able to tell a point from one 2^-this away.
_DEEPEST_PROBE = 40
_HIGHEST_ORDER, _MOST_DERIVATIVES = 30, 200


class _HeldProblem(Held):
    __slots__ = ()

    def _hashable_content(self) -> tuple[Any, ...]:
        return _content(self.content)

    def _sympystr(self, printer: Any) -> str:
        return "equations"


@cached(256)
def _content(problem: Problem) -> tuple[sympy.Basic, ...]:
    parts = problem.residuals, problem.unknowns, problem.parameters
    return (*(sympy.Tuple(*part) for part in parts), problem.branch.fingerprint())


class Root(Node):
    """Unknown number `index` of a Problem at these `values`, differentiated in `orders`."""

    has_puiseux_series = True

    @staticmethod
    def of(problem: Problem, index: int, values: Sequence[sympy.Expr]) -> Root:
        return Root(_HeldProblem(problem), sympy.Integer(index), sympy.Tuple(), *values)

    @property
    def problem(self) -> Problem:
        return self.args[0].content

    @property
    def index(self) -> int:
        return int(self.args[1])

    @property
    def orders(self) -> Orders:
        return tuple(map(int, self.args[2]))

    @property
    def values(self) -> tuple[sympy.Expr, ...]:
        return self.args[3:]

    def approximate(self, ctx: Context) -> Approximation:
        if self.orders and (rest := self._without_zeros(self.values, self.orders)) is not None:
            return approximate(rest, ctx)
        value, error = self.problem.precisely(self.values, self.orders, self.index, ctx.prec)
        return Approximation(value if value.imag else value.real, error)

    def _without_zeros(self, values: tuple[sympy.Expr, ...], moving: Orders) -> sympy.Expr | None:
        """The same from the other equations, if some unknowns stay 0 as these parameters move.

        The equations of those unknowns may have no derivative there, as √q has none at q = 0.
        """
        if (found := staying_at_zero(self.problem, values, moving)) is None:
            return None
        space, point = found
        if self.index not in space.free_rows:
            return sympy.S.Zero
        held = _HeldProblem(space.system.near(point[space.free_rows]))
        return Root(held, sympy.Integer(space.free_rows.index(self.index)), self.args[2], *values)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        return functools.partial(_at_arrays, self, names, False)

    def estimate_form(self, names: tuple[str, ...]) -> Callable[..., tuple[Any, Any]]:
        return functools.partial(_at_arrays, self, names, True)

    def at_end_of(
        self, symbol: sympy.Symbol, path: tuple[sympy.Rational, ...], ctx: Context | None
    ) -> Approximation:
        way = tuple(tuple(x.xreplace({symbol: t}) for x in self.values) for t in path)
        if self.orders and (rest := self._without_zeros(way[-1], self.orders)) is not None:
            return approximate(rest, ctx or context(64))
        return self.problem.at_end_of(way, self.orders, self.index, ctx)

    def is_costly(self) -> bool:
        return self.problem.is_costly

    def most_digits(self) -> int:
        nodes = outermost_nodes(sympy.Tuple(*self.problem.constants()))
        # Solving takes many means. Where each is slow, only floats do that with little work.
        is_slow = (
            x.most_digits() < limits.DIGITS or has_nodes(sympy.Tuple(*x.args)) for x in nodes
        )
        return SWEEP_DIGITS if self.problem.has_integrals and any(is_slow) else limits.DIGITS

    def proof_form(self) -> sympy.Expr:
        problem = self.problem
        if sympy.Tuple(*self.values).has(sympy.I):
            raise UnprovableError("the equations are solved at a complex point")
        at_the_end = dict.fromkeys(
            set(problem.symbols) - {*problem.unknowns, *problem.parameters}, 0
        )
        residuals = tuple(provable(f.xreplace(at_the_end)) for f in problem.residuals)
        guess, branch = functools.partial(_guess, problem), problem.branch.fingerprint()
        system = ProofSystem(
            residuals,
            problem.unknowns,
            problem.parameters,
            guess,
            branch,
            may_jump=problem.branch.may_jump,
        )
        root = SystemRoot.of(system, self.index, self.values)
        return functools.reduce(SystemRoot.in_parameter, self.orders, root)

    def defining_formulas(self) -> tuple[sympy.Expr, ...]:
        return (*self.problem.constants(), *getattr(self.problem.branch, "start", ()))

    def smooth_beside(self, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
        if names_in(sympy.Tuple(self, point)) != (name,):
            raise NeedsValuesError(f"Whether {self} is smooth depends on its other parameters.")
        values = [expansion.smooth_beside(x, name, point, side) for x in self.values]
        depth = min(20 + 2 * constant_bits(self + point), _DEEPEST_PROBE)
        there, nearby = (
            tuple(slopes.close_nodes(substitute(x, {name: at})) for x in values)
            for at in (point, point + sympy.Rational(side, 2**depth))
        )
        moving = tuple(k for k, x in enumerate(values) if name in names_in(x))
        if not _is_smooth_between(self.problem, there, nearby, moving):
            raise ConvergenceError(f"{self} is singular at {name} = {point}.")
        return Root(*self.args[:3], *values)

    def near_infinity(
        self, name: str, point: sympy.Expr, offset: sympy.Expr, terms: int
    ) -> sympy.Expr | None:
        """The series in offset = 1/|name| below the power `terms`, on a branch from there."""
        branch, parameters = self.problem.branch, self.problem.parameters
        if not isinstance(branch, FromInfinity):
            return None
        asymptote, values = branch.asymptote, dict(zip(parameters, self.values, strict=True))
        moving = {
            p for p, value in values.items() if any(s.name == name for s in value.free_symbols)
        }
        if moving != {asymptote.z} or not values[asymptote.z].is_Symbol:
            return None
        series = asymptote.series(terms - asymptote.decays[self.index])[self.index]
        series = series.xreplace({W: 1 / asymptote.z}).diff(
            *(parameters[k] for k in self.orders), (W, 0)
        )
        return series.xreplace(values | {asymptote.z: sympy.sign(point) / offset})

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        """The chain rule. The Problem finds the derivatives by implicit differentiation."""
        held, index, orders, *values = self.args
        lower = math.prod(count + 1 for count in collections.Counter(orders).values())
        if len(orders) >= _HIGHEST_ORDER or lower > _MOST_DERIVATIVES:
            raise InputError(
                f"A solution's derivative is past the limit of order {_HIGHEST_ORDER}, or of "
                f"{_MOST_DERIVATIVES} lower derivatives that it needs. Ask for a lower order."
            )
        return sympy.Add(
            *(
                Root(held, index, sympy.Tuple(*sorted((*orders, k))), *values) * value.diff(symbol)
                for k, value in enumerate(values)
                if symbol in value.free_symbols
            )
        )

    def _arguments(self, write: Callable[[sympy.Basic], str]) -> str:
        pairs = zip(self.problem.parameters, self.values, strict=True)
        return ", ".join(write(p) if p == x else f"{write(p)}={write(x)}" for p, x in pairs)

    def _sympystr(self, printer: Any) -> str:
        name = self.problem.unknowns[self.index].name
        # Unknowns of different systems may share a name, so later ones in a formula get primes.
        alike = vars(printer).setdefault("_problems", {}).setdefault(name, {})
        name += "'" * alike.setdefault(self.problem, len(alike))
        for k in self.orders:
            name = f"d({name})/d{self.problem.parameters[k]}"
        return f"{f'({name})' if self.orders else name}({self._arguments(printer._print)})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        parameters, name = self.problem.parameters, self.problem.unknowns[self.index]
        partials = "".join(rf"\partial_{{{printer._print(parameters[k])}}} " for k in self.orders)
        call = rf"{partials}{printer._print(name)}\left({self._arguments(printer._print)}\right)"
        return rf"\left({call}\right)^{{{exp}}}" if exp else call


def _is_smooth_between(
    problem: Problem, there: tuple[sympy.Expr, ...], nearby: tuple[sympy.Expr, ...], moving: Orders
) -> bool:
    """As `Problem.is_smooth_between`, but unknowns that stay 0 are left out."""
    if (here := staying_at_zero(problem, there, moving)) is None:
        return problem.is_smooth_between(there, nearby)
    (space, point), beside = here, staying_at_zero(problem, nearby, moving)
    if beside is None or beside[0].pinned != space.pinned:
        return False
    if not space.system.unknowns:
        return True
    rest, count = space.system.near(point[space.free_rows]), len(space.system.unknowns)
    if not rest.is_smooth_between(there, nearby):
        return False
    continued, chosen = rest.roughly(nearby)[:count, 0], beside[1][space.free_rows[:count]]
    return np.allclose(continued, chosen, rtol=10.0**-SWEEP_DIGITS, atol=0)


def _guess(problem: Problem, values: Sequence[sympy.Expr], bits: int) -> list[sympy.Expr]:
    roots, count = problem.solution(tuple(values), (), bits), len(problem.unknowns)
    point, error = roots.point[:count, 0], roots.error[:count, 0]
    if any(abs(x.imag) > 4 * size for x, size in zip(point, error, strict=True)):
        raise UnprovableError("the solution is complex")
    return [exact_value(x.real) for x in point]


def _at_arrays(root: Root, names: tuple[str, ...], with_errors: bool, *arguments: Any) -> Any:
    arrays = np.broadcast_arrays(*(np.asarray(argument) + 0.0 for argument in arguments))
    shape = arrays[0].shape if arrays else ()
    columns = [
        np.broadcast_to(column_of(value, names, arrays), shape).ravel() for value in root.values
    ]
    found = _estimates(root, columns, int(np.prod(shape)), with_errors)
    values, errors = (part.reshape(shape)[()] for part in found)
    return (values, errors) if with_errors else values


def column_of(value: sympy.Expr, names: tuple[str, ...], arrays: Sequence[Array]) -> Entries:
    """`value` in floats, for arrays of the parameters; a name alone may be complex."""
    if value.is_Symbol:  # A NumpyForm would drop the imaginary part.
        return arrays[names.index(value.name)]
    if value.free_symbols:
        return CheckedForm(value, names)(*arrays)
    number = complex(evalf(value, FLOAT_DIGITS))
    return number if number.imag else number.real


def values_in_floats(root: Root, columns: Sequence[Array], count: int) -> Array:
    """`root` for columns of parameter values. Points that floats cannot do are done precisely.

    A point without a solution is NaN, unless no point has one.
    """
    return _estimates(root, columns, count, False)[0]


def _estimates(
    root: Root, columns: Sequence[Array], count: int, is_rough: bool
) -> tuple[Array, Array]:
    """The values and their errors. If the caller will judge the errors, a value may be rough."""
    problem = root.problem
    point, error, found = problem.in_floats(columns, count, root.orders)
    row = problem.row(root.index, root.orders)
    values, errors = point[row].copy(), error[row].copy()
    if np.iscomplexobj(values):
        # A path through the complex plane leaves a trace of an imaginary part in a real solution.
        is_real = ~point[len(problem.unknowns) : len(problem.symbols)].imag.any(axis=0)
        values.imag[is_real & (abs(values.imag) <= error[row])] = 0
    failures = []
    allowed = np.inf if is_rough else abs(values) * 10.0**-SWEEP_DIGITS
    for at in np.flatnonzero(~(found & (errors <= allowed))):
        pairs = zip(problem.parameters, columns, strict=True)
        try:
            exactly = [exact(column[at].item(), p.name, allow_complex=True) for p, column in pairs]
            number = complex(evalf(Root(*root.args[:3], *exactly), FLOAT_DIGITS))
        except TheoryError as failure:
            failures.append(failure)
            number = complex(np.nan)
        values[at] = number if np.iscomplexobj(values) else np.nan if number.imag else number.real
        errors[at] = np.abs(number) * Floats.eps
    if failures and len(failures) == count:
        raise failures[0]
    if root.orders:
        with np.errstate(all="ignore"):
            values[problem.has_no_slope(point, root.orders)] = np.nan
    return values, errors


@dataclass(frozen=True)
class Constrained(Formula):
    """A formula whose parameters must meet `requirements`."""

    requirements: tuple[Requirement, ...] = ()

    def with_values(self, values: Values) -> Definition:
        updated = super().with_values(values)
        for requirement in self.requirements:
            requirement.check(substitute(substitute(requirement.expr, dict(self.values)), values))
        return updated

    def array_function(self) -> Callable[..., Any]:
        rules = [r._replace(expr=substitute(r.expr, dict(self.values))) for r in self.requirements]
        return functools.partial(checked_at_arrays, self.expr, self.parameters(), rules)


class Solved(Constrained):
    """A formula that may be a Root."""

    @property
    def takes_complex(self) -> bool:
        return True

    def most_digits(self) -> int:
        return min(
            [super().most_digits(), *(x.most_digits() for x in outermost_nodes(self.formula))]
        )

    def evalf(self, digits: int) -> sympy.Expr:
        """A few digits of roots with integrals come from floats, if those decide them."""
        nodes = outermost_nodes(self.expr)
        roots = [x for x in nodes if isinstance(x, Root) and x.problem.has_integrals]
        if roots and digits <= SWEEP_DIGITS + 2 and not self.expr.free_symbols:
            with contextlib.suppress(ConvergenceError):
                rough = {x: x.problem.estimate(x.values, x.orders, x.index) for x in roots}

                def from_floats(ctx: Context) -> Approximation:
                    known = {
                        root: Approximation(ctx.mpf(value), ctx.mpf(_CAUTION * error))
                        for root, (value, error) in rough.items()
                    }
                    return approximate(self.expr, ctx, known)

                return to_digits(from_floats, digits, extra_bits=0)
        return super().evalf(digits)


def checked_at_arrays(
    expr: sympy.Expr, names: tuple[str, ...], requirements: Sequence[Requirement], *arrays: Any
) -> Any:
    """`expr` in float64, for arrays of its parameters that meet the `requirements`."""
    require_at_arrays(requirements, names, arrays)
    form = expr.array_form(names) if isinstance(expr, Root) else CheckedForm(expr, names)
    return form(*arrays)


def require_at_arrays(
    requirements: Sequence[Requirement], names: tuple[str, ...], arrays: Sequence[Any]
) -> None:
    """Refuse arrays of the named parameters that break a requirement."""
    for requirement in requirements:
        if set(names_in(requirement.expr)) <= set(names):
            values = np.asarray(column_of(requirement.expr, names, arrays)).real
            requirement.check(sympy.Float(values.min(initial=np.inf), 6))


class Bound(Requirement):
    """The distance of a parameter from an end of its domain. `what` states the bound."""

    def check(self, value: sympy.Expr) -> None:
        if value.is_extended_negative:
            raise InputError(f"{self.what}, by its domain.")
