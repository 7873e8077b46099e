"""Whether the parts of a distribution make one, and how far its values reach."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence

import numpy as np
import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.definitions import expansion
from theorykit.distributions.components import Atoms, Component, Density, Measured, Normal, U
from theorykit.distributions.float_rule import IntervalMap
from theorykit.distributions.integral import pieces_between
from theorykit.distributions.shares import with_shares
from theorykit.errors import DivergenceError, InputError, TheoryError
from theorykit.formulas import structure
from theorykit.formulas.floats import rational_from
from theorykit.formulas.number_types import Array
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.structure import X
from theorykit.numerics.evaluate import sign_of

_TESTED_POINTS = 500


def checked(parts: sympy.Tuple, name: str = "the distribution") -> sympy.Tuple:
    """The (component, share) pairs without those of share 0, unless they make no distribution."""
    return sympy.Tuple(*((_checked(c, name), share) for c, share in with_shares(parts, name)))


@cached(256)
def _checked(component: Component, name: str) -> Component:
    if isinstance(component, Atoms):
        for value in (x for point, _ in component.pairs for x in point):
            if value.has(S.NaN, S.ComplexInfinity) or value.is_real is False:
                raise InputError(f"The values in {name} must be finite and real, not {value}.")
        return Atoms(with_shares(component.pairs, name))
    if isinstance(component, Density) and any(x.is_nonpositive for x in component.lengths):
        raise InputError(f"The support of {name} must have its lower end first.")
    if isinstance(component, Density) and component.weight.free_symbols <= {U}:
        _require_density(component, name)
    if not component.free_symbols and tuple(component.values) != component.bases:
        _require_real(component, name)
    return component


def _require_density(density: Density, name: str) -> None:
    weight, low, high = density.weight.xreplace({U: X}), density.low, density.high
    what = f"The density {structure.shown(weight.xreplace({X: sympy.Symbol('t')}))} of {name}"
    try:
        density.integral(S.One, sympy.Dummy(real=True)).require_finite()
        is_negative = not weight.is_nonnegative and any(
            piece.formula != 0
            for piece in pieces_between(sympy.Piecewise((1, weight < 0), (0, True)), low, high)
        )
    except DivergenceError:
        raise InputError(f"{what} has no finite integral on ({low}, {high}).") from None
    except InputError:
        raise InputError(f"{what} must be real on all of ({low}, {high}).") from None
    if is_negative:
        raise InputError(f"{what} is negative on a part of ({low}, {high}).")
    if all(piece.formula == 0 for piece in pieces_between(weight, low, high)):
        raise InputError(f"{what} is 0 on all of ({low}, {high}).")


def lowest_weight(density: Density, names: Sequence[str]) -> Callable[..., float]:
    """For arrays of the parameters: the least value of the weight at points across its support."""
    ends = float(density.low), float(density.high)
    points = IntervalMap(*ends, is_linear=False)(np.linspace(-16, 16, _TESTED_POINTS))[0]
    return functools.partial(_lowest, NumpyForm(density.weight, [*names, U.name]), points)


def _lowest(weight: NumpyForm, points: Array, *arrays: Array) -> float:
    rows = np.stack([x.ravel() for x in np.broadcast_arrays(*arrays)])[:, :, None]
    parts = np.array_split(rows, 1 + rows.shape[1] // _TESTED_POINTS, axis=1)
    sums = (np.add(*weight.with_errors(*part, points, repair=False)) for part in parts)
    return min(np.fmin.reduce(x, axis=None, initial=0) for x in sums)


def _require_real(component: Component, name: str) -> None:
    for value in component.values:
        is_real = True
        if isinstance(component, Measured):
            form = NumpyForm(value, [x.name for x in component.bases])
            is_real = bool(np.isfinite(form(*component.rows.T)).all())
        elif isinstance(component, Density | Normal):
            density = component.as_density() if isinstance(component, Normal) else component
            try:
                pieces_between(value.xreplace({U: X}), density.low, density.high)
            except (InputError, DivergenceError):
                is_real = False
            except TheoryError:  # It has too many kinks to list. A mean of it will be examined.
                continue
        if not is_real:
            shown = value.xreplace(dict.fromkeys(component.bases, sympy.Symbol("t")))
            raise InputError(f"{shown} is not a finite real number on all of {name}.")


def extremes(component: Component) -> Sequence[Expr] | None:
    """Values among which are the least and the greatest of its first coordinate, if known."""
    if isinstance(component, Atoms):
        return [point[0] for point, _ in component.pairs]
    value = component.values[0]
    if isinstance(component, Measured):
        if value.free_symbols - set(component.bases):
            return None
        floats = NumpyForm(value, [x.name for x in component.bases])(*component.rows.T)
        rows = (map(rational_from, component.rows[k]) for k in (floats.argmin(), floats.argmax()))
        return [value.xreplace(dict(zip(component.bases, row, strict=True))) for row in rows]
    if isinstance(component, Normal):
        component = component.as_density()
    if not isinstance(component, Density):
        return component.extremes()
    if (line := component.line()) and line[1].is_nonzero:
        return [line[0] + line[1] * end for end in (component.low, component.high)]
    if value.free_symbols - {U}:
        return None
    found, t = [], sympy.Symbol("t", real=True)
    with contextlib.suppress(TheoryError):
        for formula, *ends in pieces_between(value.xreplace({U: X}), component.low, component.high):
            for _, *turns in pieces_between(abs(structure.derivative(formula)), *ends):
                for point, side in zip(turns, "+-", strict=True):
                    found.append(expansion.limit(formula.xreplace({X: t}), "t", point, side))
        return found
    return None


def _compared(first: Expr, second: Expr) -> int:
    return sign_of(first - second)


def outermost(values: Sequence[Expr]) -> tuple[Expr, Expr]:
    """The least and the greatest of some values."""
    if any(x.free_symbols or x.is_infinite for x in values):
        return sympy.Min(*values), sympy.Max(*values)
    order = functools.cmp_to_key(_compared)
    return min(values, key=order), max(values, key=order)
