"""The learning curve of ridge regression on features with a given spectrum.

Its formulas are sums over the features, at the root κ of one equation.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import sympy

from theorykit.caching import cached
from theorykit.definitions.definition import Formula, Values
from theorykit.display.steps import Step
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.modeling.model import Model
from theorykit.modeling.parameter import CustomParameter, Parameter
from theorykit.modeling.results import result
from theorykit.models.spectral_ridge.simulate import SampledRidge
from theorykit.models.spectral_ridge.summation import KAPPA, K, endless, shown
from theorykit.models.spectral_ridge.sums import (
    EffectiveRidge,
    L,
    Numbers,
    S,
    Total,
    rank_of,
)
from theorykit.montecarlo.simulator import Simulation, Simulator, Unreachable
from theorykit.numerics.budget import within_budget
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.precision import context
from theorykit.quantity.core import Quantity

_APPROXIMATION = "the effective-ridge approximation, for Gaussian features"
_TOLERANCE, _MOST_DECADES = 0.1, 50
# A simulation of an endless list draws this many features for each sample.
_FEATURES_A_SAMPLE, _MOST_ENTRIES = 25, 2 * 10**8


class SpectralRidge(Model):
    r"""Ridge regression on n samples of features with given variances.

    Feature k has the variance λ_k, and carries the part s_k of the target's variance. The ridge is
    added to the Gram matrix, which is not divided by n. With κ the root of
    n = ridge/κ + Σ λ_k/(λ_k + κ), and E = n/(n − Σ λ_k²/(λ_k + κ)²), the excess risk is about
    E κ² Σ s_k/(λ_k + κ)² + (E − 1) noise_std². Near n = 100 that is within a few percent.

    Parameters
    ----------
    eigenvalues, signal : array or str
        The λ_k and the s_k, as arrays or as formulas in k = 1, 2, … without end. An array of
        eigenvalues sets the number of features. An array of signal goes on with zeros.
    n : number or str
        The number of samples.
    ridge : number or str
        At 0, the fit is that of least norm.
    noise_std : number or str
        The standard deviation of the labels' noise.

    Examples
    --------
    >>> model = tk.SpectralRidge(
    ...     eigenvalues="k^(-2)", signal="k^(-3)", n=100, ridge=1e-3, noise_std=0.1
    ... )
    >>> model.risk.evalf(20)
    0.0094301508973378957146
    >>> model.subs(ridge=0, noise_std=0).exponent.expr
    2
    """

    eigenvalues = CustomParameter(r"\lambda_k", "the variance of feature k", Numbers.read)
    signal = CustomParameter("s_k", "the target's variance on feature k", Numbers.read)
    n = Parameter("n", "samples", domain=(0, "oo"))
    ridge = Parameter(r"\lambda", "the ridge", domain=(0, "oo"), closed="left", default=0)
    noise_std = Parameter(r"\sigma", "label noise", domain=(0, "oo"), closed="left", default=0)

    _without_limits = ("ridge", "noise_std")
    _main_results = ("risk", "bias", "variance")

    def _check_values(self) -> None:
        eigenvalues, signal = self.eigenvalues, self.signal
        if not (eigenvalues.is_endless or signal.is_endless or eigenvalues.length == signal.length):
            raise InputError(
                f"There are {eigenvalues.length} eigenvalues, but signal has {signal.length} "
                "entries. Give one for each."
            )
        if eigenvalues.is_endless and self.n.is_number and self.n > 10**_MOST_DECADES:
            raise InputError(f"n is past the limit of 1e{_MOST_DECADES}. Ask for less.")
        for name, numbers in (("eigenvalues", eigenvalues), ("signal", signal)):
            if eigenvalues.is_endless and numbers.is_endless and not numbers.free_symbols:
                _require_summable(numbers.formula, name)
        if rank_of(eigenvalues) == 0 or eigenvalues.formula == 0:
            raise InputError("The eigenvalues are all 0. Give some feature a variance.")

    @result("R", rests_on=_APPROXIMATION)
    def risk(self) -> Quantity:
        """The mean squared error on a new sample, less the noise's variance."""
        return self._simulated(self._bias() + self._variance(), has_signal=True, has_noise=True)

    @result("B", rests_on=_APPROXIMATION)
    def bias(self) -> Quantity:
        """The risk with clean labels."""
        return self._simulated(self._bias(), has_signal=True, has_noise=False)

    @result("V", rests_on=_APPROXIMATION)
    def variance(self) -> Quantity:
        """What the labels' noise adds to the risk."""
        return self._simulated(self._variance(), has_signal=False, has_noise=True)

    @result(r"\lambda^*", rests_on=_APPROXIMATION)
    def optimal_ridge(self) -> Quantity:
        """The ridge, from 0 to ∞, of least risk. The model's own ridge plays no part."""
        return self._with({"ridge": "ridge"}).risk.argmin("ridge")

    @result(r"\gamma", rests_on=_APPROXIMATION)
    def exponent(self) -> Quantity:
        """The γ with which the risk falls like n^−γ, at this ridge and noise, for power laws.

        Let λ_k fall like k^−a and s_k like k^−b. Without a ridge, the bias has the exponent
        min(b − 1, 2a) and the variance 0. With one, these are min((b − 1)/a, 2) and 1 − 1/a.
        """
        fixed = sympy.Tuple(self.eigenvalues, self.signal, self.ridge, self.noise_std)
        if moving := set(names_in(fixed)) & {"n", *names_in(self.n)}:
            raise InputError(
                f"The exponent is for a spectrum, a ridge and a noise that stay fixed as n grows, "
                f"but here one of them depends on {min(moving)}. Sweep the risk instead."
            )
        a, b = _power_of(self.eigenvalues), _power_of(self.signal)
        if a is None or a.is_infinite or b is None:
            raise DivergenceError(
                "The learning curve has an exponent only if the eigenvalues are a formula that "
                "falls like a power of k, and the signal falls at least as fast as one."
            )
        if self.signal.formula == 0 and self.noise_std == 0:
            raise DivergenceError("Without signal and noise the risk is 0, and has no exponent.")
        learned = sympy.Piecewise((1, sympy.Eq(self._maybe_zero("ridge"), 0)), (1 / a, True))
        bias = learned * sympy.Min(b - 1, 2 * a)  # About n^learned features are learned.
        is_clean = sympy.Eq(self._maybe_zero("noise_std"), 0)
        exponent = sympy.Piecewise((bias, is_clean), (sympy.Min(bias, 1 - learned), True))
        reason = "an exponent is a limit in n; check the risk at some large n"
        return Quantity(Formula(exponent, Unreachable(reason)))

    def _maybe_zero(self, key: str) -> sympy.Expr:
        value = self._values[key]
        return substitute(value, {name: symbol(name) for name in names_in(value)})

    def _sum(self, summand: sympy.Expr, kappa: sympy.Expr | None = None) -> sympy.Expr:
        kappa = EffectiveRidge(self.eigenvalues, self.n, self.ridge) if kappa is None else kappa
        return Total.of(summand, self.eigenvalues, self.signal, kappa)

    def _bias(self) -> sympy.Expr:
        missed = self._sum(S * KAPPA**2 / (L + KAPPA) ** 2)
        return self._or_least_squares(missed, self._unlearnable(), self.n)

    def _variance(self) -> sympy.Expr:
        noise, freedom = self.noise_std**2, self._sum(L**2 / (L + KAPPA) ** 2)
        return self._or_least_squares(noise * freedom / self.n, noise, self._rank)

    def _or_least_squares(self, share: sympy.Expr, at_zero: sympy.Expr, scale: Any) -> sympy.Expr:
        """E × share. With no ridge and at least as many samples as features, κ is 0 instead."""
        general = share * self.n / (self.n - self._sum(L**2 / (L + KAPPA) ** 2))
        if self.ridge != 0 or self.eigenvalues.is_endless:
            return general
        n, rank = self.n, self._rank
        if n == rank and not at_zero.free_symbols:
            return sympy.S.Zero if at_zero == 0 else sympy.oo
        if n == rank:
            return sympy.Piecewise((0, sympy.Eq(at_zero, 0)), (sympy.oo, True))
        return sympy.Piecewise((general, n < rank), (at_zero * scale / (n - rank), True))

    @property
    def _rank(self) -> sympy.Expr:
        return sympy.S(rank_of(self.eigenvalues))

    def _unlearnable(self) -> sympy.Expr:
        """The signal on features of variance 0."""
        if self.ridge != 0 or self._rank == self.eigenvalues.length:
            return sympy.S.Zero
        total = self._sum(S * (1 - sympy.sign(L)), sympy.S.One)
        return total if total.free_symbols or evalf(total, 2) else sympy.S.Zero

    def _simulated(self, formula: sympy.Expr, *, has_signal: bool, has_noise: bool) -> Quantity:
        simulate = functools.partial(_simulation, self, has_signal=has_signal, has_noise=has_noise)
        return Quantity(Formula(formula, simulate, derivation=tuple(self._equations())))

    def _equations(self) -> Sequence[Step]:
        samples = symbol("lambda") / symbol("kappa") + self._sum(L / (L + KAPPA))
        return [Step("the effective ridge", symbol("n"), samples)]


def _require_summable(formula: sympy.Expr, name: str) -> None:
    try:
        _rough_sum(formula)
    except DivergenceError:
        raise InputError(
            f"The sum of the {name} {shown(formula)} over k is not finite, or all but so. Take a "
            "formula that falls faster than 1/k, or give the eigenvalues as an array."
        ) from None


@cached(64)
def _rough_sum(formula: sympy.Expr) -> float:
    return float(endless(formula).approximate(context(48)).value)


def _power_of(numbers: Numbers) -> sympy.Expr | None:
    """The a with which they fall like k^−a. It is infinite if they fall faster than any power."""
    if not numbers.is_endless or numbers.formula == 0:
        return sympy.oo
    slope = sympy.simplify(-K * numbers.formula.diff(K) / numbers.formula)
    try:
        power = within_budget(lambda: sympy.limit(slope, K, sympy.oo))
    except (NotImplementedError, ValueError, TypeError):
        return None
    is_known = power is not None and not power.has(sympy.Limit, sympy.AccumBounds, sympy.nan)
    return power if is_known else None


def _simulation(
    model: SpectralRidge, values: Values, *, has_signal: bool, has_noise: bool
) -> Simulation:
    model = model._substituted(values)
    n, ridge, noise_std = (float(x) for x in (model.n, model.ridge, model.noise_std))
    eigenvalues, signal = model.eigenvalues, model.signal
    lengths = [int(x.length) for x in (eigenvalues, signal) if not x.is_endless]
    features = max([*lengths, math.ceil(_FEATURES_A_SAMPLE * n) * eigenvalues.is_endless])
    if n * features > _MOST_ENTRIES:
        return Unreachable(f"{n:g} samples of {features:,} features are too many to draw")
    variances, energies, unseen = eigenvalues.first(features), signal.first(features), 0.0
    if eigenvalues.is_endless:
        ridge += _rough_sum(eigenvalues.formula.xreplace({K: K + features}))
        unseen = _rough_sum(signal.formula.xreplace({K: K + features})) if signal.is_endless else 0
    trial = SampledRidge(
        variances, energies * has_signal, n, ridge, noise_std * has_noise, unseen * has_signal
    )
    what = "a ridge regression on Gaussian features"
    return Simulator(trial, what, tolerance=_TOLERANCE, memory=trial.memory)
