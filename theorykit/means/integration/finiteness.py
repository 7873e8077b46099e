"""Whether E|f| is finite. Quadrature cannot tell, so poles and growth are examined first."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import sympy
from sympy import Expr, ImmutableMatrix

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, DivergenceError, InputError, TheoryError
from theorykit.formulas import structure
from theorykit.means.integration.reduction import Variables, reduced
from theorykit.means.integration.single import weighted, without_spikes
from theorykit.numerics.growth import is_tame
from theorykit.numerics.nodes import MOST_WRITTEN, depends_through_a_node, sums_that_hold
from theorykit.numerics.quadrature.endpoint_convergence import converges_at
from theorykit.numerics.quadrature.pieces import Piece, is_singular_at, pieces


def require_finite(
    expr: Expr, variables: Sequence[sympy.Symbol], covariance: ImmutableMatrix
) -> None:
    """Raise DivergenceError if E|expr| is infinite, and InputError if `expr` is not real.

    ConvergenceError means that neither could be shown, nor the opposite. While there are
    parameters, only a divergence that holds for all their values is raised.
    """
    if not is_tame(expr, tuple(variables)) and (
        fault := _fault(expr, tuple(variables), covariance)
    ):
        kind, reason = fault
        if kind is InputError and reason.endswith("."):  # A whole message, with its own advice.
            raise InputError(reason)
        raise kind(_MESSAGES[kind].format(formula=structure.shown(expr), reason=reason))


def has_finite_mean(
    expr: Expr, variables: Sequence[sympy.Symbol], covariance: ImmutableMatrix
) -> bool | None:
    """Whether E|expr| is finite, or None if that is not known."""
    if is_tame(expr, tuple(variables)):
        return True
    if fault := _fault(expr, tuple(variables), covariance):
        return False if fault[0] is DivergenceError else None
    return None if (expr.free_symbols | covariance.free_symbols) - set(variables) else True


_MESSAGES: dict[type[TheoryError], str] = {
    DivergenceError: "The mean of {formula} does not exist: {reason}. Truncate or regularise it.",
    InputError: "{formula} cannot be averaged: {reason}. It must be a real number almost "
    "everywhere; use abs() or a condition to keep it so.",
    ConvergenceError: "Whether {formula} has a finite mean could not be decided. {reason}",
}


@cached(512)
def _fault(
    expr: Expr, variables: Variables, covariance: ImmutableMatrix
) -> tuple[type[TheoryError], str] | None:
    is_symbolic = bool((expr.free_symbols | covariance.free_symbols) - set(variables))
    try:
        _examine(expr, variables, covariance)
    except (DivergenceError, InputError, ConvergenceError) as error:
        kind = next(kind for kind in _MESSAGES if isinstance(error, kind))
        return None if is_symbolic and kind is ConvergenceError else (kind, str(error))
    return None


def _examine(expr: Expr, variables: Variables, covariance: ImmutableMatrix) -> None:
    wild = sympy.Add(*(t for t in sympy.Add.make_args(expr) if not is_tame(t, variables)))
    factor, rest = wild.as_independent(*variables, as_Add=False)
    wild = rest if factor.free_symbols and factor.is_nonzero else wild
    if (wild.free_symbols | covariance.free_symbols) - set(variables):
        return
    if sums_that_hold(wild, variables):
        raise ConvergenceError(
            f"It holds a sum of more than {MOST_WRITTEN:,} terms. Put the mean inside the sum."
        )
    if depends_through_a_node(wild, variables):
        raise ConvergenceError(
            "An inner mean may make it grow too fast, or give it a pole. If it is a plain "
            "integral, give it finite limits."
        )
    function, rho = reduced(wild, variables, covariance)
    lines = [function]
    if rho is not None:
        from theorykit.means.integration.pair_finiteness import examine_pair

        lines = examine_pair(function, rho)
    for line in lines:
        _examine_line(weighted(without_spikes(line)[0]))


def _examine_line(expr: Expr) -> None:
    """Raise an error that holds only the reason, unless ∫|expr| dX is finite."""
    undecided = None
    ends = [(expr, sympy.oo, -1), (expr, -sympy.oo, 1)]
    for formula, point, side in itertools.chain(_singular_ends(expr), ends):
        verdict = converges_at(formula, point, side)
        if verdict is False and point.is_infinite:
            raise DivergenceError(
                f"towards {point} it grows too fast for the Gaussian density to make up for it"
            )
        if verdict is False:
            raise DivergenceError(f"it has a pole at {_place(point)} that is not integrable")
        undecided = point if verdict is None else undecided
    if undecided is not None:
        raise ConvergenceError(f"Its behaviour near {_place(undecided)} is unclear. Simplify it.")


def _place(point: Expr) -> str:
    return str(point if point.is_Rational or point.is_infinite else point.evalf(6))


def _singular_ends(expr: Expr) -> Iterator[tuple[Expr, Expr, int]]:
    """Each side of each singular point, nearest to 0 first, with the formula that holds there."""
    found = []
    for formula, low, high in _all_pieces(expr):
        for point, side in ((low, 1), (high, -1)):
            if is_singular_at(formula, point):
                found.append((structure.merge_exponentials(formula), point, side))
    return iter(sorted(dict.fromkeys(found), key=lambda end: abs(end[1].evalf(5))))


def _all_pieces(expr: Expr) -> Iterator[Piece]:
    far = sympy.Integer(2) ** structure.far_bits(expr)
    if not structure.is_periodic(expr):
        yield from pieces(expr, -far, far)
        return
    # There may be infinitely many singular points, so only those nearest to 0 are examined.
    for part in structure.varying_parts(expr):
        for argument in structure.singular_arguments(part):
            for point in _nearest_zeros(argument, far):
                yield from pieces(expr, point - _NEAR, point + _NEAR)
    with contextlib.suppress(ConvergenceError):
        yield from pieces(expr, -_NEAR, _NEAR)


_NEAR = sympy.Rational(1, 4)
_ENOUGH_ZEROS = 12


def _nearest_zeros(argument: Expr, far: Expr) -> list[Expr]:
    reach = sympy.Integer(2) if structure.is_periodic(argument) else far
    while True:
        found = [piece.high for piece in pieces(1 / argument, -reach, reach)[:-1]]
        if reach >= far or len(found) >= _ENOUGH_ZEROS:
            return found
        reach = min(reach * 4, far)
