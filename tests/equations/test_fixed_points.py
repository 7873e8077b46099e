"""All solutions in a domain, with their stability and potential."""

import math
import pickle

import mpmath
import numpy as np
import pytest
import scipy.special
import sympy
from hypothesis import given
from hypothesis import strategies as st

import theorykit as tk
from tests.equations.test_notation import system_of
from tests.support import assert_close, reference

MAGNET = tk.self_consistent(
    "m = tanh(beta*(m + h))",
    domain={"m": (-1, 1)},
    potential="log(2*cosh(beta*(m + h))) - beta*m^2/2",
)


def floats(solutions, name):
    return [float(solution[name]) for solution in solutions]


@pytest.mark.parametrize("beta", ["1.000001", "2", "30"])
def test_a_magnet_has_three_states_below_its_critical_temperature(beta):
    down, zero, up = pickle.loads(pickle.dumps(MAGNET.fixed_points(beta=beta, h=0)))
    with mpmath.workdps(50):
        b = mpmath.mpf(beta)
        m = mpmath.findroot(
            lambda m: 1 - mpmath.tanh(b * m) / m,
            (1e-9, 1.1),
            solver="illinois",
            tol=1e-90,
            maxsteps=500,
        )
        entropy = mpmath.log(2 * mpmath.cosh(b * m)) - b * m**2 / 2
        assert_close(up["m"].evalf(30), m, 30)
        assert_close(down.potential.evalf(30), entropy, 30)
    assert zero["m"].expr == 0 and zero.potential.expr == sympy.log(2)
    assert [s.is_stable for s in (down, zero, up)] == [True, False, True]


def test_a_marginal_solution_is_neither_stable_nor_unstable():
    (zero,) = MAGNET.fixed_points(beta=1, h=0)
    assert zero["m"].expr == 0 and zero.is_stable is None


def test_without_a_start_solve_gives_the_equilibrium():
    assert float(MAGNET.solve(beta=2, h=-0.1)["m"]) < -0.9
    with pytest.raises(tk.InputError, match="2 solutions with the largest potential"):
        MAGNET.solve(beta=2, h=0)


@given(st.sets(st.fractions(-50, 50, max_denominator=1000), min_size=1, max_size=5))
def test_the_roots_of_a_product(roots):
    x = sympy.Symbol("x")
    system = tk.self_consistent(sympy.prod(x - root for root in roots), unknowns="x")
    assert floats(system.fixed_points(), "x") == pytest.approx(
        sorted(map(float, roots)), abs=0, rel=1e-12
    )


@pytest.mark.parametrize(
    ("equation", "roots"),
    [
        ("(x - 1)*(x - 1 - 1e-7) = 0", [1, 1 + 1e-7]),
        ("x^2 = 1e-40", [-1e-20, 1e-20]),
        ("x^2 = 1e40", [-1e20, 1e20]),
        ("sqrt(x - 3) = 1e-3", [3 + 1e-6]),
        ("x = sign(x - 1)/2 + 5/4", [0.75, 1.75]),
        ("1/(x - 2) = x - 2", [1, 3]),
        ("log(x) = -50", [math.exp(-50)]),
    ],
)
def test_roots_beside_poles_jumps_and_edges(equation, roots):
    found = tk.self_consistent(equation, unknowns="x").fixed_points()
    assert floats(found, "x") == pytest.approx(roots, rel=1e-13, abs=0)


def test_every_root_of_an_oscillation():
    x = np.linspace(-2.0001, 2, 400_001)
    changes = np.count_nonzero(np.diff(np.sign(np.sin(50 * x) - x / 2)))
    assert len(tk.self_consistent("sin(50*x) = x/2", unknowns="x").fixed_points()) == changes


def test_the_domain_holds_its_ends_and_nothing_beyond():
    system = tk.self_consistent("x^2 = a", unknowns="x", domain={"x": (0, 1)})
    assert [s["x"].expr for s in system.fixed_points(a=1)] == [1]
    assert floats(system.fixed_points(a="1 - 1e-30"), "x") == [1]
    with pytest.raises(tk.ConvergenceError, match="No solution was found in the domain"):
        system.fixed_points(a="1 + 1e-30")


def test_two_unknowns():
    found = tk.self_consistent(["x^2 + y^2 = 4", "x*y = 1"], unknowns="x y").fixed_points()
    big, small = math.sqrt(2 + math.sqrt(3)), math.sqrt(2 - math.sqrt(3))
    assert floats(found, "x") == pytest.approx([-big, -small, small, big], rel=1e-14)
    assert all(s.is_stable is None for s in found)


def test_two_weakly_coupled_magnets_have_nine_states():
    found = tk.self_consistent(["x = tanh(2*x + y/5)", "y = tanh(3*y + x/7)"]).fixed_points()
    is_ordered = [min(abs(float(s["x"])), abs(float(s["y"]))) > 0.9 for s in found]
    assert len(found) == 9 and [s.is_stable for s in found] == is_ordered and sum(is_ordered) == 4


def test_the_phases_of_a_spin_glass_with_a_ferromagnetic_bias():
    """Sherrington and Kirkpatrick (1975): the paramagnet, the glass and the two magnets."""
    system = tk.self_consistent(
        ["m = E[tanh(u), g]", "q = E[tanh(u)^2, g]"],
        where={"u": "beta*(sqrt(q)*g + J*m)"},
        domain={"m": (-1, 1), "q": (0, 1)},
    )
    found = system.fixed_points(beta=2, J=1.5)
    assert [(s["m"].expr == 0, s["q"].expr == 0, s.is_stable) for s in found] == [
        (False, False, True),
        (True, True, False),
        (True, False, False),
        (False, False, True),
    ]


def test_the_sparse_spiked_matrix_has_a_stable_solution_close_to_zero():
    found = system_of(reference("equations")["branches"][0]).fixed_points(r=0.05, s=1.003)
    assert [s.is_stable for s in found] == [False, True, False, True]
    zero, small, middle, large = floats(found, "m")
    assert zero == 0 < small < 0.011 < middle < 0.03 and large > 0.7


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("x^2 = -1", "No solution"),
        ("exp(-x) = 0", "No solution"),
        ("(x - 1/3)^2 = 0", "merge"),
        ("x = relu(x)", "not isolated"),
        ("sin(x) = 0", "Narrow the domain"),
        ("sqrt(-1 - x^2) = x", "no real value"),
    ],
)
def test_what_cannot_be_listed(equation, message):
    with pytest.raises(tk.ConvergenceError, match=message):
        tk.self_consistent(equation, unknowns="x").fixed_points()


def test_a_solution_only_in_the_limit_is_not_listed():
    """Noiseless compressed sensing, whose error v tends to 0 above the threshold."""
    system = tk.self_consistent(
        ["v = r - r*E[sqrt(1 + s)*g*f(sqrt(1 + s)*g), g]/(1 + s)", "s = v/a"],
        where={"f(y)": "y/(1 + s)/(1 + (1 - r)/r*sqrt((1 + s)/s)*exp(-y^2/(2*s*(1 + s))))"},
        domain={"v": (0, 1), "s": (0, "oo")},
    )
    with pytest.raises(tk.ConvergenceError, match="in the limit v = 0, s = 0"):
        system.fixed_points(r=0.4, a=0.7)


@pytest.mark.parametrize(
    ("equation", "domain", "gaps"),
    [
        ("x = 1 - exp(-10^9*x)*(1 + 10^9*x)", (0, 1), ["0", "2e-18", "1"]),
        ("x = 1 - exp(-(1 + 10^-20)*x)", (0, 1), ["0", "2e-20"]),
        ("x = 1 + x^2/10^20", (0, "oo"), ["1", "1e20"]),
        ("x = 10^10*sqrt(x + 1) - 2", (-1, 0), ["1e-20"]),
        ("x = 10^6*sqrt(x + 1) - 2", ("-oo", 0), ["1e-12"]),
    ],
)
def test_roots_beyond_the_reach_of_floats(equation, domain, gaps):
    """Each root, or its distance from −1, is known to leading order from a series."""
    found = tk.self_consistent(equation, domain={"x": domain}).fixed_points()
    measured = [float(s["x"] + int("sqrt" in equation)) for s in found]
    assert measured == pytest.approx([float(x) for x in gaps], rel=1e-8, abs=0)


def test_a_pole_or_a_jump_near_an_end_is_no_root():
    for side in ("1/(x - 1e-20)", "sign(x - 1e-20/3)"):
        with pytest.raises(tk.ConvergenceError, match="No solution"):
            tk.self_consistent(side, unknowns="x").fixed_points()


@pytest.mark.parametrize(
    "roots",
    [["5987/998", "5995/999", "6"], ["1", "1000/999", "308/309", "999/1000", "999/998"]],
)
def test_a_cluster_of_roots(roots):
    system = tk.self_consistent("*".join(f"(x - {root})" for root in roots), unknowns="x")
    expected = sorted(float(sympy.Rational(root)) for root in roots)
    assert floats(system.fixed_points(), "x") == pytest.approx(expected, rel=1e-13)


def test_the_equilibrium_keeps_its_parameters():
    m = MAGNET.solve()["m"]
    assert float(m.diff("h").subs(beta=0.5, h=0)) == pytest.approx(1, rel=1e-14)  # β/(1 − β).
    assert m.sweep(beta=2, h=[-1e-3, 1e-3])["m"] == pytest.approx([-0.9577, 0.9577], abs=1e-4)
    assert float(m.subs(beta=2, h="-1e-20")) < -0.9


@pytest.mark.parametrize("alpha", [1e4, pytest.param(1e10, marks=pytest.mark.slow)])
def test_gibbs_learning_has_the_tail_of_opper_and_haussler(alpha):
    """At α = 1e10, R is 1 − 2e-20, which floats round onto the singular end."""
    system = tk.self_consistent(
        "R = alpha/pi*sqrt(1 - R)*E[exp(-R*t^2/2)/Phi(-sqrt(R)*t), t]",
        where={"eps": "acos(R)/pi"},
        domain={"R": (0, 1)},
    )
    t = np.linspace(-14, 14, 2801)
    mean = np.exp(-(t**2) - scipy.special.log_ndtr(-t)).sum() * 0.01 / math.sqrt(2 * math.pi)
    table = system.sweep(alpha=[alpha])
    assert table["eps"] * table["alpha"] == pytest.approx([math.sqrt(2) / mean], rel=1e-7)


@pytest.mark.slow
def test_exact_recovery_is_a_solution_and_ends_on_the_line_of_donoho_and_tanner():
    lasso = tk.self_consistent(
        "T = E[(eta(x + sqrt(T)*g) - x)^2, g, x=[0, 1], shares=[9/10, 1/10]]/delta",
        where={"eta(u)": "sign(u)*relu(abs(u) - sqrt(T))"},
        domain={"T": (0, "oo")},
    )
    (point,) = lasso.branches("delta", (0.2, 0.6)).bifurcations
    at_zero = 4 * scipy.special.ndtr(-1) - 2 * math.exp(-0.5) / math.sqrt(2 * math.pi)
    assert point["T"].expr == 0
    assert float(point["delta"]) == pytest.approx(0.9 * at_zero + 0.1 * 2, rel=1e-12)


def test_a_swept_part_keeps_its_digits_where_floats_cancel():
    system = tk.self_consistent("m = tanh(beta*m)", where={"chi": "1 - m^2", "r": "log(-m)"})
    table = system.sweep(beta=[30], start=1)
    assert table["chi"] == pytest.approx([4 * math.exp(-60)], rel=1e-10, abs=0)
    assert np.isnan(table["r"]).all()


def test_a_parameter_right_at_a_switch():
    system = tk.self_consistent("m = m/2 + where(b > 1/3, 2, 1)")
    assert float(system.solve(start=0.7, b="1/3")["m"]) == 2


def test_an_iteration_that_cancels_as_it_tends_to_zero():
    """For small p, E tanh(p + √p g) = p − p² + …, but its terms are of the size √p."""
    system = tk.self_consistent("q = E[tanh(q/2 + sqrt(q/2)*g), g]")
    path = system.iterate(steps=8, start=1e-34)["q"]
    assert path == pytest.approx(1e-34 / 2 ** np.arange(9), rel=1e-10, abs=0)


def test_a_long_iteration_stays_at_its_fixed_point():
    path = tk.self_consistent("x = 1 + 1/x").iterate(steps=100_000, start=1)["x"]
    assert len(path) == 100_001 and path[-1] == pytest.approx((1 + 5**0.5) / 2, rel=1e-14)


def test_the_order_of_a_derivative_has_a_limit():
    with pytest.raises(tk.InputError, match="limit of order 30"):
        MAGNET.solve(start=1, beta=2)["m"].diff("h", 31).subs(h=0).evalf(5)


def test_unknowns_of_two_systems_print_differently():
    a, b = (tk.self_consistent(f"m = cos({c}*m)").solve(start=0.5)["m"] for c in (1, 2))
    assert "m'" in str((a - b).expr)


# Deshpande, Abbe and Montanari (2017): the mutual information of the block model.
BLOCK_MODEL = tk.self_consistent(
    "q = s*E[tanh(h)^2, g]",
    where={"h": "q + sqrt(q)*g", "Psi": "s/4 + q^2/(4*s) + q/2 - E[log(cosh(h)), g]"},
    domain={"q": (0, "oo")},
    potential="-Psi",
)


@pytest.mark.parametrize("start", [None, 1])
def test_derivatives_on_a_trivial_branch(start):
    solution = BLOCK_MODEL.solve(start=start)
    assert solution["q"].diff("s").subs(s=0.5).evalf(10) == 0
    slope = solution["Psi"].diff("s")
    assert float(slope.subs(s=0.5)) == pytest.approx(1 / 4, rel=1e-14)
    # The I-MMSE relation, with q at s = 2 from SciPy's quad and brentq.
    expected = [1 / 4, (1 - 1.2368950186976453**2 / 4) / 4]
    assert slope.to_numpy()([0.5, 2]) == pytest.approx(expected, rel=1e-10)


def test_a_trivial_branch_has_no_slope_where_another_leaves_it():
    system = tk.self_consistent("q = s*q/(1 + q)", domain={"q": (0, 9)}, potential="q")
    with pytest.raises(tk.DivergenceError, match="kink"):
        system.solve()["q"].diff("s").subs(s=1).evalf(5)


def test_the_equilibrium_just_past_a_threshold():
    # E tanh² = q − q² + …, so q = s − 1 to first order. The potentials differ by 1e-19.
    assert float(BLOCK_MODEL.solve(s="1.000001")["q"].evalf(8)) == pytest.approx(1e-6, rel=1e-5)


def test_an_unproved_zero_is_shown_as_such():
    system = tk.self_consistent(["a^2 = 2", "b*(1 + b^2) = a^2 - 2"], unknowns=["a", "b"])
    assert "?" not in repr(system.fixed_points())
