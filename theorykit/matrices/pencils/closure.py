"""The self-consistent equations for the block traces of a pencil, in SymPy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import sympy

from theorykit import limits
from theorykit.equations.averages import outermost_means, written_out
from theorykit.equations.tape import Sealed
from theorykit.matrices.pencils.blocks import SparseInverse, too_entangled
from theorykit.matrices.pencils.pruning import Cumulant, Pattern, Trace
from theorykit.matrices.pencils.shortening import PAGE, Formulas, Measure
from theorykit.matrices.ridges import no_inverse
from theorykit.matrices.terms import Term
from theorykit.numerics.means import DiscreteMean, Mean

# For each size, a mean over the joint law of its diagonal matrices.
Spectra = Mapping[sympy.Expr, Mean]
_LONGEST_EXPANDED, _FEW_POINTS = 40, 3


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
            at: unknown(kind)
            for at, kind in pattern.kinds.items()
            if ridges or sides[at[0]] == sides[at[1]]
        }
        super().__init__(pattern.mean_pencil(sympy.S, ridges, self.symbols))
        # Of equal traces, the one between the nearest blocks has the shortest formula.
        nearest_last = sorted(self.symbols, key=lambda at: (-len(at), -abs(at[0] - at[1])))
        self._positions = {self.symbols[at]: at for at in nearest_last}
        self._formulas: dict[sympy.Symbol, sympy.Expr | None] = {}
        self.measure = Measure()

    def formulas_for(self, positions: Iterable[Trace]) -> Formulas:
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
            at = self._positions[symbol]
            if isinstance(at, Cumulant):
                self._formulas[symbol] = self._cumulant(at)
            else:
                self._formulas[symbol] = self._mean(self.entry(*at), at[0])
        return self._formulas[symbol]

    def _mean(self, block: sympy.Expr, row: int) -> sympy.Expr:
        """The normalised trace of a diagonal `block` in this row of blocks."""
        mean = self._spectra.get(self._pattern.pencil.sizes[row])
        varies = mean is not None and self.measure.symbols(block) & set(mean.variables)
        return mean.of(block) if mean is not None and varies else block

    def _cumulant(self, at: Cumulant) -> sympy.Expr:
        """Its equation, solved for its own unknown, which for one Haar matrix is subordination.

        The terms of its denominator would cancel in rounded numbers, so algebra cancels them.
        """

        def trace(position: Trace) -> sympy.Expr:
            return self.symbols.get(position, sympy.S.Zero)

        def block(position: Trace) -> sympy.Expr:
            return self.entry(*position[:2]) if position in self.symbols else sympy.S.Zero

        above, below = block(at[:2]), sympy.S.One
        for weight, own, other, position in self._pattern.corrections[at]:
            if own == at:
                below += weight * trace(other) * block(position)
            else:
                above -= weight * trace(own) * trace(other) * block(position)
        above, below = (self._mean(self._cancelled(x), at.row) for x in (above, below))
        means = outermost_means(ratio := above / below)
        if not all(isinstance(x, DiscreteMean) and len(x.pairs) <= _FEW_POINTS for x in means):
            return ratio
        # At an atom of the spectrum both means have a pole, which the ratio has not.
        is_short = self.measure.length(ratio) <= _LONGEST_EXPANDED
        return sympy.factor_terms(sympy.cancel(written_out(ratio))) if is_short else ratio

    def _cancelled(self, formula: sympy.Expr) -> sympy.Expr:
        length = self.measure.length(formula := sympy.S(formula))
        if length > _LONGEST_EXPANDED:
            return formula
        shorter = sympy.factor_terms(sympy.cancel(formula))
        return shorter if self.measure.length(shorter) < length else formula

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
        if formula is None or isinstance(formula, Mean):
            return self.entry(row, column)
        return formula if self.measure.length(formula) <= 1 else symbol
