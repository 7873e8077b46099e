"""The proximal map: the t that minimises f(t) + (t − w)²/(2V), for a convex f.

Where f is smooth, that t solves t + V f′(t) = w. A whole interval of w is mapped to each kink of f.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, SupportsIndex

import numpy as np
import sympy
from sympy import Expr, S, oo
from sympy.printing.printer import Printer

from theorykit.errors import ConvergenceError, InputError
from theorykit.formulas import structure
from theorykit.formulas.mpmath_form import to_mpmath
from theorykit.formulas.number_types import Array, Context, Number
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.special import RealFunction
from theorykit.formulas.symbols import symbol

# The variable of every f. No formula can spell its name.
T = sympy.Symbol("#t", real=True)
_GUARD_BITS, _DOUBLINGS = 32, 6
_FREE_STEPS, _MOST_STEPS = 6, 2_000
_HUGE = 1e300
_Floats = Array | float


class ConvexPiece(NamedTuple):
    """f equals the analytic `formula` between `low` and `high`, which may be infinite."""

    formula: Expr
    low: Expr
    high: Expr


class Case(NamedTuple):
    """Where the parameters meet `condition`, f has these pieces, from left to right.

    `slopes` holds f′ at the two ends of each piece. Outside the pieces f is +∞. It is convex if
    none of the `requirements` is negative.
    """

    condition: sympy.Basic
    pieces: tuple[ConvexPiece, ...]
    slopes: tuple[tuple[Expr, Expr], ...]
    requirements: tuple[Expr, ...]


class nonnegative(RealFunction):
    """Equals its first argument, and raises an error if any argument is given a negative value.

    A prox whose closed form is written with symbols thereby still refuses V < 0 and a concave f.
    """

    is_nonnegative = True

    @classmethod
    def eval(cls, value: Expr, *others: Expr) -> Expr | None:
        if any(x.is_extended_negative for x in (value, *others)):
            raise InputError(
                "prox(f, t, V, w) needs a convex f and a V that is not negative, and these values "
                "break that. Choose other values, or take a limit at 0 with dir='+'."
            )
        if (left := [x for x in others if not x.is_nonnegative]) != list(others):
            return cls(value, *left)
        return value if not others and (value.is_extended_nonnegative or value is S.NaN) else None

    def _eval_is_positive(self) -> bool | None:
        return self.args[0].is_positive

    def singular_arguments(self) -> tuple[Expr, ...]:
        return self.args

    def proof_form(self) -> Expr:
        """The value plus 0·√x for each argument x, so that a proof fails if x may be negative."""
        roots = (sympy.Mul(S.Zero, sympy.sqrt(x), evaluate=False) for x in self.args)
        return sympy.Add(self.args[0], *roots, evaluate=False)

    def fdiff(self, argindex: int = 1) -> Expr:
        return S.One if argindex == 1 else S.Zero

    def _eval_simplify(self, **options: object) -> Expr:
        return self.args[0].simplify(**options)

    def compute(self, ctx: Context, *arguments: Number) -> Number:
        return arguments[0] if min(arguments) >= 0 else ctx.nan

    def compute_array(self, *arguments: Array) -> Array:
        return np.where(functools.reduce(np.minimum, arguments) >= 0, arguments[0], np.nan)

    def _sympystr(self, printer: Printer) -> str:
        text = printer._print(self.args[0])
        return text if self.args[0].is_Symbol or self.args[0].is_Integer else f"({text})"

    _pythoncode = _numpycode = _mpmathcode = _sympystr

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        text = printer._print(self.args[0])
        text = text if self.args[0].is_Symbol else rf"\left({text}\right)"
        return f"{{{text}}}^{{{exp}}}" if exp else text

    def _pretty(self, printer: Printer) -> object:
        return printer._print(sympy.Symbol(str(self)))


class curvature_of(nonnegative):
    """Marks f″ of a convex f as not negative, which SymPy may not see. It equals its argument."""

    @classmethod
    def eval(cls, value: Expr, *others: Expr) -> Expr | None:
        return value if value.is_nonnegative or not value.free_symbols else None

    def singular_arguments(self) -> tuple[Expr, ...]:
        return ()

    def proof_form(self) -> Expr:
        return self.args[0]

    def compute(self, ctx: Context, *arguments: Number) -> Number:
        return arguments[0]

    def compute_array(self, *arguments: Array) -> Array:
        return arguments[0]


_families: weakref.WeakValueDictionary[object, type[OfPiece]] = weakref.WeakValueDictionary()


class OfPiece(RealFunction):
    """A family of SymPy functions with one class for each `piece`.

    The last arguments are the values of the piece's `slots` (placeholders for the parameters of f).
    Code that walks through an expression therefore never sees f, while its parameters are
    substituted and differentiated as usual.
    """

    family: ClassVar[type[OfPiece]]
    piece: ClassVar[ConvexPiece]
    slots: ClassVar[tuple[sympy.Symbol, ...]]

    @classmethod
    def of(cls, piece: ConvexPiece, count: int) -> type[OfPiece]:
        """The function for a piece that is written in T and the first `count` slots."""
        if (found := _families.get((cls, piece))) is None:
            members = {"family": cls, "piece": piece, "slots": structure.slots(count)}
            found = _families[cls, piece] = type(f"{cls.__name__}{tuple(piece)}", (cls,), members)
        return found

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return _rebuilt, (self.family, self.piece, len(self.slots), self.args)

    @classmethod
    def filled(cls, expr: Expr, values: tuple[Expr, ...], t: Expr = T) -> Expr:
        """A formula in T and the slots, at these values."""
        return expr.xreplace({T: t, **dict(zip(cls.slots, values, strict=True))})


def _rebuilt(
    family: type[OfPiece], piece: ConvexPiece, count: int, arguments: tuple[Expr, ...]
) -> Expr:
    return family.of(piece, count)(*arguments)


class SmoothProx(OfPiece):
    """The t in the piece with t + V f′(t) = w. Its arguments are w, V and the parameters of f.

    If the equation has no solution in the piece, the value is the nearer end of the piece.
    """

    @classmethod
    def slopes(cls) -> tuple[Expr, Expr]:
        """f′ and f″, in forms that do not overflow."""
        if "_slopes" not in cls.__dict__:
            slope = structure.bounded_form(sympy.powsimp(cls.piece.formula.diff(T)))
            cls._slopes = slope, structure.bounded_form(slope.diff(T))
        return cls._slopes

    @classmethod
    def eval(cls, w: Expr, V: Expr, *values: Expr) -> Expr | None:
        ends = [cls.filled(end, values) for end in cls.piece[1:] if not end.is_infinite]
        if V.is_zero and not ends:
            return w
        for t in ends or [S.Zero] * w.is_number:
            if sympy.expand(t + V * cls.filled(cls.slopes()[0], values, t) - w) == 0:
                return t
        return None

    def at_the_root(self, expr: Expr) -> Expr:
        """`expr`, a formula in T and the slots, with this prox substituted for T."""
        return self.filled(expr, self.args[2:], self)

    def singular_arguments(self) -> tuple[Expr, ...]:
        w, V, *values = self.args
        slope = self.slopes()[0]
        singular = [g for x in slope.atoms(Expr) for g in structure.singular_arguments(x)]
        ends = (end for end in self.piece[1:] if not end.is_infinite)
        rough = (t for t in ends if not all(g.xreplace({T: t}).is_nonzero for g in singular))
        gaps = (w - self.filled(t + V * slope.xreplace({T: t}), tuple(values)) for t in rough)
        return tuple(gap for gap in gaps if not gap.has(sympy.zoo, oo, -oo))

    def fdiff(self, argindex: int = 1) -> Expr:
        V, (slope, curvature) = self.args[1], self.slopes()
        if argindex <= 2:
            push = S.One if argindex == 1 else -self.at_the_root(slope)
        else:
            push = -V * self.at_the_root(
                structure.bounded_form(slope.diff(self.slots[argindex - 3]))
            )
        return push / (1 + V * curvature_of(self.at_the_root(curvature)))

    @classmethod
    def _array_forms(cls) -> tuple[NumpyForm, ...]:
        if "_forms" not in cls.__dict__:
            names = [x.name for x in cls.slots]
            cls._forms = (
                NumpyForm(sympy.Tuple(*cls.slopes()), [T.name, *names]),
                NumpyForm(sympy.Tuple(*cls.piece[1:]), names),
            )
        return cls._forms

    def compute_array(self, w: _Floats, V: _Floats, *values: _Floats) -> Array:
        slopes, ends = self._array_forms()
        w = np.where(V >= 0, w, np.nan)
        with np.errstate(all="ignore"):
            low, high = (np.clip(end, -_HUGE, _HUGE) for end in ends.raw(*values))
            return _solve(lambda t: slopes.raw(t, *values), V, w, w, (low, high), 2.0**-52)

    def compute(self, ctx: Context, w: Number, V: Number, *values: Number) -> Number:
        if V < 0 or any(x.imag for x in (w, V, *values)):
            raise InputError("A prox takes real arguments, and its V must not be negative.")
        start = float(self.compute_array(*map(np.float64, (w, V, *values))))
        t, earlier = ctx.mpf(start) if abs(start) < _HUGE else w, None
        # Cancellation in f′, or a root near 0, may lose digits. So the precision is raised until
        # two results agree.
        for doublings in range(_DOUBLINGS):
            with ctx.extraprec(_GUARD_BITS + (ctx.prec if doublings else 0) * (2**doublings - 1)):
                t = self._refined(ctx, t, w, V, values)
            if earlier is not None and abs(t - earlier) <= abs(t) * ctx.eps:
                return +t
            earlier = t
        return +t if abs(t) < abs(w) * ctx.eps**8 else ctx.nan

    def _refined(
        self, ctx: Context, t: Number, w: Number, V: Number, values: tuple[Number, ...]
    ) -> Number:
        forms = [to_mpmath(x, (T, *self.slots), ctx) for x in (*self.slopes(), *self.piece[1:])]

        def slopes(x: Array) -> list[Array]:
            with contextlib.suppress(ZeroDivisionError):
                return [np.array([f(x[0], *values)], dtype=object) for f in forms[:2]]
            return [np.array([ctx.nan])] * 2

        low, high = (end(t, *values) for end in forms[2:])
        V, w, t, low, high = (np.array([x], dtype=object) for x in (V, w, t, low, high))
        return _solve(slopes, V, w, t, (low, high), +ctx.eps)[0]

    def _shown(self) -> tuple[Expr, Expr]:
        """f, and a name for its variable that none of its parameters has."""
        taken = {free.name for free in self.free_symbols}
        t = symbol(next(n for n in ("t", *(f"t{k}" for k in range(len(taken)))) if n not in taken))
        f, low, high = (self.filled(x, self.args[2:], t) for x in self.piece)
        return sympy.Piecewise((f, (low <= t) & (t <= high)), (oo, True)), t

    def _sympystr(self, printer: Printer) -> str:
        return f"prox({', '.join(map(printer._print, (*self._shown(), *self.args[1::-1])))})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        f, t, V, w = map(printer._print, (*self._shown(), *self.args[1::-1]))
        power = f"^{{{exp}}}" if exp else ""
        return rf"\operatorname{{prox}}{power}\left({t} \mapsto {f};\ {V},\ {w}\right)"

    def _pretty(self, printer: Printer) -> object:
        return printer._print(sympy.Function("prox")(*self._shown(), *self.args[1::-1]))


def _solve(
    slopes: Callable[[Array], Sequence[Array]],
    V: _Floats,
    w: Array,
    t: Array,
    ends: tuple[Array, Array],
    eps: Number,
) -> Array:
    """Newton's method for t + V f′(t) = w, on arrays of floats or of mpmath numbers.

    The left side has a slope of at least 1, so a residual r at t puts the root between t − 2r and
    t. Bisection replaces any step that leaves this bracket or does not shrink fast enough.
    """
    low, high = ends
    for end, side in zip(ends, (-1, 1), strict=True):
        if np.any(side * end < _HUGE):
            is_past = side * (w - end - V * slopes(end)[0]) >= 0
            low, high = np.where(is_past, end, low), np.where(is_past, end, high)
    # f′ may have no value at an end of the piece, so the search starts inside.
    if not np.all(is_inside := (low < t) & (t < high)):
        margin = np.minimum(high - low, 1) / 2
        t = np.where(is_inside | (t != t), t, np.where(t <= low, low + margin, high - margin))
    last: _Floats = np.inf
    before = last
    noise = 4 * eps * abs(w)
    for count in range(_MOST_STEPS):
        slope, curvature = slopes(t)
        residual, steepness = t + V * slope - w, 1 + V * curvature
        step = residual / steepness
        size, moved, blur = abs(step), t - step, 4 * eps * abs(t)
        # A NaN residual ends the search at that point. A NaN step from ∞/∞ does not.
        is_done = (size <= blur + noise / steepness) & (steepness < np.inf) | (residual != residual)
        if count > _FREE_STEPS:
            is_done |= high - low <= blur + eps**16
        if is_done.all():
            t = np.where(size <= blur + noise, moved, np.where(residual != residual, residual, t))
            return np.minimum(np.maximum(t, ends[0]), ends[1])
        other = t - 2 * residual
        low, high = np.maximum(low, np.minimum(t, other)), np.minimum(high, np.maximum(t, other))
        is_safe = (low < moved) & (moved < high) & (2 * size <= before)
        if not (is_safe | is_done).all():
            moved = np.where(is_safe, moved, _middle(low, high))
        moved = np.where(is_done, t, moved)
        t, before, last = moved, last, abs(moved - t)
    raise ConvergenceError("The minimiser in a prox was not found. Simplify its function.")


def _middle(low: Array, high: Array) -> Array:
    """Halfway, or halfway in order of magnitude if the ends are far apart."""
    near, far = np.minimum(abs(low), abs(high)), np.maximum(abs(low), abs(high))
    crosses = (low < 0) & (high > 0)
    floor = np.where(crosses | (near == 0), np.minimum(far, 1) ** 3, near)
    size = floor**0.5 * far**0.5
    return np.where(far > 1024 * floor, np.where(high > -low, size, -size), low / 2 + high / 2)
