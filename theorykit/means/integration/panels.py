"""From a template to the `Batch` that averages it over one or two axes, on adaptive panels."""

from __future__ import annotations

import dataclasses
import itertools
import math

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.formulas import structure
from theorykit.formulas.normal_tails import with_tails
from theorykit.formulas.number_types import Array
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.stable_heads import is_computed_stably
from theorykit.formulas.structure import AXES, Variables, X, Y
from theorykit.means.integration.features import Bend, Features, VariationLimit, zero_of
from theorykit.means.integration.template import Inner, Template
from theorykit.numerics.quadrature.batch import Batch, Landmarks

# Averaging over Y smooths a kink. Panels in X are cut where its line crosses these values of Y.
_BLUR = (0, -3, 3, -9, 9)
_EPS = 2.0**-52


@cached(512)
def batch_for(template: Template) -> Batch | None:
    """A function of the coefficients. None if the narrow places cannot be found in float64."""
    if template.count > min(template.outer, 2):
        return None
    formula, slots = template.whitened().formula, template.slots
    features = Features(formula)
    lines, bends, limits = features.lines, features.bends, features.limits
    if template.outer == 1:
        batch = _batch(formula, lines, bends, limits, (X, *slots))
        return dataclasses.replace(batch, is_even=structure.parity(formula, (X,)) > 0)
    if features.has_curved_kinks:
        return None
    inner = _batch(formula, lines, bends, [x for x in limits if x.argument.has(Y)], (Y, X, *slots))
    # A feature that is narrow in X is looked for on the line Y = 0, and on two beside it.
    heights = [zero_of(line, Y) for line in lines if line.diff(Y) != 0]
    lines = [line.xreplace({Y: y}) for line in lines for y in _BLUR]
    lines += [one - other for one, other in itertools.combinations(heights, 2)]
    bends = [
        Bend(x.xreplace({Y: S.Zero}), scale.xreplace({Y: S.Zero}), is_wave)
        for x, scale, is_wave in bends
    ]
    limits = [
        x._replace(argument=x.argument.xreplace({Y: y}))
        for x in limits
        for y in (S.Zero, S.One, -S.One)
    ]
    outer = _batch(S.Zero, lines, bends, list(dict.fromkeys(limits)), (X, *slots))
    return Batch(
        lambda *at: (*inner(*at), outer.integrand(*at)[2]), outer.landmarks, has_inner_means=True
    )


def _batch(
    formula: Expr,
    lines: list[Expr],
    bends: list[Bend],
    limits: list[VariationLimit],
    symbols: Variables,
) -> Batch:
    """The mean over the first of the symbols, as a function of the others."""
    x, names = symbols[0], [symbol.name for symbol in symbols]
    limits = [limit for limit in limits if x in limit.argument.free_symbols]
    are_linear = [structure.degree(limit.argument, (x,)) == 1 for limit in limits]
    inners = [part for part in structure.varying_parts(formula) if isinstance(part, Inner)]
    inputs = {part: sympy.Symbol(f"#inner{k}", real=True) for k, part in enumerate(inners)}
    sizes = [size] if (size := _size_of_terms(formula)) is not None else []
    outputs = sympy.Tuple(formula, *(limit.argument for limit in limits), *sizes).xreplace(inputs)
    form = NumpyForm(outputs, [*names, *(symbol.name for symbol in inputs.values())])
    arguments = [NumpyForm(sympy.Tuple(*part.args), names) for part in inners]

    def integrand(*at: Array) -> tuple[Array, Array | None, Array | bool]:
        found = [
            part.estimate(*args.raw(*at)) for part, args in zip(inners, arguments, strict=True)
        ]
        means = [value for value, _ in found]
        values, *moving = form.without_overflow(*at, *means)
        errors = moving.pop() * _EPS if sizes else None
        for k, (mean, error) in enumerate(found):
            moved = form.without_overflow(*at, *means[:k], mean + error, *means[k + 1 :])[0]
            errors = abs(moved - values) + (0 if errors is None else errors)
        is_resolved: Array | bool = True
        for limit, is_linear, g in zip(limits, are_linear, moving, strict=True):
            if is_linear:  # Its extremes lie at the ends of the panel.
                low, high = np.minimum(g[:, 0], g[:, -1]), np.maximum(g[:, 0], g[:, -1])
            else:
                low, high = g.min(axis=1), g.max(axis=1)
            is_resolved = is_resolved & limit.is_kept(low, high)
        return values, errors, is_resolved

    cuts = dict.fromkeys(zero_of(line, x) for line in lines if line.diff(x) != 0)
    places = dict.fromkeys(found for bend in bends if not bend.is_wave and (found := bend.along(x)))
    marks = sympy.Tuple(*cuts, *(centre for centre, _ in places), *(width for _, width in places))
    marks_form, first, second = NumpyForm(marks, names[1:]), len(cuts), len(cuts) + len(places)

    def landmarks(*at: Array) -> Landmarks:
        found = [x.real for x in marks_form.raw(*at)]
        return Landmarks(found[:first], found[first:second], found[second:])

    return Batch(integrand, landmarks, has_inner_means=bool(inners))


def _size_of_terms(expr: Expr) -> Expr | None:
    """What the rounding error of `expr` is relative to, or None if that is its own size.

    Where tanh² − 1 has rounded to 0, no comparison of values could show that error.
    """
    expr = with_tails(expr) if expr.is_Add else expr
    if structure.degree(expr, AXES) < math.inf or is_computed_stably(expr):
        return None
    if structure.is_natural_power(expr):
        base = _size_of_terms(expr.base)
        return base and base * _size(expr.base) ** (expr.exp - 1) * expr.exp
    found = list(map(_size_of_terms, expr.args)) if expr.is_Add or expr.is_Mul else []
    if not (expr.is_Add or any(found)):
        return None
    return expr.func(*(size or _size(x) for x, size in zip(expr.args, found, strict=True)))


def _size(expr: Expr) -> Expr:
    return abs(expr) if expr.is_Number else sympy.Abs(expr, evaluate=False)
