"""Owen's T and the bivariate normal distribution function, as SymPy functions.

Both are computed from wedge probabilities. The wedge W(h, a) = T(h, ∞) − T(h, a) is the probability
that x > |h| and y > a x for independent standard normal x and y. Sums of wedges stay accurate far
into the tails.
"""

from __future__ import annotations

import itertools

import mpmath
import numpy as np
import sympy
from sympy import Expr, S
from sympy.core.function import ArgumentIndexError
from sympy.printing.printer import Printer

from theorykit.caching import cached
from theorykit.errors import InputError
from theorykit.formulas.number_types import Array, Context, Number

_GUARD_BITS = 40
_TIDIED_LENGTH = 80
# From this value of (ah)²/2 on, a Gauss–Laguerre rule of this size gives a wedge to float64.
_FAR_WEDGE, _LAGUERRE_NODES = 2, 48


def normal_pdf(x: Expr) -> Expr:
    """φ, the standard normal density."""
    return sympy.exp(-(x**2) / 2) / sympy.sqrt(2 * sympy.pi)


def normal_cdf(x: Expr) -> Expr:
    """Φ, the standard normal distribution function."""
    return (1 + sympy.erf(x / sympy.sqrt(2))) / 2


def _tail(x: Expr) -> Expr:
    return sympy.erfc(x / sympy.sqrt(2)) / 2


def _tidy(x: Expr) -> Expr:
    is_short = sympy.count_ops(x) <= _TIDIED_LENGTH
    return min(x, sympy.factor(x), key=sympy.count_ops) if is_short else x


class RealFunction(sympy.Function):
    """A real function of real arguments that `compute` evaluates."""

    _latex_name = ""

    def _eval_is_real(self) -> bool | None:
        return all(argument.is_extended_real for argument in self.args) or None

    def singular_arguments(self) -> tuple[Expr, ...]:
        """The expressions at whose zeros it is not analytic."""
        raise NotImplementedError

    def _eval_evalf(self, prec: int) -> Expr | None:
        if not all(argument.is_number for argument in self.args):
            return None
        # In the tails the value is sensitive to its arguments, so the precision is doubled until
        # two results agree.
        ctx, previous = mpmath.MPContext(), None
        for doublings in range(1, 6):
            ctx.prec = prec * 2**doublings + _GUARD_BITS
            point = [argument.evalf(ctx.dps) for argument in self.args]
            if not all(x.is_Number and x.is_finite for x in point):
                return None
            value = self.compute(ctx, *(ctx.make_mpf(x._as_mpf_val(ctx.prec)) for x in point))
            if previous and abs(value - previous) <= ctx.ldexp(abs(value), -prec - 4):
                return sympy.Float(value._mpf_, precision=prec)
            previous = value
        return None

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        arguments = ", ".join(printer._print(argument) for argument in self.args)
        power = f"^{{{exp}}}" if exp else ""
        return rf"{self._latex_name}{power}\left({arguments}\right)"


class owens_t(RealFunction):
    """Owen's function T(h, a) = 1/(2π) ∫₀ᵃ exp(−h²(1 + x²)/2)/(1 + x²) dx, for SymPy.

    It has special values, derivatives, `evalf` and LaTeX, and formulas can name it.

    References
    ----------
    Owen (1956), Tables for computing bivariate normal probabilities.

    Examples
    --------
    >>> tk.owens_t(0, 1)
    1/8
    >>> tk.owens_t(1, 2).evalf(20)
    0.078468186993084096345
    """

    nargs = 2
    _latex_name = "T"

    @classmethod
    def eval(cls, h: Expr, a: Expr) -> Expr | None:
        if a.is_zero or h in (S.Infinity, S.NegativeInfinity):
            return S.Zero
        if h.is_zero:
            return sympy.atan(a) / (2 * sympy.pi)
        if h.could_extract_minus_sign():
            return cls(-h, a)
        if a.could_extract_minus_sign():
            return -cls(h, -a)
        if a is S.One:
            return normal_cdf(h) * _tail(h) / 2
        return _tail(abs(h)) / 2 if a is S.Infinity else None

    def singular_arguments(self) -> tuple[Expr, ...]:
        return ()

    def fdiff(self, argindex: int = 1) -> Expr:
        h, a = self.args
        if argindex == 1:
            return -normal_pdf(h) * sympy.erf(a * h / sympy.sqrt(2)) / 2
        if argindex == 2:
            return sympy.exp(-(h**2) * (1 + a**2) / 2) / (2 * sympy.pi * (1 + a**2))
        raise ArgumentIndexError(self, argindex)

    @classmethod
    def compute(cls, ctx: Context, h: Number, a: Number) -> Number:
        """The value, to the relative precision of the mpmath context."""
        with ctx.extraprec(_GUARD_BITS + 2 * max(0, ctx.mag(h))):
            value = ctx.sign(a) * _owen(ctx, abs(h), abs(a))
        return +value

    @classmethod
    def compute_array(cls, h: Array, a: Array) -> Array:
        """The values in float64."""
        import scipy.special

        return scipy.special.owens_t(h, a)


class bvn_cdf(RealFunction):
    """Φ₂(h, k, ρ) = P(u < h, v < k) for standard normal u and v of correlation ρ, for SymPy.

    It has special values, derivatives, `evalf` and LaTeX, and formulas can name it.

    References
    ----------
    Owen (1956), Tables for computing bivariate normal probabilities.

    Examples
    --------
    >>> tk.bvn_cdf(0, 0, sympy.Rational(1, 2))
    1/3
    >>> tk.bvn_cdf(-1, 2, sympy.Rational(3, 10)).evalf(20)
    0.15781093748898374758
    """

    nargs = 3
    _latex_name = r"\Phi_2"

    @classmethod
    def eval(cls, h: Expr, k: Expr, rho: Expr) -> Expr | None:
        if rho.is_Number and rho is not S.NaN and abs(rho) > 1:
            raise InputError(f"The correlation in bvn_cdf must lie in [-1, 1], not at {rho}.")
        if S.NegativeInfinity in (h, k):
            return S.Zero
        if rho.is_zero or S.Infinity in (h, k):
            return _tail(-h) * _tail(-k)
        if h.is_zero and k.is_zero:
            return sympy.acos(-rho) / (2 * sympy.pi)
        if rho is S.One:
            return _tail(-sympy.Min(h, k))
        if rho is S.NegativeOne:
            return sympy.Piecewise((_tail(-h) - _tail(k), h + k > 0), (0, True))
        return cls(k, h, rho) if h.compare(k) > 0 else None

    def singular_arguments(self) -> tuple[Expr, ...]:
        rho = self.args[2]
        return (1 - rho, 1 + rho) if rho.free_symbols else ()

    def fdiff(self, argindex: int = 1) -> Expr:
        h, k, rho = self.args
        spread = sympy.sqrt(_tidy(1 - rho**2))
        if argindex == 3:
            exponent = _tidy((h**2 - 2 * rho * h * k + k**2) / (1 - rho**2))
            return sympy.exp(-exponent / 2) / (2 * sympy.pi * spread)
        if argindex not in (1, 2):
            raise ArgumentIndexError(self, argindex)
        this, other = (h, k) if argindex == 1 else (k, h)
        return normal_pdf(this) * normal_cdf(_tidy(other - rho * this) / spread)

    @classmethod
    def compute(cls, ctx: Context, h: Number, k: Number, rho: Number) -> Number:
        """The value, to the relative precision of the mpmath context."""
        if abs(rho) > 1:
            raise ValueError("A correlation lies in [-1, 1].")
        if rho == -1 and h + k <= 0:
            return ctx.zero
        closeness = 0 if abs(rho) == 1 else -ctx.mag((1 - rho) * (1 + rho))
        guard, lost = _GUARD_BITS + 2 * max(0, ctx.mag(h), ctx.mag(k)) + max(0, closeness), 0
        while True:
            with ctx.extraprec(guard + lost):
                parts = _quadrant_parts(ctx, h, k, rho)
                value, bits = ctx.fsum(parts), ctx.prec
            cancelled = max(map(ctx.mag, parts)) - ctx.mag(value) if value else bits
            if cancelled <= lost + _GUARD_BITS // 2:
                return +value
            lost = 2 * cancelled

    @classmethod
    def compute_array(cls, h: Array, k: Array, rho: Array) -> Array:
        """The values in float64."""
        from scipy.special import ndtr

        # Past 40 the tail is 0 in float64, and infinite limits need no case of their own.
        h, k, rho = np.broadcast_arrays(np.clip(h, -40.0, 40.0), np.clip(k, -40.0, 40.0), rho)
        low, high = np.minimum(h, k), np.maximum(h, k)
        with np.errstate(all="ignore"):
            spread = np.sqrt((1 - rho) * (1 + rho))
            value = 1.0 * (low > 0)
            for this, other in ((h, k), (k, h)):
                side, pole = np.where(this > 0, -1, 1), np.sign(rho)
                gap = (other - pole * this) + (pole - rho) * this
                value += side * _wedge_array(abs(this), -gap / (abs(this) * spread))
            return np.select(
                [rho == 1, rho == -1, (h == 0) & (k == 0)],
                [ndtr(low), np.maximum(ndtr(low) - ndtr(-high), 0), np.arccos(-rho) / (2 * np.pi)],
                np.maximum(value, 0),
            )


def _upper(ctx: Context, x: Number) -> Number:
    return ctx.erfc(x / ctx.sqrt(2)) / 2


def _is_far(ctx: Context, h: Number, a: Number) -> bool:
    """Whether W(h, a) is negligible beside T(h, ∞). Their ratio is about exp(−(ah)²/2)."""
    return (a * h) ** 2 / 2 > ctx.prec


def _owen(ctx: Context, h: Number, a: Number) -> Number:
    """T(h, a) for h, a ≥ 0."""
    if ctx.isinf(a) or _is_far(ctx, h, a):
        return _upper(ctx, h) / 2
    if a > 1:
        near, far = _upper(ctx, h), _upper(ctx, a * h)
        return (near + far) / 2 - near * far - _owen(ctx, a * h, 1 / a)
    # Euler's series for atan(a), with term n damped by P(Poisson(rate) ≤ n). All are positive.
    rate, ratio = h**2 * (1 + a**2) / 2, a**2 / (1 + a**2)
    weight = poisson = damping = term = total = ctx.one
    for n in itertools.count(1):
        if term <= total * ctx.eps:
            break
        weight *= ratio * (2 * n) / (2 * n + 1)
        poisson *= rate / n
        damping += poisson
        term = weight * damping
        total += term
    return total * ctx.exp(-rate) * a / (2 * ctx.pi * (1 + a**2))


def _wedge(ctx: Context, h: Number, a: Number) -> Number:
    """W(h, a) for h > 0."""
    if a <= 0:
        return _upper(ctx, h) / 2 + _owen(ctx, h, -a)
    near, far = (a * h) ** 2 / 2, h**2 * (1 + a**2) / 2
    if not _is_far(ctx, h, a):
        with ctx.extraprec(int(3 * near / 2) + max(0, ctx.mag(a))):
            return _upper(ctx, h) / 2 - _owen(ctx, h, a)
    # The asymptotic series of ∫ exp(−t) / (√(1 + t/near) (1 + t/far)) dt over t > 0.
    root_term = term = total = ctx.one
    for n in itertools.count(1):
        if abs(term) <= ctx.eps:
            break
        root_term *= (1 - 2 * n) / (2 * near)
        term = root_term - n * term / far
        total += term
    return total * ctx.exp(-far) / (4 * ctx.pi * a * far)


def _quadrant_parts(ctx: Context, h: Number, k: Number, rho: Number) -> list[Number]:
    """Terms whose sum is Φ₂(h, k, ρ). All are positive if h and k are negative."""
    low, high = sorted((h, k))
    if abs(rho) == 1:
        return [_upper(ctx, -low), -_upper(ctx, high) if rho < 0 else ctx.zero]
    if not h and not k:
        return [ctx.acos(-rho) / (2 * ctx.pi)]
    spread, parts = ctx.sqrt((1 - rho) * (1 + rho)), [ctx.mpf(int(low > 0))]
    for this, other in ((h, k), (k, h)):
        if this:
            slope = (ctx.fmul(rho, this, exact=True) - other) / (abs(this) * spread)
            parts.append(-ctx.sign(this) * _wedge(ctx, abs(this), slope))
        elif other > 0:
            parts.append(ctx.one / 2)
    return parts


@cached(64)
def _laguerre_rule() -> tuple[Array, Array]:
    from scipy.special import roots_laguerre

    return roots_laguerre(_LAGUERRE_NODES)


def _wedge_array(h: Array, a: Array) -> Array:
    from scipy.special import erf, ndtr
    from scipy.special import owens_t as owen

    height = np.where(h == 0, a, a * h)
    near, far = height**2 / 2, (h**2 + height**2) / 2
    integral = sum(
        w / (np.sqrt(1 + t / near) * (1 + t / far)) for t, w in zip(*_laguerre_rule(), strict=True)
    )
    return np.select(
        [(a > 0) & (near > _FAR_WEDGE), a > 1],
        [
            integral * np.exp(-far) / (4 * np.pi * a * far),
            owen(height, 1 / a) - ndtr(-height) * erf(h / np.sqrt(2)) / 2,
        ],
        ndtr(-h) / 2 - owen(h, a),
    )
