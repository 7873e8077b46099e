"""What the recursion settles to: the fixed variance, χ, the depth scale and the edge of chaos.

Floats find the solution that the layers reach. `self_consistent` then gives it to any precision.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.definitions import expansion, slopes
from theorykit.equations.statement import self_consistent
from theorykit.errors import ConvergenceError, DivergenceError
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import Z, substitute, symbol
from theorykit.models.deep_kernel.float_layer import Correlations, FloatLayer
from theorykit.models.deep_kernel.layer import COSINE, SCALE
from theorykit.models.deep_kernel.recursion import Architecture
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.checked_form import CheckedForm
from theorykit.numerics.evaluate import approximate, evalf, sign_of
from theorykit.numerics.nodes import Held, NeedsValuesError, Node
from theorykit.numerics.precision import FLOAT_DIGITS, Approximation, context
from theorykit.reading.numbers import exact

Q, C, GAIN = symbol("q_star", positive=True), symbol("c_star"), symbol("chi_star")
# Variances are surveyed at this many points an octave, over this many octaves.
_POINTS, _OCTAVES = 8, 32
# A relative difference below this is lost in the errors of float64 means.
_NOISE = 1e-9
_CLEAR_OF_THE_EDGE = 2e-3
_MOST_ITERATIONS = 2_000


@dataclass(frozen=True)
class Phase:
    """The results near the numbers of `at`, as formulas in the parameters of `setting`."""

    setting: Architecture
    at: Architecture

    def fixed_variance(self) -> Expr:
        if (line := _affine_map(self.at)) is not None:
            return self._on_a_line(*line)
        return self._solved(Q)

    def _on_a_line(self, slope: Expr, offset: Expr) -> Expr:
        """For the map q → slope·q + offset."""
        if (side := sign_of(slope - 1)) < 0:
            slope, offset = _affine_map(self.setting) or self._refuse_a_derivative()
            return offset / (1 - slope)
        if side > 0 or sign_of(offset):
            raise DivergenceError(
                "The variance grows without bound with the depth, so there is no fixed variance. "
                "Lower weight_variance."
            )
        return self._special(self.at.weight + self.at.bias)

    def chi(self) -> Expr:
        self.at.layer.require_gradient()
        gain = _gain(self.setting)
        if not gain.has(Q):
            return gain
        if _affine_map(self.at) is not None and (q := self.fixed_variance()) != 0:
            return gain.xreplace({Q: q})
        if not _reached_variance(self.at):
            return self._special(self.at.weight * _slope_at_zero(self.at))
        return self._solved(GAIN, GAIN - gain)

    def depth_scale(self) -> Expr:
        here = Phase(self.at, self.at)
        if (side := sign_of(here.chi() - 1)) == 0:
            return self._special(S.Infinity)
        if side < 0:
            return -1 / sympy.log(self.chi())
        here.fixed_variance()  # It must be finite.
        layer, w, b = self.setting.layer, *self.setting[1:]
        if self.at.bias == 0 and self.at.layer.average == 0:
            gain = _in_q(w * layer.slope(S.Zero))
            if gain == 0:
                return self._special(S.Zero)
            if b != 0 or layer.average != 0:
                self._refuse_a_derivative()
            return -1 / sympy.log(self._solved(GAIN, GAIN - gain))
        equations = GAIN - _in_q(w * layer.slope()), C * Q - _in_q(w * layer.product() + b)
        return -1 / sympy.log(self._solved(GAIN, *equations))

    def critical_weight_variance(self) -> Expr:
        self.at.layer.require_gradient()
        layer = self.setting.layer
        slope, square = (_in_q(x) for x in (layer.slope(S.One), layer.product(S.One)))
        if not slope.has(Q):
            return 1 / slope
        first = _can_vanish(self.at) and _slope_at_zero(self.at)
        if first and _settles_at(self.at._replace(weight=1 / first), 0):
            return self._special(1 / first)
        q, w = _critical_point(self.at)
        return self._root(
            GAIN, {Q: q, GAIN: w}, Q - GAIN * square - self.setting.bias, GAIN * slope - 1
        )

    def _solved(self, unknown: sympy.Symbol, *equations: Expr) -> Expr:
        """An unknown of these equations, beside that of the fixed variance."""
        if not (q := _reached_variance(self.at)):
            return self._special(S.Zero)
        start = {Q: q} | ({GAIN: 1.0} if equations else {})
        if sympy.Tuple(*equations).has(C):
            start[C] = _reached_correlation(self.at, q)[0]
        return self._root(unknown, start, Q - _variance_map(self.setting), *equations)

    def _root(
        self, unknown: sympy.Symbol, start: dict[sympy.Symbol, float], *equations: Expr
    ) -> Expr:
        names = [x.name for x in start]
        system = self_consistent(list(equations), unknowns=names)
        return system.solve(start=dict(zip(names, start.values(), strict=True)))[unknown.name].expr

    def _special(self, value: Expr) -> Expr:
        """A value that holds at these very numbers, and need not hold near them."""
        return value if self.setting == self.at else self._refuse_a_derivative()

    def _refuse_a_derivative(self) -> Any:
        raise ConvergenceError(
            "No derivative is known where the fixed point is degenerate, as it is at a variance of "
            "0 and at the edge of chaos. Evaluate at values close by."
        )


def _in_q(formula: Expr) -> Expr:
    return formula.xreplace({SCALE: sympy.sqrt(Q), COSINE: C})


def _variance_map(setting: Architecture) -> Expr:
    return _in_q(setting.weight * setting.layer.product(S.One) + setting.bias)


def _gain(setting: Architecture) -> Expr:
    return _in_q(setting.weight * setting.layer.slope(S.One))


def _affine_map(setting: Architecture) -> tuple[Expr, Expr] | None:
    """The slope and the offset of the variance map, if it is a straight line."""
    offset, rest = sympy.expand_mul(_variance_map(setting)).as_independent(Q, as_Add=True)
    slope = sympy.expand_mul(rest / Q)
    return None if slope.has(Q) else (slope, offset)


def _at_zero(function: Expr) -> list[Expr]:
    return [expansion.limit(function, "z", S.Zero, side) for side in "+-"]


def _can_vanish(setting: Architecture) -> bool:
    """Whether the variance 0 is a fixed point."""
    return setting.bias == 0 and _at_zero(setting.activation) == [0, 0]


def _slope_at_zero(setting: Architecture) -> Expr:
    """The limit of E f′(√q z)² as q tends to 0."""
    return sum(slope**2 for slope in _at_zero(setting.layer.derivative)) / 2


def _in_floats(formula: Expr) -> Callable[[Any], Array]:
    return CheckedForm(formula, [Q.name])


def _crossing(excess: Callable[[Any], Array], first: float, second: float) -> float:
    from scipy.optimize import brentq

    if not excess(first) * excess(second) <= 0:
        raise ConvergenceError("The fixed point is too flat to be found. Move a variance a little.")
    return float(brentq(excess, first, second, xtol=1e-300, rtol=1e-13))


@cached(256)
def _reached_variance(setting: Architecture) -> float:
    """The limit of the variances. A map that rises takes them to the nearest fixed point."""
    formula, start = _variance_map(setting), setting.weight + setting.bias
    q, next_q = float(evalf(start, FLOAT_DIGITS)), _in_floats(formula)
    below, here, above = next_q(q * np.array([0.999, 1, 1.001]))
    if abs(here - q) < _NOISE * q and abs(above - below) < 0.0019 * q:
        return q  # It starts at a stable point, as with SELU, which algebra may fail to prove.
    if (side := sign_of(slopes.close_nodes(formula.xreplace({Q: start})) - start)) == 0:
        return q
    last_short_of_it = q
    for octave in range(_OCTAVES):
        points = q * 2 ** (side * (octave + np.arange(_POINTS + 1) / _POINTS))
        images = next_q(points)
        for index in range(1, _POINTS + 1):
            if not side * (images[index] - images[index - 1]) >= -_NOISE * images[index - 1]:
                return _by_iteration(next_q, q)
            if (excess := side * (images[index] / points[index] - 1)) < -_NOISE:
                return _crossing(lambda x: next_q(x) - x, last_short_of_it, points[index])
            last_short_of_it = points[index] if excess > _NOISE else last_short_of_it
    if side > 0 and last_short_of_it == points[-1]:
        raise DivergenceError(
            f"The variance keeps growing with the depth, past {points[-1]:.0e}, so there is no "
            "fixed variance. Lower weight_variance."
        )
    if (
        side < 0
        and _can_vanish(setting)
        and sign_of(setting.weight * _slope_at_zero(setting) - 1) <= 0
    ):
        return 0.0
    if side < 0 and last_short_of_it == points[-1] and setting.bias != 0:
        return _crossing(lambda x: next_q(x) - x, float(setting.bias) / 2, points[-1])
    raise ConvergenceError(
        "Where the variance settles could not be decided, since a layer hardly changes it. "
        "Move weight_variance or bias_variance a little."
    )


def _by_iteration(next_q: Callable[[Any], Array], q: float) -> float:
    for _ in range(_MOST_ITERATIONS):
        q, earlier = float(next_q(q)), q
        if not np.isfinite(q):
            raise DivergenceError("The variance grows without bound. Lower weight_variance.")
        if abs(q - earlier) < _NOISE * q:
            return _crossing(lambda x: next_q(x) - x, q * 0.9999, q * 1.0001)
    raise ConvergenceError(
        f"The variance has not settled after {_MOST_ITERATIONS:,} layers. It may oscillate."
    )


def _settles_at(setting: Architecture, q: float) -> bool:
    try:
        return abs(_reached_variance(setting) - q) <= 1e-4 * q
    except (ConvergenceError, DivergenceError):
        return False


def _reached_correlation(setting: Architecture, q: float) -> tuple[float, float]:
    """The fixed point c* below 1, and the slope of the map there.

    If χ > 1 there is just one in [0, 1), since the map is convex there.
    """
    variance = context(64).mpf(q)
    layer = FloatLayer(
        setting.layer, float(setting.weight), float(setting.bias), variance, variance
    )

    def step(gap: float) -> tuple[Correlations, Array, Array]:
        return layer(Correlations(np.array([1 - gap]), np.array([gap])))

    def excess(gap: float) -> Array:
        return step(gap)[0].gap[0] / gap - 1

    if not excess(_NOISE) > 0 >= excess(1):
        raise ConvergenceError(
            "The network is too close to the edge of chaos for its fixed correlation to be found."
        )
    gap = _crossing(excess, _NOISE, 1)
    return 1 - gap, float(step(gap)[1][0])


def _float_depth_scale(setting: Architecture) -> float | None:
    """That of a chaotic network, for which digits are slow. None where floats would lose some."""
    setting.layer.require_gradient()
    if _affine_map(setting) is not None or not (q := _reached_variance(setting)):
        return None
    gain, ends = (
        _in_floats(_gain(setting)),
        _in_floats(_variance_map(setting))(q * np.array([0.999, 1.001])),
    )
    pull = abs(1 - (ends[1] - ends[0]) / (0.002 * q))  # The error of q grows as this falls.
    if (gain(q) - 1) * min(pull, 1) < _CLEAR_OF_THE_EDGE:
        return None
    slope = _reached_correlation(setting, q)[1]
    return -1 / math.log(slope) if _CLEAR_OF_THE_EDGE < slope < 1 - _CLEAR_OF_THE_EDGE else None


def _critical_point(setting: Architecture) -> tuple[float, float]:
    """The least q that the layers reach when the weight variance makes χ = 1 there; and that."""
    layer = setting.layer
    slope, square = (_in_floats(_in_q(x)) for x in (layer.slope(S.One), layer.product(S.One)))
    bias = float(setting.bias)

    def excess(q: Any) -> Array:
        return (square(q) / slope(q) + bias) / q - 1

    for low, high in _sign_changes(excess, max(bias, 2.0**-_OCTAVES)):
        q = _crossing(excess, low, high)
        if _settles_at(setting._replace(weight=sympy.Rational(w := 1 / float(slope(q)))), q):
            return q, w
    raise ConvergenceError(
        f"No weight variance was found at which the variance of {setting.activation} settles with "
        "χ = 1. It may have no edge of chaos at this bias_variance; sweep chi to see."
    )


def _sign_changes(function: Callable[[Any], Array], start: float) -> Iterator[tuple[float, float]]:
    last, sign = start, 0
    while start < 2.0**_OCTAVES:
        points = start * 2 ** (np.arange(_POINTS) / _POINTS)
        with np.errstate(all="ignore"):
            values = function(points)
        if not np.isfinite(values).all():
            return
        for point, value in zip(points, values, strict=True):
            if abs(value) > _NOISE:
                if sign * value < 0:
                    yield last, point
                last, sign = point, np.sign(value)
        start *= 2


class _HeldSetting(Held):
    """The name of a result, its LaTeX symbol, a setting and the setting's symbols."""

    __slots__ = ()

    def _hashable_content(self) -> tuple[Any, ...]:
        name, _, setting, _ = self.content
        return name, sympy.Tuple(*setting)


class Settled(Node):
    """A result of `Phase` whose parameters have no values yet, differentiated in some of them."""

    is_real = True

    @staticmethod
    def of(name: str, latex: str, setting: Architecture) -> Expr:
        names = tuple(sympy.ordered(sympy.Tuple(*setting).free_symbols - {Z}))
        return Settled(_HeldSetting((name, latex, setting, names)), sympy.Tuple(), *names)

    def doit(self, **hints: Any) -> Expr:
        name, _, setting, _ = self.args[0].content
        is_general = name in ("chi", "critical_weight_variance") and not _gain(setting).has(Q)
        return (
            self._formula(is_local=bool(self.args[1]))
            if is_general or not self.free_symbols
            else self
        )

    def _setting(self) -> Architecture:
        *_, setting, names = self.args[0].content
        point = dict(zip(names, self.args[2:], strict=True))
        return Architecture(*(slopes.close_nodes(x.xreplace(point)) for x in setting))

    def _formula(self, *, is_local: bool) -> Expr:
        name, _, setting, names = self.args[0].content
        at, point = self._setting(), dict(zip(names, self.args[2:], strict=True))
        formula = getattr(Phase(setting if is_local else at, at), name)()
        for index in self.args[1]:
            formula = slopes.derivative(formula, names[index].name)
        return (
            slopes.close_nodes(substitute(formula, {x.name: v for x, v in point.items()}))
            if is_local
            else formula
        )

    def approximate(self, ctx: Context) -> Approximation:
        return approximate(self.doit(), ctx)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        def at(*point: float) -> float:
            there = substitute(self, dict(zip(names, map(exact, point, names), strict=True)))
            if self.args[0].content[0] == "depth_scale" and not self.args[1]:
                with contextlib.suppress(ConvergenceError):
                    if value := _float_depth_scale(there._setting()):
                        return value
            return float(evalf(there.doit(), FLOAT_DIGITS))

        return np.vectorize(at, otypes=[float])

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        if (there := substitute(self, {name: point})).free_symbols:
            raise NeedsValuesError(f"Whether {self} is smooth depends on its other parameters.")
        there._formula(is_local=True)  # It refuses a degenerate point.
        return self

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        held, orders, *values = self.args
        return sympy.Add(
            *(
                Settled(held, sympy.Tuple(*sorted((*orders, index))), *values) * value.diff(symbol)
                for index, value in enumerate(values)
            )
        )

    def _sympystr(self, printer: Any) -> str:
        name, _, _, names = self.args[0].content
        slopes = "".join(f"d/d{names[index]} " for index in self.args[1])
        return f"{slopes}{name}({', '.join(map(printer._print, self.args[2:]))})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        _, head, _, names = self.args[0].content
        slopes = "".join(rf"\partial_{{{printer._print(names[k])}}} " for k in self.args[1])
        call = rf"{slopes}{head}\left({', '.join(map(printer._print, self.args[2:]))}\right)"
        return rf"\left({call}\right)^{{{exp}}}" if exp else call
