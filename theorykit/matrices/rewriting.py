"""Identities that bring a matrix expression into the forms that a pencil can take."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import sympy

from theorykit.errors import InputError
from theorykit.matrices import terms, writing
from theorykit.matrices.pencils.modular import commute, is_symmetric
from theorykit.matrices.terms import VARIABLE, Term, inverse, product, scalar, transpose

MOST_FUNCTIONS, MOST_WORDS = 2, 64
# A rational function up to this degree is written out, and so keeps its exact equations.
_LOW_DEGREE = 12
# Inside these the expression is not linear, so sums cannot be taken out of them.
_NONLINEAR = {"power": "an inverse", "pinv": "a pseudo-inverse", "function": "a function"}


def require_only_shifts_complex(term: Term) -> None:
    """Only for a symmetric H is it known that H + z has an inverse, off the real line."""
    for part in term.parts():
        if part.is_inverse or (part.is_random and part.kind in ("pinv", "function", "features")):
            (inner,) = part.operands
            may_shift = part.is_inverse and inner.numbers().has(sympy.I) and is_symmetric(inner)
            for value in complex_scalars(inner, but_the_shift=may_shift):
                raise InputError(
                    f"The scalar {value} in {writing.text(part)} is not real. Inside an inverse a "
                    "complex number can only be added, to a real symmetric matrix."
                )


def complex_scalars(term: Term, *, but_the_shift: bool = False) -> Iterator[sympy.Expr]:
    """The scalars in `term` that are not real."""
    if term.kind == "scalar" and not but_the_shift and terms.is_complex(term.detail):
        yield term.detail
    is_scaled = term.kind == "product" and sum(bool(part.shape) for part in term.operands) == 1
    for part in term.operands:
        is_added = term.kind in ("sum", "transpose") or (is_scaled and bool(part.shape))
        yield from complex_scalars(part, but_the_shift=but_the_shift and is_added)


def with_haar_inverses_split(term: Term) -> Term:
    """(O A Oᵀ)⁻¹ as O A⁻¹ Oᵀ. Without a shift the equations of the first form are singular."""

    def inverted(part: Term) -> Term:
        if part.kind == "haar":
            return transpose(part)
        if not part.has("haar"):
            return inverse(part)
        if part.kind == "transpose":
            return transpose(inverted(part.operands[0]))
        if part.kind == "power":
            return terms.power(inverted(part.operands[0]), part.detail)
        nonzero = [x for x in part.operands if x.shape or x.detail != 0]
        if part.kind == "sum" and len(nonzero) == 1:
            return inverted(nonzero[0])
        if part.kind != "product" or len(nonzero) < len(part.operands):
            return inverse(part)
        factor, matrices = _scalar_and_matrices(part)
        if len(runs := _square_runs(matrices)) == 1 and len(matrices) > 1:
            return inverse(part)
        return product(*map(inverted, reversed(runs)), scalar(1 / factor))

    def rule(part: Term) -> Term:
        if part.is_inverse and part.has("haar"):
            once = inverted(part.operands[0])
            return once if part.detail == -1 else terms.power(once, -part.detail)
        return part

    return terms.rewritten(term, rule) if term.has("haar") else term


def _scalar_and_matrices(term: Term) -> tuple[sympy.Expr, list[Term]]:
    factors = term.operands if term.kind == "product" else (term,)
    return sympy.Mul(*(x.detail for x in factors if not x.shape)), [x for x in factors if x.shape]


def _square_runs(matrices: Sequence[Term]) -> list[Term]:
    ends = [k + 1 for k, x in enumerate(matrices) if x.shape[1] == matrices[0].shape[0]]
    return [product(*matrices[start:end]) for start, end in zip([0, *ends], ends, strict=False)]


def pinv_by_inverses(
    base: Term, has_inverse: Callable[[Term], bool], size: Callable[[sympy.Expr], float]
) -> Term | None:
    """A⁺ through ordinary inverses, if A or its factors on each side of a waist have full rank."""

    def of_full_rank(a: Term) -> Term | None:
        rows, cols = a.shape
        if rows == cols:
            return inverse(a) if has_inverse(a) else None
        if size(rows) < size(cols):
            mirrored = of_full_rank(transpose(a))
            return mirrored and transpose(mirrored)
        gram = product(transpose(a), a)
        return product(inverse(gram), transpose(a)) if has_inverse(gram) else None

    if base.kind == "transpose":
        mirrored = pinv_by_inverses(base.operands[0], has_inverse, size)
        return mirrored and transpose(mirrored)
    factor, matrices = _scalar_and_matrices(base)
    waist = min(range(len(matrices)), key=lambda k: size(matrices[k].shape[1]))
    if factor == 0 or size(matrices[waist].shape[1]) >= min(map(size, base.shape)):
        return of_full_rank(base)
    left = of_full_rank(product(*matrices[: waist + 1]))
    right = left and of_full_rank(product(*matrices[waist + 1 :]))
    return right and left and product(right, left, scalar(1 / factor))


def without_full_projections(term: Term, has_inverse: Callable[[Term], bool]) -> Term:
    """I for A⁺ A or A A⁺ where A has that rank, so that I − A⁺ A is seen to be exactly 0."""

    def rule(part: Term) -> Term:
        factor, matrices = _scalar_and_matrices(part)
        for at, x in enumerate(matrices) if part.kind == "product" else ():
            if x.kind == "pinv":
                (a,) = x.operands
                scale, own = _scalar_and_matrices(a)
                left, right = matrices[:at], matrices[at + 1 :]
                if right[: len(own)] == own and _is_onto(transpose(a), has_inverse):
                    right, a = right[len(own) :], transpose(a)
                elif left[-len(own) :] == own and _is_onto(a, has_inverse):
                    left = left[: -len(own)]
                else:
                    continue
                identity = terms.power(product(a, transpose(a)), sympy.S.Zero)
                return rule(product(*left, identity, *right, scalar(factor / scale)))
        return part

    return terms.rewritten(term, rule)


def with_diagonals_cancelled(term: Term, has_inverse: Callable[[Term], bool]) -> Term:
    """D (M D)⁻¹ as M⁻¹, A D (A D)⁺ as A A⁺, and their mirror images, if D has no entry 0.

    A density of D that reaches 0 leaves these inverses without a bound, but not the products.
    If D also has entries 0, only their places matter to the projection A D (A D)⁺.
    """

    def rule(part: Term) -> Term:
        factor, matrices = _spread(part) if part.kind == "product" else (1, [])
        for (at, x), step in itertools.product(enumerate(matrices), (1, -1)):
            if not (x.kind == "pinv" or (x.is_inverse and x.detail == -1)):
                continue
            # With the step −1 all lists run backwards, which gives the mirror image.
            scale, own = _spread(x.operands[0])
            own = own[::step]
            left, right = (side[::step] for side in (matrices[:at], matrices[at + 1 :])[::step])
            if scale == 0 or len(own) < 2 or not terms.has_density(x):
                continue
            is_projection = x.kind == "pinv" and left[-len(own) :] == own
            mask = is_projection and terms.without_densities(own[-1])
            if mask and not terms.is_nonsingular_diagonal(mask):
                masked = terms.pinv(product(*[*own[:-1], mask][::step]))
                return rule(
                    product(*[*left[:-1], mask, masked, *right][::step], scalar(factor / scale))
                )
            if x.kind == "pinv":
                last = own[-1] if step == 1 else transpose(own[-1])
                cancels = is_projection and _is_onto(last, has_inverse)
            else:
                cancels = left[-1:] == own[-1:] and terms.is_nonsingular_diagonal(own[-1])
            if cancels:
                shorter = terms.rebuilt(x, [product(*own[:-1][::step])])
                return rule(product(*[*left[:-1], shorter, *right][::step], scalar(factor / scale)))
        return part

    return terms.rewritten(term, rule) if terms.has_density(term) else term


def _is_onto(a: Term, has_inverse: Callable[[Term], bool]) -> bool:
    """Whether its rows are known to be independent."""
    if not a.is_random:
        return terms.is_nonsingular_diagonal(a)
    return has_inverse(a if a.shape[0] == a.shape[1] else product(a, transpose(a)))


def _spread(term: Term) -> tuple[sympy.Expr, list[Term]]:
    """`_scalar_and_matrices`, with the transposes of products written out."""
    if term.kind == "transpose":
        factor, matrices = _spread(term.operands[0])
        return factor, [transpose(x) for x in reversed(matrices)]
    if term.kind != "product":
        return _scalar_and_matrices(term)
    factors, runs = zip(*map(_spread, term.operands), strict=True)
    return sympy.Mul(*factors), [x for run in runs for x in run]


def pinv_by_ridge(base: Term, ridge: sympy.Symbol) -> Term:
    """What tends to A⁺ as the ridge falls to 0."""
    if base.shape[0] == base.shape[1] and is_symmetric(base):
        resolvent = inverse(terms.add(base, scalar(ridge)))
        return product(resolvent, base, resolvent)
    return product(
        inverse(terms.add(product(transpose(base), base), scalar(ridge))), transpose(base)
    )


def pinv_as_function(base: Term) -> Term:
    """A⁺ as a function of A, or as one of AᵀA times Aᵀ."""
    if base.shape[0] == base.shape[1] and is_symmetric(base):
        return terms.function(terms.PSEUDO_INVERSE, base)
    if base.kind == "transpose":
        return transpose(pinv_as_function(base.operands[0]))
    gram = product(transpose(base), base)
    return product(terms.function(terms.PSEUDO_INVERSE, gram), transpose(base))


def with_rational_functions_written_out(term: Term) -> Term:
    """Each function that is rational, and of low degree, as sums, products and inverses."""

    def rule(part: Term) -> Term:
        if part.kind != "function" or not part.is_random:
            return part
        formula, (base,) = part.detail(VARIABLE), part.operands
        if _degree(formula) > _LOW_DEGREE:
            return part
        if sympy.gcd(*sympy.fraction(sympy.together(formula))).has(VARIABLE):
            formula = sympy.cancel(formula)
        written = _written_out(formula, base)
        return written if written.shape else terms.add(product(scalar(sympy.S.Zero), base), written)

    return terms.rewritten(term, rule)


def _degree(formula: sympy.Expr) -> float:
    """How often VARIABLE occurs with powers written out; infinite unless it is rational."""
    if not formula.has(VARIABLE):
        return 0
    if formula.is_Pow and formula.exp.is_Integer:
        return _degree(formula.base) * abs(int(formula.exp))
    if formula.is_Add or formula.is_Mul:
        return sum(map(_degree, formula.args))
    return 1 if formula == VARIABLE else float("inf")


def _written_out(formula: sympy.Expr, base: Term) -> Term:
    if not formula.has(VARIABLE):
        return scalar(formula)
    if formula.is_Pow:
        return terms.power(_written_out(formula.base, base), formula.exp)
    parts = [_written_out(x, base) for x in sorted(formula.args, key=lambda x: not x.has(VARIABLE))]
    return (
        functools.reduce(terms.add if formula.is_Add else terms.multiply, parts) if parts else base
    )


def as_function(term: Term) -> tuple[sympy.Expr, Term]:
    """A formula in VARIABLE, and the innermost matrix of which `term` is that function."""
    if not term.is_random or term.shape[0] != term.shape[1]:
        return VARIABLE, term
    if term.kind in ("function", "power"):
        inner, base = as_function(term.operands[0])
        return (term.detail(inner) if term.kind == "function" else inner**term.detail), base
    if term.kind == "transpose" and is_symmetric(term.operands[0]):
        return as_function(term.operands[0])
    if term.kind not in ("sum", "product"):
        return VARIABLE, term
    join = sympy.Add if term.kind == "sum" else sympy.Mul
    scalars = join(*(part.detail for part in term.operands if not part.shape))
    matrices = [part for part in term.operands if part.shape]
    formulas, bases = zip(*map(as_function, matrices), strict=True)
    if len(set(bases)) == 1 and bases[0].is_random:
        return join(scalars, *formulas), bases[0]
    together = terms.add if term.kind == "sum" else terms.multiply
    return join(scalars, VARIABLE), functools.reduce(together, matrices)


def with_functions_collected(term: Term, *, from_power: float = float("inf")) -> Term:
    """Each largest part that is a function of one symmetric matrix as a single function.

    A part counts only if it holds a function already, or a power of at least `from_power`.
    """
    powers = (abs(x.detail) for x in term.parts() if x.kind == "power" and x.is_random)
    if not (term.has("function") or max(powers, default=0) >= from_power):
        return term
    collected = functools.partial(with_functions_collected, from_power=from_power)
    formula, base = as_function(term)
    if base != term and not base.has("function") and is_symmetric(base):
        return terms.function(formula, base)
    return terms.rebuilt(term, [collected(operand) for operand in term.operands])


def with_roots_joined(term: Term) -> Term:
    """A matrix with the same eigenvalues, in which functions that meet are multiplied together.

    So the two roots in X S^½ (X S^½)ᵀ, in S^½ B S^½ and in (S^½ B S^½ + c)⁻¹ become powers of S.
    """

    def rule(part: Term) -> Term:
        if not part.has("function"):
            return part
        if part.kind == "transpose" and (inner := part.operands[0]).kind == "product":
            return product(*map(transpose, reversed(inner.operands)))
        if part.is_inverse and (outside := _roots_taken_out(part.operands[0])):
            return _joined_product([outside] * -int(part.detail))
        return _joined_product([part]) if part.kind == "product" else part

    joined = terms.rewritten(term, rule)
    factor, (first, *others) = _scalar_and_matrices(joined)
    if others and first.kind == "function":
        joined = _joined_product([*others, first, scalar(factor)])
    return with_rational_functions_written_out(joined)


def with_inverses_cancelled(term: Term) -> Term:
    """A matrix with the same eigenvalues: a product is turned round so that B and B⁻¹ cancel.

    So P Q P becomes Q P for a projection P = X (XᵀX)⁻¹ Xᵀ, which has far shorter equations.
    """
    if term.kind == "sum" and sum(bool(x.shape) for x in term.operands) == 1:
        return terms.rebuilt(term, [with_inverses_cancelled(x) for x in term.operands])
    factor, matrices = _spread(term)
    starts = (k for k, x in enumerate(matrices) if x.shape[0] == term.shape[0])
    turned = (_cancelled(factor, [*matrices[k:], *matrices[:k]]) for k in starts)
    factor, shortest = min(turned, key=lambda x: len(x[1]), default=(factor, matrices))
    if len(shortest) == len(matrices) or not any(x.is_random for x in shortest):
        return term
    return product(*shortest, scalar(factor))


def _cancelled(factor: sympy.Expr, matrices: list[Term]) -> tuple[sympy.Expr, list[Term]]:
    """A product without the inverses that stand beside the factors that they invert."""
    for at, x in enumerate(matrices):
        is_transposed = x.kind == "transpose"
        inverted = x.operands[0] if is_transposed else x
        if not (inverted.is_inverse and inverted.detail == -1):
            continue
        (base,) = inverted.operands
        scale, own = _spread(transpose(base) if is_transposed else base)
        for start in (at - len(own), at):
            end = start + len(own) + 1
            if scale != 0 and start >= 0 and matrices[start:end] in ([*own, x], [x, *own]):
                return _cancelled(factor / scale, matrices[:start] + matrices[end:])
    return factor, matrices


def symmetric_forms(term: Term) -> Iterator[Term]:
    """A^½ B A^½ for each way to write `term` as A B or B A, with A and B symmetric."""
    factor, matrices = _spread(term)
    for at in range(1, len(matrices)):
        left, right = product(*matrices[:at]), product(*matrices[at:])
        if left.shape == term.shape and is_symmetric(left) and is_symmetric(right):
            for a, b in ((left, right), (right, left)):
                with contextlib.suppress(InputError):  # A diagonal may have a negative entry.
                    root = terms.function(sympy.sqrt(VARIABLE), a)
                    yield product(root, b, root, scalar(factor))


def _joined_product(factors: Sequence[Term]) -> Term:
    factor, matrices = _scalar_and_matrices(product(*factors))
    kept = matrices[:1]
    for x in matrices[1:]:
        if kept[-1].kind == x.kind == "function" and kept[-1].operands == x.operands:
            x = terms.function(kept.pop().detail(VARIABLE) * x.detail(VARIABLE), *x.operands)
        kept.append(x)
    return product(*kept, *[scalar(factor)] * (factor != 1))


def _roots_taken_out(base: Term) -> Term | None:
    """The inverse of P B P + c, for a function P, as P⁻¹ (B + c P⁻²)⁻¹ P⁻¹."""
    summands = base.operands if base.kind == "sum" else (base,)
    sandwich, *others = (x for x in summands if x.shape)
    factor, matrices = _scalar_and_matrices(sandwich)
    if others or len(matrices) < 3 or matrices[0] != matrices[-1] or matrices[0].kind != "function":
        return None
    once, twice = (
        terms.function(matrices[0].detail(VARIABLE) ** k, *matrices[0].operands) for k in (-1, -2)
    )
    shifts = (product(x, twice) for x in summands if not x.shape)
    inside = functools.reduce(terms.add, shifts, product(*matrices[1:-1], scalar(factor)))
    return product(once, inverse(inside), once)


class Factor(NamedTuple):
    """`formula` of the matrix `base`, and the factors that follow it up to the next function."""

    formula: sympy.Expr
    base: Term
    following: tuple[Term, ...] = ()


def words_of(term: Term, transposed: bool = False) -> list[list[Term]]:
    """Products whose sum is `term`, in which each function of a matrix is a factor by itself."""
    if not term.has("function"):
        return [[transpose(term) if transposed else term]]
    if term.kind == "function" and not term.operands[0].has("function"):
        return [[term]]
    if term.kind == "transpose":
        return words_of(term.operands[0], not transposed)
    if term.kind == "sum":
        return [word for part in term.operands for word in words_of(part, transposed)]
    if term.kind != "product" and (term.kind != "power" or term.is_inverse):
        inner = next(x for x in term.operands[0].parts() if x.kind == "function" and x.is_random)
        raise InputError(
            f"{writing.text(inner)} stands with other matrices inside "
            f"{_NONLINEAR.get(term.kind, 'random features')}. A function that is not rational can "
            "only be added to other matrices and multiplied by them."
        )
    factors = term.operands * (int(term.detail) if term.kind == "power" else 1)
    words: list[list[Term]] = [[]]
    for factor in reversed(factors) if transposed else factors:
        words = [word + more for word in words for more in words_of(factor, transposed)]
        if len(words) > MOST_WORDS:
            raise InputError(
                f"Multiplied out, {writing.text(term)} is past the limit of {MOST_WORDS} products."
            )
    return words


def factors_of(word: Sequence[Term]) -> list[Factor]:
    """A word that holds functions, turned round under the trace so that it holds the fewest."""
    starts = [k for k, x in enumerate(word) if x.kind == "function" and x.is_random]
    ends = [*starts[1:], starts[0] + len(word)]
    factors = [
        Factor(
            word[start].detail(VARIABLE), word[start].operands[0], (*word, *word)[start + 1 : end]
        )
        for start, end in zip(starts, ends, strict=True)
    ]
    for _ in range(len(factors)):
        first, *others = factors
        if others and others[0].base == first.base and _commutes(first):
            formula, following = first.formula * others[0].formula, others[0].following
            factors = [Factor(formula, first.base, first.following + following), *others[1:]]
        else:
            factors = [*others, first]
    if len(factors) > MOST_FUNCTIONS:
        raise InputError(
            f"{writing.text(product(*word))} holds {len(factors)} functions with other matrices "
            f"between them, past the limit of {MOST_FUNCTIONS}."
        )
    return [_absorbed(factor) for factor in factors]


def _commutes(factor: Factor) -> bool:
    matrices = [x for x in factor.following if x.shape]
    return not matrices or commute(product(*matrices), factor.base)


def _absorbed(factor: Factor) -> Factor:
    """With what follows taken into the formula, if that is a polynomial in the same matrix."""
    rest = product(scalar(sympy.S.One), *factor.following)
    formula, base = as_function(rest) if rest.shape else (rest.detail, factor.base)
    if base != factor.base or not formula.is_polynomial(VARIABLE) or formula.has(sympy.I):
        return factor
    return Factor(factor.formula * formula, base)
