"""The kinks and smooth pieces of a function with parameters, and whether it is convex."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import sympy
from sympy import Expr, S, oo

from theorykit.caching import cached
from theorykit.errors import ConvergenceError, InputError, UnresolvedZeroError
from theorykit.formulas import structure
from theorykit.formulas.calculus import choose_branches, switching_gaps
from theorykit.formulas.floats import exact_value
from theorykit.formulas.functions import SWITCHES, record_of
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.formulas.proximal import Case, ConvexPiece, OfPiece, T
from theorykit.formulas.structure import X
from theorykit.numerics.budget import within_budget
from theorykit.numerics.evaluate import approximate, sign_of
from theorykit.numerics.precision import Approximation, context
from theorykit.numerics.quadrature.pieces import analysis_context
from theorykit.numerics.quadrature.ranges import Range, Ranges, constant, middle
from theorykit.numerics.quadrature.resolution import is_resolved
from theorykit.numerics.quadrature.zeros import zeros

MOST_CASES = 64
_PROVED_STRETCHES, _MOST_STRETCHES = 200, 1_500
_NOT_FINITE = (oo, -oo, sympy.zoo, sympy.nan)


class _NotConvexError(InputError):
    """The function is not convex. The message holds only the reason."""


class _UnknownSignError(Exception):
    """The pieces depend on the sign of `factor`, and on whether it is 0 if `zero_matters`."""

    def __init__(self, factor: Expr, zero_matters: bool) -> None:
        self.factor, self.zero_matters = factor, zero_matters


@cached(512)
def convex_cases(function: Expr, variable: sympy.Symbol) -> tuple[Case, ...]:
    """The pieces of a convex function, with a case for each order that its kinks can have.

    Without parameters there is one case. InputError is raised if no values make it convex.
    """
    f = function.xreplace({variable: T})
    if any(T in part.free_symbols for part in f.atoms(Expr) if _is_opaque(part)):
        raise InputError(
            "The function in a prox cannot hold a mean or a staircase in its variable."
        )
    found: list[tuple[dict[Expr, sympy.Basic], Case]] = []
    pending: list[tuple[dict[Expr, int], dict[Expr, sympy.Basic]]] = [({}, {})]
    reasons = []
    while pending:
        signs, conditions = pending.pop()
        try:
            found.append((conditions, _Analysis(signs).case(f)))
        except _NotConvexError as error:
            reasons.append(str(error))
        except _UnknownSignError as undecided:
            g = undecided.factor
            ways = {0: sympy.Eq(g, 0), -1: g < 0, 1: g > 0}
            ways = ways if undecided.zero_matters else {-1: g < 0, 1: g >= 0}
            pending += [(signs | {g: s}, conditions | {s * g: c}) for s, c in ways.items()]
        if len(found) + len(reasons) + len(pending) > MOST_CASES:
            raise InputError("The kinks in a prox can lie in too many orders. Give some values.")
    if not found:
        raise InputError(
            f"{_shown(f)} is not convex: {reasons[0]}. A prox needs a convex function, since "
            "otherwise its minimiser need not be unique."
        )
    tests = [sympy.And(*conditions.values()) for conditions, _ in found]
    extra = tuple(found[0][0]) if len(found) == 1 else ()
    tests[-1] = sympy.true if extra or not reasons else tests[-1]
    back = {T: variable}
    return tuple(
        Case(
            test,
            tuple(piece._replace(formula=piece.formula.xreplace(back)) for piece in case.pieces),
            case.slopes,
            (*case.requirements, *extra),
        )
        for test, (_, case) in zip(tests, found, strict=True)
    )


def _is_opaque(part: sympy.Basic) -> bool:
    is_mean = hasattr(part, "approximate") or hasattr(part, "integrand")
    return is_mean or isinstance(part, sympy.floor | sympy.ceiling | sympy.DiracDelta)


def _shown(expr: Expr) -> str:
    return structure.shown(expr.xreplace({T: sympy.Symbol("t", real=True)}))


class _Analysis:
    """Finds the pieces of f in one case, in which certain factors have the given `signs`."""

    def __init__(self, signs: Mapping[Expr, int]) -> None:
        self.signs = signs
        self.requirements: list[Expr] = []

    def case(self, f: Expr) -> Case:
        pieces = _joined(self._pieces(ConvexPiece(f, -oo, oo), frozenset()))
        inside = [k for k, piece in enumerate(pieces) if not piece.formula.has(*_NOT_FINITE)]
        if not inside or inside[-1] - inside[0] >= len(inside) or -oo in (p[0] for p in pieces):
            raise _NotConvexError("the points where it is finite do not form an interval")
        kept = pieces[inside[0] : inside[-1] + 1]
        slopes = [_at_ends(sympy.powsimp(piece.formula.diff(T)), piece) for piece in kept]
        for k, side in ((inside[0] - 1, 0), (inside[-1] + 1, -1)):
            is_undefined = 0 <= k < len(pieces) and pieces[k].formula is not oo
            if is_undefined and not slopes[side][side].is_infinite:
                raise _NotConvexError(
                    "it has no real value on part of the line. Use abs(t), or say that it is "
                    "infinite there, as in where(t >= 0, f, oo)"
                )
        for k, (left, right) in enumerate(itertools.pairwise(kept)):
            jump = _at_ends(right.formula, right)[0] - _at_ends(left.formula, left)[1]
            self._require(-(sympy.expand(jump) ** 2), f"it jumps at {left.high}")
            self._require(slopes[k + 1][0] - slopes[k][1], f"its slope drops at {left.high}")
        for piece in kept:
            self._require(_bending(piece), "its second derivative is negative in places")
        return Case(sympy.true, tuple(kept), tuple(slopes), tuple(dict.fromkeys(self.requirements)))

    def _require(self, value: Expr, reason: str) -> None:
        if value.has(*_NOT_FINITE):
            raise _NotConvexError(reason)
        try:
            if self.sign(value) < 0:
                raise _NotConvexError(reason)
        except _UnknownSignError:
            self.requirements.append(sympy.factor(value).as_content_primitive()[1])

    def sign(self, expr: Expr, *, zero_matters: bool = False) -> int:
        """The sign of a formula in the parameters."""
        if expr.is_infinite:
            return 1 if expr is oo else -1
        if not expr.free_symbols:
            with contextlib.suppress(UnresolvedZeroError):
                return sign_of(expr)
            return 0
        product = 1
        for factor in sympy.Mul.make_args(sympy.factor(expr)):
            base, power = factor.args if factor.is_Pow and factor.exp.is_Integer else (factor, 1)
            if not base.free_symbols:
                sign = self.sign(base)
            elif base in self.signs:
                sign = self.signs[base]
            elif base.is_positive or base.is_negative:
                sign = 1 if base.is_positive else -1
            elif not zero_matters and (power % 2 == 0 or base.is_nonnegative or base.is_Pow):
                sign = 1
            else:
                raise _UnknownSignError(base, zero_matters)
            product *= sign ** abs(int(power))
        return product

    def _pieces(self, piece: ConvexPiece, passed: frozenset[Expr]) -> Iterator[ConvexPiece]:
        """Cut at the innermost switch or singular point, and go on in each part."""
        f = piece.formula
        node = _innermost_obstacle(f, passed)
        if node is None:
            yield piece
            return
        is_switch = isinstance(node, SWITCHES)
        gaps = switching_gaps(node) if is_switch else structure.singular_arguments(node)
        gap = next(g for g in gaps if T in g.free_symbols or len(gaps) == 1 or g is gaps[-1])
        for low, high, sign in self._stretches(gap, piece.low, piece.high):
            if is_switch:
                branch = choose_branches(node, {gap: S(sign)}.get)
                formula = f.xreplace({node: branch})
            else:
                needs_a_sign = isinstance(node, sympy.log) or (
                    node.is_Pow and not node.exp.is_integer
                )
                formula = sympy.nan if sign < 0 and needs_a_sign else f
            yield from self._pieces(ConvexPiece(formula, low, high), passed | {node})

    def _stretches(self, gap: Expr, low: Expr, high: Expr) -> Iterator[tuple[Expr, Expr, int]]:
        """The intervals between the zeros of `gap`, with its sign on each."""
        if solved := self._inverted(gap):
            yield from ((a, b, solved[0] * s) for a, b, s in self._stretches(solved[1], low, high))
            return
        ends, found = [low, high], self._zeros(gap, low, high)
        for zero in found:
            above = [self._order(zero, end) for end in ends]
            if above[0] > 0 > above[-1] and all(above):
                ends.insert(above.index(-1), zero)
        for start, stop in itertools.pairwise(ends):
            if structure.degree(gap, (T,)) <= 2:
                signs = (self.sign(c, zero_matters=True) for c in _coefficients(gap))
                turns = sum(self._order(zero, start) > 0 for zero in found)
                yield start, stop, next(filter(None, signs), 0) * (-1) ** turns
            else:
                yield start, stop, self.sign(gap.xreplace({T: _between(start, stop)}))

    def _order(self, point: Expr, other: Expr) -> int:
        return self.sign(-other if other.is_infinite else point - other)

    def _inverted(self, gap: Expr) -> tuple[int, Expr] | None:
        """Simplify a gap c F(u) − b with an increasing F.

        Returns (s, g), where s = ±1 and s·g has the sign of the gap.
        """
        if gap.is_positive or record_of(gap).zeros == "nowhere":
            return (1, S.One) if gap != 1 else None
        rest, term = gap.as_independent(T, as_Add=True)
        factor, call = term.as_independent(T, as_Add=False)
        if not (inverse := record_of(call).inverse):
            return None
        if not (sign := self.sign(factor, zero_matters=True)):
            return 1, rest
        level = -rest / factor
        if self.sign(level - inverse.low, zero_matters=True) <= 0:
            return sign, S.One
        if self.sign(level - inverse.high, zero_matters=True) >= 0:
            return -sign, S.One
        return sign, call.args[0] - inverse.function(level)

    def _zeros(self, gap: Expr, low: Expr, high: Expr) -> list[Expr]:
        if solved := self._inverted(gap):
            return self._zeros(solved[1], low, high)
        if structure.degree(gap, (T,)) <= 2:
            a, b, c = _coefficients(gap)
            if not self.sign(a, zero_matters=True):
                return [sympy.expand(-c / b)] if self.sign(b, zero_matters=True) else []
            if self.sign(square := sympy.factor(b**2 - 4 * a * c)) < 0:
                return []
            return [sympy.expand((side * sympy.sqrt(square) - b) / (2 * a)) for side in (-1, 1)]
        if gap.is_Mul or gap.is_Pow:
            factors = gap.args if gap.is_Mul else gap.args[:1]
            return [zero for g in factors if g.has(T) for zero in self._zeros(g, low, high)]
        if (form := structure.normal_form(gap)) != gap:
            return self._zeros(form, low, high)
        if sympy.Tuple(gap, low, high).free_symbols - {T}:
            raise InputError(
                f"The function in a prox has a kink or a pole where {_shown(gap)} is 0, and that "
                "cannot be solved for t. Type numbers in place of its parameters."
            )
        gap = gap.xreplace({T: X})
        ctx = analysis_context(gap)
        return zeros(gap, _stretch(low, high, structure.far_bits(gap), ctx), ctx)


def _innermost_obstacle(expr: sympy.Basic, passed: frozenset[Expr]) -> Expr | None:
    if T not in expr.free_symbols:
        return None
    # Examine the conditions first, since each formula is valid only under its condition.
    inner = [c for _, c in expr.args] if isinstance(expr, sympy.Piecewise) else []
    for part in (*inner, *expr.args):
        if (found := _innermost_obstacle(part, passed)) is not None:
            return found
    is_singular = expr not in passed and any(g.has(T) for g in structure.singular_arguments(expr))
    return expr if isinstance(expr, SWITCHES) or is_singular else None


def _coefficients(quadratic: Expr) -> list[Expr]:
    return [quadratic.diff(T, k).xreplace({T: S.Zero}) / math.factorial(k) for k in (2, 1, 0)]


def _joined(pieces: Iterable[ConvexPiece]) -> list[ConvexPiece]:
    """Merge neighbouring pieces that have the same polynomial."""
    joined: list[ConvexPiece] = []
    for piece in pieces:
        if joined and piece.formula == joined[-1].formula and piece.formula.is_polynomial(T):
            piece = piece._replace(low=joined.pop().low)
        joined.append(piece)
    return joined


def _between(low: Expr, high: Expr) -> Expr:
    if low.is_infinite or high.is_infinite:
        return high - 1 if high is not oo else low + 1 if low is not -oo else sympy.Rational(3, 7)
    return (low + high) / 2


def _stretch(low: Expr, high: Expr, bits: int, ctx: Context) -> Range:
    far = ctx.ldexp(1, bits)
    return Range(max(constant(low, ctx).value, -far), min(constant(high, ctx).value, far))


def _at_ends(expr: Expr, piece: ConvexPiece) -> tuple[Expr, Expr]:
    """The limits of a convex function or its slope at the finite ends, from inside the piece."""

    def at(end: Expr, direction: str) -> Expr:
        if end.is_infinite:
            return end
        value = expr.xreplace({T: end})
        if value.has(sympy.nan):
            value = within_budget(lambda: sympy.limit(expr, T, end, direction))
            if value is None or value.has(sympy.Limit):
                raise ConvergenceError(f"The limit of {_shown(expr)} at {end} was not found.")
        return (-oo if direction == "+" else oo) if value.has(*_NOT_FINITE) else value

    return at(piece.low, "+"), at(piece.high, "-")


def _bending(piece: ConvexPiece) -> Expr:
    """A formula in the parameters that is negative exactly if f″ < 0 somewhere on the piece."""
    curvature = piece.formula.diff(T, 2)
    if structure.degree(piece.formula, (T,)) <= 2:
        return curvature
    if not sympy.Tuple(*piece).free_symbols - {T}:
        return S.One if _is_convex(piece) else S.NegativeOne
    if (weights := _weights(piece)) is not None:
        if len(doubtful := [c for c in weights if not c.is_nonnegative]) == len(weights) == 1:
            return weights[0]
        if not doubtful:
            return S.One
    template, values = structure.lifted(sympy.Tuple(*piece, *weights or ()), (T,))
    test = ConvexityTest.of(ConvexPiece(*template[:3]), len(values))
    return test(sympy.Min(*weights) if weights else S.NegativeOne, *values)


def _weights(piece: ConvexPiece) -> list[Expr] | None:
    """Numbers c_k such that f = Σ c_k g_k, where each g_k is convex for all parameters."""
    factor, rest = piece.formula.as_independent(T, as_Add=False)
    weights = []
    for term in sympy.Add.make_args(rest):
        weight, shape = term.as_independent(T, as_Add=False)
        if structure.degree(shape, (T,)) <= 1:
            continue
        if (own := _plain_weight(piece._replace(formula=shape))) is None:
            lines = structure.linear_parts(shape, (T,))
            (line, (slope,)), *_ = lines.items()
            ratios = {x: sympy.cancel(a / slope) for x, (a,) in lines.items()}
            outer = shape.xreplace(
                {x: r * T + sympy.expand(x - r * line) for x, r in ratios.items()}
            )
            if outer.free_symbols != {T}:
                return None
            for own in (S.One, S.NegativeOne, None):
                with contextlib.suppress(InputError):
                    if own is None or convex_cases(own * outer, T):
                        break
        if own is None:
            return None
        weights.append(factor * weight * own)
    return weights


def _plain_weight(piece: ConvexPiece) -> Expr | None:
    """A constant with the sign of f″ on the whole piece, if algebra shows one."""
    step = sympy.Dummy(positive=True)
    places = [T, piece.low + step, piece.high - step]
    curvature = structure.bounded_form(structure.bounded_form(piece.formula.diff(T)).diff(T))
    for form in (curvature, within_budget(lambda: sympy.factor(curvature))):
        if form is not None:
            weight, rest = form.as_independent(T, as_Add=False)
            for there in (rest.xreplace({T: t}) for t in places if not t.is_infinite):
                if there.is_nonnegative or there.is_nonpositive:
                    return weight if there.is_nonnegative else -weight
    return None


@cached(1024)
def _is_convex(piece: ConvexPiece) -> bool:
    """For a piece without parameters: by algebra, or else by interval arithmetic.

    Far from 0, and where f″ cancels too much for intervals, its sign is only sampled.
    """
    if (weight := _plain_weight(piece)) is not None:
        return sign_of(weight) >= 0
    curvature = structure.normal_form(piece.formula.diff(T, 2).xreplace({T: X}))
    ctx, near = context(128), 2 + structure.detail_bits(curvature)
    low, high = _stretch(piece.low, piece.high, structure.far_bits(curvature), ctx)
    samples = (side * ctx.mpf(1.3) ** k for k in range(-20, 130) for side in (1, -1))
    for x in (x for x in samples if low < x < high):
        value, error = approximate(curvature, ctx, {X: Approximation(x, ctx.zero)})
        if value.imag or value < -2 * error:
            return False
    pending = [_stretch(piece.low, piece.high, near, ctx)]
    for count in range(_MOST_STRETCHES):
        stretch = pending.pop(0)
        if Ranges.at(stretch.typical.low, ctx)(curvature).sign < 0:
            return False
        is_short = count > _PROVED_STRETCHES and 16 * stretch.width < max(stretch.smallest, 1)
        ranges = Ranges(stretch, ctx, depth=1)
        # Where f″ only touches 0, no interval around that point ever shows its sign.
        is_point = stretch.width < 2.0 ** (-24 - near)
        if not (
            is_point or ranges(curvature).low >= 0 or (is_short and is_resolved(curvature, ranges))
        ):
            cut = middle(stretch, ctx)
            pending += [Range(stretch.low, cut), Range(cut, stretch.high)]
        if not pending:
            return True
    raise ConvergenceError(
        f"Whether {_shown(piece.formula)} is convex could not be decided. Write it more simply."
    )


class ConvexityTest(OfPiece):
    """1 if the piece is convex at the values of its parameters, and else −1.

    The arguments are a test value and then the parameters. If the test value is not negative, the
    piece is already known to be convex.
    """

    @classmethod
    def eval(cls, enough: Expr, *values: Expr) -> Expr | None:
        if enough.is_nonnegative:
            return S.One
        if any(value.free_symbols for value in values):
            return None
        return S(1 if _is_convex(ConvexPiece(*(cls.filled(x, values) for x in cls.piece))) else -1)

    def singular_arguments(self) -> tuple[Expr, ...]:
        return ()

    def fdiff(self, argindex: int = 1) -> Expr:
        return S.Zero

    def compute(self, ctx: Context, *arguments: Number) -> Number:
        return ctx.mpf(1 if arguments[0] >= 0 else self.func(*map(exact_value, arguments)))

    def compute_array(self, *arguments: Array) -> Array | float:
        def at(*point: float) -> float:
            is_finite = np.isfinite(point).all()
            return float(self.func(*map(sympy.Rational, point))) if is_finite else np.nan

        return 1.0 if np.all(arguments[0] >= 0) else np.vectorize(at, otypes=[float])(*arguments)
