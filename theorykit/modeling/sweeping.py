"""A model's results over a grid of parameters, with simulated values beside them on request."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import sympy

from theorykit import limits
from theorykit.display.latex import latex
from theorykit.errors import ConvergenceError, DivergenceError, InputError, TheoryError
from theorykit.montecarlo.estimate import Estimate, Floats, estimate_of
from theorykit.montecarlo.progress import Progress, progress_bar
from theorykit.montecarlo.running import root_seed, run_trials
from theorykit.montecarlo.simulator import Combined, Simulation, Simulator, Unreachable
from theorykit.numerics.evaluate import missing_values
from theorykit.quantity.core import Quantity, definition_of
from theorykit.reading.numbers import exact
from theorykit.tables.cells import SIMULATED
from theorykit.tables.sweep import RIGHT_DIGITS, grid, sweep_table
from theorykit.tables.table import Table

if TYPE_CHECKING:
    from theorykit.modeling.model import Model

Points = Mapping[str, Floats]
Trial = Callable[[np.random.Generator], float]
# Relative distances from a point. Even a logarithm grows by this factor between them.
_CLOSE_BY, _GROWTH = (1e-4, 1e-8), 1.2


@dataclass(frozen=True)
class SimulationOptions:
    """How to simulate each point of a sweep."""

    trials: int
    size: int | None
    rng: object
    n_jobs: int | None

    def estimate(
        self, simulation: Simulation, rng: np.random.Generator, bar: Progress
    ) -> Estimate | None:
        """The mean of the trials at one point, or None if it cannot be simulated."""
        if (found := self._trial(simulation)) is None:
            bar.advance(self.trials, self.trials)
            return None
        trial, memory = found
        return run_trials(
            trial,
            self.trials,
            rng=rng,
            n_jobs=self.n_jobs,
            progress=bar,
            memory=memory,
            summarize=estimate_of,
        )

    def _trial(self, simulation: Simulation) -> tuple[Trial, float] | None:
        """A function of a generator that gives one number, and the bytes that it needs."""
        if isinstance(simulation, Simulator):
            sizes = [self.size or simulation.sizes[-1]] if simulation.sizes else []
            memory = simulation.memory(*sizes or [0]) if simulation.memory else 0
            return functools.partial(_one_draw, simulation.trial, sizes), memory
        if not isinstance(simulation, Combined):
            return None
        parts = [found for part in simulation.parts if (found := self._trial(part))]
        if len(parts) < len(simulation.parts):
            return None
        trials, memories = zip(*parts, strict=True)
        return functools.partial(_combined_draw, simulation.function, trials), max(memories)


def _one_draw(
    trial: Callable[..., float | Floats], sizes: list[int], rng: np.random.Generator
) -> float:
    return float(np.mean(trial(rng, *sizes)))


def _combined_draw(
    function: Callable[..., float], trials: Sequence[Trial], rng: np.random.Generator
) -> float:
    return float(function(*(trial(rng) for trial in trials)))


def sweep(
    model: Model,
    names: Sequence[str],
    axes: Mapping[str, object],
    options: SimulationOptions | None,
) -> Table:
    """The table of the results `names` over every combination of the values in `axes`."""
    _require_known(model, names, axes)
    points = grid(axes)
    for key in set(points) & set(model._parameters) - set(model._names):
        model._parameters[key]._require(points[key])
    if options:
        require_few(len(next(iter(points.values()))))
    results = model._columns(names, points)
    if options:
        rng = np.random.default_rng(root_seed(options.rng))
        trials = options.trials * len(names) * len(next(iter(points.values())))
        with progress_bar(None, "trials", trials) as bar:
            for name in names:
                results[name + SIMULATED] = [
                    options.estimate(_simulation_at(model, name, point), rng.spawn(1)[0], bar)
                    for point in _rows(points)
                ]
    symbols = {name: latex(sympy.Symbol(name)) for name in points}
    symbols |= {name: parameter.symbol for name, parameter in model._parameters.items()}
    symbols |= {name: symbol for name in names if (symbol := model._results[name].label.symbol)}
    return sweep_table(points, results, symbols=symbols, right_digits=RIGHT_DIGITS)


def _require_known(model: Model, names: Sequence[str], axes: Mapping[str, object]) -> None:
    numbers = (k for k, x in model._values.items() if isinstance(x, sympy.Expr | int | float))
    known = dict.fromkeys([*numbers, *model._names])
    if not set(axes) <= set(known):  # A result may have names of its own, such as d.
        known |= dict.fromkeys(key for name in names for key in model._result(name).parameters)
    if not axes:
        raise InputError(f"Give values to sweep over, as a keyword: one of {', '.join(known)}.")
    if unknown := [key for key in axes if key not in known]:
        raise InputError(f"{unknown[0]} cannot be swept. Choose from {', '.join(known)}.")
    if repeated := set(axes) & set(names):
        raise InputError(f"{min(repeated)} names both a parameter and a result. Rename the first.")


def require_few(points: int) -> None:
    if points > limits.SLOW_SWEEP_POINTS:
        raise InputError(
            f"This sweep takes {points:,} points one by one, past the limit of "
            f"{limits.SLOW_SWEEP_POINTS:,}. Use fewer."
        )


def at(model: Model, point: Mapping[str, float]) -> Model:
    """The model at one point. A key that is a symbolic name and a parameter means the name."""
    return model.subs({k: x for k, x in point.items() if k in (*model._names, *model._parameters)})


def _rows(points: Points) -> Iterator[dict[str, float]]:
    for row in zip(*(column.tolist() for column in points.values()), strict=True):
        yield dict(zip(points, row, strict=True))


def _result_at(model: Model, name: str, point: Mapping[str, float]) -> Quantity:
    quantity = at(model, point)._result(name)
    return quantity.subs({k: exact(x, k) for k, x in point.items() if k in quantity.parameters})


def _simulation_at(model: Model, name: str, point: Mapping[str, float]) -> Simulation:
    try:
        return definition_of(_result_at(model, name, point)).simulation()
    except (ConvergenceError, DivergenceError) as error:
        return Unreachable(str(error))


def column(model: Model, name: str, points: Points) -> Floats:
    """The result at all points: from its formula in the swept names, or else point by point."""
    values = None
    free = {key: key for key in points if key in model._parameters and key not in model._names}
    try:
        general = model._with(free)._result(name)
        missing = tuple(key for key in general.parameters if key not in points)
        if not missing:
            values = general.to_numpy()(*(points[key] for key in general.parameters))
    except (TheoryError, TypeError):  # The result's method fails on symbols.
        missing = ()
    if missing:
        raise missing_values(missing)
    return one_by_one(model, name, points, values)


def one_by_one(model: Model, name: str, points: Points, known: Floats | None = None) -> Floats:
    """The result at each point where no finite value is `known`, evaluated separately.

    A point without a value is NaN. Only if no point has a value is the reason raised.
    """
    values = np.full(len(next(iter(points.values()))), np.nan if known is None else known)
    left = np.flatnonzero(~np.isfinite(values))
    failure: TheoryError | None = None
    require_few(len(left))
    for k, point in zip(left, _rows({key: x[left] for key, x in points.items()}), strict=True):
        at(model, point)  # It refuses values that the model does not take.
        try:
            values[k] = float(_result_at(model, name, point))
        except DivergenceError as error:
            failure = failure or error
            values[k] = values[k] if np.isinf(values[k]) else _divergent(model, name, point)
        except TheoryError as error:
            failure, values[k] = failure or error, np.nan
    if failure and np.isnan(values).all():
        raise failure
    return values


def _divergent(model: Model, name: str, point: dict[str, float]) -> float:
    """±inf, with the sign of the values close by; NaN if they stay bounded, as at a kink."""
    is_bounded = False
    for (key, x), side in itertools.product(point.items(), (1, -1)):
        with contextlib.suppress(TheoryError):
            steps = (side * (abs(x) or 1) * share for share in _CLOSE_BY if np.isfinite(x))
            near = [float(_result_at(model, name, {**point, key: x + step})) for step in steps]
            if near and abs(near[1]) > _GROWTH * abs(near[0]):
                return math.copysign(math.inf, near[1])
            is_bounded |= bool(near)
    return math.nan if is_bounded else math.inf
