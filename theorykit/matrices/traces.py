"""Limits of traces and spectra of random-matrix expressions."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy

from theorykit.display.steps import Step
from theorykit.equations.root import Root, checked_at_arrays
from theorykit.equations.spectrum import Spectrum
from theorykit.equations.support import Transform, spectrum_of
from theorykit.errors import InputError
from theorykit.formulas.numbers import exact, named_values
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.matrices import terms, writing
from theorykit.matrices.expressions import Matrix, term_of
from theorykit.matrices.pencils.closed_forms import closed_form
from theorykit.matrices.pencils.derivation import Derivation, derived
from theorykit.matrices.pencils.modular import is_symmetric
from theorykit.matrices.ridges import Resolvent
from theorykit.matrices.terms import Term
from theorykit.montecarlo.simulator import Simulation
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.precision import FLOAT_DIGITS
from theorykit.quantity.core import Quantity
from theorykit.quantity.definition import Definition, Label, Values, compose
from theorykit.simulators import matrices as sampled

_METHOD = "linear pencil"
_LONGEST_NAME = 100


def limit_trace(matrix: Matrix) -> Quantity:
    """The limit, as d grows, of the trace of a square matrix expression divided by its side.

    The expression is made a block of the inverse of a linear pencil F + Y, whose mean tends to the
    solution of G = (F − E[Y G Y])⁻¹ (Mingo and Speicher 2017). `steps` shows the scalar equations
    that this leaves, and `check` samples the matrices.

    Raises
    ------
    InputError
        If an inverse does not exist in the limit, or the pencil is too large.

    Examples
    --------
    >>> X = tk.gaussian_matrix(rows="psi", cols=1)
    >>> tk.limit_trace((X.T @ X) ** 3).expr
    psi**3 + 3*psi**2 + psi
    >>> D = tk.diagonal_matrix(size=1, spectrum={1: "1/2", 2: "1/2"})
    >>> q = tk.limit_trace((D @ X.T @ X @ D / "psi" + 0.1).inv())
    >>> q.subs(psi=2).evalf(30)
    0.987591800889018913800893276352
    """
    return Quantity(_Trace(term_of(matrix, "A trace")).checked())


def limit_spectrum(
    matrix: Matrix, values: Mapping[Any, object] | None = None, /, **keywords: object
) -> Spectrum:
    """The limiting density, edges and atoms of the eigenvalues of a symmetric matrix expression.

    Names in the expression need values, as keywords or in a mapping. Edges and atoms are floats
    with 10 right digits.

    Examples
    --------
    >>> X = tk.gaussian_matrix(rows="psi", cols=1)
    >>> tk.limit_spectrum(X @ (X.T @ X + 1).inv() @ X.T, psi=4)
    Spectrum: density on [0.5, 0.9]; atom of 0.75 at 0
    """
    term, named = term_of(matrix, "A spectrum"), named_values(values, keywords)
    if set(named) != set(needed := names_in(term.numbers())):
        raise InputError(f"Give values for just these parameters: {', '.join(needed) or 'none'}.")
    term = terms.with_values(term, {name: exact(x, name) for name, x in named.items()})
    if left := names_in(term.numbers()):
        raise InputError(f"A spectrum needs numbers for values, but {left[0]} is a name.")
    if not is_symmetric(term):
        raise InputError(
            f"{writing.text(term)} is not symmetric. For its squared singular values take A.T @ A; "
            "for a product A @ B @ B.T, the eigenvalues other than 0 are those of B.T @ A @ B."
        )
    recipe = _recipe(term)
    if not term.is_random:
        return _diagonal_spectrum(term)
    _Trace(term).checked()
    z = symbol("z")
    derivation = derived(terms.power(terms.add(term, terms.scalar(z)), sympy.S.NegativeOne))
    branch = Resolvent(derivation.branch.stages, z)
    root = Root.of(dataclasses.replace(derivation.problem, branch=branch), 0, derivation.values)
    return spectrum_of(Transform(root, z), recipe.eigenvalues)


def _diagonal_spectrum(term: Term) -> Spectrum:
    atoms: dict[float, sympy.Expr] = {}
    for value, share in terms.diagonal_entries(term):
        atoms[_float(value)] = atoms.get(_float(value), 0) + share
    return Spectrum((), {x: _float(atoms[x]) for x in sorted(atoms)}, abs)


@dataclass(frozen=True)
class _Trace(Definition):
    """The limit of the normalised trace of `typed`, with `values` for some of its names."""

    typed: Term
    values: tuple[tuple[str, sympy.Expr], ...] = ()

    @cached_property
    def term(self) -> Term:
        # Derived afresh, since a 0 or two equal numbers can make the equations simpler.
        plain = {n: substitute(x, {k: symbol(k) for k in names_in(x)}) for n, x in self.values}
        return terms.with_values(self.typed, plain) if plain else self.typed

    @property
    def derivation(self) -> Derivation:
        return derived(self.term)

    def checked(self) -> _Trace:
        """Itself, unless it is too large or, given all its numbers, an inverse does not exist."""
        problem, values = self.derivation.problem, self.derivation.values
        if not names_in(sympy.Tuple(*values)):
            problem.require_branch(values)
        return self

    def derive(self) -> sympy.Expr:
        closed = closed_form(self.derivation)
        return (
            Root.of(self.derivation.problem, 0, self.derivation.values)
            if closed is None
            else closed
        )

    def parameters(self) -> tuple[str, ...]:
        symbols = sympy.Tuple(*self.typed.numbers().free_symbols)
        return names_in(substitute(symbols, dict(self.values)))

    def with_values(self, values: Values) -> Definition:
        return _Trace(self.typed, compose(self.values, values)).checked()

    def simulation(self) -> Simulation:
        return _recipe(self.term).simulator(sampled.normalised_trace, "the sampled matrices")

    def label(self) -> Label:
        if len(written := writing.text(self.term)) > _LONGEST_NAME:
            return Label("trace", r"\operatorname{tr}", _METHOD)
        latex = rf"\operatorname{{tr}}\left[{writing.latex(self.term)}\right]"
        return Label(f"tr[{written}]", latex, _METHOD)

    def steps(self) -> tuple[Step, ...]:
        blocks = self.derivation.blocks
        steps = [Step(f"a {_METHOD} of {blocks} × {blocks} blocks"), *self.derivation.equations()]
        if self.derivation.branch.stages:
            steps.append(Step("the branch reached as a large ridge in each inverse is taken away"))
        trace, formula = next(iter(self.derivation.formulas.items()))
        if not isinstance(self.expr, Root) and self.expr != formula:
            steps.append(Step("solved", trace, self.expr))
        return tuple(steps)

    def where(self) -> tuple[Step, ...]:
        return self.derivation.equations() if isinstance(self.expr, Root) else ()

    def array_function(self) -> Callable[..., Any]:
        requirements = self.term.requirements()
        return functools.partial(checked_at_arrays, self.expr, self.parameters(), requirements)


def _recipe(term: Term) -> sampled.Recipe:
    """The expression as it was typed, for a simulator that knows nothing of pencils."""
    positions = {part: index for index, part in enumerate(dict.fromkeys(term.parts()))}
    operations = (
        sampled.Operation(part.kind, tuple(positions[x] for x in part.operands), _floats(part))
        for part in positions
    )
    return sampled.Recipe(tuple(operations), _float(term.shape[0]))


def _floats(term: Term) -> tuple[Any, ...]:
    if term.kind == "gaussian":
        return tuple(map(_float, term.shape))
    if term.kind == "diagonal":
        columns = zip(*term.detail, strict=True)
        return _float(term.shape[0]), *(tuple(map(_float, column)) for column in columns)
    return (_float(term.detail),) if term.kind in ("scalar", "power") else ()


def _float(number: sympy.Expr) -> float:
    return float(number if number.is_Rational else evalf(number, FLOAT_DIGITS))
