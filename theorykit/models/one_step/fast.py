"""The fast path of the paper's models: cancellation-free formulas with exact limits."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import sympy

from theorykit.gaussian.activation import Activation
from theorykit.modeling import sweeping
from theorykit.modeling.model import Model
from theorykit.models.one_step.evaluation.arrays import Array, evaluate_arrays
from theorykit.models.one_step.result import FastResult
from theorykit.models.one_step.setting import Setting
from theorykit.numerics.evaluate import missing_values
from theorykit.quantity.core import Quantity
from theorykit.reading.numbers import exact


class FastModel(Model):
    """A model whose results come from the `Theory` of its `_setting_type`, not from its methods."""

    _setting_type: ClassVar[type[Setting]]

    @functools.cached_property
    def _setting(self) -> Setting:
        functions = {k: x for k, x in self._values.items() if isinstance(x, Activation)}
        numbers = {k: x for k, x in self._values.items() if isinstance(x, sympy.Expr)}
        return self._setting_type(functions, numbers)

    def _check_values(self) -> None:
        self._setting  # noqa: B018  It refuses limits that do not commute.

    def _quantity(self, name: str) -> Quantity:
        return Quantity(FastResult(self._setting, self._results[name].label))

    def _columns(self, names: Sequence[str], points: Mapping[str, Array]) -> dict[str, Array]:
        formulas = [name for name in names if hasattr(self._setting.theory, name)]
        if len(formulas) < len(names):
            sweeping.require_few(len(next(iter(points.values()))))
        found = dict(zip(formulas, self._formula_columns(formulas, points), strict=True))
        return {
            name: found[name] if name in found else sweeping.one_by_one(self, name, points)
            for name in names
        }

    def _formula_columns(self, names: list[str], points: Mapping[str, Array]) -> Array:
        """A parameter goes in as an array. A name inside an expression or an activation goes in
        one exact value at a time, so that no digit is lost before the formulas see it."""
        setting = self._setting
        direct = {key: column for key, column in points.items() if key not in setting.names}
        for key, value in setting.values.items():
            if value.is_Symbol and value.name in points and key not in direct:
                self._parameters[key]._require(points[value.name])
                direct[key] = points[value.name]
        rest = setting.replaced(dict.fromkeys(direct, 1))
        inner = [key for key in points if key in rest.names]
        if not inner:
            return self._at_arrays(rest, names, direct)
        distinct, which = np.unique([points[key] for key in inner], axis=1, return_inverse=True)
        sweeping.require_few(distinct.shape[1])
        values = np.empty((len(names), which.size))
        for index, point in enumerate(distinct.T.tolist()):
            rows = which.ravel() == index
            fixed = rest.substituted({k: exact(x, k) for k, x in zip(inner, point, strict=True)})
            part = self._at_arrays(fixed, names, {key: x[rows] for key, x in direct.items()})
            values[:, rows] = part if direct else part[:, None]
        return values

    def _at_arrays(self, setting: Setting, names: list[str], varied: Mapping[str, Array]) -> Array:
        results = [FastResult(setting, self._results[name].label) for name in names]
        if missing := {key for result in results for key in result.parameters()}:
            raise missing_values(tuple(sorted(missing)))
        if not names:
            return np.empty((0, *np.broadcast_shapes(*map(np.shape, varied.values()))))
        return evaluate_arrays(results[0].own_setting.point, names, varied)
