"""The simulation of a Gaussian expectation. It reads the integrand, never the value."""

from __future__ import annotations

import functools
import itertools

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.errors import TheoryError
from theorykit.formulas.mpmath_form import to_mpmath
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.means import integration
from theorykit.means.node import GaussianIntegral
from theorykit.montecarlo.estimate import Floats
from theorykit.montecarlo.simulator import Combined, Simulation, Simulator, Unreachable
from theorykit.numerics.evaluate import has_nodes
from theorykit.numerics.nodes import depends_through_a_node, outermost_nodes
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.grid_samples import AxisSum
from theorykit.simulators.gaussian import POINTS, GaussianTrial, mixture_for

# _BUDGET is for a draw of the usual cost. It shrinks in proportion to the number of points times
# the number of mixture components.
_PILOT, _LEAST_BUDGET, _BUDGET = 120, 4_000, 60_000
# A mean counts as 0 if it is below this fraction of E|f|.
_ZERO = 0.01
_MOST_TERMS = 8
_SMALLEST, _LARGEST = 1e-280, 1e280
_INNER_STEPS, _INNER_TESTS, _INNER_ERROR, _INNER_POINTS = (0.2, 0.05, 0.0125), 200, 1e-4, 50_000
_SPOT_CHECKS, _SPOT_BITS, _SPOT_ERROR = 12, 400, 1e-6


@cached(256)
def simulation_of(
    expr: sympy.Expr,
    variables: tuple[sympy.Symbol, ...],
    covariance: sympy.ImmutableMatrix | None,
) -> Simulation:
    """How to sample E[expr], for centred Gaussian variables and no parameter left."""
    if not expr.free_symbols:
        return Combined(NumpyForm(expr, ()), ())
    if expr.has(sympy.DiracDelta):
        return Unreachable("no sample falls on a Dirac delta")
    covariance = covariance or sympy.ImmutableMatrix(sympy.eye(len(variables)))
    root = _root(covariance)
    step = _inner_step(expr, variables, root)
    form = functools.partial(_Integrand, variables=variables, root=root, step=step)
    integrand, terms = form(expr), sympy.Add.make_args(expr)
    # A small term may hold most of the mass, on a peak that the others hide.
    searched = [form(term) for term in terms] if len(terms) <= _MOST_TERMS else [integrand]
    mixture = mixture_for(searched, integrand.hints())

    # The second moment of the weighted samples is a Gaussian mean too, with a smaller variance.
    widest = sympy.Rational(max((component.width for component in mixture or ()), default=2))
    if _is_infinite(expr**2, variables, covariance / (2 - 1 / widest**2)):
        return Unreachable("the samples have infinite variance, so no error bar would be honest")
    if mixture is None:
        return Unreachable("the mass lies in more far or narrow places than sampling can cover")
    trial, count = GaussianTrial(integrand, mixture), sum(component.points for component in mixture)
    points = trial.points(np.random.default_rng(0))
    values = trial.weighted_values(points)
    if np.isnan(values).any():
        return Unreachable("the integrand has no value in float64 at some of the samples")
    size = float(np.abs(values).mean()) * count
    with np.errstate(all="ignore"):
        is_seen = [term(points)[0].any() for term in searched]
    if any(is_seen) and not _SMALLEST < size < _LARGEST:
        return Unreachable("the samples are beyond the range of float64")
    if any(is_seen) and not all(is_seen) and not integrand.hints().size:
        return Unreachable("a term is 0 at every sample, and may hide a rare event; check it alone")
    if not has_nodes(expr) and not _is_accurate(trial, integrand, points, values):
        return Unreachable("in float64 the integrand loses its digits to cancellation")
    description = f"stratified averages over {count:,} Gaussian samples"
    if not step and depends_through_a_node(expr, variables):
        description += ", with the inner means taken from theory"
    budget = max(_BUDGET * 2 * POINTS // (count * len(mixture)), _LEAST_BUDGET)
    return Simulator(trial, description, atol=_ZERO * size, max_trials=budget, pilot=_PILOT)


def _is_infinite(
    expr: sympy.Expr, variables: tuple[sympy.Symbol, ...], covariance: sympy.ImmutableMatrix
) -> bool:
    try:
        return integration.has_finite_mean(expr, variables, covariance) is False
    except TheoryError:
        return False  # Undecided. The simulation still tests its samples for heavy tails.


def _root(covariance: sympy.ImmutableMatrix) -> Floats:
    """The Cholesky factor, in high precision because a correlation may be very near 1."""
    rest, columns = covariance.evalf(100), []
    for index in range(covariance.rows):
        if rest[index, index] > covariance[index, index] / 10**80:
            columns.append(rest[:, index] / sympy.sqrt(rest[index, index]))
            rest -= columns[-1] * columns[-1].T
    return np.array(sympy.Matrix.hstack(*columns or [0 * rest[:, 0]]), dtype=float)


def _inner_means(expr: sympy.Expr) -> list[GaussianIntegral]:
    """The inner means that are over one Gaussian variable, and hold no further mean."""
    return [
        node
        for node in sympy.ordered(outermost_nodes(expr))
        if isinstance(node, GaussianIntegral) and node.free_symbols and len(node.variables) == 1
        if not has_nodes(node.integrand)
    ]


def _inner_step(expr: sympy.Expr, variables: tuple[sympy.Symbol, ...], root: Floats) -> float:
    """A step at which plain sums give the inner means, without theory's quadrature; else 0."""
    moving = {node for node in outermost_nodes(expr) if node.free_symbols}
    if moving and moving == set(_inner_means(expr)):
        points = np.random.default_rng(0).standard_normal((root.shape[1], _INNER_TESTS))
        for step in _INNER_STEPS:
            with np.errstate(all="ignore"):
                pairs = (_Integrand(expr, variables, root, h)(points) for h in (step, step * 1.37))
                fine, coarse = (mantissas * np.exp(exponents) for mantissas, exponents in pairs)
                if abs(fine - coarse).mean() < _INNER_ERROR * abs(fine.mean()):
                    return step
    return 0


class _Integrand:
    """`expr` at standard normal points, as m and e with value m·exp(e), which cannot overflow.

    With a `step`, each inner mean is a sum over points that far apart.
    """

    def __init__(
        self, expr: sympy.Expr, variables: tuple[sympy.Symbol, ...], root: Floats, step: float
    ) -> None:
        self.expr, self.variables, self.root, self.step = expr, variables, root, step
        t, sums = sympy.Symbol("#t", real=True), {}
        for node in _inner_means(expr) if step else ():
            scaled = {node.variables[0]: sympy.sqrt(node.covariance[0]) * t}
            sums[node] = AxisSum(node.integrand.xreplace(scaled), sympy.Symbol("#w", positive=True))
        names = [*(variable.name for variable in variables), "#t", "#w"]
        self._scaled = NumpyForm(expr.xreplace(sums), names).scaled

    def __reduce__(self) -> tuple[object, ...]:
        return _Integrand, (self.expr, self.variables, self.root, self.step)

    def _with_inner_sums(self, columns: Floats) -> tuple[Floats, Floats]:
        # The reach depends on the step, so that two steps also disagree if mass lies beyond it.
        reach = 4 - 2 * np.log(self.step)
        t = np.arange(-reach, reach, self.step)[None]
        weights = self.step * np.exp(-t * t / 2) / np.sqrt(2 * np.pi)
        flat = columns.reshape(len(columns), -1, 1)
        blocks = np.array_split(flat, flat.size * t.size // _INNER_POINTS + 1, axis=1)
        pairs = [np.broadcast_arrays(x[0], *self._scaled(*x, t, weights))[1:] for x in blocks]
        mantissas, exponents = np.concatenate(pairs, axis=1).reshape(2, *columns.shape[1:])
        return mantissas, exponents

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        columns = self.root @ points
        found = self._with_inner_sums(columns) if self.step else self._scaled(*columns, 0, 0)
        mantissas, exponents = found
        zeros = np.zeros(points.shape[1:])
        return np.where(np.imag(mantissas), np.nan, np.real(mantissas)) + zeros, exponents + zeros

    def hints(self) -> Floats:
        """A point on each side of each breakpoint of one variable, however narrow or far."""
        if self.root.shape != (1, 1) or not self.root.item():
            return np.zeros((self.root.shape[1], 0))
        try:
            edges = sorted(map(float, integration.breakpoints(self.expr, self.variables[0])))
        except TheoryError:
            edges = []
        edges = [edges[0] - 1, *edges, edges[-1] + 1] if edges else []
        return np.array([[(a + b) / 2 for a, b in itertools.pairwise(edges)]]) / self.root


def _is_accurate(
    trial: GaussianTrial, integrand: _Integrand, points: Floats, values: Floats
) -> bool:
    """Whether float64 gets the weighted values right, at the largest and at evenly spaced ones."""
    ctx = context(_SPOT_BITS)
    precise = to_mpmath(integrand.expr, integrand.variables, ctx)
    order = np.argsort(-np.abs(values))
    chosen = order[:: len(order) // _SPOT_CHECKS]
    spots = (integrand.root @ points[:, chosen]).T.tolist()
    error = 0.0
    for spot, value, weight in zip(
        spots, values[chosen], trial.log_weights(points[:, chosen]), strict=True
    ):
        error += abs(precise(*map(ctx.mpf, spot)) * ctx.exp(weight) - value)
    return error <= _SPOT_ERROR * np.abs(values[chosen]).sum()
