"""Gaussian equivalence: in traces, random features σ(√d P)/√d act as μ1 P plus Gaussian noise.

The noises of two such matrices are correlated if their arguments are, as for an activation and its
derivative on the same P. So a "features" term becomes an "equivalent" one, whose operand is μ1 P
and whose `detail` is (its number, its covariances). These hold, for each number in turn, the
covariance of an entry of its noise with the same entry of the other noise and of its transpose.
"""

from __future__ import annotations

from collections.abc import Callable

import sympy

from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.symbols import Z, symbol
from theorykit.matrices import terms, writing
from theorykit.matrices.terms import Term
from theorykit.means.mean import mean
from theorykit.numerics.evaluate import has_nodes

_U, _V = symbol("#u"), symbol("#v")
_Q = symbol("#q", positive=True)
_INVARIANT = ("gaussian", "haar")


def require_gaussian_entries(argument: Term) -> None:
    """Refuse an argument unless its entries are known to become Gaussian, all of one variance."""
    sides = argument, terms.transpose(argument)
    if not any(map(_own_gaussians, sides)):
        raise InputError(
            f"The entries of {writing.text(argument)} are not known to be Gaussian, so random "
            "features of it have no Gaussian equivalent. The inputs must begin, or the weights "
            "end, with a Gaussian or Haar matrix that stands nowhere else in them."
        )
    for side, lines in zip(sides, ("rows", "columns"), strict=True):
        first, others = _first_factors(side)
        inside = {part for factor in others for part in _outside_features(factor)}
        diagonals = (x for x in {*first, *inside} if x.kind == "diagonal")
        varies = any(x.shape[0] == side.shape[0] and not terms.is_constant(x) for x in diagonals)
        if varies and not all(x.tag and x.is_random and x not in inside for x in first):
            raise InputError(
                f"The {lines} of {writing.text(argument)} may differ in norm, so no one Gaussian "
                "equivalent fits them all. Put a diagonal matrix between the inputs and weights."
            )


def _first_factors(term: Term, transposed: bool = False) -> tuple[list[Term], list[Term]]:
    """The leftmost matrix of each product, once `term` is multiplied out, and all other factors."""
    if term.kind == "transpose":
        return _first_factors(term.operands[0], not transposed)
    if term.kind == "sum":
        pairs = [_first_factors(part, transposed) for part in term.operands]
        return [x for first, _ in pairs for x in first], [x for _, rest in pairs for x in rest]
    if term.kind == "product":
        factors = [part for part in term.operands if part.shape][:: -1 if transposed else 1]
        first, others = _first_factors(factors[0], transposed)
        return first, others + factors[1:]
    return [term], [] if term.tag else [term]


def _own_gaussians(term: Term) -> list[Term]:
    """The Gaussian or Haar matrices with which all its products begin, if they occur only there."""
    first, others = _first_factors(term)
    elsewhere = {part for factor in others for part in factor.parts()}
    return first if all(x.kind in _INVARIANT and x not in elsewhere for x in first) else []


def _outside_features(term: Term) -> list[Term]:
    inner = () if term.kind == "features" else term.operands
    return [term, *(part for operand in inner for part in _outside_features(operand))]


def gaussian_equivalent(term: Term, trace: Callable[[Term], sympy.Expr]) -> Term:
    """`term` with no features left. `trace` gives the limit of a smaller term's trace."""
    every = term.leaves("features")

    def overlap(left: Term, right: Term) -> sympy.Expr:
        """d times the mean product of the same entry of two matrices."""
        return sympy.expand(trace(terms.product(left, terms.transpose(right))) / left.shape[1])

    variances = {f: overlap(*f.operands * 2) for f in every}
    moments = {f: _moments(f, variances[f]) for f in every}

    def covariance(a: Term, b: Term, transposed: bool) -> sympy.Expr:
        (left,), (right,) = a.operands, b.operands
        right = terms.transpose(right) if transposed else right
        if left.shape != right.shape or _independent(left, right) or _independent(right, left):
            return sympy.S.Zero
        shared = variances[a] if left == right else overlap(left, right)
        if shared == 0:
            return sympy.S.Zero
        (mean_a, slope_a), (mean_b, slope_b) = moments[a], moments[b]
        both = _joint_mean(a, b, variances[a], variances[b], shared)
        return sympy.expand(both - mean_a * mean_b - slope_a * slope_b * shared)

    def replaced(part: Term) -> Term:
        operands = [replaced(operand) for operand in part.operands]
        if part.kind != "features":
            return terms.rebuilt(part, operands) if part.has("features") else part
        # Each pair is worked out in one order, so that both matrices hold the same formula.
        pairs = [sorted((part, other), key=every.index) for other in every]
        row = [[covariance(a, b, transposed) for transposed in (False, True)] for a, b in pairs]
        linear = terms.product(terms.scalar(moments[part][1]), operands[0])
        detail = sympy.Tuple(every.index(part), tuple(map(tuple, row)))
        return part._replace(kind="equivalent", operands=(linear,), detail=detail)

    return replaced(term)


def _independent(left: Term, right: Term) -> bool:
    """Whether `left` is linear in Gaussian or Haar matrices that `right` does not hold."""
    parts = set(right.parts())
    found = (_own_gaussians(side) for side in (left, terms.transpose(left)))
    return any(own and parts.isdisjoint(own) for own in found)


def _moments(features: Term, variance: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    """μ0 and μ1."""
    if variance == 0:
        return features.detail(0), sympy.S.Zero
    mu0 = _mean_at(features, features.detail(_U), variance)
    return mu0, _mean_at(features, _U * features.detail(_U) / _Q, variance)


def _joint_mean(
    a: Term, b: Term, variance_a: sympy.Expr, variance_b: sympy.Expr, shared: sympy.Expr
) -> sympy.Expr:
    if sympy.expand(variance_a * variance_b - shared**2) == 0:
        ratio = sympy.cancel(shared / variance_a) if shared != variance_a else sympy.S.One
        return _mean_at(a, a.detail(_U) * b.detail(ratio * _U), variance_a)
    matrix = sympy.ImmutableMatrix([[variance_a, shared], [shared, variance_b]])
    return mean(a.detail(_U) * b.detail(_V), (_U, _V), matrix)


def _mean_at(features: Term, integrand: sympy.Expr, variance: sympy.Expr) -> sympy.Expr:
    """The mean over a centred normal _U of this variance, which the integrand calls _Q."""
    # The rules for closed forms need to know that the variance is positive.
    # A number is kept only where it may decide whether the mean is finite: a symbol is faster.
    may_diverge = integrand.has(sympy.exp) and variance.is_number and not has_nodes(variance)
    is_plain = variance.is_Rational or may_diverge
    q = variance if is_plain else _Q
    normal = symbol("#z") if Z in integrand.free_symbols else Z
    try:
        value = mean(integrand.xreplace({_U: sympy.sqrt(q) * normal, _Q: q}), (normal,))
    except DivergenceError as error:
        raise DivergenceError(
            f"The activation of the features of {writing.text(features.operands[0])} has no "
            f"finite variance. {error}"
        ) from None
    return value if is_plain else value.xreplace({q: variance})
