"""A spectrum that is given as a distribution."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from theorykit.distributions import validity
from theorykit.distributions.components import Atoms, Measured
from theorykit.distributions.law import Distribution
from theorykit.equations.spectra.bands import Bands
from theorykit.equations.spectra.source import Source, T, compared
from theorykit.errors import ConvergenceError, InputError
from theorykit.numerics.arithmetic import Array


@dataclass(frozen=True)
class Fixed(Source):
    """That of a diagonal matrix, or of a function of a random one."""

    law: Distribution
    sampled: Any = None
    name = "the distribution of the eigenvalues"

    def distribution(self) -> Distribution:
        return self.law

    def ensemble(self) -> Any:
        return self.sampled

    def edges(self) -> tuple[Expr, ...]:
        bands: list[tuple[Expr, Expr]] = []
        for component, _ in self.law.components:
            if isinstance(component, Bands):
                bands += map(validity.outermost, component.stretches())
            elif not isinstance(component, Atoms | Measured):
                if (found := validity.extremes(component)) is None:
                    raise ConvergenceError(f"The support of {self.law} could not be found.")
                bands.append(validity.outermost(found))
        ends: list[Expr] = []
        for low, high in sorted(bands, key=lambda band: float(band[0])):
            if ends and compared(low, ends[-1]) <= 0:
                ends[-1] = high if compared(high, ends[-1]) > 0 else ends[-1]
            else:
                ends += [low, high]
        return tuple(ends)

    def at_edge(self, edge: Expr) -> Expr:
        if any(isinstance(component, Bands) for component, _ in self.law.components):
            raise InputError("The spikes of a matrix f(H) are known only if f is rational.")
        return super().at_edge(edge)

    def stieltjes(self, z: Expr) -> Expr:
        x, y = z.as_real_imag()
        if y == 0:
            return self.expect(1 / (T - x))
        square = (T - x) ** 2 + y**2
        return self.expect((T - x) / square) + sympy.I * y * self.expect(1 / square)

    def density(self, x: Array) -> Array:
        parts = (p for p in self.law.components if not isinstance(p[0], Atoms | Measured))
        return sum((float(share) * c.pdf(x) for c, share in parts), np.zeros(x.shape))
