"""The parts that a distribution is a mixture of. Each is a SymPy object, so it can stand in a mean.

All but `Atoms` are the law of some `values`, formulas in a base variable. So the law of a function
of a distribution needs only other formulas.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.distributions.integral import LineIntegral
from theorykit.distributions.quantiles import pushed_density, quantile_function
from theorykit.distributions.shares import merged
from theorykit.formulas.floats import rational_from
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.structure import X, linear_form
from theorykit.numerics.arithmetic import Array
from theorykit.numerics.nodes import Held, packed, unpacked

Variables = Sequence[sympy.Symbol]
# With more values than this, an array of floats is kept as an array.
FEW_VALUES = 100


def base(column: int = 0) -> sympy.Dummy:
    """The base variable; a table of measured values has one for each column."""
    return sympy.Dummy(f"#u{column}", dummy_index=0, real=True)


U = base()


class Component(sympy.Basic):
    """The law of the Tuple `values`, its first argument, for some law of the base variable U."""

    @property
    def values(self) -> sympy.Tuple:
        return self.args[0]

    @property
    def dimension(self) -> int:
        return len(self.values)

    @property
    def bases(self) -> tuple[sympy.Dummy, ...]:
        return (U,)

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return set().union(*(part.free_symbols for part in self.args)) - set(self.bases)

    def pushed(self, formulas: sympy.Tuple, variables: Variables) -> Component:
        """The law of these formulas of it."""
        values = formulas.xreplace(dict(zip(variables, self.values, strict=True)))
        return self.func(values, *self.args[1:])

    def with_values_only(self, values: sympy.Tuple) -> Component:
        """With other `values`, and without what only serves to check the old ones."""
        return self.func(values, *self.args[1:6], *[sympy.Tuple()] * len(self.args[6:]))

    def in_base(self, expr: Expr, variables: Variables) -> tuple[Expr, list[sympy.Dummy]]:
        """`expr` in new symbols for the base variables, which a mean inside it cannot capture."""
        fresh = [
            sympy.Dummy(variables[0].name + "'" * k, real=True) for k in range(len(self.bases))
        ]
        values = self.values.xreplace(dict(zip(self.bases, fresh, strict=True)))
        return expr.xreplace(dict(zip(variables, values, strict=True))), fresh

    def line(self) -> tuple[Expr, Expr] | None:
        """(location, scale), if its one value is location + scale × U."""
        slope = linear_form(self.values[0], (U,))
        return slope and (self.values[0].xreplace({U: S.Zero}), slope[0])

    def base_cdf(self) -> Expr | None:
        """The probability that the base variable is below U, if a formula is known."""
        return None

    def below(self, x: Expr) -> Expr | None:
        """P(value < x), if a formula is known."""
        cdf, line = self.base_cdf(), self.line()
        if cdf is None or line is None:
            return None
        share = cdf.xreplace({U: (x - line[0]) / line[1]})
        return sympy.Piecewise((share, line[1] > 0), (1 - share, True))

    def base_quantiles(self, levels: Array) -> list[Array]:
        raise NotImplementedError

    def at_levels(self, levels: Array) -> Array:
        """A row of floats for each of its values. Uniform levels in (0, 1) make a sample."""
        columns, names = self.base_quantiles(levels), [x.name for x in self.bases]
        return np.array([NumpyForm(value, names)(*columns) for value in self.values])


class Atoms(Component):
    """Finitely many points. `pairs` holds (Tuple of values, share) in order, with repeats."""

    @property
    def pairs(self) -> sympy.Tuple:
        return self.args[0]

    @property
    def dimension(self) -> int:
        return len(self.pairs[0][0])

    def pushed(self, formulas: sympy.Tuple, variables: Variables) -> Atoms:
        at = (dict(zip(variables, point, strict=True)) for point, _ in self.pairs)
        shares = (share for _, share in self.pairs)
        return Atoms(sympy.Tuple(*zip(map(formulas.xreplace, at), shares, strict=True)))

    def below(self, x: Expr) -> Expr:
        steps = (sympy.Piecewise((share, value < x), (0, True)) for (value,), share in self.pairs)
        return sympy.Add(*steps)

    def at_levels(self, levels: Array) -> Array:
        points, ends = _in_floats(self.pairs)
        return points[:, np.searchsorted(ends, levels)]


@cached(16)
def _in_floats(pairs: sympy.Tuple) -> tuple[Array, Array]:
    points = np.array([[float(x) for x in point] for point, _ in pairs])
    return points.T, np.cumsum([float(share) for _, share in pairs])[:-1]


class Normal(Component):
    """U is standard normal. `line()` gives the mean and the standard deviation, up to its sign."""

    def base_cdf(self) -> Expr:
        return (1 + sympy.erf(U / sympy.sqrt(2))) / 2

    def base_quantiles(self, levels: Array) -> list[Array]:
        from scipy.special import ndtri

        return [ndtri(levels)]

    def pdf(self, x: Array) -> Array:
        return self.as_density().pdf(x)

    def as_density(self) -> Density:
        return Density(self.values, sympy.exp(-(U**2) / 2), *[sympy.Tuple()] * 5)


class Density(Component):
    """U has a density in proportion to `weight`, between the numbers `low` and `high`."""

    @staticmethod
    def of(
        value: Expr,
        weight: Expr,
        low: Expr,
        high: Expr,
        cdf: Expr | None = None,
        mass: Expr | None = None,
    ) -> Density:
        """The law of `value`. Ends with parameters are moved into it, so that U's are numbers.

        The `cdf` of U and the `mass` of the weight may be given, if the ends are numbers.
        """
        lengths = sympy.Tuple(
            *[high - low] * bool((high - low).free_symbols and (high - low).is_finite)
        )
        if low.free_symbols or high.free_symbols:
            if low.is_infinite or high.is_infinite:
                moved = U + (high if low.is_infinite else low)
                low, high = (end if end.is_infinite else S.Zero for end in (low, high))
            else:
                moved, low, high = low + (high - low) * U, S.Zero, S.One
            value, weight = sympy.Tuple(value, weight).xreplace({U: moved})
        known = (sympy.Tuple(*[x] * (x is not None)) for x in (cdf, mass))
        return Density(sympy.Tuple(value), weight, *packed(low, high), *known, lengths)

    @property
    def weight(self) -> Expr:
        return self.args[1]

    @property
    def low(self) -> Expr:
        return unpacked(*self.args[2:4])[0]

    @property
    def high(self) -> Expr:
        return unpacked(*self.args[2:4])[1]

    @property
    def lengths(self) -> sympy.Tuple:
        """The length of a support that was given with parameters. It must be positive."""
        return self.args[6]

    @property
    def mass(self) -> Expr:
        """The integral of the weight."""
        if self.args[5]:
            return self.args[5][0]
        return self.integral(S.One, sympy.Dummy("t", real=True)).doit()

    def integral(self, integrand: Expr, variable: sympy.Dummy) -> LineIntegral:
        """The integral of the weight times `integrand`, in which `variable` stands for U."""
        weight = self.weight.xreplace({U: variable})
        return LineIntegral.of(integrand, weight, variable, self.low, self.high)

    def pdf(self, x: Array) -> Array:
        """The density of its one value, in floats."""
        value, weight = (
            part.xreplace({U: X}) for part in (self.values[0], self.weight / self.mass)
        )
        return pushed_density(value, weight, self.low, self.high, x)

    def base_cdf(self) -> Expr | None:
        if not self.weight.has(U):
            return sympy.Min(1, sympy.Max(0, (U - self.low) / (self.high - self.low)))
        return next(iter(self.args[4]), None)

    def base_quantiles(self, levels: Array) -> list[Array]:
        return [quantile_function(self.weight.xreplace({U: X}), self.low, self.high)(levels)]


class MeasuredRows(Held):
    """An array of floats with a row for each observation, which SymPy does not look into."""

    __slots__ = ("digest",)

    def __new__(cls, content: Array) -> MeasuredRows:
        table = super().__new__(cls, np.array(content, dtype=float, order="C") + 0.0)
        table.content.flags.writeable = False
        table.digest = hashlib.sha256(table.content.tobytes()).hexdigest()
        return table

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.content.shape, self.digest

    def _sympystr(self, printer: Any) -> str:
        return f"{len(self.content):,} values"


class Measured(Component):
    """The base variables are one row of a `table`, and all rows are equally likely."""

    @staticmethod
    def of(rows: Array) -> Measured:
        return Measured(sympy.Tuple(*map(base, range(rows.shape[1]))), MeasuredRows(rows))

    @property
    def table(self) -> MeasuredRows:
        return self.args[1]

    @property
    def rows(self) -> Array:
        return self.table.content

    @property
    def bases(self) -> tuple[sympy.Dummy, ...]:
        return tuple(map(base, range(self.rows.shape[1])))

    def as_atoms(self, most: int = FEW_VALUES) -> Atoms | None:
        """The same law with exact values, unless it has more than `most` different ones."""
        rows, counts = distinct_rows(self.table)
        if len(rows) > most:
            return None
        points = (tuple(map(rational_from, row)) for row in rows.tolist())
        shares = (sympy.Rational(int(count), len(self.rows)) for count in counts)
        return Atoms(merged(zip(points, shares, strict=True))).pushed(self.values, self.bases)

    def base_quantiles(self, levels: Array) -> list[Array]:
        count = len(self.rows)
        return list(self.rows[np.minimum((levels * count).astype(int), count - 1)].T)


@cached(16)
def distinct_rows(table: MeasuredRows) -> tuple[Array, Array]:
    """The different rows, rising, and how often each occurs."""
    if table.content.shape[1] > 1:
        return np.unique(table.content, axis=0, return_counts=True)
    values, counts = np.unique(table.content, return_counts=True)  # This is far faster.
    return values[:, None], counts
