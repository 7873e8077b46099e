"""Limits, series and derivatives at poles, edges, jumps and special values of a parameter."""

import math

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy import Rational as R

import theorykit as tk
from tests.support import assert_close

MARCHENKO_PASTUR = "m = 1/(z + 1/(1 + g*m))"
z, g = sympy.symbols("z g", real=True)


def stieltjes(**values):
    return tk.self_consistent(MARCHENKO_PASTUR).solve(**values)["m"]


def solved_by_hand(ratio):
    """The root of g z m² + (z + 1 − g) m − 1 = 0 that is positive for z > 0."""
    b = z + 1 - ratio
    return (sympy.sqrt(b**2 + 4 * ratio * z) - b) / (2 * ratio * z)


def resolvent():
    X = tk.gaussian_matrix(rows="psi", cols=1)
    return X, (X.T @ X + "l").inv()


@pytest.mark.parametrize(("psi", "share"), [("1/4", "0.75"), ("0.999", "0.001"), (1, 0), (3, 0)])
def test_the_ridgeless_limit_is_the_share_of_the_null_space(psi, share):
    trace = "l" * tk.limit_trace(resolvent()[1])
    assert_close(trace.subs(psi=psi).limit("l", 0, dir="+").evalf(30), share, 30)
    assert_close(trace.limit("l", 0, dir="+").subs(psi=psi).evalf(30), share, 30)


def test_finite_ridgeless_limits_need_no_ridge_and_no_side():
    X, G = resolvent()
    rank = tk.limit_trace(X.T @ X @ G).limit("l", 0)
    np.testing.assert_allclose(rank.to_numpy()([0.25, 1, 2]), [0.25, 1, 1], rtol=1e-12)
    # The variance of the minimum-norm fit is psi/(1 − psi).
    variance = tk.limit_trace(G @ X.T @ X @ G).limit("l", 0, dir="+")
    assert_close(variance.subs(psi="1/3").evalf(40), "0.5", 40)
    assert variance.subs(psi=1).expr == sympy.oo
    assert_close(variance.diff("psi").subs(psi="1/3").evalf(20), "2.25", 20)
    with pytest.raises(tk.TheoryError):
        rank.diff("psi").subs(psi=1).evalf()


def test_a_ridgeless_limit_is_checked_by_simulation():
    share = ("l" * tk.limit_trace(resolvent()[1])).subs(psi="1/4").limit("l", 0, dir="+")
    assert share.check(rng=0).status == "agrees"
    assert share.check(claim=0.7, rng=0).status == "disagrees"


@pytest.mark.parametrize("ratio", [2, 1, R(1, 2), R(10**6 + 1, 10**6)])
def test_the_series_of_a_root_at_a_pole_or_a_hard_edge(ratio):
    t = sympy.Symbol("t", positive=True)
    expected = solved_by_hand(ratio).subs(z, t).series(t, 0, 2).removeO()
    found = stieltjes(g=ratio).series("z", 0, 2)
    for point in (R(1, 10), 3):
        assert_close(found.subs(z=point).evalf(25), expected.subs(t, point).evalf(40), 25)


def test_a_series_with_other_names_says_what_it_assumes_and_is_derived_again():
    series = ("z" * stieltjes()).series("z", 0, 1)
    assert "smooth" in series.rests_on
    assert_close(series.subs(g=2).evalf(20), "0.5", 20)


@pytest.mark.slow
def test_a_root_at_a_soft_edge():
    m = stieltjes(g=2)
    edge = "-(1 + sqrt(2))^2"
    value = -1 / (sympy.sqrt(2) * (1 + sympy.sqrt(2)))
    assert_close(m.limit("z", edge).evalf(20), value.evalf(30), 20)
    with pytest.raises(tk.DivergenceError, match="no derivative"):
        m.diff("z").subs(z=edge).evalf()


def test_roots_at_infinite_parameters():
    assert_close(stieltjes(z=4).limit("g", "oo").evalf(30), "0.25", 30)
    trace = tk.limit_trace(resolvent()[1]).subs(l=1)
    assert trace.limit("psi", "oo").expr == 0
    assert_close(("psi" * trace).limit("psi", "oo").evalf(30), 1, 30)


def test_a_root_chosen_by_a_start_can_jump():
    m = tk.self_consistent("m = tanh(2*(m + h))").solve(start={"m": 0})["m"]
    ordered = mpmath.findroot(lambda x: x - mpmath.tanh(2 * x), 1)
    assert_close(m.limit("h", 0, dir="+").evalf(14), ordered, 14)
    for refused in (lambda: m.limit("h", 0), lambda: m.diff("h").subs(h=0).evalf()):
        with pytest.raises(tk.DivergenceError):
            refused()


def test_a_bifurcation():
    m = tk.self_consistent("m = tanh(beta*m)").solve(start={"m": 1})["m"]
    with pytest.raises(tk.DivergenceError, match="no derivative"):
        m.diff("beta").subs(beta=1).evalf()
    # m² = 3(beta − 1) + …
    assert_close(m.series("beta", 1, 1).subs(beta=2).evalf(20), sympy.sqrt(3).evalf(30), 20)
    assert_close(m.subs(beta=1 + R(1, 10**40)).evalf(15), math.sqrt(3e-40), 15)


def test_a_kink_in_the_equations():
    m = tk.self_consistent("m = max(a, 0) + cos(m)/2").solve(start={"m": 0.5})["m"]
    with pytest.raises(tk.DivergenceError, match="no derivative"):
        m.diff("a").subs(a=0).evalf()


def test_a_denominator_without_a_closed_form_may_be_zero():
    # At z = 1/2 and g = 1 the root is 1, and its slope is −4/3.
    ratio = tk.Quantity("z - 1/2") / (stieltjes(g=1) - 1)
    assert_close(ratio.limit("z", "1/2").evalf(20), "-0.75", 20)


def test_the_derivative_across_a_hidden_jump():
    with mpmath.workdps(30):
        # Moving the density instead: d/da E f(z − a) = −E z f(z − a).
        expected = -mpmath.quad(
            lambda x: x * mpmath.atan(1 / (x - 1)) * mpmath.npdf(x), [-15, 0, 1, 15]
        )
        expected = str(expected)
    for formula in ("atan(1/(z - a))", "acot(z - a)"):
        assert_close(tk.expect(formula).diff("a").subs(a=1).evalf(20), expected, 20)


@pytest.mark.parametrize(
    ("formula", "point"),
    [
        ("tanh(a/z)^2", 0),
        ("tanh(a/z)^20", 0),
        ("tanh(a*exp(z^2))^2", 0),
        ("atan(1/(z^2 - a))", 1),
        ("step(z - a)*step(z)*tanh(z + 1)", 0),
        ("step(a - z^2)*tanh(z + 1)", 0),
        ("floor(a*z)*tanh(z)", 0),
    ],
)
def test_a_derivative_that_does_not_exist_or_is_not_known_is_refused(formula, point):
    with pytest.raises(tk.TheoryError):
        tk.expect(formula).diff("a").subs(a=point).evalf()


def test_kinks_that_pass_through_each_other():
    mean = tk.expect("relu(z - a)*step(z)*tanh(z + 1)")
    slope = -tk.expect("step(z)*tanh(z + 1)")
    assert_close(mean.diff("a").subs(a=0).evalf(20), slope.evalf(25), 20)
    with pytest.raises(tk.DivergenceError):
        mean.diff("a", 2).subs(a=0).evalf()


def test_a_hidden_jump_leaves_no_hermite_series_of_the_derivative():
    for formula in ("atan(1/z)", "sqrt(z^2 + z^4)/z", "1/(1 + exp(1/z))"):
        with pytest.raises(tk.DivergenceError, match="jumps"):
            tk.hermite(formula).derivative()


@pytest.mark.parametrize(
    "formula",
    ["floor(a)", "ceiling(2*a)", "acot(a - 1)", "atan2(a - 1, -1)", "sign(a - 1)^2",
     "acos(cos(a - 1))", "abs(log(6*a) - log(2) - log(3))", "sqrt(a - 1)"],
)  # fmt: skip
def test_closed_forms_without_a_derivative_at_1(formula):
    with pytest.raises(tk.TheoryError):
        tk.Quantity(formula).diff("a").subs(a=1).evalf()


@pytest.mark.parametrize(
    ("formula", "general", "special"),
    [
        ("b/(b + x)", 1, 0),
        ("x/(x + b^2)", 0, 1),
        ("exp(-b^2/x)", 0, 1),
        ("step(b + x)", 1, 1),
        ("(sqrt(b^2 + x^2) - abs(b))/x", 0, 1),
        ("floor(b - x)", 1, -1),
    ],
)
def test_a_limit_that_holds_only_for_general_values_says_so(formula, general, special):
    limit = tk.Quantity(formula).limit("x", 0, dir="+")
    assert limit.expr.has(sympy.Piecewise)
    assert [limit.subs(b=b).expr for b in ("3/2", 0)] == [general, special]
    assert limit.to_numpy()([1.5, 0]).tolist() == [general, special]


def test_a_mean_whose_limit_depends_on_another_parameter():
    limit = tk.expect("step(a + b*z)").limit("a", 0, dir="+")
    assert [limit.subs(b=b).expr for b in (1, 0)] == [R(1, 2), 1]


# Properties. Every quantity below is singular at a = 0, or may be.

TINY = R(1, 10**24)
_ATOMS = st.sampled_from(
    ["a", "a^2", "1", "2", "abs(a)", "relu(a)", "sign(a)", "floor(a)", "sin(a)", "exp(a)", "cos(a)",
     "atan(1/a)", "sqrt(abs(a))", "erf(a)", "acot(a)", "sinc(a)", "log(1 + a)", "max(a, a^2)"]
)  # fmt: skip
CLOSED_FORMS = st.builds(
    "(({}) {} ({}))*({})/({})".format, _ATOMS, st.sampled_from("+-*"), _ATOMS, _ATOMS,
    st.sampled_from(["1", "a", "1 + abs(a)", "abs(a)"]),
).map(tk.Quantity)  # fmt: skip
ROOTS = st.builds(
    lambda power, ratio: tk.Quantity(f"a^{power}") * stieltjes(g=ratio).subs(z="a"),
    st.integers(0, 2),
    st.sampled_from([R(1, 3), 1, 2]),
)


def _trace(power, ratio, spread):
    X, D = tk.gaussian_matrix(ratio, 1), tk.diagonal_matrix(1, {1: "1/2", spread: "1/2"})
    return tk.Quantity(f"a^{power}") * tk.limit_trace((D @ X.T @ X @ D + "a").inv() @ D)


TRACES = st.builds(_trace, st.integers(0, 2), st.sampled_from(["1/2", 1, 2]), st.integers(2, 3))
MEANS = st.builds(
    "{}*{}".format,
    st.sampled_from(["abs(tanh(a*z))", "step(z - a)", "atan(1/(z - a))", "softsign(a*z + a)"]),
    st.sampled_from(["tanh(z + 1)", "step(z)*tanh(z + 1)", "relu(z)*sigmoid(z)"]),
).map(tk.expect)
FEW = settings(max_examples=max(6, settings().max_examples // 10))


def value_at(quantity, point, digits=10):
    """None where it has no real value."""
    try:
        value = (quantity + sympy.pi).subs(a=point).evalf(digits)
    except tk.TheoryError:
        return None
    return value - sympy.pi.evalf(digits) if value.is_real else None


def holds_limit(quantity, side):
    if "a" not in quantity.parameters:
        return
    limit = quantity.limit("a", 0, dir="+" if side > 0 else "-")
    near = value_at(quantity, side * TINY)
    if limit.expr.is_infinite:
        assert near * sympy.sign(limit.expr) > 1e5
    else:
        assert abs(float(limit) - near) < 1e-5


def holds_derivative(quantity):
    if "a" not in quantity.parameters:
        return
    step, there = R(1, 10**12), value_at(quantity, 0, 40)
    sides = []
    for side in (1, -1):
        near, far = (value_at(quantity, k * side * step, 40) for k in (1, 2))
        if near is not None:
            sides.append((near if there is None else there, near, (far - near) / (side * step)))
    try:
        slope = float(quantity.diff("a").subs(a=0))
    except tk.DivergenceError:
        values, slopes = [x for side in sides for x in side[:2]], [side[2] for side in sides]
        is_rough = max(values) - min(values) > 1e-7 or abs(slopes[0] - slopes[-1]) > 1e-3
        assert is_rough or abs(slopes[0]) > 1e4
    except tk.ConvergenceError:
        assert not quantity.is_closed_form
    except tk.InputError:
        assert there is None  # A matrix without an inverse has no trace to differentiate.
    else:
        for start, near, quotient in sides:
            assert abs(quotient - slope) < 1e-4 and abs(near - start) < 1e-9


def holds_series(quantity, terms):
    if "a" not in quantity.parameters:
        return
    remainder = quantity - quantity.series("a", 0, terms)
    for point in (R(1, 10**6), R(1, 10**9)):
        assert abs(value_at(remainder, point, 50)) < 1000 * point**terms


@given(CLOSED_FORMS, st.sampled_from([1, -1]))
def test_the_limit_of_a_closed_form_is_the_value_approached(quantity, side):
    holds_limit(quantity, side)


@given(CLOSED_FORMS)
def test_the_derivative_of_a_closed_form_is_the_difference_quotient_of_both_sides(quantity):
    holds_derivative(quantity)


@given(CLOSED_FORMS, st.integers(1, 3))
def test_the_series_of_a_closed_form_has_its_remainder(quantity, terms):
    holds_series(quantity, terms)


@FEW
@given(ROOTS | TRACES, st.integers(1, 3))
def test_limits_and_series_of_roots_and_traces(quantity, terms):
    holds_limit(quantity, 1)
    holds_series(quantity, terms)


@pytest.mark.slow
@FEW
@given(ROOTS | TRACES | MEANS)
def test_derivatives_of_roots_traces_and_means(quantity):
    holds_derivative(quantity)


def test_a_mean_is_expanded_through_the_square_root_of_an_order_parameter():
    """tanh² x = x² − 2x⁴/3 + 17x⁶/45, and the moments of z are 1, 3 and 15."""
    overlap = tk.expect("tanh(sqrt(q)*z)^2")
    assert overlap.series("q", 0, 4).expr == tk.Quantity("q - 2*q^2 + 17*q^3/3").expr
    assert (overlap / "q").limit("q", 0) == 1
    assert tk.expect("tanh(m + sqrt(m)*z)").series("m", 0, 3).expr == tk.Quantity("m - m^2").expr


def test_a_derivative_ignores_cases_that_have_no_value_at_its_point():
    """The outlier lies at (t + √(t² + 4))/2 + 1/(4t), and the overlap is the slope of that."""
    spectrum = tk.limit_spectrum(tk.wigner_matrix(1) / 2 + tk.diagonal_matrix(1, [-1, 1]))
    slope = spectrum.spiked("t").overlap.diff("t").subs(t=2)
    assert float(slope) == pytest.approx(2 / 8**1.5 + 1 / 16, rel=1e-13)


def test_a_limit_sees_that_acot_is_atan_of_the_reciprocal():
    assert tk.Quantity("(acot(a) - atan(1/a))/a").limit("a", 0, dir="+") == 0
    assert tk.Quantity("acot(a)").limit("a", 0, dir="-").expr == -sympy.pi / 2


@pytest.mark.parametrize(("formula", "slope"), [("2*a*sinc(a)", 2), ("sinc(a)*exp(3*a)", 3)])
def test_a_derivative_whose_formula_divides_by_zero(formula, slope):
    assert tk.Quantity(formula).diff("a").subs(a=0).expr == slope
