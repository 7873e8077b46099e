"""The network's gradient, its ridge fit, and the test risk that is computed instead of sampled."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf

from theorykit.errors import ConvergenceError
from theorykit.models.one_step.simulate.network import Network
from theorykit.models.one_step.simulate.population import Neurons, second_moments
from theorykit.simulators.nonlinearity import Nonlinearity
from theorykit.simulators.regression import ridge_fit

RELU_MEAN = 1 / math.sqrt(2 * math.pi)
RELU = Nonlinearity(lambda z: np.maximum(z, 0), lambda z: 1.0 * (z > 0), (0,))
TANH = Nonlinearity(np.tanh, lambda z: 1 - np.tanh(z) ** 2)
ERF = Nonlinearity(erf, lambda z: 2 / math.sqrt(math.pi) * np.exp(-(z**2)))
SIGN = Nonlinearity(np.sign, np.zeros_like, (0,))


def test_moments_of_relu():
    assert RELU(np.zeros(1))[0] == pytest.approx(-RELU_MEAN, rel=1e-12)
    assert RELU.slope == pytest.approx(0.5, rel=1e-12)
    assert RELU.nonlinear_norm**2 == pytest.approx(0.25 - RELU_MEAN**2, rel=1e-11)


def test_an_undeclared_kink_is_found():
    shifted = Nonlinearity(lambda z: np.maximum(z - 0.3, 0))
    assert shifted.slope == pytest.approx(math.erfc(0.3 / math.sqrt(2)) / 2, rel=1e-10)


def test_a_function_that_is_infinite_at_a_point_is_centred():
    """For a standard normal ξ, log|ξ| has mean −(γ + log 2)/2 and variance π²/8."""
    f = Nonlinearity(lambda z: np.log(np.abs(z)), kinks=(0,))
    assert f(np.ones(1))[0] == pytest.approx((np.euler_gamma + math.log(2)) / 2, rel=1e-9)
    assert f.variance == pytest.approx(math.pi**2 / 8, rel=1e-9)


def test_parity_and_jumps():
    assert [f.parity for f in (TANH, Nonlinearity(np.cos), RELU)] == [-1, 1, 0]
    assert [f.has_jump for f in (SIGN, RELU, TANH)] == [True, False, False]


def test_large_arrays_keep_their_layout():
    points = np.random.default_rng(0).standard_normal((301, 211)).T
    np.testing.assert_allclose(RELU(points), np.maximum(points, 0) - RELU_MEAN, atol=1e-12)


def test_growth_beyond_float64_is_refused():
    with pytest.raises(ConvergenceError, match="grows too fast"):
        second_moments(Neurons(Nonlinearity(np.exp), np.full((1, 2), 40.0)))


def relu_kernel(s, t, rho):
    """The arc-cosine kernel of Cho and Saul (2009), for the centred ReLU."""
    plain = s * t * (np.sqrt(1 - rho**2) + rho * (np.pi - np.arccos(rho))) / (2 * np.pi)
    return plain + RELU_MEAN**2 * (1 - s - t)


def erf_kernel(s, t, rho):
    return 2 / np.pi * np.arcsin(2 * s * t * rho / np.sqrt((1 + 2 * s**2) * (1 + 2 * t**2)))


def sign_kernel(s, t, rho):
    return 2 / np.pi * np.arcsin(rho)


@pytest.mark.parametrize("spike", [0, 1, 30])
@pytest.mark.parametrize(
    ("f", "kernel"), [(RELU, relu_kernel), (ERF, erf_kernel), (SIGN, sign_kernel)]
)
def test_second_moments_match_closed_forms(f, kernel, spike):
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((8, 12)) / math.sqrt(8)
    weights[0] += spike * rng.standard_normal(12)
    norms = np.linalg.norm(weights, axis=0)
    cosines = (weights.T @ weights / np.outer(norms, norms)).clip(-1, 1)
    np.fill_diagonal(cosines, 1)
    expected = kernel(norms[:, None], norms, cosines)
    sizes = np.sqrt(np.outer(np.diagonal(expected), np.diagonal(expected)))
    assert np.max(np.abs(second_moments(Neurons(f, weights)) - expected) / sizes) < 1e-7


@pytest.mark.parametrize(
    ("student", "teacher", "eta", "kept"),
    [
        (TANH, RELU, 1, 1),
        (RELU, RELU, 0, 1),
        (RELU, TANH, 6, 1),
        (RELU, RELU, 60, 1),
        (ERF, SIGN, 60, 1),
        (RELU, RELU, 6, 0),
    ],
)
def test_the_computed_risk_equals_a_sampled_one(student, teacher, eta, kept):
    rng = np.random.default_rng(1)
    network = Network(student, teacher, d=12, n=150, width=36, ridge=1e-3, noise_std=0.1)
    first, second = network.initial_layers(rng)
    first = kept * first + eta * 6 * network.gradient(first, second, network.sample(rng))
    inputs, _, labels = network.sample(rng)
    readout = ridge_fit(network.features(first, inputs), labels, network.penalty)

    x = rng.standard_normal((200_000, 12))
    outputs = student(x @ first) @ readout / 6
    for computed, draws in (
        (network.population(first).risk(readout), (outputs - teacher(x[:, 0])) ** 2),
        (network.linear_overlap(first) @ readout, outputs * x[:, 0]),
    ):
        stderr = draws.std() / math.sqrt(len(draws))
        assert abs(computed - draws.mean()) < 4 * stderr < 0.04 * computed


def test_the_gradient_is_that_of_the_loss():
    rng = np.random.default_rng(2)
    network = Network(TANH, RELU, d=5, n=20, width=7, ridge=0, noise_std=0.3)
    (first, second), sample = network.initial_layers(rng), network.sample(rng)

    def loss(weights):
        outputs = np.tanh(sample.inputs @ weights) @ second / math.sqrt(7)
        return np.mean((outputs - sample.labels) ** 2) / 2

    # The imaginary part of a complex step is a derivative with no cancellation.
    steps = 1e-30j * np.eye(35).reshape(35, 5, 7)
    expected = -np.reshape([loss(first + step).imag / 1e-30 for step in steps], (5, 7))
    np.testing.assert_allclose(network.gradient(first, second, sample), expected, atol=1e-14)
    odd, even = network.gradient_terms(first, second, sample)
    np.testing.assert_allclose(even - odd, network.gradient(first, -second, sample), atol=1e-14)


@given(
    n=st.integers(1, 12),
    width=st.integers(1, 12),
    rank=st.integers(1, 14),
    penalty=st.sampled_from([0, 1e-3, 1, 1e25]),
)
def test_ridge_fit_is_the_least_norm_solution(n, width, rank, penalty):
    rng = np.random.default_rng([n, width, rank])
    features = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, width))
    labels = rng.standard_normal(n)
    expected = np.linalg.pinv(features, 1e-12) @ labels
    if penalty:
        gram = features.T @ features + penalty * np.eye(width)
        expected = np.linalg.solve(gram, features.T @ labels)
    error = ridge_fit(features, labels, penalty) - expected
    assert np.linalg.norm(error) <= 1e-6 * np.linalg.norm(expected)


def test_an_infinite_penalty_fits_nothing():
    assert not ridge_fit(np.ones((3, 2)), np.ones(3), math.inf).any()
