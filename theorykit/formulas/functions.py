"""One record for each mathematical function, with all that the algorithms know about it.

The catalogue builds the names that users type (relu, gelu, …) out of these functions. Nothing is
assumed of a function without a record: a computation that needs its properties is refused.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import sympy
from sympy import Expr, S, oo, pi
from sympy.core.function import AppliedUndef

from theorykit.formulas.number_types import Array, Context, Number

# How fast a function can grow with |x|: not at all, or like log|x|, |x|, exp|x| or exp(x²).
Rate = Literal["bounded", "log", "linear", "exp", "gaussian"]


class InverseFunction(NamedTuple):
    """The inverse of an increasing function whose values lie between `low` and `high`."""

    function: Callable[[Expr], Expr]
    low: Expr = -oo
    high: Expr = oo


@dataclass(frozen=True, kw_only=True)
class Record:
    """The properties of one function. Fields without a default are required. None means unknown."""

    # The name in mpmath, or a function of a context and the arguments.
    values: str | Callable[..., Number] | None
    # A function of float64 arrays, or its name in scipy.special. If None, mpmath is called at each
    # point.
    array: str | Callable[..., Array] | None
    # Poles and branch points: values of the last argument, or a function from the arguments to
    # expressions that vanish there.
    singular: tuple[Expr | int, ...] | Callable[..., tuple[Expr, ...]] | None
    # What happens where it switches from one formula to another.
    switch: Literal["smooth", "kink", "jump"]
    parity: Literal["even", "odd"] | None
    zeros: Literal["nowhere", "at 0"] | None
    # Its domain, if it is monotone there.
    monotone_on: tuple[float, float] | None
    # How fast |f| can grow on the real line. `reciprocal_growth` says the same of 1/|f|.
    growth: Rate | None

    is_nonnegative: bool = False
    reciprocal_growth: Rate | None = None
    inverse: InverseFunction | None = None
    # The same function written in terms of others. That form is then analysed instead.
    rewrite: Callable[..., Expr] | None = None
    # The method of Arb's balls that gives proved values, and where it has branch cuts: left of
    # its singular points, on the real line outside ±1, or on the imaginary axis outside ±i.
    ball: str | None = None
    cuts: Literal["left", "outside ±1", "imaginary axis"] | None = None
    # Which size limit in `guards` applies to a constant argument. SymPy would never finish
    # evaluating the function at a huge one.
    guard: Literal["growing", "periodic", "factorial"] | None = None
    # The arguments in which it is within exp(−x²/2) of its limits at ±∞.
    gaussian_tails: tuple[int, ...] = ()
    # (a, b): on one quadrature panel, the argument x may vary by at most a + b·min|x|. The default
    # is cautious.
    panel_move: tuple[float, float] = (2, 0.25)
    # mpmath fails or is too slow if log2|x| is larger than this.
    argument_bits: float = math.inf
    # log2 of a bound on |f′(x)|, from log2|x| and log2|f(x)|.
    slope_bits: Callable[[Array, Array], Array | float] | None = None


UNKNOWN = Record(
    values=None, array=None, singular=None, switch="smooth", parity=None, zeros=None,
    monotone_on=None, growth=None,
)  # fmt: skip
_LINE = (-math.inf, math.inf)
_HUGE_ERFC_BITS = 400


def _like(family: Record, values: Any, array: Any = None, **differences: Any) -> Record:
    return dataclasses.replace(family, values=values, array=array, **differences)


def erfc(ctx: Context, x: Number) -> Number:
    """mpmath's erfc, also for the huge arguments at which that overflows."""
    if x.imag or not ctx.isfinite(x) or ctx.mag(x) < _HUGE_ERFC_BITS:
        return ctx.erfc(x)
    if x < 0:
        return ctx.mpf(2)
    square = ctx.fmul(x, x, exact=True)
    term = total = ctx.one
    for n in range(1, ctx.prec // (2 * ctx.mag(x) - 16) + 2):
        term *= (1 - 2 * n) / (2 * square)
        total += term
    return total * ctx.exp(ctx.fneg(square, exact=True)) / (x * ctx.sqrt(ctx.pi))


def _lambert_array(x: Array, branch: Array | int = 0) -> Array:
    import scipy.special

    is_real = (x >= -1 / np.e) & ((branch == 0) | ((branch == -1) & (x < 0)))
    return np.where(is_real, scipy.special.lambertw(x, np.int64(branch)).real, np.nan)


def _factorial_array(x: Array) -> Array:
    import scipy.special

    return scipy.special.gamma(x + 1)


def _binomial_array(n: Array, k: Array) -> Array:
    from scipy.special import binom

    is_pole = (n < 0) & (n % 1 == 0)  # There SciPy gives NaN.
    return np.where(is_pole, (-1.0) ** k * binom(k - n - 1, k), binom(n, k))


def _atan2(y: Expr, x: Expr) -> Expr:
    left = pi * (sympy.Heaviside(y, 1) - S.Half) - sympy.atan(x / y)
    return sympy.Piecewise((sympy.atan(y / x), x > 0), (left, True))


def _gamma_poles(*arguments: Expr) -> tuple[Expr, ...]:
    return () if arguments[-1].is_positive else (sympy.sin(pi * arguments[-1]),)


def _hyper_poles(upper: sympy.Tuple, lower: sympy.Tuple, x: Expr) -> tuple[Expr, ...]:
    poles = [sympy.sin(pi * b) for b in lower if b.free_symbols and not b.is_positive]
    return (*poles, *[x - 1] * (len(upper) > len(lower)))


def _at_most_one(x: Array, y: Array) -> float:
    return 0.2


def _tail_slope(x: Array, y: Array) -> Array:
    return y + np.maximum(x, 0) + 2


# Shared properties of similar functions. Each record names one of these, and lists what differs.
_ANALYTIC = dataclasses.replace(UNKNOWN, singular=())
_ODD_RISING = dataclasses.replace(_ANALYTIC, parity="odd", zeros="at 0", monotone_on=_LINE)
_SIGMOID = dataclasses.replace(_ODD_RISING, growth="bounded", panel_move=(4, 4))
_POSITIVE = dataclasses.replace(_ANALYTIC, zeros="nowhere", is_nonnegative=True)
_TAIL = dataclasses.replace(
    _POSITIVE, monotone_on=_LINE, panel_move=(4, 4), argument_bits=10_000, slope_bits=_tail_slope
)
_WAVE = dataclasses.replace(
    _ANALYTIC, growth="bounded", guard="periodic", panel_move=(32, 0), slope_bits=_at_most_one
)
_WAVE_RATIO = dataclasses.replace(UNKNOWN, guard="periodic")
_ARC = dataclasses.replace(UNKNOWN, singular=(1, -1), monotone_on=(-1, 1), cuts="outside ±1")
_GAMMA = dataclasses.replace(UNKNOWN, singular=_gamma_poles, guard="factorial")
_BRANCHED = dataclasses.replace(UNKNOWN, singular=(0,), cuts="left")
_KINK = dataclasses.replace(_ANALYTIC, switch="kink")
_JUMP = dataclasses.replace(_ANALYTIC, switch="jump")

# The keys are the names of SymPy's classes. theorykit's own classes, the last few here, have the
# methods `compute` and `compute_array` for their values.
# fmt: off
RECORDS: dict[str, Record] = {
    "exp": _like(_POSITIVE, "exp", np.exp, monotone_on=_LINE, growth="exp", reciprocal_growth="exp",
        inverse=InverseFunction(sympy.log, S.Zero), guard="growing", panel_move=(48, 4),
        argument_bits=20_000, slope_bits=lambda x, y: y, ball="exp"),
    "log": _like(_BRANCHED, "log", np.log, monotone_on=(0, math.inf), ball="log",
        inverse=InverseFunction(sympy.exp)),
    "LambertW": _like(UNKNOWN, "lambertw", _lambert_array, singular=(-sympy.exp(-1),), zeros="at 0",
        panel_move=(4, 4), ball="lambertw", cuts="left"),

    "sin": _like(_WAVE, "sin", np.sin, parity="odd", ball="sin"),
    "cos": _like(_WAVE, "cos", np.cos, parity="even", ball="cos"),
    "tan": _like(_WAVE_RATIO, "tan", np.tan, parity="odd",
        rewrite=lambda x: sympy.sin(x) / sympy.cos(x), ball="tan"),
    "cot": _like(_WAVE_RATIO, "cot", parity="odd", rewrite=lambda x: sympy.cos(x) / sympy.sin(x),
        ball="cot"),
    "sec": _like(_WAVE_RATIO, "sec", parity="even", rewrite=lambda x: 1 / sympy.cos(x), ball="sec"),
    "csc": _like(_WAVE_RATIO, "csc", parity="odd", rewrite=lambda x: 1 / sympy.sin(x), ball="csc"),
    "sinc": _like(_WAVE_RATIO, "sinc", parity="even", growth="bounded",
        rewrite=lambda x: sympy.sin(x) / x, ball="sinc"),
    "asin": _like(_ARC, "asin", np.arcsin, parity="odd", zeros="at 0", ball="asin"),
    "acos": _like(_ARC, "acos", np.arccos, ball="acos"),
    "atan": _like(_SIGMOID, "atan", np.arctan,
        inverse=InverseFunction(sympy.tan, -pi / 2, pi / 2),
        slope_bits=_at_most_one, ball="atan", cuts="imaginary axis"),
    "acot": _like(UNKNOWN, "acot", growth="bounded", rewrite=lambda x: sympy.atan(1 / x)),
    "atan2": _like(UNKNOWN, "atan2", np.arctan2, growth="bounded", rewrite=_atan2),

    "sinh": _like(_ODD_RISING, "sinh", np.sinh, growth="exp", inverse=InverseFunction(sympy.asinh),
        guard="growing", panel_move=(16, 4), argument_bits=20_000, ball="sinh"),
    "cosh": _like(_POSITIVE, "cosh", np.cosh, parity="even", growth="exp",
        reciprocal_growth="bounded", guard="growing", panel_move=(16, 4), argument_bits=20_000,
        ball="cosh"),
    "tanh": _like(_SIGMOID, "tanh", np.tanh, argument_bits=40,
        ball="tanh",
        inverse=InverseFunction(lambda y: sympy.log((1 + y) / (1 - y)) / 2, -S.One, S.One)),
    "coth": _like(UNKNOWN, "coth", parity="odd", rewrite=lambda x: 1 / sympy.tanh(x), ball="coth"),
    "sech": _like(_POSITIVE, "sech", lambda x: 1 / np.cosh(x), parity="even", growth="bounded",
        reciprocal_growth="exp", guard="growing", rewrite=lambda x: 1 / sympy.cosh(x), ball="sech"),
    "csch": _like(UNKNOWN, "csch", parity="odd", guard="growing",
        rewrite=lambda x: 1 / sympy.sinh(x), ball="csch"),
    "asinh": _like(_SIGMOID, "asinh", np.arcsinh, growth="log", inverse=InverseFunction(sympy.sinh),
        slope_bits=_at_most_one, ball="asinh", cuts="imaginary axis"),
    "acosh": _like(_ARC, "acosh", np.arccosh, monotone_on=(1, math.inf), ball="acosh", cuts="left"),
    "atanh": _like(_ARC, "atanh", np.arctanh, parity="odd", zeros="at 0", ball="atanh"),
    "acoth": _like(UNKNOWN, "acoth", parity="odd", rewrite=lambda x: sympy.atanh(1 / x)),

    "erf": _like(_SIGMOID, "erf", "erf", inverse=InverseFunction(sympy.erfinv, -S.One, S.One),
        gaussian_tails=(0,), argument_bits=40, slope_bits=_at_most_one, ball="erf"),
    "erfc": _like(_TAIL, erfc, "erfc", growth="bounded", reciprocal_growth="gaussian",
        gaussian_tails=(0,)),
    "erfi": _like(_ODD_RISING, "erfi", "erfi", growth="gaussian", guard="growing",
        argument_bits=500, ball="erfi"),
    "erfinv": _like(_ARC, "erfinv", "erfinv", parity="odd", zeros="at 0", ball="erfinv"),

    "gamma": _like(_GAMMA, "gamma", "gamma", zeros="nowhere", ball="gamma"),
    "loggamma": _like(_GAMMA, "loggamma", "loggamma", ball="lgamma", cuts="left"),
    "digamma": _like(_GAMMA, "digamma", "digamma", ball="digamma"),
    "polygamma": _like(_GAMMA, "psi", "polygamma", guard=None),
    "factorial": _like(_GAMMA, "factorial", _factorial_array, singular=None,
        rewrite=lambda x: sympy.gamma(x + 1)),
    "factorial2": _like(_GAMMA, "fac2", singular=None),
    "binomial": _like(UNKNOWN, "binomial", _binomial_array, guard="factorial",
        rewrite=lambda n, k: sympy.gamma(n + 1) / sympy.gamma(k + 1) / sympy.gamma(n - k + 1)),
    "RisingFactorial": _like(UNKNOWN, "rf",
        rewrite=lambda x, k: sympy.gamma(x + k) / sympy.gamma(x)),
    "uppergamma": _like(_BRANCHED, "gammainc", guard="factorial", ball="gamma_upper"),
    "lowergamma": _like(_BRANCHED, lambda ctx, a, x: ctx.gammainc(a, 0, x), guard="factorial",
        ball="gamma_lower"),
    "hyper": _like(UNKNOWN, "hyper", singular=_hyper_poles, guard="factorial"),
    "zeta": _like(UNKNOWN, "zeta", singular=(1,), ball="zeta", guard="factorial"),
    "elliptic_k": _like(UNKNOWN, "ellipk", "ellipk", singular=(1,), monotone_on=(-math.inf, 1)),
    "elliptic_e": _like(UNKNOWN, "ellipe", "ellipe", singular=(1,), monotone_on=(-math.inf, 1)),
    "Ei": _like(_BRANCHED, "ei", ball="ei"),
    "expint": _like(_BRANCHED, "expint", ball="expint"),
    "besseli": _like(_BRANCHED, "besseli", "iv", ball="bessel_i"),
    "besselj": _like(_BRANCHED, "besselj", ball="bessel_j"),
    "besselk": _like(_BRANCHED, "besselk", "kv", ball="bessel_k"),

    "Abs": _like(_KINK, "fabs", np.abs, parity="even", zeros="at 0", growth="linear",
        is_nonnegative=True),
    "Max": _like(_KINK, lambda ctx, *x: max(x), lambda *x: functools.reduce(np.maximum, x)),
    "Min": _like(_KINK, lambda ctx, *x: min(x), lambda *x: functools.reduce(np.minimum, x)),
    "sign": _like(_JUMP, "sign", np.sign, parity="odd", zeros="at 0", growth="bounded"),
    "Heaviside": _like(_JUMP, lambda ctx, x, at_zero: ctx.mpf(int(x > 0)) if x else at_zero,
        np.heaviside, growth="bounded", is_nonnegative=True),
    "floor": _like(_JUMP, "floor", np.floor, growth="linear", guard="periodic"),
    "ceiling": _like(_JUMP, "ceil", np.ceil, growth="linear", guard="periodic"),
    "frac": _like(UNKNOWN, None, rewrite=lambda x: x - sympy.floor(x)),
    "Mod": _like(UNKNOWN, None, rewrite=lambda x, period: x - period * sympy.floor(x / period)),
    # It has no numerical values. It counts as bounded because it leaves a mean finite.
    "DiracDelta": _like(_ANALYTIC, None, growth="bounded"),

    "re": _like(_ANALYTIC, "re", np.real),
    "im": _like(_ANALYTIC, "im", np.imag),
    "conjugate": _like(_ANALYTIC, "conj"),
    "arg": _like(UNKNOWN, "arg", rewrite=lambda x: pi * sympy.Heaviside(-x, 0)),

    "erfcx": _like(_TAIL, None, growth="gaussian", reciprocal_growth="linear"),
    "owens_t": _like(_ANALYTIC, None, growth="bounded", gaussian_tails=(0,)),
    "bvn_cdf": _like(UNKNOWN, None, growth="bounded", gaussian_tails=(0, 1)),
}
# With a second argument these are different functions: another branch of Lambert's W, the Hurwitz
# zeta function, and the incomplete elliptic integral.
_ONE_ARGUMENT_ONLY = {"LambertW", "zeta", "elliptic_e"}


def record_of(expr: sympy.Basic) -> Record:
    """The record of the function at the head of `expr`."""
    name = type(expr).__name__
    if (record := RECORDS.get(name)) is None or isinstance(expr, AppliedUndef):
        return UNKNOWN
    if name in _ONE_ARGUMENT_ONLY and len(expr.args) > 1:
        return _like(UNKNOWN, record.values, record.array if name == "LambertW" else None)
    return record


def sympy_functions(test: Callable[[Record], object]) -> tuple[sympy.FunctionClass, ...]:
    """SymPy's classes whose record passes `test`, as `isinstance` and `has` take them."""
    names = (name for name, record in RECORDS.items() if test(record))
    return tuple(getattr(sympy, name) for name in names if hasattr(sympy, name))


WAVES = (sympy.sin, sympy.cos)
GAMMAS = sympy_functions(lambda record: record.singular is _gamma_poles)
JUMPS = sympy_functions(lambda record: record.switch == "jump")
SWITCHES = (
    *sympy_functions(lambda record: record.switch != "smooth"),
    sympy.core.relational.Relational,
)
