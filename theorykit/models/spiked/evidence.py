"""For each erratum, one case as printed, as corrected, and by a route that uses neither."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import sympy

from theorykit.formulas.numpy_form import NumpyForm
from theorykit.gaussian.activation import activation
from theorykit.models.erratum import Evidence
from theorykit.models.evidence import weighed
from theorykit.models.spiked.gradient import gradient_factors
from theorykit.models.spiked.link import Link
from theorykit.models.spiked.paper import Spiked
from theorykit.models.spiked.relu import relu_weight
from theorykit.models.spiked.simulate.data import Array, SpikedData
from theorykit.models.spiked.simulate.network import BiasedNetwork, descent_direction

_QUADRATURE = "numerical integration of the definition"


def _integral(function: Callable[[float], float], low: float, high: float = 12) -> float:
    from scipy.integrate import quad

    return quad(function, low, high)[0]


def _pdf(x: float) -> float:
    return math.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)


def _data(d: int, beta: float) -> SpikedData:
    return SpikedData(activation("h2").to_numpy(), d, d**beta)


def kernel_risk_factor() -> Evidence:
    model = Spiked("h2", beta=0.1, psi=2)
    simulated = model.simulate_kernel(200, kernel="1 + t", trials=40, rng=0)
    return weighed(
        "link h2, g = 1 + t, beta = 0.1, psi = 2, ridge 0.01",
        float(model.unlearned_energy),
        float(model.kernel_risk("1 + t")),
        simulated.mean,
        f"kernel ridge regression at d = 200: {simulated}",
    )


def kernel_boundary() -> Evidence:
    model = Spiked("h2", beta="1/2", psi=5)
    return weighed(
        "the risk for link h2, g = exp(t - 1), beta = 1/2, psi = 5, against a risk of 0",
        0,
        float(model.kernel_risk()),
        float(model.rbf_risk(10**12)),
        "the RBF kernel's exact spectrum at d = 1e12, by the spectral approximation",
    )


def kernel_ridge_scale() -> Evidence:
    from scipy.optimize import minimize

    x, y, ridge = np.array([-1.0, 0.0, 2.0]), np.array([1.0, -1.0, 0.5]), 0.5
    gram = np.exp(-(np.subtract.outer(x, x) ** 2))
    best = minimize(lambda c: np.mean((y - gram @ c) ** 2) + ridge * c @ gram @ c, np.zeros(3)).x
    printed, corrected = (np.linalg.solve(gram + k * ridge * np.eye(3), y)[0] for k in (1, len(y)))
    case = "the first coefficient, for three samples and lambda = 1/2"
    return weighed(case, printed, corrected, best[0], "direct minimisation of the objective")


def _largest_eigenvalues(x: Array, printed: Array, corrected: Array, case: str) -> Evidence:
    matrices = printed, corrected, np.exp(x @ x.T / len(x))
    first, second, true = (np.linalg.eigvalsh(matrix)[-1] for matrix in matrices)
    return weighed(f"the largest eigenvalue, {case}", first, second, true, "the Gram matrix itself")


def kernel_expansion(d: int = 200) -> Evidence:
    x = _data(d, 0.4).inputs(np.random.default_rng(0), d)
    t, expansion = x @ x.T / d, Spiked("h2", beta=0.4).kernel_expansion("exp(t)")
    printed = t + t**2 + t**3 + t**4 + (math.e - 4) * np.eye(d)
    corrected = expansion.polynomial.to_numpy()(t) + float(expansion.diagonal) * np.eye(d)
    return _largest_eigenvalues(x, printed, corrected, f"g = exp, beta = 0.4, n = d = {d}")


def bulk_constant(d: int = 200) -> Evidence:
    z = np.random.default_rng(0).standard_normal((d, d - 1))
    expansion = Spiked("h2").kernel_expansion("exp(t)")
    shared = float(expansion.bulk_slope) * z @ z.T / d + float(expansion.bulk_diagonal) * np.eye(d)
    corrected = shared + float(expansion.bulk_constant.subs(d=d))
    return _largest_eigenvalues(z, shared + 1 / (2 * d), corrected, f"g = exp, n = d = {d}")


def kernel_eigenvalue_error() -> Evidence:
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    roots = np.sqrt(weights / weights.sum())
    leading = Spiked("h2", beta=0.6).kernel_expansion("exp(t)").eigenvalue(2, spike_degree=2)

    def spectrum(scale: float) -> Array:
        operator = np.outer(roots, roots) * np.exp(scale * np.outer(nodes, nodes))
        return np.linalg.eigvalsh(operator)[::-1]

    sizes, errors = (256, 4096, 65536), []
    for d in sizes:
        true = spectrum((1 + d**0.6) / d)[2] * spectrum(1 / d)[0] ** (d - 1)
        errors.append(d * (true / float(leading.subs(d=d)) - 1))
    return Evidence(
        f"d times the relative error, for g = exp, j = m = 2, beta = 0.6 and d = {sizes}",
        "tends to 0",
        "grows",
        ", ".join(f"{error:.3g}" for error in errors),
        "each coordinate's operator, diagonalised on Gauss-Hermite nodes",
        bool(0 < errors[0] < errors[1] < errors[2]),
    )


def gradient_factor_two(d: int = 4, width: int = 3, shift: float = 1e-6) -> Evidence:
    rng, data = np.random.default_rng(0), _data(d, 0.5)
    network, x = BiasedNetwork.initial(rng, d, width), data.inputs(rng, 50)
    y = data.labels(x)

    def loss(move: float) -> float:
        moved = BiasedNetwork(network.weights + move, network.biases, network.readout)
        return float(np.mean((y - moved(x)) ** 2))

    direction = descent_direction(x, network(x) - y, network.weights, network.biases)
    printed = np.sum(direction * network.readout) / math.sqrt(width)
    slope = (loss(shift) - loss(-shift)) / (2 * shift)
    case = "the sum of the gradient's entries, for a small random network"
    return weighed(case, printed, 2 * printed, slope, "a finite difference of the loss")


def _gradient_term(which: int, printed_factor: int, degree: int, power: int) -> Evidence:
    """U or V for the link h3, where each sum has one term: factor·A_degree·m^power."""
    m, b = sympy.Rational(1, 2), sympy.Rational(2, 5)
    r, link = math.sqrt(1 - m**2), activation("h3")
    printed = printed_factor * float(Spiked.shifted_relu(b)[degree] * m**power)
    corrected = gradient_factors(Link(link), activation("relu").expr, m, sympy.sqrt(1 - m**2), b)[
        which
    ]

    def given_z(z: float) -> float:
        u = float(m * z + b) / r
        on, at_kink = (1 + math.erf(u / math.sqrt(2))) / 2, _pdf(u) / r
        return _pdf(z) * (link(z) * at_kink if which else link.derivative()(z) * on)

    case = "link h3, ReLU, m = 1/2, b = 2/5"
    return weighed(case, printed, float(corrected), _integral(given_z, -12), _QUADRATURE)


def gradient_signal_term() -> Evidence:
    return _gradient_term(0, printed_factor=3**2, degree=3, power=2)


def gradient_weight_term() -> Evidence:
    return _gradient_term(1, printed_factor=4 * 5, degree=5, power=3)


def _relu_integral(degree: int, b: float) -> float:
    """The integral of relu(x + b) h_degree(x) exp(−x²/2)."""
    h = activation(f"h{degree}")
    return _integral(lambda x: (x + b) * h(x) * math.exp(-(x**2) / 2), -b)


def _shifted_relu(degree: int, printed: float, b: float = 0.5) -> Evidence:
    corrected = math.sqrt(2 * math.pi) * float(Spiked.shifted_relu(b)[degree])
    found = _relu_integral(degree, b)
    return weighed(f"j = {degree}, b = {b}", printed, corrected, found, _QUADRATURE)


def shifted_relu() -> Evidence:
    return _shifted_relu(2, math.exp(-(0.5**2) / 2))


def shifted_relu_slope() -> Evidence:
    return _shifted_relu(1, (1 + math.erf(0.5 / math.sqrt(2))) / 2)


def informative_biases() -> Evidence:
    (blind,) = Spiked("h3 + h4").blind_biases()
    allowed = float(activation("h2")(float(blind)))
    found = _relu_integral(3, float(blind))
    return Evidence(
        f"link h3 + h4 and b = {blind.expr}, which the printed set admits: h2(b) = {allowed:.3g}",
        "the neuron's coefficient of degree k = 3 is not 0",
        "it is 0",
        f"{abs(found):.6f}",
        _QUADRATURE,
        abs(found) < 1e-8 < abs(allowed),
    )


def initial_output(trials: int = 60) -> Evidence:
    rng = np.random.default_rng(0)

    def norm(d: int) -> float:
        data = _data(d, 0.5)
        network, x = BiasedNetwork.initial(rng, d, d), data.inputs(rng, d)
        gradients = descent_direction(x, network(x), network.weights, network.biases)
        return float(np.mean(np.linalg.norm(gradients, axis=0)) / data.spike_std)

    small, large = (np.mean([norm(d) for _ in range(trials)]) for d in (16, 256))
    slope = math.log(large / small) / math.log(256 / 16)
    return Evidence(
        "the power of d in the term's norm over sqrt(1 + theta), for n = N = d and beta = 1/2",
        "at most -1",
        "at most -0.5",
        f"{slope:.2f}",
        "random networks at d = 16 and 256",
        -0.9 < slope < -0.5,
    )


def relu_representation(z: float = 0.5) -> Evidence:
    c, curvature = sympy.S.One, sympy.S(2)

    def rebuilt(weight: sympy.Expr) -> float:
        v = NumpyForm(weight, ("s", "b"))

        def both_signs(b: float) -> float:
            return sum(v(s, b) * max(s * z + b, 0) for s in (1, -1)) * _pdf(b) / 2

        return sum(_integral(both_signs, *piece) for piece in ((0, z), (z, 1), (1, 2)))

    printed = relu_weight(curvature, c, offset=sympy.S(-2), slope=sympy.S(-4))
    corrected = Spiked("h2").relu_representation(c, function="z^2").weight.expr
    case = f"E[v relu(s z + b)] for f = z^2, c = 1 and z = {z}"
    return weighed(case, rebuilt(printed), rebuilt(corrected), z**2, "f itself")


def relu_weight_bound() -> Evidence:
    radii = (2, 4, 8)
    weights = (Spiked("h2").relu_representation(c, function="z^2").weight for c in radii)
    largest = [float(v.subs(s=1, b=c - 0.001)) for v, c in zip(weights, radii, strict=True)]
    ratios = [v / math.exp(c) for v, c in zip(largest, radii, strict=True)]
    return Evidence(
        f"|v|/exp(c) just below b = c, for f = z^2 and c = {radii}",
        "stays bounded",
        "grows like exp(c^2/2 - c)",
        ", ".join(f"{ratio:.3g}" for ratio in ratios),
        "the lemma's own weight 2 f''/phi(b)",
        ratios[2] > 100 * ratios[1] > 1000 * ratios[0],
    )
