"""The risk of RBF kernel ridge regression when the eigenfunctions are taken to be Gaussian.

    κ solves  n = λ/κ + Σ M_r L_mr/(L_mr + κ)
    E₀ = 1/(1 − Σ M_r L_mr²/(L_mr + κ)²/n),    R = E₀ Σ u_m² W_r κ²/(L_mr + κ)²

Here m is the degree in the spike and r that in the bulk. The eigenvalues sum to 1 and the target's
energies to E f², so only the blocks with L_mr > εκ need a term of their own, and the others cost
a relative ε. Their number does not grow with d.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import sympy

from theorykit import limits
from theorykit.errors import ConvergenceError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.gaussian.hermite import coefficient_approximations
from theorykit.models.effective_ridge import effective_ridge
from theorykit.models.spiked.link import Link
from theorykit.models.spiked.mehler import BulkLevel, Mehler
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.precision import Approximation

# The truncation made for a guess of κ holds for a κ down to this share of it.
_GUESS_MARGIN = 2**-6


@dataclass(frozen=True)
class RbfProblem:
    """Sizes and kernel, as numbers of `ctx`."""

    ctx: Context
    d: Number
    n: Number
    theta: Number
    gamma: Number
    ridge: Number

    @classmethod
    def at(cls, ctx: Context, *constants: sympy.Expr) -> RbfProblem:
        return cls(ctx, *(approximate(constant, ctx).value for constant in constants))

    @property
    def spike(self) -> Mehler:
        return Mehler(self.ctx, self.gamma * (1 + self.theta))

    @property
    def bulk(self) -> Mehler:
        return Mehler(self.ctx, self.gamma)

    def solve(self) -> tuple[LeadingBlocks, Number]:
        """κ, and as much of the spectrum as matters beside it."""
        guess = (self.ridge + 1) / self.n
        while True:
            spectrum = self.spectrum_above(self.ctx.eps * guess * _GUESS_MARGIN)
            kappa = self._kappa(spectrum)
            if kappa >= guess * _GUESS_MARGIN:
                return spectrum, kappa
            guess = max(kappa, guess * self.ctx.eps)

    def spectrum_above(self, cutoff: Number) -> LeadingBlocks:
        spike_top = next(self.spike.eigenvalues())
        levels: list[BulkLevel] = []
        blocks: list[tuple[int, BulkLevel, Number]] = []
        for level in self.bulk.levels(self.d - 1):
            if level.eigenvalue * spike_top <= cutoff:
                return LeadingBlocks(levels, blocks)
            levels.append(level)
            for m, factor in enumerate(self.spike.eigenvalues()):
                if (eigenvalue := level.eigenvalue * factor) <= cutoff:
                    break
                blocks.append((m, level, eigenvalue))
                if len(blocks) > limits.RBF_EIGENVALUES:
                    raise ConvergenceError(
                        f"More than {limits.RBF_EIGENVALUES:,} distinct eigenvalues of the kernel "
                        "matter. Ask for fewer digits, a smaller gamma or a larger ridge."
                    )
        raise AssertionError("the levels never end")

    def _kappa(self, spectrum: LeadingBlocks) -> Number:
        ctx = self.ctx
        terms = [(level.multiplicity * value, value) for _, level, value in spectrum.blocks]
        # The eigenvalues left out act as a ridge. Rounding must not make their sum negative.
        ridge = self.ridge + max(1 - ctx.fsum(trace for trace, _ in terms), ctx.eps)

        def freedom(kappa: Number) -> Number:
            return ctx.fsum(trace / (value + kappa) for trace, value in terms)

        return effective_ridge(freedom, ctx.one, ridge, self.n, ctx)


@dataclass(frozen=True)
class LeadingBlocks:
    """The bulk's levels that matter, and each block as (m, its level, L_mr)."""

    levels: list[BulkLevel]
    blocks: list[tuple[int, BulkLevel, Number]]

    @property
    def spike_degrees(self) -> int:
        return 1 + max((m for m, _, _ in self.blocks), default=0)


def overfitting(problem: RbfProblem, spectrum: LeadingBlocks, kappa: Number) -> Number:
    """E₀."""
    squares = (level.multiplicity * (L / (L + kappa)) ** 2 for _, level, L in spectrum.blocks)
    return 1 / (1 - problem.ctx.fsum(squares) / problem.n)


def spectral_risk(link: Link, problem: RbfProblem) -> Approximation:
    """R, with the part of its error that comes from the link's coefficients."""
    ctx = problem.ctx
    spectrum, kappa = problem.solve()
    learned_shares = [ctx.zero] * spectrum.spike_degrees
    for m, level, eigenvalue in spectrum.blocks:
        learned_shares[m] += level.energy * (1 - (kappa / (eigenvalue + kappa)) ** 2)

    rows = _overlaps_that_matter(link, problem.spike, learned_shares)
    alphas = coefficient_approximations(link.given.expr, len(rows), ctx)[1:]
    values = [alpha.value for alpha in alphas]
    amplitudes = [ctx.fdot(values, column) for column in zip(*rows[1:], strict=True)]
    learned = ctx.fdot(learned_shares, (u**2 for u in amplitudes))

    energy, factor = approximate(link.energy, ctx), overfitting(problem, spectrum, kappa)
    error = energy.error + 2 * ctx.sqrt(abs(energy.value)) * sum(alpha.error for alpha in alphas)
    return Approximation(factor * (energy.value - learned), abs(factor) * error)


def _overlaps_that_matter(link: Link, spike: Mehler, shares: list[Number]) -> list[list[Number]]:
    """T_jm for j up to the link's degree, or until no eigenfunction that is learned meets h_j."""
    rows: list[list[Number]] = []
    overlaps = spike.overlaps(len(shares))
    negligible_rows = 0
    for degree, row in enumerate(itertools.islice(overlaps, limits.HERMITE_DEGREE + 1)):
        rows.append(row)
        size = max(abs(overlap) * share for overlap, share in zip(row, shares, strict=True))
        negligible_rows = negligible_rows + 1 if size < spike.ctx.eps else 0
        # Even and odd degrees die out separately.
        if degree == link.degree or negligible_rows == 2:
            return rows
    raise ConvergenceError(
        f"The link's Hermite coefficients past degree {limits.HERMITE_DEGREE:,} matter. "
        "Ask for fewer digits or a smaller gamma."
    )
