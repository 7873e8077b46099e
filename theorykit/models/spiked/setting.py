"""The model: x ~ N(0, I + θ μμᵀ), θ = c d^β, y = f(⟨x, μ⟩/√(1 + θ)), and n = ψ d samples."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.caching import cached
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.formulas.symbols import names_in, symbol
from theorykit.gaussian.nonlinearity import nonlinearity
from theorykit.models.spiked.link import Link
from theorykit.models.spiked.parametrized import Parametrized
from theorykit.models.spiked.simulate.data import SpikedData
from theorykit.numerics.evaluate import evalf, sign_of
from theorykit.numerics.precision import FLOAT_DIGITS
from theorykit.reading.numbers import nonnegative
from theorykit.simulators.regression import count

D = symbol("d", positive=True)
_LARGEST_EXACT_ROOT = 1_000


class PowerOfD(sympy.Function):
    """base**exponent, left unevaluated where SymPy's search for an exact root would never end."""

    is_positive = True

    @classmethod
    def eval(cls, base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr | None:
        is_tame = exponent.is_number and getattr(exponent, "q", 1) <= _LARGEST_EXACT_ROOT
        return base**exponent if is_tame else None

    def singular_arguments(self) -> tuple[sympy.Expr, ...]:
        return self.args[:1]

    def proof_form(self) -> sympy.Expr:
        base, exponent = self.args
        return sympy.exp(exponent * sympy.log(base), evaluate=False)

    @staticmethod
    def compute(ctx: Context, base: Number, exponent: Number) -> Number:
        return ctx.power(base, exponent)

    @staticmethod
    def compute_array(base: Any, exponent: Any) -> Any:
        return base**exponent

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        base, exponent = self.args
        return self * (exponent / base if argindex == 1 else sympy.log(base))

    def _sympystr(self, printer: Any) -> str:
        return printer._print(sympy.Pow(*self.args, evaluate=False))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        shown = self._sympystr(printer)
        return rf"\left({shown}\right)^{{{exp}}}" if exp else shown


def dimension(d: object) -> sympy.Expr:
    """d as a whole number of at least 2, or as a name."""
    size = nonnegative(d, "d")
    if size.is_number:
        whole = int(size) if size.is_Integer else float(size)
        limits.whole_number(whole, "d", least=2, most=limits.SPIKED_DIMENSION)
    return size


def simulated_dimension(d: object, model: Parametrized) -> int:
    """d as an int, for a `model` in which every name must have a value."""
    size = dimension(d)
    if names := (*model.parameters(), *names_in(size)):
        raise InputError(f"A simulation needs a number for {names[0]}. Give it a value.")
    return int(size)


@cached(1024)
def to_float(value: sympy.Expr) -> float:
    """A constant as a float; InputError if a name in it still has no value."""
    return float(evalf(value, FLOAT_DIGITS))


def read_beta(value: object, name: str) -> sympy.Expr:
    """A name for β must not count as positive, or the case β = 0 would drop out."""
    beta = nonnegative(value, name)
    if beta.is_number and sign_of(1 - beta) <= 0:
        raise InputError(
            f"beta must be below 1, but is {beta}. From 1 on, the spike holds a fixed "
            "share of |x|², which the theory does not cover."
        )
    return symbol(beta.name) if beta.is_Symbol else beta


@dataclass(frozen=True)
class SpikedSetting(Parametrized):
    """The numbers may be names, until something needs their values."""

    link: Link
    beta: sympy.Expr
    psi: sympy.Expr
    spike_scale: sympy.Expr

    def __post_init__(self) -> None:
        self._store(
            beta=read_beta(self.beta, "beta"),
            psi=nonnegative(self.psi, "psi", allow_zero=False, allow_infinite=True),
            spike_scale=nonnegative(self.spike_scale, "spike_scale"),
        )
        if self.spike_scale == 0 and self.beta != 0:
            raise InputError("spike_scale must be positive. For isotropic inputs, set beta=0 too.")

    @property
    def known_beta(self) -> sympy.Expr:
        if not self.beta.is_number:
            raise InputError("Which degrees are learned depends on beta. Give it a value.")
        return self.beta

    @property
    def finite_psi(self) -> sympy.Expr:
        if self.psi.is_infinite:
            raise InputError("At a given dimension, n = psi d must be finite. Give a finite psi.")
        return self.psi

    @property
    def highest_degree(self) -> int:
        """l = ⌊1/(1 − β)⌋, the last degree within a kernel's reach."""
        return int(sympy.floor(1 / (1 - self.known_beta)))

    @property
    def is_on_boundary(self) -> bool:
        """Whether β = 1 − 1/l, where degree l is learned only in part."""
        return sign_of(self.highest_degree * (1 - self.beta) - 1) == 0

    @property
    def boundary_degree(self) -> int | None:
        return self.highest_degree if self.is_on_boundary else None

    def for_each_beta(
        self, formula: Callable[[SpikedSetting], sympy.Expr], last: sympy.Expr
    ) -> sympy.Expr:
        """`formula(self)`, or for a named β its cases, which no degree past `last` may affect."""
        if self.beta.is_number:
            return formula(self)
        if last > limits.SPIKED_CASES:
            raise InputError("This has too many cases for a formula in beta. Give beta a value.")
        cases: list[tuple[sympy.Expr, sympy.Basic]] = []
        for degree in map(sympy.Integer, range(1, last + 1)):
            boundary, inside = 1 - 1 / degree, 1 - 2 / (2 * degree + 1)
            end = 1 - 1 / (degree + 1) if degree < last else 1
            on, above = (formula(dataclasses.replace(self, beta=x)) for x in (boundary, inside))
            if on != above:
                cases.append((on, sympy.Eq(self.beta, boundary)))
            elif cases and cases[-1][0] == above:
                cases.pop()
            cases.append((above, self.beta < end))
        return sympy.Piecewise(*cases)

    def typical_range(self) -> tuple[float, float] | None:
        """For a plot against β, if that is a name."""
        return (0, 0.99) if self.beta.is_Symbol else None

    def theta(self, d: sympy.Expr) -> sympy.Expr:
        return self.spike_scale * PowerOfD(d, self.beta)

    def effective_dimension(self, d: sympy.Expr) -> sympy.Expr:
        if self.spike_scale == 0:
            raise DivergenceError(
                "d_eff = d/theta is infinite without a spike. Give a positive spike_scale."
            )
        return PowerOfD(d, 1 - self.beta) / self.spike_scale

    def samples(self, d: int, rng: np.random.Generator | None = None) -> int:
        """n = ψ d, rounded to the nearest, or with `rng` at random so that its mean is exact."""
        psi = to_float(self.finite_psi)
        return max(1, round(psi * d)) if rng is None else count(psi, d, rng)

    def data(self, d: int) -> SpikedData:
        return SpikedData(nonlinearity(self.link.given), d, to_float(self.theta(sympy.S(d))))
