"""A sum over whole numbers, as a part of a SymPy expression."""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import sympy
from sympy import Expr, S
from sympy.printing.printer import Printer

from theorykit.caching import cached
from theorykit.errors import (
    ConvergenceError,
    DivergenceError,
    InputError,
    TheoryError,
    UnprovableError,
)
from theorykit.formulas import guards
from theorykit.formulas.calculus import distributional_derivative, switching_gaps
from theorykit.formulas.floats import exact_float
from theorykit.formulas.number_types import Array, Context, RawApproximation
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.structure import linear_form
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.numerics.checked_form import RELATIVE_ERROR, redo
from theorykit.numerics.evaluate import approximate, has_nodes
from theorykit.numerics.nodes import (
    MOST_WRITTEN,
    NeedsValuesError,
    Node,
    packed,
    unpacked,
    with_nodes_hidden,
)
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.sums.adders import FloatAdder, PreciseAdder, shared
from theorykit.numerics.sums.rules import MOST_EXAMINED, MOST_TERMS_WITH_MEANS, Adder, Total, added
from theorykit.numerics.sums.runs import runs, with_one_sign
from theorykit.numerics.sums.terms import Terms

# A sum of at most so many terms is written out: the first while it has parameters.
_SHORT, _SHORT_IN_NUMBERS = 32, 200
_POINTS_AT_ONCE = 512
# A sum counts as smooth if no part of its terms moves by more than the second share when the
# parameter moves by the first, however far out.
_NEARBY, _UNMOVED = 2.0**-20, 0.01


class Summation(Node):
    """The sum of `term` over the whole values of `index` from `low` to `high`, if there are any."""

    is_real = True

    @staticmethod
    def of(term: Expr, index: sympy.Symbol, low: Expr, high: Expr) -> Summation:
        if sympy.Tuple(low, high).has(index):
            raise InputError(f"{index} cannot stand in a limit of its own sum.")
        if low is S.Infinity or high is S.NegativeInfinity:
            raise InputError("a sum runs upwards, so it cannot start at oo or end at -oo.")
        # Equal sums get equal indices, which differ from those of any sum inside.
        depth = 1 + max((x.index.dummy_index for x in term.atoms(Summation)), default=0)
        sign = (
            {"positive" if low.is_positive else "nonnegative": True} if low.is_nonnegative else {}
        )
        bound = sympy.Dummy(index.name, dummy_index=depth, integer=True, **sign)
        found = Summation(substitute(term, {index.name: bound}), bound, *packed(low, high))
        found.count()
        return found

    @property
    def term(self) -> Expr:
        return self.args[0]

    @property
    def index(self) -> sympy.Dummy:
        return self.args[1]

    @property
    def ends(self) -> tuple[Expr, Expr]:
        return unpacked(*self.args[2:])

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.term.free_symbols - {self.index} | sympy.Tuple(*self.ends).free_symbols

    def count(self) -> float | None:
        """The number of terms, or None while its ends have parameters."""
        for end in self.ends:
            if not (end.free_symbols or end.is_infinite or end.is_Integer):
                raise InputError(
                    f"The limits of a sum must be whole numbers, not {end}. Round with floor()."
                )
        low, high = self.ends
        if low.free_symbols or high.free_symbols:
            return None
        return math.inf if (high - low).is_infinite else max(int(high - low) + 1, 0)

    def term_at(self, k: Expr | int) -> Expr:
        return guards.substituted(self.term.xreplace({self.index: _K}), {_K.name: S(k)})

    def written_out(self, most: int = _SHORT) -> Expr:
        """Its terms added up, if there are at most so many. Else it stays as it is."""
        if (count := self.count()) is None or count > most:
            return self
        return sympy.Add(*(self.term_at(self.ends[0] + k) for k in range(int(count))))

    def doit(self, **hints: object) -> Expr:
        is_cheap = not (self.free_symbols or has_nodes(self.term))
        if (written := self.written_out(_SHORT_IN_NUMBERS if is_cheap else _SHORT)) is not self:
            return written.doit()
        term, (low, high) = self.term.doit(), self.ends
        if term == 0:
            return term
        if term != self.term and low == 0:
            # The closed form of a mean may divide by the index, so the first term is taken apart.
            first = self.term_at(0).doit()
            first = first if high.is_nonnegative or high.is_infinite else first * _from_0(high)
            plain = symbol(self.index.name)
            rest = Summation.of(self.term.xreplace({self.index: plain}), plain, S.One, high)
            return first + rest.doit()
        factor, rest = term.as_independent(self.index, as_Add=False)
        return factor * Summation(rest, *self.args[1:])

    def proof_form(self) -> Expr:
        if (written := self.written_out(MOST_WRITTEN)) is self:
            raise UnprovableError(f"{self} is a sum of too many terms")
        return written

    def approximate(self, ctx: Context) -> Approximation:
        return Approximation(*map(ctx.make_mpf, _digits(self, ctx.prec)))

    def estimate_form(self, names: tuple[str, ...]) -> Callable[..., tuple[Array, Array]]:
        return lambda *arrays: _at_arrays(self, names, arrays, math.inf)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Array]:
        return lambda *arrays: _at_arrays(self, names, arrays, RELATIVE_ERROR / 8)[0]

    def in_floats(self, names: tuple[str, ...], *arrays: Array) -> Array:
        """As `array_form`, but NaN where floats do not suffice."""
        return _at_arrays(self, names, arrays, RELATIVE_ERROR / 100, is_redone=False)[0]

    def _eval_derivative(self, parameter: sympy.Symbol) -> Expr:
        if sympy.Tuple(*self.ends).has(parameter):
            raise InputError(f"There is no derivative in {parameter}, which is a limit of a sum.")
        slope = distributional_derivative(self.term, parameter)
        return Summation(slope, *self.args[1:]) if slope != 0 else slope

    def smooth_beside(self, name: str, point: Expr, side: int) -> Expr:
        if names_in(sympy.Tuple(self, point)) != (name,):
            raise NeedsValuesError(f"Whether {self} is smooth depends on its other parameters.")
        if self.count() is not None and point.is_finite:
            with contextlib.suppress(TheoryError):
                if all(_is_smooth(*run, point, side) for run in _runs(self, (name,))):
                    return self
        return super().smooth_beside(name, point, side)

    def taylor_polynomial(self, offset: sympy.Symbol, terms: int) -> Expr | None:
        """The first terms of a power series in the offset, if it converges at some distance."""
        low, high = self.ends
        powers = sympy.expand_power_base(self.term).as_powers_dict()
        exponent = S(powers.pop(offset, 0))
        rate = (linear_form(exponent, (self.index,)) or [S.Zero])[0]
        is_series = not any(x.has(offset) for pair in powers.items() for x in map(S, pair))
        if not (is_series and rate.is_Number and rate > 0 and low.is_Integer and high.is_infinite):
            return None
        if not (first := exponent.xreplace({self.index: low})).is_Number:
            return None
        if self.free_symbols != {offset}:
            raise NeedsValuesError(f"Whether {self} converges depends on its other parameters.")
        approximate(self.xreplace({offset: sympy.Rational(_NEARBY)}), context(64))
        count = max(math.ceil((terms - first) / rate), 0)
        return sympy.Add(*(self.term_at(low + k) for k in range(count))).doit()

    def _shown(self, printer: Printer) -> Iterator[str]:
        name, taken = self.index.name, names_in(self)
        while name in taken:
            name += "'"
        plain = sympy.Symbol(name, **self.index.assumptions0)
        return map(printer._print, (self.term.xreplace({self.index: plain}), plain, *self.ends))

    def _sympystr(self, printer: Printer) -> str:
        return f"sum({', '.join(self._shown(printer))})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        term, index, low, high = self._shown(printer)
        term = rf"\left[{term}\right]" if self.term.is_Add else term
        power = f"^{{{exp}}}" if exp else ""
        return rf"\left(\sum_{{{index} = {low}}}^{{{high}}} {term}\right){power}"


_K = sympy.Symbol("#k", integer=True)


def _from_0(end: Expr) -> Expr:
    return sympy.Piecewise((1, end >= 0), (0, True))


@cached(256)
def _runs(node: Summation, names: tuple[str, ...]) -> list[tuple[Terms, float]]:
    # Each depth has its own name, since the sums inside take this index as a parameter.
    j = sympy.Symbol(f"#j{len(node.atoms(Node))}", positive=True)
    found = runs(node.term, node.index, *node.ends, j)
    return [(shared(Terms(with_one_sign(formula, j), j, names)), count) for formula, count in found]


def _total(node: Summation, names: tuple[str, ...], adder: Adder) -> Total:
    totals = [Total(*[0 * adder.eps] * 3)]
    for terms, count in _runs(node, names):
        if count and terms.formula != 0:
            is_endless = count == math.inf
            totals.append(adder.endless(terms) if is_endless else adder.finite(terms, int(count)))
    return added(totals)


@cached(512)
def _digits(node: Summation, bits: int) -> RawApproximation:
    try:
        total = _total(node, (), PreciseAdder(bits))
    except DivergenceError as error:
        raise DivergenceError(f"{node} has no finite value: {str(error).rstrip('.')}.") from None
    except (ConvergenceError, InputError) as error:
        kind = InputError if isinstance(error, InputError) else ConvergenceError
        raise kind(f"{node} cannot be computed: {str(error).rstrip('.')}.") from None
    return total.value._mpf_, total.error._mpf_


def _at_arrays(
    node: Summation,
    names: tuple[str, ...],
    arguments: Sequence[Array],
    accepted: float,
    *,
    is_redone: bool = True,
) -> tuple[Array, Array]:
    """The sum and its error. Points with a relative error above `accepted` are redone precisely."""
    own = tuple(name for name in names if name in names_in(node))
    columns = np.broadcast_arrays(*(np.asarray(arguments[names.index(x)], float) for x in own))
    own_shape = columns[0].shape if own else ()
    points = np.reshape(columns, (len(own), math.prod(own_shape))).T
    with np.errstate(all="ignore"):
        values, errors = (x.reshape(own_shape) for x in _in_floats(node, own, points))

    def precisely(*point: float) -> float:
        with contextlib.suppress(DivergenceError, InputError):
            return Node.array_form(node, own)(*point)
        return math.nan

    with np.errstate(invalid="ignore"):
        is_lost = (errors == np.inf) | (errors > accepted * abs(values))
    values[is_lost] = np.nan
    redo(values, is_lost & is_redone, columns, precisely)
    errors = np.where(is_lost, abs(values) * 2.0**-52, errors)
    shape = np.broadcast_shapes(*map(np.shape, arguments))
    return np.broadcast_to(values, shape).copy()[()], np.broadcast_to(errors, shape).copy()[()]


def _in_floats(node: Summation, names: tuple[str, ...], points: Array) -> Array:
    """The values and their errors, which are infinite where floats cannot find the sum.

    Points are taken together if their parameters have the same signs, and the sum the same limits.
    """
    found = np.full((2, len(points)), np.nan)
    in_ends = [name in names_in(sympy.Tuple(*node.ends)) for name in names]
    groups = collections.defaultdict(list)
    for row in np.flatnonzero(np.isfinite(points).all(axis=1)):
        groups[tuple(np.where(in_ends, points[row], np.sign(points[row])))].append(row)
    for key, rows in groups.items():
        values = tuple(
            exact_float(x, name) if is_end or not x else _signed(name, x > 0)
            for name, x, is_end in zip(names, key, in_ends, strict=True)
        )
        pending = np.array_split(rows, 1 + len(rows) // _POINTS_AT_ONCE)
        while pending:
            part = pending.pop()
            try:
                found[:, part] = _together(node, names, values, points[part])
            except (TheoryError, TypeError, ValueError):
                found[1, part] = np.inf
                pending += np.array_split(part, 2) if len(part) > 1 else []
    return found


def _together(
    node: Summation, names: tuple[str, ...], signs: tuple[Expr, ...], points: Array
) -> Array:
    """The signs of the parameters mostly suffice to bound the terms. If not, their values do."""
    there = _with_values(node, names, signs)
    is_unbounded = (x.majorant is None and n == math.inf for x, n in _runs(there, names))
    if len(points) == 1 and any(is_unbounded):
        there = _with_values(node, names, tuple(map(exact_float, points[0], names)))
    total = _total(there, names, FloatAdder(abs(points)))
    return np.reshape([total.value, total.error], (2, -1))


@cached(256)
def _signed(name: str, is_positive: bool) -> Expr:
    return symbol(name, positive=True) * (1 if is_positive else -1)


@cached(256)
def _with_values(node: Summation, names: tuple[str, ...], values: tuple[Expr, ...]) -> Summation:
    return substitute(node, dict(zip(names, values, strict=True)))


def _is_smooth(terms: Terms, count: float, point: Expr, side: int) -> bool:
    """Whether each term is smooth in the one parameter, and they converge uniformly near it."""
    (name,), at = terms.names, float(point)
    last = count if count <= MOST_EXAMINED else _last_irregular(terms, count, point)
    outside, hidden = with_nodes_hidden(terms.formula)
    steps = outside.atoms(sympy.floor, sympy.ceiling)
    if last > MOST_EXAMINED or any(name in names_in(x) for x in steps):
        return False
    for gap in (x.xreplace(hidden) for x in switching_gaps(outside)):
        if name in names_in(gap):
            form = NumpyForm(gap, [terms.index.name, name])
            values, errors = form.with_errors(np.arange(1.0, last + 1), at)
            if not (abs(values) > 16 * errors).all():
                return False
    moving = [x for x in hidden.values() if name in names_in(x)]
    if moving and last > MOST_TERMS_WITH_MEANS:
        return False
    nodes = {x.xreplace({terms.index: S(j + 1)}) for x in moving for j in range(int(last))}
    return all(x.smooth_beside(name, point, side) == x for x in nodes if name in names_in(x))


def _last_irregular(terms: Terms, count: float, point: Expr) -> float:
    """An index past which the terms are smooth in the parameter, all alike; else infinity."""
    (name,), at = terms.names, float(point)
    survey = terms.survey(np.array([[at]]), count)
    for step in (_NEARBY, -_NEARBY):
        nearby = terms.curves(survey.indices[-1:], np.array([[at + step * (abs(at) or 1)]]))
        if not np.allclose(nearby, survey.curves[:, -1:], _UNMOVED, _UNMOVED, equal_nan=True):
            return math.inf
    # A mean or a wave that moves with the parameter is harmless only where it is negligible.
    sign = {name: _signed(name, at > 0)} if at else {}
    moving = (x for x in sympy.Mul.make_args(terms.formula) if name in names_in(x))
    if all(terms.is_regular(substitute(x, sign)) for x in moving):
        return survey.last_turn
    there = terms.with_formula(substitute(terms.formula, {name: point or sympy.Rational(_NEARBY)}))
    adder = FloatAdder(np.array([[at]]))
    return adder.needed(there, there.survey(adder.points))[0]
