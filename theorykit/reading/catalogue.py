"""The functions and constants that a formula may name."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

import sympy
from sympy import Expr, Rational, S
from sympy.core.symbol import Str

from theorykit import limits
from theorykit.errors import InputError
from theorykit.formulas import guards
from theorykit.formulas.scaled_erf import erfcx
from theorykit.formulas.special import bvn_cdf, normal_cdf, normal_pdf, owens_t

Builder = Callable[..., Expr]


def monic_hermite(degree: int, x: Expr) -> Expr:
    """He_k, the probabilists' Hermite polynomial."""
    degree = limits.whole_number(degree, "A Hermite degree", most=limits.HERMITE_DEGREE)
    terms, coefficient = [], 1
    for pairs in range(degree // 2 + 1):
        power = degree - 2 * pairs
        terms.append(coefficient * x**power)
        coefficient = -coefficient * power * (power - 1) // (2 * (pairs + 1))
    return sympy.Add(*terms)


def orthonormal_hermite(degree: int, x: Expr) -> Expr:
    """h_k = He_k/√k!."""
    return monic_hermite(degree, x) / sympy.sqrt(sympy.factorial(degree))


def real_root(x: Expr, degree: Expr) -> Expr:
    """An odd root of a negative number is real, as on paper and in NumPy."""
    if degree.is_odd and not x.is_nonnegative:
        return sympy.sign(x) * guards.power(abs(x), 1 / degree)
    return guards.power(x, 1 / degree)


def _sigmoid(x: Expr) -> Expr:
    return 1 / (1 + sympy.exp(-x))


def _softplus(x: Expr, beta: Expr = S.One) -> Expr:
    return sympy.log(1 + sympy.exp(beta * x)) / beta


def _leaky_relu(x: Expr, negative_slope: Expr = Rational(1, 100)) -> Expr:
    if (1 - negative_slope).is_nonnegative:
        return sympy.Max(x, negative_slope * x)
    return sympy.Piecewise((x, x > 0), (negative_slope * x, True))


def _elu(x: Expr, alpha: Expr = S.One) -> Expr:
    return sympy.Piecewise((x, x > 0), (alpha * (sympy.exp(x) - 1), True))


def _selu(x: Expr) -> Expr:
    # The constants are exact: those that give mean 0 and variance 1 (Klambauer et al. 2017).
    root_e, tail = sympy.exp(S.Half), sympy.erfc(1 / sympy.sqrt(2))
    alpha = sympy.sqrt(2 / sympy.pi) / (1 - root_e * tail)
    negative_part = sympy.exp(2) * sympy.erfc(sympy.sqrt(2)) - 2 * root_e * tail + 1
    return sympy.sqrt(2 / (1 + alpha**2 * negative_part)) * _elu(x, alpha)


def _clip(x: Expr, min: Expr = -sympy.oo, max: Expr = sympy.oo) -> Expr:
    return sympy.Max(min, sympy.Min(max, x))


def _hard_sigmoid(x: Expr) -> Expr:
    return _clip(x + 3, S.Zero, S(6)) / 6


def _gelu_tanh(x: Expr) -> Expr:
    inner = sympy.sqrt(2 / sympy.pi) * (x + Rational(44715, 10**6) * x**3)
    return x * (1 + sympy.tanh(inner)) / 2


def _gelu(x: Expr, approximate: sympy.Basic = S.false) -> Expr:
    """`approximate` is a name in PyTorch and a Boolean in JAX, so both are accepted."""
    if approximate not in (S.true, S.false, Str("tanh"), Str("none")):
        raise InputError("approximate must be True, False, 'tanh' or 'none'.")
    return _gelu_tanh(x) if approximate in (S.true, Str("tanh")) else x * normal_cdf(x)


def _soft_threshold(x: Expr, threshold: Expr = S.One) -> Expr:
    if threshold.is_negative:
        raise InputError("the threshold must not be negative.")
    return sympy.Max(x - threshold, 0) - sympy.Max(-x - threshold, 0)


def _huber(x: Expr, delta: Expr = S.One) -> Expr:
    if delta.is_negative:
        raise InputError("delta must not be negative.")
    above, below = (side * delta * x - delta**2 / 2 for side in (1, -1))
    return sympy.Piecewise((above, x > delta), (below, x < -delta), (x**2 / 2, True))


def _log_abs_gamma(x: Expr) -> Expr:
    """The libraries' lgamma, which is real for negative x too, by Euler's reflection formula."""
    if x.is_positive:
        return sympy.loggamma(x)
    reflected = sympy.log(sympy.pi / abs(sympy.sin(sympy.pi * x))) - sympy.loggamma(1 - x)
    return sympy.Piecewise((sympy.loggamma(x), x > 0), (reflected, True))


def _where(condition: sympy.Basic, yes: Expr, no: Expr) -> Expr:
    if isinstance(condition, Expr):
        raise InputError("its first argument must be a condition, such as z > 0.")
    return sympy.Piecewise((yes, condition), (no, True))


def _piecewise(piece: sympy.Tuple, *pieces: sympy.Tuple) -> Expr:
    if not all(isinstance(value, Expr) for value, _ in (piece, *pieces)):
        raise InputError("each case must be a number and a condition, as in (z, z > 0).")
    return sympy.Piecewise(*map(tuple, (piece, *pieces)))


def modulo(x: Expr, period: Expr) -> Expr:
    """The remainder with the sign of the period, as in Python, NumPy and Mathematica."""
    guards.check_arguments("floor", [x / period])
    return x - period * sympy.floor(x / period)


def _round(x: Expr) -> Expr:
    """The nearest whole number. A half goes to the even one, as in Python and Mathematica."""
    guards.check_arguments("floor", [2 * x])
    return sympy.ceiling(x / 2 - Rational(1, 4)) + sympy.floor(x / 2 + Rational(1, 4))


def _guarded(function: Builder) -> Builder:
    """For a function of two arguments that SymPy would work out exactly at huge whole numbers."""

    def call(n: Expr, x: Expr) -> Expr:
        guards.check_arguments("factorial", [n, x])
        return function(n, x)

    return call


def _zeta(s: Expr) -> Expr:
    guards.check_arguments("zeta", [s])
    return sympy.zeta(s)


def _xlogy(x: Expr, y: Expr) -> Expr:
    """x log y, which is 0 where x is."""
    return sympy.Piecewise((0, sympy.Eq(x, 0)), (x * sympy.log(y), True))


def _lambert(x: Expr, k: Expr = S.Zero) -> Expr:
    if k not in (0, -1):
        raise InputError("the real branches of Lambert's W are 0 and -1.")
    return sympy.LambertW(x, k)


def _hyper(upper: sympy.Tuple, lower: sympy.Tuple, x: Expr) -> Expr:
    return sympy.hyper(tuple(upper), tuple(lower), x)


def _prox(f: Expr, t: Expr, V: Expr, w: Expr) -> Expr:
    from theorykit.numerics.proximal import prox  # Most formulas do without it.

    return prox(f, t, V, w)


def unary(function: Builder) -> Builder:
    """`function` with a signature of exactly one argument, which the reader checks."""
    return lambda x: function(x)


_SYMPY_NAMES = (
    "exp", "sqrt", "sign", "floor", "ceiling", "sin", "cos", "tan", "cot", "sec", "csc",
    "asin", "acos", "atan", "acot", "sinh", "cosh", "tanh", "coth", "sech", "csch", "asinh",
    "acosh", "atanh", "erf", "erfc", "erfi", "erfinv", "gamma", "loggamma", "digamma",
    "factorial", "factorial2", "sinc",
)  # fmt: skip

# Keys are in lower case and without underscores.
FUNCTIONS: dict[str, Builder] = {
    **{name: unary(getattr(sympy, name)) for name in _SYMPY_NAMES},
    "identity": lambda x: x,
    "relu": lambda x: sympy.Max(x, 0),
    "leakyrelu": _leaky_relu,
    "abs": unary(sympy.Abs),
    "step": lambda x, at_zero=S.Half: sympy.Heaviside(x, at_zero),
    "sigmoid": _sigmoid,
    "logsigmoid": lambda x: -_softplus(-x),
    "softplus": _softplus,
    "gelu": _gelu,
    "gelutanh": _gelu_tanh,
    "silu": lambda x, beta=S.One: x * _sigmoid(beta * x),
    "elu": _elu,
    "selu": _selu,
    "mish": lambda x: x * sympy.tanh(_softplus(x)),
    "hardtanh": lambda x, min_val=S.NegativeOne, max_val=S.One: _clip(x, min_val, max_val),
    "relu6": lambda x: _clip(x, S.Zero, S(6)),
    "hardsigmoid": _hard_sigmoid,
    "hardswish": lambda x: x * _hard_sigmoid(x),
    "softsign": lambda x: x / (1 + sympy.Abs(x)),
    "log": lambda x, base=sympy.E: sympy.log(x) / sympy.log(base),
    "log2": lambda x: sympy.log(x) / sympy.log(2),
    "log10": lambda x: sympy.log(x) / sympy.log(10),
    "log1p": lambda x: sympy.log(1 + x),
    "expm1": lambda x: sympy.exp(x) - 1,
    "logaddexp": lambda x, y: sympy.log(sympy.exp(x) + sympy.exp(y)),
    "power": lambda x, y: guards.power(x, y),
    "cbrt": lambda x: real_root(x, S(3)),
    "rational": lambda p, q: p / q,
    "square": lambda x: x**2,
    "max": lambda x, y, *more: sympy.Max(x, y, *more),
    "min": lambda x, y, *more: sympy.Min(x, y, *more),
    "clip": _clip,
    "atan2": lambda y, x: sympy.atan2(y, x),
    "uppergamma": lambda a, x: sympy.uppergamma(a, x),
    "lowergamma": lambda a, x: sympy.lowergamma(a, x),
    "binomial": _guarded(sympy.binomial),
    "polygamma": _guarded(sympy.polygamma),
    "trigamma": lambda x: FUNCTIONS["polygamma"](S.One, x),
    "betafunction": _guarded(lambda a, b: sympy.gamma(a) * sympy.gamma(b) / sympy.gamma(a + b)),
    "riemannzeta": _zeta,
    "besseli": lambda order, x: sympy.besseli(order, x),
    "besselj": lambda order, x: sympy.besselj(order, x),
    "besselk": lambda order, x: sympy.besselk(order, x),
    "expi": unary(sympy.Ei),
    "expint": _guarded(sympy.expint),
    "ellipk": unary(sympy.elliptic_k),
    "ellipe": unary(sympy.elliptic_e),
    "erfcinv": lambda x: sympy.erfinv(1 - x),
    "normppf": lambda p: sympy.sqrt(2) * sympy.erfinv(2 * p - 1),
    "logit": lambda p: sympy.log(p / (1 - p)),
    "xlogy": _xlogy,
    "binaryentropy": lambda p: -(_xlogy(p, p) + _xlogy(1 - p, 1 - p)) / sympy.log(2),
    "hyper": _hyper,
    "where": _where,
    "piecewise": _piecewise,
    "indicator": lambda condition: _where(condition, S.One, S.Zero),
    "softthreshold": _soft_threshold,
    "huber": _huber,
    "prox": _prox,
    "logcosh": lambda x: sympy.log(sympy.cosh(x)),
    "erfcx": unary(erfcx),
    "lambertw": _lambert,
    "lgamma": _log_abs_gamma,
    "mod": modulo,
    "round": _round,
    "normcdf": normal_cdf,
    "normpdf": normal_pdf,
    "owenst": lambda h, a: owens_t(h, a),
    "bvncdf": lambda h, k, rho: bvn_cdf(h, k, rho),
}

_OTHER_SPELLINGS = {
    "id": "identity", "pow": "power", "linear": "identity", "lrelu": "leakyrelu", "absolute": "abs",
    "fabs": "abs", "sgn": "sign", "heaviside": "step", "expit": "sigmoid",
    "logistic": "sigmoid", "swish": "silu", "hardsilu": "hardswish", "ln": "log",
    "maximum": "max", "minimum": "min", "clamp": "clip", "ceil": "ceiling", "arcsin": "asin",
    "arccos": "acos", "arctan": "atan", "arctan2": "atan2", "arcsinh": "asinh",
    "arsinh": "asinh", "arccosh": "acosh", "arcosh": "acosh", "arctanh": "atanh",
    "artanh": "atanh", "gammaln": "lgamma", "ndtr": "normcdf", "ndtri": "normppf",
    "probit": "normppf", "binom": "binomial", "comb": "binomial", "elliptick": "ellipk",
    "elliptice": "ellipe",
}  # fmt: skip
FUNCTIONS.update({other: FUNCTIONS[name] for other, name in _OTHER_SPELLINGS.items()})

CONSTANTS: dict[str, sympy.Basic] = {
    "e": sympy.E, "E": sympy.E, "pi": sympy.pi, "Pi": sympy.pi, "EulerGamma": sympy.EulerGamma,
    "oo": sympy.oo, "inf": sympy.oo, "Inf": sympy.oo, "infty": sympy.oo, "infinity": sympy.oo,
    "Infinity": sympy.oo, "True": sympy.true, "False": sympy.false,
}  # fmt: skip

# What f^{-1} means. Physicists also write cosh^{-1} for 1/cosh, so that one is not here.
INVERSES = {
    "Phi": "normppf", "erf": "erfinv", "erfc": "erfcinv", "tanh": "atanh", "sin": "asin",
    "cos": "acos", "tan": "atan",
}  # fmt: skip

HERMITE_NAME = re.compile(r"(He|h|H)_?(\d{1,9})")


def find_function(name: str) -> Builder | None:
    """The function of this name, or None."""
    if name == "Theta":
        return FUNCTIONS["step"]
    if name in ("Phi", "phi"):
        return normal_cdf if name == "Phi" else normal_pdf
    if name == "Ei":
        return FUNCTIONS["expi"]
    if name in ("Eq", "Ne"):
        return lambda x, y: getattr(sympy, name)(x, y)
    if match := HERMITE_NAME.fullmatch(name):
        family, degree = match[1], int(match[2])
        if family == "H":
            raise InputError(
                f"'{name}' is ambiguous. Write He{degree} for the monic Hermite polynomial, "
                f"or h{degree} for the orthonormal one."
            )
        return functools.partial(monic_hermite if family == "He" else orthonormal_hermite, degree)
    return FUNCTIONS.get(name.lower().replace("_", ""))
