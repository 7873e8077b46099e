"""Where the prediction can be off by more than 3%, as benchmarks/prediction_map.py finds."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator

from theorykit.models.one_step.simulate.network import threshold_gap
from theorykit.models.one_step.simulate.network_training import Descent

_LEAST_DIMENSION, _LEAST_SIDE = 32, 64
_LEAST_GAP = 80
_LONGEST_MOVE = 2  # Of a typical neuron in one step; for tanh, η near 5 √N.
_MOST_KURTOSIS = 16  # A quadratic has at most 15, and z³ has 46.
_DIMENSIONS_PER_KURTOSIS = 8


def doubts(descent: Descent, steps: int) -> Iterator[str]:
    """The reasons to distrust the prediction for this network."""
    network = descent.network
    student, n, width = network.student, network.n, network.width
    if descent.data == "reused" and descent.eta and steps:
        yield "it assumes that the fit uses fresh data"
    scale = student.variance * (network.teacher.variance + network.noise_std**2)
    if steps and descent.eta * math.sqrt(scale / width) > _LONGEST_MOVE:
        yield "eta is far above sqrt(width)"
    if network.d < _LEAST_DIMENSION or min(n, width) < _LEAST_SIDE:
        yield f"it needs d of at least {_LEAST_DIMENSION}, and n and width of {_LEAST_SIDE}"
    kurtosis = student.mean_of(lambda z: student(z) ** 4) / student.variance**2
    if kurtosis > min(_MOST_KURTOSIS, network.d / _DIMENSIONS_PER_KURTOSIS):
        yield f"the student's values have heavy tails for d = {network.d}"
    if threshold_gap(student, network.d, n, width, network.ridge) < _LEAST_GAP:
        yield "n is close to the number of features and the ridge is small"


def warn_if_unreliable(descent: Descent, steps: int) -> None:
    if reasons := "; ".join(doubts(descent, steps)):
        message = f"The prediction may be off by more than 3% here: {reasons}. Use simulate()."
        warnings.warn(message, stacklevel=3)
