"""What TwoLayer accepts, and why it refuses the rest."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterable

from theorykit import limits
from theorykit.errors import DivergenceError, InputError
from theorykit.gaussian.activation import Activation
from theorykit.modeling.parameter import read_activation
from theorykit.models.one_step.simulate.network import Network
from theorykit.models.one_step.simulate.network_training import DATA_USES, Descent
from theorykit.models.one_step.validity import outweighs, warn
from theorykit.quantity.core import Quantity
from theorykit.reading.numbers import exact
from theorykit.simulators.nonlinearity import Nonlinearity

# Of d, n and the width. A simulation is limited by memory long before, but a formula is not.
LARGEST_SIZE = 10**15


def one_of(value: object, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def function(value: object, name: str) -> Activation:
    read = read_activation(value, name)
    if read.parameters:
        raise InputError(f"{name} needs a number in place of {', '.join(read.parameters)}.")
    if read.expr.is_number:
        raise InputError(f"{name} is constant, so it is 0 once centred. Give a function of z.")
    return read


def size(value: object, name: str) -> int:
    if value is None:
        raise InputError(f"{name} is missing. Give it a whole number.")
    return limits.whole_number(value, name, least=1, most=LARGEST_SIZE)


def number(
    value: object, name: str, least: float = 0, most: float = limits.NETWORK_NUMBER
) -> float:
    given = exact(value, name)
    if given.free_symbols:
        raise InputError(f"{name} must be a number in a finite network, not {given}.")
    rounded = float(given if given.is_infinite else Quantity(given))
    if not least <= rounded <= most:
        raise InputError(f"{name} must be from {least:g} to {most:g}, but is {rounded:g}.")
    return rounded


steps = functools.partial(limits.whole_number, most=limits.GRADIENT_STEPS)
share = functools.partial(number, most=1)
data_use = functools.partial(one_of, choices=DATA_USES)


def stops(at: Iterable[int] | None, steps: int) -> list[int]:
    """The steps at which to measure, in order."""
    if at is None:
        return list(range(steps + 1))
    chosen = sorted({limits.whole_number(x, "at") for x in at}) if isinstance(at, Iterable) else []
    if not chosen or chosen[-1] > steps:
        raise InputError(f"at must list numbers of steps from 0 to {steps}, not {at!r}.")
    return chosen


def oracle_window(descent: Descent, kappa: object, exponent: object) -> tuple[float, float]:
    """α and N^-r of (D.4), if the network is likely to have neurons there."""
    network = descent.network
    target = number(kappa, "kappa", -limits.NETWORK_NUMBER)
    half_width = network.width ** -number(exponent, "exponent", most=1)
    gain = network.student.mean_derivative * network.teacher.slope / math.sqrt(network.width)
    if target and not gain:
        raise InputError(
            f"No neuron reaches kappa = {target:.4g}: the step has no part along the teacher when "
            "the student or the teacher has no linear part. Only kappa=0 can be had."
        )
    alpha = (target / (gain * descent.eta) if descent.eta else math.inf) if target else 0.0
    low, high = ((abs(alpha) + side * half_width) / math.sqrt(2) for side in (-1, 1))
    if network.width * (math.erfc(low) - math.erfc(high)) / 2 < 1:
        raise InputError(
            f"At eta = {descent.eta:g}, not one neuron is expected near kappa = {target:.4g}. Take "
            f"eta near {abs(target / (gain or 1)):.3g}, a wider network or a smaller exponent."
        )
    return alpha, half_width


def require_finite_risk(network: Network) -> None:
    """Refuse least squares at the interpolation threshold, where the mean risk is infinite."""
    is_linear = not network.student.nonlinear_norm
    rank = min(network.d, network.width) if is_linear else network.width
    has_residual = network.noise_std or network.teacher.nonlinear_norm or rank < network.d
    if not network.ridge and abs(network.n - rank) <= 1 and (has_residual or not is_linear):
        raise DivergenceError(
            f"With ridge = 0, n = {network.n} and {rank} independent features, the mean risk is "
            "infinite. Take a positive ridge, or another n."
        )


def require_formula(descent: Descent, steps: int) -> None:
    """Refuse what the formula for the risk does not cover."""
    if steps > 1:
        raise InputError(
            f"The formula for the risk holds after one step, not {steps}. Use simulate() or "
            "predict(), or set steps=1."
        )
    if steps and descent.eta and descent.data == "reused":
        raise InputError(
            "The formula for the risk assumes that the fit uses fresh data. Use simulate(), or "
            "set data='split'."
        )
    if steps and descent.weight_decay and outweighs(descent, 2):
        raise InputError(
            f"With weight_decay = {descent.weight_decay:g}, the noise in the step is most of each "
            "neuron. It is not isotropic, as the formula for the risk assumes, which can then be "
            "25% off at any d. Use predict() or simulate(), or less weight decay."
        )
    if descent.network.d < 3:
        raise InputError("The formula for the risk is for large d, and needs d of at least 3.")
    require_finite_risk(descent.network)


def is_fitted_exactly(network: Network) -> bool:
    """Whether linear features fit clean linear labels by least squares, which leaves no risk."""
    is_linear = not (network.student.nonlinear_norm or network.teacher.nonlinear_norm)
    has_full_rank = min(network.n, network.width) >= network.d
    return is_linear and has_full_rank and not (network.ridge or network.noise_std)


def warn_of_jump(student: Nonlinearity) -> None:
    if student.has_jump:
        warn(
            "The student jumps, and a real network's gradient sees no jump: the steps use only "
            "the slope between jumps, which is 0 for sign and step. To learn as the theory "
            "assumes, smooth it, as in tanh(10*z)."
        )
