"""The equations of folds, bifurcations and crossings, in which the parameter is unknown too.

Each is a simple root of its own equations, so Newton's method gives it to any number of digits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy

from theorykit.equations.averages import written_out
from theorykit.equations.bounded import WHOLE_LINE, BoundedSystem
from theorykit.equations.newton import NOISE, solve
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.symbols import symbol
from theorykit.numerics.arithmetic import Array, Floats

_STEPS = 20


class FloatRoot(NamedTuple):
    """A simple root of `system` in floats: a flat point, and the error of each entry."""

    system: BoundedSystem
    point: Array
    error: Array


def solved(system: BoundedSystem, guess: Array) -> FloatRoot | None:
    """The root close to a flat `guess`, if Newton's method goes straight to one."""
    with np.errstate(all="ignore"):
        point, error, found = solve(system.equations, guess[:, None], Floats(), steps=_STEPS)
    return FloatRoot(system, point[:, 0], error[:, 0]) if found[0] else None


def extended(
    curve: BoundedSystem, helpers: Sequence[sympy.Symbol], residuals: Sequence[sympy.Expr]
) -> BoundedSystem:
    """The unknowns of a curve, of which the parameter is the last, and `helpers`."""
    unknowns = (*curve.unknowns, *helpers)
    return BoundedSystem(
        unknowns, curve.parameters, tuple(residuals), (WHOLE_LINE,) * len(unknowns)
    )


def fold(curve: BoundedSystem, guess: Array, direction: Array, scale: Array) -> FloatRoot | None:
    """Where the Jacobian in the unknowns has a null vector, which is about `direction`."""
    count = len(curve.residuals)
    vector, helpers, start = _normalised("v", direction[:count], scale[:count])
    rates = _jacobian(curve)[:, :count] * vector
    system = extended(curve, helpers, [*curve.residuals, *rates])
    return solved(system, np.insert(guess, count + 1, start))


def branch_point(
    curve: BoundedSystem, guess: Array, jacobian: Array, scale: Array
) -> FloatRoot | None:
    """Where two curves cross: the Jacobian in the unknowns and the parameter loses a rank.

    Those are more equations than unknowns. Moore (1980) adds an unknown shift of the residuals
    along the left null vector, which comes out as 0 only if the curves do meet.
    """
    count, one = len(curve.residuals), symbol("one#")
    left, sizes, _ = np.linalg.svd(jacobian * scale)
    vector, helpers, start = _normalised("w", left[:, -1], np.ones(count))
    # An unknown that should be 1, unlike one that should be 0, has a relative error to judge by.
    shift = (one - 1) * sympy.Integer(2) ** int(np.frexp(sizes[-1])[1])
    shifted = sympy.Matrix(curve.residuals) + shift * vector
    system = extended(curve, [one, *helpers], [*shifted, *(vector.T * _jacobian(curve))])
    found = solved(system, np.insert(guess, count + 1, [1, *start]))
    meets = found is not None and abs(found.point[count + 1] - 1) <= NOISE * found.error[count + 1]
    return found if meets else None


def _jacobian(curve: BoundedSystem) -> sympy.Matrix:
    residuals = map(written_out, curve.residuals)
    return sympy.Matrix([[pointwise_derivative(f, x) for x in curve.unknowns] for f in residuals])


def _normalised(
    letter: str, direction: Array, scale: Array
) -> tuple[sympy.Matrix, list[sympy.Symbol], Array]:
    """A vector whose largest entry is 1, its other entries as unknowns, and starts for them."""
    pivot = int(np.argmax(abs(direction) / scale))
    helpers = [symbol(f"{letter}#{k}") for k in range(len(direction)) if k != pivot]
    vector = sympy.Matrix([*helpers[:pivot], 1, *helpers[pivot:]])
    return vector, helpers, np.delete(direction / direction[pivot], pivot)
