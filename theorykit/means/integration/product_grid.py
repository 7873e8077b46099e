"""A template, compiled for a product rule: its formula, and the kinks and bends of each axis."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas import structure
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.structure import AXES
from theorykit.means.integration.features import Features, zero_of
from theorykit.means.integration.template import WEIGHTS, Inner, Template
from theorykit.numerics.quadrature.axes import Axis, merged_bends
from theorykit.numerics.quadrature.batch import REACH
from theorykit.numerics.quadrature.grid_samples import AxisSum

# An accuracy of exp(−n) is n nats.
FLOAT_NATS = 30.0
# Where a bend depends on other variables, it is sized for these values of them.
_FAR, _TYPICAL = 4, 2
_EDGE_WEIGHTS = tuple(sympy.Symbol(f"#e{k}", positive=True) for k in range(len(AXES)))


class TooFineError(ConvergenceError):
    """The grid cannot give this mean."""

    def __init__(self, reason: str = "has features too fine for the work that is allowed") -> None:
        super().__init__(
            f"The formula {reason}, so no digit of its mean can be vouched for. Ask for fewer "
            "digits, or estimate the value by simulation."
        )


def grids_for(template: Template) -> list[ProductGrid]:
    """The grids in the formula's own directions and, if they differ, in independent ones."""
    return [grid for each in _variants(template) if (grid := grid_for(each))]


@cached(512)
def _variants(template: Template) -> tuple[Template, ...]:
    return tuple(dict.fromkeys([template, template.whitened()]))


@cached(512)
def grid_for(template: Template) -> ProductGrid | None:
    """The template's grid, or None if a kink is not perpendicular to an axis."""
    features = Features(template.formula)
    if features.has_curved_kinks or any(len(x.free_symbols & {*AXES}) > 1 for x in features.lines):
        return None
    return ProductGrid(template, features)


class ProductGrid:
    """A template, compiled for grids."""

    def __init__(self, template: Template, features: Features) -> None:
        self.template, self.variables = template, AXES[: template.count]
        self.outer, self.count = template.outer, template.count
        # An axis that is correlated with earlier ones has its density in the formula.
        self.is_plain = [not any(row[:-1]) for row in template.root]
        self.is_plain += [True] * (self.count - self.outer)
        z: list[Expr] = []
        for x, row in zip(AXES, template.root, strict=False):
            z.append((x - sympy.Add(*map(sympy.Mul, row, z))) / row[-1])
        mixed = [k for k in range(self.outer) if not self.is_plain[k]]
        density = sympy.exp(sympy.Add(*(-(z[k] ** 2) / 2 for k in mixed)))
        density /= sympy.Mul(*(template.root[k][-1] for k in mixed))
        self.formula = template.formula * density
        sums = (x for x in structure.varying_parts(self.formula) if isinstance(x, AxisSum))
        sizes = [(abs(f), w, _EDGE_WEIGHTS[WEIGHTS.index(w)]) for f, w in (x.args for x in sums)]
        spills = (AxisSum(f, edge) / AxisSum(f, w) for f, w, edge in sizes)
        names = [x.name for x in (*template.slots, *self.variables)]
        inner = [x.name for w in (WEIGHTS, _EDGE_WEIGHTS) for x in w[self.outer : self.count]]
        self.form = NumpyForm(sympy.Tuple(self.formula, *spills), [*names, *inner])
        self.values = NumpyForm(self.formula, [*names, *inner[: self.count - self.outer]])
        self.density = NumpyForm(density, names)
        # The nodes at the bends resolve any argument that is linear in each variable. For the other
        # arguments, `_is_resolved` checks the limits.
        self.limits = [
            (limit, NumpyForm(sympy.Tuple(limit.argument), [*names, *inner]))
            for limit in features.limits
            if any(structure.degree(limit.argument, (x,)) > 1 for x in AXES)
            and not limit.argument.has(AxisSum, Inner)
        ]
        self.cuts = [
            list(dict.fromkeys(zero_of(line, x) for line in features.lines if line.diff(x) != 0))
            for x in self.variables
        ]
        spreads = [sympy.Add(*(y.diff(x) ** 2 for y in z)) or S.One for x in self.variables]
        marks = [
            (cuts, *_bends(features, x), [1 / sympy.sqrt(s)])
            for x, cuts, s in zip(self.variables, self.cuts, spreads, strict=True)
        ]
        self.marks = NumpyForm(
            sympy.Tuple(*(sympy.Tuple(*(sympy.Tuple(*x) for x in m)) for m in marks)), names
        )

    def axes(self, coefficients: Sequence[float]) -> list[Axis]:
        """The axes at these coefficients, wide enough for a bounded formula in float64."""
        found, reach = [], math.sqrt(2 * FLOAT_NATS) + 0.5
        for cuts, centres, widths, sharpness, (spread,) in self.marks.raw(*coefficients):
            if not (spread > 1e-6 and np.isfinite(sharpness).all()):
                raise TooFineError
            bends = merged_bends(np.real(centres).tolist(), np.real(widths).tolist())
            inside = tuple(float(cut) for cut in cuts if abs(cut) < REACH)
            found.append(
                Axis(
                    inside, bends, spread, max(sharpness, default=0), self.outer > 2, -reach, reach
                )
            )
        return found


def _bends(features: Features, x: sympy.Symbol) -> tuple[list[Expr], list[Expr], list[Expr]]:
    """The centres and widths of the bends at a fixed x, and 1/width of all other bends."""
    centres, widths, sharpness = [], [], []
    for bend in features.bends:
        if (found := bend.along(x)) is None:
            continue
        centre = (
            sympy.cancel(found[0]) if found[0].has(*AXES) and bend.argument.is_Mul else found[0]
        )
        is_across = not (bend.is_wave or centre.has(*AXES))
        size = _FAR if is_across else _TYPICAL
        if found[1].has(AxisSum, Inner):
            continue
        there = {found[1].xreplace(dict.fromkeys(AXES, side * S(size))) for side in (1, -1)}
        for width in sympy.ordered(there):
            if not width.has(sympy.zoo, sympy.nan):
                centres += [centre] * is_across
                widths += [width] * is_across
                sharpness += [1 / width] * (not is_across)
    return centres, widths, sharpness
