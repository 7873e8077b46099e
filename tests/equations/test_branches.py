"""Branches with their folds, bifurcations and crossings; sweeps along them; trajectories."""

import math
import warnings
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.equations.test_fixed_points import MAGNET, floats
from tests.equations.test_notation import system_of
from tests.support import assert_close, reference

# Matplotlib 3.8 calls functions that pyparsing has since renamed.
pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::DeprecationWarning:(matplotlib|pyparsing)"
)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case["what"][:30], marks=[pytest.mark.slow] * ("E[" in str(case)))
        for case in reference("equations")["branches"]
    ],
)
def test_published_thresholds(case):
    diagram = system_of(case).branches(case["along"], case["range"], case["parameters"])
    digits = case.get("digits", 30)
    for kind in ("folds", "bifurcations", "crossings"):
        for found, value in zip(getattr(diagram, kind), case.get(kind, []), strict=True):
            assert_close(found[case["along"]].evalf(digits), value, digits)


@pytest.mark.parametrize("beta", ["2", "1.0001"])
def test_hysteresis_of_a_magnet(beta):
    diagram, b = MAGNET.branches("h", (-1, 1), beta=beta), sympy.Rational(beta)
    m = sympy.sqrt(1 - 1 / b)
    spinodal = m - sympy.atanh(m) / b
    for fold, sign in zip(diagram.folds, (-1, 1), strict=True):
        assert_close(fold["h"].evalf(40), (sign * spinodal).evalf(45), 40)
    (crossing,) = diagram.crossings
    assert crossing["h"].expr == 0 and float(crossing["m"]) == -float(crossing["m_after"]) < 0
    assert diagram.bifurcations == []


def test_the_first_order_transition_of_the_potts_model():
    """Wu (1982): for 3 states it is at beta = 4 log 2, with a jump to 1/2."""
    system = tk.self_consistent(
        "s = (exp(beta*s) - 1)/(exp(beta*s) + 2)",
        domain={"s": (0, 1)},
        potential="log(exp(beta*s) + 2) - beta*s*(1 + s)/3",
    )
    diagram = system.branches("beta", (2, 4))
    (crossing,), (bifurcation,) = diagram.crossings, diagram.bifurcations
    assert_close(crossing["beta"].evalf(40), (4 * sympy.log(2)).evalf(45), 40)
    assert crossing["s"].expr == 0 and float(crossing["s_after"]) == 0.5
    assert float(bifurcation["beta"]) == 3 and len(diagram.folds) == 1


def test_a_pitchfork_is_one_bifurcation_and_a_small_field_makes_it_a_fold():
    exact, broken = (MAGNET.branches("beta", (0.5, 50), h=h) for h in (0, 1e-6))
    assert floats(exact.bifurcations, "beta") == [1] and exact.folds == exact.crossings == []
    (fold,) = broken.folds
    m = abs(float(fold["m"]))
    assert float(fold["beta"]) == pytest.approx(1 / (1 - m**2), rel=1e-13)
    assert m == pytest.approx(1.5e-6 ** (1 / 3), rel=1e-3) and broken.bifurcations == []


@pytest.mark.parametrize(
    ("equation", "folds", "bifurcations", "count"),
    [
        ("x^2 + a^2 = 1", [-1, 1], [], 2),
        ("(x - 1)^2 + (a - 0.3)^2 = 1/4", [-0.2, 0.8], [], 2),
        ("(x - a)*(x - 1 + a) = 0", [], [0.5], 4),
        ("(x - 1/3)*((x - 1/3)^2 - a + 1/7) = 0", [], [1 / 7], 4),
        ("x^3 = a", [], [], 1),
        ("x = relu(a - x)", [], [], 1),
        ("x*a = 1", [], [], 2),
    ],
)
def test_shapes_of_curves(equation, folds, bifurcations, count):
    diagram = tk.self_consistent(equation, unknowns="x").branches("a", (-2, 2))
    assert floats(diagram.folds, "a") == pytest.approx(folds, rel=1e-14)
    assert floats(diagram.bifurcations, "a") == pytest.approx(bifurcations, rel=1e-14)
    assert len(set(diagram.table["branch"])) == count


def test_bifurcations_of_two_unknowns_are_at_the_eigenvalues():
    system = tk.self_consistent(
        ["x = tanh(b*(x + y/5))", "y = tanh(b*(0.7*y + x/7))"], domain={"x": (-1, 1), "y": (-1, 1)}
    )
    expected = sorted(1 / np.linalg.eigvals([[1, 1 / 5], [1 / 7, 0.7]]))
    assert floats(system.branches("b", (0.2, 2)).bifurcations, "b") == pytest.approx(
        expected, rel=1e-13
    )


def test_a_threshold_through_a_square_root():
    """For the ±1 spiked Wigner matrix the overlap leaves 0 at a signal-to-noise ratio of 1."""
    system = tk.self_consistent("q = E[tanh(s*q + sqrt(s*q)*g), g]", domain={"q": (0, 1)})
    diagram = system.branches("s", (0.5, 3))
    assert [b["s"].expr for b in diagram.bifurcations] == [1] and diagram.folds == []


def test_a_corner_that_cannot_be_turned_is_reported():
    with pytest.warns(UserWarning, match="could not be followed past"):
        tk.self_consistent("abs(x - 1) = a/50", unknowns="x").branches("a", (-1, 1))


def test_a_start_follows_one_branch():
    one = MAGNET.branches("beta", (0.5, 3), h=0.1, start={"m": -0.9, "beta": 3})
    assert len(one.folds) == 1 and (one.table["m"] < 0).all()
    assert (MAGNET.branches("beta", (0.5, 3), h=0.1, start=0.5).table["m"] > 0).all()


def test_the_table_and_the_plot():
    diagram = MAGNET.branches("h", (-1, 1), beta=2)
    table = diagram.table
    h, m = table["h"], table["m"]
    assert table.columns == ("branch", "h", "m", "stable", "potential")
    assert m == pytest.approx(np.tanh(2 * (m + h)), abs=1e-12)
    assert table["stable"] == list(2 * (1 - m**2) < 1)
    assert table["potential"] == pytest.approx(np.log(2 * np.cosh(2 * (m + h))) - m**2)
    ax = diagram.plot()
    assert {line.get_label() for line in ax.lines} == {"stable", "unstable", "fold", "crossing"}
    (dashed,) = (line for line in ax.lines if line.get_linestyle() == "--")
    assert abs(dashed.get_ydata()).max() == pytest.approx(math.sqrt(0.5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("h", (1, -1), {"beta": 2}), "is empty"),
        (("h", (0, "oo"), {"beta": 2}), "finite"),
        (("h", (0, 1), {}), "just these parameters"),
        (("k", (0, 1), {"beta": 2, "h": 0}), "not a parameter"),
        (("h", (0, 1), {"beta": 2, "h": 0}), "varies"),
    ],
)
def test_bad_ranges(arguments, message):
    with pytest.raises(tk.InputError, match=message):
        MAGNET.branches(*arguments)


def upper_branch(beta, h):
    return float(mpmath.findroot(lambda m: m - mpmath.tanh(beta * (m + h)), 1))


def test_a_sweep_follows_its_branch_to_the_end_and_marks_the_rest():
    h = np.array([0.3, 0, -0.1, -0.2664, -0.2665, -0.5, 0.2])
    table = MAGNET.sweep(beta=[2, 3], h=h, start=1, follow=True, errors="nan")
    ends = {2: -0.26642, 3: -0.43443}
    expected = [upper_branch(b, x) if x > ends[b] else np.nan for b in ends for x in h]
    assert table["m"] == pytest.approx(expected, rel=1e-10, nan_ok=True)
    with pytest.raises(tk.ConvergenceError, match=r"At beta = 2, h = -0.2665: .* h ≈ -0.26642"):
        MAGNET.sweep(beta=2, h=h, start=1, follow=True)


def test_a_sweep_follows_unstable_and_trivial_branches():
    assert (MAGNET.sweep(h=0, beta=[0.5, 1, 2], start=0, follow=True)["m"] == 0).all()
    middle = MAGNET.sweep(beta=2, h=[0.01, 0.25], start=-0.02, follow=True)["m"]
    assert (middle > -0.7).all() and (middle < 0).all()
    down = MAGNET.sweep(h=0, beta=[2, 1.00001, 0.9], start=1, follow=True, errors="nan")["m"]
    assert down[1] == pytest.approx(math.sqrt(3e-5), rel=1e-4) and np.isnan(down[2])


def test_a_sweep_says_when_it_changes_its_branch_and_only_then():
    with pytest.warns(UserWarning, match="h = -0.3 and at beta = 2, h = -0.2 seem"):
        MAGNET.sweep(beta=2, h=[0.2, -0.2, -0.3], start=1)
    with pytest.warns(UserWarning, match="different branches"):
        MAGNET.sweep(beta=2, h=[-0.1, 0.1])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        MAGNET.sweep(beta=[0.1, 0.9], h=[-5, 0, 0.01, 5], start=1)


def test_a_failed_point_is_named_or_marked():
    system = tk.self_consistent("x^2 = a", unknowns="x")
    with pytest.raises(tk.ConvergenceError, match="At a = -1: No solution"):
        system.sweep(a=[4, -1], start=1)
    assert system.sweep(a=[4, -1], start=1, errors="nan")["x"] == pytest.approx(
        [2, np.nan], nan_ok=True
    )
    assert np.isnan(system.sweep(a=[-4, -1], start=1, errors="nan")["x"]).all()


def test_a_chaotic_trajectory_keeps_its_digits():
    found = tk.self_consistent("x = 4*x*(1 - x)").iterate(steps=300, start=0.1)
    with mpmath.workdps(150):
        angle = mpmath.asin(mpmath.sqrt(mpmath.mpf(1) / 10))
        expected = [float(mpmath.sin(2**k * angle) ** 2) for k in range(301)]
    assert found["x"] == pytest.approx(expected, rel=1e-10) and list(found["step"]) == [*range(301)]


def test_unknowns_without_a_start_are_computed_at_each_step():
    system = tk.self_consistent(["q = p/(1 + p)", "p = a*q"])
    found, q = system.iterate(steps=5, start={"q": 0.1}, a=2), [Fraction(1, 10)]
    for _ in range(5):
        q.append(2 * q[-1] / (1 + 2 * q[-1]))
    assert found["q"] == pytest.approx(list(map(float, q))) and found["p"] == pytest.approx(
        2 * found["q"]
    )
    assert system.iterate(steps=1, start=[0.1, 1], a=2)["p"] == pytest.approx([1, 0.2])


def test_a_state_evolution_stays_at_zero_or_leaves_it():
    system = tk.self_consistent("q = E[tanh(s*q + sqrt(s*q)*g), g]")
    assert not system.iterate(steps=3, start=0, s=2)["q"].any()
    assert system.iterate(steps=60, start=0.01, s=2)["q"][-1] == pytest.approx(
        0.6184475093, rel=1e-9
    )


@pytest.mark.parametrize(
    ("equation", "message"), [("x = log(x)", "Step 4 is not real"), ("x = x^2", "Step 10 is")]
)
def test_a_trajectory_that_breaks_down(equation, message):
    with pytest.raises(tk.ConvergenceError, match=message):
        tk.self_consistent(equation).iterate(steps=20, start=3)


def test_a_branch_that_crosses_the_trivial_one_is_listed_once():
    """The Potts magnet: two trivial parts, a negative one, and two on either side of the fold."""
    potts = tk.self_consistent("s = (exp(s/T) - 1)/(exp(s/T) + 2)", domain={"s": (-0.5, 1)})
    diagram = potts.branches("T", (0.2, 0.5))
    assert max(diagram.table["branch"]) == 5
    assert floats(diagram.bifurcations, "T") == pytest.approx([1 / 3], rel=1e-14)
