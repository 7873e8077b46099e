"""What random biases do for ReLU neurons: Lemmas 15 and 20, corrected."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import sympy

from theorykit.definitions.definition import Formula, Label
from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook
from theorykit.display.latex import latex as to_math
from theorykit.errors import InputError
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import Z, substitute, symbol
from theorykit.gaussian.activation import Activation
from theorykit.gaussian.hermite.polynomials import He
from theorykit.means.integration import breakpoints
from theorykit.models.spiked import checks
from theorykit.models.spiked.exact import Simulate, exact_result
from theorykit.models.spiked.setting import to_float
from theorykit.numerics.evaluate import sign_of
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation
from theorykit.numerics.roots import find_root
from theorykit.quantity.core import Quantity
from theorykit.reading.catalogue import normal_cdf, normal_pdf
from theorykit.reading.numbers import nonnegative

SIGN, BIAS = symbol("s"), symbol("b")
_LEMMA_20 = "Lemma 20 of Ba et al. (2023), with corrected constants"
# Up to this degree the zeros of He_n are square roots of the roots of a quadratic.
_LAST_IN_RADICALS = 5
_ZERO_BRACKET = 1e-6


class HermiteZero(Node):
    """Zero number `index` of He_degree, counted upwards from 0."""

    is_real = True

    def approximate(self, ctx: Context) -> Approximation:
        from scipy.special import roots_hermitenorm

        degree, index = map(int, self.args)
        near = roots_hermitenorm(degree)[0][index]
        polynomial = functools.partial(He.compute, ctx, ctx.mpf(degree))
        return find_root(polynomial, near - _ZERO_BRACKET, near + _ZERO_BRACKET, ctx)


def blind_biases(degree: int) -> tuple[Quantity, ...]:
    """The zeros of He_(degree − 2), rising."""
    n = max(degree - 2, 0)
    if n <= _LAST_IN_RADICALS:
        zeros = sorted(sympy.roots(He(n, Z), Z), key=to_float) if n else []
    else:
        zeros = [
            sympy.S.Zero if 2 * i == n - 1 else HermiteZero(sympy.S(n), sympy.S(i))
            for i in range(n)
        ]
    label = Label("bias", "b", "Lemma 15 of Ba et al. (2023)")
    return tuple(exact_result(zero, label, checks.blind_bias(degree)) for zero in zeros)


@dataclass(frozen=True, repr=False)
class ReluRepresentation:
    """f(z) = E[v(s, b) relu(s z + b)] on |z| ≤ c, for a uniform sign s and b ~ N(0, 1).

    v = 2 f″(−s b)/φ(b) for 0 ≤ b < c, v = −F/(φ(c) − φ(2c)) − s G/(Φ(2c) − Φ(c)) for c ≤ b ≤ 2c,
    and v = 0 elsewhere. Get one from `Spiked.relu_representation`.

    Examples
    --------
    >>> r = tk.Spiked(link="h2").relu_representation(1, function="z^2")
    >>> r.offset.expr, r.slope.expr, r.weight.subs(s=1, b="1/2").evalf(6)
    (2, 0, 11.3615)
    """

    _function: Activation
    _radius: sympy.Expr

    def __post_init__(self) -> None:
        radius = nonnegative(self._radius, "radius", allow_zero=False)
        object.__setattr__(self, "_radius", radius)
        if any(free.name in ("s", "b", "z") for free in radius.free_symbols):
            raise InputError("radius cannot be named s, b or z, which are taken. Call it c.")
        for point in breakpoints(self._function.expr, Z):
            if not radius.is_number or sign_of(abs(point) - radius) <= 0:
                raise InputError(
                    f"Lemma 20 needs two derivatives on |z| <= {radius}, but {self._function.name} "
                    f"has a kink, jump or pole at {point}. Give a smooth function."
                )

    def _at(self, point: sympy.Expr, derivatives: int = 0) -> sympy.Expr:
        expr = self._function.expr
        for _ in range(derivatives):
            expr = pointwise_derivative(expr, Z)
        return substitute(expr, {"z": sympy.S(point)})

    @property
    def offset(self) -> Quantity:
        """F = c (f′(c) − f′(−c)) + f(0) − f(c) − f(−c)."""
        f, c = self._at, self._radius
        check = functools.partial(checks.relu_line, "offset", f(Z), f(Z, 2), c)
        return _named(c * (f(c, 1) - f(-c, 1)) + f(0) - f(c) - f(-c), "offset", "F", check)

    @property
    def slope(self) -> Quantity:
        """G = f′(0) − f′(c) − f′(−c)."""
        f, c = self._at, self._radius
        check = functools.partial(checks.relu_line, "slope", f(Z), f(Z, 2), c)
        return _named(f(0, 1) - f(c, 1) - f(-c, 1), "slope", "G", check)

    @property
    def weight(self) -> Quantity:
        """v, in the names s and b."""
        v = relu_weight(self._at(-SIGN * BIAS, 2), self._radius, self.offset.expr, self.slope.expr)
        check = functools.partial(checks.relu_weight, self._function.expr, v, self._radius)
        return _named(v, "weight", "v", check, "b", "s")

    @property
    def value(self) -> Quantity:
        """f(z), whose check averages random neurons with the weight v."""
        simulate = functools.partial(checks.random_neurons, self.weight.expr, self._radius)
        return Quantity(Formula(self._function.expr, simulate, Label("value", "f(z)", _LEMMA_20)))

    @printable
    def __repr__(self) -> str:
        f, c, v = self._function.expr, self._radius, self.weight.expr
        return f"{f} = E[v relu(s z + b)] on |z| ≤ {c},  v = {v}"

    def _repr_latex_(self) -> str:
        f, c, v = map(to_math, (self._function, self._radius, self.weight))
        return (
            rf"$\displaystyle {f} = \mathbb{{E}}\left[v\,\mathrm{{relu}}(sz + b)\right]"
            rf"\ \text{{on}}\ |z| \le {c},\quad v = {v}$"
        )

    _latex = as_in_notebook


def relu_weight(
    curvature: sympy.Expr, c: sympy.Expr, offset: sympy.Expr, slope: sympy.Expr
) -> sympy.Expr:
    """v(s, b), given f″(−s b), F and G. Neurons with b ≥ c are always on, so they add a line."""
    line = -offset / (normal_pdf(c) - normal_pdf(2 * c))
    line -= SIGN * slope / (normal_cdf(2 * c) - normal_cdf(c))
    bend = 2 * curvature / normal_pdf(BIAS)
    return sympy.Piecewise((0, BIAS < 0), (bend, c > BIAS), (line, 2 * c >= BIAS), (0, True))


def _named(expr: sympy.Expr, name: str, latex: str, check: Simulate, *names: str) -> Quantity:
    return exact_result(expr, Label(name, latex, _LEMMA_20), check, names=names)
