"""The finite network of Ba et al. (2022), at any step size and for any number of steps."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from theorykit.definitions.definition import Formula, Label
from theorykit.display.text import text_in_math
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.symbols import symbol
from theorykit.gaussian.nonlinearity import nonlinearity
from theorykit.modeling.model import Model
from theorykit.modeling.parameter import CustomParameter
from theorykit.modeling.results import result
from theorykit.models.one_step import two_layer_inputs as inputs
from theorykit.models.one_step import validity
from theorykit.models.one_step.any_step import QUICK, any_step_risk
from theorykit.models.one_step.any_step_result import RESTS_ON, AnyStepRisk
from theorykit.models.one_step.conditioning import FiniteSetting, centred
from theorykit.models.one_step.prediction import predicted_risk
from theorykit.models.one_step.simulate import network_training as training
from theorykit.models.one_step.simulate.network import Network, trial_bytes
from theorykit.models.one_step.simulate.network_training import DATA_USES, Descent, Trained
from theorykit.montecarlo.estimate import Estimate, estimate_of
from theorykit.montecarlo.running import root_seed, run_trials
from theorykit.montecarlo.simulator import Simulation, Simulator, Unreachable
from theorykit.quantity.core import Quantity, definition_of
from theorykit.reading.numbers import exact
from theorykit.tables.sweep import RIGHT_DIGITS, grid, sweep_table
from theorykit.tables.table import Table, table

if TYPE_CHECKING:
    from theorykit.gaussian.tau.infimum import TauStar

_Measure = Callable[[Trained], float]
NORMS = ("operator", "frobenius", "2,inf")
MEASURES = ("risk", "prediction", "gaussian_prediction", "linear", "nonlinear")
# A check of `risk` trains at most this many networks, none of which may need more bytes than this.
_CHECKED_NETWORKS, _CHECKED_BYTES = 400, 2e9


def _prediction(setting: FiniteSetting, has_spike: bool, state: Trained) -> float:
    return predicted_risk(setting, state.first, has_spike * state.spike)


def _trained_risk(descent: Descent, steps: int, rng: np.random.Generator) -> float:
    return next(descent.states([steps], rng)).risk()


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
    >>> net.subs(d=512, n=4096, width=1024, eta=32, noise_std=0.1).risk.evalf(4)
    0.02400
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

    _main_results = ("risk",)

    @result("R_1", rests_on=RESTS_ON)
    def risk(self) -> Quantity:
        """The risk after one step of any size, from a formula: nothing is sampled.

        This is an approximation, and it warns where it is known to be off by more than 5%. Its
        digits, up to 10, are those of the formula. Its cost does not depend on d. As d grows at a
        fixed η it tends to `OneStep.risk_after`. Its check trains real networks of this size.

        Examples
        --------
        >>> sizes = {"d": 10**9, "n": 8 * 10**9, "width": 2 * 10**9}
        >>> net = tk.TwoLayer(student="softplus", teacher="relu", **sizes, eta=1, ridge=0.01)
        >>> net.risk.evalf(4), net.subs(eta=2000).risk.evalf(4)
        (0.1311, 0.05795)
        """
        setting = self._after_one_step()
        if inputs.is_fitted_exactly(self._network):
            return Quantity(Formula(sympy.S.Zero, self._training(), self._results["risk"].label))
        if self.eta and self.steps:
            inputs.warn_of_jump(self._network.student)
        doubts = validity.formula_doubts(
            self._descent, self.steps, any_step_risk(setting, QUICK).value
        )
        validity.warn_of(doubts, "The formula for the risk", validity.FORMULA_ERROR)
        return Quantity(AnyStepRisk(self))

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
            self._warn_of_prediction(self.steps)
        measure = self._measure("prediction" if spike else "gaussian_prediction")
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
        found = self._final([*map(self._measure, names)], trials, rng, n_jobs, progress)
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
            self._warn_of_prediction(stops[-1])
        trial = self._trial([*map(self._measure, names)], stops)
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
        """The norms of the first gradient G = A + B + C and of its parts.

        `norm` is "operator", "frobenius", or "2,inf" for the largest norm of a column.

        A = μ1 Xᵀy aᵀ/(n√N) has rank one, B is what σ′ − μ1 adds to it, and C comes from the
        network's own output. The keys are "G", "A", "B", "C" and "G - A". In the operator norm,
        |G − A|/|G| tends to 0 (Lemma 10).
        """
        inputs.one_of(norm, "norm", NORMS)
        inputs.warn_of_jump(self._network.student)
        trial = functools.partial(training.gradient_norms, self._network, norm)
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
        return self._bound("risk_bound", "Theorem 7", 10)

    @result(r"\bar R_{\mathrm{oracle}}")
    def oracle_bound(self) -> Quantity:
        """Lemma 23's bound τ* + C (√(τ* d/n) + d/n) on `oracle`, in its unknown constant C.

        It holds as N grows, after one step with η of order √N and for a bounded student.
        """
        return self._bound("oracle_bound", "Lemma 23", 1)

    @result(r"\alpha^*")
    def oracle_alpha(self) -> Quantity:
        """α* = κ* √N/(η μ1 μ1*): the oracle averages the neurons whose √N a_i is near it.

        Examples
        --------
        >>> sizes = {"d": 32, "n": 256, "width": 64}
        >>> net = tk.TwoLayer(student="erf", teacher="erf", **sizes, eta=8, ridge=0.1)
        >>> net.oracle_alpha.evalf(6)
        4.08105
        """
        self._require_one_step("The oracle estimator")
        if not (self.eta and centred(self.student).slope and centred(self.teacher).slope):
            raise DivergenceError(
                "oracle_alpha needs a step along the teacher, but eta is 0, or the student or the "
                "teacher has no linear part. Every alpha then gives the same neuron."
            )
        rate = exact(self.eta, "eta") / sympy.sqrt(self.width)
        alpha = self._best.kappa / (self.student.mu1 * self.teacher.mu1 * rate)
        label = Label("oracle_alpha", r"\alpha^*", "the proof of Lemma 23 of Ba et al. (2022)")
        return Quantity(Formula(alpha.expr, definition_of(alpha).simulation(), label))

    def _bound(self, name: str, source: str, factor: int) -> Quantity:
        self._require_one_step(f"{source}'s bound")
        tau, ratio = self._best.tau.expr, sympy.Rational(self.d, self.n)
        bound = factor * tau + symbol("C") * (sympy.sqrt(tau * ratio) + ratio)
        rests_on = f"{source} of Ba et al. (2022); the constant C is unknown"
        reason = Unreachable("it is an upper bound with an unknown constant, not a mean")
        label = Label(name, self._results[name].label.symbol, rests_on)
        return Quantity(Formula(bound, reason, label))

    @property
    def _setting(self) -> FiniteSetting:
        return FiniteSetting(*(self._values[f.name] for f in dataclasses.fields(FiniteSetting)))

    def _after_one_step(self) -> FiniteSetting:
        """The setting of `risk`, for which no step at all is a step of size 0."""
        inputs.require_formula(self._descent, self.steps)
        if self.steps:
            return self._setting
        return dataclasses.replace(self._setting, eta=0.0, weight_decay=0.0)

    def _training(self) -> Simulation:
        if (needed := trial_bytes(self.d, self.n, self.width)) > _CHECKED_BYTES:
            return Unreachable("networks of this size are too large to train; check a smaller one")
        return Simulator(
            functools.partial(_trained_risk, self._descent, self.steps),
            "the risk of a trained network",
            tolerance=validity.FORMULA_ERROR,
            memory=functools.partial(max, needed),
            max_trials=_CHECKED_NETWORKS,
            pilot=16,
        )

    def _measure(self, name: str) -> _Measure:
        if name.endswith("prediction"):
            return functools.partial(_prediction, self._setting, name == "prediction")
        return getattr(Trained, name if name == "risk" else f"{name}_alignment")

    def _warn_of_prediction(self, steps: int) -> None:
        validity.warn_of(validity.prediction_doubts(self._descent, steps), "The prediction", 0.03)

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
        """The `results` that are named, or else the simulated risk, over a grid of parameters.

        ``sweep("risk", …)`` gives the formula. `simulate` is the number of networks at each point;
        without a result it is 20 by default. The other arguments are those of `tk.Model.sweep`.

        Examples
        --------
        >>> net = tk.TwoLayer(student="erf", teacher="erf", d=8, n=32, width=16, eta=1, ridge=0.1)
        >>> net.sweep(eta=[0, 2], simulate=4, rng=0).columns
        ('eta', 'risk_simulated')
        """
        if size is not None:
            raise InputError("A TwoLayer has its own size. Change it with subs(d=…).")
        if results or not values:
            return super().sweep(
                *results, simulate=simulate, size=size, rng=rng, n_jobs=n_jobs, **values
            )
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
    """A single estimate is not put in a list, since the user sees this after Ctrl-C."""
    found = [estimate_of(draws) for draws in np.reshape(results, (len(results), -1)).T]
    return found[0] if len(found) == 1 else found
