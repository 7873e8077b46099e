"""The symmetry x → −x of a centred law: only the even part of a function counts.

That part can be elementary when the function is not. Sigmoid has even part 1/2, and SoftPlus
has odd part z/2.
"""

from __future__ import annotations

import sympy
from sympy import Expr, S

from theorykit.means.rules.derivation_state import NoRuleError
from theorykit.means.rules.mirror import elementary_mirror_sum
from theorykit.means.rules.problem import MeanProblem
from theorykit.means.rules.regions import Slab, Splitter, indicator
from theorykit.means.rules.terms import hard_parts
from theorykit.means.rules.termwise import by_terms


def by_parity(problem: MeanProblem) -> Expr:
    if problem.space.parity(problem.expr) != -1:
        raise NoRuleError
    require_finite(problem)
    return problem.equals("an odd function", S.Zero)


def by_even_part(problem: MeanProblem) -> Expr:
    expr, space, work = problem.expr, problem.space, problem.work
    # An even sum may still cancel, as tanh² + sech² does.
    if (space.parity(expr) == 1 and not expr.is_Add) or not hard_parts(expr, space):
        raise NoRuleError

    def even_part() -> Expr:
        splitter = Splitter(space, work)
        pieces = splitter.pieces(expr)
        mirrored = [(frozenset(Slab(s.slopes, -s.high, -s.low) for s in r), f) for r, f in pieces]
        return sympy.Add(
            *(
                elementary_mirror_sum(here, there, space, work) * indicator(region, space) / 2
                for region, (here, there) in splitter.joint([pieces, mirrored])
            )
        )

    even = work.by_cases(even_part)
    require_finite(problem)
    reduced = problem.becomes("only the even part counts", even)
    return by_terms(reduced) if space.degree(even) else even


def by_recentring(problem: MeanProblem) -> Expr:
    """Mirror in the point where the hard parts' arguments vanish: Nishimori's identities."""
    expr, space = problem.expr, problem.space
    forms = [form for part in hard_parts(expr, space) for form in space.forms(part)]
    if len(space) > 1 or not forms or any(0 in (form.offset, form.lead) for form in forms):
        raise NoRuleError
    (z,), ((variance,),) = space.variables, space.covariance
    centre, *others = {sympy.expand(-form.offset / form.lead) for form in forms}
    # Poles off the real line cancel only if the tilt has the period of the function there.
    if others or not any((2 * centre / (variance * form.lead)).is_Integer for form in forms):
        raise NoRuleError
    moved = space.with_forms(expr, lambda f: sympy.expand(space.written(f) + f.lead * centre))
    tilt = sympy.exp(-centre * z / variance - centre**2 / (2 * variance))
    return by_even_part(problem.becomes("moving the origin tilts the density", moved * tilt))


def require_finite(problem: MeanProblem) -> None:
    """Symmetry would also give a value to an integral that diverges at some parameters."""
    expr, space = problem.expr, problem.space
    symbols = sympy.Tuple(expr, *(x for row in space.covariance for x in row)).free_symbols
    if symbols.difference(space.variables) and not problem.is_tame(expr):
        raise NoRuleError
