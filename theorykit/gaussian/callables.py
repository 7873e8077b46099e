"""The Gaussian mean of a plain Python function, at the accuracy that the function allows."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, SupportsIndex

import mpmath
import numpy as np
import sympy
from sympy.printing.printer import Printer

from theorykit import limits
from theorykit.definitions.definition import Definition, Label, Values
from theorykit.errors import ConvergenceError, InputError, UnresolvedZeroError
from theorykit.formulas.number_types import Context, Number, RawApproximation
from theorykit.means.integration import user_function
from theorykit.means.integration.black_box import REACHES, UndefinedPointError, opaque_mean
from theorykit.montecarlo.estimate import Floats
from theorykit.montecarlo.simulator import Simulation, Simulator, Unreachable
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import FLOAT_DIGITS, Approximation, bits_for, context
from theorykit.reading.numbers import exact

_DOUBLE_DIGITS, _MPMATH_DIGITS = 12, 100
# Up to this working precision, float64 is tried alone.
_FLOAT_WORKING_BITS = 80
_GUARD_BITS = 16
# `evalf` asks for 20 bits beyond the last digit, to round it correctly. Float64 has too few, so
# this many are waived. The last digit is then right to within one unit.
_WAIVED_BITS = 16
# A digit is trusted if one unit in its place is at least this many times the error.
_MARGIN = 128
_PILOT, _BUDGET = 40, 4_000
# In a check by simulation, a mean counts as 0 if it is below this fraction of E|f|.
_ZERO = 0.01


@dataclass(frozen=True, eq=False)
class CallableMean(Definition):
    """E function(z), where `breakpoints` are the places that quadrature must not step over."""

    function: Callable[..., Any]
    breakpoints: tuple[sympy.Expr, ...] = ()
    _precise: dict[int, RawApproximation | str] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, function: Callable[..., Any], breakpoints: object) -> CallableMean:
        """Checks both, without calling the function."""
        _require_one_argument(function)
        if isinstance(breakpoints, str) or not isinstance(breakpoints, Iterable):
            breakpoints = () if breakpoints is None else (breakpoints,)
        given = list(itertools.islice(breakpoints, limits.BREAKPOINTS + 1))
        limits.whole_number(len(given), "The number of breakpoints", most=limits.BREAKPOINTS)
        points = tuple(exact(point, "A breakpoint") for point in given)
        if names := [point for point in points if point.free_symbols]:
            raise InputError(f"A breakpoint must be a number, not {names[0]}.")
        return cls(function, tuple(point for point in points if not point.is_infinite))

    def derive(self) -> sympy.Expr:
        return CallableIntegral(self)

    def with_values(self, values: Values) -> Definition:
        return self

    def label(self) -> Label:
        return Label(rests_on="adaptive quadrature of a Python function")

    def approx(self, ctx: Context) -> Approximation:
        """The best that can be had with about the precision of `ctx`."""
        value, error = map(ctx.mpf, self._in_floats)
        if ctx.prec > _FLOAT_WORKING_BITS and not isinstance(raw := self._in_mpmath(ctx.prec), str):
            precise = Approximation(*map(ctx.make_mpf, raw))
            return precise if precise.error < error else Approximation(value, error)
        return Approximation(value, error)

    @functools.cached_property
    def _in_floats(self) -> tuple[float, float]:
        values = functools.partial(user_function.finite_values, self.function)
        value, error = opaque_mean(values, [float(x) for x in self.breakpoints], mpmath.fp)
        return float(value), float(error) + 1e-300

    def _in_mpmath(self, bits: int) -> RawApproximation | str:
        """The value and its error as raw numbers, or why the function gives only floats."""
        bits = min(bits, bits_for(_MPMATH_DIGITS) + 4 * _GUARD_BITS)
        if bits not in self._precise:
            ctx = context(bits + _GUARD_BITS)
            cuts = [approximate(point, ctx).value for point in self.breakpoints]
            values = functools.partial(user_function.precise_values, self.function, ctx)
            try:
                value, spread = opaque_mean(values, cuts, ctx)
                self._precise[bits] = value._mpf_, spread._mpf_
            except user_function.FloatOnlyError as error:
                self._precise[bits] = str(error)
            except (UndefinedPointError, ConvergenceError):
                self._precise[bits] = "it could not be followed in higher precision"
        return self._precise[bits]

    def _float_digits(self) -> int:
        return min(_digits_in(*self._in_floats), _DOUBLE_DIGITS)

    def _why_only_floats(self) -> str | None:
        found = self._in_mpmath(_FLOAT_WORKING_BITS + _GUARD_BITS)
        return found if isinstance(found, str) else None

    def most_digits(self) -> int:
        in_floats = max(self._float_digits(), 1)
        if self._why_only_floats():
            return in_floats
        # A singular point can leave fewer correct digits than float64 has.
        had = _digits_in(*self.approx(context(_FLOAT_WORKING_BITS + _GUARD_BITS)))
        return had if 0 < had < FLOAT_DIGITS else _MPMATH_DIGITS

    def evalf(self, digits: int) -> sympy.Expr:
        had = self._float_digits()
        if digits > had and (reason := self._why_only_floats()):
            raise _too_few_digits(digits, had, reason, self._in_floats)
        if digits > _MPMATH_DIGITS:
            raise ConvergenceError(
                f"A Python function gives at most {_MPMATH_DIGITS} digits, not {digits}. Give it "
                "as a formula for more."
            )
        return super().evalf(digits)

    def why_unprovable(self) -> str:
        return "a Python function cannot be looked into, so type its formula"

    def simulation(self) -> Simulation:
        from theorykit.simulators.gaussian import GaussianTrial, mixture_for

        integrand = functools.partial(_at_samples, self.function)
        edges = sorted(map(float, self.breakpoints))
        edges = [edges[0] - 1, *edges, edges[-1] + 1] if edges else []
        hints = np.array([[(left + right) / 2 for left, right in itertools.pairwise(edges)]])
        if (mixture := mixture_for([integrand], hints)) is None:
            return Unreachable("the mass lies in more far or narrow places than sampling can cover")
        trial = GaussianTrial(integrand, mixture)
        values = trial.weighted_values(trial.points(np.random.default_rng(0)))
        size = float(np.abs(values).mean()) * sum(part.points for part in trial.mixture)
        description = "stratified averages of the function over Gaussian samples"
        return Simulator(trial, description, atol=_ZERO * size, max_trials=_BUDGET, pilot=_PILOT)


def _require_one_argument(function: Callable[..., Any]) -> None:
    try:
        inspect.signature(function).bind(0.0)
    except TypeError:
        raise InputError(
            "The function must take one argument, z. Fix the others with a lambda."
        ) from None
    except ValueError:
        return  # A built-in function may not tell its signature.


def _digits_in(value: Number, error: Number) -> int:
    return int(math.log10(max(abs(value) / error / _MARGIN, 1))) if error else _MPMATH_DIGITS


def _too_few_digits(
    digits: int, had: int, reason: str, approx: tuple[float, float]
) -> ConvergenceError:
    value, error = approx
    if abs(value) < _MARGIN * error:
        return UnresolvedZeroError(
            f"The mean cannot be told from 0: its size is below about {abs(value) + error:.0e}, "
            "and a Python function offers no proof that it is 0. Give it as a formula."
        )
    return ConvergenceError(
        f"This Python function gives {had} digits of its mean, not {digits}, because {reason}. "
        "For more, give it as a formula, or write it with mpmath's functions and exact constants."
    )


def _at_samples(function: Callable[..., Any], points: Floats) -> tuple[Floats, Floats]:
    (x,) = points
    values = np.zeros_like(x)
    is_near = np.abs(x) < REACHES[0]
    values[is_near] = user_function.float_values(function, x[is_near])
    # Where float64 overflows, the density is too small for a simulation to notice.
    values[~np.isfinite(values) & (np.abs(x) > REACHES[-1])] = 0
    return values, np.zeros_like(x)


class CallableIntegral(Node):
    """A `CallableMean` as a part of a SymPy expression."""

    is_real = True
    is_Atom = True
    mean: CallableMean

    def __new__(cls, mean: CallableMean) -> CallableIntegral:
        node = super().__new__(cls)
        node.mean = mean
        return node

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return _integral_of, (self.mean.function, self.mean.breakpoints)

    def _hashable_content(self) -> tuple[object, ...]:
        return id(self.mean.function), *self.mean.breakpoints

    def approximate(self, ctx: Context) -> Approximation:
        value, error = self.mean.approx(ctx)
        return Approximation(
            value, ctx.ldexp(error, -_WAIVED_BITS) if abs(value) > _MARGIN * error else error
        )

    def doit(self, **hints: object) -> sympy.Expr:
        return self

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        return sympy.S.Zero

    def _name(self) -> str:
        name = str(getattr(self.mean.function, "__name__", ""))
        return name if name.isidentifier() else "f"

    def _sympystr(self, printer: Printer) -> str:
        return f"E[{self._name()}(z)]"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        name = self._name().replace("_", r"\_")
        return rf"\mathbb{{E}}\left[\operatorname{{{name}}}(z)\right]" + (
            f"^{{{exp}}}" if exp else ""
        )


def _integral_of(function: Callable[..., Any], breakpoints: tuple[sympy.Expr, ...]) -> sympy.Expr:
    return CallableIntegral(CallableMean(function, breakpoints))
