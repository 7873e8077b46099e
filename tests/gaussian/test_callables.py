import math
import pickle

import mpmath
import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.gaussian.integration.bare import by_sympy
from tests.support import assert_close, reference

TANH_SQUARED = next(c["value"] for c in reference("gaussian") if c["id"] == "tanh_sq")


def masked_relu(z):
    z = np.atleast_1d(z)
    z[z < 0] = 0
    return z


@pytest.mark.parametrize(
    ("function", "closed_form"),
    [
        (np.cos, "exp(-1/2)"),
        (math.exp, "exp(1/2)"),
        (masked_relu, "1/sqrt(2*pi)"),
        (lambda z: z > 1 / 3, "erfc(1/3/sqrt(2))/2"),
        (lambda z: max(z - 0.7, 0), "exp(-49/200)/sqrt(2*pi) - 7/20*erfc(7/10/sqrt(2))"),
        (lambda z: abs(z) ** -0.5, "gamma(1/4)/2**(1/4)/sqrt(pi)"),
        (lambda z: math.sin(20 * z) ** 2, "1/2"),
        (lambda z: math.exp(8 * z - 32), "1"),
        (lambda z: 1 / (1 + math.exp(-30 * z)), "1/2"),
        (math.floor, "-1/2"),
    ],
)
def test_twelve_digits_without_breakpoints(function, closed_form):
    assert_close(tk.expect(function).evalf(12), by_sympy(closed_form, 12), 12)


def test_breakpoints_reveal_a_narrow_window():
    found = tk.expect(lambda z: 3 < z < 3.0001, breakpoints=[3, 3.0001]).evalf(9)
    assert_close(found, by_sympy("(erfc(3/sqrt(2)) - erfc(3.0001/sqrt(2)))/2", 12), 9)


@pytest.mark.parametrize("dps", [5, 80])
def test_mpmath_functions_give_many_digits_at_any_global_precision(dps):
    with mpmath.workdps(dps):
        quantity = tk.expect(lambda z: mpmath.tanh(z) ** 2)
        assert_close(quantity.evalf(12), TANH_SQUARED, 12)
        assert_close(quantity.evalf(25), TANH_SQUARED, 25)
        assert mpmath.mp.dps == dps


ROOT_IN_53_BITS = mpmath.mpf(math.sqrt(2))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda z: np.tanh(z) ** 2, "does not take mpmath"),
        (lambda z: z * math.tanh(z), "into a float"),
        (lambda z: mpmath.cos(0.1 * z), "holds the float 0.1"),
        (lambda z: z * z / math.sqrt(2), "holds the float 1.414"),
        (lambda z: z * z / ROOT_IN_53_BITS, "holds the float 1.414"),
        (lambda z: 0.1, "returns floats"),
    ],
)
def test_floats_inside_limit_the_digits(function, reason):
    with pytest.raises(tk.ConvergenceError, match=f"gives 12 digits.*{reason}"):
        tk.expect(function).evalf(20)


def test_a_noisy_function_gives_fewer_digits():
    quantity = tk.expect(lambda z: np.cos(z).astype(np.float32))
    shown = str(quantity.evalf())
    assert 4 <= len(shown) - 2 <= 7
    assert_close(shown, math.exp(-0.5), len(shown) - 2)


@pytest.mark.parametrize(
    ("function", "error", "reason"),
    [
        (lambda z: 1 / z, tk.ConvergenceError, "pole"),
        (lambda z: 1 / (z - 9.1) ** 2, tk.ConvergenceError, "z = 9.1 .* pole"),
        (lambda z: np.exp(z * z / 2), tk.ConvergenceError, "may be infinite"),
        (lambda z: np.log(1 + np.exp(200 * z)), tk.ConvergenceError, "overflows"),
        (np.tanh, tk.ConvergenceError, "cannot be told from 0"),
        (math.sqrt, tk.InputError, "no real value"),
        (lambda z: "1", tk.InputError, "one real number"),
        (lambda z: [z, z], tk.InputError, "one real number"),
        (lambda z: z.missing, tk.InputError, "AttributeError"),
        (lambda x, y: x, tk.InputError, "one argument"),
    ],
)
def test_refusals(function, error, reason):
    with pytest.raises(error, match=reason):
        tk.expect(function).evalf()


@pytest.mark.parametrize("breakpoints", [["a"], [math.nan], [1j], range(10**9)])
def test_bad_breakpoints(breakpoints):
    with pytest.raises(tk.InputError, match="breakpoint"):
        tk.expect(np.cos, breakpoints=breakpoints)


def test_it_is_a_quantity_like_any_other():
    quantity = pickle.loads(pickle.dumps(tk.expect(np.cos)))
    assert float(quantity**2 + 1) == pytest.approx(1 + math.exp(-1), rel=1e-11)
    assert str(pickle.loads(pickle.dumps(quantity.expr))) == "E[cos(z)]"
    assert "cos" in sympy.latex(quantity) and "0.60653" in repr(quantity)
    assert not quantity.is_closed_form


def test_simulation_accepts_the_value_and_rejects_another():
    quantity = tk.expect(lambda z: np.tanh(z) ** 2)
    assert quantity.check(rng=0).status == "agrees"
    assert quantity.check(claim=0.41, rng=0).status == "disagrees"


@pytest.mark.slow
def test_cancellation_near_a_singular_point_is_not_taken_for_a_float():
    found = tk.expect(lambda z: abs(z - 1) ** -0.5, breakpoints=[1]).evalf(15)
    expected = "gamma(1/4)/2**(1/4)/sqrt(pi)*hyper([1/4], [1/2], -1/2)"
    assert_close(found, by_sympy(expected, 15), 15)
