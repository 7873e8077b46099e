"""The Spectrum of a Stieltjes transform, by the first of three methods that finds its support.

They are one scalar equation, one polynomial equation, and a numerical search along the real axis.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sympy

from theorykit.caching import cached
from theorykit.definitions.definition import Values
from theorykit.equations.root import Root
from theorykit.equations.spectra.algebraic import algebraic_support
from theorykit.equations.spectra.parametric import Parametric
from theorykit.equations.spectra.search import searched_support
from theorykit.equations.spectra.solved import SolvedSpectrum
from theorykit.equations.spectra.source import Source
from theorykit.equations.spectra.subordination import subordination_of
from theorykit.equations.spectra.transform import SHORT_BITS, Transform
from theorykit.equations.spectrum import ParametricSpectrum, Spectrum
from theorykit.formulas.symbols import substitute

DIGITS = 10


def spectrum_of(
    transform: Transform,
    eigenvalues: Callable[..., Any] | None = None,
    moment: Callable[[int], sympy.Expr | None] | None = None,
) -> Spectrum:
    """The Spectrum, with edges and atoms to `DIGITS` digits.

    `eigenvalues` is the method of the ensemble that checks sample. `moment` gives exact moments.
    """
    if (family := _OfEquations(transform)).parameters():
        return ParametricSpectrum(family)
    # Floats would round long constants, and so could close a narrow gap that algebra sees.
    is_long = transform.detail_bits() > SHORT_BITS
    algebraic = algebraic_support(transform) if is_long else None
    scalar = subordination_of(transform)
    quick = scalar and scalar.support()
    solver = scalar if scalar and quick else transform
    if not (quick or is_long):
        algebraic = algebraic_support(transform)
    found, exact = algebraic or (quick or searched_support(transform), None)
    edges = tuple(map(_rounded, found.edges))
    atoms = {_rounded(location): _rounded(mass) for location, mass in found.atoms}
    ensemble, moment = getattr(eigenvalues, "__self__", None), moment or transform.moment
    source = SolvedSpectrum(transform, edges, tuple(atoms.items()), ensemble, moment, solver, exact)
    return Spectrum(edges, atoms, solver.density, eigenvalues, _source=source)


@dataclass(frozen=True)
class _OfEquations(Parametric):
    transform: Transform

    def values(self) -> tuple[sympy.Expr, ...]:
        root = self.transform.root
        pairs = zip(root.problem.parameters, root.values, strict=True)
        numbers = (x for x in root.problem.constants() if x.is_number)
        return (*(value for parameter, value in pairs if parameter != self.transform.z), *numbers)

    def with_values(self, values: Values) -> Source | Parametric:
        given = {name: x for name, x in values.items() if name != self.transform.z.name}
        return spectrum_at(
            self.transform, substitute(self.transform.root, given).values
        )._formulas()

    def exact_moment(self, order: int) -> sympy.Expr | None:
        return self.transform.moment(order)


@cached(128)
def spectrum_at(transform: Transform, values: tuple[sympy.Expr, ...]) -> Spectrum:
    """The Spectrum with these values for the parameters of the transform's equations."""
    root = Root.of(transform.root.problem, transform.root.index, values)
    return spectrum_of(dataclasses.replace(transform, root=root))


def _rounded(number: float) -> float:
    return float(f"{number:.{DIGITS}g}") + 0.0
