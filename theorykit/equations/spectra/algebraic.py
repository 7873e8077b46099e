"""The edges and atoms of a law whose Stieltjes transform solves a polynomial P(m, w) = 0.

At an edge two roots m meet or one is infinite, and at an atom one has a pole. So each is a real
zero of the discriminant of P or of its leading coefficient (Rao and Edelman 2008). The transform
itself, taken between these zeros, tells which of them belong to the law.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr, Poly, Rational
from sympy.printing.printer import Printer

from theorykit.equations.continuation import Line, follow
from theorykit.equations.newton import Equations
from theorykit.equations.spectra.elimination import M, NoCurveError, W, curve_of, require
from theorykit.equations.spectra.transform import Support, Transform
from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.numerics.arithmetic import Array, Floats
from theorykit.numerics.evaluate import approximate, evalf
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import FLOAT_DIGITS, Approximation, context
from theorykit.numerics.roots import find_root

# Floats decide whether an interval holds eigenvalues only if it is this wide, beside all of them.
_WIDE = 1e-6
# Edges closer than this share of their size would be one edge at 10 digits.
_APART = 1e-8
# If constants were rounded, a zero or a share below this may have come from the rounding.
_FROM_ROUNDING = 1e-9
# The way down to an atom, in the logarithm of the height.
_DESCENT = 60.0


class PolynomialRoot(Node):
    """The only zero between two fractions of the polynomial with these whole coefficients."""

    is_real = True

    def approximate(self, ctx: Context) -> Approximation:
        polynomial, (low, high) = Poly(list(self.args[0]), W), self.args[1:]

        def value(x: Number) -> Number:  # It is exact, so that no cancellation can spoil its sign.
            return approximate(polynomial.eval(exact_value(x)), ctx).value

        return find_root(value, approximate(low, ctx).value, approximate(high, ctx).value, ctx)

    def doit(self, **hints: object) -> Expr:
        return self

    def _parts(self, printer: Printer) -> tuple[str, ...]:
        polynomial = Poly(list(self.args[0]), sympy.Symbol("x")).as_expr()
        return printer._print(polynomial), printer._print(evalf(self, 6))

    def _sympystr(self, printer: Printer) -> str:
        return "root({}, near {})".format(*self._parts(printer))

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        shown = r"\operatorname{{root}}\left({},\ x \approx {}\right)".format(*self._parts(printer))
        return f"{shown}^{{{exp}}}" if exp else shown


class _Zero(NamedTuple):
    rough: float
    exact: Expr


def algebraic_support(transform: Transform) -> tuple[Support, Support | None] | None:
    """The support in floats and, unless constants were rounded, exactly; None if algebra fails."""
    with contextlib.suppress(NoCurveError), np.errstate(all="ignore"):
        curve, is_exact = curve_of(transform)
        leading = Poly(curve.eject(W).LC(), W)
        singular = (Poly(curve.discriminant(), W) * leading).sqf_part()
        require(zeros := _real_zeros(singular))
        sizes = [abs(x.rough) for x in zeros if x.exact != 0] or [1.0]
        require(is_exact or min(sizes) > _FROM_ROUNDING * max(sizes))
        poles = _real_zeros(leading.sqf_part())
        require(all(x.exact.is_Rational for x in poles))
        inside, above = _sampled(transform, curve, zeros, poles, max(sizes))
        edges = [x for x, k in zip(zeros, np.diff(inside), strict=True) if k]
        shares = [
            _share(curve, x.exact, max(sizes), _clear_radius(singular, x.exact), m)
            for x, m in zip(poles, above, strict=True)
        ]
        atoms = [(x, share) for x, share in zip(poles, shares, strict=True) if share.exact != 0]
        require(is_exact or all(share.rough > _FROM_ROUNDING for _, share in atoms))
        for points in (edges, [x for x, _ in atoms]):
            rough = np.array([x.rough for x in points])
            require((np.diff(rough) > _APART * abs(rough[1:])).all())
        require(edges or atoms)
        in_floats, exactly = (
            Support([x[k] for x in edges], [(x[k], share[k]) for x, share in atoms]) for k in (0, 1)
        )
        return in_floats, exactly if is_exact else None
    return None


def _real_zeros(polynomial: Poly) -> list[_Zero]:
    """In rising order. Two that floats cannot tell apart are left to the numerical search."""
    zeros = []
    for factor, _ in polynomial.factor_list()[1]:
        whole = factor.clear_denoms(convert=True)[1].all_coeffs()
        if factor.degree() == 1:
            zeros.append(-whole[1] / whole[0])
        elif factor.degree() == 2 and max(map(abs, whole)) < 2**32:  # SymPy factors the radicand.
            a, b, c = whole
            signs = (1, -1) if b * b > 4 * a * c else ()
            zeros += [(sign * sympy.sqrt(b * b - 4 * a * c) - b) / (2 * a) for sign in signs]
        else:
            intervals = factor.intervals(fast=True, sqf=True)
            zeros += [PolynomialRoot(sympy.Tuple(*whole), *x) for x in intervals]
    found = sorted((_Zero(float(evalf(x, FLOAT_DIGITS)), x) for x in zeros), key=lambda x: x.rough)
    require(all(math.isfinite(x.rough) for x in found))
    require(all(b.rough - a.rough > 1e-13 * abs(a.rough) for a, b in itertools.pairwise(found)))
    return found


def _clear_radius(polynomial: Poly, centre: Rational) -> float:
    """A distance from `centre` within which it has no other zero, by Fujiwara's bound."""
    first, *others = polynomial.to_field().shift(centre).terms_gcd()[1].all_coeffs()[::-1]
    radii = [float(abs(first / c).evalf() ** (1 / k)) for k, c in enumerate(others, 1) if c]
    require((radius := min(radii, default=math.inf) / 2) > 0)
    return radius


def _sampled(
    transform: Transform, curve: Poly, zeros: list[_Zero], poles: list[_Zero], scale: float
) -> tuple[Array, Array]:
    """Whether each interval between the zeros holds density, and m at `scale` above each pole."""
    places = np.array([x.rough for x in zeros])
    ends = np.concatenate([places[:1] - scale, places, places[-1:] + scale])
    # In the very middle a symmetric transform is 0.
    between = ends[:-1] + np.diff(ends) / math.e
    points = np.append(between, [complex(x.rough, scale) for x in poles])
    # Where all roots are real, so is the transform.
    is_open = np.array([w.imag != 0 or _has_complex_roots(curve, w.real) for w in points])
    is_wide = np.append(np.diff(ends), [scale] * len(poles)) > _WIDE * scale
    values, errors = np.zeros(len(points), complex), np.where(is_open, np.inf, 0)
    if (at := is_open & is_wide).any():
        values[at], errors[at] = transform(points[at])
    inside = values.imag > 100 * errors
    for k in np.flatnonzero(is_open & ~(errors < 1e-9 * abs(values))):
        ctx = context(128 + 2 * transform.detail_bits())
        value, error = transform.at(ctx.mpc(points[k]), 0, ctx)
        values[k], errors[k], inside[k] = value, error, value.imag > 100 * error
    require(not (inside[0] or inside[len(zeros)] or (values.imag < -100 * errors).any()))
    require(all(map(_is_on, itertools.repeat(curve), values[is_open], points[is_open])))
    return inside[: len(between)], values[len(between) :]


def _has_complex_roots(curve: Poly, w: float) -> bool:
    there = curve.eval(W, Rational(w))
    return len(there.intervals(fast=True, sqf=True)) < there.degree()


def _is_on(curve: Poly, m: complex, w: complex) -> bool:
    """Elimination loses the solution if it divides by something that is 0 there."""
    ctx = context(64)
    terms = [int(c) * ctx.mpc(m) ** i * ctx.mpc(w) ** j for (i, j), c in curve.terms()]
    return bool(abs(sum(terms)) < 1e-7 * sum(map(abs, terms)))


def _share(curve: Poly, pole: Rational, height: float, radius: float, above: complex) -> _Zero:
    """The limit of s = (x − w) m as w falls to the pole x. It is a root of P's lowest terms.

    At `height` over the pole, m is `above`. Within `radius` of it, no two roots meet.
    """
    shifted = curve.to_field().shift_list([0, pole])
    lowest = min(j - i for i, j in shifted.monoms())
    terms = {
        (i, j - i - lowest): c * (-1) ** i * Rational(height) ** (j - i - lowest)
        for (i, j), c in shifted.terms()
    }
    # From here on, M stands for s and W for (w − x)/height.
    scaled = Poly.from_dict(terms, M, W, domain=sympy.QQ)
    limits = scaled.eval(W, 0).sqf_part()
    if limits.degree() == 1 and not limits.TC():
        return _Zero(0.0, sympy.S.Zero)
    equations = Equations.of([scaled.as_expr() / scaled.max_norm()], (M, W), moving=[1])
    near = math.log(min(radius / height, 1)) - _DESCENT
    line = Line(1, np.zeros(1), np.full(1, 1j), np.zeros(1), np.full(1, near))
    start = np.array([[-1j * height * above], [1j]])
    end, left = follow(equations, start, line, Floats()).point[:, 0]
    require(abs(left) * height < radius / 1000 and limits.degree() > 0)
    roots = np.roots([float(c) for c in limits.monic().all_coeffs()])
    nearest, *others = np.sort(abs(roots - end))
    require(nearest < min(others, default=1) / 8)
    shares = [
        x for x in _real_zeros(limits) if abs(x.rough - end) <= 2 * nearest + 1e-12 * abs(end)
    ]
    require(len(shares) == 1 and shares[0].rough >= 0)
    return shares[0]
