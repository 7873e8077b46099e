import pickle

import mpmath
import pytest
import sympy

import theorykit as tk
from tests.support import assert_close, reference

X, W = tk.gaussian_matrix(2, 1), tk.gaussian_matrix(1, "3/2")
SCALES = tk.diagonal_matrix(1, [1, 3])


@pytest.mark.parametrize("case", reference("one_step")[:3], ids=lambda c: c["model"]["student"])
def test_m1_of_the_one_step_paper(case):
    model = case["model"]
    x, w = tk.gaussian_matrix(model["psi1"], 1), tk.gaussian_matrix(1, model["psi2"])
    features = tk.random_features(model["student"], x, w)
    z = "{ridge} * {psi1} / {psi2}".format(**model)
    trace = tk.limit_trace((features @ features.T / model["psi2"] + z).inv())
    assert_close(trace.evalf(30), case["values"]["m1"], 30)


def test_the_variance_of_the_argument_sets_the_moments():
    features = tk.random_features("z^3 + a*z^2", X @ SCALES**0.5, "s" * W)
    q = "(2*s^2)"
    assert tk.limit_trace(features @ features.T / 1.5) == tk.Quantity(f"15*{q}^3 + 2*a^2*{q}^2")
    assert tk.limit_trace(features @ (X @ SCALES**0.5 @ W).T / 1.5) == tk.Quantity(f"6*s*{q}")


def test_the_variance_passes_through_the_layers():
    layer = X
    for _ in range(3):
        layer = tk.random_features("tanh", layer, 2 * tk.gaussian_matrix(1, 1))
    with mpmath.workdps(25):
        q = 1
        for _ in range(3):
            q = mpmath.quad(
                lambda z, q=q: 2 * mpmath.tanh(2 * mpmath.sqrt(q) * z) ** 2 * mpmath.npdf(z),
                [0, 1, 4, 12],
            )
        expected = mpmath.nstr(q, 22)
    assert_close(tk.limit_trace(layer @ layer.T).evalf(20), expected, 20)


def test_features_of_one_argument_share_their_noise():
    relu, mirrored = (tk.random_features(f, X, W) for f in ("relu", "relu(-z)"))
    rest = relu - mirrored - X @ W
    assert tk.limit_trace(rest @ rest.T).expr == 0
    turned = tk.random_features("relu", W.T, X.T)
    assert tk.limit_trace((relu - turned.T) @ (relu - turned.T).T).expr == 0


def test_partly_correlated_arguments():
    """For h = z² − 1, E h(u) h(v) is twice the squared covariance."""
    other = (3 * W + 4 * tk.gaussian_matrix(1, "3/2")) / 5
    first, second = (tk.random_features("z^2", X, w) for w in (W, other))
    assert tk.limit_trace(first @ second.T / 1.5).expr == 2 * sympy.Rational(3, 5) ** 2


def test_checks_use_the_real_activation():
    inner = tk.random_features("relu", X @ SCALES**0.5, tk.gaussian_matrix(1, 1))
    outer = tk.random_features("abs(z - 1/2)", inner, W)
    trace = pickle.loads(pickle.dumps(tk.limit_trace((outer @ outer.T + "1/5").inv())))
    assert trace.check(rng=0).status == "agrees"
    assert "Gaussian equivalence" in trace.rests_on


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: ("relu", X, X.T), "X @ X.T are not known to be Gaussian"),
        (lambda: ("relu", tk.random_features("relu", X, s := W @ W.T), s), "not known"),
        (lambda: ("relu", tk.diagonal_matrix(2, [1, 2]) @ X, W), "rows of D @ X1 @ X2 may differ"),
        (lambda: ("relu", X, W @ tk.diagonal_matrix("3/2", [1, 2])), "columns of"),
        (lambda: ("relu", W, X), "shapes do not fit"),
        (lambda: ("relu", X, 2), "must be matrices"),
        (lambda: ("exp(z^2)", X, W), "no finite variance"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(tk.TheoryError, match=message):
        features = tk.random_features(*arguments())
        tk.limit_trace(features @ features.T)
