import pickle

import mpmath
import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import assert_close, compiled


@pytest.mark.parametrize(
    ("formula", "within", "best"),
    [
        ("l + 2/l", (0, "oo"), "sqrt(2)"),
        ("(l^2 - 1)^2", None, "1"),
        ("abs(l - 1/3) + l/2", (-1, 1), "1/3"),
        ("exp(-l)", (0, "oo"), "oo"),
        ("l*exp(-l)", (0, "oo"), "0"),
        ("(l - 10^(-12))^2", (0, "oo"), "10^(-12)"),
        ("-l*(l - 1)^2*(l - 2)^2", (0, 3), "3"),
        ("l^2", None, "0"),
        ("relu(abs(l) - 1)^2", None, "1"),
        ("relu(l - 1)", (0, 3), "1"),
        ("(l - 1 - 10^(-20))^2", (1, 2), "1 + 10^(-20)"),
        ("5*log(l) - l^(1/10)", (1, "oo"), "oo"),
    ],
)
def test_exact_minimisers(formula, within, best):
    assert tk.Quantity(formula).argmin("l", within=within) == tk.Quantity(best)


def test_the_deepest_of_several_valleys_and_its_derivative():
    best = tk.Quantity("cos(3*l) + (l - a)^2/10").argmin("l")
    with mpmath.workdps(40):
        root = mpmath.findroot(lambda x: -3 * mpmath.sin(3 * x) + (x - 5) / 5, 5.2)
        digits, rate = str(root), str(1 / (1 - 45 * mpmath.cos(3 * root)))
    assert_close(pickle.loads(pickle.dumps(best)).subs(a=5).evalf(30), digits, 30)
    assert_close(best.diff("a").subs(a=5).evalf(20), rate, 20)
    with pytest.raises(tk.TheoryError):  # Two valleys tie at a = 0, so the minimiser jumps.
        best.diff("a").subs(a=0).evalf()


@pytest.mark.parametrize(
    ("formula", "within"),
    [
        ("1/(l - 1/3)", (0, 1)),
        ("sqrt(l)", None),
        ("l", (2, 1)),
        ("sign(l)", None),
        ("l - floor(3*l)", (0, 0.9)),
        ("l^2 + 10^(-9)/(l - 1.1)", (-3, 3)),
        ("(log(l) - 100)^2", (0, "oo")),
    ],
)
def test_what_has_no_minimiser_is_refused(formula, within):
    with pytest.raises(tk.TheoryError):
        tk.Quantity(formula).argmin("l", within=within).evalf()


@pytest.mark.parametrize(
    ("formula", "best"),
    [
        # In the dip, 2 l + 4·10^8 (l − 1.1) = 0 to first order.
        ("l^2 - 2*exp(-10^8*(l - 1.1)^2)", 1.1 - 2.2 / 4e8),
        ("(l^2 - 1)^2 + 1 + l/10^40", -1),
        ("tanh(100*l - 250) - tanh(100*l)", 1.25),
        ("(l - 1)^2*(l - 1.0001)^2 + (l - 1)/10^20", 1 - 5e-13),
    ],
)
def test_narrow_dips_and_nearly_equal_minima(formula, best):
    assert float(tk.Quantity(formula).argmin("l", within=(-3, 3))) == pytest.approx(best, abs=1e-14)


def test_a_minimiser_moves_with_its_end_or_its_kink():
    clipped = tk.Quantity("(l - a)^2").argmin("l", within=(0, 1)).diff("a")
    assert clipped.to_numpy()([0.5, 2]).tolist() == [1, 0] and clipped.subs(a=2) == 0
    assert tk.Quantity("abs(l - a) + l^2/10").argmin("l").diff("a").subs(a=1) == 1
    with pytest.raises(tk.ConvergenceError, match="smooth"):
        tk.Quantity("(l - abs(a))^2").argmin("l").diff("a").subs(a=0).evalf()


def test_the_median_minimises_the_mean_distance():
    distance = tk.expect("abs(tanh(z + 1) - c)")
    assert float(distance.argmin("c")) == pytest.approx(np.tanh(1), rel=1e-14)
    assert distance.diff("c").subs(c=1) == 1


def test_a_minimum_at_a_fold_is_refused():
    m = tk.self_consistent("m = tanh(2*m + h)").solve(start={"m": 1})["m"]
    with pytest.raises(tk.DivergenceError, match=r"fold or a pole near h = -0\.53"):
        (m**2).argmin("h", within=(-1, 1)).evalf()


def test_a_mean_that_settles_needs_no_limit():
    best = tk.expect("(tanh(z) - tanh(z)*erf(l))^2 + sigmoid(z - l)").argmin("l", within=(0, "oo"))
    assert best.expr == sympy.oo


def test_the_optimal_ridge_of_a_model_is_one_call():
    model = tk.LinearRidge(teacher="relu", psi1=2, ridge=1, noise_std=1)
    assert_close(model.risk.argmin("ridge").evalf(25), model.optimal_ridge.evalf(30), 25)


def test_a_minimiser_is_checked_by_the_simulated_slope():
    best = tk.expect("(relu(z) - l)^2").argmin("l")
    assert best.check(rng=0, tolerance=0.05).status == "agrees"
    assert best.check(rng=0, claim=0.5, tolerance=0.05).status == "disagrees"


def test_a_sweep_of_any_quantity():
    table = tk.expect("exp(a*z + b)").sweep(a=[0, 1], b=np.array([0, 2]))
    np.testing.assert_allclose(table["value"], np.exp([0, 2, 0.5, 2.5]))
    model = tk.LinearRidge(teacher="z", psi1=2, ridge=0, noise_std=1)
    assert model.risk.sweep(psi1=[2, 5])["risk"] == pytest.approx([1, 0.25])
    with pytest.raises(tk.InputError, match="No value is given for b"):
        tk.Quantity("a*b").sweep(a=[1])


def test_a_plain_factor_keeps_the_simulation():
    X = tk.gaussian_matrix(2, 1)
    product = (tk.Quantity("l") * tk.limit_trace((X.T @ X + "l").inv())).subs(l=2)
    assert [product.check(rng=0, claim=c).status for c in (None, 1)] == ["agrees", "disagrees"]


def relu_layers(depth, start):
    kernel, rho = 2 * tk.dual_kernel("relu"), tk.Quantity(start)
    for _ in range(depth):
        rho = kernel.subs(rho=rho)
    return rho


def by_hand(depth, rho):
    for _ in range(depth):
        rho = (mpmath.sqrt(1 - rho**2) + rho * mpmath.acos(-rho)) / mpmath.pi
    return rho


@pytest.mark.slow
def test_fifty_layers_stay_fifty_steps():
    with mpmath.workdps(50):
        third = mpmath.mpf(1) / 3
        value, slope = str(by_hand(50, third)), str(mpmath.diff(lambda x: by_hand(50, x), third))
    assert_close(relu_layers(50, "1/3").evalf(30), value, 30)
    general = pickle.loads(pickle.dumps(relu_layers(50, "r")))
    assert general.is_closed_form and general.parameters == ("r",) and len(repr(general)) < 20_000
    assert_close(general.subs(r="1/3").evalf(30), value, 30)
    assert_close(general.diff("r").subs(r="1/3").evalf(20), slope, 20)
    assert general.to_numpy()([1 / 3, 1]) == pytest.approx([float(value), 1], rel=1e-10)
    assert general.subs(r=1).expr == 1
    with pytest.raises(tk.InputError, match="Written out"):
        general.expr  # noqa: B018


def test_a_composition_is_written_out_on_request():
    expr = relu_layers(4, "r").expr
    assert all(type(part).__module__.startswith("sympy") for part in sympy.preorder_traversal(expr))
    assert float(expr.subs(*expr.free_symbols, 0.25)) == pytest.approx(float(by_hand(4, 0.25)))


def test_a_composition_of_integrals():
    q = variance = tk.expect("tanh(sqrt(q)*z)^2") * 2
    x, weights = np.polynomial.hermite_e.hermegauss(250)
    expected = 1.0
    for _ in range(11):
        q = variance.subs(q=q)
    for _ in range(12):
        expected = 2 * np.tanh(expected**0.5 * x) ** 2 @ weights / weights.sum()
    assert float(q.subs(q=1)) == pytest.approx(expected, rel=1e-11)


def test_a_derivative_on_a_grid_has_no_value_at_a_kink():
    grid = np.array([-1.0, 0.0, 2.0])
    np.testing.assert_array_equal(tk.Quantity("abs(a)").diff("a").to_numpy()(grid), [-1, np.nan, 1])
    np.testing.assert_array_equal(tk.Quantity("a*abs(a)").diff("a").to_numpy()(grid), [2, 0, 4])
    steps = tk.Quantity("floor(a/2)").diff("a").to_numpy()(grid)
    np.testing.assert_array_equal(steps, [0, np.nan, np.nan])
    X = tk.gaussian_matrix("p", 1)
    null_share = ("l" * tk.limit_trace((X.T @ X + "l").inv())).limit("l", 0, dir="+")
    np.testing.assert_allclose(null_share.diff("p").to_numpy()([0.5, 1]), [-1, np.nan])


def test_a_display_taller_than_a_page_can_break(tmp_path):
    tall = relu_layers(30, "r").to_latex()
    body = rf"\[{tall}\] \begin{{equation}}{tall}\end{{equation}}"
    assert "Overfull \\vbox" not in compiled(tmp_path, body, packages="amsmath")
    assert "$$" not in relu_layers(6, "r").to_latex()


@pytest.mark.slow
def test_a_minimum_is_found_where_floats_fail_beside_an_end():
    """The singular values s of a square matrix have the density √(4 − s²)/π."""
    from scipy.integrate import quad
    from scipy.optimize import brentq

    def slope(tau):
        return tau / 9 - quad(lambda s: (s - tau) * (4 - s * s) ** 0.5, tau, 2)[0] / np.pi

    cost = tk.marchenko_pastur(1).expect("relu(sqrt(x) - tau)^2") + "tau^2/9"
    best = cost.argmin("tau", within=(0, 2)).evalf(8)
    assert float(best) == pytest.approx(brentq(slope, 0, 2), rel=1e-7)


@pytest.mark.slow
def test_a_minimum_of_a_maximum_and_a_threshold_of_a_minimum():
    """The inner maximum is at b = a, which leaves (a − c)² + a²/2, whose least value is c²/3."""
    f = tk.Quantity("(a - c)^2 + a*b - b^2/2")
    top = f.subs(b=(-f).argmin("b"))
    least = top.subs(a=top.argmin("a", within=(0, 2)))
    assert float(least.subs(c=2).evalf(10)) == pytest.approx(4 / 3, rel=1e-9)
    inner = tk.self_consistent("F = 3", where={"F": top.subs(c=0)}, unknowns=["a"])
    assert float(inner.solve(start=1)["a"].evalf(10)) == pytest.approx(2**0.5, rel=1e-9)
