"""The finite network of Ba et al. (2022), at any step size and for any number of steps."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from theorykit.display.text import text_in_math
from theorykit.errors import InputError
from theorykit.formulas.symbols import symbol
from theorykit.gaussian.nonlinearity import nonlinearity
from theorykit.modeling.model import Model
from theorykit.modeling.parameter import CustomParameter
from theorykit.modeling.results import result
from theorykit.models.one_step import two_layer_inputs as inputs
from theorykit.models.one_step.prediction import predicted_risk
from theorykit.models.one_step.prediction_validity import warn_if_unreliable
from theorykit.models.one_step.simulate import network_training as training
from theorykit.models.one_step.simulate.network import Network, trial_bytes
from theorykit.models.one_step.simulate.network_training import DATA_USES, Descent, Trained
from theorykit.montecarlo.estimate import Estimate, estimate_of
from theorykit.montecarlo.running import root_seed, run_trials
from theorykit.montecarlo.simulator import Unreachable
from theorykit.quantity.core import Quantity
from theorykit.quantity.definition import Formula, Label
from theorykit.tables.sweep import RIGHT_DIGITS, grid, sweep_table
from theorykit.tables.table import Table, table

if TYPE_CHECKING:
    from theorykit.gaussian.tau.infimum import TauStar

_Measure = Callable[[Trained], float]
_NORMS: dict[str, int | str] = {"operator": 2, "frobenius": "fro"}


def _prediction(state: Trained) -> float:
    return predicted_risk(state.network, state.first, state.spike)


def _gaussian_prediction(state: Trained) -> float:
    return predicted_risk(state.network, state.first, np.zeros_like(state.spike))


MEASURES: dict[str, _Measure] = {
    "risk": Trained.risk,
    "prediction": _prediction,
    "gaussian_prediction": _gaussian_prediction,
    "linear": Trained.linear_alignment,
    "nonlinear": Trained.nonlinear_alignment,
}


class TwoLayer(Model):
    """A network f(x) = aᵀσ(Wᵀx)/√N: gradient steps on W, then ridge regression for a.

    The data are x ~ N(0, I_d) and y = σ*(<β*, x>) + noise. W starts with entries N(0, 1/d) and a
    with entries N(0, 1/N). Each step is W ← (1 − w) W + η √N G, with G as in (B.1) of Ba et al.
    (2022). The fit is â = (ΦᵀΦ + λ n/N I)⁻¹Φᵀy with Φ = σ(XW)/√N, and the risk E (f − σ*)² leaves
    the label noise out.

    The methods that run trials take `trials`, and `rng`, `n_jobs` and `progress` as `tk.check`
    does. With the same `rng`, all but `gradient_norms` train the same networks.

    Parameters
    ----------
    student, teacher : str, SymPy expression or Activation
        σ and σ*. Both are centred.
    d, n, width : int
        The dimension, the size of each sample, and the number of neurons N.
    eta : float
        The step size η. It is small if of order 1, and large if of order √N.
    ridge, noise_std : float
        λ, and the standard deviation of the label noise, which is 0 by default.
    steps : int
        The number of gradient steps.
    weight_decay : float
        w, from 0 to 1.
    data : {"split", "fresh", "reused"}
        "split": one sample for all steps and another for the fit. "fresh": a new one for each
        step too. "reused": one sample for everything.

    Examples
    --------
    >>> net = tk.TwoLayer(student="tanh", teacher="tanh", d=32, n=256, width=64, eta=8, ridge=1e-3)
    >>> simulated, predicted = net.simulate(rng=0), net.predict(trials=20, rng=0)
    >>> abs(predicted.mean - simulated.mean) < 3 * simulated.stderr
    True
    """

    student = CustomParameter(r"\sigma", "the student's activation", inputs.function)
    teacher = CustomParameter(r"\sigma^*", "the teacher's activation", inputs.function)
    d = CustomParameter("d", "the input dimension", inputs.size)
    n = CustomParameter("n", "the number of samples", inputs.size)
    width = CustomParameter("N", "the number of neurons", inputs.size)
    eta = CustomParameter(r"\eta", "the step size", inputs.number)
    ridge = CustomParameter(r"\lambda", "the ridge penalty", inputs.number)
    noise_std = CustomParameter(r"\sigma_\varepsilon", "the label noise", inputs.number, 0)
    steps = CustomParameter("t", "the number of gradient steps", inputs.steps, 1)
    weight_decay = CustomParameter("w", "the weight decay", inputs.share, 0)
    data = CustomParameter(r"\text{data}", "how the samples are used", inputs.data_use, "split")

    def simulate(
        self,
        *,
        trials: int = 20,
        rng: object = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Estimate:
        """The risk of the real network. Each trial's test risk is computed, not sampled."""
        inputs.require_finite_risk(self._network)
        return self._final([Trained.risk], trials, rng, n_jobs, progress)[0]

    def predict(
        self,
        *,
        spike: bool = True,
        trials: int = 8,
        rng: object = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Estimate:
        """The risk predicted from the trained first layer alone, at any step size.

        No second layer is fitted. The features are treated as Gaussian once the input's
        coordinate along the spike of W is fixed, the idea of Cui et al. (2024) and Dandi et al.
        (2024). This is an approximation, not a theorem, and it warns where it is known to be
        off by more than 3%. The standard error is that over the draws of W.

        With ``spike=False`` nothing is fixed: that is plain Gaussian equivalence, which misses
        whatever the network learns of the teacher's nonlinear part.
        """
        if not isinstance(spike, bool):
            raise InputError(f"spike must be True or False, not {spike!r}.")
        inputs.require_finite_risk(self._network)
        if spike:
            warn_if_unreliable(self._descent, self.steps)
        measure = _prediction if spike else _gaussian_prediction
        return self._final([measure], trials, rng, n_jobs, progress)[0]

    def alignment(
        self,
        *,
        trials: int = 20,
        rng: object = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> dict[str, Estimate]:
        """The fitted network's inner products with the teacher's "linear" and "nonlinear" parts.

        Each part has unit norm, as in (A.1), so a perfect fit gives |μ1*| and μ2*.
        """
        names = ("linear", "nonlinear")
        found = self._final([MEASURES[name] for name in names], trials, rng, n_jobs, progress)
        return dict(zip(names, found, strict=True))

    def history(
        self,
        *measures: str,
        at: Iterable[int] | None = None,
        trials: int = 20,
        rng: object = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Table:
        """A table of measurements along the training, `at` these steps or else at every one.

        The `measures` are "risk" (the default), "prediction", "gaussian_prediction" (`predict`
        without the spike), "linear" and "nonlinear" (`alignment`).

        Examples
        --------
        >>> sizes = {"d": 32, "n": 256, "width": 64}
        >>> net = tk.TwoLayer(student="relu", teacher="relu", **sizes, eta=4, ridge=1e-3, steps=9)
        >>> first, last = net.history("risk", at=[0, 9], trials=4, rng=0)["risk"]
        >>> last.mean < first.mean / 2
        True
        """
        names = [inputs.one_of(name, "A measure", MEASURES) for name in measures] or ["risk"]
        stops = inputs.stops(at, self.steps)
        inputs.require_finite_risk(self._network)
        if "prediction" in names:
            warn_if_unreliable(self._descent, stops[-1])
        trial = self._trial([MEASURES[name] for name in names], stops)
        found = self._run(trial, trials, rng, n_jobs, progress)
        columns = {name: found[index :: len(names)] for index, name in enumerate(names)}
        return table({"steps": stops, **columns})

    def gradient_norms(
        self,
        *,
        norm: str = "operator",
        trials: int = 20,
        rng: object = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> dict[str, Estimate]:
        """The "operator" or "frobenius" norms of the first gradient G = A + B + C and its parts.

        A = μ1 Xᵀy aᵀ/(n√N) has rank one, B is what σ′ − μ1 adds to it, and C comes from the
        network's own output. The keys are "G", "A", "B", "C" and "G - A". In the operator norm,
        |G − A|/|G| tends to 0 (Lemma 10).
        """
        order = _NORMS[inputs.one_of(norm, "norm", _NORMS)]
        inputs.warn_of_jump(self._network.student)
        trial = functools.partial(training.gradient_norms, self._network, order)
        found = self._run(trial, trials, rng, n_jobs, progress)
        return dict(zip(("G", "A", "B", "C", "G - A"), found, strict=True))

    def oracle(
        self,
        *,
        kappa: object = None,
        exponent: object = 0.25,
        trials: int = 20,
        rng: object = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Estimate:
        """The risk of the oracle estimator (D.6), which approaches τ(κ) as n/d and N grow.

        It is the mean of the neurons with |√N a_i − α| ≤ N**-exponent (D.4), where
        κ = α μ1 μ1* η/√N; or the nearest neuron, in a trial that has none. `kappa` is κ* by
        default, so that the risk approaches τ*.
        """
        self._require_one_step("The oracle estimator")
        wanted = self._best.kappa if kappa is None else kappa
        alpha, half_width = inputs.oracle_window(self._descent, wanted, exponent)
        measure = functools.partial(Trained.oracle_risk, alpha=alpha, half_width=half_width)
        return self._final([measure], trials, rng, n_jobs, progress)[0]

    @result(r"\bar R_1")
    def risk_bound(self) -> Quantity:
        """Theorem 7's bound 10 τ* + C (√(τ* d/n) + d/n), in its unknown constant C.

        It holds after one step with η of order √N, for a bounded student, large n/d and a ridge
        that shrinks slowly with n. The paper gives no value for C.
        """
        self._require_one_step("Theorem 7's bound")
        tau, ratio = self._best.tau.expr, sympy.Rational(self.d, self.n)
        bound = 10 * tau + symbol("C") * (sympy.sqrt(tau * ratio) + ratio)
        rests_on = "Theorem 7 of Ba et al. (2022); the constant C is unknown"
        reason = Unreachable("it is an upper bound with an unknown constant, not a mean")
        return Quantity(Formula(bound, reason, Label("risk_bound", r"\bar R_1", rests_on)))

    def _require_one_step(self, what: str) -> None:
        if self.steps != 1:
            raise InputError(f"{what} is defined after one step. Set steps=1.")

    @property
    def _best(self) -> TauStar:
        from theorykit.gaussian.tau.infimum import tau_star

        return tau_star(self.student, self.teacher, weight_decay=self.weight_decay)

    @property
    def _network(self) -> Network:
        functions = nonlinearity(self.student), nonlinearity(self.teacher)
        return Network(*functions, self.d, self.n, self.width, self.ridge, self.noise_std)

    @property
    def _descent(self) -> Descent:
        return Descent(self._network, self.eta, self.weight_decay, self.data)

    def _trial(self, measures: Sequence[_Measure], stops: Sequence[int]) -> Callable[..., Any]:
        if self.eta and stops[-1]:
            inputs.warn_of_jump(self._network.student)
        return functools.partial(self._descent.trial, measures, stops)

    def _final(self, measures: Sequence[_Measure], *options: Any) -> list[Estimate]:
        return self._run(self._trial(measures, [self.steps]), *options)

    def _run(
        self,
        trial: Callable[..., Any],
        trials: int,
        rng: object,
        n_jobs: int | None,
        progress: bool | None,
    ) -> list[Estimate]:
        """An estimate for each of the numbers that a trial returns."""
        found = run_trials(
            trial,
            trials,
            rng=rng,
            n_jobs=n_jobs,
            progress=progress,
            memory=trial_bytes(self.d, self.n, self.width),
            summarize=_estimates,
        )
        return [found] if isinstance(found, Estimate) else found

    def sweep(
        self,
        *results: str,
        simulate: int = 0,
        size: int | None = None,
        rng: Any = None,
        n_jobs: int | None = None,
        **values: Any,
    ) -> Table:
        """The simulated risk over a grid of parameters, or else the `results` that are named.

        `simulate` is the number of networks at each point, 20 by default. The other arguments are
        those of `tk.Model.sweep`.

        Examples
        --------
        >>> net = tk.TwoLayer(student="erf", teacher="erf", d=8, n=32, width=16, eta=1, ridge=0.1)
        >>> net.sweep(eta=[0, 2], simulate=4, rng=0).columns
        ('eta', 'risk_simulated')
        """
        if results or not values:
            return super().sweep(
                *results, simulate=simulate, size=size, rng=rng, n_jobs=n_jobs, **values
            )
        if size is not None:
            raise InputError("A TwoLayer has its own size. Change it with subs(d=…).")
        points, root = grid(values), np.random.default_rng(root_seed(rng))
        rows = zip(*(column.tolist() for column in points.values()), strict=True)
        networks = [self.subs(dict(zip(points, row, strict=True))) for row in rows]
        risks = [
            net.simulate(trials=simulate or 20, rng=root.spawn(1)[0], n_jobs=n_jobs)
            for net in networks
        ]
        symbols = {key: self._parameters[key].symbol for key in points} | {"risk_simulated": "R"}
        columns = {"risk_simulated": risks}
        return sweep_table(points, columns, symbols=symbols, right_digits=RIGHT_DIGITS)

    def _quantity(self, name: str) -> Quantity:
        return self._results[name].method(self)

    def _assumptions(self) -> Sequence[tuple[str, str]]:
        data = f"student and teacher are centred; {DATA_USES[self.data]}"
        step = r"W \leftarrow (1 - w) W + \eta \sqrt{N} G"
        return [
            (data, text_in_math(data)),
            ("step: W <- (1 - weight_decay) W + eta sqrt(width) G", step),
            (
                "fit: (Phi'Phi + ridge n/width I)^-1 Phi'y, with Phi = student(XW)/sqrt(width)",
                r"\hat a = (\Phi^\top \Phi + \tfrac{\lambda n}{N} I)^{-1} \Phi^\top y, \quad "
                r"\Phi = \sigma(X W)/\sqrt{N}",
            ),
        ]


# Programs copy a TwoLayer with dataclasses.replace, which reads these.
_FIELDS = dataclasses.make_dataclass("TwoLayer", TwoLayer._parameters, frozen=True, kw_only=True)
TwoLayer.__dataclass_fields__ = _FIELDS.__dataclass_fields__  # type: ignore[attr-defined]


def _estimates(results: list[Any]) -> Estimate | list[Estimate]:
    """A lone estimate stands by itself, since Ctrl-C hands this to the user."""
    found = [estimate_of(draws) for draws in np.reshape(results, (len(results), -1)).T]
    return found[0] if len(found) == 1 else found
