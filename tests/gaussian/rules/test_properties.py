"""Closed forms of random integrands, against quadrature and python-flint."""

import pickle
from fractions import Fraction

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import theorykit as tk
from tests.gaussian.rules import families
from tests.gaussian.rules.families import (
    CORRELATIONS,
    GATED,
    KINKED,
    PAIRS,
    PRODUCTS,
    SMOOTH,
    Factor,
    factors,
    float_mean,
    text_of,
)
from tests.gaussian.rules.support import general_value
from tests.support import assert_close
from theorykit.formulas.calculus import switching_gaps
from theorykit.formulas.symbols import Z
from theorykit.means.mean import Expectation
from theorykit.numerics.evaluate import evalf
from theorykit.reading.reader import read_function


def assert_agrees(value, referee, tolerance=1e-10):
    mean, size = referee
    assert abs(float(value) - mean) <= tolerance * size + 1e-30


def pair_text(pair):
    return f"{text_of(pair[0], 'u')}*{text_of(pair[1], 'v')}"


def correlation(rho):
    return [[1, rho], [rho, 1]]


@given(PRODUCTS)
def test_one_variable_against_python_flint(product):
    flint = pytest.importorskip("flint")
    quantity = tk.expect(text_of(product, "z"))
    assert quantity.is_closed_form
    before, flint.ctx.prec = flint.ctx.prec, 200
    try:
        referee, value = families.ball_mean(product), flint.arb(str(quantity.evalf(45)))
        assert abs(value - referee) < abs(value) * flint.arb("1e-44") + flint.arb("1e-48")
    finally:
        flint.ctx.prec = before


@given(PRODUCTS)
def test_one_variable_against_the_numerical_route(product):
    # The added constant keeps a true 0, which no quadrature can tell, out of the comparison.
    integrand = read_function(text_of(product, "z"))
    numerical = evalf(Expectation(integrand + sympy.pi, (Z,)), 25)
    assert_close((tk.expect(integrand) + sympy.pi).evalf(30), numerical, 24)


@pytest.mark.slow
@given(PRODUCTS, st.data())
def test_the_general_formula_holds_at_either_sign_of_its_parameters(product, data):
    index = data.draw(st.integers(0, len(product) - 1))
    texts = [f.text("z", "a", "b") if i == index else f.text("z") for i, f in enumerate(product)]
    quantity = tk.expect("*".join(texts))
    # Two kinked factors can give a formula of pages, which is past the budget. The integral that
    # then stands in its place must be right all the same.
    kinked = [f for f in product if switching_gaps(read_function(f.text("z")))]
    assert quantity.is_closed_form or len(kinked) > 1
    point = {"a": product[index].scale, "b": product[index].shift}
    referee = float_mean([product], [[1]])
    assert_agrees(general_value(quantity, point), referee)
    assert_agrees(quantity.to_numpy()(**{k: float(v) for k, v in point.items()}), referee, 1e-7)
    assert pickle.loads(pickle.dumps(quantity.expr)) == quantity.expr
    assert quantity.steps[-1].right == quantity.expr


@given(PAIRS, CORRELATIONS)
def test_pairs_with_rho_as_a_name_and_as_a_number(pair, rho):
    quantity, referee = tk.expect(pair_text(pair), rho="rho"), float_mean(pair, correlation(rho))
    assert quantity.is_closed_form
    assert_agrees(general_value(quantity, {"rho": rho}), referee)
    assert quantity.subs(rho=rho).is_closed_form
    assert_agrees(quantity.subs(rho=rho), referee)


@given(PAIRS, st.sampled_from([1, -1]))
def test_pairs_at_the_ends(pair, rho):
    mirrored = [Factor(f.function, rho * f.scale, f.shift) for f in pair[1]]
    quantity = tk.expect(pair_text(pair), rho="rho").subs(rho=rho)
    assert quantity.is_closed_form
    assert_agrees(quantity, float_mean([(*pair[0], *mirrored)], [[1]]))


@pytest.mark.slow
@given(factors(KINKED | GATED), factors(KINKED | GATED), CORRELATIONS)
def test_the_derivative_in_rho(f, g, rho):
    pair, step = ([f], [g]), Fraction(1, 10_000)
    (above, size), (below, _) = (float_mean(pair, correlation(rho + h)) for h in (step, -step))
    slope = tk.expect(pair_text(pair), rho="rho").diff("rho").subs(rho=rho)
    assert_agrees(slope, ((above - below) / (2 * step), size), 1e-3)


_COVARIANCES = st.sampled_from(
    [
        [[1, "3/10", "-1/5"], ["3/10", 1, "2/5"], ["-1/5", "2/5", 1]],
        [["3/4", "-1/4", 0], ["-1/4", 1, "1/3"], [0, "1/3", "1/2"]],
    ]
)
_POLYNOMIALS = {name: SMOOTH[name] for name in ("({})", "He2({})", "He3({})")}


@pytest.mark.slow
@given(factors(KINKED | GATED), factors(KINKED | GATED), factors(_POLYNOMIALS), _COVARIANCES)
def test_three_variables_with_a_covariance(f, g, h, covariance):
    text = f"{f.text('x')}*{g.text('y')}*{h.text('w')}"
    quantity = tk.expect(text, variable="x y w", covariance=covariance)
    assert quantity.is_closed_form
    numbers = [[Fraction(entry) for entry in row] for row in covariance]
    assert_agrees(quantity, float_mean([[f], [g], [h]], numbers, reach=8, order=7), 1e-6)
