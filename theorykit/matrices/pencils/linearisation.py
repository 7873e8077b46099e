"""The linear pencil of a matrix expression: a block matrix Q with the expression in Q⁻¹.

Row i of Q v = b defines a vector v_i from others. For a factor A the row is v_i = A v_j, and for
an inverse it is A v_i = v_j. Factors that act on the same vector share one block.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import sympy

from theorykit import limits
from theorykit.matrices.pencils.blocks import TooLargeError
from theorykit.matrices.pencils.modular import is_symmetric
from theorykit.matrices.terms import Term, entry, shift_of, transpose

Position = tuple[int, int]
Entries = dict[Position, sympy.Expr]
# A random matrix, and whether it is transposed.
Oriented = tuple[Term, bool]


class _Factor(NamedTuple):
    """A random matrix, a sum or an `inverted` term; or the entry of a diagonal `term`."""

    term: Term | sympy.Expr
    rows: sympy.Expr
    transposed: bool = False
    inverted: bool = False


class Inverse(NamedTuple):
    """The `blocks` that invert `term`. With a ridge, Q⁻¹ holds its resolvent at `probe`."""

    term: Term
    blocks: range
    probe: Position


class Pencil:
    """Q = F + Σ X ⊗ random[X, False] + Xᵀ ⊗ random[X, True], with the term at Q⁻¹[target].

    For Gaussian A and B, E[A M B] is `covariances[A, B]` times Tr M/d.

    F is `fixed`, plus `ridges` that are 0 in the end. An imaginary ridge keeps a symmetric matrix
    invertible. Any other matrix A is inverted inside [[ridge, A], [Aᵀ, ridge]], and the blocks of
    its mirror image Aᵀ get a `side` of their own: without the ridge, nothing joins two sides.
    """

    def __init__(self, term: Term, variables: Mapping[Term, sympy.Symbol]) -> None:
        self.sizes: list[sympy.Expr] = []
        self.sides: list[int] = []
        self.fixed: Entries = defaultdict(int)
        self.random: dict[Oriented, Entries] = defaultdict(lambda: defaultdict(int))
        self.ridges: dict[Position, Term] = {}
        self.inverted: dict[int, Term] = {}
        self._variables, self._most = variables, limits.PENCIL_SIZE
        self._blocks: dict[tuple[_Factor, int], int] = {}
        self._copies: dict[int, Inverse] = {}

        self._ends = {term.shape[0]: (end := self._new_block(term.shape[0], side=0))}
        coefficient, factors = self._factors(term, transposed=False)
        if coefficient == 1:
            self.target = self._before(factors, end), end
        else:
            self.target = self._new_block(term.shape[0], side=0), end
            self._connect(term, False, *self.target, sympy.S.One)
        self.size = self.sides.count(0)
        self.inverses = self._each_inverse_alone(term)
        pairs = itertools.product(self.random, repeat=2)
        self.covariances = {pair: c for pair in pairs if (c := _covariance(*pair)) != 0}
        self.shifts = {inverse.term: shift_of(inverse.term) for inverse in self.inverses}
        self.longer_sides = {x: sympy.Max(*x.shape) for x in term.leaves("haar")}

    def _each_inverse_alone(self, term: Term) -> list[Inverse]:
        """A copy of each inverse that lies inside no other, the inner ones first."""
        self._most = limits.PENCIL_SIZE * limits.FORMULA_NESTING
        typed = [part.operands[0] for part in term.parts() if part.is_inverse]
        inverses: dict[Term, Inverse] = {}
        while waiting := [x for x in (*typed, *self.inverted.values()) if x not in inverses]:
            size = waiting[0].shape[0]
            if size not in self._ends:
                self._ends[size] = self._new_block(size, side=0)
            block = self._before([_Factor(waiting[0], size, inverted=True)], self._ends[size])
            inverses[waiting[0]] = self._copies[block]
        return sorted(inverses.values(), key=lambda inverse: len(inverse.blocks))

    def _new_block(self, size: sympy.Expr, side: int, *, diagonal: int = 1) -> int:
        block = len(self.sizes)
        if block >= self._most:
            raise _too_many_blocks()
        self.sizes.append(size)
        self.sides.append(side)
        self.fixed[block, block] = sympy.Integer(diagonal)
        return block

    def _factors(self, term: Term, transposed: bool) -> tuple[sympy.Expr, list[_Factor]]:
        """`term` or its transpose, as a scalar and a product."""
        if not term.shape:
            return term.detail, []
        rows = term.shape[transposed]
        if not term.is_random:
            return sympy.S.One, [_Factor(entry(term, self._variables), rows)]
        if term.kind == "transpose":
            return self._factors(term.operands[0], not transposed)
        if term.kind == "power" and term.detail < 0:
            base = term.operands[0]
            base = transpose(base) if transposed and not is_symmetric(base) else base
            return sympy.S.One, [_Factor(base, rows, inverted=True)] * -int(term.detail)
        if term.kind not in ("product", "power"):
            return sympy.S.One, [_Factor(term, rows, transposed and term.kind != "wigner")]
        parts = term.operands * (int(term.detail) if term.kind == "power" else 1)
        coefficient, factors = sympy.S.One, list[_Factor]()
        for part in reversed(parts) if transposed else parts:
            scalar, own = self._factors(part, transposed)
            coefficient *= scalar
            while factors and own and _cancel(factors[-1], own[0]):
                del factors[-1], own[0]
            if factors and own and not any(isinstance(x.term, Term) for x in (factors[-1], own[0])):
                own[0] = own[0]._replace(term=factors.pop().term * own[0].term)  # type: ignore[operator]
            factors += own
            if len(factors) > self._most:
                raise _too_many_blocks()
        return coefficient, factors

    def _before(self, factors: list[_Factor], block: int) -> int:
        """The block that holds this product times the vector of `block`."""
        for factor in reversed(factors):
            key = factor, block
            if key not in self._blocks and factor.inverted:
                self._blocks[key] = self._invert(factor.term, block)
            elif key not in self._blocks:
                self._blocks[key] = self._new_block(factor.rows, self.sides[block])
                self._join(factor, self._blocks[key], block, sympy.S.One)
            block = self._blocks[key]
        return block

    def _connect(
        self, term: Term, transposed: bool, row: int, column: int, weight: sympy.Expr
    ) -> None:
        """Add weight × term × v[column] to the right side of the equation of `row`."""
        coefficient, factors = self._factors(term, transposed)
        if not factors:
            self.fixed[row, column] -= weight * coefficient
        elif coefficient != 0:
            self._join(factors[0], row, self._before(factors[1:], column), weight * coefficient)

    def _join(self, factor: _Factor, row: int, column: int, weight: sympy.Expr) -> None:
        if factor.inverted:
            self.fixed[row, self._before([factor], column)] -= weight
        elif not isinstance(factor.term, Term):
            self.fixed[row, column] -= weight * factor.term
        else:
            if factor.term.kind != "sum":  # An "equivalent" is its own noise plus its operand.
                self.random[factor.term, factor.transposed][row, column] -= weight
            for part in factor.term.operands:
                self._connect(part, factor.transposed, row, column, weight)

    def _invert(self, term: Term, column: int) -> int:
        block = mirror = self._new_block(term.shape[0], self.sides[column], diagonal=0)
        self.fixed[block, column] -= 1
        self._connect(term, False, block, block, -sympy.S.One)
        if not is_symmetric(term):
            mirror = self._new_block(term.shape[0], side=len(self.sizes), diagonal=0)
            self._connect(term, True, mirror, mirror, -sympy.S.One)
        self.ridges[block, mirror] = self.ridges[mirror, block] = self.inverted[block] = term
        self._copies[block] = Inverse(term, range(block, len(self.sizes)), (block, mirror))
        return block


def _cancel(left: _Factor, right: _Factor) -> bool:
    """Whether they are a Haar matrix with orthonormal rows, and its transpose."""
    if not (isinstance(left.term, Term) and left.term.kind == "haar") or left.inverted:
        return False
    is_mirrored = right == left._replace(rows=right.rows, transposed=not left.transposed)
    return is_mirrored and bool((right.rows - left.rows).is_nonnegative)


def _covariance(left: Oriented, right: Oriented) -> sympy.Expr:
    (a, is_a_transposed), (b, is_b_transposed) = left, right
    is_mirrored = is_a_transposed != is_b_transposed
    if a.kind == b.kind == "equivalent":
        return a.detail[1][b.detail[0]][not is_mirrored]
    return sympy.Integer(a == b and (a.kind == "wigner" or (a.kind == "gaussian" and is_mirrored)))


def _too_many_blocks() -> TooLargeError:
    return TooLargeError(
        f"The linear pencil of this expression is past the limit of {limits.PENCIL_SIZE} "
        "blocks. Split a sum into separate traces, or get powers of inverses by diff()."
    )
