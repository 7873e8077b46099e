"""The two kinds of unknown value that a proof can enclose, and the slopes of formulas in them.

Any other node must turn itself into these through a method `proof_form`, or is refused.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import sympy
from sympy import Expr, S
from sympy.printing.printer import Printer

from theorykit.caching import cached
from theorykit.errors import UnprovableError
from theorykit.formulas.calculus import pointwise_derivative
from theorykit.formulas.functions import JUMPS, record_of
from theorykit.formulas.structure import linear_form, linear_parts, shown, singular_arguments
from theorykit.numerics.nodes import Held, Node


class Nonzero(sympy.Function):
    """1 where its argument is proved not to be 0, and unknown elsewhere."""

    is_real = True

    @classmethod
    def eval(cls, x: Expr) -> Expr | None:
        return S.One if x.is_Rational and x != 0 else None

    def fdiff(self, argindex: int = 1) -> Expr:
        return S.Zero

    def singular_arguments(self) -> tuple[Expr, ...]:
        return self.args


class NormalMean(Node):
    """The mean of a formula over one standard normal variable, a Dummy."""

    is_real = True

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.args[0].free_symbols - {self.args[1]}

    def partial(self, parameter: sympy.Symbol) -> Expr:
        """The derivative under the integral, after shifting the variable so that no jump moves."""
        integrand, x = self.args
        lines = {}
        for gap in _gaps(integrand, with_poles=True):
            if {x, parameter} <= gap.free_symbols:
                if form := linear_form(gap, (x,)):
                    lines[sympy.cancel(-gap.xreplace({x: 0}) / form[0])] = form[0]
                elif gap in _gaps(integrand):
                    raise UnprovableError(f"the jump at {shown(gap)} = 0 moves in an unknown way")
        if moving := [point for point in lines if point.has(parameter)]:
            poles = (g for g in _gaps(integrand, with_poles=True) if linear_form(g, (x,)))
            others = (*poles, *_gaps(integrand))
            if len(lines) > 1 or any(g.has(x) and not g.has(parameter) for g in others):
                raise UnprovableError(f"{shown(integrand)} has several jumps, and one moves")
            (point,) = moving
            integrand = shifted(integrand, x, point) * sympy.exp(-point * x - point**2 / 2)
        guards = sympy.Mul(*map(Nonzero, lines.values()))
        return guards * NormalMean(slope(integrand, parameter, ignoring=x), x)

    def _sympystr(self, printer: Printer) -> str:
        return f"E[{printer._print(self._with_plain_name())}]"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        inside = printer._print(self._with_plain_name())
        return rf"\mathbb{{E}}\left[{inside}\right]" + (f"^{{{exp}}}" if exp else "")

    def _with_plain_name(self) -> Expr:
        return self.args[0].xreplace({self.args[1]: sympy.Symbol(self.args[1].name, real=True)})


def shifted(expr: Expr, x: sympy.Symbol, origin: Expr, side: int = 1) -> Expr:
    """`expr` at origin + side·x, simplified so that linear parts vanish exactly at their zeros."""
    return expr.xreplace(
        {
            part: side * form[0] * x + sympy.cancel(part.xreplace({x: origin}))
            for part, form in linear_parts(expr, (x,)).items()
        }
    )


@dataclass(frozen=True)
class ProofSystem:
    """residuals = 0. `guess(values, bits)` gives numbers near the solution that is meant."""

    residuals: tuple[Expr, ...]
    unknowns: tuple[sympy.Symbol, ...]
    parameters: tuple[sympy.Symbol, ...]
    guess: Callable[[Sequence[Expr], int], Sequence[Expr]] = field(compare=False)
    # A key that tells apart the solutions of these equations.
    branch: object = None
    # How many of the first unknowns are positive at the solution that is meant, and at no other.
    positive: int = 0
    # How many of the last unknowns are derivatives. `guess` gives no values for these.
    derived: int = 0
    # Whether `guess` may go over to another solution as the parameters move.
    may_jump: bool = False


@cached(256)
def _with_derivatives(system: ProofSystem, index: int) -> ProofSystem:
    """The system with further unknowns: the derivatives of its own in parameter number `index`."""
    parameter = system.parameters[index]
    rates = tuple(sympy.Dummy(f"d{x.name}/d{parameter.name}", real=True) for x in system.unknowns)
    pairs = list(zip(system.unknowns, rates, strict=True))
    residuals = tuple(
        slope(f, parameter) + sympy.Add(*(slope(f, x) * rate for x, rate in pairs))
        for f in system.residuals
    )
    return dataclasses.replace(
        system,
        residuals=system.residuals + residuals,
        unknowns=system.unknowns + rates,
        derived=system.derived + len(rates),
    )


class _HeldSystem(Held):
    __slots__ = ()

    def _hashable_content(self) -> tuple[object, ...]:
        system = self.content
        parts = system.residuals, system.unknowns, system.parameters
        return (*(sympy.Tuple(*part) for part in parts), sympy.Tuple(system.branch or 0))


class SystemRoot(Node):
    """One unknown of a ProofSystem. Its arguments are the system, an index and the parameters."""

    is_real = True

    @staticmethod
    def of(system: ProofSystem, index: int, values: Sequence[Expr]) -> SystemRoot:
        return SystemRoot(_HeldSystem(system), sympy.Integer(index), *values)

    @property
    def system(self) -> ProofSystem:
        return self.args[0].content

    def in_parameter(self, position: int) -> SystemRoot:
        index = self.args[1] + len(self.system.unknowns)
        return SystemRoot.of(_with_derivatives(self.system, position), index, self.args[2:])

    def partial(self, parameter: sympy.Symbol) -> Expr:
        moving = (pair for pair in enumerate(self.args[2:]) if parameter in pair[1].free_symbols)
        return sympy.Add(*(self.in_parameter(k) * slope(x, parameter) for k, x in moving))

    def _sympystr(self, printer: Printer) -> str:
        return self.system.unknowns[self.args[1]].name

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        name = printer._print(sympy.Symbol(self._sympystr(printer)))
        return f"{{{name}}}^{{{exp}}}" if exp else name


@cached(1024)
def provable(expr: sympy.Basic) -> sympy.Basic:
    """`expr` with no other nodes than NormalMean and SystemRoot."""
    if hasattr(expr, "proof_form"):
        return provable(expr.proof_form())
    if isinstance(expr, Node) and not isinstance(expr, NormalMean | SystemRoot):
        raise UnprovableError(f"{shown(expr)} is found by a numerical method that proves nothing")
    if isinstance(expr, sympy.Float):
        raise UnprovableError(f"it holds the rounded number {expr}")
    arguments = tuple(map(provable, expr.args))
    return expr if arguments == expr.args else expr.func(*arguments)


def without_nodes(expr: Expr) -> tuple[Expr, dict[sympy.Dummy, Node]]:
    """`expr` with a name for each outermost node, and what the names stand for."""
    names: dict[Node, sympy.Dummy] = {}
    walk = sympy.preorder_traversal(expr)
    for part in walk:
        if isinstance(part, Node):
            names.setdefault(part, sympy.Dummy("#", dummy_index=len(names), real=True))
            walk.skip()
    return expr.xreplace(names), {name: node for node, name in names.items()}


def _gaps(expr: Expr, *, with_poles: bool = False) -> Iterator[Expr]:
    """The expressions at whose zeros `expr` may jump, or also have a pole or a branch point."""
    plain, nodes = without_nodes(expr)
    for part in sympy.preorder_traversal(plain):
        found: Sequence[Expr] = ()
        if (rewrite := record_of(part).rewrite) and part.free_symbols:
            found = list(_gaps(rewrite(*part.args), with_poles=with_poles))
        elif isinstance(part, sympy.floor | sympy.ceiling):
            found = [sympy.sin(sympy.pi * part.args[0])]
        elif type(part) in (*JUMPS, sympy.DiracDelta):
            found = part.args[:1]
        elif isinstance(part, sympy.core.relational.Relational):
            found = [part.lhs - part.rhs]
        elif with_poles and isinstance(part, Expr) and part.args and part.free_symbols:
            found = [g.args[0] if isinstance(g, sympy.Abs) else g for g in singular_arguments(part)]
        yield from (gap.xreplace(nodes) for gap in found)


def singular_points(integrand: Expr, x: sympy.Symbol) -> set[Expr]:
    """The poles and branch points in `x` that can be solved for, because a linear part vanishes."""
    points = set()
    for part in sympy.preorder_traversal(integrand):
        if isinstance(part, Expr) and part.args and part.has(x):
            for gap in singular_arguments(part):
                for factor in sympy.Mul.make_args(gap):
                    while factor.is_Pow or record_of(factor).zeros == "at 0":
                        factor = factor.args[0]
                    if (form := linear_form(factor, (x,))) and form[0] != 0:
                        points.add(sympy.cancel(-factor.xreplace({x: 0}) / form[0]))
    return points


@cached(1024)
def slope(expr: Expr, parameter: sympy.Symbol, ignoring: sympy.Symbol | None = None) -> Expr:
    """The derivative in `parameter`, built to have no finite bounds wherever `expr` may jump.

    So the mean value theorem holds wherever both have finite bounds. The caller must handle the
    jumps that depend on the variable `ignoring`.
    """
    if parameter not in expr.free_symbols:
        return S.Zero
    plain, nodes = without_nodes(expr)
    terms = [pointwise_derivative(plain, parameter)]
    for name, node in nodes.items():
        if parameter in node.free_symbols:
            terms.append(pointwise_derivative(plain, name) * node.partial(parameter))
    gaps = {
        g for g in _gaps(expr) if parameter in g.free_symbols and ignoring not in g.free_symbols
    }
    return sympy.Add(*terms).xreplace(nodes) + sympy.Add(*(Nonzero(gap) - 1 for gap in gaps))
