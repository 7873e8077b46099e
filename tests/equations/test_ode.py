"""Differential equations, against their exact solutions and a reference value."""

import math
import pickle

import mpmath
import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp

import theorykit as tk
from tests.support import assert_close, reference

mp = mpmath.MPContext()
mp.dps = 60
OSCILLATOR = tk.ode({"x": "v", "v": "-x"}, start={"x": 0, "v": 1}, where={"H": "x^2 + v^2"})
DAMPED = tk.ode({"x": "v", "v": "-x - v/10"}, start={"x": 0, "v": 1})
CLIPPED = tk.ode({"y": "-y/max(abs(y), 10^(-8))"}, start={"y": 1})
LOGISTIC = tk.ode({"m": "a*m*(1 - m)"}, start={"m": "b"})


def scalar(rate, start):
    return tk.ode({"y": rate}, start={"y": start})


def final(rate, start):
    return scalar(rate, start).at("oo")["y"]


@pytest.mark.parametrize("case", reference("feature_learning")["hitting_time"])
def test_reference_hitting_time_in_floats(case):
    time = tk.ode(case["equations"], start={"m": "a"}).hitting_time(case["event"])
    assert time.to_numpy()(float(case["start"]["m"])) == pytest.approx(
        float(case["time"]), rel=1e-10
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", reference("feature_learning")["hitting_time"])
def test_reference_hitting_time(case):
    time = tk.ode(case["equations"], start=case["start"]).hitting_time(case["event"])
    assert_close(time.evalf(case["digits"]), case["time"], case["digits"])


@pytest.mark.parametrize(
    ("rate", "start", "t", "exact"),
    [
        ("y*(1 - y)", "1/100", 5, 1 / (1 + 99 * mp.exp(-5))),
        ("t*y", 1, -2, mp.exp(2)),
        ("-y", 1, 60, mp.exp(-60)),
        ("y^2", 1, "0.999", 1000),
        ("-10^6*(y - t)", 0, 2, 2 - mp.mpf(10) ** -6),  # It is stiff.
        ("abs(y) + 1", -1, 2, mp.exp(2) / 2 - 1),
        ("step(t - 5)*step(5.01 - t) + 1", 0, 9, "9.01"),
        ("step(10^(-4) - (t - 5)^2)", 0, 9, "0.02"),
        ("1 + exp(-10^4*(t - 50)^2)", 0, 90, 90 + mp.sqrt(mp.pi) / 100),
        ("E[(y*g)^2*k, g, k=[1, 2]]", -1, 2, "-0.25"),
        ("E[tanh(y + sqrt(y)*g), g]", 0, 7, 0),
    ],
)
def test_values(rate, start, t, exact):
    assert_close(scalar(rate, start).at(t)["y"].evalf(15), exact, 15)


def test_long_formulas_that_share_their_parts():
    terms = " + ".join(f"asin(sqrt({k} + y^2)/9) + acos(sqrt({k} + y^2)/9)" for k in range(1, 31))
    assert_close(scalar(f"-y*({terms})/30", 1).at(1)["y"].evalf(20), mp.exp(-mp.pi / 2), 20)


def test_many_digits_and_named_parts():
    state = OSCILLATOR.at(3)
    assert_close(state["x"].evalf(40), mp.sin(3), 40)
    assert_close(state["H"].evalf(20), 1, 20)
    assert list(state) == ["x", "v", "H"] and "w" not in state


@pytest.mark.parametrize(
    ("flow", "event", "exact"),
    [
        (LOGISTIC.subs(a=2, b=0.01), "m = 1/2", mp.log(99) / 2),
        (OSCILLATOR, "x <= -1/2", 7 * mp.pi / 6),
        (OSCILLATOR, "x = v", mp.pi / 4),
        (OSCILLATOR, "x = 0.9999999", mp.asin("0.9999999")),  # It is above for a moment only.
        (OSCILLATOR, "v > 1/2", 0),
        (scalar("1 - y", 0), "y = 1 - 10^(-20)", 20 * mp.log(10)),
        (scalar("y^3", "10^(-2)"), "y = 1", "4999.5"),
        (scalar("0", 1), "y = t/3", 3),
        (scalar("1", 0), "log(y) >= 1", mp.e),  # It has no value at the start.
        (scalar("1", 0), "exp(-100*(y - 40)^2) = 1/2", 40 - mp.sqrt(mp.log(2)) / 10),
        (scalar("-sqrt(y)", 1), "y = 0", 2),
        (scalar("-sign(y)", 1), "y <= 0", 1),
        (scalar("-1/y", 1), "y = 0", "0.5"),
        (scalar("step(1 - y)*(1 + y)", 0), "y = 1", mp.log(2)),
        pytest.param(scalar("sqrt(1 - y^2)", 0), "y = 1", mp.pi / 2, marks=pytest.mark.slow),
        (scalar("1", 0), sympy.Eq(sympy.sin(50 * sympy.Symbol("y")), 0.5), mp.pi / 300),
    ],
)
def test_hitting_times(flow, event, exact):
    assert_close(flow.hitting_time(event).evalf(15), exact, 15)


def test_curves_have_ten_digits():
    t = np.linspace(-3, 12, 61)
    table = LOGISTIC.sweep(b=0.01, a=[1, 2], t=t)
    assert table["m"] == pytest.approx(
        1 / (1 + 99 * np.exp(-table["a"] * table["t"])), rel=1e-10, abs=0
    )
    t = np.array([30, 0, 1, 3.14159265])
    assert OSCILLATOR.sweep(t=t)["x"][:3] == pytest.approx(np.sin(t[:3]), rel=1e-10, abs=0)
    assert OSCILLATOR.sweep(t=t)["x"][3] == pytest.approx(
        float(mp.sin("3.14159265")), rel=1e-10, abs=0
    )
    assert scalar("-y", 1).sweep(t=[100])["y"] == pytest.approx([math.exp(-100)], rel=1e-10, abs=0)


def test_a_curve_of_many_unknowns():
    names = [f"y{k}" for k in range(1, 15)]
    flow = tk.ode({x: f"-{x[1:]}*{x}^2" for x in names}, start=dict.fromkeys(names, 1))
    assert flow.sweep(t=[1, 2])["y14"] == pytest.approx([1 / 15, 1 / 29], rel=1e-10)
    with pytest.raises(tk.ConvergenceError, match="fewer digits"):
        many = {f"y{k}": "1" for k in range(60)}
        tk.ode(many, start=dict.fromkeys(many, 0)).at(0.01)["y0"].evalf(90)


def test_series_at_the_start():
    series = LOGISTIC.at("t", a=1, b=0.1)["m"].series("t", 0, 3)
    assert series.expr.subs(sympy.Symbol("t", real=True), 1) == sympy.Rational(226, 1000)
    # y = (√a + t/2)² has no Taylor series in a, so its limit is extrapolated.
    end = scalar("sqrt(y)", "a").at(1)["y"].limit("a", 0, dir="+")
    assert float(end.evalf(8)) == pytest.approx(1 / 4)


def test_the_error_estimate_covers_steps_of_fast_growth():
    flow = tk.ode({"x": "x*(1 - x)", "y": "y*(2*x - 1)"}, start={"x": 1e-9, "y": 1})
    exact = mp.findroot(lambda t: 2 * mp.log1p(mp.expm1(t) / 10**9) - t - mp.log(2), 45)
    time, error = flow.hitting_time("y = 2").expr.in_floats()
    assert abs(exact - time) < error < 1e-9


def test_a_long_plateau_does_not_hide_the_escape():
    time = scalar("y^5", 1e-12).hitting_time("y = 1/2")
    assert_close(time.evalf(10), mp.mpf(10) ** 48 / 4 - 4, 10)


@pytest.mark.parametrize("jump", ["step(y - 1)", "where(y > 1, 1, 0)", "where(y >= 1, 1, 0)"])
def test_a_slow_approach_to_a_jump_magnifies_errors(jump):
    flow = scalar(f"10^(-8) + {jump}", "1 - 10^(-8)")
    assert flow.sweep(t=[2])["y"] == pytest.approx([2 + 1e-8], rel=1e-10)


def test_a_named_part_keeps_its_digits_beside_its_branch_point():
    flow = tk.ode({"y": "1 - y"}, start={"y": 0}, where={"r": "sqrt(1 - y)"})
    assert flow.sweep(t=[50])["r"] == pytest.approx([math.exp(-25)], rel=1e-10, abs=0)


def test_a_solution_that_settles_where_its_equations_stop_being_real():
    """The Kaczmarz flow of Tan and Vershynin (2019), against their closed form."""

    def drift(t, y):
        angle = math.acos(y[0] / math.sqrt(y[1]))
        return 1 - y[0] - (2 * angle - math.sin(2 * angle)) / math.pi, 1 - y[1]

    flow = tk.ode(
        {"s": "E[(sign(u)*abs(x) - u)*x, x, y]", "q": "E[x^2 - u^2, x, y]"},
        start={"s": 0.1, "q": 2},
        where={"u": "s*x + sqrt(q - s^2)*y"},
    )
    early = solve_ivp(drift, (0, 10), [0.1, 2], "DOP853", rtol=1e-13, atol=1e-14).y[0, -1]
    assert flow.sweep(t=[10, 1000])["s"] == pytest.approx([early, 1], rel=1e-10)


def test_a_curve_that_underflows_is_zero():
    assert scalar("-y", 1).sweep(t=[1000])["y"][0] == 0


def test_parameters_stay_in_the_quantities():
    time = pickle.loads(pickle.dumps(LOGISTIC.hitting_time("m = c", b=0.01)))
    assert time.parameters == ("a", "c")
    assert time.sweep(c=0.5, a=[-1, 0, 2])["time"] == pytest.approx(
        [np.inf, np.inf, math.log(99) / 2]
    )
    assert_close(time.diff("a").subs(a=2, c=0.5).evalf(15), -mp.log(99) / 4, 15)
    value = LOGISTIC.at("t", a=2)["m"]
    assert value.to_numpy()(b=0.5, t=[0, 1]) == pytest.approx([0.5, 1 / (1 + math.exp(-2))])
    assert_close(value.diff("b").subs(b=0.5, t=1).evalf(15), mp.sech(1) ** 2, 15)
    assert_close(value.diff("t").subs(b=0.5, t=1).evalf(15), mp.sech(1) ** 2 / 2, 15)


def test_a_hitting_time_can_be_the_time_of_a_value():
    assert_close(OSCILLATOR.at(OSCILLATOR.hitting_time("x = 3/5"))["v"].evalf(15), "0.8", 15)


@pytest.mark.parametrize(
    ("ask", "error", "words"),
    [
        (lambda: scalar("y^2", 1).at(2)["y"].evalf(), tk.DivergenceError, "blows up at t ≈ 1,"),
        (lambda: scalar("y^2", 1).sweep(t=[0.5, 2]), tk.DivergenceError, "blows up"),
        (lambda: scalar("1 - y", 0).hitting_time("y = 2").evalf(), tk.DivergenceError, "never"),
        (lambda: scalar("y", 0).hitting_time("y = 2").evalf(), tk.DivergenceError, "fixed point"),
        (lambda: scalar("-y", 1).hitting_time("y = 0").evalf(), tk.DivergenceError, "limit"),
        (lambda: DAMPED.hitting_time("x = 2").evalf(), tk.DivergenceError, "at x = 0, v = 0,"),
        (lambda: CLIPPED.hitting_time("y = 0").evalf(), tk.ConvergenceError, "only in the limit"),
        (lambda: scalar("-sign(y)", 1).at(2)["y"].evalf(), tk.ConvergenceError, "slides"),
        (lambda: scalar("1", 1).hitting_time("y = 0").evalf(), tk.ConvergenceError, "not come"),
        (lambda: OSCILLATOR.hitting_time("x = 1").evalf(), tk.ConvergenceError, "turns back"),
        (lambda: OSCILLATOR.at("pi")["x"].evalf(), tk.ConvergenceError, "told from 0"),
        (lambda: scalar("-sqrt(y) - 1", 1).at(4)["y"].evalf(), tk.ConvergenceError, "not real"),
        (lambda: scalar("-y", 1).at(1000)["y"].evalf(), tk.ConvergenceError, "is below"),
        (lambda: scalar("-1/y", 0).at(1)["y"].evalf(), tk.InputError, "at the start"),
        (lambda: scalar("y", "10^(-400)").sweep(t=[921]), tk.InputError, "Rescale"),
        (lambda: tk.ode("y' = y", start=1), tk.InputError, "dict"),
        (lambda: tk.ode({"t": "1"}, start=1), tk.InputError, "cannot be an unknown"),
        (lambda: tk.ode({"x": "1"}, start={"y": 1}), tk.InputError, "start must give"),
        (lambda: LOGISTIC.at(1, c=2), tk.InputError, "not a parameter"),
        (lambda: LOGISTIC.sweep(t=[1], a=2), tk.InputError, "No value is given for b"),
        (lambda: scalar("1/t", 0).at(1)["y"].evalf(), tk.InputError, "no solution was found"),
        (lambda: scalar("1 + y/(2*t)", 0).at(1)["y"].evalf(), tk.InputError, "many solutions"),
        (lambda: final("1/(1 + t)", 0).evalf(), tk.DivergenceError, "like log t"),
        (lambda: final("y^2", 1).evalf(), tk.DivergenceError, "blows up"),
        (lambda: tk.ode({"x''": "-x"}, start={"x": 1}), tk.InputError, "each of x, x'"),
        (lambda: LOGISTIC.hitting_time("a = 1"), tk.InputError, "one equation in m"),
    ],
)
def test_refusals(ask, error, words):
    with pytest.raises(error, match=words):
        ask()


def test_the_limit_on_steps(monkeypatch):
    monkeypatch.setattr("theorykit.equations.ode_steps.MOST_STEPS", 20)
    with pytest.raises(tk.ConvergenceError, match=r"has not come\. The limit of 20 steps"):
        OSCILLATOR.hitting_time("x = 2").evalf()
    with pytest.raises(tk.ConvergenceError, match="cycle"):
        OSCILLATOR.at("oo")["x"].evalf()


def test_the_limit_is_the_stable_point_that_is_reached():
    assert_close(final("cos(y) - y", 0).evalf(50), mp.findroot(lambda y: mp.cos(y) - y, 1), 50)
    well = final("a*y - y^3", "b")
    assert [well.subs(a=a, b="-1/100").expr for a in (-1, 4)] == [0, -2]
    assert_close(well.diff("a").subs(a=2, b=1).evalf(20), mp.sqrt(2) / 4, 20)
    assert LOGISTIC.sweep(a=1, b=0.5, t=[-math.inf, 0, math.inf])["m"].tolist() == [0, 0.5, 1]


def test_a_limit_on_a_line_of_fixed_points():
    """A linear network of two weights keeps a² − b², and ends where a b = 1."""
    flow = tk.ode({"a": "b*(1 - a*b)", "b": "a*(1 - a*b)"}, start={"a": 1, "b": 0})
    assert_close(flow.at("oo")["a"].evalf(18), mp.sqrt(mp.phi), 18)


def test_limits_that_are_approached_as_powers():
    assert_close(final("(1 + t)^(-13/10)", 0).evalf(6), mp.mpf(10) / 3, 6)
    # Here t y = 1/2 + O(log(t)/t).
    rate = ("t" * scalar("y^3 - 2*y^2", 1).at("t")["y"]).limit("t", "oo")
    assert_close(rate.evalf(8), "0.5", 8)


@pytest.mark.slow
def test_limits_that_early_times_would_mislead_about():
    assert float(final("y^3*(1 - y)", "1/1000")) == 1
    assert float(final("step(t - 10^6)*(1 - y)", 0).evalf(8)) == 1
    waving = tk.ode({"y": "1 - y"}, start={"y": 0}, where={"w": "y + sin(log(t))"})
    with pytest.raises(tk.ConvergenceError, match="No limit"):
        waving.at("oo")["w"].evalf(5)
    with pytest.raises(tk.ConvergenceError, match="too slowly"):
        final("1/((2 + t)*log(2 + t)^2)", 0).evalf(3)


@pytest.mark.slow
def test_the_optimal_perceptron_of_kinouchi_and_caticha():
    flow = tk.ode(
        {"R": "(1 - R^2)^(3/2)/(2*pi*R)*E[exp(-R^2*g^2/2)/Phi(-R*g), g]"},
        start={"R": 0},
        where={"rate": "t*acos(R)/pi"},
    )
    area = mpmath.quad(lambda x: mpmath.exp(-x * x) / mpmath.ncdf(-x), [-12, 0, 12])
    assert_close(flow.at("oo")["rate"].evalf(4), 2 * mpmath.sqrt(2 * mpmath.pi) / area, 4)


@pytest.mark.parametrize(
    ("rate", "start", "exact"),
    [
        ("1/y", 0, mp.sqrt(2)),
        ("-1/y^2", 0, -mp.cbrt(3)),
        ("1/(y - 1)", 1, 1 + mp.sqrt(2)),
        ("1/sqrt(t)", 1, 3),
    ],
)
def test_a_singular_start(rate, start, exact):
    assert_close(scalar(rate, start).at(1)["y"].evalf(6), exact, 6)


def test_the_second_order_equation_of_su_boyd_and_candes():
    flow = tk.ode({"x''": "-3*x'/t - x"}, start={"x": 1, "x'": 0})
    assert_close(flow.at(2)["x'"].evalf(10), -mp.besselj(2, 2), 10)
    assert_close(flow.hitting_time("x' + x = x'").evalf(10), mp.besseljzero(1, 1), 10)


def test_displays():
    flow = tk.ode({"m": "H(m) - a*m"}, start={"m": 1}, where={"H(x)": "Phi(-x)"}, a=2)
    equation, start = repr(flow).splitlines()[:2]
    # The order of the terms depends on SymPy's version.
    assert equation in ("dm/dt = -a*m + H(m)", "dm/dt = H(m) - a*m") and start == "m(0) = 1"
    assert r"\frac{dm}{dt}" in flow._repr_latex_()
    assert pickle.loads(pickle.dumps(flow)).at(0)["m"].expr == 1


def online_perceptron(update):
    """The overlap and the squared norm in Biehl and Riegler (1994). They run along Q = R²."""
    return tk.ode(
        {"R": "E[F*y, y, g]", "Q": "E[2*F*x + F^2, y, g]"},
        start={"R": 0, "Q": 1},
        where={"x": "R*y + sqrt(Q - R^2)*g", "F": update, "error": "acos(R/sqrt(Q))/pi"},
    )


@pytest.mark.slow
def test_a_solution_that_runs_along_a_curved_edge():
    def in_polar_form(_, state):
        angle, norm = state
        pull, noise = 1 / math.sqrt(2 * math.pi), angle / (2 * math.pi * norm)
        return [
            (noise / math.tan(angle) - pull * math.sin(angle)) / norm,
            noise - 2 * pull * math.sin(angle / 2) ** 2,
        ]

    run = solve_ivp(in_polar_form, (0, 1e9), [math.pi / 2, 1], "LSODA", rtol=1e-12, atol=1e-16)
    (error,) = online_perceptron("step(-x*y)*sign(y)").sweep(t=[1e9])["error"]
    assert error == pytest.approx(run.y[0, -1] / math.pi, rel=1e-9)
    assert 1000 * error == pytest.approx((2 / 3) ** (1 / 3) / math.pi, rel=1e-6)


@pytest.mark.slow
def test_rates_whose_slopes_cancel_in_floats():
    """Under the AdaTron rule the angle has an equation of its own, so the time is an integral."""

    def time_per_angle(x):
        return mp.pi / (mp.sin(x) ** 2 - (2 * x - mp.sin(2 * x)) * mp.cot(x) / 4)

    error = mp.mpf(online_perceptron("-x*step(-x*y)").at(10**6)["error"].evalf(12))
    time = mp.quad(time_per_angle, [mp.pi * error * 10**k for k in range(6)] + [mp.pi / 2])
    assert abs(time / 10**6 - 1) < 1e-11
    assert abs(error * 10**6 - 1.5) < 1e-5
