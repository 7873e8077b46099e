"""The Quantities of a Spectrum, each with the statistic of a sampled matrix that checks it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sympy
from sympy import Expr

from theorykit.definitions import showing
from theorykit.definitions.definition import Definition, Label, Values, put_values
from theorykit.display.console import printable
from theorykit.display.lines import CELL, COLUMN, in_notebook, stacked
from theorykit.equations.spectra.parametric import Deferred, Parametric
from theorykit.equations.spectra.source import ADDITIVE, MULTIPLICATIVE, Source, T, from_moments
from theorykit.errors import InputError
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import names_in
from theorykit.montecarlo.simulator import Simulation, Unreachable
from theorykit.quantity.core import Quantity, definition_of
from theorykit.simulators import spectra as sampled

KINDS = {"additive": ADDITIVE, "multiplicative": MULTIPLICATIVE}
_NO_MATRIX = Unreachable(
    "equations alone define no matrix to sample; use tk.Quantity(q, trial=...)"
)
# The eigenvalue, under a name that no parameter can have.
EIGENVALUE = sympy.Symbol("#x", real=True)


@dataclass(frozen=True)
class SpectrumResult(Definition):
    """The method `what` of a source, at these arguments."""

    source: Source | Parametric
    what: str
    arguments: tuple[Expr, ...] = ()

    def __post_init__(self) -> None:
        if any(argument.is_infinite for argument in self.arguments):
            raise InputError(f"The argument of {self.what} must be finite. Use limit().")
        if self.what in ("stieltjes", "edge"):
            self.derive()  # It refuses a z on the support, and an index without an edge.
        if self.what in ("location", "overlap", "threshold"):
            theta, kind = self.arguments
            if kind == MULTIPLICATIVE and (theta + 1).is_nonpositive:
                raise InputError(f"A multiplicative strength must be above -1, but is {theta}.")

    def derive(self) -> Expr:
        if isinstance(self.source, Parametric):
            exact = self._from_moments(self.source)
            return Deferred.of(self) if exact is None else exact
        return getattr(self.source, self.what)(*self.arguments)

    def parameters(self) -> tuple[str, ...]:
        own = self.arguments[:0] if self.what == "threshold" else self.arguments
        return names_in(sympy.Tuple(*self.source.values(), *own).xreplace({T: sympy.pi}))

    def _from_moments(self, source: Parametric) -> Expr | None:
        if self.what == "moment":
            return source.exact_moment(int(self.arguments[0]))
        return (
            from_moments(self.arguments[0], source.exact_moment) if self.what == "expect" else None
        )

    def idle_names(self) -> tuple[str, ...]:
        return names_in(self.arguments[0]) if self.what == "threshold" else ()

    def with_values(self, values: Values) -> Definition:
        arguments = (
            put_values(x.xreplace({T: EIGENVALUE}), values).xreplace({EIGENVALUE: T})
            for x in self.arguments
        )
        return SpectrumResult(self.source.with_values(values), self.what, tuple(arguments))

    @property
    def takes_complex(self) -> bool:
        return self.what == "stieltjes"

    def array_function(self) -> Callable[..., Any]:
        if self.what != "stieltjes" or isinstance(self.source, Parametric):
            return super().array_function()
        return self.source.stieltjes_function(self.arguments[0], self.parameters())

    def label(self) -> Label:
        return Label(rests_on=self.source.name)

    def simulation(self) -> Simulation:
        assert isinstance(self.source, Source)  # No parameter is left.
        if (ensemble := self.source.ensemble()) is None:
            return _NO_MATRIX
        if self.what == "pdf":
            return Unreachable("a density at one point is no mean; compare it with plot()")
        if self.what == "stieltjes" and not self.arguments[0].is_extended_real:
            return Unreachable("a check compares real numbers; take a real z off the support")
        if self.what in ("location", "overlap", "threshold"):
            return self._spike_simulation(self.source, ensemble)
        # Theory only tells the sample which eigenvalues are meant, and where to round them.
        atoms = tuple(_float(x) for x in self.source.atoms())
        if self.what == "edge":
            edges, index = [_float(x) for x in self.source.edges()], int(self.arguments[0])
            index %= len(edges)
            if self.expr.is_infinite or self.expr == 0:
                return Unreachable("an edge at 0 or infinity has no scale to compare a sample with")
            side = 1 if index % 2 else -1
            beyond = edges[index + side] if 0 <= index + side < len(edges) else side * float("inf")
            return sampled.edge(ensemble, side, (edges[index] + beyond) / 2, atoms)
        function = NumpyForm(self._function().xreplace({T: EIGENVALUE}), [EIGENVALUE.name])
        return sampled.mean(ensemble, function, atoms)

    def _function(self) -> Expr:
        """The function of an eigenvalue whose mean it is."""
        (x,) = self.arguments or (sympy.S.Zero,)
        functions: dict[str, Callable[[], Expr]] = {
            "expect": lambda: x,
            "moment": lambda: T**x,
            "stieltjes": lambda: 1 / (T - x),
            "cdf": lambda: sympy.Piecewise((1, x >= T), (0, True)),
            "atom": lambda: sympy.Piecewise((0, abs(T) > 0), (1, True)),
        }
        return functions[self.what]()

    def _spike_simulation(self, source: Source, ensemble: Any) -> Simulation:
        theta, kind = self.arguments
        side = -1 if not theta.free_symbols and _float(theta) < 0 else 1
        if self.what == "threshold":
            if self.expr == 0 or (kind == MULTIPLICATIVE and self.expr == -1):
                return Unreachable("at a hard edge or an atom no sampled strength is a threshold")
            return sampled.threshold(ensemble, side, is_additive=kind == ADDITIVE)
        # Only the rate of the finite-size bias depends on which side of the threshold this is.
        is_edge = self.expr == source.end(side, kind)[0]
        spike = sampled.SpikedEnsemble(ensemble, _float(theta), is_additive=kind == ADDITIVE)
        return spike.location(is_edge=is_edge) if self.what == "location" else spike.overlap()


def _float(number: Expr) -> float:
    return float(Quantity(number))


@dataclass(frozen=True, repr=False)
class Spike:
    """What a rank-one spike does to a spectrum. See `Spectrum.spiked`.

    Attributes
    ----------
    location : Quantity
        The outermost eigenvalue on the side of the strength's sign: the outlier, or else the edge.
    overlap : Quantity
        The squared overlap of its eigenvector with the spike's direction.
    threshold : Quantity
        The strength beyond which there is an outlier. It is negative for a negative strength.
    """

    location: Quantity
    overlap: Quantity
    threshold: Quantity

    @printable
    def __repr__(self) -> str:
        return "\n".join(f"{name}: {quantity!r}" for name, quantity in vars(self).items())

    def _as_math(self, room: float) -> str:
        lines = showing.lines_of([*map(definition_of, vars(self).values())], room)
        named = (rf"\text{{{name}: }} {x}" for name, x in zip(vars(self), lines, strict=False))
        return stacked([*named, *lines[len(vars(self)) :]], room)

    def _latex(self, printer: object) -> str:
        return self._as_math(COLUMN)

    def _repr_latex_(self) -> str:
        return in_notebook(self._as_math(CELL))
