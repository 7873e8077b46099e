"""Inverses of a batch of small matrices, in floats or at any precision.

The last axis of each array numbers the problems of the batch.
"""

from __future__ import annotations

import contextlib
import math

import numpy as np

from theorykit.numerics.arithmetic import Arithmetic, Array

_FEW_UNKNOWNS, _FEW_PROBLEMS, _LEAST_SCALE = 3, 4, 1e-150
# Up to this condition number, each correction by a float inverse gains at least so many bits.
_FLOAT_CONDITION, _BITS_A_CORRECTION = 1e6, 30


def times(matrix: Array, vector: Array) -> Array:
    """Each matrix times its vector."""
    return (matrix * vector).sum(axis=1)


def inverted(matrix: Array, sizes: Array, arithmetic: Arithmetic) -> tuple[Array, Array, int]:
    """The inverses, the signs of real determinants, and how often a solution must be corrected.

    The unknowns differ by many orders of magnitude, so pivots are compared at their `sizes`.
    """
    corrections = int(-arithmetic.log_eps / math.log(2) / _BITS_A_CORRECTION)
    # A correction takes n² precise products, and elimination takes n³.
    is_costly = arithmetic.ctx is not None and len(matrix) > 4 * (corrections + 1)
    if is_costly and (rough := _inverted_in_floats(matrix, sizes, arithmetic)):
        return *rough, corrections
    return *_inverted(matrix, sizes, arithmetic), 0


def _inverted_in_floats(
    matrix: Array, sizes: Array, arithmetic: Arithmetic
) -> tuple[Array, Array] | None:
    """A rough inverse of one matrix of precise numbers, if it is well conditioned."""
    if matrix.shape[2] != 1 or not sizes.all():
        return None
    scales = times(abs(matrix), sizes) + arithmetic.tiny
    scaled = (matrix * sizes / scales[:, None])[:, :, 0].astype(complex)
    scaled = scaled if scaled.imag.any() else scaled.real
    if not (np.isfinite(scaled).all() and np.linalg.cond(scaled) < _FLOAT_CONDITION):
        return None
    sign = 1.0 if np.iscomplexobj(scaled) else np.linalg.slogdet(scaled)[0]
    inverse = np.linalg.inv(scaled).astype(object)[:, :, None]
    return inverse * sizes[:, None] / scales, np.full(1, sign)


def _inverted(matrix: Array, sizes: Array, arithmetic: Arithmetic) -> tuple[Array, Array]:
    scales = times(abs(matrix), sizes + arithmetic.tiny) + arithmetic.tiny
    # LAPACK takes one matrix at a time, which is slower only for many small ones.
    is_few = (
        matrix.dtype != object and matrix.shape[2] <= _FEW_PROBLEMS and np.isfinite(matrix).all()
    )
    if is_few or (matrix.dtype != object and len(matrix) > _FEW_UNKNOWNS):
        scales = np.maximum(scales, abs(matrix).max(axis=1) * _LEAST_SCALE)
        stack = np.moveaxis(matrix / scales[:, None], 2, 0)
        with contextlib.suppress(np.linalg.LinAlgError):  # One singular matrix stops LAPACK.
            signs = np.ones(len(stack)) if np.iscomplexobj(stack) else np.linalg.slogdet(stack)[0]
            return np.moveaxis(np.linalg.inv(stack), 0, 2) / scales, signs
    return _gauss_jordan(matrix, scales, arithmetic)


def _gauss_jordan(matrix: Array, scales: Array, arithmetic: Arithmetic) -> tuple[Array, Array]:
    count, problems = len(matrix), np.arange(matrix.shape[2])
    identity = np.broadcast_to(np.eye(count, dtype=int)[:, :, None], matrix.shape)
    work = np.concatenate([matrix, identity], axis=1)
    orientation = np.ones(len(problems))
    for column in range(count):
        best = column + np.argmax(abs(work[column:, column]) / scales[column:], axis=0)
        pivot_row = work[best, :, problems].T
        work[best, :, problems], scales[best, problems] = work[column].T, scales[column]
        pivot = pivot_row[column]
        is_negative = abs(pivot + abs(pivot)) < abs(pivot)
        orientation[is_negative != (best != column)] *= -1
        work[column] = pivot_row * arithmetic.reciprocal(pivot)
        # Zeros are skipped, since at high precision they cost as much as other numbers.
        rows, columns = ((part != 0).any(axis=1) for part in (work[:, column], work[column]))
        rows[column] = False
        work[np.ix_(rows, columns)] -= work[rows, column][:, None] * work[column, columns]
    return work[:, count:], orientation
