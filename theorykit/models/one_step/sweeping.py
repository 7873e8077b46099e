"""A model's results over a grid of parameters, with simulated values beside them on request."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.display.latex import latex
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.numbers import exact
from theorykit.models.one_step.evaluation.arrays import Array, evaluate_arrays
from theorykit.models.one_step.result import Result, require_domain
from theorykit.models.one_step.setting import SYMBOLS, Setting
from theorykit.montecarlo.simulator import Simulator
from theorykit.numerics.evaluate import missing_values
from theorykit.numerics.precision import FLOAT_DIGITS
from theorykit.tables.sweep import SIMULATED, grid, sweep_table

if TYPE_CHECKING:
    from theorykit.montecarlo.estimate import Estimate
    from theorykit.tables.table import Table

RIGHT_DIGITS = 10


@dataclass(frozen=True)
class Dots:
    """How to simulate each point of a sweep."""

    trials: int
    size: int | None
    rng: Any
    n_jobs: int | None

    def estimate(self, result: Result, rng: np.random.Generator) -> Estimate | None:
        """None where no simulation reaches."""
        from theorykit.montecarlo.estimate import estimate_of
        from theorykit.montecarlo.running import run_trials

        simulator = result.simulation()
        if not isinstance(simulator, Simulator) or simulator.sizes is None:
            return None
        d = self.size or simulator.sizes[-1]
        return run_trials(
            functools.partial(simulator.trial, d=d),
            self.trials,
            rng=rng,
            n_jobs=self.n_jobs,
            memory=simulator.memory(d) if simulator.memory else 0,
            summarize=estimate_of,
        )


def sweep(
    setting: Setting, names: Sequence[str], axes: Mapping[str, Any], dots: Dots | None
) -> Table:
    """The table of the results `names` over every combination of the values in `axes`."""
    _require_known(setting, names, axes)
    points = grid(axes)
    for key in set(points) & set(setting.values) - set(setting.names):
        require_domain(points[key], key)
    formulas = [name for name in names if Result(setting, name).is_formula]
    if dots or len(formulas) < len(names):
        _require_few(len(next(iter(points.values()))))
    columns = dict(zip(formulas, _formula_columns(setting, formulas, points), strict=True))
    results: dict[str, Any] = {}
    for name in names:
        results[name] = (
            columns[name]
            if name in columns
            else np.array([*map(_float, _each(setting, name, points))])
        )
    if dots:
        from theorykit.montecarlo.running import root_seed

        rng = np.random.default_rng(root_seed(dots.rng))
        for name in names:
            each = _each(setting, name, points)
            results[name + SIMULATED] = [dots.estimate(r, rng.spawn(1)[0]) for r in each]
    symbols = {name: latex(sympy.Symbol(name)) for name in points} | SYMBOLS
    symbols |= {name: setting.labels[name].symbol for name in names}
    return sweep_table(points, results, symbols=symbols, right_digits=RIGHT_DIGITS)


def _require_known(setting: Setting, names: Sequence[str], axes: Mapping[str, Any]) -> None:
    for name in names:
        if not isinstance(name, str) or name not in setting.labels:
            raise InputError(f"{name!r} is not a result. Choose from {', '.join(setting.labels)}.")
    known = dict.fromkeys([*setting.values, *setting.names])
    if not axes:
        raise InputError(f"Give values to sweep over, as a keyword: one of {', '.join(known)}.")
    if unknown := [key for key in axes if key not in known]:
        raise InputError(f"{unknown[0]} cannot be swept. Choose from {', '.join(known)}.")
    if repeated := set(axes) & set(names):
        raise InputError(f"{min(repeated)} names both a parameter and a result. Rename the first.")


def _require_few(points: int) -> None:
    if points > limits.SLOW_SWEEP_POINTS:
        raise InputError(
            f"This sweep takes {points:,} points one by one, past the limit of "
            f"{limits.SLOW_SWEEP_POINTS:,}. Use fewer."
        )


def _at(setting: Setting, point: Mapping[str, float]) -> Setting:
    """A key that is both a symbolic name and a parameter of the model means the name."""
    values = {key: exact(float(x), key) for key, x in point.items()}
    own = {key: x for key, x in values.items() if key not in setting.names}
    return setting.replaced(own).substituted(values)


def _each(setting: Setting, name: str, points: Mapping[str, Array]) -> list[Result]:
    rows = zip(*points.values(), strict=True)
    return [Result(_at(setting, dict(zip(points, row, strict=True))), name) for row in rows]


def _float(result: Result) -> float:
    try:
        return float(result.evalf(FLOAT_DIGITS))
    except DivergenceError:
        return np.inf


def _formula_columns(setting: Setting, names: list[str], points: Mapping[str, Array]) -> Array:
    """A parameter goes in as an array. A name inside an expression or an activation goes in one
    exact value at a time, so that no digit is lost before the formulas see it."""
    direct = {key: column for key, column in points.items() if key not in setting.names}
    for key, value in setting.values.items():
        if value.is_Symbol and value.name in points and key not in direct:
            require_domain(points[value.name], key)
            direct[key] = points[value.name]
    rest = setting.replaced(dict.fromkeys(direct, 1))
    inner = [key for key in points if key in rest.names]
    if not inner:
        return _columns(rest, names, direct)
    distinct, which = np.unique([points[key] for key in inner], axis=1, return_inverse=True)
    _require_few(distinct.shape[1])
    values = np.empty((len(names), which.size))
    for index, point in enumerate(distinct.T):
        rows, fixed = which.ravel() == index, _at(rest, dict(zip(inner, point, strict=True)))
        part = _columns(fixed, names, {key: column[rows] for key, column in direct.items()})
        values[:, rows] = part if direct else part[:, None]
    return values


def _columns(setting: Setting, names: list[str], varied: Mapping[str, Array]) -> Array:
    if missing := {key for name in names for key in Result(setting, name).parameters()}:
        raise missing_values(tuple(sorted(missing)))
    if not names:
        return np.empty((0, *np.broadcast_shapes(*map(np.shape, varied.values()))))
    return evaluate_arrays(Result(setting, names[0]).own_setting.point, names, varied)
