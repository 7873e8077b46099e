"""Linear changes of Gaussian variables."""

from __future__ import annotations

from collections.abc import Sequence

import sympy
from sympy import Expr, S

from theorykit.means.rules.derivation_state import DerivationState, NoRuleError
from theorykit.means.rules.space import Linear, Space

_ENTRY_COST = 300


def _tidy(matrix: sympy.MatrixBase, work: DerivationState) -> sympy.MatrixBase:
    if all(entry.is_Rational for entry in matrix):
        work.spend(len(matrix))
        return matrix
    work.spend(_ENTRY_COST * sum(1 + sympy.count_ops(entry) // 10 for entry in matrix))
    return matrix.applyfunc(sympy.cancel)


def substituted(expr: Expr, space: Space, images: Sequence[Expr], work: DerivationState) -> Expr:
    """`expr` with `images` for the variables, and each linear form collected anew."""

    def image(form: Linear) -> Expr:
        work.spend(_ENTRY_COST)
        parts = (slope * x for slope, x in zip(form.slopes, images, strict=True))
        total = sympy.Add(*parts, form.offset)
        if not space.degree(total):
            return total
        slopes, offset = space.linear(total)
        return space.written(Linear(tuple(map(_cancelled, slopes)), offset))

    return space.with_forms(expr, image)


def _cancelled(expr: Expr) -> Expr:
    return expr if expr.is_Atom else sympy.cancel(expr)


def given(space: Space, known: Sequence[int], work: DerivationState) -> tuple[list[Expr], Space]:
    """Each variable as its regression on the `known` ones plus a residual, and the residuals' law.

    A residual takes the name of its variable.
    """
    others = [index for index in range(len(space)) if index not in known]
    images: list[Expr] = list(space.variables)
    if not any(space.covariance[i][j] != 0 for i in known for j in others):
        return images, space.part(others)
    matrix, known = space.matrix, list(known)
    block, cross = matrix.extract(known, known), matrix.extract(others, known)
    work.spend(_ENTRY_COST * len(known) ** 3)
    if (determinant := sympy.cancel(block.det(method="berkowitz"))) == 0:
        raise NoRuleError
    gains = _tidy(cross * block.adjugate() / determinant, work)
    for row, index in enumerate(others):
        images[index] += sum(gains[row, i] * space.variables[j] for i, j in enumerate(known))
    residual = _tidy(matrix.extract(others, others) - gains * cross.T, work)
    return images, Space.of([space.variables[index] for index in others], residual)


def without_dependence(expr: Expr, space: Space, work: DerivationState) -> tuple[Expr, Space]:
    """Write a variable that the others fix, such as v at ρ = 1, in terms of them."""
    rows = [list(row) for row in space.covariance]
    for index, variable in enumerate(space.variables):
        pivot = rows[index][index] = _cancelled(rows[index][index])
        if pivot == 0:
            images, _ = given(space.part(range(index + 1)), range(index), work)
            rest = space.part([i for i in range(len(space)) if i != index])
            return expr.xreplace({variable: images[index] - variable}), rest
        for row in rows[index + 1 :]:
            if row[index] != 0:
                work.spend(
                    len(row) * (1 if pivot.is_Rational and row[index].is_Rational else _ENTRY_COST)
                )
                row[:] = [x - row[index] * y / pivot for x, y in zip(row, rows[index], strict=True)]
    raise NoRuleError


def along(
    expr: Expr, space: Space, form: Linear, free: Sequence[int], work: DerivationState
) -> tuple[Expr, Space, int]:
    """Make slopes · x a variable in place of one of the `free` ones, whose index is returned."""
    candidates = [index for index in free if form.slopes[index] != 0]
    index = min(candidates, key=lambda i: not form.slopes[i].is_number)
    slopes, images = form.slopes, list(space.variables)
    others = space.written(Linear(slopes, S.Zero)) - slopes[index] * images[index]
    images[index] = (images[index] - others) / slopes[index]
    change = sympy.eye(len(space))
    change[index, :] = [list(slopes)]
    covariance = _tidy(change * space.matrix * change.T, work)
    return substituted(expr, space, images, work), Space.of(space.variables, covariance), index


def in_fewer_variables(
    expr: Expr, space: Space, parts: Sequence[Expr], work: DerivationState
) -> tuple[Expr, Space]:
    """New variables, of which `parts` of `expr` use fewer, as f(x + y) uses one."""
    count, free = len(space.indices_in(sympy.Tuple(*parts))), list(range(len(space)))
    both = sympy.Tuple(expr, *parts)
    while forms := [f for f in space.forms(both[1:]) if any(f.slopes[i] != 0 for i in free)]:
        if len(space) - len(free) == count - 1:
            raise NoRuleError
        form = min(forms, key=lambda f: sum(slope != 0 for slope in f.slopes))
        if sum(slope != 0 for slope in form.slopes) == 1:
            free.remove(next(i for i in free if form.slopes[i] != 0))
        else:
            both, space, index = along(both, space, form, free, work)
            free.remove(index)
    if not count:
        raise NoRuleError
    return both[0], space
