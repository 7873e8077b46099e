"""ConvexFit: the learning curve of any convex loss with any separable convex penalty."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import sympy
from sympy import Eq, Expr, S, oo, sqrt

from theorykit.caching import cached
from theorykit.distributions.law import Distribution
from theorykit.equations.solution import Solution
from theorykit.equations.statement import self_consistent
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import names_in, symbol
from theorykit.modeling.model import Model
from theorykit.modeling.parameter import CustomParameter, Parameter
from theorykit.modeling.results import result
from theorykit.models.convex_fit import inputs
from theorykit.models.convex_fit.averages import (
    E,
    Samples,
    T,
    in_tails,
    mean_over,
    merged_mean,
    normal,
)
from theorykit.models.convex_fit.inputs import TypedFunction
from theorykit.models.convex_fit.simulate.fits import Fits
from theorykit.models.convex_fit.solving import OnlySolution
from theorykit.montecarlo.simulator import Simulation, Unreachable
from theorykit.numerics.convex import convex_cases
from theorykit.numerics.proximal import prox
from theorykit.quantity.core import Quantity

_THEOREM = "Thrampoulidis et al. (2018) and Loureiro et al. (2021), Theorem 1"


class ConvexFit(Model):
    r"""The minimiser w of Σ loss(y_i, ⟨w, x_i⟩) + strength × Σ penalty(w_j), as d grows.

    There are n = ψd inputs x ~ N(0, I/d). The teacher w* has independent entries from `prior`. A
    label is `labels` at z = ⟨w*, x⟩ and at a draw xi from `noise`.

    Parameters
    ----------
    loss : str
        "square", "absolute", "logistic", "hinge", or a formula in y and t that is convex in t.
    penalty : str
        "l2" (w²/2), "l1", or a convex formula in w.
    strength, psi : number or str
        The factor of the penalty, which may be 0, and the samples per dimension.
    labels : str
        A formula in z and xi, such as "sign(z)" or "z + xi/2".
    prior, noise : distribution
        Whatever `tk.distribution` takes. The default is standard normal.

    Examples
    --------
    >>> fit = tk.ConvexFit(loss="logistic", strength=0.5, psi=2, labels="sign(z)")
    >>> fit.classification_error.evalf(10)
    0.1959236400
    """

    loss = CustomParameter(r"\ell(y, t)", "the loss", inputs.read_loss)
    penalty = CustomParameter("r(w)", "the penalty on a weight", inputs.read_penalty, "l2")
    strength = Parameter(r"\lambda", "the penalty's factor", domain=(0, "oo"), closed="left")
    psi = Parameter(r"\psi", "samples per dimension", domain=(0, "oo"))
    labels = CustomParameter("y", "the rule for a label", inputs.read_labels)
    prior = CustomParameter("w^*", "the teacher's entries", inputs.read_law, "normal")
    noise = CustomParameter(r"\xi", "the noise in a label", inputs.read_law, "normal")

    # Without a penalty the equations hold as they stand, or there is no fit.
    _without_limits = ("strength",)

    @result("m", rests_on=_THEOREM)
    def overlap(self) -> Quantity:
        """⟨w, w*⟩/d."""
        return self._solved("overlap")

    @result("q", rests_on=_THEOREM)
    def squared_norm(self) -> Quantity:
        """‖w‖²/d."""
        return self._solved("squared_norm")

    @result(r"\varepsilon_w", rests_on=_THEOREM)
    def estimation_error(self) -> Quantity:
        """‖w − w*‖²/d."""
        return self._solved("estimation_error")

    @result(r"\varepsilon_g", rests_on=_THEOREM)
    def classification_error(self) -> Quantity:
        """The chance that sign ⟨w, x⟩ is not the label of a new sample. Labels must be ±1."""
        if not self._classifies:
            raise InputError("classification_error needs labels that are ±1, such as sign(z).")
        return self._solved("classification_error")

    @result(r"\varepsilon_t", rests_on=_THEOREM)
    def training_loss(self) -> Quantity:
        """The mean loss on the training samples, without the penalty."""
        return self._solved("training_loss")

    @result("s", rests_on=_THEOREM)
    def support(self) -> Quantity:
        """The share of the weights that are not 0."""
        return self._solved("support")

    @property
    def _theory(self) -> _Theory:
        return _theory(self.loss, self.penalty, self.labels, self.prior, self.noise)

    @property
    def _classifies(self) -> bool:
        chances = self._theory.samples.chances
        return chances is not None and set(chances) <= {S.One, S.NegativeOne}

    def _solved(self, name: str) -> Quantity:
        theory = self._theory
        values = {theory.psi.name: self.psi, theory.strength.name: self.strength}
        return theory.solution._formula_at(name, getattr(theory, name)(), values)

    def _defined_results(self) -> Sequence[str]:
        return [x for x in self._results if x != "classification_error" or self._classifies]

    def _simulation(self, name: str) -> Simulation:
        if self._names:
            return Unreachable(f"a simulation cannot be run while {self._names[0]} has no value")
        y, t, z, xi = map(symbol, ("y", "t", "z", "xi"))
        positive = symbol("V", positive=True)
        fits = Fits(
            NumpyForm(self.loss(y, t), ["y", "t"]),
            NumpyForm(prox(self.loss(y, T), T, positive, t), ["y", "V", "t"]),
            NumpyForm(prox(self.penalty(T), T, positive, t), ["V", "t"]),
            NumpyForm(self.labels(z, xi), ["z", "xi"]),
            self.prior.at_levels,
            self.noise.at_levels,
            float(self.strength),
            float(self.psi),
        )
        return fits.simulator(name)


class _Theory:
    """Six equations: for the overlap m, the variance v = q − m²/ρ, the scale V, and their hats."""

    def __init__(
        self,
        loss: TypedFunction,
        penalty: TypedFunction,
        labels: TypedFunction,
        prior: Distribution,
        noise: Distribution,
    ) -> None:
        self.penalty, self.prior = penalty, prior
        taken = {
            *names_in(sympy.Tuple(loss, penalty, labels)),
            *prior.parameters,
            *noise.parameters,
        }

        def own(name: str, positive: bool = True) -> sympy.Symbol:
            return own(name + "'", positive) if name in taken else symbol(name, positive=positive)

        self.m, self.m_hat = own("m", False), own("m_hat", False)
        self.v, self.V, self.q_hat, self.V_hat = map(own, ("v", "V", "q_hat", "V_hat"))
        self.psi, self.strength, self.ridge = map(own, ("psi", "lambda", "ridge#"))
        try:
            self.rho = prior.expect("t^2", variable="t").expr
        except DivergenceError:
            raise InputError("prior must have a finite variance.") from None
        if self.rho == 0:
            raise InputError("prior is 0, so there is no teacher. For pure noise use labels='xi'.")
        self.samples = Samples(loss, labels, noise, self.rho, self.m, self.v, self.V)

    def weight(self, field: Expr) -> Expr:
        """w, where the samples give it the field m̂ w* + √q̂ g."""
        curvature = self.V_hat + self.ridge
        return prox(self.strength * self.penalty(T), T, 1 / curvature, field / curvature)

    def over_weights(self, function: Callable[[Expr], Expr], factor: str = "") -> Expr:
        """The mean of function(field), times w* or g if so named."""
        g = normal("g")

        def given(teacher: Expr, normals: list[sympy.Dummy]) -> Expr:
            field = self.m_hat * teacher + sqrt(self.q_hat) * g
            return merged_mean(
                function, field, [g, *normals], {"w*": teacher, "g": g}.get(factor, S.One)
            )

        return in_tails(mean_over(self.prior, given), self.strength)

    @functools.cached_property
    def solution(self) -> Solution:
        m = self.over_weights(self.weight, "w*")
        q = self.over_weights(lambda field: self.weight(field) ** 2)
        V = self.over_weights(self.weight, "g") / sqrt(self.q_hat)
        hats = [self.psi * mean for mean in self.samples.conjugates()]
        unknowns = (self.m, self.v, self.V, self.m_hat, self.q_hat, self.V_hat)
        rights = [_tidy(x) for x in (m, q - m**2 / self.rho, V, *hats)]
        equations = [Eq(*sides, evaluate=False) for sides in zip(unknowns, rights, strict=True)]
        own = (self.ridge, self.strength, self.psi, self.q_hat, self.V_hat)
        ridge, strength, psi, *positive = (symbol(x.name) for x in own)
        start = (self.rho / 2, self.rho / 2, S.One)
        branch = OnlySolution(start, tuple(positive), ridge, (strength, psi))
        return self_consistent(equations)._on_branch(branch, _THEOREM, branch.scales)

    def overlap(self) -> Expr:
        return self.m

    def squared_norm(self) -> Expr:
        return self.samples.q

    def estimation_error(self) -> Expr:
        return (self.rho - self.m) ** 2 / self.rho + self.v

    def classification_error(self) -> Expr:
        return self.samples.error()

    def training_loss(self) -> Expr:
        return self.samples.mean(self.samples.fitted_loss)

    def support(self) -> Expr:
        """A kink of the penalty at 0 holds each weight whose field lies between its slopes."""
        cases = []
        for case in convex_cases(self.penalty(T), T):
            below, above = -oo, oo
            for piece, (first, last) in zip(case.pieces, case.slopes, strict=True):
                below, above = (
                    (last if piece.high == 0 else below),
                    (first if piece.low == 0 else above),
                )
            is_free = (below, above) == (-oo, oo) or below == above
            moves = (self.strength * below > E) | (self.strength * above < E)
            indicator = sympy.Lambda(E, sympy.Piecewise((1, moves), (0, True)))
            cases.append((S.One if is_free else self.over_weights(indicator), case.condition))
        return sympy.Piecewise(*cases)


_theory = cached(32)(_Theory)


def _tidy(expr: Expr) -> Expr:
    """A rational function in lowest terms, so that nothing cancels when it is computed."""
    return sympy.factor(expr) if expr.is_rational_function() else expr
