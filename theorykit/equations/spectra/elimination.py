"""One polynomial equation P(m, w) = 0 for a Stieltjes transform m(w), from rational equations."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable

import sympy
from sympy import QQ, Expr, Poly
from sympy.polys.fields import FracElement, FracField

from theorykit.equations.spectra.transform import Transform
from theorykit.equations.tape import Sealed
from theorykit.formulas.floats import exact_value
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.means import DiscreteMean
from theorykit.numerics.precision import context

M, W = sympy.Dummy("m"), sympy.Dummy("w")
# Past these sizes, algebra is slower than a numerical search.
_MOST_UNKNOWNS, _MOST_POINTS, _MOST_TERMS, _HIGHEST_DEGREE = 16, 256, 150, 16
_RESULTANT_TERMS, _RESULTANT_BITS = 500, 1_000_000
# A constant that is no fraction is rounded to this precision.
_CONSTANT_BITS = 80

_Point = tuple[tuple[Expr, Expr], ...]


class NoCurveError(Exception):
    """The equations are not rational, are too large, or have a case that algebra leaves open."""


def require(condition: object) -> None:
    if not condition:
        raise NoCurveError


def curve_of(transform: Transform) -> tuple[Poly, bool]:
    """P, which may have further factors, and whether no constant in it had to be rounded."""
    problem = transform.root.problem
    require(len(problem.unknowns) <= _MOST_UNKNOWNS)
    field = FracField((*problem.unknowns, W), QQ)
    *unknowns, w = field.gens
    read = _Reader(field)
    known = dict.fromkeys(problem.symbols, field.zero)
    known |= zip(problem.unknowns, unknowns, strict=True)
    for parameter, value in zip(problem.parameters, transform.root.values, strict=True):
        is_variable = parameter == transform.z
        known[parameter] = w * transform.rate if is_variable else read(value)
    read.symbols = known
    try:
        equations = [read(residual) for residual in problem.residuals]
        left = set(range(len(unknowns))) - {transform.root.index}
        while left:
            equations = _without_one_unknown(equations, left)
    except ZeroDivisionError:
        raise NoCurveError from None
    own = problem.unknowns[transform.root.index]
    curve = Poly(equations[0].numer.as_expr().xreplace({own: transform.x_sign * M}), M, W)
    # A factor that holds only w is no equation for m.
    curve = curve.clear_denoms(convert=True)[1].eject(W).primitive()[1].inject()
    require(curve.degree(M) > 0)
    _require_small_resultant(curve, curve)  # Its discriminant is needed next.
    return curve.sqf_part(), read.is_exact


class _Reader:
    """Formulas as elements of a field of rational functions, in which `symbols` have values."""

    def __init__(self, field: FracField) -> None:
        self.field, self.is_exact = field, True
        self.symbols: dict[Expr, FracElement] = {}
        self._known: dict[tuple[Expr, _Point], FracElement] = {}

    def __call__(self, expr: Expr, point: _Point = ()) -> FracElement:
        """`point` holds the values of the variables of the mean in which `expr` stands."""
        key = expr, () if isinstance(expr, DiscreteMean) else point
        if key not in self._known:
            self._known[key] = self.symbols[expr] if expr in self.symbols else self._read(*key)
        return self._known[key]

    def _read(self, expr: Expr, point: _Point) -> FracElement:
        if expr.is_Rational:
            return self.field(expr)
        if isinstance(expr, Sealed):
            return self(expr.content, point)
        if isinstance(expr, DiscreteMean):
            terms = (self(share) * self(expr.integrand, own) for own, share in _points(expr))
            return _combined(operator.add, terms)
        if expr.is_Add or expr.is_Mul:
            parts = (self(part, point) for part in expr.args)
            return _combined(operator.add if expr.is_Add else operator.mul, parts)
        if expr.is_Pow and expr.exp.is_Integer and expr.base not in dict(point):
            require(abs(expr.exp) <= _HIGHEST_DEGREE)
            return _small(self(expr.base, point) ** int(expr.exp))
        if (there := expr.xreplace(dict(point))) != expr:
            return self(there)
        require(not expr.free_symbols and not expr.has(Sealed))
        value, error = approximate(expr, context(_CONSTANT_BITS))
        require(not value.imag and error < abs(value) * 2.0**-60)
        self.is_exact = False
        return self.field(exact_value(value.real))


def _points(mean: DiscreteMean) -> Iterable[tuple[_Point, Expr]]:
    """The values of the variables that the integrand holds, with their shares."""
    require(len(mean.pairs) <= _MOST_POINTS)
    is_hidden, held = mean.integrand.has(Sealed), mean.integrand.free_symbols
    shares: dict[_Point, Expr] = {}
    for values, share in mean.pairs:
        pairs = zip(mean.variables, values, strict=True)
        point = tuple(pair for pair in pairs if is_hidden or pair[0] in held)
        shares[point] = shares.get(point, 0) + share
    return shares.items()


def _combined(operation: Callable[..., FracElement], parts: Iterable[FracElement]) -> FracElement:
    return functools.reduce(lambda total, part: _small(operation(total, part)), parts)


def _small(fraction: FracElement) -> FracElement:
    for side in (fraction.numer, fraction.denom):
        require(len(side) <= _MOST_TERMS and max(side.degrees()) <= _HIGHEST_DEGREE)
    return fraction


def _without_one_unknown(equations: list[FracElement], left: set[int]) -> list[FracElement]:
    """One equation fewer, without one of the unknowns `left`, which is taken off that set."""
    choices = [
        (degree, len(f.numer), at, k)
        for at, f in enumerate(equations)
        for k in left
        if (degree := f.numer.degree(k)) > 0
    ]
    require(choices)
    degree, _, at, k = min(choices)
    left.remove(k)
    pivot, others = equations[at], equations[:at] + equations[at + 1 :]
    return [(_substituted if degree == 1 else _resultant)(f, pivot, k) for f in others]


def _substituted(f: FracElement, pivot: FracElement, k: int) -> FracElement:
    """`f` where `pivot`, which is linear in unknown number k, is 0."""
    above, below = -pivot.numer.coeff_wrt(k, 0), pivot.numer.coeff_wrt(k, 1)
    sides, degree = [], max(f.numer.degree(k), f.denom.degree(k))
    for side in (f.numer, f.denom):
        total = side.ring.zero
        for power in range(degree, -1, -1):
            total = total * above + side.coeff_wrt(k, power) * below ** (degree - power)
            require(len(total) <= 2 * _MOST_TERMS)
        sides.append(total)
    require(all(sides))
    return _small(f.new(*sides))


def _resultant(f: FracElement, pivot: FracElement, k: int) -> FracElement:
    if f.numer.degree(k) <= 0:
        return f.field(f.numer)
    order = f.field.symbols[k], *f.field.symbols[:k], *f.field.symbols[k + 1 :]
    first, second = (
        Poly(x.numer.as_expr(), *order).clear_denoms(convert=True)[1] for x in (f, pivot)
    )
    _require_small_resultant(first, second)
    require(not (result := first.resultant(second)).is_zero)
    return f.field(result.as_expr())


def _require_small_resultant(first: Poly, second: Poly) -> None:
    """Its terms and their bits are bounded beforehand, since SymPy could take minutes over it."""
    (p, *own), (q, *other) = first.degree_list(), second.degree_list()
    terms = math.prod(a * q + b * p + 1 for a, b in zip(own, other, strict=True))
    bits = q * int(first.max_norm()).bit_length() + p * int(second.max_norm()).bit_length()
    require(terms <= _RESULTANT_TERMS and terms * bits <= _RESULTANT_BITS)
