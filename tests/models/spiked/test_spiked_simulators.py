import numpy as np
import pytest
from scipy.special import eval_hermitenorm, factorial

from tests.support import reference
from theorykit.models.spiked.simulate.data import SpikedData
from theorykit.models.spiked.simulate.kernel import fit_rbf, rbf_test_risk
from theorykit.models.spiked.simulate.network import BiasedNetwork

REFERENCE = reference("spiked")
DATA = SpikedData(lambda z: (z**2 - 1) / np.sqrt(2), d=3, theta=3)


def arrays(group):
    return {name: np.array(value) for name, value in REFERENCE[group].items()}


def test_algorithm_1_to_rounding():
    case = arrays("algorithm1_small")
    network = BiasedNetwork(case["W0"], case["b"], case["a0"])
    network = network.stepped(case["X"], DATA.labels(case["X"]), np.sqrt(2))
    network = network.refitted(case["X2"], DATA.labels(case["X2"]), 0.01)
    np.testing.assert_allclose(network.weights, case["W1"], rtol=1e-13)
    np.testing.assert_allclose(network.readout, case["a_hat"], rtol=1e-12)


def test_kernel_ridge_to_rounding():
    case = arrays("krr_small")
    coefficients = fit_rbf(case["X"], DATA.labels(case["X"]), gamma=1 / 6, ridge=0.01)
    np.testing.assert_allclose(coefficients, case["coef"], rtol=1e-12)
    risk = rbf_test_risk(DATA, case["X"], coefficients, 1 / 6)
    assert risk == pytest.approx(case["risk"], rel=1e-11)


def test_the_test_risk_sees_the_tails_of_a_high_degree():
    data = SpikedData(lambda z: eval_hermitenorm(20, z) / np.sqrt(factorial(20)), d=2, theta=9)
    assert data.risk(np.random.default_rng(0), lambda x: 0 * x[:, 0]) == pytest.approx(1, rel=1e-9)
