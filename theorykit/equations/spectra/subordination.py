"""A fast way to the edges and the density when the equations reduce to one scalar equation.

For a sample covariance or a Wigner matrix plus a diagonal one, the eigenvalue x is a function of
one auxiliary point u: x(u) = a u + c + Σ wᵢ/(u − tᵢ), with all wᵢ ≥ 0. The edges are its values
where x′(u) = 0 on the real axis (Silverstein and Choi 1995; Biane 1997). For x inside the support,
x(u) = x has exactly one solution above the axis.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy
from numpy.polynomial.polynomial import polyval2d
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.distributions.components import Atoms, Density, Measured
from theorykit.distributions.density_panels import in_numbers
from theorykit.distributions.law import Distribution
from theorykit.equations.spectra.population import PopulationSpectrum
from theorykit.equations.spectra.transform import SHORT_BITS, Support, Transform
from theorykit.equations.tape import Sealed
from theorykit.formulas.mpmath_form import Context
from theorykit.numerics.arithmetic import Array, Precise
from theorykit.numerics.budget import within_budget
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.means import DiscreteMean, Mean
from theorykit.numerics.precision import context

# The auxiliary point, the mean of 1/(t − u), and t.
_U, _G, _T = (sympy.Dummy(name) for name in "uGt")
_EPS, _EDGE_ERROR, _DENSITY_ERROR = 2.0**-52, 2e-11, 1e-9
_MOST_STEPS, _BISECTIONS, _COARSE = 120, 40, 8
# Floats cannot follow u closer to a tᵢ than this share of its size.
_NEAREST = 1e-13
_MOST_UNKNOWNS, _LONGEST, _CALLS = 3, 100, 2_000_000


class _OtherFormError(Exception):
    """The equations do not reduce to one."""


@dataclass(frozen=True)
class Subordination:
    """x and the Stieltjes transform `m` as rational functions of u and G = E 1/(t − u).

    They may also hold the `mean` of t. x is a line in u, plus G times a quadratic `_factor`.
    Where floats cannot follow this equation, the `general` ones take over.
    """

    population: PopulationSpectrum
    x: Expr
    m: Expr
    mean: Expr
    general: Transform

    @cached_property
    def _floats(self) -> list[Array]:
        return _polynomials(self, None)

    @cached_property
    def _factor(self) -> Array:
        return self._floats[0][::-1, 1]

    @cached_property
    def _rate(self) -> float:
        """The a of the equation. If it is negative, u lies below the axis."""
        return self._floats[0][1, 0] - self._factor[0]

    def is_valid(self) -> bool:
        """Whether x has the form above, and a and all wᵢ have one sign."""
        if self._floats[0].shape != (3, 2) or self._floats[0][2, 0] or not self._rate:
            return False
        low, high = self.population.intervals.T
        t = np.append(self.population.atoms[0], np.linspace(low, high, 1000))
        weights = -np.polyval(self._factor, t) / self._rate
        return bool((weights >= 0).all() and weights.any())

    def _at(self, u: Array) -> tuple[Array, Array, Array, Array]:
        """x(u), its rounding error, x′(u) and G(u)."""
        (g, pull), error = self.population.means(u, [(np.ones(1), 1), (self._factor, 2)])
        size = polyval2d(abs(u), abs(g), abs(self._floats[0])) + abs(u * (self._rate + pull))
        error = 8 * _EPS * size + error * abs(np.polyval(self._factor, u))
        return polyval2d(u, g, self._floats[0]), error, self._rate + pull, g

    def _stieltjes(self, u: Array, g: Array, ctx: Context | None = None) -> Array:
        _, above, below = self._floats if ctx is None else _polynomials(self, ctx)
        return polyval2d(u, g, above) / polyval2d(u, g, below)

    def support(self) -> Support | None:
        """None if floats do not give 10 digits."""
        with np.errstate(all="ignore"):
            u, atoms = np.sort(self._turning_points()), []
            edges, errors, _, _ = self._at(u)
            # Only where the factor is 0 can the transform have a pole.
            a, b, c = self._factor
            is_square = a and abs(b * b - 4 * a * c) <= 16 * _EPS * b * b
            for root in [-b / (2 * a)] if is_square else np.roots(self._factor).real:
                location = np.polyval(self._floats[0][::-1, 0], root)
                distances = abs(self._poles() - root)
                is_there = abs(u - root) < 64 * _EPS * distances[distances > 0].min()
                # Short constants cannot bring an edge this close to the root unless it is there.
                if is_there.any() and self.general.detail_bits() > SHORT_BITS:
                    return None
                edges[is_there], errors[is_there] = location, 0
                room = abs(edges - location)[~is_there].min()
                height = room * np.array([1, 2]) * (1e-14 if is_there.any() else 1e-7)
                point = self._solved(location + 1j * height)
                masses = height * self._stieltjes(point, self._at(point)[3]).imag
                if abs(masses[1] / masses[0] - 1) < 1e-11:
                    atoms.append((float(location), masses[0]))
                elif not (abs(masses).max() < 1e-9 or masses[1] > 1.2 * masses[0] > 0):
                    return None
        is_right = (errors <= _EDGE_ERROR * abs(edges)).all()
        is_apart = (abs(np.diff(edges)) > 1e-8 * abs(edges[1:])).all()
        return Support(sorted(edges), atoms) if is_right and is_apart else None

    def _poles(self) -> Array:
        """A row (low, high) for each atom with wᵢ > 0 and each interval with density, rising."""
        t = self.population.atoms[0]
        t = t[np.polyval(self._factor, t) != 0]
        rows = np.concatenate([np.column_stack([t, t]), self.population.intervals])
        low, high = rows[np.argsort(rows[:, 0], kind="stable")].T
        high = np.maximum.accumulate(high)
        is_first = np.append(True, low[1:] > high[:-1])
        return np.column_stack([low[is_first], high[np.roll(is_first, -1)]])

    def _turning_points(self) -> Array:
        """The real u at which Σ wᵢ/(u − tᵢ)² = a. That sum is convex between any two tᵢ.

        If it stays below a up to the end of a density, that end takes the place of such a point.
        """

        def powers(u: Array, degree: int) -> Array:
            return self.population.means(u, [(-self._factor / self._rate, degree)])[0][0]

        (low, high), (t, shares) = self._poles().T, self.population.atoms
        # The two nearest terms alone show that most gaps between atoms open none in the support.
        w = np.zeros(len(low))
        at = np.searchsorted(t, low[low == high])
        w[low == high] = -shares[at] * np.polyval(self._factor, t[at]) / self._rate
        gaps = np.flatnonzero((np.cbrt(w[:-1]) + np.cbrt(w[1:])) ** 3 < (low[1:] - high[:-1]) ** 2)
        lowest = _crossing(lambda u: powers(u, 3), high[gaps], low[gaps + 1], _BISECTIONS // 2)
        is_open = powers(lowest, 2) < 1
        gaps, lowest = gaps[is_open], lowest[is_open]
        outside = np.concatenate([lowest, lowest, [low[0] - self._reach, high[-1] + self._reach]])
        poles = np.concatenate([high[gaps], low[gaps + 1], [low[0], high[-1]]])
        # Each point is found as a distance from its pole, which may be of any size.
        sides, far = np.sign(outside - poles), np.log(abs(outside - poles))
        near = np.maximum(far - 45, np.log(abs(poles) * _NEAREST))
        logs = _crossing(lambda s: 1 - powers(poles + sides * np.exp(s), 2), near, far, _BISECTIONS)
        u = poles + sides * np.exp(logs)
        polished = u - (powers(u, 2) - 1) / (2 * powers(u, 3))
        is_an_end = np.isin(poles, self.population.intervals)
        return np.where(logs > near + 1e-6, polished, np.where(is_an_end, u, np.nan))

    @cached_property
    def _reach(self) -> float:
        """A distance from all the tᵢ at which the sum of the wᵢ/(u − tᵢ)² is well below a."""
        ends = self._poles()[[0, -1], [0, 1]]
        return 2 * np.sqrt(
            abs(np.polyval(self._factor, np.linspace(ends[0], ends[1], 3)) / self._rate).sum()
        )

    def _solved(self, x: Array, start: Array | None = None) -> Array:
        """The u with x(u) = `x`, by Newton's method with short steps; NaN where it fails."""
        if start is None:
            low, high = self._poles()[[0, -1], [0, 1]]
            height = np.sign(self._rate) * (high - low + self._reach)
            start = np.full(len(x), (low + high) / 2 + 1j * height)
        u, active = start.astype(complex), np.arange(len(x))
        for _ in range(_MOST_STEPS):
            here = u[active]
            reached, error, slope, _ = self._at(here)
            miss, height = reached - x[active], abs(here.imag)
            # From far off, aim above the axis: below it x(u) has turning points.
            is_far = abs(miss) > 0.3 * abs(slope) * height
            step = (miss - 0.25j * is_far * abs(miss)) / slope
            u[active] = here - step * np.minimum(1, 0.8 * height / abs(step + 1e-300))
            is_settled = ~(abs(step) > 1e-9 * height) | (abs(miss) <= error)
            if not len(active := active[~is_settled]):
                break
        u[active] = np.nan
        return u

    def density(self, x: Array) -> Array:
        """The density at points inside the support."""
        order = np.argsort(x)
        with np.errstate(all="ignore"):
            few = x[np.append(order[::_COARSE], order[-1])]
            u = self._solved(x, np.interp(x, few, self._solved(few)))
            if (is_lost := np.isnan(u)).any():
                u[is_lost] = self._solved(x[is_lost])
            _, error, slope, g = self._at(u)
            m = self._stieltjes(u, g)
            relative = error / abs(slope * u.imag) + 8 * _EPS * abs(m / m.imag)
        values, is_lost = m.imag / np.pi, ~((relative < _DENSITY_ERROR) & (m.imag > 0))
        if is_lost.any():
            ctx = context(128)
            points = np.array([ctx.mpc(point) for point in x[is_lost]])
            precise, _, found = self._polished(points, u[is_lost], ctx)
            heights = np.array([float(value.imag) / np.pi for value in precise])
            if (rest := ~(found & (heights > 0))).any():
                heights[rest] = self.general.density(x[is_lost][rest])
            values[is_lost] = heights
        return values

    def along(self, points: Array, ctx: Context) -> tuple[Array, Array]:
        """As `Transform.along`."""
        with np.errstate(all="ignore"):
            rough = points.astype(complex)
            # A point on the axis is reached from a little above it.
            start = self._solved(rough + 1j * np.maximum(_NEAREST * abs(rough) - rough.imag, 0))
            values, errors, found = self._polished(points, start, ctx)
        return (values, errors) if found.all() else self.general.along(points, ctx)

    def _polished(self, x: Array, start: Array, ctx: Context) -> tuple[Array, Array, Array]:
        """The transform, its error and whether it was found. Corrections use the float slope."""
        with np.errstate(all="ignore"):
            _, error, slope, g = self._at(start)
            noise, nudge = error / abs(slope), 1e-6 * abs(start)
            found = noise < 1e-6 * np.minimum(abs(start), abs(slope / self._rate) * self._reach)
            # How far the transform moves with u and with G, relative to their own sizes.
            m = self._stieltjes(start, g)
            by_u, by_g = (
                abs(self._stieltjes(*at) - m) * 1e6
                for at in ((start + nudge, g), (start, g * (1 + 1e-6)))
            )
            g_slope = abs(self.population.means(start, [(np.ones(1), 2)])[0][0] / g)
            spread = noise / _EPS * (by_u / abs(start) + by_g * g_slope) + 8 * (
                by_u + by_g + abs(m)
            )
        to_precise, active = Precise(ctx).to_complex, np.flatnonzero(found)
        u, g = to_precise(np.where(found, start, 1j)), to_precise(np.where(found, g, 1j))
        for _ in range(ctx.prec // 16 + 2):
            if not len(active):
                break
            g[active] = self.population.precisely(u[active], ctx)
            miss = polyval2d(u[active], g[active], _polynomials(self, ctx)[0]) - x[active]
            step = miss * to_precise(1 / slope[active])
            is_open = ~(abs(step) <= noise[active].astype(object) * (16 * ctx.eps / _EPS))
            u[active[is_open]] -= step[is_open]
            active = active[is_open]
        found[active] = False
        return (
            self._stieltjes(u, g, ctx),
            np.nan_to_num(spread).astype(object) * (32 * ctx.eps),
            found,
        )


def _crossing(function: Callable[[Array], Array], below: Array, above: Array, steps: int) -> Array:
    """Where a rising function passes 0, by bisection."""
    for _ in range(steps):
        middle = (below + above) / 2
        is_above = function(middle) > 0
        below, above = np.where(is_above, below, middle), np.where(is_above, middle, above)
    return (below + above) / 2


@cached(32)
def _polynomials(scalar: Subordination, ctx: Context | None) -> list[Array]:
    """The coefficients in u and G, lowest first, of x and of the two sides of m's fraction."""
    own, matrices = ctx or context(80), []
    for expr in (scalar.x, *scalar.m.as_numer_denom()):
        terms = sympy.Poly(expr, _U, _G).terms()
        matrix = np.full(np.max([(2, 1), *(powers for powers, _ in terms)], axis=0) + 1, own.zero)
        for powers, coefficient in terms:
            matrix[powers] = approximate(coefficient.xreplace({_T: scalar.mean}), own).value
        matrices.append(in_numbers(matrix, ctx))
    return matrices


def subordination_of(transform: Transform) -> Subordination | None:
    """The scalar equation, if algebra finds it."""
    with contextlib.suppress(_OtherFormError, sympy.PolynomialError, NotImplementedError):
        problem = transform.root.problem
        known = dict(zip(problem.parameters, transform.root.values, strict=True))
        known |= dict.fromkeys(set(problem.symbols) - {*problem.unknowns, *problem.parameters}, 0)
        known.pop(transform.z)
        means = set().union(*(residual.atoms(Mean) for residual in problem.residuals))
        _require(len({mean.args[1:] for mean in means}) == 1)
        _require(len(problem.unknowns) <= _MOST_UNKNOWNS)
        hidden = {mean: sympy.Dummy() for mean in sympy.ordered(means)}
        residuals = [f.xreplace(hidden).xreplace(known) for f in problem.residuals]
        integrands = {x: mean.integrand.xreplace(known) for mean, x in hidden.items()}
        everything = sympy.Tuple(*residuals, *integrands.values())
        _require(not everything.has(Sealed, Mean) and sympy.count_ops(everything) < _LONGEST)
        mean = next(iter(hidden))
        parts = mean.args[2].xreplace(known)
        law = Distribution(
            sympy.Tuple((Atoms(parts), 1)) if isinstance(mean, DiscreteMean) else parts
        )
        _require(not law.free_symbols)
        _require(all(isinstance(c, Atoms | Measured | Density) for c, _ in law.components))
        where = transform, residuals, integrands, mean.variables
        if (reduced := within_budget(lambda: _reduced(*where), calls=_CALLS)) is None:
            return None
        monomial, x, m = reduced
        population = PopulationSpectrum(law.pushed(sympy.Tuple(monomial), mean.variables))
        _require(np.isfinite(population.intervals).all())
        mean_of_t = law.mean_of(monomial, mean.variables).doit() if (x + m).has(_T) else S.Zero
        found = Subordination(population, x, m, mean_of_t, transform)
        return found if found.is_valid() else None
    return None


def _reduced(
    transform: Transform,
    residuals: list[Expr],
    integrands: dict[Expr, Expr],
    variables: sympy.Tuple,
) -> tuple[Expr, Expr, Expr]:
    """The function t of the variables that the means hold, and x and the transform in u and G."""
    fractions = [sympy.cancel(sympy.together(f)).as_numer_denom() for f in integrands.values()]
    bottom = sympy.Poly(fractions[0][1], *variables)
    _require(len(bottom.terms()) == 2 and not any(bottom.monoms()[1]))
    (powers, slope), (_, constant) = bottom.terms()
    monomial = sympy.Mul(*(v**k for v, k in zip(variables, powers, strict=True)))
    means = {}
    for symbol, (above, below) in zip(integrands, fractions, strict=True):
        top = sympy.cancel(above * bottom.as_expr() / (below * slope)).subs(monomial, _T)
        _require(not top.has(*variables) and sympy.degree(top, _T) <= 2)
        quotient, remainder = sympy.div(top, _T - _U, _T)
        means[symbol] = quotient + remainder * _G
    unknowns = [*transform.root.problem.unknowns, transform.z]
    equations = [*(f.xreplace(means) for f in residuals), constant + slope * _U]
    solution = _by_elimination([sympy.cancel(f) for f in equations], unknowns)
    x = sympy.cancel(-transform.x_sign * transform.z_sign * solution[transform.z])
    return monomial, x, sympy.cancel(transform.x_sign * solution[unknowns[transform.root.index]])


def _by_elimination(
    equations: list[Expr], unknowns: list[sympy.Symbol]
) -> dict[sympy.Symbol, Expr]:
    """The one solution, if at each stage some equation is linear in some unknown."""
    if not unknowns:
        return {}
    numerators = [sympy.factor_terms(f.as_numer_denom()[0]) for f in equations]
    for index in sorted(range(len(equations)), key=lambda k: sympy.count_ops(numerators[k])):
        for unknown in unknowns:
            if (polynomial := sympy.Poly(numerators[index], unknown)).degree() == 1:
                value = -polynomial.nth(0) / polynomial.nth(1)
                rest = [
                    sympy.cancel(f.xreplace({unknown: value}))
                    for k, f in enumerate(equations)
                    if k != index
                ]
                _require(not sympy.Tuple(*rest).has(sympy.nan, sympy.zoo))
                solution = _by_elimination(rest, [x for x in unknowns if x != unknown])
                return {**solution, unknown: value.xreplace(solution)}
    raise _OtherFormError


def _require(condition: object) -> None:
    if not condition:
        raise _OtherFormError
