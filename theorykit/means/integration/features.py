"""Where an integrand has kinks and where it bends, as formulas in its coefficients."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.formulas import structure
from theorykit.formulas.functions import RECORDS, SWITCHES, record_of
from theorykit.formulas.number_types import Array
from theorykit.formulas.proximal import SmoothProx, T, nonnegative
from theorykit.formulas.scaled_erf import erfcx
from theorykit.formulas.structure import AXES
from theorykit.means.integration.template import Inner
from theorykit.numerics.quadrature.grid_samples import AxisSum
from theorykit.numerics.quadrature.pieces import critical_arguments
from theorykit.numerics.quadrature.resolution import HIGH_POWER, LARGEST_RATIO

_MOST_BRANCHES = 32
_PIECEWISE_LINEAR = (sympy.Add, sympy.Mul, sympy.Abs, sympy.Max, sympy.Min)
# The poles of tanh lie about this far from the real line, and those of a sigmoid twice as far.
_POLE_DISTANCE = sympy.Rational(3, 2)


class VariationLimit(NamedTuple):
    """A limit on how much `argument` may vary between nearby nodes: move + share·min|argument|."""

    argument: Expr
    move: float
    share: float

    def is_kept(self, low: Array, high: Array) -> Array:
        """Whether an argument that ranges from `low` to `high` is within the limit. NaN is."""
        return ~(high - low > self.move + self.share * np.maximum(np.maximum(low, -high), 0))


class Bend(NamedTuple):
    """A region of rapid change: where |argument| is below about `scale`.

    For a periodic function (`is_wave`) that region is the whole line.
    """

    argument: Expr
    scale: Expr
    is_wave: bool = False

    def along(self, variable: sympy.Symbol) -> tuple[Expr, Expr] | None:
        """Its centre and width, if the argument is linear or quadratic in the variable."""
        if (degree := structure.degree(self.argument, (variable,))) not in (1, 2):
            return None
        line = self.argument if degree == 1 else self.argument.diff(variable)
        if (slope := line.diff(variable)) == 0:
            return None
        width = self.scale / abs(slope)
        return zero_of(line, variable), width if degree == 1 else sympy.sqrt(width)


def zero_of(line: Expr, variable: sympy.Symbol) -> Expr:
    return -line.xreplace({variable: S.Zero}) / line.diff(variable)


class Features:
    """What quadrature must know of a formula: its kinks, bends and limits of variation.

    The kinks lie at the zeros of the linear forms in `lines`. The `bends` only guide where nodes
    are placed. The `limits` are checked afterwards, to show that no narrow feature lies between two
    nodes.
    """

    def __init__(self, formula: Expr) -> None:
        self.lines: list[Expr] = []
        self.bends: list[Bend] = []
        self.limits: list[VariationLimit] = []
        self.has_curved_kinks = False
        self._examine(formula)
        self.lines = list(dict.fromkeys(self.lines))
        self.bends = list(dict.fromkeys(self.bends))
        self.limits = list(dict.fromkeys(self.limits))

    def _examine(self, formula: Expr) -> None:
        for part in structure.varying_parts(formula):
            if isinstance(part, Inner):
                self._examine_inner(part)
            elif isinstance(part, SWITCHES):
                for argument in filter(structure.varies, critical_arguments(part)):
                    self._add_kink(argument)
            elif isinstance(part, SmoothProx):
                self._examine_prox(part)
            elif singular := structure.singular_arguments(part):
                for g in singular:
                    if structure.varies(g) and not _follows_its_functions(g):
                        self._keep_clear(g)
            elif isinstance(part, Expr) and part.is_Function and not isinstance(part, _NO_ARGUMENT):
                move, share = record_of(part).panel_move
                scale = _POLE_DISTANCE * (2 if isinstance(part, sympy.exp) or not share else 1)
                for x in filter(structure.varies, part.args):
                    self.limits.append(VariationLimit(x, move, share))
                    self.bends.append(Bend(x, scale, is_wave=not share))
            if part.is_Pow and not (part.exp.is_Rational and abs(part.exp) <= HIGH_POWER):
                exponent = part.exp * sympy.log(abs(part.base))
                self.limits.append(VariationLimit(exponent, *RECORDS["exp"].panel_move))

    def _add_kink(self, argument: Expr) -> None:
        if (branches := _linear_branches(argument)) is None:
            self._keep_clear(argument)
            self.has_curved_kinks = True
        self.lines += filter(structure.varies, branches or [])

    def _keep_clear(self, argument: Expr) -> None:
        self.limits.append(VariationLimit(argument, 0, LARGEST_RATIO - 1))
        if structure.degree(argument, AXES) == 2:
            self.bends.append(Bend(argument, S.One))

    def _examine_prox(self, prox: SmoothProx) -> None:
        """A prox changes fastest near each w that it maps to a bend of f′."""
        (w, V, *values), (slope, curvature) = prox.args, prox.slopes()
        at_root = Features(slope.xreplace({T: AXES[0]}))
        put = dict(zip(prox.slots, values, strict=True))
        for limit in at_root.limits:
            self.limits.append(
                limit._replace(argument=limit.argument.xreplace(put | {AXES[0]: prox}))
            )
        places = [found for bend in at_root.bends if (found := bend.along(AXES[0]))]
        if not places:
            self.limits.append(
                VariationLimit(1 + V * prox.at_the_root(curvature), 0, LARGEST_RATIO - 1)
            )
        for (centre, width), side in itertools.product(places or [(S.Zero, S.One)], (-1, 0, 1)):
            t, scale = centre.xreplace(put), width.xreplace(put)
            steepness = 1 + V * prox.filled(curvature, tuple(values), t)
            # For a large V it also bends in the tails of f″, where V f″ has fallen to about 1.
            t += side * scale * sympy.log(4 * steepness) / 3
            reaching = t + V * prox.filled(slope, tuple(values), t)
            if not reaching.has(sympy.zoo, sympy.nan, sympy.I):
                self.bends.append(Bend(w - reaching, scale if side else scale * steepness))
        for gap in prox.singular_arguments():
            self._keep_clear(gap)

    def _examine_inner(self, inner: Inner) -> None:
        """Add the features of an inner mean. Averaging widens those in its own variables."""
        node = inner.written()
        if not hasattr(node, "integrand"):
            return
        bound, centre = set(node.variables), dict.fromkeys(node.variables, S.Zero)
        formula = node.integrand.xreplace(
            {x: Inner.of(x) for x in Inner.wanted(node.integrand, AXES)}
        )
        own = Features(structure.normal_form(formula))
        self.lines += [line for line in own.lines if bound.isdisjoint(line.free_symbols)]
        self.limits += [x for x in own.limits if bound.isdisjoint(x.argument.free_symbols)]
        for bend in (*own.bends, *(Bend(line, S.Zero) for line in own.lines)):
            if structure.degree(bend.argument, tuple(bound)) <= 2:
                blur = sum(abs(bend.argument.diff(x)) for x in bound)
                argument, scale = sympy.Tuple(bend.argument, bend.scale + blur / 2).xreplace(centre)
                self.bends += [Bend(argument, scale, bend.is_wave)] * (scale != 0)


_NO_ARGUMENT = (sympy.Piecewise, AxisSum, nonnegative)


def _follows_its_functions(expr: Expr) -> bool:
    """Whether `expr` is like 1 + exp(·), so that nodes which resolve the exponential resolve it."""
    terms = (term.as_independent(*AXES, as_Add=False)[1] for term in sympy.Add.make_args(expr))
    kinds = (sympy.exp, sympy.cosh, sympy.erfc, erfcx, AxisSum, Inner)
    return all(head == 1 or isinstance(head, kinds) for head in terms)


def _linear_branches(expr: Expr) -> list[Expr] | None:
    """Linear forms, one of which `expr` equals at each point."""
    if structure.linear_form(expr, AXES):
        return [expr]
    if isinstance(expr, sympy.sign | sympy.Heaviside):
        return [S.Zero, S.One, S.NegativeOne]
    is_piecewise = isinstance(expr, sympy.Piecewise)
    parts = [value for value, _ in expr.args] if is_piecewise else expr.args
    if (
        expr.is_Pow
        and (found := _linear_branches(expr.base))
        and not any(map(structure.varies, found))
    ):
        return [x**expr.exp for x in found if x != 0] if not structure.varies(expr.exp) else None
    if not (is_piecewise or isinstance(expr, _PIECEWISE_LINEAR)):
        return None
    found = [branches for part in parts if (branches := _linear_branches(part))]
    if len(found) < len(parts) or math.prod(map(len, found)) > _MOST_BRANCHES:
        return None
    if expr.is_Add or expr.is_Mul:
        joined = [expr.func(*choice) for choice in itertools.product(*found)]
        return joined if all(structure.linear_form(x, AXES) for x in joined) else None
    signs = (1, -1) if isinstance(expr, sympy.Abs) else (1,)
    return [sign * branch for branches in found for branch in branches for sign in signs]
