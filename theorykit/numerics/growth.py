"""A quick proof, from the form of an expression alone, that it is real and grows slowly."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import sympy

from theorykit.caching import cached
from theorykit.formulas.functions import RECORDS, UNKNOWN
from theorykit.formulas.proximal import SmoothProx, T, curvature_of, nonnegative
from theorykit.formulas.structure import Variables, X, Y, bounded_form, normal_form
from theorykit.numerics.means import DiscreteMean
from theorykit.numerics.quadrature.grid_samples import AxisSum


class Growth(NamedTuple):
    """At most exp(C·|x|^order) if `order` is positive, and else at most C·(1 + |x|)^degree."""

    order: float
    degree: float = 0

    def times(self, other: Growth) -> Growth:
        if _ABSENT in (self, other):
            return _ABSENT
        return Growth(max(self.order, other.order), self.degree + other.degree)

    def power(self, exponent: float) -> Growth:
        return Growth(self.order, self.degree * exponent)

    def exp(self) -> Growth:
        return _UNBOUNDED if self.order > 0 else Growth(self.degree)

    def log(self) -> Growth:
        if self.order == math.inf:
            return _UNBOUNDED
        return Growth(0, self.order or (_LOG_DEGREE if self.degree else 0))


_ABSENT, _BOUNDED, _UNBOUNDED = Growth(-1), Growth(0), Growth(math.inf)
# Every choice of signs is tried for this many comparisons in the conditions of cases.
_MOST_COMPARED = 5
_LOG_DEGREE = 1e-3


class Envelope(NamedTuple):
    """Bounds on the growth of the positive part of a real f, of its negative part, and of 1/|f|.

    The last is None if the function may vanish.
    """

    above: Growth
    below: Growth
    inverse: Growth | None = None

    @property
    def size(self) -> Growth:
        return max(self.above, self.below, _BOUNDED)

    @property
    def is_bounded(self) -> bool:
        return self.size == _BOUNDED

    @property
    def is_positive(self) -> bool:
        return self.below == _ABSENT and self.inverse is not None


_ANY_CONSTANT = Envelope(_BOUNDED, _BOUNDED)
_POSITIVE_CONSTANT = Envelope(_BOUNDED, _ABSENT, _BOUNDED)


def is_tame(expr: sympy.Expr, variables: Variables) -> bool:
    """Whether `expr` is surely real, without poles, and of slower growth than any exp(ε·x²)."""
    return tame_order(expr, variables) < 2


def tame_order(expr: sympy.Expr, variables: Variables) -> float:
    """An order of `Growth` below 2 that holds for `expr`, or infinity if none is seen."""
    forms = (form(expr) for form in (lambda x: x, normal_form, bounded_form))
    envelopes = (envelope_of(form, variables) for form in forms)
    return next((x.size.order for x in envelopes if x is not None and x.size.order < 2), math.inf)


def may_vanish(expr: sympy.Expr) -> bool:
    """Whether an expression in X and Y may have a zero, as far as its form shows."""
    envelope = envelope_of(expr, (X, Y))
    return envelope is None or envelope.inverse is None


@cached(2048)
def envelope_of(expr: sympy.Basic, variables: Variables) -> Envelope | None:
    """Bounds on the growth of `expr`, or None if it may be singular or not real somewhere."""
    if expr in variables:
        return Envelope(Growth(0, 1), Growth(0, 1))
    if expr.is_Rational:
        sides = (_BOUNDED if side else _ABSENT for side in (expr.p > 0, expr.p < 0))
        return Envelope(*sides, _BOUNDED if expr.p else None)  # type: ignore[call-arg]
    if expr.is_NumberSymbol or expr.is_Symbol:
        return _POSITIVE_CONSTANT if expr.is_positive else _ANY_CONSTANT
    if hasattr(expr, "written"):
        return envelope_of(expr.written(), variables)
    if isinstance(expr, DiscreteMean):
        return envelope_of(expr.proof_form(), variables)
    if hasattr(expr, "approximate"):
        return (
            _ANY_CONSTANT if expr.free_symbols.isdisjoint(variables) else _of_mean(expr, variables)
        )
    if isinstance(expr, AxisSum):
        return _averaged(envelope_of(expr.args[0], variables), 2)
    envelopes = [envelope_of(argument, variables) for argument in expr.args]
    known = [envelope for envelope in envelopes if envelope is not None]
    envelope = _composed(expr, known) if len(known) == len(envelopes) else None
    if envelope is None and expr.args and expr.free_symbols.isdisjoint(variables):
        return None if expr.has(sympy.I, sympy.oo, -sympy.oo, sympy.zoo) else _ANY_CONSTANT
    return envelope


def _of_mean(node: sympy.Expr, variables: Variables) -> Envelope | None:
    """The envelope of an inner mean. A law that is not Gaussian may have no exponential moments."""
    if not hasattr(node, "integrand"):
        return None
    rest = sympy.Tuple(*(x for x in node.args if x != node.integrand))
    # The law depends on the variables.
    if any(rest.has(x) and x not in node.variables for x in variables):
        is_linear = hasattr(node, "covariance") and all(
            is_tame(c, variables) for c in node.covariance
        )
        found = envelope_of(node.integrand, (*variables, *node.variables)) if is_linear else None
        return _averaged(found, _LOG_DEGREE) if found and found.is_bounded else None
    everything = (*variables, *node.variables)
    forms = (envelope_of(form(node.integrand), everything) for form in (lambda x: x, bounded_form))
    means = (_averaged(x, 2 if hasattr(node, "covariance") else _LOG_DEGREE) for x in forms)
    if (found := next(filter(None, means), None)) is None or found.inverse:
        return found
    # The mean of a positive f is at least a share of its least value on a bounded set.
    whole, near = (envelope_of(node.integrand, x) for x in (everything, variables))
    is_positive = whole and near and whole.is_positive and hasattr(node, "covariance")
    return found._replace(inverse=near.inverse) if near and is_positive else found


def _averaged(envelope: Envelope | None, order: float) -> Envelope | None:
    """A mean grows no faster than its integrand, and by Jensen's inequality 1/E f ≤ E 1/f."""
    if envelope is None or envelope.size.order >= order:
        return None
    has_one_sign = _ABSENT in (envelope.above, envelope.below)
    is_kept = has_one_sign and envelope.inverse is not None and envelope.inverse.order < order
    return envelope if is_kept else envelope._replace(inverse=None)


def _composed(expr: sympy.Basic, parts: list[Envelope]) -> Envelope | None:
    if expr.is_Add:
        return _sum(parts)
    if expr.is_Mul:
        has_two_spikes = sum(factor.has(sympy.DiracDelta) for factor in expr.args) > 1
        return None if has_two_spikes else functools.reduce(_product, parts)
    if expr.is_Pow:
        return (
            None
            if isinstance(expr.base, sympy.DiracDelta)
            else _power(parts[0], parts[1], expr.exp)
        )
    if isinstance(expr, sympy.logic.boolalg.Boolean):
        return _ANY_CONSTANT
    if isinstance(expr, sympy.functions.elementary.piecewise.ExprCondPair):
        return parts[0]
    if isinstance(expr, sympy.Piecewise):
        return _either(parts) if _covers_all_cases(expr) else None
    if isinstance(expr, nonnegative):
        is_safe = all(part.is_bounded for part in parts) or all(p.below == _ABSENT for p in parts)
        return (
            parts[0]._replace(below=_ABSENT) if is_safe or isinstance(expr, curvature_of) else None
        )
    if isinstance(expr, SmoothProx):
        return _of_prox(expr, parts)
    if isinstance(expr, sympy.Max):
        positive = _least(part.inverse for part in parts if part.is_positive)
        return Envelope(_either(parts).above, min(part.below for part in parts), positive)
    if isinstance(expr, sympy.Min):
        return _either(parts)._replace(above=min(part.above for part in parts))
    return _function(type(expr).__name__, parts[0]) if parts else None


def _covers_all_cases(cases: sympy.Piecewise) -> bool:
    """Whether some condition holds whatever the signs of the differences that they compare."""
    if cases.args[-1].cond == sympy.true:
        return True
    either = sympy.Or(*(condition for _, condition in cases.args))
    either = either.xreplace({x: _without_abs(x) for x in either.atoms(sympy.Rel)})
    gaps = {x: x.lhs - x.rhs for x in either.atoms(sympy.Rel)}
    distinct = list({min(gap, -gap, key=sympy.default_sort_key) for gap in gaps.values()})
    if len(distinct) > _MOST_COMPARED:
        return False
    for signs in itertools.product((-1, 0, 1), repeat=len(distinct)):
        sign = {k * gap: k * x for gap, x in zip(distinct, signs, strict=True) for k in (1, -1)}
        if either.xreplace({x: x.func(sign[gap], 0) for x, gap in gaps.items()}) != sympy.true:
            return False
    return True


def _without_abs(condition: sympy.Rel) -> sympy.Basic:
    """|x| ≤ b as x ≤ b and −x ≤ b, and the like."""
    if isinstance(condition, sympy.Eq | sympy.Ne):
        return condition
    small, large = condition.lts, condition.gts
    below = sympy.Lt if condition.rel_op in ("<", ">") else sympy.Le
    if isinstance(small, sympy.Abs):
        return below(small.args[0], large) & below(-small.args[0], large)
    if isinstance(large, sympy.Abs):
        return below(small, large.args[0]) | below(small, -large.args[0])
    return condition


def _of_prox(expr: SmoothProx, parts: list[Envelope]) -> Envelope | None:
    """The envelope of a prox, from |prox − t| ≤ |w − t| + V|f′(t)|, which holds for any t."""
    w, V, *values = parts
    slope = _BOUNDED
    if not all(value.is_bounded for value in values):
        at_zero = envelope_of(expr.slopes()[0].xreplace({T: sympy.S.Zero}), expr.slots)
        if at_zero is None or at_zero.size.order or not all(x.is_infinite for x in expr.piece[1:]):
            return None
        slope = max(value.size.power(at_zero.size.degree) for value in values)
    size = max(w.size, V.size.times(slope))
    low, high = expr.piece[1:]
    return Envelope(
        _ABSENT if high.is_nonpositive else size, _ABSENT if low.is_nonnegative else size
    )


def _least(growths: Iterable[Growth | None]) -> Growth | None:
    return min((growth for growth in growths if growth is not None), default=None)


def _either(parts: list[Envelope]) -> Envelope:
    inverses = [part.inverse for part in parts if part.inverse is not None]
    inverse = max(inverses) if len(inverses) == len(parts) else None
    return Envelope(max(part.above for part in parts), max(part.below for part in parts), inverse)


def _sum(terms: list[Envelope]) -> Envelope:
    above, below, _ = _either(terms)
    has_one_sign = _ABSENT in (above, below)
    return Envelope(above, below, _least(term.inverse for term in terms) if has_one_sign else None)


def _product(a: Envelope, b: Envelope) -> Envelope:
    return Envelope(
        max(a.above.times(b.above), a.below.times(b.below)),
        max(a.above.times(b.below), a.below.times(b.above)),
        a.inverse and b.inverse and a.inverse.times(b.inverse),
    )


def _power(base: Envelope, power: Envelope, exponent: sympy.Expr) -> Envelope | None:
    if not exponent.is_Rational:
        logarithm = _function("log", base)
        return logarithm and _function("exp", _product(logarithm, power))
    if not exponent.is_Integer and base.below != _ABSENT:
        return None
    degree = abs(exponent.p) / exponent.q
    size, inverse = base.size.power(degree), base.inverse and base.inverse.power(degree)
    if exponent.p < 0:
        if inverse is None:
            return None
        size, inverse = inverse, size
    if exponent.p % 2 == 0 or base.below == _ABSENT:
        return Envelope(size, _ABSENT, inverse)
    return Envelope(size, size, inverse)


def _function(name: str, x: Envelope) -> Envelope | None:
    """The envelope of a function of `x`, from its record or from a sharper rule of its own."""
    if name == "log":
        return Envelope(x.above.log(), x.inverse.log()) if x.inverse and x.is_positive else None
    if name == "LambertW":
        return Envelope(x.above.log(), _ABSENT) if x.below == _ABSENT else None
    if name == "exp":
        return Envelope(x.above.exp(), _ABSENT, x.below.exp())
    if name == "erfcx":
        return Envelope(max(x.below, _BOUNDED).power(2).exp(), _ABSENT, x.size)
    if name == "Abs":
        return Envelope(x.size, _ABSENT, x.inverse)
    if (record := RECORDS.get(name, UNKNOWN)).growth is None:
        return None
    rates = {
        "bounded": _BOUNDED, "log": x.size.log(), "linear": x.size, "exp": x.size.exp(),
        "gaussian": x.size.power(2).exp(),
    }  # fmt: skip
    size, inverse = rates[record.growth], rates.get(record.reciprocal_growth or "")
    return Envelope(size, _ABSENT if record.is_nonnegative else size, inverse)
