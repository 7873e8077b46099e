"""What a function means in NumPy, SciPy, PyTorch, JAX, TensorFlow, SymPy, mpmath and Mathematica.

One name can mean different things: np.sinc has a π, and tf.nn.leaky_relu has the slope 0.2. Each
entry has its library's arguments and defaults, and a pair that is not listed is refused.
"""

from __future__ import annotations

import functools
import re
from typing import Any

import sympy
from sympy import Expr, Rational, S
from sympy.core.symbol import Str

from theorykit.errors import InputError
from theorykit.formulas.special import normal_cdf, normal_pdf
from theorykit.reading.catalogue import (
    CONSTANTS,
    FUNCTIONS,
    Builder,
    find_function,
    real_root,
    unary,
)

Text = Str
NONE = Text("None")
_F = FUNCTIONS


def _tensor(x: Expr) -> Expr:
    """A constant tensor is wrapped, so that torch.max can tell it from the number of an axis."""
    return sympy.UnevaluatedExpr(x) if x.is_Integer else x


def plain(value: sympy.Basic) -> sympy.Basic:
    """`value`, unwrapped if it is a constant tensor."""
    return value.args[0] if isinstance(value, sympy.UnevaluatedExpr) else value


def _one_argument(*names: str) -> dict[str, Builder]:
    """Allow one argument only, since a second would be an output array, an axis or a name."""

    return {name: unary(_F[name]) for name in names}


def _as_in_catalogue(*names: str) -> dict[str, Builder]:
    return {name: _F[name] for name in names}


def _gelu(x: Expr, approximate: sympy.Basic) -> Expr:
    return _F["gelu"](x, approximate)


def _clamp(x: Expr, min: sympy.Basic = NONE, max: sympy.Basic = NONE) -> Expr:
    """If the bounds cross, every library gives the upper one."""
    min, max = -sympy.oo if min == NONE else min, sympy.oo if max == NONE else max
    return (
        _F["clip"](x, min, max)
        if (max - min).is_extended_nonnegative
        else sympy.Min(max, sympy.Max(min, x))
    )


def _numpy_clip(
    x: Expr,
    a_min: sympy.Basic = NONE,
    a_max: sympy.Basic = NONE,
    min: sympy.Basic = NONE,
    max: sympy.Basic = NONE,
) -> Expr:
    return _clamp(x, min if a_min == NONE else a_min, max if a_max == NONE else a_max)


def _of_two_tensors(function: Builder) -> Builder:
    def call(x: Expr, other: Expr) -> Expr:
        if other.is_Integer:
            raise InputError("this whole number is an axis. Use maximum, minimum or clamp.")
        return function(x, plain(other))

    return call


def _located(function: Builder, *, is_density: bool = False, is_log: bool = False) -> Builder:
    def call(x: Expr, loc: Expr = S.Zero, scale: Expr = S.One) -> Expr:
        value = function((x - loc) / scale) / (scale if is_density else 1)
        return sympy.log(value) if is_log else value

    return call


def _celu(x: Expr, alpha: Expr = S.One) -> Expr:
    return sympy.Piecewise((x, x > 0), (alpha * (sympy.exp(x / alpha) - 1), True))


def _in_place(function: Builder) -> Builder:
    return lambda x, inplace=S.false: function(x)


# These functions mean the same in every library that has them.
_EVERYWHERE = {
    **_one_argument(
        "exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "cbrt", "square", "abs",
        "absolute", "fabs", "sign", "sgn", "floor", "ceil", "ceiling", "sin", "cos", "tan", "cot",
        "sec", "csc", "asin", "acos", "atan", "acot", "arcsin", "arccos", "arctan", "sinh", "cosh",
        "tanh", "coth", "sech", "csch", "asinh", "acosh", "atanh", "arcsinh", "arccosh", "arctanh",
        "erf", "erfc", "erfi", "erfinv", "erfcx", "gamma", "lgamma", "gammaln", "loggamma",
        "digamma", "factorial", "factorial2", "ndtr", "expit", "sigmoid", "logsigmoid", "relu",
        "relu6", "softplus", "softsign", "silu", "swish", "mish", "selu", "lambertw", "hardswish",
        "hardsilu", "erfcinv", "ndtri", "logit", "ellipk", "ellipe", "expi",
    ),
    **_as_in_catalogue("pow", "power", "atan2", "arctan2", "logaddexp", "where", "owenst"),
    "maximum": lambda x, y: sympy.Max(x, y),
    "minimum": lambda x, y: sympy.Min(x, y),
    "logndtr": lambda x: sympy.log(normal_cdf(x)),
    **_as_in_catalogue("binomial", "binom", "polygamma", "xlogy", "besseli", "besselj", "besselk"),
    "beta": _F["betafunction"],
    "zeta": _F["riemannzeta"],
    "reciprocal": lambda x: 1 / x,
    "hypot": lambda x, y: sympy.sqrt(x**2 + y**2),
    "zeroslike": lambda x: _tensor(S.Zero),
    "oneslike": lambda x: _tensor(S.One),
}  # fmt: skip
_WITH_PI: dict[str, Builder] = {"sinc": lambda x: sympy.sinc(sympy.pi * x)}
_ARRAYS: dict[str, Builder] = {
    **_WITH_PI,
    **_one_argument("round"),
    "rint": _F["round"],
    "clip": _clamp,
    "heaviside": lambda x, at_zero: sympy.Heaviside(x, at_zero),
    "mod": _F["mod"],
    "remainder": _F["mod"],
}
_SPECIAL = {
    **_WITH_PI,
    "factorial": lambda x: _F["where"](x >= 0, sympy.factorial(x), S.Zero),
    "comb": _F["binomial"],
    "psi": _F["digamma"],
    "lambertw": _F["lambertw"],
    "exp1": lambda x: sympy.expint(1, x),
    **{f"{kind}v": _F[f"bessel{kind}"] for kind in "ijk"},
    **{f"{x}{n}": functools.partial(_F[f"bessel{x}"], S(n)) for x in "ijk" for n in (0, 1)},
    "huber": lambda delta, r: _F["huber"](r, delta),
}
_IN_PLACE = ("relu", "relu6", "silu", "mish", "selu", "hardsigmoid", "hardswish")
_TORCH_NN: dict[str, Any] = {
    **{name: _in_place(_F[name]) for name in _IN_PLACE},
    "identity": lambda x: x,
    "gelu": lambda x, approximate=S.false: _gelu(x, approximate),
    "elu": lambda x, alpha=S.One, inplace=S.false: _F["elu"](x, alpha),
    "celu": lambda x, alpha=S.One, inplace=S.false: _celu(x, alpha),
    "leakyrelu": lambda x, negative_slope=Rational(1, 100), inplace=S.false: _F["leakyrelu"](
        x, negative_slope
    ),
    "hardtanh": lambda x, min_val=S.NegativeOne, max_val=S.One, inplace=S.false: _clamp(
        x, min_val, max_val
    ),
    "softplus": _F["softplus"],
    "softshrink": lambda x, lambd=S.Half: _F["softthreshold"](x, lambd),
    "tanhshrink": lambda x: x - sympy.tanh(x),
}
_JAX_NN: dict[str, Builder] = {
    **_one_argument("hardtanh", "hardsigmoid", "identity"),
    **_as_in_catalogue("elu", "leakyrelu"),
    "celu": _celu,
    "gelu": lambda x, approximate=S.true: _gelu(x, approximate),
}
_TENSORFLOW_NN: dict[str, Builder] = {
    **_one_argument("elu"),
    **_as_in_catalogue("silu", "swish"),
    "gelu": lambda x, approximate=S.false: _gelu(x, approximate),
    "leakyrelu": lambda x, alpha=Rational(1, 5): _F["leakyrelu"](x, alpha),
}
_SYMBOLIC = {
    **_as_in_catalogue("log", "ln", "max", "min", "heaviside", "piecewise", "rational", "mod"),
    **_as_in_catalogue("hyper", "uppergamma", "lowergamma"),
    "cbrt": lambda x: x ** Rational(1, 3),
}
_LIBRARIES: dict[str, dict[str, Any]] = {
    r"(np|numpy|jnp|jax\.numpy)": {**_ARRAYS, "clip": _numpy_clip},
    r"((scipy|sp|jax\.scipy|torch)\.)?special": _SPECIAL,
    r"(((scipy|sp|jax\.scipy)\.)?stats\.)?norm": {
        "pdf": _located(normal_pdf, is_density=True),
        "cdf": _located(normal_cdf),
        "sf": _located(lambda x: normal_cdf(-x)),
        "ppf": lambda q, loc=S.Zero, scale=S.One: loc + scale * _F["normppf"](q),
        "isf": lambda q, loc=S.Zero, scale=S.One: loc - scale * _F["normppf"](q),
        "logpdf": _located(normal_pdf, is_density=True, is_log=True),
        "logcdf": _located(normal_cdf, is_log=True),
        "logsf": _located(lambda x: normal_cdf(-x), is_log=True),
    },
    "math": _as_in_catalogue("log", "comb"),
    "torch": {
        **_ARRAYS,
        "clamp": _clamp,
        "clampmin": lambda x, min: sympy.Max(x, min),
        "clampmax": lambda x, max: sympy.Min(x, max),
        "max": _of_two_tensors(sympy.Max),
        "min": _of_two_tensors(sympy.Min),
        "tensor": _tensor,
    },
    r"(F|functional|(torch\.)?nn\.functional|torch\.nn)": _TORCH_NN,
    r"jax\.nn": _JAX_NN,
    r"(jax\.)?lax": {
        **_one_argument("logistic"),
        "max": lambda x, y: sympy.Max(x, y),
        "min": lambda x, y: sympy.Min(x, y),
        "clamp": lambda min, x, max: _clamp(x, min, max),
    },
    r"(tf|tensorflow)\.nn": _TENSORFLOW_NN,
    r"((tf|tensorflow)\.)?keras\.activations": {
        "gelu": _TENSORFLOW_NN["gelu"],
        "elu": _F["elu"],
    },
    r"(tf|tensorflow)(\.math)?": {
        **_one_argument("round", "identity"),
        "clipbyvalue": lambda x, clip_value_min, clip_value_max: sympy.Max(
            clip_value_min, sympy.Min(x, clip_value_max)
        ),
    },
    "(sympy|sym)": {**_SYMBOLIC, **_one_argument("sinc")},
    # sp stands for SymPy and for SciPy, which differ on sinc.
    "sp": _SYMBOLIC,
    "(mpmath|mp)": {
        **_as_in_catalogue("log", "ln", "hyper"),
        **_one_argument("sinc"),
        "cbrt": _SYMBOLIC["cbrt"],
        "mpf": lambda x: x,
        "ncdf": lambda x, mu=S.Zero, sigma=S.One: normal_cdf((x - mu) / sigma),
        "npdf": lambda x, mu=S.Zero, sigma=S.One: normal_pdf((x - mu) / sigma) / sigma,
    },
    # In lower case, nn is JAX's, Flax's or TensorFlow's, which differ on these two defaults.
    "nn": {
        **_JAX_NN,
        "gelu": _gelu,
        "leakyrelu": lambda x, negative_slope: _F["leakyrelu"](x, negative_slope),
    },
}
_LIBRARY_CONSTANTS = {**CONSTANTS, "euler_gamma": sympy.EulerGamma}


def is_layer(library: str, name: str) -> bool:
    """Whether this is a PyTorch class, which takes its options first and its input later."""
    return library in ("nn", "torch.nn") and name[0].isupper()


def member(library: str, name: str) -> Builder | sympy.Basic:
    """The function or constant `library.name`."""
    key, prefix = name.lower().replace("_", ""), "torch.nn" if is_layer(library, name) else library
    own = next((table for p, table in _LIBRARIES.items() if re.fullmatch(p, prefix)), None)
    if own is None:
        if re.fullmatch("[a-z]", library) and find_function(name):
            raise InputError(f"write a method as a function: {name}({library}).")
        raise InputError(f"the library {library} is not known. Leave the prefix out.")
    if name in _LIBRARY_CONSTANTS or name in ("Eq", "Ne"):
        return _LIBRARY_CONSTANTS.get(name) or find_function(name)
    found = own.get(key) or (None if library.endswith("norm") else _EVERYWHERE.get(key))
    if found and not name.endswith("_"):  # PyTorch's in-place forms take other arguments.
        return found
    raise InputError(
        f"the meaning of {library}.{name} is not known to theorykit, and libraries differ. "
        "Write its formula, or a function of the catalogue without a prefix."
    )


def _piecewise(pairs: sympy.Tuple, default: Expr = S.Zero) -> Expr:
    return _F["piecewise"](*pairs, (default, True))


def _clip(x: Expr, bounds: sympy.Tuple | None = None) -> Expr:
    low, high = (S.NegativeOne, S.One) if bounds is None else bounds
    return _F["clip"](x, low, high)


_ARC = ("Sin", "Cos", "Cot", "Sinh", "Cosh", "Tanh")
_CAPITALISED = (
    "Exp", "Sqrt", "Abs", "Sign", "Floor", "Ceiling", "Round", "Sin", "Cos", "Tan", "Cot", "Sec",
    "Csc", "Sinh", "Cosh", "Tanh", "Coth", "Sech", "Csch", "Sinc", "Erfc", "Erfi", "LogGamma",
    "Log2", "Log10", "Factorial", "Factorial2", "LambertW",
)  # fmt: skip
MATHEMATICA: dict[str, Builder] = {
    **{name: _one_argument(name.lower())[name.lower()] for name in _CAPITALISED},
    **{f"Arc{name}": _F[f"a{name.lower()}"] for name in _ARC},
    **{name: _F[name.lower()] for name in ("Max", "Min", "Mod", "Power", "Rational")},
    "Log": lambda first, x=None: sympy.log(first) if x is None else _F["log"](x, first),
    "ArcTan": lambda x, y=None: sympy.atan(x) if y is None else sympy.atan2(y, x),
    "Erf": lambda x, y=None: sympy.erf(x) if y is None else sympy.erf(y) - sympy.erf(x),
    "Gamma": lambda a, x=None: sympy.gamma(a) if x is None else sympy.uppergamma(a, x),
    "Clip": _clip,
    "Piecewise": _piecewise,
    "If": _F["where"],
    "Boole": _F["indicator"],
    "UnitStep": lambda x: sympy.Heaviside(x, 1),
    "HeavisideTheta": lambda x: sympy.Heaviside(x),
    "Ramp": _F["relu"],
    "LogisticSigmoid": _F["sigmoid"],
    "ProductLog": unary(_F["lambertw"]),
    **{name: _F[name.lower()] for name in ("BesselI", "BesselJ", "BesselK", "Binomial")},
    **{name: _F[name.lower()] for name in ("EllipticK", "EllipticE")},
    "Zeta": _F["riemannzeta"],
    "Beta": _F["betafunction"],
    "InverseErfc": _F["erfcinv"],
    "InverseErf": _F["erfinv"],
    "PolyGamma": _F["digamma"],
    "OwenT": _F["owenst"],
    "CubeRoot": _F["cbrt"],
    "Surd": real_root,
}
