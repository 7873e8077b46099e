"""The means in the equations of a convex fit, each in as few variables as its form allows."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy
from sympy import Expr, S, sqrt

from theorykit.distributions.components import Atoms, Component, Normal, U
from theorykit.distributions.law import Distribution
from theorykit.distributions.node import component_mean
from theorykit.formulas.calculus import pointwise_derivative, switching_gaps
from theorykit.means.mean import Expectation
from theorykit.models.convex_fit.inputs import TypedFunction
from theorykit.numerics.evaluate import has_nodes
from theorykit.numerics.proximal import prox

# No formula can spell these names, so no parameter has them.
T, Z, XI, E = (sympy.Symbol(f"{name}#", real=True) for name in ("t", "z", "xi", "e"))
Function = Callable[..., Expr]
_MOST_LABELS = 16


def normal(name: str) -> sympy.Dummy:
    """A new standard normal variable."""
    return sympy.Dummy(name, real=True)


def mean_over(law: Distribution, integrand: Callable[[Expr, list[sympy.Dummy]], Expr]) -> Expr:
    """The mean of `integrand(x, normals)` over x.

    For a normal part of the law, x is written in `normals`, over which `integrand` must average.
    """
    total = S.Zero
    for component, share in law.components:
        if isinstance(component, Normal):
            u = normal("u")
            total += share * integrand(component.values[0].xreplace({U: u}), [u])
        else:
            total += share * component_mean(component, integrand(XI, []), [XI]).doit()
    return total


def merged_mean(
    function: Function, field: Expr, normals: Sequence[sympy.Dummy], factor: Expr
) -> Expr:
    """E[factor × function(field)], for a factor that is linear wherever the field is.

    The normal variables that enter the field linearly add up to a single one.
    """
    slopes = {x: pointwise_derivative(field, x) for x in normals}
    linear = {
        x: slope
        for x, slope in slopes.items()
        if not slope.has(*normals) and not sympy.expand(field - slope * x).has(x)
    }
    # The scale stays a symbol meanwhile. Multiplied out, it would cancel for a nearly exact fit.
    g, scale = normal("g"), sympy.Dummy("scale", positive=True)
    rest = field.xreplace(dict.fromkeys(linear, S.Zero))
    given_g = factor.xreplace({x: slope * g / scale for x, slope in linear.items()})
    constant, given_g = given_g.as_independent(g, *normals, XI, as_Add=False)
    others = [x for x in normals if x not in linear]
    found = constant * iterated(given_g * function(rest + scale * g), g, others)
    return found.xreplace({scale: sqrt(sympy.Add(*(slope**2 for slope in linear.values())))})


def iterated(integrand: Expr, inner: sympy.Dummy, outer: Sequence[sympy.Dummy]) -> Expr:
    """The mean over all these variables, with that over `inner` in closed form if it has one."""
    first = _mean(integrand, [inner])
    outer = [x for x in outer if integrand.has(x)]
    if not outer:
        return first
    return Expectation(integrand, [*outer, inner]) if has_nodes(first) else _mean(first, outer)


def _mean(integrand: Expr, variables: Sequence[sympy.Dummy]) -> Expr:
    return Expectation(integrand, variables).doit()


def in_tails(mean: Expr, growing: sympy.Symbol) -> Expr:
    """A closed form as a sum of normal tails and densities, which vanish as `growing` grows.

    In terms of erf, the few weights that a strong lasso keeps would be lost to cancellation.
    """
    rising = [f for f in mean.atoms(sympy.erf) if f.args[0].diff(growing).is_positive]
    if not rising or has_nodes(mean):
        return mean
    rewritten = mean.xreplace({f: 1 - sympy.erfc(*f.args) for f in rising})
    hidden = {f: sympy.Dummy() for f in sympy.ordered(rewritten.atoms(sympy.erfc, sympy.exp))}
    linear = rewritten.xreplace(hidden)
    weights = {f: linear.diff(dummy) for f, dummy in hidden.items()}
    if any(weight.has(*hidden.values()) for weight in weights.values()):
        return mean
    rest = sympy.factor(linear.xreplace(dict.fromkeys(hidden.values(), S.Zero)))
    return sympy.Add(rest, *(weight * f for f, weight in weights.items()))


def in_each_piece(expr: Expr, simplify: Callable[[Expr], Expr]) -> Expr:
    """A formula in a prox, as one Piecewise with simple pieces."""
    folded = sympy.piecewise_fold(expr)
    if not isinstance(folded, sympy.Piecewise):
        return simplify(folded)
    return sympy.Piecewise(*((simplify(value), condition) for value, condition in folded.args))


@dataclass(frozen=True)
class Samples:
    """Means over a sample: its label y, and the prediction ω of the fit that has not seen it.

    With z the teacher's output, of variance `rho`, ω is m z/ρ plus a normal part of variance `v`.
    Seeing the sample moves ω to prox(loss(y, t), t, V, ω) = ω + V r.
    """

    loss: TypedFunction
    labels: TypedFunction
    noise: Distribution
    rho: Expr
    m: Expr
    v: Expr
    V: Expr

    @property
    def q(self) -> Expr:
        return self.v + self.m**2 / self.rho

    def force(self, y: Expr, omega: Expr) -> Expr:
        """r."""
        moved = prox(self.loss(y, T), T, self.V, E)
        return in_each_piece((moved - E) / self.V, _cancelled).xreplace({E: omega})

    def fitted_loss(self, y: Expr, omega: Expr) -> Expr:
        """loss(y, ω + V r)."""
        moved = prox(self.loss(y, T), T, self.V, E)
        return in_each_piece(moved, lambda t: self.loss(y, t)).xreplace({E: omega})

    def conjugates(self) -> tuple[Expr, Expr, Expr]:
        """m̂, q̂ and V̂ over ψ: the means of ∂r/∂z, r² and −∂r/∂ω, by Stein's lemma."""
        if self.chances is not None:
            along_z = self._by_label(self.force, -1, "z")
            along_omega = (self._by_label(self.force, -1, "omega") - self.m * along_z) / self.q
        else:
            along_omega = self._by_noise(self.force, "h") / sqrt(self.v)
            along_z = (
                self._by_noise(self.force, "s") / sqrt(self.rho) - along_omega * self.m / self.rho
            )
        return along_z, self.mean(lambda y, omega: self.force(y, omega) ** 2), -along_omega

    def mean(self, function: Function) -> Expr:
        """E function(y, ω), for a function that has the symmetries of the loss."""
        return self._by_noise(function) if self.chances is None else self._by_label(function, 1)

    def error(self) -> Expr:
        """P(sign ω ≠ y), for labels ±1."""
        return self._by_label(lambda y, omega: sympy.Heaviside(-y * omega), 1)

    def _by_noise(self, function: Function, weight: str = "") -> Expr:
        """The mean over z = √ρ s, the noise and ω's own part √v h, times s or h if so named."""
        s, h = normal("s"), normal("h")
        z, factor = sqrt(self.rho) * s, {"s": s, "h": h}.get(weight, S.One)
        omega = self.m * z / self.rho + sqrt(self.v) * h
        shifted = self.loss(Z + T, T).replace(lambda x: x.is_Add, sympy.expand_mul)
        is_of_residual = not shifted.has(T) or not sympy.expand(shifted).has(T)

        def given(xi: Expr, normals: list[sympy.Dummy]) -> Expr:
            y = self.labels(z, xi)
            if is_of_residual:  # Then only ω − y matters.
                return merged_mean(
                    lambda e: function(S.Zero, e), omega - y, [s, h, *normals], factor
                )
            return iterated(factor * function(y, omega), h, [s, *normals])

        return mean_over(self.noise, given) if self.labels(Z, XI).has(XI) else given(S.Zero, [])

    def _by_label(self, function: Function, parity: int, weight: str = "") -> Expr:
        """The mean over ω of Σ_y P(y | ω) function(y, ω), with ∂P/∂z for P or times ω if so named.

        If the loss is the same for (y, t) and (−y, −t), `function` changes by the factor `parity`.
        """
        u, k = normal("u"), normal("k")
        omega, spread = sqrt(self.q) * u, sqrt(self.rho * self.v / self.q)
        centre = self.m * omega / self.q
        is_even = sympy.expand(self.loss(-Z, -T) - self.loss(Z, T)) == 0
        weights: dict[Expr, Expr] = defaultdict(lambda: S.Zero)
        for y, chance in (self.chances or {}).items():
            given_omega = _mean(chance.xreplace({Z: E + spread * k}), [k])
            if has_nodes(given_omega):
                term = chance.xreplace({Z: centre + spread * k}) * (
                    k / spread if weight == "z" else 1
                )
            else:
                term = (given_omega.diff(E) if weight == "z" else given_omega).xreplace({E: centre})
            term *= omega if weight == "omega" else 1
            if is_even and y.is_negative:  # One prox then serves two labels.
                y, term = -y, parity * term.xreplace({u: -u, k: -k})
            weights[y] += term
        terms = (term * function(y, omega) for y, term in weights.items())
        return sympy.Add(*(Expectation(x, [u, k]) if x.has(k) else _mean(x, [u]) for x in terms))

    @cached_property
    def chances(self) -> dict[Expr, Expr] | None:
        """P(y | z) for each y, if the labels take only a few values and it is known; else None."""
        chances: dict[Expr, Expr] = defaultdict(lambda: S.Zero)
        for component, share in self.noise.components:
            for weight, rule in _rules(self.labels(Z, XI), component):
                cases = None if rule is None else _cases(rule)
                if cases is None:
                    return None
                for y, indicator in cases:
                    chances[y] += share * weight * indicator
        return dict(chances) if len(chances) <= _MOST_LABELS else None


def _cancelled(expr: Expr) -> Expr:
    return sympy.factor(expr) if expr.is_rational_function() else expr


def _rules(labels: Expr, noise: Component) -> Iterator[tuple[Expr, Expr | None]]:
    """Rules for the label in z alone, each with its probability. None stands for an unknown one."""
    if not labels.has(XI):
        yield S.One, labels
    elif isinstance(noise, Atoms):
        yield from ((share, labels.xreplace({XI: xi})) for (xi,), share in noise.pairs)
    elif (levels := _thresholds(labels)) is None or noise.below(Z) is None:
        yield S.One, None
    else:
        below: list[Expr] = [S.Zero, *map(noise.below, levels), S.One]
        inside = [
            (a + b) / 2 for a, b in itertools.pairwise([levels[0] - 2, *levels, levels[-1] + 2])
        ]
        for xi, (first, last) in zip(inside, itertools.pairwise(below), strict=True):
            rule = labels.xreplace({XI: xi})
            yield last - first, rule.replace(lambda x: x.is_Add, sympy.expand_mul).doit()


def _thresholds(labels: Expr) -> list[Expr] | None:
    """The values of the noise at which the label jumps, in order, if it is constant between."""
    if labels.has(sympy.floor, sympy.ceiling) or pointwise_derivative(labels, XI).simplify() != 0:
        return None
    levels = []
    for gap in (gap for gap in switching_gaps(labels) if gap.has(XI)):
        if (slope := gap.diff(XI)).has(XI, Z):
            return None
        levels.append(sympy.expand_mul(-gap.xreplace({XI: S.Zero}) / slope))
    offsets = {sympy.expand_mul(level - levels[0]): level for level in levels}
    return [offsets[x] for x in sorted(offsets)] if all(x.is_number for x in offsets) else None


def _cases(rule: Expr) -> list[tuple[Expr, Expr]] | None:
    """Each value of a rule that is constant between jumps, with the indicator of where it holds."""
    # The value at a jump has the probability 0, so it is taken from one side.
    rule = rule.replace(sympy.sign, lambda x: sympy.Piecewise((1, x > 0), (-1, True)))
    rule = rule.replace(sympy.Heaviside, lambda x, *_: sympy.Piecewise((1, x > 0), (0, True)))
    folded = sympy.piecewise_fold(rule)
    pieces = folded.args if isinstance(folded, sympy.Piecewise) else [(folded, True)]
    if any(value.has(Z, XI) for value, _ in pieces):
        return None
    values = dict.fromkeys(value for value, _ in pieces)
    return [(y, sympy.Piecewise(*((int(x == y), holds) for x, holds in pieces))) for y in values]
