"""A long formula put into another one as a named part, instead of as a copy of its tree.

A kernel holds its argument several times, so written out, L layers of it have exponentially many
terms. As a list of named steps, each in terms of the earlier ones, they have L steps.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions.slopes import close_nodes, length, moving_nodes, stay_clear_of_zero
from theorykit.errors import InputError
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.symbols import names_in, substitute
from theorykit.numerics.checked_form import CheckedForm
from theorykit.numerics.evaluate import approximate, has_nodes
from theorykit.numerics.nodes import Held, Node, outermost_nodes
from theorykit.numerics.precision import Approximation
from theorykit.numerics.quadrature.pieces import all_critical_arguments

# A formula up to this length is copied, which keeps short results in closed form.
_COPIED = 120
_STILL_SHORT, _LONGEST_WRITTEN_OUT = 5_000, 300_000


class _NamedFormula(NamedTuple):
    """`name` stands for `formula`, which holds parameters and the names of earlier steps."""

    name: sympy.Symbol
    formula: sympy.Expr


class _Steps(Held):
    """A list of steps and their parameters. SymPy compares only the name of the last step."""

    __slots__ = ()

    def _hashable_content(self) -> tuple[str]:
        return (self.content[0][-1].name.name,)


class Part(Node):
    """The last of a list of steps, at the values of its parameters that follow in `args`."""

    is_real = True

    def steps(self) -> tuple[_NamedFormula, ...]:
        """With the values in place of the parameters."""
        return _with_values(self)

    def approximate(self, ctx: Context) -> Approximation:
        known: dict[sympy.Expr, Approximation] = {}
        for step in self.steps():
            cache = _values_of(step.name)
            if ctx.prec not in cache:
                cache[ctx.prec] = _value(step.formula, known, ctx)
            known[step.name] = Approximation(*map(ctx.convert, cache[ctx.prec]))
        return known[step.name]

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        forms = []
        for step in self.steps():
            own = sorted(symbol.name for symbol in step.formula.free_symbols)
            forms.append((step.name.name, own, CheckedForm(step.formula, own)))

        def at(*arrays: Any) -> Any:
            known = dict(zip(names, arrays, strict=True))
            for name, own, form in forms:
                known[name] = form(*(known[key] for key in own))
            return np.asarray(known[name])

        return at

    def doit(self, **hints: Any) -> sympy.Expr:
        """Its closed form, if these values keep every step short, as ρ = 1 does for a kernel."""
        known: dict[sympy.Expr, sympy.Expr] = {}
        for step in self.steps():
            known[step.name] = close_nodes(step.formula.xreplace(known))
            if length(known[step.name]) > _COPIED // 2:
                return self
        return known[step.name]

    def proof_form(self) -> sympy.Expr:
        return written_out(self)

    def smooth_beside(self, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
        """It is smooth if each step is, at the values that the earlier ones have there."""
        steps = self.steps()
        for count, step in enumerate(steps):
            earlier = {
                s.name: _part([*steps[:count], s]) for s in steps[:count] if s.name in _names(step)
            }
            formula = step.formula.xreplace(earlier)
            is_smooth = stay_clear_of_zero(all_critical_arguments, formula, name, point) and all(
                isinstance(node, Part) or _is_smooth(node, name, point, side)
                for node in moving_nodes(formula, name)
            )
            if not is_smooth:
                return super().smooth_beside(name, point, side)
        return self

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        """The chain rule, with one further step for the derivative of each step."""
        steps, rates = list(self.steps()), {symbol: sympy.S.One}
        for step in self.steps():
            moving = sympy.ordered(step.formula.free_symbols & rates.keys())
            slope = sympy.Add(*(pointwise_derivative(step.formula, x) * rates[x] for x in moving))
            steps.append(_step(slope))
            rates[step.name] = steps[-1].name
        return _part(steps)

    def _sympystr(self, printer: Any) -> str:
        return f"P{len(self.args[0].content[0])}" + self._arguments(printer, "({})")

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        head = f"P_{{{len(self.args[0].content[0])}}}" + (f"^{{{exp}}}" if exp else "")
        return head + self._arguments(printer, r"\left({}\right)")

    def _arguments(self, printer: Any, brackets: str) -> str:
        return brackets.format(", ".join(map(printer._print, self.args[1:]))) * (len(self.args) > 1)


def _is_smooth(node: Node, name: str, point: sympy.Expr, side: int) -> bool:
    """For a node that may hold parts, which have been seen to be smooth."""
    offset = next(free for free in node.free_symbols if free.name == name) - point
    parts = (part for part in node.atoms(Part) if name in names_in(part))
    moving = node.xreplace({x: substitute(x, {name: point}) + offset for x in parts})
    return bool(moving.smooth_beside(name, point, side) == moving)


def as_part(expr: sympy.Expr) -> sympy.Expr:
    """`expr` as one named part if it is long, and else as it is."""
    if isinstance(expr, Part) or (length(expr) <= _COPIED and not expr.has(Part)):
        return expr
    inner = list(sympy.ordered(expr.atoms(Part)))
    last = _step(expr.xreplace({part: part.steps()[-1].name for part in inner}))
    return _part([*(step for part in inner for step in part.steps()), last])


def written_out(expr: sympy.Expr) -> sympy.Expr:
    """`expr` with the formula of each part in its place."""
    if written_length(expr) > _LONGEST_WRITTEN_OUT:
        raise InputError(
            f"Written out, this formula is past the limit of {_LONGEST_WRITTEN_OUT:,} operations. "
            "Its digits, derivatives and to_numpy() do not need that."
        )
    if not (parts := expr.atoms(Part)):
        return expr
    known: dict[sympy.Expr, sympy.Expr] = {}
    for step in _in_order(parts):
        known[step.name] = step.formula.xreplace(known)
    return expr.xreplace({part: known[part.steps()[-1].name] for part in parts})


def written_if_short(expr: sympy.Expr, longest: int = _STILL_SHORT) -> sympy.Expr:
    return written_out(expr) if written_length(expr) <= longest else expr


def definitions(expr: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr]]:
    """For a display: the name of each step of the parts in `expr`, with its formula."""
    rows = {}
    for part in sympy.ordered(expr.atoms(Part)):
        steps = list(part.args[0].content[0])
        named: dict[sympy.Expr, sympy.Expr] = {}
        for count, step in enumerate(steps, start=1):
            named[step.name] = _part(steps[:count])
            rows[named[step.name]] = step.formula.xreplace(named)
    return list(rows.items())


def written_length(expr: sympy.Expr) -> int:
    """How long `written_out(expr)` would be beyond `expr` itself."""
    lengths: dict[sympy.Basic, int] = {}
    for step in _in_order(expr.atoms(Part)):
        lengths[step.name] = sum(lengths.get(x, 1) for x in sympy.preorder_traversal(step.formula))
    parts = (x for x in sympy.preorder_traversal(expr) if isinstance(x, Part)) if lengths else ()
    return sum(lengths[part.steps()[-1].name] for part in parts)


def is_closed(expr: sympy.Expr) -> bool:
    """Whether `expr` would hold no node if it were written out."""
    formulas = [expr.xreplace({part: sympy.Dummy() for part in expr.atoms(Part)})]
    return not any(map(has_nodes, [*formulas, *(s.formula for s in _in_order(expr.atoms(Part)))]))


def _in_order(parts: set[Part]) -> list[_NamedFormula]:
    return list(dict.fromkeys(step for part in sympy.ordered(parts) for step in part.steps()))


def _step(formula: sympy.Expr) -> _NamedFormula:
    """A step is named after its formula, so that equal steps are found and computed once."""
    digest = hashlib.sha256(sympy.srepr(_with_contents(formula)).encode()).hexdigest()[:24]
    return _NamedFormula(sympy.Symbol(f"#{digest}", real=True), formula)


def _with_contents(formula: sympy.Expr) -> sympy.Basic:
    """An atom that holds equations prints none of them, so they are put in its place."""
    holders = (x for x in formula.atoms() if type(x).__module__.startswith("theorykit"))
    return sympy.Tuple(
        formula, *(sympy.Tuple(*x._hashable_content()) for x in sympy.ordered(holders))
    )


def _part(steps: list[_NamedFormula]) -> Part:
    """The last of `steps`, with those that it needs."""
    needed, kept = {steps[-1].name}, []
    for step in reversed(list(dict.fromkeys(steps))):
        if step.name in needed:
            kept.append(step)
            needed |= _names(step)
    parameters = tuple(sympy.ordered(needed - {step.name for step in kept}))
    return Part(_Steps((tuple(reversed(kept)), parameters)), *parameters)


@cached(4096)
def _names(step: _NamedFormula) -> frozenset[sympy.Symbol]:
    return frozenset(step.formula.free_symbols)


@cached(256)
def _with_values(part: Part) -> tuple[_NamedFormula, ...]:
    (own, parameters), values = part.args[0].content, part.args[1:]
    if values == parameters:
        return own
    inner = sympy.Tuple(*values).atoms(Part)
    names = {x: x.steps()[-1].name for x in inner}
    known = {p: value.xreplace(names) for p, value in zip(parameters, values, strict=True)}
    steps = _in_order(inner)
    for step in own:
        steps.append(_step(step.formula.xreplace(known)))
        known[step.name] = steps[-1].name
    return tuple(steps)


@cached(4096)
def _values_of(name: sympy.Symbol) -> dict[int, Approximation]:
    """The values of a step so far, by precision."""
    return {}


def _value(
    formula: sympy.Expr, known: dict[sympy.Expr, Approximation], ctx: Context
) -> Approximation:
    """A node needs exact numbers. So it is taken at each value, and at that moved by its error."""
    used = {name: known[name] for name in formula.free_symbols}
    if not all(ctx.isfinite(approx.error) for approx in used.values()):
        return Approximation(ctx.one, ctx.inf)
    for node in outermost_nodes(formula):
        point = {name: exact_value(known[name].value) for name in node.free_symbols}
        value, error = approximate(node.xreplace(point), ctx)
        for name in point:
            moved = exact_value(known[name].value - ctx.sign(known[name].value) * known[name].error)
            error += 2 * abs(approximate(node.xreplace(point | {name: moved}), ctx).value - value)
        used[node] = Approximation(value, error)
    return approximate(formula, ctx, used)
