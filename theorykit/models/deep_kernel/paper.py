"""DeepKernel: the NNGP and the NTK of a fully connected network, and its signal propagation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.definitions.definition import Definition, Formula, Values
from theorykit.display.steps import Step
from theorykit.errors import InputError
from theorykit.formulas.symbols import Z, substitute, symbol
from theorykit.means.law import covariance_from
from theorykit.means.mean import Expectation
from theorykit.modeling import sweeping
from theorykit.modeling.model import Model
from theorykit.modeling.parameter import CustomParameter, Parameter
from theorykit.modeling.results import ModelResult, result
from theorykit.models.deep_kernel.arrays import prepare
from theorykit.models.deep_kernel.evidence import simulation_of
from theorykit.models.deep_kernel.node import KernelEntry
from theorykit.models.deep_kernel.phases import Settled
from theorykit.models.deep_kernel.recursion import Architecture, Recursion
from theorykit.montecarlo.simulator import Simulation, Unreachable
from theorykit.quantity.core import Quantity
from theorykit.tables.table import Table

MOST_LAYERS = 10_000
RHO = symbol("rho")


def _read_depth(value: object, name: str) -> int:
    return limits.whole_number(value, name, most=MOST_LAYERS)


class DeepKernel(Model):
    r"""An infinitely wide network with hidden layers and a linear readout.

    Two inputs have |x|² = d and the cosine ρ. Each layer has weights of variance σw²/n, where n is
    the number of its inputs, and biases of variance σb². With K⁰ = Θ⁰ = σw² ρ + σb², a layer gives

        K′ = σw² E f(u) f(v) + σb²,    Θ′ = K′ + σw² E f′(u) f′(v) Θ,

    where (u, v) is normal with the covariance of the layer before.

    Parameters
    ----------
    activation : str, SymPy expression or Activation
        The function f.
    depth : int
        The number of hidden layers.
    weight_variance, bias_variance : number or name
        σw² and σb².

    Examples
    --------
    >>> k = tk.DeepKernel(activation="tanh", depth=3, weight_variance=2.25, bias_variance=0.09)
    >>> k.ntk.subs(rho=0.6).evalf(12)
    2.12131257389
    >>> k.nngp.to_numpy()([0.6, 1.0])
    array([0.6072115, 1.013152 ])
    """

    activation = Parameter("f", "the activation", domain="activation")
    depth = CustomParameter("L", "the number of hidden layers", _read_depth, default=1)
    weight_variance = Parameter(r"\sigma_w^2", "the weights' variance", domain=(0, "oo"), default=1)
    bias_variance = Parameter(
        r"\sigma_b^2", "the biases' variance", domain=(0, "oo"), closed="left", default=0
    )

    _without_limits = ("bias_variance",)

    @result("K", rests_on="the infinite-width limit of Lee et al. (2018)")
    def nngp(self) -> Quantity:
        """The covariance K of the outputs at initialisation, as a Quantity in rho."""
        return KernelEntry.of(Recursion(self._setting, self.depth, is_tangent=False), RHO)

    @result(r"\Theta", rests_on="the infinite-width limit of Jacot et al. (2018)")
    def ntk(self) -> Quantity:
        """The neural tangent kernel Θ, as a Quantity in rho."""
        self._setting.layer.require_gradient()
        return KernelEntry.of(Recursion(self._setting, self.depth, is_tangent=True), RHO)

    @result("q^*", rests_on="the mean-field theory of Poole et al. (2016)")
    def fixed_variance(self) -> Quantity:
        """The limit q* of K at ρ = 1, as the depth grows."""
        return Settled.of("fixed_variance", "q^*", self._setting)

    @result(r"\chi", rests_on="the mean-field theory of Poole et al. (2016)")
    def chi(self) -> Quantity:
        """χ = σw² E f′(√q* z)². Close inputs merge if χ < 1, and move apart if χ > 1."""
        return Settled.of("chi", r"\chi", self._setting)

    @result(r"\xi_c", rests_on="the mean-field theory of Schoenholz et al. (2017)")
    def depth_scale(self) -> Quantity:
        """The number of layers over which the kernel nears its limit by a factor e.

        It is −1/log(σw² E f′(u) f′(v)) at q* and the limiting correlation: −1/log χ if χ < 1.
        """
        return Settled.of("depth_scale", r"\xi_c", self._setting)

    @result(r"\sigma_{w,c}^2", rests_on="the mean-field theory of Poole et al. (2016)")
    def critical_weight_variance(self) -> Quantity:
        """The edge of chaos: the σw² at which χ = 1, for this activation and σb²."""
        setting = self._setting._replace(weight=sympy.S.One)
        return Settled.of("critical_weight_variance", r"\sigma_{w,c}^2", setting)

    @property
    def _setting(self) -> Architecture:
        return Architecture(self.activation.expr, self.weight_variance, self.bias_variance)

    def _check_values(self) -> None:
        if not self.activation.expr.has(Z):
            raise InputError(
                f"activation is the constant {self.activation.expr}. Give a function of z."
            )
        if taken := {"rho", "z", "q_star", "c_star", "chi_star"} & set(self._names):
            raise InputError(
                f"A DeepKernel uses the name {min(taken)} itself. Rename the parameter."
            )

    def _quantity(self, name: str) -> Quantity:
        return Quantity(_Result(self, name))

    def _columns(self, names: Sequence[str], points: Mapping[str, Any]) -> dict[str, Any]:
        """The depth cannot be left as a name, so each depth is swept by itself."""
        if "depth" not in points:
            return super()._columns(names, points)
        columns = {name: np.empty(len(points["depth"])) for name in names}
        for depth in np.unique(points["depth"]):
            rows = points["depth"] == depth
            others = {key: x[rows] for key, x in points.items() if key != "depth"}
            model = self._with({"depth": float(depth)})
            for name in names:
                columns[name][rows] = (
                    sweeping.column(model, name, others) if others else float(model._result(name))
                )
        return columns

    def check(self, *results: str, rng: Any = None, rho: object = "1/2", **options: Any) -> Table:
        """A table of results, each with the verdict of wide networks. The kernels are at `rho`."""
        model = self._with({})
        kernels = {"nngp", "ntk"} & set(self._chosen(results))
        model.__dict__["_quantities"] = {x: self._result(x).subs(rho=rho) for x in kernels}
        return Model.check(model, *results, rng=rng, **options)


@dataclass(frozen=True)
class _Result(ModelResult):
    """A result at the cosine `rho`."""

    rho: sympy.Expr = RHO

    def __reduce__(self) -> tuple[Any, ...]:
        return _Result, (self.model, self.name, self.rho)

    def _called(self, model: DeepKernel) -> Definition:
        node = model._results[self.name].method(model).xreplace({RHO: self.rho})
        return _OfLayers(node, Unreachable("it is simulated through its model"))

    def with_values(self, values: Values) -> Definition:
        model = self.model._substituted({k: x for k, x in values.items() if k in self.model._names})
        rho = substitute(self.rho, values)
        covariance_from(2, rho, None)  # It refuses a number outside [−1, 1].
        return _Result(model, self.name, rho)

    def freed(self, name: str) -> tuple[Definition, Values] | None:
        found: Any = super().freed(name)
        return found and (_Result(found[0].model, self.name, self.rho), found[1])

    def domain(self, name: str) -> tuple[sympy.Expr, sympy.Expr] | None:
        return (-sympy.S.One, sympy.S.One) if name == str(self.rho) else super().domain(name)

    def typical_range(self) -> tuple[float, float] | None:
        return (-1, 1) if self.parameters() == (str(self.rho),) else None

    def where(self) -> tuple[Step, ...]:
        return _recursion(self.expr) if isinstance(self.expr, KernelEntry) else ()

    def simulation(self) -> Simulation:
        model, (_, w, b) = self.model, self.model._setting
        return simulation_of(self.name, model.activation, w, b, model.depth, self.rho)


@dataclass(frozen=True)
class _OfLayers(Formula):
    """It shows a closed form if there is one, but arrays always come from the recursion."""

    def derive(self) -> sympy.Expr:
        return self.formula.doit()

    def array_function(self) -> Callable[..., Any]:
        if not isinstance(self.formula, KernelEntry):
            return super().array_function()
        if self.parameters() == (str(self.formula.rho),):
            prepare(self.formula.recursion)
        return self.formula.array_form(self.parameters())


def _recursion(kernel: KernelEntry) -> tuple[Step, ...]:
    """The equations of a kernel, for its display."""
    (activation, w, b), _, is_tangent = kernel.recursion
    (u, v, q), f, slope = sympy.symbols("u v q_l"), sympy.Function("f"), sympy.Function("f'")
    first, this, following = (sympy.symbols(f"K_{at} Theta_{at}") for at in ("0", "l", "l+1"))

    def pair(g: Any) -> sympy.Expr:
        law = [[1, this[0] / q], [this[0] / q, 1]]
        return w * Expectation(g(sympy.sqrt(q) * u) * g(sympy.sqrt(q) * v), (u, v), law)

    rows = (
        Step("the activation", f(Z), activation),
        Step("the inputs", first[0], w * kernel.rho + b),
        Step("q_l is K_l for equal inputs", following[0], pair(f) + b),
        Step("the inputs", first[1], first[0]),
        Step("a layer", following[1], following[0] + pair(slope) * this[1]),
    )
    return rows if is_tangent else rows[:3]
