"""Puiseux series of roots of equations, at poles, edges and infinite parameters.

Near such a point a root is a series in a fractional power of the distance t, and implicit
differentiation fails. So the formula is evaluated with many digits at distances far smaller than
any constant in it. The power law there gives the leading power, and extrapolation to t = 0 gives
the coefficients. A formula that is no such series, as with a logarithm, fails to extrapolate.
"""

from __future__ import annotations

import contextlib
import math

import sympy
from sympy.printing.printer import Printer

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas.number_types import Context, Number
from theorykit.formulas.structure import detail_bits
from theorykit.numerics.evaluate import approximate, evalf, sign_of
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation, context

T = sympy.Dummy("t", dummy_index=0, positive=True)
# The series is sought in t^(1/q) for these q.
DENOMINATORS = (1, 2, 3, 4, 6)
_MOST_SAMPLES = 80
_LEAST_BITS_A_SAMPLE = 3
# A formula with a larger leading power than this is taken to vanish faster than any power, as
# exp(-1/t) does.
_FLAT = 10_000

_Coefficients = dict[sympy.Rational, Approximation]


class Coefficient(Node):
    """A coefficient of a series, found numerically from a formula in the distance `T`.

    Its last argument is a sign. That is kept outside, so that a sum prints as a − b.
    """

    is_number = True

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return set()

    @classmethod
    def class_key(cls) -> tuple[int, int, str]:
        """It is printed first in a product, as a number is."""
        return sympy.Number.class_key()

    def doit(self, **hints: object) -> sympy.Expr:
        return self

    def _shown(self) -> sympy.Expr:
        """As many digits as can be had, up to 15."""
        for digits in range(min(self.most_digits(), 15), 1, -1):
            with contextlib.suppress(ConvergenceError):
                return evalf(self, digits)
        return evalf(self, 1)

    def _sympystr(self, printer: Printer) -> str:
        value = self._shown()
        return str(value) if value.is_positive else f"({value})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        value = self._shown()
        shown = printer._print(value)
        shown = shown if value.is_positive and not exp else rf"\left({shown}\right)"
        return f"{shown}^{{{exp}}}" if exp else shown


class PuiseuxCoefficient(Coefficient):
    """`sign` times the coefficient of t^power in `formula`, in the series that stops at t^end."""

    def approximate(self, ctx: Context) -> Approximation:
        formula, power, end, sign = self.args
        bits = max(ctx.prec, _confirming_bits(formula))
        value, error = _coefficients(formula, end, bits)[power]
        return Approximation(int(sign) * ctx.convert(value), ctx.convert(error))


def puiseux_series(formula: sympy.Expr, offset: sympy.Symbol, end: int) -> sympy.Expr:
    """The powers below `end` of a small positive `offset`, the only name in `formula`."""
    formula = formula.xreplace({offset: T})
    found = _coefficients(formula, end, _confirming_bits(formula))
    return sympy.Add(
        *(
            _coefficient(formula, power, sympy.Integer(end)) * offset**power
            for power, (value, error) in found.items()
            if abs(value) > 4 * error
        )
    )


def puiseux_limit(formula: sympy.Expr, offset: sympy.Symbol) -> sympy.Expr:
    """The limit as a positive `offset`, the only name in `formula`, tends to 0."""
    formula = formula.xreplace({offset: T})
    if (power := _leading_power(formula)) is sympy.oo:
        return sympy.S.Zero
    coefficient = _coefficient(formula, power, power + sympy.Rational(1, 100))
    if power < 0:
        return sign_of(coefficient) * sympy.oo
    return coefficient if power == 0 else sympy.S.Zero


def _coefficient(formula: sympy.Expr, power: sympy.Expr, end: sympy.Expr) -> sympy.Expr:
    value = _coefficients(formula, end, _confirming_bits(formula))[power].value
    sign = sympy.Integer(-1 if value.real < 0 and not value.imag else 1)
    return sign * PuiseuxCoefficient(formula, power, end, sign)


def power_law(formula: sympy.Expr, offset: sympy.Symbol) -> tuple[sympy.Expr, int]:
    """The leading power, and the q for which the series goes on in powers of offset^(1/q)."""
    formula = formula.xreplace({offset: T})
    first = _leading_power(formula)
    found = _coefficients(formula, first + 1, _confirming_bits(formula))
    return first, len(found)


def constant_bits(formula: sympy.Expr) -> int:
    """The length of the longest constant, in the formula or in the equations of its roots."""
    inside = [part for node in formula.atoms(Node) for part in node.defining_formulas()]
    return max(map(detail_bits, [formula, *inside]))


def _confirming_bits(formula: sympy.Expr) -> int:
    """The bits to which an extrapolation must converge, so as to rule out a finer feature."""
    return 96 + 3 * constant_bits(formula)


def _depth(formula: sympy.Expr) -> int:
    """The samples lie at multiples of 2^-depth."""
    return 32 + 2 * constant_bits(formula)


@cached(1024)
def _sample(formula: sympy.Expr, t: sympy.Rational, digits: int) -> sympy.Expr:
    return evalf(formula.xreplace({T: t}), digits)


@cached(128)
def _leading_power(formula: sympy.Expr) -> sympy.Expr:
    t, ctx = sympy.Rational(1, 2 ** _depth(formula)), context(64)
    near, far = (abs(approximate(_sample(formula, k * t, 15), ctx).value) for k in (1, 2))
    if not (near or far):
        return sympy.oo
    slope = ctx.log(far / near, 2) if near and far else ctx.nan
    if slope > _FLAT:
        return sympy.oo
    if (power := nearest_power(float(slope))) is None:
        raise _no_series()
    return power


def nearest_power(slope: float) -> sympy.Rational | None:
    """The simple fraction that a slope on logarithmic axes is close to, if there is one."""
    if not abs(slope) < _FLAT:
        return None
    power = sympy.Rational(slope).limit_denominator(max(DENOMINATORS))
    return power if abs(float(power) - slope) < 0.01 else None


@cached(128)
def _coefficients(formula: sympy.Expr, end: sympy.Rational, bits: int) -> _Coefficients:
    first = _leading_power(formula)
    if first is sympy.oo:
        return {}
    # The leading coefficient is always fitted, since that confirms the leading power.
    for q in (q for q in DENOMINATORS if (first * q).is_Integer):
        count = max(int(sympy.ceiling((end - first) * q)), 1)
        if fitted := _extrapolated(formula, first, q, count, bits):
            powers = (first + sympy.Rational(k, q) for k in range(count))
            return {p: approx for p, approx in zip(powers, fitted, strict=True) if p < end}
    raise _no_series()


def _extrapolated(
    formula: sympy.Expr, first: sympy.Rational, q: int, count: int, bits: int
) -> list[Approximation] | None:
    """The first `count` coefficients of formula/t^first in s = t^(1/q), if they settle.

    Each sample raises the degree of the interpolating polynomial by one. What that changes in a
    coefficient is the estimate of its error.
    """
    depth = max(_depth(formula), bits // 8)
    most = min(count + 4 + bits * q // 16, _MOST_SAMPLES)
    digits = 32 * math.ceil((bits + depth * (count - 1) / q + 6 * most) * 0.302 / 32)
    ctx = context(4 * digits)
    points: list[Number] = []
    differences: list[Number] = []
    # The low coefficients of the polynomial, and of the product of all (s − point) so far.
    fitted, basis = [ctx.zero] * count, [ctx.one] + [ctx.zero] * (count - 1)
    history: list[float] = []
    for index in range(most):
        t = sympy.Rational(index + 1, 2**depth)
        s = ctx.root(ctx.ldexp(index + 1, -depth), q)
        row = [approximate(_sample(formula, t, digits), ctx).value / s ** int(first * q)]
        for point, earlier in zip(reversed(points), differences, strict=True):
            row.append((row[-1] - earlier) / (s - point))
        points.append(s)
        differences, changes = row, [row[-1] * b for b in basis]
        fitted = [c + change for c, change in zip(fitted, changes, strict=True)]
        basis = [lower - s * b for lower, b in zip([0, *basis], basis, strict=False)]
        if index < count:
            continue
        sizes = [max(abs(c), abs(fitted[0])) for c in fitted]
        miss = max(abs(change) / size for change, size in zip(changes, sizes, strict=True))
        history.append(-ctx.mag(miss) if miss else math.inf)
        if history[-1] > bits:
            return [
                Approximation(c, ctx.ldexp(x, -bits)) for c, x in zip(fitted, sizes, strict=True)
            ]
        if len(history) > 2 and history[-1] - history[-3] < 2 * _LEAST_BITS_A_SAMPLE:
            return None
    return None


def _no_series() -> ConvergenceError:
    return ConvergenceError(
        "The formula is singular here, and no series in powers of the distance fits it. It may "
        "hold a logarithm or an exponential. Evaluate it at values close by."
    )
