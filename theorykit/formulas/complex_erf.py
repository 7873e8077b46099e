"""The real and imaginary parts of erf(x + iy), which arise in means such as E step(z) sin(z).

SymPy would turn re(erf(x + iy)) into a sum of complex terms, whose value is real only by rounding.
"""

from __future__ import annotations

import sympy
from sympy import Expr, I, S
from sympy.printing.printer import Printer

from theorykit.formulas.number_types import Array, Context, Number
from theorykit.formulas.special import RealFunction

_GUARD_BITS = 20
_MOST_LOST_BITS = 30_000


class _ErfPart(RealFunction):
    nargs = 2
    _part = ""

    def singular_arguments(self) -> tuple[Expr, ...]:
        return ()

    def _derivative(self) -> tuple[Expr, Expr]:
        """The real and imaginary parts of erf′(x + iy)."""
        x, y = self.args
        size = 2 * sympy.exp(y**2 - x**2) / sympy.sqrt(sympy.pi)
        return size * sympy.cos(2 * x * y), -size * sympy.sin(2 * x * y)

    @classmethod
    def compute(cls, ctx: Context, x: Number, y: Number) -> Number:
        """The value, to the relative precision of the mpmath context."""
        if not (x if cls._part == "real" else y):
            return ctx.zero
        lost = 0
        while lost < _MOST_LOST_BITS:
            with ctx.extraprec(2 * _GUARD_BITS + lost + 2 * max(0, ctx.mag(x), ctx.mag(y))):
                # For large x, erf rounds to 1 and loses its small part, so erfc is used.
                tail = ctx.erfc(ctx.mpc(abs(x), y))
                value = ctx.sign(x) * (1 - tail.real) if cls._part == "real" else -tail.imag
                cancelled = ctx.mag(tail) - ctx.mag(value) if value else ctx.prec
            if cancelled <= lost + _GUARD_BITS:
                return +value
            lost = 2 * cancelled
        raise ArithmeticError("This part of erf is too small beside the other.")

    @classmethod
    def compute_array(cls, x: Array, y: Array) -> Array:
        """The values in float64."""
        from scipy.special import erf

        return getattr(erf(x + 1j * y), cls._part)

    def _complex(self) -> Expr:
        return sympy.erf(self.args[0] + I * self.args[1], evaluate=False)

    def _sympystr(self, printer: Printer) -> str:
        return f"{self._part[:2]}({printer._print(self._complex())})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        text = rf"\operatorname{{{self._part[:2].title()}}} {printer._print(self._complex())}"
        return rf"\left({text}\right)^{{{exp}}}" if exp else text


class erf_re(_ErfPart):
    """Re erf(x + iy), which is odd in x and even in y."""

    _part = "real"

    @classmethod
    def eval(cls, x: Expr, y: Expr) -> Expr | None:
        if x.is_zero or y.is_zero or (x.is_infinite and y.is_finite):
            return sympy.erf(x)
        if x.could_extract_minus_sign():
            return -cls(-x, y)
        return cls(x, -y) if y.could_extract_minus_sign() else None

    def fdiff(self, argindex: int = 1) -> Expr:
        real, imaginary = self._derivative()
        return real if argindex == 1 else -imaginary


class erf_im(_ErfPart):
    """Im erf(x + iy), which is even in x and odd in y."""

    _part = "imag"

    @classmethod
    def eval(cls, x: Expr, y: Expr) -> Expr | None:
        if x.is_zero or y.is_zero:
            return sympy.erfi(y)
        if x.is_infinite and y.is_finite:
            return S.Zero
        if y.could_extract_minus_sign():
            return -cls(x, -y)
        return cls(-x, y) if x.could_extract_minus_sign() else None

    def fdiff(self, argindex: int = 1) -> Expr:
        real, imaginary = self._derivative()
        return imaginary if argindex == 1 else real
