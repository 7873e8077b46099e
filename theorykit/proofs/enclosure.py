"""Proved lower and upper bounds, as users get them."""

from __future__ import annotations

import decimal
from dataclasses import dataclass, field

import sympy

from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook
from theorykit.display.steps import Steps


@dataclass(frozen=True, repr=False)
class Enclosure:
    """Exact rational bounds with lower ≤ value ≤ upper, and the `steps` of their proof."""

    lower: sympy.Rational
    upper: sympy.Rational
    steps: Steps = field(compare=False)
    _digits: int = field(compare=False)

    @printable
    def __repr__(self) -> str:
        return "[{}, {}]".format(*printed_bounds(self))

    _latex = as_in_notebook

    def _repr_latex_(self) -> str:
        parts = (text.partition("e") for text in printed_bounds(self))
        low, high = (x + (rf" \cdot 10^{{{int(power)}}}" if power else "") for x, _, power in parts)
        return rf"$\left[{low},\ {high}\right]$"


def rounded(x: sympy.Rational, digits: int, side: int) -> decimal.Decimal:
    """To this many significant digits, upwards for the side 1 and downwards for −1."""
    context = decimal.Context(
        prec=digits,
        rounding=decimal.ROUND_CEILING if side > 0 else decimal.ROUND_FLOOR,
        Emin=decimal.MIN_EMIN,
        Emax=decimal.MAX_EMAX,
    )
    return context.divide(decimal.Decimal(int(x.p)), decimal.Decimal(int(x.q)))


def printed_bounds(bounds: Enclosure) -> tuple[str, str]:
    """As decimals, rounded outwards."""
    lower, upper = (
        format(rounded(x, bounds._digits, side), "g")
        for x, side in ((bounds.lower, -1), (bounds.upper, 1))
    )
    return lower, upper
