"""Which networks check each result of a DeepKernel."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import sympy

from theorykit.formulas.numpy_form import NumpyForm
from theorykit.models.deep_kernel.simulate.network import WideNetwork
from theorykit.montecarlo.simulator import Combined, Simulation, Simulator, Unreachable

if TYPE_CHECKING:
    from theorykit.gaussian.activation import Activation

_LEAST_WIDTH, _WIDTH_PER_LAYER = 256, 32
_SETTLING_WIDTHS = (512, 1024, 2048)
_MOST_TRIALS = 3_000
# A claim of 0 is met within this share of the first layer's variance.
_ZERO = 0.01


def simulation_of(
    name: str,
    activation: Activation,
    weight: sympy.Expr,
    bias: sympy.Expr,
    depth: int,
    rho: sympy.Expr,
) -> Simulation:
    """The simulation of the result `name`."""
    if name == "critical_weight_variance":
        weight = sympy.S.One  # The network chooses its own.
    if (weight + bias).free_symbols or activation.parameters:
        return Unreachable("a network needs a number for each of its parameters")
    function, slope = (NumpyForm(f.expr, ["z"]) for f in (activation, activation.derivative()))
    network, atol = (
        WideNetwork(function, slope, float(weight), float(bias)),
        _ZERO * float(weight + bias),
    )
    if name in ("nngp", "ntk"):
        # The error of a finite network grows like its depth over its width.
        width = max(_LEAST_WIDTH, _WIDTH_PER_LAYER * depth)
        trial = functools.partial(getattr(network, name), depth, float(rho))
        sizes = (width, 2 * width, 4 * width)
        return Simulator(trial, "networks of growing width d", sizes, atol=atol, cost=float)
    trials = {
        "fixed_variance": network.variance,
        "chi": network.gain,
        "depth_scale": network.joint_gain,
        "critical_weight_variance": network.tuned_weight_variance,
    }
    description = "networks of width d and depth d/16"
    simulator = Simulator(
        trials[name], description, _SETTLING_WIDTHS, atol=atol, max_trials=_MOST_TRIALS
    )
    return Combined(_depth_scale, (simulator,)) if name == "depth_scale" else simulator


def _depth_scale(gain: float) -> float:
    return -1 / math.log(gain) if 0 < gain != 1 else math.nan
