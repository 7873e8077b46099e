"""Where on the spectrum of a matrix a function is defined, and where it is analytic."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.equations.problem import Problem, Values
from theorykit.equations.root import Root
from theorykit.equations.spectra.contour import is_plain
from theorykit.equations.spectra.transform import Transform
from theorykit.equations.spectrum import Spectrum
from theorykit.equations.support import spectrum_at
from theorykit.errors import ConvergenceError, InputError, TheoryError, UnresolvedZeroError
from theorykit.formulas.mpmath_form import Number, to_mpmath
from theorykit.formulas.structure import X, degree, normal_form
from theorykit.formulas.symbols import substitute, symbol
from theorykit.matrices.ridges import Resolvent
from theorykit.matrices.terms import VARIABLE
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.evaluate import approximate, evalf
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.pieces import all_critical_arguments, is_singular_at, pieces

# Edges and atoms are known to 10 digits, so each is widened by this share.
_PADDING = 2e-9
# Beside a removable singularity, a function changes by less than _STEADY over the step _NEAR.
_NEAR, _STEADY = sympy.Rational(1, 2**200), 2.0**-150
_HIGHEST_DEGREE, _MOST_DOUBLINGS, _DIGITS, _BESIDE_BITS = 8, 4, 50, 1_280


class NotAnalyticError(ConvergenceError):
    """A function cannot be written as a sum of resolvents on a spectrum."""


def transform_of(problem: Any, values: Values, z: sympy.Symbol) -> Transform:
    """The trace that a pencil's `problem` gives, as a function of the z in its (A + z)⁻¹."""
    problem = dataclasses.replace(problem, branch=Resolvent(problem.branch.stages, z))
    return Transform(Root.of(problem, 0, values), z)


@dataclass(frozen=True)
class Base:
    """A symmetric matrix of which a function is taken, as `text` and by its transform."""

    text: str
    transform: Transform

    @property
    def shift(self) -> sympy.Symbol:
        return self.transform.z

    def values_from(self, problem: Problem, values: Sequence[sympy.Expr]) -> Values:
        """Its own values, given those of a problem that has all its names."""
        pairs = zip(problem.parameters, values, strict=True)
        named = {p.name: x for p, x in pairs if p.is_real and p != self.shift}
        return tuple(substitute(value, named) for value in self.transform.root.values)

    def spectrum(self, problem: Problem, values: Sequence[sympy.Expr]) -> Spectrum:
        return spectrum_at(self.transform, self.values_from(problem, values))


@dataclass(frozen=True)
class OnSpectrum:
    """`formula` on intervals that hold the spectrum. An atom at 0 is the interval (0, 0).

    It is not analytic at the `singular` points, and may change quickly at the `landmarks`.
    """

    formula: sympy.Expr
    text: str
    support: tuple[tuple[float, float], ...]
    singular: tuple[float, ...]
    landmarks: tuple[float, ...]

    def at(self, points: Array, bits: int) -> list[Number]:
        """Its values, with errors of about 2**-bits of the largest."""
        formula, ctx = self.formula, context(2 * bits)
        probes = [x for x in points[[0, 1 % len(points), len(points) // 2, -1]] if x]
        for _ in range(_MOST_DOUBLINGS):
            known = ({VARIABLE: Approximation(ctx.mpf(x), ctx.zero)} for x in probes)
            found = [approximate(formula, ctx, point) for point in known]
            if all(x.error <= ctx.ldexp(max(abs(y.value) for y in found), -bits) for x in found):
                break
            ctx = context(2 * ctx.prec)
        function = to_mpmath(formula, [VARIABLE], ctx)

        def value(x: float) -> Number:
            try:
                if x and ctx.isfinite(y := ctx.convert(function(ctx.mpf(x)))):
                    return y.real
            except (ArithmeticError, ValueError):
                pass
            if (careful := value_at(formula, sympy.Rational(x), bits // 3)) is None:
                raise InputError(f"{self.text} is not defined at the eigenvalue {x:.6g}.")
            return approximate(careful, ctx).value

        return list(map(value, points.tolist()))

    def avoids_zeros_of(self, exprs: Sequence[sympy.Expr]) -> bool:
        """Whether each is analytic, and nowhere 0, on the support."""
        inverses = [normal_form(1 / x.xreplace({VARIABLE: X})) for x in exprs]
        return all(is_plain(f, *interval) for f in inverses for interval in self.support)


@cached(256)
def value_at(formula: sympy.Expr, x: sympy.Expr, digits: int = _DIGITS) -> sympy.Float | None:
    """The value at x, or the limit where the formula is 0/0; None unless it is finite and real."""
    if not (value := formula.xreplace({VARIABLE: x})).has(sympy.nan, sympy.zoo):
        return _number(value, digits)
    above, nearer, below = _beside(formula, x)
    if not _are_steady([above, nearer, *([] if below is None else [below])]):
        return None
    return nearer if digits <= _DIGITS else _number_at(formula, x + _NEAR / 100**digits, digits)


@cached(64)
def _beside(formula: sympy.Expr, x: sympy.Expr) -> list[sympy.Float | None]:
    return [_number_at(formula, x + step) for step in (_NEAR, _NEAR**2, -_NEAR)]


def _number_at(formula: sympy.Expr, x: sympy.Expr, digits: int = _DIGITS) -> sympy.Float | None:
    """As `_number`. One evaluation with many bits mostly spares SymPy's slow substitution."""
    ctx = context(_BESIDE_BITS)
    with contextlib.suppress(TheoryError):
        value, error = approximate(formula, ctx, {VARIABLE: approximate(x, ctx)})
        if not value.imag and error * 10 ** (digits + 2) < abs(value):
            return sympy.Float(ctx.nstr(value, digits + 2), digits)
    return _number(formula.xreplace({VARIABLE: x}), digits)


def _are_steady(values: list[Any]) -> bool:
    return None not in values and max(values) - min(values) <= _STEADY * max(1, abs(values[0]))


@cached(512)
def analysed(formula: sympy.Expr, matrix: str, spectrum: Spectrum) -> OnSpectrum:
    """Raises InputError if it is not defined there, and else perhaps NotAnalyticError."""
    text = f"The function {formula.xreplace({VARIABLE: symbol('x')})} of x = {matrix}"
    bands, support = (
        [*spectrum._intervals(), *((x, x) for x in spectrum.atoms)],
        support_of(spectrum),
    )
    rough = [(a, b) for a, b in support if a < b and not _is_analytic(formula, a, b)]
    for low, high in bands:
        if (rough or low == high) and (reason := _why_undefined(formula, low, high)):
            raise InputError(f"{text} is not defined on its spectrum: {reason}.")
    for low, high in rough:
        raise NotAnalyticError(
            f"{text} has a kink, a jump or a singularity on its spectrum, between {low:.6g} and "
            f"{high:.6g}. It cannot be differentiated, or stand with a second function."
        )
    lines = [x.as_poly(VARIABLE) for x in all_critical_arguments(formula) if x.has(VARIABLE)]
    zeros = {-p.TC() / p.LC() for p in lines if p is not None and p.degree() == 1}
    singular = [float(x) for x in zeros if not _is_removable(formula, x)]
    inner = {x for part in formula.atoms(sympy.Function, sympy.Pow) for x in part.args}
    polynomials = (_coefficients(x) for x in inner if isinstance(x, sympy.Expr))
    found = (np.roots(g) for p in polynomials if p is not None for g in (p, np.polyder(p)))
    landmarks = {x for roots in found for x in roots.real.tolist()}
    inside = [x for x in landmarks if support[0][0] < x < support[-1][1]]
    return OnSpectrum(formula, text, support, tuple(sorted(singular)), tuple(sorted(inside)))


def support_of(spectrum: Spectrum) -> tuple[tuple[float, float], ...]:
    """Rising intervals, no two of which meet, that hold all the eigenvalues."""
    merged: list[tuple[float, float]] = []
    for a, b in sorted([*spectrum._intervals(), *((x, x) for x in spectrum.atoms)]):
        low, high = a - abs(a) * _PADDING, b + abs(b) * _PADDING
        if merged and low <= merged[-1][1]:
            low, high = merged[-1][0], max(high, merged.pop()[1])
        merged.append((low, high))
    return tuple(merged)


def _coefficients(expr: sympy.Expr) -> Array | None:
    """Those of a polynomial of low degree, the highest first."""
    if not 0 < degree(expr, (VARIABLE,)) <= _HIGHEST_DEGREE:
        return None
    coefficients = np.array([float(c) for c in sympy.Poly(expr, VARIABLE).all_coeffs()])
    return coefficients if np.isfinite(coefficients).all() else None


def _why_undefined(formula: sympy.Expr, low: float, high: float) -> str:
    """Of an atom, or of a band without its last digits at each edge."""
    if low == high:
        value = value_at(formula, sympy.Rational(str(low)))
        return "" if value is not None else f"a share of the eigenvalues is {low:g}"
    start, end = (
        sympy.Rational(x + side * abs(x) * _PADDING) for x, side in ((low, 1), (high, -1))
    )
    try:
        parts = pieces(normal_form(formula.xreplace({VARIABLE: X})), start, max(start, end))
    except ConvergenceError:
        raise
    except TheoryError:
        return f"it is not finite and real on all of [{low:.6g}, {high:.6g}]"
    for part in parts[1:]:
        far, near, _ = _beside(formula, part.low)
        if far and near and abs(near) * _STEADY > abs(far):
            return f"it has a pole at {float(part.low):.6g}"
    return ""


def _is_analytic(formula: sympy.Expr, *band: float) -> bool:
    low, high = map(sympy.Rational, band)
    try:
        parts = pieces(normal_form(formula.xreplace({VARIABLE: X})), low, high)
    except TheoryError:
        return False
    if any(left.formula != right.formula for left, right in itertools.pairwise(parts)):
        return False
    branch = parts[0].formula
    ends = [x for x in (low, *(part.high for part in parts)) if is_singular_at(branch, x)]
    if not all(_is_removable(branch.xreplace({X: VARIABLE}), x) for x in ends):
        return False
    if not low <= 0 <= high:
        return True
    # An atom may sit at an edge at 0, so there the value itself counts.
    return _are_steady(
        [value_at(f, sympy.S.Zero) for f in (formula, branch.xreplace({X: VARIABLE}))]
    )


def _is_removable(formula: sympy.Expr, point: sympy.Expr) -> bool:
    """Whether the formula is real and steady on both sides of the point, and at it."""
    return _are_steady([*_beside(formula, point), value_at(formula, point)])


def _number(value: sympy.Expr, digits: int = _DIGITS) -> sympy.Float | None:
    """None unless it is finite and real."""
    try:
        number = evalf(value, digits)
    except UnresolvedZeroError:
        return sympy.S.Zero
    except TheoryError:
        return None
    return number if number.is_real else None
