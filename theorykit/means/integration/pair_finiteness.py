"""Whether a function of two correlated standard normals has a finite mean.

By Tonelli's theorem, the integral diverges if it does so along a typical line of some family.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import sympy
from sympy import Expr, Rational, S

from theorykit.errors import ConvergenceError, DivergenceError, UnresolvedZeroError
from theorykit.formulas import structure
from theorykit.formulas.structure import X, Y
from theorykit.means.integration.pair import (
    PAIR_WEIGHT,
    independent_cells,
    independent_forms,
    without_line_spikes,
)
from theorykit.means.integration.tail_mass import has_plain_zeros, mass_between
from theorykit.numerics.evaluate import sign_of
from theorykit.numerics.growth import envelope_of, is_tame, may_vanish
from theorykit.numerics.quadrature.endpoint_convergence import converges_at, plainly_diverges_at
from theorykit.numerics.quadrature.patches import patches

# Arbitrary numbers, unlikely to be special points of any formula.
_TYPICAL = (Rational(37, 101), Rational(-83, 113))
_DIRECTIONS = ((1, 1), (1, -1), (1, 0), (0, 1), (2, 1), (1, 2), (2, -1), (1, -2))
_NEAR_REACH = 4
_NEGLIGIBLE_BITS = -100


def examine_pair(expr: Expr, rho: Expr) -> list[Expr]:
    """Raise an error that holds only the reason, unless E|expr| is finite without Dirac deltas.

    Returns functions of X, whose means are the contributions of the Dirac deltas.
    """
    expr, lines = without_line_spikes(expr, rho)
    is_bounded_far_out = _decays(expr, rho)
    if not is_bounded_far_out:
        _refuse_growth(expr, rho)
    if envelope_of(expr, (X, Y)) is None:
        _examine_poles(expr, rho)
    if not is_bounded_far_out:
        raise ConvergenceError("Its growth far from 0 is unclear. Simplify it.")
    return lines


def _log_density(rho: Expr) -> Expr:
    return -(X**2 - 2 * rho * X * Y + Y**2) / (2 * (1 - rho**2))


def _quadratic_parts(expr: Expr, rho: Expr) -> Iterator[tuple[Expr, Expr, Expr] | None]:
    """For each term that is exp(aX² + 2bXY + cY²) times a tame factor, (a, b, c); else None."""
    for term in sympy.Add.make_args(
        structure.merge_exponentials(expr * sympy.exp(_log_density(rho)))
    ):
        factors = sympy.Mul.make_args(term)
        exponent = sympy.expand(sympy.Add(*(f.args[0] for f in factors if f.func is sympy.exp)))
        a, b, c = (
            exponent.coeff(X, 2 - k).coeff(Y, k).as_independent(X, Y, as_Add=True)[0]
            for k in range(3)
        )
        slow = sympy.exp(sympy.expand(exponent - a * X**2 - b * X * Y - c * Y**2))
        rest = (slow, *(f for f in factors if f.func is not sympy.exp))
        yield (a, b / 2, c) if all(is_tame(factor, (X, Y)) for factor in rest) else None


def _decays(expr: Expr, rho: Expr) -> bool:
    """Whether `expr` times the density is known to decay in every direction."""
    with contextlib.suppress(UnresolvedZeroError):
        if all(
            part and sign_of(part[0]) < 0 < sign_of(part[0] * part[2] - part[1] ** 2)
            for part in _quadratic_parts(expr, rho)
        ):
            return True
    weighted = structure.merge_exponentials(independent_forms(expr, rho)[0] * PAIR_WEIGHT)
    far = 2 ** min(structure.far_bits(expr), 200)
    return mass_between(weighted, far, 2 * far, _NEGLIGIBLE_BITS) <= _NEGLIGIBLE_BITS


def _refuse_growth(expr: Expr, rho: Expr) -> None:
    weighted = structure.merge_exponentials(expr * sympy.exp(_log_density(rho)))
    # Where a quadratic form is not negative definite, one of these directions shows it.
    flattest = [(-c, b) for _, b, c in filter(None, _quadratic_parts(expr, rho)) if c != 0]
    for across, up in (*_DIRECTIONS, *flattest):
        lines = [_on_line(weighted, across, up, offset) for offset in _TYPICAL]
        for end, side in ((sympy.oo, -1), (-sympy.oo, 1)):
            if all(plainly_diverges_at(line, end, side) for line in lines):
                heading = ", ".join(f"{float(-side * step) + 0:.3g}" for step in (across, up))
                raise DivergenceError(
                    f"in the direction ({heading}) of the standardised pair it grows too fast "
                    "for the Gaussian density to make up for it"
                )


def _on_line(expr: Expr, across: Expr, up: Expr, offset: Expr) -> Expr:
    line = expr.xreplace({X: across * X - up * offset, Y: up * X + across * offset})
    return line.replace(sympy.exp, lambda exponent: sympy.exp(_collected(exponent)))


def _collected(exponent: Expr) -> Expr:
    return sympy.expand(exponent) if exponent.is_polynomial(X) else exponent


def _is_mild(expr: Expr) -> bool:
    """Whether no singularity of `expr` is worse than a power of a logarithm."""
    if envelope_of(expr, (X, Y)) is not None:
        return True
    if isinstance(expr, sympy.log):
        return envelope_of(expr.args[0], (X, Y)) is not None and has_plain_zeros(expr.args[0])
    if expr.is_Pow:
        return bool(expr.exp.is_Rational and expr.exp > 0) and _is_mild(expr.base)
    return isinstance(expr, sympy.Add | sympy.Mul | sympy.Abs) and all(map(_is_mild, expr.args))


def _examine_poles(expr: Expr, rho: Expr) -> None:
    """On a patch every singularity lies along an edge, so a typical line across it decides."""
    reach = _NEAR_REACH if structure.is_periodic(expr) else 256 << structure.detail_bits(expr)
    _, cells = independent_cells(expr, rho, reach)  # This also raises if `expr` is not real.
    undecided = False
    for cell in () if _is_mild(expr) else cells:
        for patch in patches(cell, S.One, may_vanish):
            for vanishing, (moving, fixed) in zip(patch.vanishing, ((X, Y), (Y, X)), strict=True):
                if vanishing:
                    line = patch.formula.xreplace({moving: X, fixed: _TYPICAL[0]})
                    verdict = converges_at(line, S.Zero, 1)
                    if verdict is False:
                        raise DivergenceError(
                            "it has a pole, at a point or along a curve, that is not integrable"
                        )
                    undecided |= verdict is None
    if undecided:
        raise ConvergenceError("Its behaviour near a singular point is unclear. Simplify it.")
