"""How the limit of a kernel's risk is checked: at which sizes, and whether any are large enough.

The risk nears its limit like a small power of d, and often not monotonically. Extrapolating from
sizes that are still far from it would reject a true value, so such a check is not attempted.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import sympy

from theorykit.formulas.symbols import Z
from theorykit.means.mean import mean
from theorykit.models.spiked.setting import to_float
from theorykit.montecarlo.simulator import Simulation, Simulator, Unreachable

if TYPE_CHECKING:
    from theorykit.models.spiked.kernel_limit import KernelLimit

_SMALLEST_SIZE, _LEAST_SIZE = 32, 8
_MULTIPLES = (1, 2, 4, 8)
_FEWEST_SAMPLES, _MOST_SAMPLES, _MOST_BYTES = 16, 1_600, 4e8
# The budget of trials, which falls with their cost once the largest has more than so many samples.
_MOST_TRIALS, _CHEAP_SAMPLES = 4_000, 512
# A vanishing risk is checked to this share of the link's energy.
_ZERO_SHARE = 0.05
# At the largest size, the bias may be this share of the limit. Extrapolation removes the fast
# part of it. The slow part stays in the estimate, so it counts more.
_MOST_BIAS, _FAST_ORDER, _SLOW_WEIGHT = 0.2, 0.75, 4
_LARGEST_SHIFT = 2
_DEGREES_WEIGHED = 12
_ONE_SIZE = "simulate_kernel gives the risk at one size"


class _Bias(NamedTuple):
    """One cause of the gap to the limit: its rough size at some d, and how it falls with d."""

    size: float
    order: float


def limit_simulation(risk: KernelLimit) -> Simulation:
    """The real regression at four sizes, or why its limit is out of their reach."""
    setting = risk.setting
    if setting.psi.is_infinite:
        return Unreachable("no simulation has infinitely many samples for each dimension")
    sizes = _sizes(to_float(setting.psi))
    if risk.memory(sizes[-1]) > _MOST_BYTES:
        return Unreachable(f"this psi needs too large a simulation for a limit; {_ONE_SIZE}")
    if risk.kernel.singularities != ():
        return Unreachable(
            "for Gaussian inputs <x, x'>/d takes every real value, and this kernel is not a "
            "smooth closed form for all of them"
        )
    limit = to_float(risk.expr)
    atol = None if limit else _ZERO_SHARE * to_float(setting.link.energy)
    allowed = atol / 2 if atol else _MOST_BIAS * limit
    biases = _biases(risk, sizes[-1])
    fast, slow = sympy.sift(biases, lambda bias: bias.order >= _FAST_ORDER, binary=True)
    if sum(b.size for b in fast) + _SLOW_WEIGHT * sum(b.size for b in slow) > allowed:
        return Unreachable(
            f"at these parameters the risk is still far from its limit at d = {sizes[-1]}, the "
            f"largest size that can be run hundreds of times; {_ONE_SIZE}"
        )
    return Simulator(
        risk.trial,
        f"ridge regression with the kernel {risk.kernel.expr} on spiked inputs",
        sizes=sizes,
        order=min(max(fast, key=lambda bias: bias.size).order, 1),
        atol=atol,
        memory=risk.memory,
        max_trials=round(_MOST_TRIALS * min(_CHEAP_SAMPLES / setting.samples(sizes[-1]), 1) ** 2),
    )


def _sizes(psi: float) -> tuple[int, ...]:
    affordable = max(_MOST_SAMPLES / (psi * _MULTIPLES[-1]), _LEAST_SIZE)
    smallest = min(max(_SMALLEST_SIZE, _FEWEST_SAMPLES / psi), affordable)
    return tuple(math.ceil(smallest) * multiple for multiple in _MULTIPLES)


def _biases(risk: KernelLimit, d: int) -> list[_Bias]:
    setting, link = risk.setting, risk.setting.link
    beta, psi, t, factor, limit = map(
        to_float, (setting.beta, *risk.point, risk.E(*risk.point), risk.expr)
    )
    theta = to_float(setting.theta(sympy.S(d)))
    near_interpolation = _Bias(limit * factor**2 / d, 1)
    spike_share_of_norm = limit * theta / d
    if risk.kernel.degree > 1:
        # The spike adds θz²/d to the diagonal. That is large where the link's energy lies, far out
        # in z, so at small d its effect does not follow a series in 1/d.
        shift = theta / d * to_float(mean(Z**2 * link.function.expr**2) / link.energy)
        spike_share_of_norm = _SLOW_WEIGHT * limit * shift if shift < _LARGEST_SHIFT else math.inf
    biases = [near_interpolation, _Bias(spike_share_of_norm, 1 - beta)]
    for j in link.degrees_up_to(_DEGREES_WEIGHED):
        if (weight := psi * to_float(risk.kernel.derivative(j))) == 0:
            continue
        # n times the eigenvalue of degree j grows like d**growth, and competes with t.
        growth = 1 - j * (1 - beta)
        left = (t / (t + weight * d * ((1 + theta) / d) ** j)) ** 2
        if j == setting.boundary_degree:
            spike = theta / d**beta + (j == 1)
            final, order = (t / (t + weight * spike**j)) ** 2, beta or 1
        else:
            final, order = (0, 2 * growth) if growth > 0 else (1, -growth)
        energy = to_float(link.coefficient(j) ** 2)
        biases.append(_Bias(factor * energy * abs(left - final), order))
    return biases
