"""Whether the means over continuous spectra in the equations of a trace are finite."""

from __future__ import annotations

from collections.abc import Iterator

import sympy

from theorykit.distributions.node import LawMean
from theorykit.equations.tape import Sealed
from theorykit.errors import DivergenceError
from theorykit.matrices import writing
from theorykit.matrices.pencils.derivation import Derivation
from theorykit.matrices.terms import Term


def require_finite_means(derivation: Derivation, term: Term) -> None:
    """Raise if a mean is infinite whatever the unknowns are, as that of t²/(1 + g t) may be."""
    for mean in {x for formula in derivation.formulas.values() for x in _means(formula)}:
        if mean.parts.free_symbols:
            continue
        bound = _size(mean.integrand, set(mean.variables))
        try:
            if not bound.free_symbols.isdisjoint(mean.variables):
                mean.of(bound).require_finite()
        except DivergenceError:
            where = "; ".join(x.reason for x in derivation.notes if x.left is None)
            raise DivergenceError(
                f"The trace of {writing.text(term)} needs the mean of {mean.integrand}, but that "
                f"has no finite mean. Here {where}. Truncate the distribution, or add a ridge."
            ) from None


def _means(expr: sympy.Basic) -> Iterator[LawMean]:
    seen, waiting = set(), [expr]
    while waiting:
        if (part := waiting.pop()) not in seen:
            seen.add(part)
            if isinstance(part, LawMean):
                yield part
            else:
                waiting += [part.content] if isinstance(part, Sealed) else part.args


def _size(expr: sympy.Expr, variables: set[sympy.Symbol]) -> sympy.Expr:
    """How large `expr` is as a function of the variables, if nothing else in it is special."""
    if isinstance(expr, Sealed):
        return sympy.S.One  # It is too long to examine, so only the integration can refuse it.
    if expr.free_symbols.isdisjoint(variables):
        return sympy.S.One
    if expr.free_symbols <= variables and not expr.has(Sealed):
        return abs(expr)
    if expr.is_Add or expr.is_Mul:
        return expr.func(*(_size(part, variables) for part in expr.args))
    return (
        _size(expr.base, variables) ** expr.exp
        if expr.is_Pow and expr.exp.is_number
        else sympy.S.One
    )
