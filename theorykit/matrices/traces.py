"""Limits of traces and spectra of random-matrix expressions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions.definition import Definition, Label, Values, compose, require_real
from theorykit.definitions.naming import OwnedStep
from theorykit.display.latex import latex
from theorykit.display.steps import Step
from theorykit.equations.root import Root, checked_at_arrays
from theorykit.equations.spectra.parametric import Parametric
from theorykit.equations.spectra.source import Source
from theorykit.equations.spectrum import ParametricSpectrum, Spectrum, spectrum_of_law
from theorykit.equations.support import spectrum_of
from theorykit.errors import InputError, TheoryError
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.matrices import rewriting, terms, writing
from theorykit.matrices.expressions import Matrix, checked_name, term_of
from theorykit.matrices.pencils.closed_forms import closed_form_with_names
from theorykit.matrices.pencils.derivation import Derivation
from theorykit.matrices.pencils.modular import is_symmetric
from theorykit.matrices.recipes import recipe_of
from theorykit.matrices.reduction import (
    Reduction,
    Summand,
    reduced,
    require_functions_defined,
    trace_of,
    transform,
    with_plain_inverses,
)
from theorykit.matrices.terms import Term
from theorykit.matrices.usage import usage
from theorykit.montecarlo.simulator import Simulation
from theorykit.numerics.evaluate import has_nodes
from theorykit.quantity.core import Quantity
from theorykit.reading.numbers import exact, named_values, real_array
from theorykit.simulators import matrices as sampled

_METHOD = "linear pencil"
_LONGEST_NAME = 100


@usage("limit_trace(A), and give values afterwards, as in limit_trace(A).subs(psi=2)")
def limit_trace(matrix: Matrix, *, name: str | None = None) -> Quantity:
    """The limit, as d grows, of the trace of a square matrix expression divided by its side.

    The expression is made a block of the inverse of a linear pencil F + Y, whose mean tends to the
    solution of G = (F − E[Y G Y])⁻¹ (Mingo and Speicher 2017). `steps` shows the scalar equations
    that this leaves, and `check` samples the matrices.

    Parameters
    ----------
    matrix : Matrix
        A complex number may be added to a symmetric matrix inside an inverse, as in
        ``(H - 1j).inv()``.
    name : str, optional
        What displays call the trace. The default is m, numbered if several stand together.

    Raises
    ------
    InputError
        If an inverse does not exist in the limit, a function is not defined on the spectrum, or
        the pencil is too large.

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
    trace = _Trace(term_of(matrix, "A trace"), checked_name(name), in_abs=matrix._in_abs)
    return Quantity(trace.checked())


@usage("limit_spectrum(A) or limit_spectrum(A, psi=2)")
def limit_spectrum(
    matrix: Matrix, values: Mapping[Any, object] | None = None, /, **keywords: object
) -> Spectrum:
    """The limiting density, edges and atoms of the eigenvalues of a symmetric matrix expression.

    A product A B of two symmetric ones, where A has no negative eigenvalue, stands for A^½ B A^½.
    Names in the expression may get values, as keywords or in a mapping. Edges and atoms are then
    floats with 10 right digits. A name without a value stays a parameter of the Quantities.

    Examples
    --------
    >>> X = tk.gaussian_matrix(rows="psi", cols=1)
    >>> tk.limit_spectrum(X @ (X.T @ X + 1).inv() @ X.T, psi=4)
    Spectrum: density on [0.5, 0.9]; atom of 0.75 at 0
    >>> tk.limit_spectrum(X.T @ X).edge(-1).subs(psi=2).expr
    2*sqrt(2) + 3
    """
    term, named = term_of(matrix, "A spectrum"), named_values(values, keywords)
    if strangers := set(named) - set(names := names_in(term.numbers())):
        have = ", ".join(names) or "none"
        raise InputError(f"{min(strangers)} is not a parameter of the matrix, which has {have}.")
    term = _with_values(term, {name: exact(x, name) for name, x in named.items()})
    if not (is_symmetric(term) or any(rewriting.symmetric_forms(term))):
        raise _not_symmetric(term)
    return _spectrum(term)


def _not_symmetric(term: Term) -> InputError:
    return InputError(
        f"{writing.text(term)} is not symmetric, nor a product of two symmetric matrices of which "
        "one has no negative eigenvalue. For its squared singular values take A.T @ A."
    )


def _symmetric(term: Term) -> Term:
    """A symmetric matrix with the same eigenvalues, for a `term` without parameters."""
    if is_symmetric(term):
        return term
    _Trace(term).checked()
    for form in rewriting.symmetric_forms(term):
        with contextlib.suppress(InputError):
            require_functions_defined(form)
            return form
    raise _not_symmetric(term)


@dataclass(frozen=True)
class _OfMatrix(Parametric):
    term: Term

    def values(self) -> tuple[sympy.Expr, ...]:
        return tuple(self.term.numbers())

    def with_values(self, values: Values) -> Source | Parametric:
        return _spectrum(_with_values(self.term, values))._formulas()

    def exact_moment(self, order: int) -> sympy.Expr | None:
        return _moment(self.term, order)


def _with_values(term: Term, values: Values) -> Term:
    """A name is one parameter, whatever SymPy was told of it in a value."""
    plain = {n: substitute(x, {k: symbol(k) for k in names_in(x)}) for n, x in values.items()}
    return terms.with_values(term, plain) if plain else term


@cached(128)
def _spectrum(term: Term) -> Spectrum:
    for value in rewriting.complex_scalars(term):
        raise InputError(f"A spectrum needs a real matrix, but {writing.text(term)} holds {value}.")
    if term.numbers().free_symbols:
        return ParametricSpectrum(_OfMatrix(term))
    eigenvalues = recipe_of(_symmetric(term)).eigenvalues
    if not term.is_random:
        return spectrum_of_law(terms.law_of_entries(term), eigenvalues)
    written = rewriting.with_rational_functions_written_out(term)
    if written.kind == "pinv" and is_symmetric(written.operands[0]):
        _Trace(term).checked()
        written = rewriting.pinv_as_function(written.operands[0])
    formula, base = rewriting.as_function(written)
    if written.has("function") and formula != terms.VARIABLE:
        require_functions_defined(term)
        law = _spectrum(base)._as_distribution()
        return spectrum_of_law(law.pushed(sympy.Tuple(formula), [terms.VARIABLE]), eigenvalues)
    stieltjes = transform(term, symbol("z"))
    _Trace(term).checked()
    return spectrum_of(stieltjes, eigenvalues, functools.partial(_moment, term))


def _moment(term: Term, order: int) -> sympy.Expr | None:
    """The limit trace of a power, unless it is past the limits of a trace."""
    try:
        return trace_of(terms.power(term, sympy.Integer(order))) if order else sympy.S.One
    except InputError:
        return None


@dataclass(frozen=True)
class _Trace(Definition):
    """The limit of the normalised trace of `typed`, with `values` for some of its names."""

    typed: Term
    name: str | None = None
    values: tuple[tuple[str, sympy.Expr], ...] = ()
    in_abs: frozenset[str] = frozenset()

    @cached_property
    def term(self) -> Term:
        # Derived afresh, since a 0 or two equal numbers can make the equations simpler.
        return _with_values(self.typed, dict(self.values))

    @property
    def reduction(self) -> Reduction:
        return reduced(self.term, self.name)

    def checked(self) -> _Trace:
        """Itself, unless it is too large or, given all its numbers, has no value."""
        if self.name in self.parameters():
            raise InputError(f"{self.name} is a parameter of the trace. Choose another name.")
        self.reduction.require_value()
        return self

    def derive(self) -> sympy.Expr:
        return self.reduction.expr

    def parameters(self) -> tuple[str, ...]:
        symbols = sympy.Tuple(*self.typed.numbers().free_symbols)
        return names_in(substitute(symbols, dict(self.values)))

    @property
    def takes_complex(self) -> bool:
        return True

    def most_digits(self) -> int:
        nodes = (x.node for x in self.reduction.summands if x.node is not None)
        return min([super().most_digits(), *(node.most_digits() for node in nodes)])

    def with_values(self, values: Values) -> Definition:
        composed = compose(self.values, values)
        require_real(self.in_abs, dict(composed))
        return _Trace(self.typed, self.name, composed, self.in_abs).checked()

    def real_names(self) -> frozenset[str]:
        return self.in_abs

    def simulation(self) -> Simulation:
        return recipe_of(self.term).simulator(sampled.normalised_trace, "the sampled matrices")

    def label(self) -> Label:
        method = _METHOD + ", with Gaussian equivalence" * self.term.has("features")
        if self.name:
            return Label(self.name, latex(symbol(self.name)), method)
        if len(written := writing.text(self.term)) > _LONGEST_NAME:
            return Label("trace", r"\operatorname{tr}", method)
        math = rf"\operatorname{{tr}}\left[{writing.latex(self.term)}\right]"
        return Label(f"tr[{written}]", math, method)

    def steps(self) -> tuple[Step, ...]:
        reduction = self.reduction
        steps = [step for summand in reduction.summands for step in self._steps_of(summand)]
        if reduction.pseudo_inverses:
            words = f"a pseudo-inverse is the limit as the ridge {reduction.ridge} falls to 0"
            return (*steps, Step(words))
        derivation = reduction.summands[0].derivation
        trace, formula = next(iter(derivation.formulas.items()))
        if len(reduction.summands) > 1 or reduction.summands[0].node is not None:
            steps.append(Step("the trace asked for", self.name and symbol(self.name), self.expr))
        elif not isinstance(self.expr, Root) and self.expr != formula:
            steps.append(OwnedStep("solved", trace, self.expr, derivation.problem))
        elif (closed := self._in_closed_form(derivation)) is not None:
            steps.append(OwnedStep("where the inverse exists", trace, closed, derivation.problem))
        return tuple(dict.fromkeys(steps))

    def _in_closed_form(self, derivation: Derivation) -> sympy.Expr | None:
        """It is only shown, since as `expr` it would also have a value inside the spectrum."""
        inverted = {x.operands[0] for x in self.term.parts() if x.is_inverse}
        is_plain = len(inverted) == 1 and is_symmetric(*inverted) and not self.term.has("haar")
        return closed_form_with_names(derivation) if is_plain and self.parameters() else None

    def _steps_of(self, summand: Summand) -> Iterator[Step]:
        derivation = summand.derivation
        yield Step(f"a {_METHOD} of {derivation.blocks} × {derivation.blocks} blocks")
        yield from self._equations(summand)
        if derivation.branch.stages:
            yield Step("the solution found by decreasing a large ridge in each inverse to 0")
        for base in summand.node.word.bases if summand.node is not None else ():
            z, matrix = base.shift, base.text
            yield Step(f"the function of {matrix} is a sum of the inverses of {matrix} + {z}")

    def _equations(self, summand: Summand) -> Iterator[Step]:
        problem = summand.derivation.problem
        for k, step in enumerate(summand.derivation.equations()):
            is_named = k == 0 and str(step.left) == self.name
            yield OwnedStep(step.reason, step.left, step.right, problem, is_named)

    def where(self) -> tuple[Step, ...]:
        roots = {root.problem for root in self.expr.atoms(Root)} if has_nodes(self.expr) else ()
        shown = (x for x in self.reduction.summands if x.derivation.problem in roots)
        return tuple(step for summand in shown for step in self._equations(summand))

    def array_function(self) -> Callable[..., Any]:
        return functools.partial(_at_arrays, self)


def _at_arrays(trace: _Trace, *arrays: Any) -> Any:
    names, columns = trace.parameters(), []
    for name, array in zip(names, arrays, strict=True):
        if np.iscomplexobj(array):  # A size, or a scalar other than a shift, is refused.
            rewriting.require_only_shifts_complex(
                terms.with_values(trace.term, {name: 1 + sympy.I})
            )
        columns.append(np.asarray(array) if np.iscomplexobj(array) else real_array(array, name))
    if any(rewriting.complex_scalars(trace.term)):
        columns = [column + 0j for column in columns]
    if not (names and trace.term.has("pinv")):
        return checked_at_arrays(trace.expr, names, trace.term.requirements(), *columns)
    # Where the sizes stand in one order, the same ordinary inverses serve for the pseudo-inverses.
    columns = list(np.broadcast_arrays(*columns))
    flat, rules = [column.ravel() for column in columns], trace.term.requirements()
    exprs = {size for part in trace.term.parts() for size in part.shape}
    sizes = np.array(
        [checked_at_arrays(size, names, rules, *flat).real + 0 * flat[0].real for size in exprs]
    )
    orders = np.sign(sizes[:, None] - sizes).reshape(-1, len(flat[0]))
    groups = np.unique(orders, axis=1, return_inverse=True)[1].ravel()
    values = np.full(len(groups), np.nan, np.result_type(*flat))
    for at in (np.flatnonzero(groups == group) for group in set(groups)):
        point = (exact(x[at[len(at) // 2]].item(), "A value", allow_complex=True) for x in flat)
        with contextlib.suppress(TheoryError):  # The caller then takes these points one by one.
            if len(at) > 1:
                plain = with_plain_inverses(trace.term, dict(zip(names, point, strict=True)))
                values[at] = checked_at_arrays(
                    trace_of(plain), names, rules, *(x[at] for x in flat)
                )
    return values.reshape(columns[0].shape)
