"""Random shifted and scaled functions, against identities and an independent referee."""

import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import theorykit as tk
from tests.support import assert_close

slopes = st.integers(-12, 12).filter(bool).map(lambda n: Fraction(n, 4))
shifts = st.integers(-14, 14).map(lambda n: Fraction(n, 7))

# Each function for python-flint: its analytic formula where the argument is negative, and positive.
SIDES = {
    "tanh": [lambda x: x.tanh()] * 2,
    "sigmoid": [lambda x: 1 / (1 + (-x).exp())] * 2,
    "erf": [lambda x: x.erf()] * 2,
    "sech": [lambda x: x.sech()] * 2,
    "silu": [lambda x: x / (1 + (-x).exp())] * 2,
    "cos": [lambda x: x.cos()] * 2,
    "relu": [lambda x: 0 * x, lambda x: x],
    "elu": [lambda x: x.exp() - 1, lambda x: x],
    "softsign": [lambda x: x / (1 - x), lambda x: x / (1 + x)],
}
names = st.sampled_from(sorted(SIDES))


def series(name, slope, shift):
    return tk.hermite(f"{name}(({slope})*z + ({shift}))")


def referee(flint, name, slope, shift, k):
    """c_k as a ball, but for the mass past |z| = 26, which is below 1e-70."""
    a, b = (flint.arb(x.numerator) / x.denominator for x in (slope, shift))
    z = flint.fmpz_poly([0, 1])
    previous, current = 0 * z, z**0
    for j in range(k):
        previous, current = current, z * current - j * previous
    polynomial = flint.acb_poly(current)

    def integral(f, low, high):
        def integrand(x, _):
            return f(a * x + b) * polynomial(x) * (-x * x / 2).exp()

        return flint.acb.integral(integrand, low, high)

    left, right = SIDES[name][:: 1 if slope > 0 else -1]
    total = integral(left, -26, -b / a) + integral(right, -b / a, 26)
    return total.real / (2 * flint.arb.pi() * math.factorial(k)).sqrt()


@given(names, slopes, shifts, st.integers(0, 70))
def test_python_flint_agrees(name, slope, shift, k):
    flint = pytest.importorskip("flint")
    ours = series(name, slope, shift).coefficients(k + 1, digits=30)[k]
    with flint.ctx.workdps(90):
        theirs = referee(flint, name, slope, shift, k)
        assert theirs.rad() < 1e-60
        assert abs(flint.arb(str(ours)) - theirs) < abs(theirs) * 1e-29 + 1e-60


@pytest.mark.slow
@given(st.sampled_from(["tanh", "sigmoid", "softplus", "gelu", "sin"]), slopes, shifts)
def test_parseval(name, slope, shift):
    h = series(name, slope / 8, shift)
    total = sum(c**2 for c in h.coefficients(70, digits=25))
    assert_close(total, h.squared_norm.evalf(25), 18)


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=9))
def test_a_polynomial_gives_its_coefficients_back(weights):
    h = tk.hermite(" + ".join(f"({weight})*h{k}" for k, weight in enumerate(weights)))
    assert [c.expr for c in h[: len(weights) + 1]] == [*weights, 0]
    assert h.squared_norm.expr.expand() == sum(weight**2 for weight in weights)


@given(names, slopes, shifts)
def test_15_and_50_digits_agree(name, slope, shift):
    h = series(name, slope, shift)
    for few, many in zip(*(h.coefficients(25, digits=d) for d in (15, 50)), strict=True):
        assert_close(few, many, 15)


@pytest.mark.slow
@given(names, slopes, shifts)
def test_50_and_200_digits_agree(name, slope, shift):
    h = series(name, slope, shift)
    for few, many in zip(*(h.coefficients(40, digits=d) for d in (50, 200)), strict=True):
        assert_close(few, many, 50)
