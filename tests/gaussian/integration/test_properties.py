"""Random integrands: right digits at every precision, by routes that share nothing."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import mpmath
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.gaussian.integration.bare import by_quadrature, node
from tests.support import assert_close
from theorykit.means.integration import digits
from theorykit.numerics.evaluate import evalf

# For each function of x: its derivative, and its form for python-flint's complex balls.
SMOOTH = {
    "tanh({x})": ("sech({x})^2", lambda x, _: x.tanh()),
    "sigmoid({x})": ("sigmoid({x})*sigmoid(-{x})", lambda x, _: 1 / (1 + (-x).exp())),
    "softplus({x})": ("sigmoid({x})", lambda x, analytic: (1 + x.exp()).log(analytic=analytic)),
    "1/(1 + {x}^2)": ("-2*{x}/(1 + {x}^2)^2", lambda x, _: 1 / (1 + x * x)),
    "exp(cos({x}))": ("-sin({x})*exp(cos({x}))", lambda x, _: x.cos().exp()),
}
KINKED = {
    "relu({x})": ("step({x})", lambda x, analytic: (x + x.real_abs(analytic=analytic)) / 2),
    "softsign({x})": ("1/(1 + abs({x}))^2", lambda x, a: x / (1 + x.real_abs(analytic=a))),
}
FUNCTIONS = SMOOTH | KINKED
slopes = st.fractions(Fraction(1, 4), 4, max_denominator=7)
shifts = st.fractions(-2, 2, max_denominator=9)
factors = st.tuples(st.sampled_from(list(FUNCTIONS)), slopes, shifts)
a_fifth = settings(max_examples=settings().max_examples // 5)


def written(factor, *, derivative=False, variable="z"):
    name, a, b = factor
    x = f"(({a})*{variable} + ({b}))"
    return f"({a})*({FUNCTIONS[name][0].format(x=x)})" if derivative else f"({name.format(x=x)})"


def positive(f, g):
    """A product whose mean cannot be 0."""
    return f"{written(f)}^2*(1 + {written(g)}^2)"


@a_fifth
@given(factors, factors)
@example(("relu({x})", Fraction(1, 4), Fraction(-2)), ("tanh({x})", Fraction(1, 4), Fraction(0)))
def test_python_flint_agrees(f, g):
    flint = pytest.importorskip("flint")

    def at(factor, z, analytic):
        name, *line = factor
        a, b = (flint.arb(x.numerator) / x.denominator for x in line)
        return FUNCTIONS[name][1](a * z + b, analytic)

    def weighted(z, analytic):
        return at(f, z, analytic) ** 2 * (1 + at(g, z, analytic) ** 2) * (-z * z / 2).exp()

    # Flint's tolerance is absolute, and a ReLU far from 0 gives a mean as small as 1e-18.
    before, flint.ctx.prec = flint.ctx.prec, 200
    try:
        # The factors grow like powers, so less than 1e-70 lies outside.
        approx = flint.acb.integral(weighted, -20, 20).real / (2 * flint.arb.pi()).sqrt()
        assert approx.rel_accuracy_bits() > 110
        expected = approx.mid().str(40, radius=False)
    finally:
        flint.ctx.prec = before
    assert_close(by_quadrature(positive(f, g), 30), expected, 30)


@pytest.mark.slow
@a_fifth
@given(factors, factors)
def test_precisions_agree(f, g):
    finest = by_quadrature(positive(f, g), 200)
    for count in (15, 50):
        assert_close(by_quadrature(positive(f, g), count), finest, count)


@a_fifth
@given(factors)
def test_steins_identity(f):
    """E[z·F(z)] = E[F'(z)], for F = f + 20z, whose derivative is positive."""
    left = by_quadrature(f"z*({written(f)} + 20*z)", 30)
    assert_close(left, by_quadrature(f"{written(f, derivative=True)} + 20", 30), 30)


@pytest.mark.slow
@a_fifth
@given(factors, factors, st.fractions(Fraction(-9, 10), Fraction(9, 10), max_denominator=10))
def test_steins_identity_for_pairs(f, g, rho):
    """E[u·f(u)·g(v)] = E[f'(u)·g(v)] + ρ·E[f(u)·g'(v)]; the 1 keeps both sides from 0."""
    (fu, dfu), (gv, dgv) = (
        [written(factor, derivative=d, variable=name) for d in (False, True)]
        for factor, name in ((f, "u"), (g, "v"))
    )
    left = by_quadrature(f"1 + u*{fu}*{gv}", 15, rho=rho)
    assert_close(left, by_quadrature(f"1 + {dfu}*{gv} + ({rho})*{fu}*{dgv}", 15, rho=rho), 15)


@a_fifth
@given(factors, factors)
def test_float64_has_ten_digits(f, g):
    quick = node(positive((f[0], "a", "b"), g)).array_form(("a", "b"))(float(f[1]), float(f[2]))
    assert_close(quick, by_quadrature(positive(f, g), 15), 11)


@a_fifth
@given(factors, factors, st.sampled_from([3, 15, 400]))
def test_global_precision_and_threads_change_nothing(f, g, dps):
    mean, counts = node(positive(f, g)), (10, 20, 30, 40)
    alone = [evalf(mean, count) for count in counts]
    digits._mean.cache_clear()
    with mpmath.workdps(dps), ThreadPoolExecutor(len(counts)) as threads:
        assert list(threads.map(lambda count: evalf(mean, count), counts)) == alone
        assert mpmath.mp.dps == dps
