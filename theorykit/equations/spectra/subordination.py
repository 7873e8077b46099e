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
from sympy import Expr

from theorykit.distributions.components import Atoms, Measured, distinct_rows
from theorykit.equations.spectra.transform import Transform
from theorykit.equations.tape import Sealed
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.budget import within_budget
from theorykit.numerics.means import DiscreteMean, Mean

# The auxiliary point, the mean of 1/(t − u), and t.
_U, _G, _T = (sympy.Dummy(name) for name in "uGt")
_EPS, _EDGE_ERROR, _DENSITY_ERROR = 2.0**-52, 2e-11, 1e-9
_NUMBERS_AT_ONCE, _MOST_STEPS, _BISECTIONS, _COARSE = 60_000, 120, 64, 8
_MOST_UNKNOWNS, _LONGEST, _CALLS = 3, 100, 2_000_000


class _OtherFormError(Exception):
    """The equations do not reduce to one."""


@dataclass(frozen=True, eq=False)
class Subordination:
    """x = `line`(u) + `factor`(u) G, with G the mean of 1/(t − u) over `values` with `shares`.

    Polynomials list their highest coefficient first. The Stieltjes transform is the ratio of two
    in u and G, whose coefficients are the matrices in `transform`, lowest first.
    """

    values: Array
    shares: Array
    line: Array
    factor: Array
    transform: tuple[Array, Array]

    @cached_property
    def _weights(self) -> Array:
        return -self.shares * np.polyval(self.factor, self.values)

    @cached_property
    def _rate(self) -> float:
        return self.line[0] - self.factor[0]

    def is_valid(self) -> bool:
        """Whether a and all wᵢ have one sign. If it is negative, u lies below the axis."""
        return bool(self._rate and (self._weights / self._rate >= 0).all() and self._weights.any())

    def _at(self, u: Array) -> tuple[Array, Array, Array, Array]:
        """x(u), its rounding error, x′(u) and G(u)."""
        g, pull = np.empty((2, len(u)), u.dtype)
        length = max(1, _NUMBERS_AT_ONCE // len(self.values))
        for part in (slice(start, start + length) for start in range(0, len(u), length)):
            inverse = 1 / (self.values - u[part, None])
            g[part] = inverse @ self.shares
            pull[part] = (inverse * inverse) @ self._weights
        size = np.polyval(abs(self.line), abs(u)) + np.polyval(abs(self.factor), abs(u)) * abs(g)
        x = np.polyval(self.line, u) + np.polyval(self.factor, u) * g
        return x, 8 * _EPS * (size + abs(u * (self._rate - pull))), self._rate - pull, g

    def _stieltjes(self, u: Array, g: Array) -> Array:
        above, below = (np.polynomial.polynomial.polyval2d(u, g, c) for c in self.transform)
        return above / below

    def support(self) -> tuple[list[float], list[tuple[float, float]]] | None:
        """The edges, and the atoms with their masses; None if floats do not give 10 digits."""
        with np.errstate(all="ignore"):
            u = np.sort(self._turning_points())
            edges, errors, _, _ = self._at(u)
            scale, atoms = np.ptp(edges), []
            # Only where `factor` is 0 can the transform have a pole.
            for root in np.unique(np.roots(self.factor).real):
                location = np.polyval(self.line, root)
                is_hard = (
                    abs(u - root) < 64 * _EPS * abs(self.values - root)[self._weights != 0].min()
                )
                edges[is_hard], errors[is_hard] = location, 0
                if not is_hard.any():
                    height = abs(edges - location).min() * np.array([1e-7, 2e-7])
                    point = self._solved(location + 1j * height)
                    masses = height * self._stieltjes(point, self._at(point)[3]).imag
                    if abs(masses[1] / masses[0] - 1) < 1e-11:
                        atoms.append((location, masses[0]))
                    elif not abs(masses).max() < 1e-9:
                        return None
        is_right = (errors <= _EDGE_ERROR * abs(edges)).all()
        is_apart = (abs(np.diff(edges)) > 1e-8 * abs(edges[1:])).all() and scale > 0
        return (sorted(edges), atoms) if is_right and is_apart else None

    def _turning_points(self) -> Array:
        """The real u at which Σ wᵢ/(u − tᵢ)² = a. That sum is convex between any two tᵢ."""
        t, w = (x[self._weights != 0] for x in (self.values, self._weights / self._rate))

        def powers(u: Array, degree: int) -> Array:
            sums, length = np.empty(len(u)), max(1, _NUMBERS_AT_ONCE // len(t))
            for start in range(0, len(u), length):
                inverse = 1 / (t - u[start : start + length, None])
                square = inverse * inverse
                sums[start : start + length] = (square if degree == 2 else square * inverse) @ w
            return sums

        def crossing(function: Callable[[Array], Array], below: Array, above: Array) -> Array:
            for _ in range(_BISECTIONS):
                middle = (below + above) / 2
                is_above = function(middle) > 0
                below, above = np.where(is_above, below, middle), np.where(is_above, middle, above)
            return (below + above) / 2

        # The two nearest terms alone show that most gaps between the tᵢ open no gap in the support.
        gaps = np.flatnonzero((np.cbrt(w[:-1]) + np.cbrt(w[1:])) ** 3 < np.diff(t) ** 2)
        lowest = crossing(lambda u: powers(u, 3), t[gaps], t[gaps + 1])
        is_open = powers(lowest, 2) < 1
        gaps, lowest, reach = gaps[is_open], lowest[is_open], 2 * np.sqrt(w.sum())
        outside = np.concatenate([lowest, lowest, [t[0] - reach, t[-1] + reach]])
        poles = np.concatenate([t[gaps], t[gaps + 1], t[[0, -1]]])
        # Each point is found as a distance from its pole, which may be of any size.
        sides, far = np.sign(outside - poles), np.log(abs(outside - poles))
        logs = crossing(lambda s: 1 - powers(poles + sides * np.exp(s), 2), far - 80, far)
        u = poles + sides * np.exp(logs)
        return u - (powers(u, 2) - 1) / (2 * powers(u, 3))

    def _solved(self, x: Array, start: Array | None = None) -> Array:
        """The u with x(u) = `x`, by Newton's method with short steps; NaN where it fails."""
        side = np.sign(self._rate)
        if start is None:
            spread = np.sqrt((self._weights / self._rate).sum())
            start = self._weights @ self.values / self._weights.sum() + 0 * x
            start = start + 1j * side * (np.ptp(self.values) + 2 * spread)
        u, active = start.astype(complex), np.arange(len(x))
        for _ in range(_MOST_STEPS):
            here = u[active]
            reached, error, slope, _ = self._at(here)
            miss, height = reached - x[active], abs(here.imag)
            # From far off, aim above the axis: below it x(u) has turning points.
            is_far = abs(miss) > 0.3 * abs(slope) * height
            step = (miss - 0.25j * is_far * abs(miss)) / slope
            u[active] = here - step * np.minimum(1, 0.8 * height / abs(step + 1e-300))
            is_settled = (abs(step) <= 1e-9 * height) | (abs(miss) <= error)
            if not len(active := active[~is_settled]):
                break
        u[active] = np.nan
        return u

    def density(self, general: Transform, x: Array) -> Array:
        """The density at points inside the support. `general` takes those that floats cannot."""
        order = np.argsort(x)
        with np.errstate(all="ignore"):
            few = x[np.append(order[::_COARSE], order[-1])]
            guide = self._solved(few)
            u = self._solved(x, np.interp(x, few, np.nan_to_num(guide, nan=1j * self._rate)))
            if (is_lost := np.isnan(u)).any():
                u[is_lost] = self._solved(x[is_lost])
            _, error, slope, g = self._at(u)
            m = self._stieltjes(u, g)
            relative = error / abs(slope * u.imag) + 8 * _EPS * abs(m / m.imag)
        values, is_lost = m.imag / np.pi, ~((relative < _DENSITY_ERROR) & (m.imag > 0))
        if is_lost.any():
            values[is_lost] = general.density(x[is_lost])
        return values


def subordination_of(transform: Transform) -> Subordination | None:
    """The scalar equation, if algebra finds it."""
    with contextlib.suppress(_OtherFormError, sympy.PolynomialError, NotImplementedError):
        problem = transform.root.problem
        known = dict(zip(problem.parameters, transform.root.values, strict=True))
        known |= dict.fromkeys(set(problem.symbols) - {*problem.unknowns, *problem.parameters}, 0)
        known.pop(transform.z)
        means = set().union(*(residual.atoms(Mean) for residual in problem.residuals))
        _require(
            len({mean.args[1:] for mean in means}) == 1 and len(problem.unknowns) <= _MOST_UNKNOWNS
        )
        hidden = {mean: sympy.Dummy() for mean in sympy.ordered(means)}
        residuals = [f.xreplace(hidden).xreplace(known) for f in problem.residuals]
        integrands = {x: mean.integrand.xreplace(known) for mean, x in hidden.items()}
        everything = sympy.Tuple(*residuals, *integrands.values())
        _require(not everything.has(Sealed, Mean) and sympy.count_ops(everything) < _LONGEST)
        mean = next(iter(hidden))
        columns, shares = _points(mean, known)
        reduced = within_budget(
            lambda: _reduced(transform, residuals, integrands, mean.variables), calls=_CALLS
        )
        _require(reduced)
        assert reduced is not None
        monomial, x, m = reduced
        values, positions = np.unique(
            NumpyForm(monomial, [v.name for v in mean.variables])(*columns), return_inverse=True
        )
        shares = np.bincount(positions, shares)
        # The mean of t is left in the formulas as the symbol t.
        x, m = (part.xreplace({_T: sympy.Float(values @ shares)}) for part in (x, m))
        parts = _coefficients(x)
        _require(parts.shape[1] == 2 and len(parts) <= 3)
        line, factor = np.pad(parts, ((0, 3 - len(parts)), (0, 0)))[::-1].T
        _require(line[0] == 0)
        above, below = map(_coefficients, m.as_numer_denom())
        found = Subordination(values, shares, line[1:], factor, (above, below))
        return found if found.is_valid() else None
    return None


def _points(mean: Mean, known: dict[sympy.Symbol, Expr]) -> tuple[Array, Array]:
    """A row of floats for each variable of the mean, and the share of each column."""
    law = mean.args[2].xreplace(known)
    columns, shares = [], []
    for component, share in [(Atoms(law), 1)] if isinstance(mean, DiscreteMean) else law:
        _require(isinstance(component, Atoms | Measured) and not component.free_symbols)
        if isinstance(component, Atoms):
            columns.append(np.array([list(map(float, point)) for point, _ in component.pairs]).T)
            shares.append([float(share * own) for _, own in component.pairs])
        else:
            rows, counts = distinct_rows(component.table)
            names = [x.name for x in component.bases]
            columns.append([NumpyForm(value, names)(*rows.T) for value in component.values])
            shares.append(float(share) * counts / counts.sum())
    return np.concatenate(columns, axis=1), np.concatenate(shares)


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


def _coefficients(expr: Expr) -> Array:
    """Those of a polynomial in u and G, lowest first."""
    terms = sympy.Poly(expr, _U, _G).terms()
    matrix = np.zeros(np.max([powers for powers, _ in terms], axis=0) + 1)
    for powers, coefficient in terms:
        _require(not coefficient.free_symbols)
        matrix[powers] = float(coefficient)
    return matrix


def _require(condition: object) -> None:
    if not condition:
        raise _OtherFormError
