"""Where the two approximations of `TwoLayer` fail, as benchmarks/prediction_map.py finds."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Iterable, Iterator

from theorykit.models.one_step.simulate.network import threshold_gap
from theorykit.models.one_step.simulate.network_training import Descent
from theorykit.simulators.nonlinearity import Nonlinearity

FORMULA_ERROR = 0.05  # Relative, where `formula_doubts` finds nothing.

_LEAST_DIMENSION, _LEAST_SIDE = 32, 64
_LEAST_GAP = 80
_LONGEST_MOVE = 2  # Of a typical neuron in one step; for tanh, η near 5 √N.
_MOST_KURTOSIS = 16  # A quadratic has at most 15, and z³ has 46.
_DIMENSIONS_PER_KURTOSIS = 8
_MOST_SCATTER = 0.5  # The norm that the term B adds to a typical neuron, over what is left of W0.
_MOST_LEARNT = 0.04  # The share of the d²/2 quadratics, or d³/6 cubics, that the fit can learn.
_NARROWNESS = 2.7  # After a large step, the formula is up to this times Var σ*/N too high.


def prediction_doubts(descent: Descent, steps: int) -> Iterator[str]:
    """The reasons to distrust `predict` for this network."""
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


def formula_doubts(descent: Descent, steps: int, risk: float) -> Iterator[str]:
    """The reasons to distrust the formula's `risk`, which approximates the trained weights too."""
    yield from prediction_doubts(descent, steps)
    network = descent.network
    student, teacher, d, width = network.student, network.teacher, network.d, network.width
    rate, kept = steps * descent.eta / math.sqrt(width), 1 - steps * descent.weight_decay
    if steps and outweighs(descent, _MOST_SCATTER):
        yield "the noise in the step outweighs what is left of the initial weights"

    # The step multiplies a neuron's part along β* by about 1 + rate ζ E σ″ E σ*″.
    growth = rate * _curvature(student) * _curvature(teacher) / max(kept, 0.1)
    rank = min(network.n, width) if student.nonlinear_norm else 0
    learnt = 6 * rank / d**3 if student.parity == -1 else 2 * rank / d**2
    if learnt * (1 + 5 * growth**2) > _MOST_LEARNT:
        yield f"at d = {d} the network learns polynomials that the formula takes for noise"

    label_noise = (teacher.variance + network.noise_std**2) * d / network.n
    move = rate**2 * student.mean_derivative**2 * (teacher.slope**2 + label_noise)
    if _NARROWNESS * min(20 * move, 1) * teacher.variance / width > FORMULA_ERROR * risk:
        yield "there are too few neurons for so large a step"


def outweighs(descent: Descent, times: float) -> bool:
    """Whether the term B of the step adds more to a typical neuron than `times` what W0 leaves."""
    network, student = descent.network, descent.network.student
    b1_squared = student.mean_of(lambda z: (student.slopes(z) - student.mean_derivative) ** 2)
    label_noise = (network.teacher.variance + network.noise_std**2) * network.d / network.n
    added = descent.eta * math.sqrt(b1_squared * label_noise / network.width)
    return added >= times * (1 - descent.weight_decay)


def _curvature(f: Nonlinearity) -> float:
    return f.mean_of(lambda z: (z**2 - 1) * f(z))


def warn_of(doubts: Iterable[str], subject: str, error: float) -> None:
    if reasons := "; ".join(doubts):
        warn(f"{subject} may be off by more than {error:.0%} here: {reasons}. Use simulate().")


def warn(message: str) -> None:
    """A warning at the line that called theorykit, however deep inside it this is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("theorykit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
