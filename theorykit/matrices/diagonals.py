"""The entries of diagonal matrices, and how those of several line up.

Entry i of n is the value of a law at the level i/n, so lists keep their order.
"""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.caching import cached
from theorykit.distributions.components import Atoms, Component, Density, Measured, U
from theorykit.distributions.law import Distribution
from theorykit.distributions.reading import as_distribution
from theorykit.errors import InputError
from theorykit.formulas.floats import rational_from

# An eigenvalue solver errs by up to about this many roundings of the largest eigenvalue.
_ROUNDINGS = 1_000

# A component of a mixture, with its share. Here atoms come one to a segment.
_Segment = tuple[Component, sympy.Expr]


def read_spectrum(source: Any, name: str) -> Distribution:
    """The law that `source` stands for, after `without_rounded_zeros`."""
    if isinstance(source, Distribution) and len(source.components) == 1:
        ((component, _),) = source.components
        if isinstance(component, Measured) and tuple(component.values) == component.bases:
            source = component.rows
    return as_distribution(without_rounded_zeros(source, name), name)


def without_rounded_zeros(source: Any, name: str) -> Any:
    """A list of floats with 0 for its negative entries, if rounding explains them all."""
    if not (isinstance(source, list | tuple) or getattr(source, "ndim", 0) in (1, 2)):
        return source
    try:
        values = np.asarray(source)
    except ValueError:
        return source
    if values.dtype.kind != "f" or not values.size or not np.isfinite(values).all():
        return source
    noise = _ROUNDINGS * np.finfo(values.dtype).eps * values.max(axis=0)
    is_rounded = (values < 0) & (values.min(axis=0) >= -noise)
    if not is_rounded.any():
        return source
    warnings.warn(
        f"{name} has {is_rounded.sum():,} negative values of the size of rounding errors, down to "
        f"{values[is_rounded].min():.2g}. They are taken as 0.",
        stacklevel=4,
    )
    return np.where(is_rounded, values.dtype.type(0), values)


def columns_of(law: Distribution) -> list[Distribution]:
    """The law of each of the numbers that are drawn together, in the same order."""
    variables = sympy.symbols(f"t:{law.dimension}", cls=sympy.Dummy, real=True)
    return [law.pushed(sympy.Tuple(x), variables) for x in variables] if variables[1:] else [law]


@cached(64)
def joint_law(laws: tuple[Distribution, ...]) -> Distribution:
    """The law of the entries that stand in the same place in these diagonals."""
    try:
        segments = _lined_up([_segments(law) for law in laws])
    except InputError:  # Short arrays can be cut anywhere, once they are exact values.
        segments = _lined_up(
            [_segments(law, exact_up_to=limits.DISTRIBUTION_VALUES) for law in laws]
        )
    parts = [(c.as_atoms() or c if isinstance(c, Measured) else c, share) for c, share in segments]
    atoms = [(x, s * share) for c, share in parts if isinstance(c, Atoms) for x, s in c.pairs]
    others = [(c, share) for c, share in parts if not isinstance(c, Atoms)]
    if atoms:
        total = sympy.Add(*(share for _, share in atoms)) if others else sympy.S.One
        others.append((Atoms(sympy.Tuple(*((x, share / total) for x, share in atoms))), total))
    return Distribution(sympy.Tuple(*others))


def _segments(law: Distribution, exact_up_to: int = 0) -> list[_Segment]:
    segments: list[_Segment] = []
    for component, share in law.components:
        if isinstance(component, Measured) and len(component.rows) <= exact_up_to:
            each = sympy.Rational(1, len(component.rows))
            pairs = ((tuple(map(rational_from, row)), each) for row in component.rows.tolist())
            component = Atoms(sympy.Tuple(*pairs)).pushed(component.values, component.bases)
        if isinstance(component, Atoms):
            segments += [(Atoms(sympy.Tuple((x, 1))), share * s) for x, s in component.pairs]
        else:
            segments.append((component, share))
    return segments


def _lined_up(laws: Sequence[list[_Segment]]) -> list[_Segment]:
    shares = [[share for _, share in segments] for segments in laws]
    if all(own == shares[0] for own in shares):
        places = zip(*([component for component, _ in own] for own in laws), strict=True)
        return list(zip(map(_side_by_side, places), shares[0], strict=True))
    if not all(share.is_number for own in shares for share in own):
        raise InputError(
            "Diagonal matrices of one size with names for shares must have the same list of shares."
        )
    ends = [list(itertools.accumulate(own)) for own in shares]
    positions, segments, start = [0] * len(laws), [], sympy.S.Zero
    for end in sorted(set(itertools.chain(*ends))):
        parts = []
        for own, own_ends, at in zip(laws, ends, positions, strict=True):
            component, share = own[at]
            levels = (1 - (own_ends[at] - x) / share for x in (start, end))
            parts.append(component if isinstance(component, Atoms) else _cut(component, *levels))
        segments.append((_side_by_side(parts), end - start))
        positions = [at + (own[at] == end) for own, at in zip(ends, positions, strict=True)]
        start = end
    return segments


def _cut(component: Component, start: sympy.Expr, end: sympy.Expr) -> Component:
    """The part between two levels."""
    if (start, end) == (0, 1):
        return component
    if _is_uniform(component):
        return _uniform(component, start, end)
    if isinstance(component, Measured):
        first, last = (x * len(component.rows) for x in (start, end))
        if first.is_Integer and last.is_Integer:
            return Measured(component.values, Measured.of(component.rows[first:last]).table)
    raise _not_lined_up()


def _is_uniform(component: Component) -> bool:
    return isinstance(component, Density) and not component.weight.has(U)


def _uniform(density: Any, start: sympy.Expr | int = 0, end: sympy.Expr | int = 1) -> Density:
    """The part of a uniform law between two levels, with U on (0, 1)."""
    moved = density.low + (density.high - density.low) * (start + (end - start) * U)
    unit = Density.of(U, sympy.S.One, sympy.S.Zero, sympy.S.One)
    return Density(density.values.xreplace({U: moved}), *unit.args[1:])


def _side_by_side(components: Sequence[Component]) -> Component:
    """The joint law of components that are drawn at the same level."""
    varying = [c for c in components if not isinstance(c, Atoms)]
    if not varying:
        return Atoms(
            sympy.Tuple((functools.reduce(lambda a, b: a + b, map(_values, components)), 1))
        )
    changed: dict[Component, Component] = {}
    if len({(type(c), c.args[1:]) for c in varying}) > 1:
        changed = dict(zip(varying, _on_one_base(varying), strict=True))
    values = [x for c in components for x in _values(changed.get(c, c))]
    first = changed.get(varying[0], varying[0])
    return first.func(sympy.Tuple(*values), *first.args[1:])


def _values(component: Component) -> sympy.Tuple:
    return component.pairs[0][0] if isinstance(component, Atoms) else component.values


def _on_one_base(components: Sequence[Any]) -> list[Component]:
    if all(map(_is_uniform, components)):
        return list(map(_uniform, components))
    lengths = {len(c.rows) if isinstance(c, Measured) else None for c in components}
    if None in lengths or len(lengths) > 1:
        raise _not_lined_up()
    stacked = Measured.of(np.hstack([c.rows for c in components]))
    bases = iter(stacked.bases)
    moved = (c.values.xreplace({x: next(bases) for x in c.bases}) for c in components)
    return [Measured(values, stacked.table) for values in moved]


def _not_lined_up() -> InputError:
    return InputError(
        "It is not known how the entries of two diagonal matrices of one size line up. Make one "
        "from the other with apply(), give both as arrays of one length or as one law of pairs, or "
        "make one free from the other with tk.haar_matrix."
    )
