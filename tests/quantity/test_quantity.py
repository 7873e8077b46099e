import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import assert_close

PI = "3.14159265358979323846264338327950288419716939937510582097494"


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        # Two fixed precisions would agree on 0, or on 1, for each of these.
        ("(1 - erf(30))*10^393", "2.56465620375611"),
        ("1 + 10^300*(exp(10^-300) - 1)", "2"),
        ("10^600*(1 - cos(10^-300))", "0.5"),
        ("10^200*log(1 + 10^-200)", "1"),
        ("10^100*acos(1 - 10^-200)", "1.41421356237310"),
        ("sin(10^22)", "-0.852200849767189"),
    ],
)
def test_cancellation_costs_no_digit(formula, value):
    assert_close(tk.Quantity(formula).evalf(15), value, 15)


def test_the_last_digit_is_rounded_correctly():
    for digits in range(1, 55):
        assert Fraction(str(tk.Quantity("pi").evalf(digits))) == round(Fraction(PI), digits - 1)


def test_a_proved_zero_is_exact_and_an_unproved_one_is_refused():
    assert tk.Quantity("sin(1)^2 + cos(1)^2 - 1").evalf(30).is_zero
    with pytest.raises(tk.ConvergenceError, match="cannot be told from 0"):
        tk.Quantity("4*atan(1/5) - atan(1/239) - pi/4").evalf()


def test_digits_ignore_global_precision_and_threads():
    with mpmath.workdps(5), ThreadPoolExecutor(4) as pool:
        values = list(pool.map(tk.Quantity("4*atan(1/2) + 4*atan(1/3)").evalf, range(20, 55)))
        assert mpmath.mp.dps == 5
    for digits, value in enumerate(values, 20):
        assert_close(value, PI, digits)


def test_arithmetic_substitution_and_pickling():
    q = (tk.Quantity("a + lambda") ** 2 - 1) / tk.Quantity("b")
    assert q.parameters == ("a", "b", "lambda")
    assert pickle.loads(pickle.dumps(q.subs({"λ": 1}, a=2))).subs(b="1/3").expr == 24
    assert tk.Quantity("a - b").subs(a="b", b="a").subs(a=1, b=3).expr == 2


def test_calculus():
    q = tk.Quantity("sin(a*b)/a")
    assert q.diff("b", 2).subs(a=1, b="pi/2").expr == -1
    assert q.limit("a", 0).subs(b=3).expr == 3
    assert q.series("a", 0, 3).subs(a=1, b=1).expr == sympy.Rational(5, 6)
    assert tk.Quantity("a/(1 + a)").series("a", "oo", 2).subs(a=4).expr == sympy.Rational(3, 4)


def test_a_jump_has_no_limit_and_no_derivative():
    with pytest.raises(tk.DivergenceError, match="from above"):
        tk.Quantity("sign(a)").limit("a", 0)
    assert tk.Quantity("sign(a)").limit("a", 0, dir="-").expr == -1


@pytest.mark.parametrize("kinked", ["sign(a)", "|a|", "relu(a)", "a if a > 0 else 2a"])
def test_there_is_no_derivative_at_a_kink(kinked):
    with pytest.raises(tk.DivergenceError):
        tk.Quantity(kinked).diff("a").subs(a=0).evalf()


def test_a_limit_takes_the_branch_beside_the_point():
    assert tk.Quantity("1 if a < 1 else 2").limit("a", 1, dir="-").expr == 1
    assert tk.Quantity("hardtanh(a) + elu(-a)").limit("a", "oo").expr == 0
    assert tk.Quantity("step(a*b)").limit("a", "oo").subs(b=-2).expr == 0


def test_a_smooth_join_has_a_derivative():
    assert tk.Quantity("elu(a)").diff("a").subs(a=0).expr == 1


def test_other_libraries_take_it():
    q = tk.Quantity("a/2")
    assert sympy.sympify(q) == sympy.Symbol("a", real=True) / 2
    assert sympy.latex(q) == r"\frac{a}{2}"
    np.testing.assert_array_equal(q.to_numpy()(a=[1, 4]), [0.5, 2])
    assert f"{tk.Quantity('100*pi'):.25f}" == "314.1592653589793238462643383"


def test_sympy_and_python_idioms():
    a, mean = sympy.Symbol("a"), tk.expect("abs(z)")
    assert tk.Quantity("a^2").subs(a, sympy.Float(0.5)) == sympy.Rational(1, 4)
    assert (sympy.exp(a**2 / 2) - tk.expect("exp(a*z)")).expr == 0
    assert (sympy.pi * mean).check(rng=0)
    assert tk.Quantity(mean).check(rng=0)
    assert round(+mean, 3) == 0.798


@pytest.mark.parametrize(
    ("formula", "whole"),
    [("erf(40)", 0), ("-7/2", -3), ("sin(1)^2 + cos(1)^2", 1), ("10^30 + 1/pi", 10**30), ("0", 0)],
)
def test_int_cuts_off_exactly(formula, whole):
    assert int(tk.Quantity(formula)) == whole


@pytest.mark.parametrize(
    ("formula", "a"),
    [("max(1/a, 1)", 0), ("step(log(a))", -1), ("where(sqrt(a) > 0, 1, 2)", -1), ("sin(a)", "oo")],
)
def test_a_value_outside_the_domain_is_refused(formula, a):
    with pytest.raises(tk.DivergenceError, match="no value"):
        tk.Quantity(formula).subs(a=a).evalf()


def test_astronomical_values_are_refused():
    for huge in (
        tk.Quantity("exp(exp(exp(a)))").subs(a=100),
        tk.Quantity("sqrt(2)") ** 10**9,
        2 ** tk.Quantity("10^100"),
    ):
        with pytest.raises(tk.InputError, match="past the limit"):
            huge.evalf()


def test_only_real_values_are_ordered():
    assert tk.Quantity("oo") >= tk.Quantity("oo") > 1
    with pytest.raises(tk.InputError, match="not real"):
        assert tk.Quantity("sqrt(-1)") > 0


def test_a_trial_can_use_a_whole_parameter_as_a_count():
    total = tk.Quantity("n/2", trial=lambda rng, n: rng.random(n).sum())
    assert total.subs(n=10).check(rng=0)


def test_a_plot_has_no_raw_latex_as_its_label():
    assert tk.Quantity("where(a > 0, a, 1)").plot().get_ylabel() == ""


def test_a_floor_is_not_guessed():
    assert tk.Quantity("floor(log(n)/log(2)) + ceil(pi)").subs(n=8).evalf() == 7.0
    for formula in ("floor(erf(40)) + a", "floor(erf(a))"):
        with pytest.raises(tk.InputError, match="too near a whole number"):
            tk.Quantity(formula).subs(a=40).evalf()


def test_int_needs_no_closed_form():
    assert int(100 * tk.expect("tanh(z)^2")) == 39


@pytest.mark.parametrize("arrays", [(["x"], 1), (None, 1), (1j, 1), ([1, 2], [1, 2, 3])])
def test_the_float64_function_refuses_bad_arrays(arrays):
    with pytest.raises(tk.InputError):
        tk.Quantity("a + b").to_numpy()(*arrays)


def test_display():
    assert repr(tk.Quantity("2/pi")) == "2/pi ≈ 0.636619772367581"
    assert r"\frac{2}{\pi} \approx 0.636619772367581" in tk.Quantity("2/pi")._repr_latex_()


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda q: q.evalf(), "No value is given for a"),
        (lambda q: q.subs(b=1), "b is not a parameter"),
        (lambda q: q.subs(a=1).evalf(0), "digits"),
        (lambda q: q.subs(a=1).evalf(10**9), "limit"),
        (lambda q: q.to_numpy()(1, 2), "takes"),
        (lambda q: q.subs(a=10**100).evalf(), "limit"),
    ],
)
def test_misuse_names_its_cause(use, cause):
    with pytest.raises(tk.InputError, match=cause):
        use(tk.Quantity("2^a"))


def test_it_is_immutable():
    with pytest.raises(AttributeError):
        tk.Quantity(1).expr = 2


def test_a_trial_receives_the_parameters_that_it_names():
    q = tk.Quantity("s^2", trial=lambda rng, s: (s * rng.standard_normal(1000)) ** 2)
    assert q.subs(s=3).check(rng=0).status == "agrees"
    assert q.subs(s=3).check(claim=3, rng=0).status == "disagrees"
    assert tk.Quantity("2/pi").check().status == "inconclusive"


@pytest.mark.parametrize("a", ["1/20", "1/200", "1/20000"])
def test_a_far_tail_behind_a_cancellation(a):
    # E relu(az − 3) = a φ(t) (1/t² − 3/t⁴ + 15/t⁶ − …), with t = 3/a.
    value = tk.Quantity("a*phi(b/a) + b*Phi(b/a)").subs(a=a, b=-3)
    tail = tk.Quantity("a*phi(3/a)*(a/3)^2*(1 - 3*(a/3)^2 + 15*(a/3)^4)").subs(a=a)
    assert abs(value.evalf(15) / tail.evalf(15) - 1) < 1e-8
