"""The values of reference/matrices.json, each derived by hand. Spikes are tested with spectra."""

import pytest

import theorykit as tk
from tests.support import assert_close, reference

TALL, WIDE = tk.gaussian_matrix(2, 1), tk.gaussian_matrix("0.5", 1)
LEVELS = tk.diagonal_matrix(1, [4, 1, 0.25])


def gram(x, covariance):
    return (x @ covariance**0.5).T @ (x @ covariance**0.5)


def resolvent_trace(law):
    return tk.limit_trace((gram(TALL, tk.diagonal_matrix(1, law)) + 0.1).inv())


def rotated_signs():
    rotation = tk.haar_matrix(1)
    return rotation @ tk.diagonal_matrix(1, [-1, 1]) @ rotation.T


def ridgeless_bias():
    resolvent = (gram(WIDE, LEVELS) + "l").inv()
    return ("l^2" * tk.limit_trace(resolvent @ LEVELS @ resolvent)).limit("l", 0, dir="+")


CASES = {
    "share of the null space": lambda: ("l" * tk.limit_trace((WIDE.T @ WIDE + "l").inv())).limit(
        "l", 0, dir="+"
    ),
    "ridgeless bias": ridgeless_bias,
    "pseudo-inverse": lambda: tk.limit_trace((WIDE.T @ WIDE).pinv()),
    "uniform spectrum": lambda: resolvent_trace(tk.distribution(density="1", support=(1, 3))),
    "AR(1) covariance": lambda: resolvent_trace(
        tk.distribution(density="1", support=(0, "pi")).apply(
            "(1 - 0.5^2)/(1 - 2*0.5*cos(t) + 0.5^2)"
        )
    ),
    "Wigner plus Wishart": lambda: tk.limit_trace((tk.wigner_matrix(1) + TALL.T @ TALL + 3).inv()),
    "free sum of signs": lambda: tk.limit_trace((rotated_signs() + rotated_signs() + 4).inv()),
    "gradient flow": lambda: tk.limit_trace((TALL.T @ TALL).apply("exp(-0.5*x)")),
    "log determinant": lambda: tk.limit_trace((gram(TALL, LEVELS) + 0.5).apply("log(x)")),
}


@pytest.mark.parametrize("what", CASES)
def test_reference_value(what):
    (case,) = (case for case in reference("matrices") if case["what"] == what)
    assert_close(CASES[what]().evalf(30), case["value"], 30)
