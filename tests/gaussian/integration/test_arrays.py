import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.special
from scipy.integrate import quad

import theorykit as tk
from tests.gaussian.integration.bare import node
from theorykit.means.integration import arrays


@pytest.fixture
def in_float64_alone(monkeypatch):
    monkeypatch.setattr(arrays.ArrayForm, "_precise", lambda *point: pytest.fail(str(point)))


def test_any_slope_and_shift(in_float64_alone):
    a, b = np.logspace(-3, 6, 40)[:, None], np.array([-2, 0.3, 5])
    found = node("erf(a*z + b)").array_form(("a", "b"))(a, b * (1 + a / 10))
    expected = scipy.special.erf(b * (1 + a / 10) / np.sqrt(1 + 2 * a**2))
    np.testing.assert_allclose(found, expected, rtol=1e-11)


def test_a_narrow_bump_on_a_constant(in_float64_alone):
    a, b = np.logspace(0, 8, 17), 1.2345
    found = node("1 + exp(-a*(z - b)^2)").array_form(("a", "b"))(a, b)
    expected = np.exp(-a * b**2 / (1 + 2 * a)) / np.sqrt(1 + 2 * a)
    np.testing.assert_allclose(found, 1 + expected, rtol=1e-12)


@pytest.mark.parametrize("window", ["indicator(abs(z - b) < a)", "step(a^2 - (z - b)^2)"])
def test_a_narrow_window(window):
    a, b = np.array([1, 1e-2, 1e-3]), 1.7
    found = node(f"1 + {window}").array_form(("a", "b"))(a, b)
    expected = scipy.special.ndtr(b + a) - scipy.special.ndtr(b - a)
    np.testing.assert_allclose(found, 1 + expected, rtol=1e-11)


def test_a_pair_up_to_perfect_correlation(in_float64_alone):
    rho = np.array([-0.99, 0, 0.3, 1 - 1e-9, 1])
    found = node("relu(u)*relu(v)", rho="rho").array_form(("rho",))(rho)
    expected = (np.sqrt((1 - rho) * (1 + rho)) + rho * np.arccos(-rho)) / (2 * np.pi)
    np.testing.assert_allclose(found, expected, rtol=1e-11)


def test_cancellation_falls_back_on_high_precision():
    a = np.array([1, 5, 9.0])
    np.testing.assert_allclose(node("cos(a*z)").array_form(("a",))(a), np.exp(-(a**2) / 2), 1e-11)


@pytest.mark.slow
def test_a_wave_that_cancels_nearly_everything_still_has_its_digits():
    # tanh(cos x) = c cos x + higher harmonics, whose means are far smaller here.
    c = quad(lambda x: np.tanh(np.cos(x)) * np.cos(x), 0, 2 * np.pi, epsabs=1e-13)[0] / np.pi
    a = np.array([7.0, 9.0, 12.0])
    values = tk.expect("tanh(cos(a*z))").to_numpy()(a)
    np.testing.assert_allclose(values, c * np.exp(-(a**2) / 2), rtol=1e-10)


def test_waves_that_cancel_by_symmetry_are_not_refused():
    assert not tk.expect("tanh(sin(a*z) + b)").to_numpy()(np.linspace(1, 5, 40), 0).any()


def test_mass_beyond_the_reach_of_float64_falls_back():
    found = node("exp(a*z - a^2/2)").array_form(("a",))([1, 35, 60])
    np.testing.assert_allclose(found, 1, rtol=1e-11)


@pytest.mark.parametrize("slope", ["z", "(3*u + 4*v)/5"])
def test_a_far_peak_is_not_hidden_by_a_near_one(slope):
    variable = "z" if slope == "z" else "u v"
    near = "tanh(z)" if slope == "z" else "tanh(u)*tanh(v)"
    mean = node(f"1 + {near} + exp(a*{slope} - a^2/2)", variable=variable)
    values, errors = mean.estimate_form(("a",))(np.array([2, 60, 1e4]))
    assert abs(values[0] - 2) < errors[0] and not (abs(values - 2) > errors).any()
    if slope == "z":
        np.testing.assert_allclose(mean.array_form(("a",))([60, -300]), 2, rtol=1e-11)


@pytest.mark.parametrize(("low", "high"), [(0, 10), (50, 100), (2, -1)])
def test_a_plain_integral_between_limits(in_float64_alone, low, high):
    text = rf"\int_{{{low}}}^{{{high}}} dx\, \tanh(\sqrt{{x^2 + a^2}})/\sqrt{{x^2 + a^2}}"
    expected = [
        quad(lambda x, a=a: np.tanh(np.hypot(x, a)) / np.hypot(x, a), low, high, epsabs=1e-13)[0]
        for a in (0.01, 3)
    ]
    np.testing.assert_allclose(tk.Quantity(text).to_numpy()([0.01, 3]), expected, rtol=1e-10)


def test_no_mean_gives_nan():
    found = tk.expect("tanh(z)^2/((z - 50)^2 + a)").to_numpy()([1, -1, np.nan])
    assert np.isfinite(found[0]) and np.isnan(found[1:]).all()


def test_shapes_zeros_and_pickling():
    function = pickle.loads(pickle.dumps(tk.expect("tanh(a*z + b)").to_numpy()))
    assert function([[1], [2]], [0.5, 1, 2]).shape == (2, 3)
    assert function([], 1).shape == (0,)
    assert function(1, 0) == 0
    assert function(0, 1) == pytest.approx(np.tanh(1), rel=1e-14)


def test_memory_does_not_grow_with_the_nodes():
    function, slopes = tk.expect("tanh(a*z)^2").to_numpy(), np.linspace(0.5, 2, 20_000)
    function(1)
    tracemalloc.start()
    function(slopes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6  # One array over all nodes would take 50 MB.


def test_an_integrand_that_is_real_only_between_named_limits():
    area = tk.Quantity(r"\int_a^b du\, \sqrt{4 - u^2}")
    assert area.to_numpy()(a=[0, 2], b=[2, 0]) == pytest.approx([np.pi, -np.pi], rel=1e-10)
    for lower in (0, 1.5):
        assert float(area.diff("b").subs(a=lower, b=1)) == pytest.approx(np.sqrt(3), rel=1e-14)
