"""TwoLayer.risk against stored simulations, the small-step limit and its equations as written."""

import math
import pickle

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss

import theorykit as tk

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BASE = {"student": "tanh", "teacher": "tanh", "d": 512, "n": 4096, "width": 1024, "eta": 32}
BASE |= {"ridge": 1e-3, "noise_std": 0.1}
# Student, teacher, n, width, η, λ and noise at d = 512, with the risk of real networks.
SIMULATED = [
    ("tanh", "tanh", 4096, 1024, 32, 1e-3, 0.1, 0.023405),
    ("softplus", "softplus", 2048, 1024, 32, 1e-3, 0.1, 0.038078),
    ("relu", "softplus", 3072, 512, 12.13, 0.01, 0.2, 0.06594),
    ("erf", "relu", 1024, 256, 16, 0.01, 0.3, 0.233248),
    ("tanh", "softplus", 2048, 768, 5.26, 0.01, 0.25, 0.0726),
    ("relu", "relu", 512, 1024, 32, 0.01, 0, 0.288241),
]


def network(**changes):
    return tk.TwoLayer(**BASE | changes)


def as_written(f, slope, teacher, d, n, width, eta, ridge, noise_std, weight_decay):
    """The equations by plain iteration on Gauss–Hermite nodes, with a complex step in ε."""
    x, w = hermegauss(61)
    w = w / w.sum()
    mean, mean_star = w @ f(x), w @ teacher(x)
    mu1, mu1_star = w @ slope(x), w @ (x * teacher(x))
    Y2, b2 = w @ (teacher(x) - mean_star) ** 2 + noise_std**2, w @ slope(x) ** 2 - mu1**2
    length = math.sqrt(mu1_star**2 + Y2 * d / n)
    zeta, omega, chi = (a.ravel() for a in np.meshgrid(x, hermegauss(3)[0], [-1, 1], indexing="ij"))
    q = np.einsum("i,j,k->ijk", w, [1 / 6, 2 / 3, 1 / 6], [0.5, 0.5]).ravel()
    c = (1 - weight_decay) ** 2 + eta**2 * zeta**2 * Y2 * b2 * d / (width * n)
    alpha = eta * mu1 * length * zeta / math.sqrt(width) + omega * np.sqrt(c / d)
    s = np.sqrt(c * (1 + chi * math.sqrt(2 / d)))
    F = f(np.outer(x, alpha)[..., None] + s[:, None] * x) - mean
    gamma = mu1_star / length
    T = teacher(gamma * x[:, None] + math.sqrt(1 - gamma**2) * x) - mean_star
    M, L, y0, y1 = F @ w, F @ (w * x), T @ w, T @ (w * x)
    V, r = F**2 @ w - M**2 - L**2, T**2 @ w + noise_std**2 - y0**2 - y1**2
    D, g = np.zeros(len(x)), np.ones(len(q))
    for _ in range(120):
        p = n * w / (1 + D) + 1e-20j * w
        B = [(M * g * q) @ M.T, (L * g * q) @ L.T / d]
        R = [np.linalg.inv(np.eye(len(x)) + p[:, None] * b) for b in B]
        T0, T1 = R[0] * p, R[1] * p
        D = V @ (g * q) + np.diag(B[0] @ R[0]) + d * np.diag(B[1] @ R[1])
        g = width / (ridge * n + p @ V + np.sum(M * (T0 @ M) + L * (T1 @ L), axis=0))
    return (y0 @ T0 @ y0 + y1 @ T1 @ y1 + p @ r).imag / 1e-20 - noise_std**2


@pytest.mark.parametrize("case", SIMULATED, ids=str)
def test_it_is_within_4_percent_of_real_networks(case):
    keys = "student", "teacher", "n", "width", "eta", "ridge", "noise_std"
    risk = network(**dict(zip(keys, case, strict=False))).risk
    assert float(risk) == pytest.approx(case[-1], rel=0.04)
    assert "approximation" in risk.rests_on and "approximation" in repr(risk)


@pytest.mark.parametrize(("n", "weight_decay"), [(2048, 0), (512, 0.25)])
def test_the_digits_are_those_of_the_equations(n, weight_decay):
    numbers = {"d": 512, "n": n, "width": 1024, "eta": 12, "ridge": 0.1, "noise_std": 0.3}
    numbers["weight_decay"] = weight_decay
    functions = lambda z: np.sin(z + 1), lambda z: np.cos(z + 1), lambda z: z + np.cos(z)
    risk = network(student="sin(z + 1)", teacher="z + cos(z)", **numbers).risk
    assert float(risk.evalf(10)) == pytest.approx(as_written(*functions, **numbers), rel=1e-9)


@pytest.mark.parametrize(
    ("student", "teacher", "psi1", "psi2", "ridge"),
    [
        ("tanh", "softplus", 4, 2, 1e-4),
        ("relu", "sign", 1, 3, 0),
        ("tanh", "tanh", 10, 11, 0),
        ("relu", "abs(z - 1)", 3, 1, 0),
        ("z", "relu", 3, 2, 0),
    ],
)
def test_at_a_fixed_step_it_tends_to_one_step(student, teacher, psi1, psi2, ridge):
    shared = {"student": student, "teacher": teacher, "eta": 2, "ridge": ridge, "noise_std": 0.25}
    limit, d = tk.OneStep(**shared, psi1=psi1, psi2=psi2), 10**9
    net = tk.TwoLayer(**shared, d=d, n=psi1 * d, width=psi2 * d)
    assert float(net.risk) == pytest.approx(float(limit.risk_after), rel=1e-7)
    unmoved = net.subs(steps=0, weight_decay=0.5).risk
    assert float(unmoved) == pytest.approx(float(limit.risk_before), rel=1e-7)


def test_the_staircase():
    """Between the steps at a = 0, 1/4 and 1/3, the risk for η = N^a barely moves."""
    sizes = {"d": 10**14, "n": 8 * 10**14, "width": 2 * 10**14}
    net = network(student="softplus", teacher="relu", **sizes, ridge=0.01)
    risks = net.sweep("risk", eta=[net.width**a for a in (0.15, 0.2, 0.33, 0.36)])["risk"]
    assert risks[1] == pytest.approx(risks[0], rel=0.001)
    assert risks[3] == pytest.approx(risks[2], rel=0.01) and risks[2] < 0.6 * risks[1]


def test_it_is_an_ordinary_quantity():
    net = network()
    risk = pickle.loads(pickle.dumps(net.risk))
    assert str(risk.evalf(4)) == "0.02400" and risk < net.subs(eta=1).risk
    assert float(2 * risk + 1) == pytest.approx(2 * float(risk) + 1, rel=1e-5)
    assert risk.sweep(eta=[1, 32])["risk"][1] == float(risk)
    with pytest.raises(tk.ConvergenceError, match="float64"):
        risk.evalf(30)
    with pytest.raises(tk.InputError, match="sweep"):
        risk.diff("eta").evalf()


def test_a_linear_problem_without_noise_has_no_risk():
    assert network(student="z", teacher="2*z", ridge=0, noise_std=0).risk.evalf() == 0


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{"weight_decay": 0.5}, {"ridge": 0, "n": 128}])
def test_its_check_trains_networks(changes):
    sizes = {"d": 128, "n": 512, "width": 224, "eta": 12}
    risk = network(student="relu", teacher="relu", **sizes | changes).risk
    assert risk.check(rng=0).status == "agrees"
    assert risk.check(claim=1.2 * risk, rng=0).status == "disagrees"


def test_a_huge_network_is_not_trained():
    assert "too large" in network(d=10**6, n=10**7, width=10**6).risk.check().reason


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"steps": 2}, tk.InputError, "one step"),
        ({"data": "reused"}, tk.InputError, "fresh data"),
        ({"weight_decay": 1}, tk.InputError, "not isotropic"),
        ({"d": 2}, tk.InputError, "large d"),
        ({"n": 1024, "ridge": 0}, tk.DivergenceError, "infinite"),
    ],
)
def test_what_it_does_not_cover_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        float(network(**changes).risk)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"d": 16}, "d of at least"),
        ({"weight_decay": 0.9}, "outweighs"),
        ({"student": "abs", "teacher": "abs", "d": 256}, "polynomials"),
        ({"d": 128, "width": 64, "eta": 8}, "too few neurons"),
        ({"student": "sign"}, "jumps"),
    ],
)
def test_it_warns_where_it_fails(changes, reason):
    with pytest.warns(UserWarning, match=reason) as caught:
        float(network(**changes).risk)
    assert caught[0].filename == __file__


def test_a_sweep_prints_only_the_digits_that_were_settled():
    net = tk.TwoLayer(student="tanh", teacher="relu", d=100, n=400, width=200, eta=1, ridge=0.1)
    printed = net.sweep("risk", eta=[1]).to_csv().split(",")[-1].strip()
    assert printed == str(net.risk.evalf(len(printed) - 2))
