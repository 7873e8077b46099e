"""Random matrices of finite size, and expressions in them."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from theorykit.montecarlo.simulator import Simulator

Generator = np.random.Generator

_SHORTEST_SIDE, _LONGEST_SIDE = 8, 40
_MATRICES_ALIVE = 4
# Beside the largest, an eigenvalue or a singular value this small is a rounded 0.
_ROUNDED_ZERO = 1e-12


class Operation(NamedTuple):
    """One matrix of a Recipe: its `kind`, the positions of earlier ones, and numbers.

    The numbers are (rows, cols) for "gaussian", "wigner" and "haar", (size, the entries at
    levels in (0, 1)) for "diagonal", (value,) for "scalar", (exponent,) for "power", and (a
    function of arrays,) for "function" and "features". The rest have none.
    """

    kind: str
    operands: tuple[int, ...] = ()
    numbers: tuple[Any, ...] = ()


class Ensemble(ABC):
    """A square random matrix, whose sides and those of its parts are multiples of d."""

    @abstractmethod
    def sides(self) -> list[float]:
        """The multiples."""

    @abstractmethod
    def sample(self, rng: Generator, d: int) -> Any:
        """One matrix."""

    def eigenvalues(self, rng: Generator, longest_side: int) -> Any:
        """Those of one symmetric sample."""
        return np.linalg.eigvalsh(self.sample(rng, math.ceil(longest_side / max(self.sides()))))

    def simulator(
        self, statistic: Callable[[Any], float], what: str, *, side: int = 0
    ) -> Simulator:
        """The limit of `statistic(matrix)`, from matrices whose sides are at least `side`."""
        sides = self.sides()
        d = math.ceil(max(max(side, _SHORTEST_SIDE) / min(sides), _LONGEST_SIDE / max(sides)))
        trial = functools.partial(self._trial, statistic)
        return Simulator(trial, what, (d, 2 * d, 4 * d), memory=self._bytes)

    def _trial(self, statistic: Callable[[Any], float], rng: Generator, d: int) -> float:
        return float(statistic(self.sample(rng, d)))

    def _bytes(self, d: int) -> float:
        return 8 * (_MATRICES_ALIVE + len(self.sides())) * (max(self.sides()) * d) ** 2


@dataclass(frozen=True)
class Recipe(Ensemble):
    """The last of `operations`, a square matrix of side `size` times d."""

    operations: tuple[Operation, ...]
    size: float

    def sides(self) -> list[float]:
        shapes = (op.numbers for op in self.operations if op.kind in _FROM_GAUSSIAN)
        return [self.size, *(side for shape in shapes for side in shape)]

    def sample(self, rng: Generator, d: int) -> Any:
        side = functools.partial(_rounded, d=d, offset=rng.random())
        offset = rng.random()  # Shared, so that the diagonals of one size stay aligned.
        # A scalar stands for its multiple of the identity, and a vector for a diagonal matrix.
        made: list[Any] = []
        for kind, operands, numbers in self.operations:
            parts = [made[position] for position in operands]
            if kind in _FROM_GAUSSIAN:
                entries = rng.standard_normal(tuple(map(side, numbers))) / math.sqrt(d)
                made.append(_FROM_GAUSSIAN[kind](entries))
            elif kind == "features":
                # The mean of all entries is within about 1/d of the Gaussian mean.
                entries = numbers[0](math.sqrt(d) * parts[0])
                made.append((entries - entries.mean()) / math.sqrt(d))
            elif kind == "diagonal":
                count = side(numbers[0])
                made.append(numbers[1]((np.arange(count) + offset) / count))
            else:
                made.append(_OPERATIONS[kind](*parts, *numbers))
        return _dense(made[-1], side(self.size))


@dataclass(frozen=True)
class Wigner(Ensemble):
    """A symmetric Gaussian matrix with entries of variance 1/d."""

    def sides(self) -> list[float]:
        return [1.0]

    def sample(self, rng: Generator, d: int) -> Any:
        entries = rng.standard_normal((d, d))
        return (entries + entries.T) / math.sqrt(2 * d)


@dataclass(frozen=True)
class Wishart(Ensemble):
    """The sample covariance of d/`ratio` standard normal points."""

    ratio: float

    def sides(self) -> list[float]:
        return [1.0, 1 / self.ratio]

    def sample(self, rng: Generator, d: int) -> Any:
        points = rng.standard_normal((_rounded(1 / self.ratio, d, rng.random()), d))
        return points.T @ points / len(points)


def normalised_trace(matrix: Any) -> float:
    """The mean of the diagonal, or its real part."""
    return np.trace(matrix).real / len(matrix)


def _rounded(size: float, d: int, offset: float) -> int:
    """size × d, rounded up or down at random so that rounding adds no bias at first order."""
    return max(1, math.floor(size * d + offset))


def _dense(matrix: Any, side: int) -> Any:
    return matrix if np.ndim(matrix) == 2 else np.diag(np.broadcast_to(matrix, side))


def _add(left: Any, right: Any) -> Any:
    small, large = sorted((left, right), key=np.ndim)
    return large + (_dense(small, len(large)) if np.ndim(large) == 2 else small)


def _multiply(left: Any, right: Any) -> Any:
    if np.ndim(right) < 2:
        return left * right
    return left @ right if np.ndim(left) == 2 else np.reshape(left, (-1, 1)) * right


def _power(matrix: Any, exponent: float) -> Any:
    if np.ndim(matrix) < 2:
        return matrix**exponent
    return np.linalg.matrix_power(matrix, int(exponent))


def _function(matrix: Any, function: Callable[[Any], Any]) -> Any:
    if np.ndim(matrix) < 2:
        return function(matrix)
    values, vectors = np.linalg.eigh(matrix)
    values[abs(values) < _ROUNDED_ZERO * abs(values).max()] = 0
    return (vectors * function(values)) @ vectors.T


def _orthogonal(entries: Any) -> Any:
    """With these signs the QR factor of a Gaussian matrix is uniform (Mezzadri 2007)."""
    if len(entries) < entries.shape[1]:
        return _orthogonal(entries.T).T
    q, r = np.linalg.qr(entries)
    return q * np.sign(np.diag(r))


_FROM_GAUSSIAN: dict[str, Callable[[Any], Any]] = {
    "gaussian": np.asarray,
    "wigner": lambda entries: (entries + entries.T) / math.sqrt(2),
    "haar": _orthogonal,
}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "scalar": np.asarray,
    "function": _function,
    "pinv": lambda matrix: np.linalg.pinv(matrix, _ROUNDED_ZERO),
    "transpose": np.transpose,
    "sum": lambda *terms: functools.reduce(_add, terms),
    "product": lambda *factors: functools.reduce(_multiply, factors),
    "power": _power,
}
