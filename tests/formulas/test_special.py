"""Owen's T, Φ₂ and the parts of the complex erf, against their defining integrals."""

import itertools
import pickle

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from sympy import Rational, oo

import theorykit as tk
from tests.support import assert_close
from theorykit.formulas.complex_erf import erf_im, erf_re

H, K, A = sympy.symbols("h k a", real=True)
LIMITS = st.fractions(-6, 6, max_denominator=20)
CORRELATIONS = st.fractions(-1, 1, max_denominator=1000)


@pytest.fixture(scope="module")
def flint():
    flint = pytest.importorskip("flint")
    before, flint.ctx.prec = flint.ctx.prec, 300
    yield flint
    flint.ctx.prec = before


def ball(flint, x):
    x = Rational(x)
    return flint.acb(int(x.p)) / int(x.q)


def digits_of(value):
    assert value.real.rel_accuracy_bits() > 150
    return value.real.mid().str(45, radius=False)


@pytest.mark.parametrize(
    ("h", "a"),
    [("1/2", "1/3"), (2, 5), (-3, "-999/1000"), (30, "1/50"), (12, 4), ("1/1000000", 10**5)],
)
def test_owens_t_is_its_integral(flint, h, a):
    height = ball(flint, h)
    integral = flint.acb.integral(
        lambda x, _: (-((height * x) ** 2) / 2).exp() / (1 + x**2), 0, ball(flint, a)
    )
    expected = digits_of(integral * (-(height**2) / 2).exp() / (2 * flint.acb.pi()))
    assert_close(tk.owens_t(Rational(h), Rational(a)).evalf(40), expected, 40)


@pytest.mark.parametrize(
    ("h", "k", "rho"),
    [
        (1, "-1/2", "3/10"),
        (0, 2, "-3/5"),
        (0, -2, "4/5"),
        (3, 2, "-9/10"),
        (-12, -10, "1/2"),
        (-6, -7, "-9/10"),
        (-20, 5, "-1/2"),
        (-1, -1, "999/1000"),
    ],
)
def test_bvn_cdf_is_its_integral_also_in_the_tails(flint, h, k, rho):
    top, other, r = (ball(flint, x) for x in (h, k, rho))

    def conditional(x, _):
        return (-(x**2) / 2).exp() * ((r * x - other) / (2 - 2 * r**2).sqrt()).erfc() / 2

    integral = flint.acb.integral(
        conditional,
        top - 25,
        top,
        abs_tol=conditional(top, 0).real.mid() / 2**200,
        rel_tol=flint.arb(2) ** -200,
    )
    expected = digits_of(integral / (2 * flint.acb.pi()).sqrt())
    assert_close(tk.bvn_cdf(*map(Rational, (h, k, rho))).evalf(40), expected, 40)


@pytest.mark.parametrize(("x", "y"), [("1/2", "-3/4"), (-9, 2), ("1/10000000000", 3), (2, 11)])
def test_parts_of_the_complex_erf(flint, x, y):
    value = (ball(flint, x) + flint.acb(0, 1) * ball(flint, y)).erf()
    for function, part in ((erf_re, value.real), (erf_im, value.imag)):
        assert_close(function(Rational(x), Rational(y)).evalf(40), digits_of(part), 40)


@given(LIMITS, LIMITS, CORRELATIONS)
def test_two_quadrants_make_a_half_plane(h, k, rho):
    h, k, rho = map(Rational, (h, k, rho))
    total = tk.bvn_cdf(h, k, rho).evalf(30) + tk.bvn_cdf(h, -k, -rho).evalf(30)
    assert_close(total, (sympy.erfc(-h / sympy.sqrt(2)) / 2).evalf(35), 28)


def test_arrays_keep_their_relative_accuracy():
    points = list(itertools.product([-9, -1, 0, 2], [-4, 0, 0.5], [-1, -0.75, 0, 0.9375, 1]))
    expected = [float(tk.bvn_cdf(*map(Rational, point)).evalf(20)) for point in points]
    found = tk.Quantity("bvn_cdf(a, b, c)").to_numpy()(*np.transpose(points))
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=0)


@pytest.mark.parametrize(
    "function", [tk.owens_t(H, A), tk.bvn_cdf(H, K, A), erf_re(H, A), erf_im(H, A)], ids=str
)
def test_derivatives_arrays_and_pickles(function):
    point, step = {H: Rational(3, 4), K: Rational(-1, 3), A: Rational(2, 5)}, Rational(1, 10**15)
    for x in function.free_symbols:
        above, below = (function.subs(point | {x: point[x] + h}).evalf(50) for h in (step, -step))
        assert_close(function.diff(x).subs(point).evalf(30), (above - below) / (2 * step), 25)
    array = function.compute_array(*(np.array([float(point[x])]) for x in function.args))
    assert array[0] == pytest.approx(float(function.subs(point)), 1e-13)
    assert pickle.loads(pickle.dumps(function)) == function


@pytest.mark.parametrize(
    ("function", "special", "near"),
    [
        (tk.owens_t, (0, 2), (1e-30, 2)),
        (tk.owens_t, (2, 1), (2, 1 + Rational(1, 10**30))),
        (tk.owens_t, (-2, -oo), (2, -(10**30))),
        (tk.bvn_cdf, (1, oo, 0.5), (1, 50, 0.5)),
        (tk.bvn_cdf, (1, -2, 0), (1, -2, 1e-30)),
        (tk.bvn_cdf, (0, 0, -0.25), (1e-30, -1e-30, -0.25)),
        (tk.bvn_cdf, (1, -2, 1), (1, -2, 1 - Rational(1, 10**40))),
        (tk.bvn_cdf, (2, -1, -1), (2, -1, Rational(1, 10**40) - 1)),
    ],
)
def test_special_values_are_limits(function, special, near):
    value = function(*(x if x in (oo, -oo) else Rational(x) for x in special))
    assert not value.has(function)
    assert_close(value.evalf(25), function(*map(Rational, near)).evalf(25), 20)


def test_printing():
    assert sympy.latex(tk.owens_t(H, A) ** 2) == r"T^{2}\left(h, a\right)"
    assert sympy.latex(tk.bvn_cdf(H, K, A)) == r"\Phi_2\left(h, k, a\right)"
    assert str(erf_im(H, A)) == f"im(erf({H + sympy.I * A}))"
    assert sympy.latex(erf_re(H, A)).startswith(r"\operatorname{Re} \operatorname{erf}")


def test_a_correlation_past_one_is_refused():
    with pytest.raises(tk.InputError, match="correlation"):
        tk.bvn_cdf(1, 2, 3)


def test_the_global_precision_does_not_matter():
    with mpmath.workdps(3):
        coarse = tk.owens_t(1, 3).evalf(40)
    assert coarse == tk.owens_t(1, 3).evalf(40)
