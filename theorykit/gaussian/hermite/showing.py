"""A series as a sum of its first terms, and as a plot."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import sympy

from theorykit.definitions.definition import Definition
from theorykit.display import plotting
from theorykit.display.latex import is_printed_as_sum, latex
from theorykit.errors import ConvergenceError
from theorykit.gaussian.hermite.coefficient import Coefficient
from theorykit.gaussian.hermite.conventions import Convention
from theorykit.gaussian.hermite.expansion import Expansion
from theorykit.numerics.evaluate import has_nodes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_TERMS = 4
_SHOWN_OF_A_POLYNOMIAL = 12
_SHOWN_DIGITS = 6
_SEARCHED = 40
# A constant with more operations than this says less than its digits do.
_LONGEST_SHOWN = 8


@dataclass(frozen=True)
class Terms:
    """The terms of degrees from `start` up to `stop`, of which the first few are shown."""

    expansion: Expansion
    convention: Convention
    start: int
    stop: int | None

    def text(self) -> str:
        name = self.convention.polynomial
        terms = [(value, [f"{name}{k}"] if k else []) for k, value in self._shown()]
        return as_text(terms, self._is_whole())

    def latex(self) -> str:
        name = self.convention.polynomial_latex
        terms = [(value, [f"{name}_{{{k}}}"] if k else []) for k, value in self._shown()]
        return as_latex(terms, self._is_whole())

    def _degrees(self, spare: int = 0) -> list[int]:
        stop = self.start + _SEARCHED if self.stop is None else self.stop
        degrees = (k for k in range(self.start, stop) if not self.expansion.vanishes(k))
        count = _SHOWN_TERMS if self.stop is None else _SHOWN_OF_A_POLYNOMIAL
        return list(itertools.islice(degrees, count + spare))

    def _is_whole(self) -> bool:
        return self.stop is not None and self._degrees(spare=1) == self._degrees()

    def _shown(self) -> list[tuple[int, sympy.Expr]]:
        expr = self.expansion.expr
        values = ((k, short_value(Coefficient(expr, k, self.convention))) for k in self._degrees())
        return [(k, value) for k, value in values if not value.is_zero]


def basis(letter: str) -> list[str]:
    """The definition of the polynomials with this letter. He and H need none."""
    return [r"h_k = \mathrm{He}_k/\sqrt{k!}"] if letter == "h" else []


def short_value(coefficient: Definition) -> sympy.Expr:
    """A short closed form, else the digits, else the coefficient's name."""
    expr = coefficient.expr
    if expr.free_symbols or not (has_nodes(expr) or sympy.count_ops(expr) > _LONGEST_SHOWN):
        return expr
    try:
        return coefficient.evalf(_SHOWN_DIGITS)
    except ConvergenceError:
        return sympy.Symbol(coefficient.label().name)


def as_text(terms: list[tuple[sympy.Expr, list[str]]], is_whole: bool) -> str:
    """A sum of terms, each a coefficient with the names of its polynomials."""
    products = [_product(value, "*".join(names), str, "({})", "*") for value, names in terms]
    return _sum(products, "" if is_whole else "…")


def as_latex(terms: list[tuple[sympy.Expr, list[str]]], is_whole: bool) -> str:
    """As `as_text`, for math mode."""
    brackets, times = r"\left({}\right)", r"\,"
    products = [_product(x, times.join(names), latex, brackets, times) for x, names in terms]
    return _sum(products, "" if is_whole else r"\cdots")


def _product(
    value: sympy.Expr,
    polynomial: str,
    write: Callable[[sympy.Expr], str],
    brackets: str,
    times: str,
) -> tuple[bool, str]:
    """Whether a term is subtracted, and the rest of it."""
    is_negative = not value.is_Add and value.could_extract_minus_sign()
    size = -value if is_negative else value
    is_sum = is_printed_as_sum(size) if write is latex else size.is_Add
    factor = brackets.format(write(size)) if is_sum and (polynomial or is_negative) else write(size)
    return is_negative, times.join(
        filter(None, ["" if size == 1 and polynomial else factor, polynomial])
    )


def _sum(terms: list[tuple[bool, str]], rest: str) -> str:
    terms = [*terms, (False, rest)] if rest else terms or [(False, "0")]
    (is_negative, first), *others = terms
    return "-" * is_negative + first + "".join(f" {'+-'[minus]} {term}" for minus, term in others)


def plot(values: Sequence[sympy.Float], convention: Convention, name: str, ax: Axes | None) -> Axes:
    """The sizes of `values` by degree, on a logarithmic axis. Zeros are left out."""
    ax = plotting.axes(ax)
    points = [(k, float(value)) for k, value in enumerate(values) if float(value)]
    color = plotting.next_color(ax)
    degrees, sizes = [k for k, _ in points], [abs(value) for _, value in points]
    ax.plot(
        degrees, sizes, "o-", color=color, linewidth=0.6, markersize=4, label=plotting.plain(name)
    )
    negative = {k: -value for k, value in points if value < 0}
    ax.scatter(list(negative), list(negative.values()), s=6, color="white", linewidths=0, zorder=3)
    ax.set(xlabel="degree $k$", ylabel=f"$|{convention.letter}_k|$ (hollow: negative)")
    ax.set_yscale("log" if points else "linear")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    ax.legend(frameon=False)
    return ax
