"""Random expressions, each built twice: for the pencil, and from sampled NumPy arrays."""

import random

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

import theorykit as tk
from tests.support import assert_close

SIZES = (1, 1.5, 2)
SPECTRA = ([1, 2], [-1, 0.5, 1, 2], [0, 1, 1, 1])
D, SAMPLES = 48, 8
SEEDS = st.integers(0, 2**32)


class Symbolic:
    gaussian, diagonal = staticmethod(tk.gaussian_matrix), staticmethod(tk.diagonal_matrix)

    def shifted_inverse(self, matrix, shift):
        return (matrix + shift).inv()


class Sampled:
    def __init__(self, rng):
        self.rng = rng

    def gaussian(self, rows, cols):
        return self.rng.standard_normal((int(rows * D), int(cols * D))) / np.sqrt(D)

    def diagonal(self, size, spectrum):
        return np.diag(np.repeat(spectrum, size * D // len(spectrum)))

    def shifted_inverse(self, matrix, shift):
        return np.linalg.inv(matrix + shift * np.eye(len(matrix)))


class Drawing:
    """The same seed gives the same expression, in the matrices of either `maker`."""

    def __init__(self, seed, maker):
        self.pick, self.maker, self.made = random.Random(seed).choice, maker, {}

    def leaf(self, kind, *arguments, copy):
        key = (kind, str(arguments), copy)
        if key not in self.made:
            self.made[key] = getattr(self.maker, kind)(*arguments)
        return self.made[key]

    def matrix(self, rows, cols, depth):
        pick, inner = self.pick, self.pick(SIZES)
        kind = pick(["sum", "product", "gram", "resolvent", "skew"] if depth else ["leaf"])
        if kind == "leaf":
            if rows == cols and pick([True, False, False]):
                return self.leaf("diagonal", rows, pick(SPECTRA), copy=0)
            if pick([True, False]):
                return self.leaf("gaussian", cols, rows, copy=pick([0, 0, 1])).T
            return self.leaf("gaussian", rows, cols, copy=pick([0, 0, 1]))
        if kind == "sum":
            return self.matrix(rows, cols, depth - 1) - pick([1, -0.5]) * self.matrix(rows, cols, 0)
        left = self.matrix(rows, rows if kind == "skew" else inner, depth - 1)
        if kind == "product":
            return left @ self.matrix(inner, cols, depth - 1)
        if kind == "gram":
            square = left @ left.T
        elif kind == "resolvent":
            square = self.maker.shifted_inverse(left @ left.T, pick([0.5, 2]))
        else:
            square = self.maker.shifted_inverse(left - left.T, pick([1, -2]))
        return square if rows == cols else square @ self.matrix(rows, cols, 0)

    def square(self, depth):
        size, inner = self.pick(SIZES), self.pick(SIZES)
        if self.pick([True, False]):
            return self.matrix(size, size, depth)
        factor = self.matrix(size, inner, depth - 1)
        return factor @ self.matrix(inner, inner, 1) @ factor.T


def limit_or_reject(expression):
    try:
        return tk.limit_trace(expression)
    except tk.InputError as error:
        assume("past the limit" not in str(error))
        raise


def assert_matches_samples(seed, depth):
    # A trace that is 0 by an unproved symmetry has no digits. These are algebraic, so none is −π.
    trace = limit_or_reject(Drawing(seed, Symbolic()).square(depth))
    limit = float((trace + "pi").evalf(20)) - np.pi
    maker = Sampled(np.random.default_rng(seed))
    matrices = [Drawing(seed, maker).square(depth) for _ in range(SAMPLES)]
    traces = [np.mean(np.diag(matrix)) for matrix in matrices]
    # The bias at finite d is a few times the typical singular value over d.
    bias = 3 * np.sqrt(np.mean(matrices[0] ** 2) * len(matrices[0])) / D
    assert abs(np.mean(traces) - limit) <= 5 * np.std(traces, ddof=1) / np.sqrt(SAMPLES) + bias


@given(SEEDS)
def test_traces_match_sampled_matrices(seed):
    assert_matches_samples(seed, depth=2)


def test_a_trace_that_is_zero_by_symmetry_is_exact():
    """FᵀF is even in x, since xᵀ − x is skew, and the middle factor is odd in (x, y)."""
    x, y = tk.gaussian_matrix(1, 1), tk.gaussian_matrix(1, 1)
    factor = (x.T - x - 2).inv()
    assert tk.limit_trace(factor @ (y.T - x) @ factor.T).expr == 0


@pytest.mark.slow
@given(SEEDS)
@example(4568619)  # Eight of its unknowns are 0 by a symmetry that pruning does not see.
@example(510417)  # Its trace is exactly −1.
def test_deeper_traces_match_sampled_matrices(seed):
    assert_matches_samples(seed, depth=3)


@pytest.mark.slow
@given(SEEDS)
def test_push_through_identity_to_40_digits(seed):
    """A (AᵀA + 1)⁻¹ Aᵀ + (A Aᵀ + 1)⁻¹ = I, and the two terms have different pencils."""
    drawing = Drawing(seed, Symbolic())
    a = drawing.matrix(1, drawing.pick(SIZES), 1)
    first, second = limit_or_reject(a @ (a.T @ a + 1).inv() @ a.T), (a @ a.T + 1).inv()
    assert_close(first.evalf(40), (1 - tk.limit_trace(second)).evalf(45), 40)
