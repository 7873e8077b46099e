import math

import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import reference
from theorykit.models.spiked.gradient import gradient_factors
from theorykit.models.spiked.link import Link

REFERENCE = reference("spiked")


@pytest.mark.parametrize("case", REFERENCE["population_gradient"]["cases"])
def test_the_gradient(case):
    link = " + ".join(f"({alpha})*h{j}(z)" for j, alpha in enumerate(case["alpha"]))
    gradient = tk.Spiked(link).population_gradient(
        case["w"], mu=case["mu"], theta=case["theta"], bias=case["b"], activation=case["activation"]
    )
    assert list(map(float, gradient)) == pytest.approx(case["g"], abs=1e-13)


def test_the_factors_of_b4_and_b5():
    half, case = sympy.S.Half, REFERENCE["B4_B5_factors"]
    factors = gradient_factors(
        Link.read("h3"), tk.activation("relu").expr, half, sympy.sqrt(3) / 2, sympy.Rational(2, 5)
    )
    assert list(map(float, factors)) == pytest.approx([case["A"], case["B"]], rel=1e-13)


def test_a_symbolic_gradient_is_closed_and_agrees_with_numbers():
    model = tk.Spiked("h2")
    general = model.population_gradient(["p", "q"], theta="theta", bias="b")[0]
    assert general.is_closed_form
    expected = float(model.population_gradient([0.5, -1], theta=3, bias=0.2)[0])
    assert general.to_numpy()(p=0.5, q=-1, theta=3, b=0.2) == pytest.approx(expected)


def test_a_neuron_along_the_spike():
    # E[h2(z) 1(z > 0) 2z] = 2 φ(0)/√2.
    along, across = tk.Spiked("h2", beta=0, spike_scale=3).population_gradient([1, 0])
    assert (along.expr, across.expr) == (1 / sympy.sqrt(sympy.pi), 0)


@pytest.mark.parametrize(("activation", "slope"), [("relu", 1), ("step", 0)])
def test_a_neuron_along_the_spike_with_a_link_that_is_no_polynomial(activation, slope):
    # E[2z sign(z) σ′(2z + 1)], where σ′ is a step, or a point mass of weight 1/2, at z = −1/2.
    density = math.exp(-1 / 8) / math.sqrt(2 * math.pi)
    expected = 2 * (2 / math.sqrt(2 * math.pi) - density) if slope else density / 2
    along, across = tk.Spiked("sign").population_gradient(
        [1, 0], theta=3, bias=1, activation=activation
    )
    assert (float(along), across.expr) == (pytest.approx(expected, rel=1e-14), 0)


def test_the_activation_may_have_parameters_with_any_names():
    model, options = tk.Spiked("h2"), {"w": [0.3, 0.4], "theta": 2}
    general = model.population_gradient(activation="erf(m*z + b)", **options)[1]
    special = model.population_gradient(activation="erf(2*z + 1)", **options)[1]
    assert general.to_numpy()(m=2, b=1) == pytest.approx(float(special))
    assert float(general.subs(m=2, b=1)) == pytest.approx(float(special))


@pytest.mark.parametrize(("link", "activation"), [("h2 + h3", "step"), ("sin(z)", "relu")])
def test_jumps_and_other_links_agree_with_simulation(link, activation):
    gradient = tk.Spiked(link).population_gradient(
        [1, "1/2"], mu=[2, 1.5], theta=1, bias=-1, activation=activation
    )
    assert gradient[0].check(rng=0, tolerance=0.05).status == "agrees"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"w": [0, 0]}, "not 0"),
        ({"w": 3}, "list"),
        ({"mu": [1]}, "match"),
        ({"theta": -1}, "theta"),
    ],
)
def test_bad_neurons_are_refused(options, cause):
    with pytest.raises(tk.InputError, match=cause):
        tk.Spiked("h2").population_gradient(**{"w": [1, 2], "theta": 1} | options)


@pytest.mark.parametrize(
    ("activation", "slope"), [("relu", lambda u: u > 0), ("tanh", lambda u: np.cosh(u) ** -2)]
)
def test_the_error_of_the_empirical_gradient(activation, slope):
    """Against the scatter of the gradients of 40,000 training sets of 6 samples."""
    w, std = np.array([0.3, 0.8, -0.4]), np.array([2, 1, 1])
    z = np.random.default_rng(0).standard_normal((40_000, 6, 3))
    y = z[..., 0] + (z[..., 0] ** 2 - 1) / np.sqrt(2)
    gradients = np.mean((y * slope(z * std @ w - 0.5))[..., None] * z * std, axis=1)
    squares = np.sum((gradients - gradients.mean(axis=0)) ** 2, axis=1)
    model = tk.Spiked("h1 + h2", psi=2)
    error = model.gradient_error(w, theta=3, bias=-0.5, activation=activation)
    assert abs(float(error) - squares.mean()) < 4 * squares.std() / 200 < 0.1 * squares.mean()


def test_an_empirical_gradient_sees_no_jump():
    with pytest.raises(tk.InputError, match="jumps"):
        tk.Spiked("h2", psi=2).gradient_error([1, 1], theta=1, activation="sign")
