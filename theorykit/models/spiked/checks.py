"""How the closed forms of `Spiked` are checked, where they are not the mean of an obvious trial.

A function that ends in `values` gets the values of the result's names, and gives its simulation.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import sympy

from theorykit.definitions.definition import Values
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import substitute
from theorykit.gaussian.nonlinearity import nonlinearity
from theorykit.models.spiked.kernels import Kernel
from theorykit.models.spiked.setting import D, SpikedSetting, to_float
from theorykit.models.spiked.simulate import gram, network, thresholds
from theorykit.models.spiked.simulate.kernel import polynomial_fit_trial
from theorykit.montecarlo.simulator import Indirect, Simulation, Simulator, Unreachable

COUNT = Unreachable("it is a count, which is exact and the mean of nothing")
DEFINITION = Unreachable("it is a definition")

_HIGHEST_THRESHOLD = 8  # The degree past which a measured exponent is more than 1% off.
_HIGHEST_FIT = 16  # The degree past which a fitted polynomial cannot be extrapolated in float64.
_ROUNDING = 1e-13  # Of a kernel's values.
_LARGEST_CORRECTION = 0.03  # Of a formula that holds to leading order in 1/d.
# For a trial that scatters very little.
_precise = partial(Simulator, pilot=16, max_trials=2_000)


def _dithered(trial: Callable[..., float], size: float, rng: np.random.Generator, *d: int) -> float:
    """The trial, plus noise just above the size of rounding errors.

    Without it nearly all draws are equal, and the validator takes the others for rare events.
    """
    return trial(rng, *d) + _ROUNDING * size * rng.standard_normal()


def kernel_threshold(p: sympy.Expr) -> Simulation:
    if not p.is_finite:
        return Unreachable("no beta reaches it, so there is no risk above it to simulate")
    return _threshold(
        thresholds.kernel_exponent,
        p,
        f"checked through the risk on the link's highest term, h{p}: the spike at which that "
        "risk is halved must grow like d to this power",
    )


def network_threshold(k: sympy.Expr) -> Simulation:
    return _threshold(
        thresholds.network_exponent,
        k,
        f"the threshold is only sufficient, so it is checked through the gradient on h{k}: the "
        "spike at which its signal equals its noise must grow like d to this power",
    )


def _threshold(trial: Callable[..., float], degree: sympy.Expr, reason: str) -> Simulation:
    if degree > _HIGHEST_THRESHOLD:
        return Unreachable(f"past degree {_HIGHEST_THRESHOLD} it shows only beyond float64")
    exponent = _precise(partial(trial, int(degree)), reason, atol=0.005)
    return Indirect(reason, partial(_same_claim, exponent))


def _same_claim(simulation: Simulation, claim: float) -> tuple[float, Simulation]:
    return claim, simulation


def sample_size(setting: SpikedSetting, threshold: Simulation) -> Callable[[Values], Simulation]:
    """d_eff^j samples are of the order of d at β = 1 − 1/j."""
    return partial(_sample_size, setting, threshold)


def _sample_size(setting: SpikedSetting, threshold: Simulation, values: Values) -> Simulation:
    if not isinstance(threshold, Indirect):
        return threshold
    base = to_float(substitute(setting.effective_dimension(D), values))
    if base == 1:
        return Unreachable("d_eff is 1, so the value says nothing about its power")
    reason = f"a size d_eff^j implies the threshold 1 - 1/j; {threshold.reason}"
    return Indirect(reason, partial(_implied_threshold, threshold, base))


def _implied_threshold(threshold: Indirect, base: float, size: float) -> tuple[float, Simulation]:
    if not 0 < size < math.inf or size == 1:
        return 0, Unreachable("this size is no power of d_eff that float64 can hold")
    return threshold.implied(1 - math.log(base) / math.log(size))


def unlearned_energy(setting: SpikedSetting, values: Values) -> Simulation:
    setting, link = setting.with_values(values), setting.link
    degree = int(min(setting.highest_degree, link.degree))
    if degree > _HIGHEST_FIT:
        return Unreachable(f"a fit past degree {_HIGHEST_FIT} needs inputs that are too rare")
    trial = partial(polynomial_fit_trial, link=nonlinearity(link.given), degree=degree)
    energy = to_float(link.energy)
    trial, atol = partial(_dithered, trial, energy), 1e-10 * energy
    return _precise(trial, f"the best polynomial of degree {degree}", atol=atol)


def polynomial(kernel: Kernel, degree: int, values: Values) -> Simulation:
    at = to_float(values["t"])
    trial = partial(gram.polynomial_trial, kernel=kernel.to_numpy(), degree=degree, at=at)
    return _fit(trial, kernel, degree, max(abs(at), 1))


def diagonal(kernel: Kernel, degree: int, values: Values) -> Simulation:
    trial = partial(gram.diagonal_trial, kernel=kernel.to_numpy(), degree=degree)
    simulation, expected = _fit(trial, kernel, degree), _taylor_term(kernel, degree + 1)
    if isinstance(simulation, Simulator) and 0 < expected < 20 * (simulation.atol or 0):
        return Unreachable("it is too small for a fit to the sampled entries in float64")
    return simulation


def bulk_slope(kernel: Kernel, values: Values) -> Simulation:
    return _fit(partial(gram.slope_trial, kernel=kernel.to_numpy()), kernel, 1)


def _taylor_term(kernel: Kernel, degree: int) -> float:
    """The larger of the Taylor coefficients of this degree and the next."""
    return max(to_float(kernel.derivative(j) / math.factorial(j)) for j in (degree, degree + 1))


def _fit(trial: Callable[..., float], kernel: Kernel, degree: int, at: float = 1) -> Simulation:
    """As d grows, the entries crowd near t = 0 and the fit tends to the Taylor polynomial.

    But its rounding errors grow like d^(degree/2), so a high degree gets smaller sizes.
    """
    if degree > _HIGHEST_FIT:
        return Unreachable(f"past degree {_HIGHEST_FIT} a fit to the entries is lost in rounding")
    smallest = min(round(10 ** (16 / degree)), 10_000)
    rounding = 1e-15 * (at * math.sqrt(4 * smallest) / 2) ** degree
    sizes = smallest, 2 * smallest, 4 * smallest
    atol = max(rounding, 1e-7) * to_float(kernel.at_one)
    trial = partial(_dithered, trial, to_float(kernel.at_one))
    what = "a polynomial fitted to a sampled Gram matrix"
    return _precise(trial, what, sizes, tolerance=0.02, atol=atol, cost=_constant)


def _constant(d: int) -> float:
    return 1


def bulk_constant(kernel: Kernel, values: Values) -> Simulation:
    d = to_float(values["d"])
    if not 2 <= d <= 1e30:
        return Unreachable("a Gram matrix is sampled only for d from 2 to 1e30")
    claim = to_float(kernel.derivative(0) + kernel.derivative(2) / 2 / values["d"])
    if to_float(kernel.derivative(4)) / (8 * d**2) > claim / 300:
        return Unreachable("it holds up to terms in 1/d^2, which matter here; take a larger d")
    trial = partial(gram.polynomial_trial, d=round(d), kernel=kernel.to_numpy(), degree=1, at=0)
    size = to_float(kernel.at_one)
    trial, atol = partial(_dithered, trial, size), 10 * _ROUNDING * size
    return _precise(trial, "the mean of a sampled Gram matrix", atol=atol)


def eigenvalue(
    setting: SpikedSetting, kernel: Kernel, j: int, m: int, values: Values
) -> Simulation:
    """At the given d if the leading order holds there, and else through a d at which it does."""
    d = to_float(values["d"])
    if not 2 <= d <= 1e30 or not d.is_integer():
        return Unreachable("a kernel is sampled only for a whole d from 2 to 1e30")
    theta = to_float(substitute(setting.theta(D), values)) if m else 0
    g, higher = (to_float(kernel.derivative(order)) for order in (j, j + 2))
    scale = g or to_float(kernel.at_one)

    def unit(d: float, theta: float) -> float:
        return ((1 + theta) / d) ** m / d ** (j - m)

    def correction(d: float, theta: float) -> float:
        """The relative size of the next order, which comes from the kernel's degree j + 2."""
        if kernel.singularities != () and 4 * (j + 3) * (1 + theta) / d + 7 / d**0.5 > 1:
            return math.inf  # The draws would pass t = 1, where such a kernel may be undefined.
        spike = ((m + 1) * (1 + theta)) ** 2
        return higher / scale * (d + spike + (j - m + 1) ** 2) / (2 * d**2)

    for size, spike in ((d, theta), *((10.0**power, 3.0) for power in range(2, 7))):
        is_resolved = scale * unit(size, spike) > _ROUNDING * to_float(kernel.at_one)
        if j <= _HIGHEST_FIT and is_resolved and correction(size, spike) < _LARGEST_CORRECTION:
            break
    else:
        return Unreachable("it is below the rounding errors of the kernel's values in float64")
    trial = partial(gram.eigenvalue_trial, kernel=kernel.to_numpy(), degrees=(m, j - m))
    simulator = Simulator(
        partial(trial, d=int(size), theta=spike),
        "a sampled kernel between two Hermite products",
        tolerance=0.05,
        atol=None if g else 0.05 * scale * unit(size, spike),
        max_trials=100_000,
    )
    if (size, spike) == (d, theta):
        return simulator
    reason = (
        f"this leading order cannot be measured at d = {d:g}, so it is checked through the same "
        f"eigenvalue at d = {size:g} and theta = {spike:g}"
    )
    if not unit(d, theta):
        return Unreachable("it is too small for float64")
    return Indirect(reason, partial(_scaled_claim, simulator, unit(size, spike) / unit(d, theta)))


def _scaled_claim(simulation: Simulation, factor: float, claim: float) -> tuple[float, Simulation]:
    return factor * claim, simulation


def blind_bias(degree: int) -> Simulation:
    reason = f"checked through the coefficient of degree {degree} there, which must be 0"
    return Indirect(reason, partial(_coefficient_at, degree))


def _coefficient_at(degree: int, bias: float) -> tuple[float, Simulation]:
    if abs(bias) > 25:
        return 0, Unreachable("the Gaussian density is too small for float64 at this bias")
    trial = partial(network.blind_bias_trial, degree=degree, bias=bias)
    return 0, _precise(trial, "a Hermite coefficient of a shifted ReLU", atol=1e-3)


def relu_line(
    measure: str, f: sympy.Expr, curvature: sympy.Expr, radius: sympy.Expr, values: Values
) -> Simulation:
    """F or G of Lemma 20. One that does not depend on the radius is measured at radius 1."""
    radius = substitute(radius, values)
    c = 1 if radius.free_symbols else to_float(radius)
    function, second = (NumpyForm(x, ("z",)) for x in (f, curvature))
    trial = partial(network.line_trial, f=function, curvature=second, c=c, measure=measure)
    size = float(np.abs(function(np.linspace(-c, c, 9))).max()) / (c if measure == "slope" else 1)
    return Simulator(trial, "what the neurons that bend add beyond the function", atol=1e-3 * size)


def relu_weight(f: sympy.Expr, v: sympy.Expr, radius: sympy.Expr, values: Values) -> Simulation:
    """Through the function that the neurons rebuild, at a z where this neuron is on."""
    weight = to_float(substitute(v, values))
    own = {name: x for name, x in values.items() if name not in ("s", "b")}
    v, radius = substitute(v, own), substitute(radius, own)
    points = math.copysign(to_float(radius), to_float(values["s"])) * np.linspace(0, 1, 9)
    z = float(max(points, key=lambda x: abs(NumpyForm(f, ("z",))(x))))
    reason = f"checked through `value`: neurons with these weights must add up to f at {z:g}"
    return Indirect(reason, partial(_rebuilt, f, v, z, to_float(radius), weight))


def _rebuilt(
    f: sympy.Expr, v: sympy.Expr, z: float, c: float, weight: float, claim: float
) -> tuple[float, Simulation]:
    """A claim that is some multiple of the weight scales all weights by as much."""
    if claim and not weight:
        return claim, Unreachable("this neuron has no weight that the claim could scale")
    scale = claim / weight if weight else 1
    trial = partial(network.rebuilt_trial, weight=NumpyForm(v, ("s", "b")), z=z, c=c, scale=scale)
    return float(NumpyForm(f, ("z",))(z)), Simulator(trial, "weighted ReLU neurons")


def random_neurons(weight: sympy.Expr, radius: sympy.Expr, values: Values) -> Simulation:
    if radius.free_symbols:
        return Unreachable("the neurons' weights depend on the radius, which has no value")
    z = to_float(values.get("z", sympy.S.Zero))
    if abs(z) > to_float(radius):
        return Unreachable(f"the representation holds only for |z| <= {radius}")
    trial = partial(network.random_relu_trial, weight=NumpyForm(weight, ("s", "b")), z=z)
    return Simulator(trial, "weighted ReLU neurons with random signs and biases")
