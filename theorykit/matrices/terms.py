"""Matrix expressions as trees, as they were typed. Each is checked when it is built."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import sympy

from theorykit import limits
from theorykit.equations import averages
from theorykit.equations.averages import Requirement
from theorykit.errors import InputError, UnresolvedZeroError
from theorykit.formulas import guards
from theorykit.formulas.symbols import substitute
from theorykit.matrices.writing import described, text
from theorykit.numerics.evaluate import evalf, sign_of

Shape = tuple[sympy.Expr, sympy.Expr]


class Tag(NamedTuple):
    """What makes a matrix itself: its place in the order of creation, and a unique token."""

    serial: int
    token: str
    name: str | None


class Term(NamedTuple):
    """A "gaussian", "diagonal", "scalar", "transpose", "sum", "product" or "power".

    `detail` is a diagonal's (value, share) pairs, a scalar's value or a power's exponent. A scalar
    has no `shape`. `length` counts the matrices and scalars in it once powers are written out.
    """

    kind: str
    shape: Shape
    operands: tuple[Term, ...] = ()
    detail: sympy.Basic = sympy.S.Zero
    tag: Tag | None = None
    is_random: bool = False
    length: int = 1
    depth: int = 0

    def parts(self) -> Iterator[Term]:
        """It and all that it is made of, the inner ones first."""
        for operand in self.operands:
            yield from operand.parts()
        yield self

    def leaves(self, kind: str) -> list[Term]:
        """The distinct Gaussian or diagonal matrices in it, in the order of their creation."""
        found = {part.tag: part for part in self.parts() if part.tag and part.kind == kind}
        return [found[tag] for tag in sorted(found, key=lambda tag: tag[:2])]

    def numbers(self) -> sympy.Tuple:
        """Every size, scalar and spectrum in it."""
        return sympy.Tuple(*{x for part in self.parts() for x in (*part.shape, part.detail)})

    def requirements(self) -> list[Requirement]:
        """What its parameters must meet."""
        sizes = dict.fromkeys(size for part in self.parts() for size in part.shape)
        rules = [Requirement(x, f"The size {x}", strict=True) for x in sizes if x.free_symbols]
        spectra = (leaf.detail for leaf in self.leaves("diagonal"))
        return rules + [rule for pairs in spectra for rule in averages.share_requirements(pairs)]


def gaussian(rows: sympy.Expr, cols: sympy.Expr, tag: Tag | None) -> Term:
    return Term("gaussian", (_size(rows, "rows"), _size(cols, "cols")), tag=tag, is_random=True)


def diagonal(size: sympy.Expr, pairs: sympy.Tuple, tag: Tag | None) -> Term:
    return Term("diagonal", (_size(size, "size"),) * 2, detail=pairs, tag=tag)


def scalar(value: sympy.Expr) -> Term:
    return Term("scalar", (), detail=_real(value, "A scalar"))  # type: ignore[arg-type]


def transpose(term: Term) -> Term:
    if term.kind == "transpose":
        return term.operands[0]
    return _joined("transpose", term.shape[::-1], [term]) if term.is_random else term


def add(left: Term, right: Term) -> Term:
    shape = left.shape or right.shape
    if left.shape and right.shape and not _fit(left.shape, right.shape):
        raise InputError(
            "The shapes do not fit in a sum: {} but {}.".format(*described(left, right))
        )
    if not (left.shape and right.shape):
        require_square(left if left.shape else right, "A scalar stands for c I, so adding one")
    return _joined("sum", shape, _flattened("sum", left, right))


def multiply(left: Term, right: Term) -> Term:
    if left.shape and right.shape and not _fit(left.shape[1:], right.shape[:1]):
        shapes = "{} but {}".format(*described(left, right))
        raise InputError(f"The shapes do not fit in a product: {shapes}. Is a .T missing?")
    shape = (left.shape or right.shape)[0], (right.shape or left.shape)[1]
    return _joined("product", shape, _flattened("product", left, right))


def power(base: Term, exponent: sympy.Expr) -> Term:
    require_square(base, "An inverse" if exponent == -1 else "A power")
    if not (exponent.is_Integer or (exponent.is_Rational and not base.is_random)):
        raise InputError(
            f"The exponent of {text(base)} must be a whole number, not {exponent}. "
            "Only diagonal matrices take fractions."
        )
    limits.whole_number(int(abs(exponent)), "The exponent", most=limits.EXPONENT)
    if not base.is_random and not (exponent.is_Integer and exponent >= 0):
        _check_diagonal_power(base, exponent)
    copies = max(1, int(abs(exponent))) if base.is_random else 1
    return _joined("power", base.shape, [base], copies)._replace(detail=exponent)


def require_square(term: Term, what: str) -> None:
    if not _fit(term.shape[:1], term.shape[1:]):
        raise InputError(f"{what} needs a square matrix, but {described(term)[0]}.")


def with_values(term: Term, values: Mapping[str, sympy.Expr]) -> Term:
    """`term` built again, and so checked again, with values for some of its names."""

    def put(expr: sympy.Expr) -> sympy.Expr:
        return guards.substituted(expr, values)

    def size(index: int) -> sympy.Expr:
        return _size(put(term.shape[index]), f"The size {term.shape[index]}")

    parts = [with_values(operand, values) for operand in term.operands]
    match term.kind:
        case "gaussian":
            return gaussian(size(0), size(1), term.tag)
        case "diagonal":
            pairs = substitute(term.detail, values)
            return diagonal(size(0), averages.weighted(pairs, "spectrum"), term.tag)
        case "scalar":
            return scalar(_real(put(term.detail), f"The scalar {term.detail}"))
        case "transpose":
            return transpose(*parts)
        case "power":
            return power(parts[0], term.detail)
    return functools.reduce(add if term.kind == "sum" else multiply, parts)


def entry(term: Term, variables: Mapping[Term, sympy.Symbol]) -> sympy.Expr:
    """A diagonal entry of a term that is not random, given those of its diagonal matrices."""
    parts = [entry(operand, variables) for operand in term.operands]
    if term.kind == "power":
        return parts[0] ** term.detail
    if parts:
        return sympy.Add(*parts) if term.kind == "sum" else sympy.Mul(*parts)
    return variables[term] if term.kind == "diagonal" else term.detail


def joint_spectrum(diagonals: Sequence[Term]) -> sympy.Tuple:
    """The (values, share) pairs of diagonal matrices of one size, whose entries are in order."""
    spectra = [leaf.detail for leaf in diagonals]
    shares = [[share for _, share in pairs] for pairs in spectra]
    if all(own == shares[0] for own in shares):
        points = zip(*([value for value, _ in pairs] for pairs in spectra), strict=True)
        return averages.merged(zip(points, shares[0], strict=True))
    if not all(share.is_number for own in shares for share in own):
        raise InputError(
            "Diagonal matrices of one size with names for shares must have the same list of shares."
        )
    ends = [list(itertools.accumulate(own)) for own in shares]
    positions, pairs, reached = [0] * len(spectra), [], sympy.S.Zero
    for end in sorted(set(itertools.chain(*ends))):
        values = tuple(own[at][0] for own, at in zip(spectra, positions, strict=True))
        pairs.append((values, end - reached))
        positions = [at + (own[at] == end) for own, at in zip(ends, positions, strict=True)]
        reached = end
    return averages.merged(pairs)


def diagonal_entries(term: Term) -> Iterator[tuple[sympy.Expr, sympy.Expr]]:
    """The (value, share) pairs of a term that is not random."""
    variables = {leaf: sympy.Dummy() for leaf in term.leaves("diagonal")}
    general = entry(term, variables)
    for values, share in joint_spectrum(list(variables)):
        yield general.xreplace(dict(zip(variables.values(), values, strict=True))), share


def _check_diagonal_power(base: Term, exponent: sympy.Rational) -> None:
    for value, _ in diagonal_entries(base):
        sign = 1 if value.free_symbols else _sign(value)
        if sign == 0 and exponent < 0:
            raise InputError(f"{text(base)} has no inverse: 0 is an eigenvalue. Add a ridge.")
        if sign < 0 and not exponent.is_Integer:
            raise InputError(f"{text(base)} has the eigenvalue {value}, so it has no real root.")


def _sign(number: sympy.Expr) -> int:
    try:
        return sign_of(number)
    except UnresolvedZeroError:
        return 0


def _real(value: sympy.Expr, what: str) -> sympy.Expr:
    is_finite = not value.has(sympy.nan, sympy.zoo) and value not in (sympy.oo, -sympy.oo)
    if not is_finite or (value.is_number and not evalf(value, 2).is_extended_real):
        raise InputError(f"{what} must be finite and real, but is {value}.")
    return value


def _size(size: sympy.Expr, what: str) -> sympy.Expr:
    Requirement(_real(size, what), what, strict=True).check(size)
    return size


def _fit(left: Sequence[sympy.Expr], right: Sequence[sympy.Expr]) -> bool:
    return all(a == b for a, b in zip(left, right, strict=True))


def _flattened(kind: str, *terms: Term) -> list[Term]:
    return [part for term in terms for part in (term.operands if term.kind == kind else [term])]


def _joined(kind: str, shape: Shape, operands: list[Term], copies: int = 1) -> Term:
    length = copies * sum(operand.length for operand in operands)
    depth = 1 + max(operand.depth for operand in operands)
    if length > limits.MATRIX_FACTORS or depth > limits.FORMULA_NESTING:
        raise InputError(
            f"The matrix expression is past the limit of {limits.MATRIX_FACTORS:,} factors, with "
            f"powers written out, or of {limits.FORMULA_NESTING} levels of nesting."
        )
    is_random = any(operand.is_random for operand in operands)
    return Term(kind, shape, tuple(operands), is_random=is_random, length=length, depth=depth)
