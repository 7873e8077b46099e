import pickle

import mpmath
import numpy as np
import pytest
import sympy
from scipy import integrate, special

import theorykit as tk

SMOOTH = {
    "tanh": np.tanh,
    "sigmoid": special.expit,
    "softplus": lambda z: np.logaddexp(0, z),
    "silu": lambda z: z * special.expit(z),
    "gelu": lambda z: z * special.ndtr(z),
}
COSINES = [-1, -1 + 1e-9, -0.95, -0.3, 0.5, 0.97, 1 - 1e-12, 1]


def by_product_rule(f, g, rho):
    x, w = special.roots_hermitenorm(400)
    w = w / w.sum()
    return (f(x) * w) @ g(rho * x[:, None] + np.sqrt(1 - rho * rho) * x) @ w


def arccosine_kernel(rho):
    """Cho and Saul (2009), with enough digits to survive the cancellation near -1."""
    with mpmath.workdps(80):
        angle = mpmath.acos(rho)
        return float((mpmath.sin(angle) + (mpmath.pi - angle) * rho) / (2 * mpmath.pi))


@pytest.mark.parametrize("name", SMOOTH)
def test_arrays_of_smooth_activations(name):
    expected = [by_product_rule(SMOOTH[name], SMOOTH[name], rho) for rho in COSINES]
    assert tk.dual_kernel(name).to_numpy()(COSINES) == pytest.approx(expected, rel=1e-11)


def test_pair_and_derivative():
    pair = tk.dual_kernel("tanh", "softplus").subs(rho=0.4)
    assert float(pair) == pytest.approx(
        by_product_rule(np.tanh, SMOOTH["softplus"], 0.4), rel=1e-12
    )
    slope = tk.dual_kernel("softplus", derivative=True).to_numpy()
    assert slope(0.4) == pytest.approx(
        by_product_rule(special.expit, special.expit, 0.4), rel=1e-12
    )


def test_relu_keeps_its_digits_near_the_ends():
    cosines = [-1 + 2.0**-50, -1 + 1e-9, -0.999, 0, 0.999, 1 - 1e-13]
    kernel = pickle.loads(pickle.dumps(tk.dual_kernel("relu").to_numpy()))
    assert kernel(cosines) == pytest.approx(
        [arccosine_kernel(x) for x in cosines], rel=1e-11, abs=0
    )
    assert list(kernel([-1, 1.0000000000000002])) == [0, 0.5]
    with pytest.raises(tk.InputError, match="between -1 and 1"):
        kernel(1.1)


@pytest.mark.parametrize("rho", [-0.9999, -0.5, 0.95, 0.999999])
def test_elu(rho):
    spread = np.sqrt(1 - rho * rho)

    def integrand(u):
        # E elu(m + sξ), from the moments of a truncated normal.
        m = rho * u
        linear = m * special.ndtr(m / spread) + spread * np.exp(-((m / spread) ** 2) / 2) / root
        bent = np.exp(m + spread**2 / 2) * special.ndtr(-m / spread - spread)
        inner = linear + bent - special.ndtr(-m / spread)
        return (u if u > 0 else np.expm1(u)) * inner * np.exp(-u * u / 2) / root

    root = np.sqrt(2 * np.pi)
    cuts = [-9 * spread, 0, 9 * spread]
    expected = integrate.quad(integrand, -12, 12, points=cuts, epsabs=1e-14, epsrel=1e-13)[0]
    assert tk.dual_kernel("elu").to_numpy()(rho) == pytest.approx(expected, rel=1e-10)


def test_small_entries_keep_their_digits():
    """The tail of sin from degree 9 on has the kernel Σ ρ^k/(e k!) over odd k."""
    kernel = tk.dual_kernel(tk.hermite("sin").above(8)).to_numpy()
    rho = np.array([0.01, 0.3, -1])
    expected = sum(rho**k / special.factorial(k) for k in range(9, 30, 2)) / np.e
    assert kernel(rho) == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.slow
def test_a_kink_at_a_curved_argument():
    def integrand(v, u, rho=0.95):
        density = np.exp((2 * rho * u * v - u * u - v * v) / (2 - 2 * rho * rho))
        return np.tanh(u) * np.tanh(v) * density / (2 * np.pi * np.sqrt(1 - rho * rho))

    expected = integrate.dblquad(integrand, 0, 9, 0, 9, epsabs=1e-13, epsrel=1e-12)[0]
    assert tk.dual_kernel("relu(tanh(z))").to_numpy()(0.95) == pytest.approx(expected, rel=1e-10)
    network = tk.DeepKernel(activation="relu(tanh(z))")
    assert network.nngp.to_numpy()(0.95) == pytest.approx(expected, rel=1e-10)


def test_exact_at_the_ends():
    half = sympy.Rational(1, 2)
    assert [tk.dual_kernel("relu").subs(rho=rho).expr for rho in (-1, 1)] == [0, half]
    assert tk.dual_kernel("sign").subs(rho=-1).expr == -1
    assert tk.dual_kernel("tanh").subs(rho=1).evalf(50) == tk.expect("tanh(z)^2").evalf(50)


def test_derivative_of_a_jump_is_a_density():
    kernel = tk.dual_kernel("step", derivative=True)
    assert tk.verify(kernel, "1/(2*pi*sqrt(1 - rho^2))", over={"rho": (-0.9, 0.9)})
    assert kernel.to_numpy()(1) == np.inf


def test_parameters_and_simulation():
    kernel = tk.dual_kernel("leaky_relu(z, a)")
    assert kernel.to_numpy()(a=0, rho=0.3) == pytest.approx(arccosine_kernel(0.3), rel=1e-13)
    assert kernel.subs(a=0.2, rho=0.6).check(rng=0)
    with pytest.raises(tk.InputError, match="rho"):
        tk.dual_kernel("erf(rho*z)")
