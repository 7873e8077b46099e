"""The formulas behind a Spectrum, and those of a spike, which hold for any bulk.

A spike θ vvᵀ on a bulk with G(x) = E 1/(x − t) puts an outlier where θ G(x) = 1. A multiplicative
one puts it where θ (x G(x) − 1) = 1 (Benaych-Georges and Nadakuditi 2011).
"""

from __future__ import annotations

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import sympy
from sympy import Expr, Piecewise, S

from theorykit.definitions.definition import Values
from theorykit.definitions.expansion import limit
from theorykit.definitions.special_values import NOT_FINITE
from theorykit.distributions import validity
from theorykit.distributions.components import Atoms, Measured
from theorykit.distributions.law import Distribution, finite_mean
from theorykit.errors import ConvergenceError, DivergenceError, InputError
from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.structure import degree, detail_bits
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.checked_form import CheckedForm, redo
from theorykit.numerics.evaluate import approximate
from theorykit.numerics.nodes import Held, Node
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.roots import find_root

ADDITIVE, MULTIPLICATIVE = S.Zero, S.One
# The eigenvalue. Its index is fixed, so that a result that was pickled still holds the same symbol.
T = sympy.Dummy("x", dummy_index=2**40, real=True)
Z = sympy.Symbol("#z", real=True)
_TIE_BITS, _SECANT_STEPS = 192, 40
# The mean of a polynomial up to this degree comes from exact moments.
EXACT_DEGREE = 8


def compared(first: Expr, second: Expr) -> int:
    """The sign of the difference. It is 0 if they agree to far more digits than either states."""
    if first == second or first.is_infinite or second.is_infinite:
        return 0 if first == second else 1 if first == S.Infinity or second == -S.Infinity else -1
    plain = sympy.Tuple(*(x for x in (first, second) if not x.has(Node)))
    for bits in (64, _TIE_BITS + 2 * detail_bits(plain)):
        value, error = approximate(first - second, context(bits))
        if abs(value) > 16 * error:
            return 1 if value > 0 else -1
    if not error < 2.0**-100 * abs(approximate(first, context(64)).value or 1):
        raise ConvergenceError(f"Whether {first} is above {second} could not be decided.")
    return 0


def _at(formula: Expr, x: Expr) -> Expr:
    """The value of a formula in T at x, or else its limit; NaN if it has neither."""
    if not (value := formula.xreplace({T: x})).has(sympy.nan):
        return value
    with contextlib.suppress(ConvergenceError, DivergenceError):
        return limit(formula.xreplace({T: Z}), Z.name, x, "+-")
    return S.NaN


def from_moments(integrand: Expr, moment: Callable[[int], Expr | None]) -> Expr | None:
    """The mean of a formula in T, if it is a polynomial of low degree and the moments are known."""
    if not degree(integrand, (T,)) <= EXACT_DEGREE:
        return None
    terms = [(c, moment(k)) for (k,), c in sympy.Poly(integrand, T).terms()]
    return None if any(m is None for _, m in terms) else sympy.Add(*(c * m for c, m in terms))


class Source(ABC):
    """Subclasses are frozen dataclasses. Each public method gives a formula."""

    name: ClassVar[str]

    @abstractmethod
    def edges(self) -> tuple[Expr, ...]:
        """The ends of the intervals that carry density."""

    @abstractmethod
    def distribution(self) -> Distribution: ...

    @abstractmethod
    def stieltjes(self, z: Expr) -> Expr: ...

    @abstractmethod
    def ensemble(self) -> Any:
        """The random matrix to sample, or None."""

    def values(self) -> tuple[Expr, ...]:
        """The numbers in it that may hold parameters."""
        return ()

    def with_values(self, values: Values) -> Source:
        return self

    def edge(self, index: sympy.Integer) -> Expr:
        if not (count := len(edges := self.edges())):
            raise InputError("This spectrum has only atoms, and so no edge. See its atoms.")
        if not -count <= index < count:
            raise InputError(f"This spectrum has {count} edges, so none has the index {index}.")
        return edges[index]

    def expect(self, integrand: Expr) -> Expr:
        """The mean of a formula in T. Where that is 0/0 at an atom, its limit is used."""
        total, others = S.Zero, []
        for part, share in self.distribution().components:
            points = [x for (x,), _ in part.pairs] if isinstance(part, Atoms) else []
            if any(integrand.xreplace({T: x}).has(sympy.nan) for x in points):
                values = Atoms(sympy.Tuple(*(((_at(integrand, x),), p) for (x,), p in part.pairs)))
                if not values.has(*NOT_FINITE):
                    total += share * finite_mean(Distribution._of(values), T, (T,))
                    continue
            others.append((part, share))
        rest = Distribution(sympy.Tuple(*others))
        return total + finite_mean(rest, integrand, (T,)) if others else total

    def moment(self, order: sympy.Integer) -> Expr:
        return self.expect(T**order)

    def cdf(self, x: Expr) -> Expr:
        return self.expect(Piecewise((1, x >= T), (0, True)))

    def stieltjes_function(self, z: Expr, names: tuple[str, ...]) -> Callable[..., Any]:
        """The transform at `z` as a float64 function of the named parameters."""
        return CheckedForm(self.stieltjes(z), names)

    def atoms(self) -> list[Expr]:
        """The places of the atoms, or at least the outermost ones and any at 0."""
        parts = self.distribution().components
        return [
            x
            for c, _ in parts
            if isinstance(c, Atoms | Measured)
            for x in validity.extremes(c) or ()
        ]

    def at_edge(self, edge: Expr) -> Expr:
        """The limit of the transform at an outer edge that is no atom; zoo if it has no bound."""
        try:
            return self.expect(1 / (T - edge))
        except DivergenceError:
            return S.ComplexInfinity

    def end(self, side: int, kind: Expr) -> tuple[Expr, Expr]:
        """The end of the bulk on this side, and the strength at which an outlier leaves it."""
        # A multiplicative spike leaves the eigenvalues 0 where they are.
        atoms = [x for x in self.atoms() if kind == ADDITIVE or x != 0]
        points = [*self.edges()[:: max(len(self.edges()) - 1, 1)], *atoms]
        if not points or any(x.is_infinite for x in points):
            raise InputError("A spike needs a bulk that is bounded and is not all 0.")
        low, high = (pick(points, key=functools.cmp_to_key(compared)) for pick in (min, max))
        end = high if side > 0 else low
        if kind == MULTIPLICATIVE and compared(end, S.Zero) < (side > 0):
            raise InputError(
                "A multiplicative spike needs a matrix with positive eigenvalues, and for a "
                "negative strength one with no negative ones. Use an additive spike."
            )
        if kind == MULTIPLICATIVE and end == 0:
            return end, S.NegativeOne
        if end in atoms or (m := self.at_edge(end)).is_infinite:
            return end, S.Zero
        return end, -1 / (m if kind == ADDITIVE else end * m + 1)

    def outlier(self, theta: Expr, side: int, kind: Expr) -> tuple[Expr, Expr]:
        """The location and the squared overlap, for a strength beyond the threshold."""
        x = Outlier(HeldSource(self), S(side), kind, theta)
        slope = self.stieltjes(Z).diff(Z).xreplace({Z: x})
        if kind == ADDITIVE:
            return x, 1 / (theta**2 * slope)
        # At the outlier, x m(x) = −1 − 1/θ.
        return x, (1 + theta) / (theta**2 * x**2 * slope - theta * (1 + theta))

    def _spike(self, part: int, theta: Expr, kind: Expr) -> Expr:
        """The location (0), the overlap (1) or the threshold (2)."""

        def on(side: int) -> Expr:
            end, threshold = self.end(side, kind)
            if part == 2:
                return threshold
            below = (end, S.Zero)[part]
            if (theta - threshold).free_symbols:
                is_beyond = sympy.Gt(side * theta, side * threshold)
            else:
                is_beyond = side * compared(theta, threshold) > 0
            if is_beyond in (False, S.false):
                return below
            return Piecewise((self.outlier(theta, side, kind)[part], is_beyond), (below, True))

        sign = theta >= 0 if theta.free_symbols else compared(theta, S.Zero) >= 0
        if sign in (True, False):
            return on(1 if sign else -1)
        cases = [(on(1), sign)]
        with contextlib.suppress(InputError):  # A negative strength may have no meaning here.
            cases.append((on(-1), True if kind == ADDITIVE else theta > -1))
        return Piecewise(*cases)

    def location(self, theta: Expr, kind: Expr) -> Expr:
        return self._spike(0, theta, kind)

    def overlap(self, theta: Expr, kind: Expr) -> Expr:
        return self._spike(1, theta, kind)

    def threshold(self, theta: Expr, kind: Expr) -> Expr:
        """For a strength that is a name, that of positive strengths."""
        is_open = theta.free_symbols and not theta.is_negative
        return self._spike(2, S.One if is_open else theta, kind)


class HeldSource(Held):
    """A source, or any other object that can be hashed, inside an expression."""

    __slots__ = ()

    def _hashable_content(self) -> tuple[Any, ...]:
        return (_OrderedSource(self.content),)


@functools.total_ordering
@dataclass(frozen=True)
class _OrderedSource:
    """A source with an order, which SymPy needs for sorting the terms of a sum."""

    source: Hashable

    def __lt__(self, other: _OrderedSource) -> bool:
        return hash(self) < hash(other)


class SpectralNode(Node):
    """A number that its first argument, a HeldSource, defines."""

    symbols: ClassVar[tuple[str, str]]

    @property
    def source(self) -> Any:
        return self.args[0].content

    def doit(self, **hints: Any) -> Expr:
        return self

    def _shown(self) -> tuple[Expr, ...]:
        return self.args[1:]

    def _sympystr(self, printer: Any) -> str:
        return f"{self.symbols[0]}({', '.join(map(printer._print, self._shown()))})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        call = rf"{self.symbols[1]}\left({', '.join(map(printer._print, self._shown()))}\right)"
        return f"{call}^{{{exp}}}" if exp else call


class Outlier(SpectralNode):
    """The outlier on one side, for a spike of one kind and of a strength beyond the threshold.

    It is sought in s = √|x − end|, in which the equation is smooth up to the end of the bulk.
    """

    is_real = True
    symbols = "outlier", r"x_{\mathrm{out}}"

    def _shown(self) -> tuple[Expr, ...]:
        return self.args[3:]

    def _strength(self) -> Expr:
        """The strength that puts the outlier at Z."""
        m = self.source.stieltjes(Z)
        return -1 / (m if self.args[2] == ADDITIVE else Z * m + 1)

    def _search(self) -> tuple[Expr, Expr, Expr]:
        """The end, the threshold, and the factor c such that |x − end| ≤ c |θ|."""
        end, threshold = self.source.end(int(self.args[1]), self.args[2])
        return end, threshold, S.One if self.args[2] == ADDITIVE else end

    def approximate(self, ctx: Context) -> Approximation:
        side, strength = int(self.args[1]), self._strength()
        end, threshold, factor, theta = (
            approximate(x, ctx) for x in (*self._search(), self.args[3])
        )
        seen = [(ctx.zero, threshold)]

        def excess(s: Any) -> Any:
            if s:
                at = {Z: exact_value(end.value + side * s * s)}
                seen.append((s, approximate(strength.xreplace(at), ctx)))
            return seen[-1 if s else 0][1].value - theta.value

        if not side * (theta.value - threshold.value) > (theta.error + threshold.error) * 2**20:
            return Approximation(end.value, ctx.inf)
        reach = ctx.sqrt(abs(theta.value * factor.value)) * (1 + ctx.ldexp(1, -40))
        s, error = find_root(excess, 0, reach, ctx, scale=ctx.sqrt(abs(end.value)) * 256)
        # The strength changes with s about as fast as it has done on the way from the end.
        noise = theta.error + seen[-1][1].error
        error += 16 * s * noise / abs(theta.value - threshold.value)
        return Approximation(
            end.value + side * s * s, (2 * s + error) * error + abs(end.value) * ctx.eps
        )

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        return functools.partial(self._at_arrays, names)

    def _at_arrays(self, names: tuple[str, ...], *arrays: Array) -> Array:
        """Regula falsi with the Illinois rule. It is NaN where there is no outlier."""
        side, strength = int(self.args[1]), CheckedForm(self._strength(), [Z.name])
        end, threshold, factor = (float(approximate(x, context(80)).value) for x in self._search())
        thetas = np.asarray(CheckedForm(self.args[3], names)(*arrays))
        is_beyond = (side * (thetas - threshold) > 0) & ((thetas > -1) | (self.args[2] == ADDITIVE))
        theta, values = thetas[is_beyond], np.full(thetas.shape, np.nan)
        old, new = 0 * theta, np.sqrt(abs(theta * factor)) * (1 + 1e-9)
        at_old, at_new = threshold - theta, strength(end + side * new**2) - theta
        active = np.arange(len(theta))
        for _ in range(_SECANT_STEPS):
            step = at_new * (new - old) / np.where(at_new == at_old, 1, at_new - at_old)
            is_open = ~(abs(step) * new <= 1e-14 * abs(end + side * new**2))
            if not len(active := active[is_open[active]]):
                break
            point = (new - step)[active]
            at_point = strength(end + side * point**2) - theta[active]
            crossed = at_point * at_new[active] < 0
            old[active] = np.where(crossed, new[active], old[active])
            at_old[active] = np.where(crossed, at_new[active], at_old[active] / 2)
            new[active], at_new[active] = point, at_point
        found, is_lost = end + side * new**2, np.isin(np.arange(len(theta)), active)
        precise = Node.array_form(self.func(*self.args[:3], Z), (Z.name,))
        redo(found, is_lost, [theta], precise)
        values[is_beyond] = found
        return values[()]

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        theta = self.args[3].xreplace({x: point for x in self.free_symbols if x.name == name})
        # Short of the threshold it stands only in a case that does not apply.
        if theta.free_symbols or compared(theta, self._search()[1]) == 0:
            return super().smooth_beside(name, point, side)
        return self

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        return self.args[3].diff(symbol) / self._strength().diff(Z).xreplace({Z: self})
