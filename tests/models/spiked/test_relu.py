import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

import theorykit as tk
from tests.support import reference

REFERENCE = reference("spiked")


@pytest.mark.parametrize("case", REFERENCE["shifted_relu_hermite"]["cases"])
def test_shifted_relu(case):
    series = tk.Spiked.shifted_relu(case["b"], scale=case["s"])
    assert [float(series[j]) for j in range(9)] == pytest.approx(case["a"], abs=1e-14)


@pytest.mark.parametrize("degree", [1, 2, 3, 6, 7, 8, 13])
def test_the_coefficient_changes_sign_at_each_blind_bias(degree):
    biases = tk.Spiked("h2").blind_biases(degree)
    coefficient = tk.Spiked.shifted_relu()[degree]
    assert len(biases) == max(degree - 2, 0)
    assert list(map(float, biases)) == sorted(set(map(float, biases)))
    for bias in biases:
        below, above = (coefficient.subs(b=f"{bias.evalf(40)} + {gap}") for gap in (-1e-35, 1e-35))
        assert below * above < 0


@pytest.mark.parametrize("case", REFERENCE["relu_representation"]["cases"])
def test_the_representation(case):
    representation = tk.Spiked("h2").relu_representation(case["c"], function=case["f"])
    constants = [float(representation.offset), float(representation.slope)]
    assert constants == pytest.approx([case["F"], case["G"]], rel=1e-12)
    for point in case["v"]:
        weight = representation.weight.subs(s=point["s"], b=point["b"])
        assert float(weight) == pytest.approx(point["v"], rel=1e-7)


@pytest.mark.parametrize("z", [-1.5, -0.3, 1.1])
def test_the_representation_rebuilds_the_link(z):
    model = tk.Spiked("cos(z) + z^3")
    weight = model.relu_representation(1.5).weight.to_numpy()

    def integrand(b):
        signs = np.array([1, -1])
        return np.mean(weight(b=b, s=signs) * np.maximum(signs * z + b, 0)) * norm.pdf(b)

    assert quad(integrand, 0, 3, points=[abs(z), 1.5])[0] == pytest.approx(model.link(z))


def test_the_representation_needs_two_derivatives():
    with pytest.raises(tk.InputError, match="kink"):
        tk.Spiked("relu").relu_representation(1)


def test_the_representation_holds_only_inside_its_radius():
    value = tk.Spiked("h2").relu_representation(1).value
    assert value.subs(z=2).check().status == "inconclusive"
