"""Matrix expressions as trees, as they were typed. Each is checked when it is built."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import sympy

from theorykit import limits
from theorykit.distributions.components import Atoms, Density, Normal, U
from theorykit.distributions.law import Distribution
from theorykit.distributions.shares import Requirement
from theorykit.errors import InputError, UnresolvedZeroError
from theorykit.formulas import guards
from theorykit.matrices.diagonals import joint_law
from theorykit.matrices.writing import described, text
from theorykit.numerics.evaluate import evalf, sign_of

Shape = tuple[sympy.Expr, sympy.Expr]
# The variable of an activation, and of a function of a matrix.
VARIABLE = sympy.Dummy("#x", dummy_index=0, real=True)
PSEUDO_INVERSE = sympy.Piecewise((0, sympy.Eq(VARIABLE, 0)), (1 / VARIABLE, True))


class Tag(NamedTuple):
    """What makes a matrix itself: its place in the order of creation, and a unique token."""

    serial: int
    token: str
    name: str | None


class Term(NamedTuple):
    """A matrix of one `kind`, made from its `operands`.

    ================================== =========================================================
    kind                               `detail`
    ================================== =========================================================
    gaussian, wigner, haar             none
    diagonal                           the (component, share) pairs of its law
    scalar                             its value; a scalar has no `shape`
    transpose, sum, product, pinv      none
    power                              the exponent
    function                           a Lambda, which is applied to the eigenvalues
    features                           a Lambda, which is applied to the entries
    equivalent                         the covariances of its noise: see `equivalence`
    ================================== =========================================================

    `length` counts the matrices and scalars in it.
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

    def leaves(self, *kinds: str) -> list[Term]:
        """The distinct matrices of these kinds in it, in the order of their creation."""
        found = {part.tag: part for part in self.parts() if part.tag and part.kind in kinds}
        return [found[tag] for tag in sorted(found, key=lambda tag: tag[:2])]

    def has(self, *kinds: str) -> bool:
        """Whether a random part of it is of one of these kinds."""
        return any(part.kind in kinds and part.is_random for part in self.parts())

    @property
    def is_inverse(self) -> bool:
        """Whether it is a negative power of a random matrix."""
        return self.kind == "power" and self.is_random and bool(self.detail < 0)

    def numbers(self) -> sympy.Tuple:
        """Every size, scalar and spectrum in it."""
        return sympy.Tuple(*{x for part in self.parts() for x in (*part.shape, part.detail)})

    def requirements(self) -> list[Requirement]:
        """What its parameters must meet."""
        sizes = dict.fromkeys(size for part in self.parts() for size in part.shape)
        rules = [Requirement(x, f"The size {x}", strict=True) for x in sizes if x.free_symbols]
        laws = (Distribution(leaf.detail) for leaf in self.leaves("diagonal"))
        return rules + [rule for law in laws for rule in law.requirements()]


def gaussian(rows: sympy.Expr, cols: sympy.Expr, tag: Tag | None) -> Term:
    return Term("gaussian", (_size(rows, "rows"), _size(cols, "cols")), tag=tag, is_random=True)


def wigner(size: sympy.Expr, tag: Tag | None) -> Term:
    return Term("wigner", (_size(size, "size"),) * 2, tag=tag, is_random=True)


def haar(rows: sympy.Expr, cols: sympy.Expr, tag: Tag | None) -> Term:
    return Term("haar", (_size(rows, "size"), _size(cols, "size")), tag=tag, is_random=True)


def features(activation: sympy.Lambda, argument: Term, tag: Tag | None) -> Term:
    return _joined("features", argument.shape, [argument])._replace(detail=activation, tag=tag)


def diagonal(size: sympy.Expr, law: Distribution, tag: Tag | None) -> Term:
    parts = sympy.Tuple(*law.components)
    return Term("diagonal", (_size(size, "size"),) * 2, detail=parts, tag=tag)


def scalar(value: sympy.Expr) -> Term:
    return Term("scalar", (), detail=_finite(value, "A scalar"))  # type: ignore[arg-type]


def transpose(term: Term) -> Term:
    if term.kind == "transpose":
        return term.operands[0]
    is_symmetric = not term.is_random or term.kind in ("wigner", "function")
    return term if is_symmetric else _joined("transpose", term.shape[::-1], [term])


def add(left: Term, right: Term) -> Term:
    if not (shape := left.shape or right.shape):
        return scalar(left.detail + right.detail)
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
    if not (left.shape or right.shape):
        return scalar(left.detail * right.detail)
    shape = (left.shape or right.shape)[0], (right.shape or left.shape)[1]
    return _joined("product", shape, _flattened("product", left, right))


def power(base: Term, exponent: sympy.Expr) -> Term:
    """A whole power of a random matrix, or any rational power of a diagonal one."""
    require_square(base, "An inverse" if exponent == -1 else "A power")
    limits.whole_number(int(abs(exponent)), "The exponent", most=limits.EXPONENT)
    term = _joined("power", base.shape, [base])._replace(detail=exponent)
    if not base.is_random and not (exponent.is_Integer and exponent >= 0):
        _check_diagonal(term)
    return term


def inverse(base: Term) -> Term:
    return power(base, sympy.S.NegativeOne)


def function(formula: sympy.Expr, base: Term) -> Term:
    """`formula`, in VARIABLE, of a symmetric matrix."""
    term = _joined("function", base.shape, [base])._replace(detail=sympy.Lambda(VARIABLE, formula))
    if not base.is_random:
        _check_diagonal(term)
    return term


def pinv(base: Term) -> Term:
    if base.is_random:
        return _joined("pinv", base.shape[::-1], [base])
    return function(PSEUDO_INVERSE, base)


def product(*factors: Term) -> Term:
    return functools.reduce(multiply, factors)


def rebuilt(term: Term, operands: Sequence[Term]) -> Term:
    """The same operation on other operands, checked again."""
    match term.kind:
        case "transpose":
            return transpose(*operands)
        case "power":
            return power(operands[0], term.detail)
        case "function":
            return function(term.detail(VARIABLE), *operands)
        case "features":
            return features(term.detail, operands[0], term.tag)
        case "pinv":
            return pinv(*operands)
        case "sum" | "product":
            return functools.reduce(add if term.kind == "sum" else multiply, operands)
    return term


def rewritten(term: Term, rule: Callable[[Term], Term]) -> Term:
    """`term` with `rule` applied to each of its parts, the inner ones first."""
    operands = tuple(rewritten(operand, rule) for operand in term.operands)
    return rule(term if operands == term.operands else rebuilt(term, operands))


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
        case "wigner":
            return wigner(size(0), term.tag)
        case "haar":
            return haar(size(0), size(1), term.tag)
        case "diagonal":
            return diagonal(size(0), Distribution(term.detail).with_values(values), term.tag)
        case "scalar":
            return scalar(_finite(put(term.detail), f"The scalar {term.detail}"))
        case "function" | "features":
            formula = put(term.detail(VARIABLE))
            if formula.has(sympy.nan, sympy.zoo, sympy.I):
                raise InputError(f"{text(term)} is not defined and real at these values.")
            term = term._replace(detail=sympy.Lambda(VARIABLE, formula))
    return rebuilt(term, parts)


def shift_of(term: Term) -> sympy.Expr:
    """The multiple of the identity that stands among the terms of a sum."""
    if term.kind in ("sum", "transpose"):
        return sympy.Add(*map(shift_of, term.operands))
    if term.kind == "product" and sum(bool(part.shape) for part in term.operands) == 1:
        return sympy.Mul(*map(shift_of, term.operands))
    return term.detail if term.kind == "scalar" else sympy.S.Zero


def entry(term: Term, variables: Mapping[Term, sympy.Symbol]) -> sympy.Expr:
    """A diagonal entry of a term that is not random, given those of its diagonal matrices."""
    parts = [entry(operand, variables) for operand in term.operands]
    if term.kind == "power":
        return parts[0] ** term.detail
    if term.kind == "function":
        return term.detail(parts[0])
    if parts:
        return sympy.Add(*parts) if term.kind == "sum" else sympy.Mul(*parts)
    return variables[term] if term.kind == "diagonal" else term.detail


def law_of(*diagonals: Term) -> Distribution:
    """The joint law of the entries of diagonal matrices of one size."""
    return joint_law(tuple(Distribution(leaf.detail) for leaf in diagonals))


def law_of_entries(term: Term) -> Distribution:
    """The law of the diagonal of a term that is not random."""
    variables = {leaf: sympy.Dummy(real=True) for leaf in term.leaves("diagonal")}
    return law_of(*variables).pushed(sympy.Tuple(entry(term, variables)), [*variables.values()])


def is_constant(diagonal: Term) -> bool:
    """Whether all entries of a diagonal matrix are the same."""
    pairs = law_of(diagonal).pairs
    return pairs is not None and len({value for value, _ in pairs}) == 1


def has_density(term: Term) -> bool:
    """Whether some diagonal matrix in it has a continuous spectrum."""
    components = (x for leaf in term.leaves("diagonal") for x, _ in leaf.detail)
    return any(isinstance(x, Density | Normal) for x in components)


def _is_rarely_zero(value: sympy.Expr) -> bool:
    if value.is_Pow or value.is_Mul:
        return all(map(_is_rarely_zero, [value.base] if value.is_Pow else value.args))
    is_rational = value.free_symbols == {U} and value.is_rational_function(U)
    return bool(sympy.cancel(value) != 0 if is_rational else value.is_nonzero)


def is_nonsingular_diagonal(term: Term) -> bool:
    """Whether it is diagonal and known to have no entry 0. Its entries may come close to 0."""
    return not term.is_random and all(
        all(_is_rarely_zero(value) for (value,), _ in x.pairs)
        if isinstance(x, Atoms)
        else isinstance(x, Density | Normal) and _is_rarely_zero(x.values[0])
        for x, _ in law_of_entries(term).components
    )


def without_densities(term: Term) -> Term | None:
    """A diagonal matrix with 1 in the place of each density, and so with the same null space."""
    while term.kind == "power" and term.detail > 0:
        (term,) = term.operands
    if term.kind != "diagonal" or term.tag is None or not has_density(term):
        return None
    parts = []
    for component, share in term.detail:
        if isinstance(component, Density | Normal) and _is_rarely_zero(component.values[0]):
            component = Atoms(sympy.Tuple(((1,), 1)))
        if not isinstance(component, Atoms):
            return None
        parts.append((component, share))
    return term._replace(
        detail=sympy.Tuple(*parts), tag=term.tag._replace(token=term.tag.token + "'")
    )


def _check_diagonal(term: Term) -> None:
    """Refuse a power or a function that is not finite and real at some entry of its operand."""
    (base,) = term.operands
    if any(map(is_complex, (part.detail for part in base.parts() if part.kind == "scalar"))):
        if term.kind == "power" and term.detail.is_Integer:
            return
        raise InputError(f"{text(term)} needs a real matrix.")
    formula = term.detail(VARIABLE) if term.kind == "function" else VARIABLE**term.detail
    for component, _ in law_of_entries(base).components:
        for (value,), _ in component.pairs if isinstance(component, Atoms) else ():
            _check_entry(term, formula, value)
        if not isinstance(component, Atoms):
            try:
                Distribution(sympy.Tuple((component, 1))).pushed(sympy.Tuple(formula), [VARIABLE])
            except InputError:
                raise InputError(
                    f"{text(term)} is not finite and real on the whole spectrum of {text(base)}."
                ) from None


def _check_entry(term: Term, formula: sympy.Expr, eigenvalue: sympy.Expr) -> None:
    if eigenvalue.free_symbols:
        return
    base, sign = text(term.operands[0]), _sign(eigenvalue)
    if term.kind == "power" and sign == 0 and term.detail < 0:
        raise InputError(f"{base} has no inverse: 0 is an eigenvalue. Add a ridge.")
    if term.kind == "power" and sign < 0 and not term.detail.is_Integer:
        raise InputError(f"{base} has the eigenvalue {eigenvalue}, so it has no real root.")
    if term.kind == "function":
        value = formula.xreplace({VARIABLE: eigenvalue * abs(sign)})
        if value.has(sympy.nan, sympy.zoo) or value.is_infinite or is_complex(value):
            raise InputError(f"{text(term)} is not defined at the eigenvalue {eigenvalue}.")


def _sign(number: sympy.Expr) -> int:
    try:
        return sign_of(number)
    except UnresolvedZeroError:
        return 0


def is_complex(value: sympy.Expr) -> bool:
    """Whether it is a number off the real line, or a formula that holds i."""
    is_arithmetic = not value.atoms(sympy.Function) and all(
        power.exp.is_Integer for power in value.atoms(sympy.Pow)
    )
    if is_arithmetic or not value.is_number or value.is_extended_real:
        return value.has(sympy.I)
    try:
        return not evalf(value, 2).is_extended_real
    except UnresolvedZeroError:
        return False


def _finite(value: sympy.Expr, what: str) -> sympy.Expr:
    if value.has(sympy.nan, sympy.zoo) or value.is_infinite:
        raise InputError(f"{what} must be finite, but is {value}.")
    return value


def _real(value: sympy.Expr, what: str) -> sympy.Expr:
    if is_complex(_finite(value, what)):
        raise InputError(f"{what} must be real, but is {value}.")
    return value


def _size(size: sympy.Expr, what: str) -> sympy.Expr:
    Requirement(_real(size, what), what, strict=True).check(size)
    return size


def _fit(left: Sequence[sympy.Expr], right: Sequence[sympy.Expr]) -> bool:
    return all(a == b for a, b in zip(left, right, strict=True))


def _flattened(kind: str, *terms: Term) -> list[Term]:
    return [part for term in terms for part in (term.operands if term.kind == kind else [term])]


def _joined(kind: str, shape: Shape, operands: list[Term]) -> Term:
    length = sum(operand.length for operand in operands)
    depth = 1 + max(operand.depth for operand in operands)
    if length > limits.MATRIX_FACTORS or depth > limits.FORMULA_NESTING:
        raise InputError(
            f"The matrix expression is past the limit of {limits.MATRIX_FACTORS:,} factors, "
            f"or of {limits.FORMULA_NESTING} levels of nesting."
        )
    is_random = any(operand.is_random for operand in operands)
    return Term(kind, shape, tuple(operands), is_random=is_random, length=length, depth=depth)
