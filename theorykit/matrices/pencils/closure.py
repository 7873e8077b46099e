"""The self-consistent equations for the block traces of a pencil, in SymPy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import sympy

from theorykit import limits
from theorykit.equations.tape import Sealed
from theorykit.matrices.pencils.blocks import SparseInverse, too_entangled
from theorykit.matrices.pencils.linearisation import Position
from theorykit.matrices.pencils.pruning import Pattern
from theorykit.matrices.pencils.shortening import PAGE, Formulas, Measure
from theorykit.matrices.ridges import no_inverse
from theorykit.matrices.terms import Term
from theorykit.numerics.means import DiscreteMean

# For each size, the variables of its diagonal matrices and their joint spectrum.
Spectra = Mapping[sympy.Expr, tuple[sympy.Tuple, sympy.Tuple]]
_LONGEST_EXPANDED = 40


def unknown(kind: int) -> sympy.Symbol:
    """The symbol of one kind of trace. No parameter can have its name."""
    return sympy.Symbol(f"#g{kind}")


class Closure(SparseInverse):
    """A formula for each trace in terms of the others, at these `ridges` or else at none."""

    def __init__(
        self,
        pattern: Pattern,
        spectra: Spectra,
        ridges: Mapping[Term, sympy.Symbol],
        describe: Callable[[Term], str],
    ) -> None:
        self._pattern, self._spectra, self._describe = pattern, spectra, describe
        sides = pattern.pencil.sides
        self.symbols = {
            (row, column): unknown(kind)
            for (row, column), kind in pattern.kinds.items()
            if ridges or sides[row] == sides[column]
        }
        super().__init__(pattern.mean_pencil(sympy.S, ridges, self.symbols))
        # Of equal traces, the one between the nearest blocks has the shortest formula.
        nearest_last = sorted(self.symbols, key=lambda at: -abs(at[0] - at[1]))
        self._positions = {self.symbols[at]: at for at in nearest_last}
        self._formulas: dict[sympy.Symbol, sympy.Expr | None] = {}
        self.measure = Measure()

    def formulas_for(self, positions: Iterable[Position]) -> Formulas:
        """The formulas of these traces, and of all that they depend on."""
        found: Formulas = {}
        waiting = [self.symbols[at] for at in positions if at in self.symbols]
        for symbol in waiting:
            if symbol not in found:
                found[symbol] = formula = self._formula(symbol)
                waiting += sympy.ordered(self.measure.symbols(formula) & self._positions.keys())
            if len(found) > limits.PENCIL_UNKNOWNS:
                raise too_entangled()
        return found

    def _formula(self, symbol: sympy.Symbol) -> sympy.Expr | None:
        """None while it is being derived, so that no formula is shortened by itself."""
        if symbol not in self._formulas:
            self._formulas[symbol] = None
            row, column = self._positions[symbol]
            block = self.entry(row, column)
            variables, pairs = self._spectra.get(self._pattern.pencil.sizes[row], ((), ()))
            if self.measure.symbols(block) & set(variables):
                block = DiscreteMean(block, variables, pairs)
            self._formulas[symbol] = block
        return self._formulas[symbol]

    def total(self, terms: Iterable[sympy.Expr]) -> sympy.Expr:
        return sympy.Add(*terms)

    def reciprocal(self, determinant: sympy.Expr, group: tuple[int, ...]) -> sympy.Expr:
        if determinant == 0:
            inverted = self._pattern.pencil.inverted
            raise no_inverse(self._describe(inverted[max(inverted.keys() & group)]))
        return 1 / determinant

    def tidied(self, minor: sympy.Expr) -> sympy.Expr:
        """Multiplied out if terms then cancel, which they would otherwise do in rounded numbers."""
        length = self.measure.length(minor := sympy.S(minor))
        expanded = sympy.expand_mul(minor) if length <= _LONGEST_EXPANDED else minor
        return expanded if self.measure.length(expanded) < length else minor

    def stored(self, result: sympy.Expr) -> sympy.Expr:
        """Written out, a formula can double in length with each block."""
        return Sealed(result) if self.measure.length(result) > PAGE else result

    def reused(self, row: int, column: int) -> sympy.Expr:
        """A block that is a multiple of the identity is its own trace, which may have a name."""
        if self._pattern.vanishes((row, column)):
            return sympy.S.Zero
        symbol = self.symbols.get(self._pattern.trace_like((row, column)))  # type: ignore[arg-type]
        formula = None if symbol is None else self._formula(symbol)
        if formula is None or isinstance(formula, DiscreteMean):
            return self.entry(row, column)
        return formula if self.measure.length(formula) <= 1 else symbol
