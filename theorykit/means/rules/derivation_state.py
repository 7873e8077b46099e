"""What one derivation carries along: its budget, its steps and the signs that it assumes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import sympy
from sympy import Expr

from theorykit.display.steps import Step
from theorykit.errors import TheoryError
from theorykit.numerics.budget import Budget
from theorykit.numerics.evaluate import sign_of

# One unit is about one operation on a rational number, so the answer is the same on any machine.
BUDGET = 400_000
_CASE_COST = 5_000
_PROOF_COST = 100
SUPPOSE = "suppose that this holds"

Cases = list[tuple[Expr, sympy.Basic]]


class NoRuleError(Exception):
    """The rule does not apply, or does not lead to a closed form."""


class OverBudgetError(Exception):
    """The derivation has used up its work."""


class _UndecidedError(Exception):
    """The answer depends on the sign of a function of the parameters."""

    def __init__(self, factor: Expr) -> None:
        self.factor = factor


class DerivationState:
    """The state of one derivation. Steps are built only on demand: that costs more than it does."""

    def __init__(self) -> None:
        self._budget = Budget(BUDGET)
        self._steps: list[Callable[[], Step]] = []
        self._positive: list[Expr] = []

    def spend(self, units: int) -> None:
        if not self._budget.allows(units):
            raise OverBudgetError

    def renewed(self) -> DerivationState:
        """This, with a full budget again."""
        self._budget = Budget(BUDGET)
        return self

    def note(self, step: Callable[[], Step]) -> None:
        self._steps.append(step)

    def steps(self) -> tuple[Step, ...]:
        """The steps, without any that says nothing new."""
        steps: dict[object, Step] = {}
        for build in self._steps:
            # A term on its own may be harder to write than the sum was.
            with contextlib.suppress(NoRuleError, OverBudgetError):
                if (step := build()).left != step.right:
                    steps.setdefault((step.left, step.right), step)
        return tuple(steps.values())

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Leave the block, and forget its steps, if a rule in it does not apply."""
        kept = len(self._steps)
        try:
            yield
        except NoRuleError:
            del self._steps[kept:]

    @contextlib.contextmanager
    def assuming(self, *positive: Expr) -> Iterator[None]:
        before = self._positive
        self._positive = [*before, *positive]
        try:
            yield
        finally:
            self._positive = before

    def assume(self, positive: Expr) -> None:
        """Add to what is assumed, until the innermost `assuming` block ends."""
        self._positive.append(positive)

    def known_sign(self, factor: Expr) -> int | None:
        """The sign of `factor` wherever it is not 0, or None if the parameters decide it."""
        if not factor.free_symbols:
            try:
                return sign_of(factor)
            except (TheoryError, TypeError) as error:
                raise NoRuleError from error
        if factor in self._positive or _is_sum_of_squares(factor) or factor.is_nonnegative:
            return 1
        if -factor in self._positive or factor.is_nonpositive:
            return -1
        if factor.is_Pow and factor.exp.is_Integer:
            return self.known_sign(factor.base) if factor.exp.p % 2 else 1
        if factor.is_Pow and factor.exp.is_Rational:
            return 1  # A root that is real at all.
        if factor.has(sympy.I):
            return None
        if factor.is_Add:
            return self._shared_sign(factor.args) or self._sign_for_correlations(factor)
        signs = [self.known_sign(part) for part in factor.args] if factor.is_Mul else [None]
        return None if None in signs else math.prod(filter(None, signs))

    def _shared_sign(self, terms: Sequence[Expr]) -> int | None:
        if not self._positive:
            return None
        signs = {self.known_sign(term) for term in terms if term != 0}
        return signs.pop() if len(signs) == 1 else None

    def _sign_for_correlations(self, factor: Expr) -> int | None:
        """For ρ in [−1, 1], by the coefficients in t ≥ 0 after putting ρ = (1 − t)/(1 + t)."""
        for rho in sympy.ordered(factor.free_symbols):
            is_bounded = 1 - rho in self._positive and 1 + rho in self._positive
            if is_bounded and factor.is_polynomial(rho):
                self.spend(_PROOF_COST * len(factor.args))
                polynomial, top, bottom = (sympy.Poly(p, rho) for p in (factor, 1 - rho, 1 + rho))
                return self._shared_sign(polynomial.transform(top, bottom).coeffs())
        return None

    def sign(self, expr: Expr) -> int:
        """The sign of `expr`. Where the parameters decide it, `by_cases` tries both."""
        if known := self.known_sign(expr):
            return known
        product = 1
        for factor in sympy.Mul.make_args(sympy.factor(expr) if expr.free_symbols else expr):
            base, power = factor.args if factor.is_Pow and factor.exp.is_Integer else (factor, 1)
            if power % 2:
                if (known := self.known_sign(base)) is None:
                    raise _UndecidedError(base)
                product *= known
        return product

    def by_cases(self, derive: Callable[[], Expr]) -> Expr:
        """`derive()` under each choice of the signs that it asks for, as one formula."""
        cases = self._cases(derive)
        return cases[0][0] if len(cases) == 1 else sympy.Piecewise(*cases)

    def _cases(self, derive: Callable[[], Expr]) -> Cases:
        kept = len(self._steps)
        try:
            return [(derive(), sympy.true)]
        except _UndecidedError as undecided:
            factor = undecided.factor
        del self._steps[kept:]
        self.spend(_CASE_COST)
        above, below = (self._cases_if(side, derive) for side in (factor, -factor))
        if above == below:
            return above
        if factor.is_Symbol and len(above) == 1:
            ((value, always),) = above
            if [(value.xreplace({factor: -factor}), always)] == below:
                return [(value.xreplace({factor: abs(factor)}), always)]
        # Means are continuous in a threshold, so the boundary may go with either side.
        is_singular = any(value.has(sympy.log(factor)) for value, _ in above)
        holds = (sympy.Gt if is_singular else sympy.Ge)(_comparable(factor), 0)
        return [(value, condition & holds) for value, condition in above] + below

    def _cases_if(self, positive: Expr, derive: Callable[[], Expr]) -> Cases:
        self.note(lambda: Step(SUPPOSE, sympy.Gt(positive, 0, evaluate=False)))
        with self.assuming(positive):
            return self._cases(derive)


def _is_sum_of_squares(expr: Expr) -> bool:
    """A short cut for 1 + 2a² and its like, over which SymPy's own reasoning is slow."""
    if expr.is_Add or expr.is_Mul:
        return all(map(_is_sum_of_squares, expr.args))
    if expr.is_Pow:
        return bool(expr.base.is_Symbol and expr.base.is_real and expr.exp.is_even)
    return bool(expr.is_Atom and expr.is_positive)


def _comparable(factor: Expr) -> Expr:
    """`factor` made real outside the case in which it arose, since SymPy compares it there too."""
    sizes = {f: sympy.log(abs(f.args[0])) for f in factor.atoms(sympy.log)}
    sizes |= {f: abs(f.base) ** f.exp for f in factor.atoms(sympy.Pow) if not f.exp.is_Integer}
    return factor.xreplace({f: size for f, size in sizes.items() if f.free_symbols})


class Conditions:
    """What must be positive for an integral to be finite."""

    def __init__(self, work: DerivationState) -> None:
        self._work = work
        self._positive: list[Expr] = []

    def require_positive(self, *exprs: Expr) -> None:
        for expr in exprs:
            if (sign := self._work.known_sign(expr)) in (0, -1):
                raise NoRuleError
            if not sign and not any((expr - other).is_nonnegative for other in self._positive):
                self._positive.append(expr)

    def guarded(self, value: Expr, *, is_positive: Callable[[], bool] = bool) -> Expr:
        """`value` where the conditions hold. Elsewhere a positive integrand gives ∞, others NaN."""
        if not self._positive:
            return value
        condition = sympy.And(*(expr > 0 for expr in self._positive))
        return sympy.Piecewise((value, condition), (sympy.oo if is_positive() else sympy.nan, True))
