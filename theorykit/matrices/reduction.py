"""The trace of any matrix expression, as a sum of traces that a pencil can take."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import sympy

from theorykit.caching import cached
from theorykit.definitions import expansion
from theorykit.display.latex import latex
from theorykit.equations.root import Root
from theorykit.equations.spectra.transform import Transform
from theorykit.errors import InputError
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.matrices import rewriting, terms, writing
from theorykit.matrices.equivalence import gaussian_equivalent
from theorykit.matrices.finiteness import require_finite_means
from theorykit.matrices.functions import FunctionTrace, Word
from theorykit.matrices.on_spectrum import Base, transform_of
from theorykit.matrices.pencils.blocks import TooLargeError
from theorykit.matrices.pencils.closed_forms import closed_form
from theorykit.matrices.pencils.derivation import Derivation, derived
from theorykit.matrices.terms import Term

# If a pencil is too large, powers from these on are taken as functions of their matrix.
_POWERS_AS_FUNCTIONS = (8, 2)


class Summand(NamedTuple):
    """`weight` times the trace of a `derivation`; with a `node`, functions replace resolvents."""

    derivation: Derivation
    node: FunctionTrace | None = None
    weight: sympy.Expr = sympy.S.One

    def expr(self) -> sympy.Expr:
        if self.node is not None:
            return self.weight * self.node
        closed = closed_form(self.derivation)
        problem, values = self.derivation.problem, self.derivation.values
        return Root.of(problem, 0, values) if closed is None else closed


@dataclass(frozen=True)
class Reduction:
    """The sum of `summands`, as the `ridge` of the `pseudo_inverses` in it falls to 0."""

    summands: tuple[Summand, ...]
    ridge: sympy.Symbol
    pseudo_inverses: tuple[Term, ...]
    term: Term

    @cached_property
    def expr(self) -> sympy.Expr:
        total = sympy.Add(*(summand.expr() for summand in self.summands))
        if self.ridge not in total.free_symbols:
            return total
        return expansion.Limit.of(total, self.ridge.name, sympy.S.Zero, [1]).doit()

    def require_value(self) -> None:
        """Given all numbers, raise unless each inverse exists and each function is defined."""
        if _has_inverted_function(self.term):
            require_functions_defined(self.term)
        for derivation, node, _ in self.summands:
            require_finite_means(derivation, self.term)
            if node is not None and not node.free_symbols:
                node.require_defined()
            elif node is None and not names_in(sympy.Tuple(*derivation.values)):
                derivation.problem.require_branch(derivation.values)
        for base in self.pseudo_inverses:
            if not names_in(base.numbers()):
                square = terms.product(terms.pinv(base), terms.transpose(terms.pinv(base)))
                if trace_of(square).is_infinite:
                    raise InputError(
                        f"{writing.text(terms.pinv(base))} grows without bound: the matrix has "
                        "singular values arbitrarily near 0. Add a ridge."
                    )


def trace_of(term: Term) -> sympy.Expr:
    return reduced(term).expr


@cached(128)
def reduced(term: Term, name: str | None = None) -> Reduction:
    """The trace of `term`, which is called `name` in its equations."""
    rewriting.require_only_shifts_complex(term)
    taken = {*names_in(term.numbers()), name}
    ridge = next(_free_symbols(["epsilon"], taken))
    try:
        written = rewriting.with_rational_functions_written_out(term)
        if _has_inverted_function(written):
            written = rewriting.with_roots_joined(written)
        simple, limits = _without_pseudo_inverses(written, ridge)
        return Reduction(_summands(simple, name, taken), ridge, limits, term)
    except TooLargeError as error:
        too_large = InputError(str(error))
    # The inverse of a high power has many poles close to the spectrum, so it stays refused.
    inverted = (x for part in term.parts() if part.is_inverse for x in part.operands[0].parts())
    if any(
        x.kind == "power" and x.is_random and x.detail >= _POWERS_AS_FUNCTIONS[0] for x in inverted
    ):
        raise too_large
    for least in _POWERS_AS_FUNCTIONS:
        with contextlib.suppress(InputError):
            collected = rewriting.with_functions_collected(term, from_power=least)
            if collected.has("function"):
                simple = _without_pseudo_inverses(collected, ridge)[0]
                return Reduction(_summands(simple, name, taken), ridge, (), term)
    raise too_large


def _has_inverted_function(term: Term) -> bool:
    """Whether an inverse holds a function that is not rational, beside other matrices."""
    bases = (rewriting.as_function(x)[1] for x in term.parts() if x.is_inverse)
    return any(base.has("function") for base in bases)


def require_functions_defined(term: Term) -> None:
    """Check each function by itself, since a product of two square roots is defined anywhere."""
    for part in term.parts():
        if part.kind == "function" and part.is_random and not part.operands[0].has("function"):
            reduced(part).require_value()


def transform(term: Term, z: sympy.Symbol) -> Transform:
    """The Stieltjes transform of a symmetric `term`, in a name `z` that it does not hold."""
    written = rewriting.with_rational_functions_written_out(term)
    if written.has("function"):
        require_functions_defined(written)
        written = rewriting.with_roots_joined(written)
    simple, limits = _without_pseudo_inverses(written, z)
    if limits or simple.has("function"):
        raise InputError(
            f"The spectrum of {writing.text(term)} cannot be found. It mixes other matrices with a "
            "function that is not rational, or holds a pseudo-inverse that depends on a name."
        )
    simple = rewriting.with_inverses_cancelled(simple)
    resolvent = _derived(terms.inverse(terms.add(simple, terms.scalar(z))))
    return transform_of(resolvent.problem, resolvent.values, z)


def _derived(term: Term, name: str | None = None) -> Derivation:
    if term.has("features"):
        term = gaussian_equivalent(term, trace_of)
    return derived(rewriting.with_haar_inverses_split(term), name)


def with_plain_inverses(term: Term, values: Mapping[str, sympy.Expr]) -> Term:
    """`term` with ordinary inverses for pseudo-inverses, wherever they serve at these values."""

    def rule(part: Term) -> Term:
        return (part.kind == "pinv" and _plain_pinv(part.operands[0], values)) or part

    return terms.rewritten(term, rule)


def _has_inverse(matrix: Term, values: Mapping[str, sympy.Expr] | None = None) -> bool:
    """Whether it is known to have one, at these values of its names."""
    try:
        matrix = terms.with_values(matrix, values or {})
        if is_numeric := not names_in(matrix.numbers()):
            reduced(terms.inverse(matrix)).require_value()
    except InputError:
        return False
    return is_numeric


def _plain_pinv(base: Term, values: Mapping[str, sympy.Expr]) -> Term | None:
    has_inverse = functools.partial(_has_inverse, values=values)
    return rewriting.pinv_by_inverses(base, has_inverse, lambda x: float(substitute(x, values)))


def _without_pseudo_inverses(term: Term, ridge: sympy.Symbol) -> tuple[Term, tuple[Term, ...]]:
    """`term` with no "pinv" left, and the matrices for which that took a `ridge`."""
    limits = []

    def rule(part: Term) -> Term:
        if part.kind != "pinv":
            return part
        (base,) = part.operands
        is_numeric = not names_in(base.numbers())
        if is_numeric and (plain := _plain_pinv(base, {})):
            return plain
        if term.has("function"):
            return rewriting.pinv_as_function(base)
        if ridge in base.numbers().free_symbols:
            raise InputError(
                f"{writing.text(term)} has one pseudo-inverse inside another. Give the inner one "
                "numbers for its sizes, or a ridge."
            )
        limits.append(base)
        return rewriting.pinv_by_ridge(base, ridge)

    shorter = rewriting.with_diagonals_cancelled(term, _has_inverse)
    shorter = rewriting.without_full_projections(shorter, _has_inverse)
    return terms.rewritten(shorter, rule), tuple(limits)


def _summands(term: Term, name: str | None, taken: Collection[str | None]) -> tuple[Summand, ...]:
    if not term.has("function"):
        return (Summand(_derived(term, name)),)
    names, summands = writing.names_of(term), []
    for word in rewriting.words_of(rewriting.with_functions_collected(term)):
        if any(factor.has("function") for factor in word):
            factors = rewriting.factors_of(word)
            weight = factors[0].base.shape[0] / term.shape[0]
            summands.append(_with_resolvents(factors, taken, names)._replace(weight=weight))
        else:
            plain = terms.product(terms.scalar(sympy.S.One), *word)
            summands.append(Summand(_derived(plain) if plain.shape else _of_scalar(plain, term)))
    return tuple(summands)


def _of_scalar(scalar: Term, term: Term) -> Derivation:
    """A pencil needs a shape, so the scalar is added to 0 times a matrix of `term`."""
    base = next(x for x in term.parts() if x.kind == "function" and x.is_random).operands[0]
    return _derived(terms.add(terms.product(terms.scalar(sympy.S.Zero), base), scalar))


def _with_resolvents(
    factors: list[rewriting.Factor], taken: Collection[str | None], names: dict[Term, str]
) -> Summand:
    shifts = list(itertools.islice(_free_symbols(["z", "w"], taken), len(factors)))
    bases, resolvents, texts, latexes = [], [], [], []
    for k, ((_, base, following), z) in enumerate(zip(factors, shifts, strict=True)):
        names = writing.names_of(base, *following) | names
        bases.append(Base(writing.text(base, names), transform(base, z)))
        resolvents += [terms.inverse(terms.add(base, terms.scalar(z))), *following]
        shown = terms.product(terms.function(symbol(f"#{k}"), base), *following)
        texts.append(writing.text(shown, names))
        latexes.append(writing.latex(shown, names).replace(latex(symbol(f"#{k}")), f"#{k}"))
    derivation = _derived(terms.product(*resolvents))
    text, math = f"tr[{' @ '.join(texts)}]", rf"\operatorname{{tr}}\left[{' '.join(latexes)}\right]"
    word = Word(derivation.problem, tuple(bases), len(resolvents) == 1, text, math)
    return Summand(
        derivation, FunctionTrace.of(word, [x.formula for x in factors], derivation.values)
    )


def _free_symbols(letters: list[str], taken: Collection[str | None]) -> Iterator[sympy.Symbol]:
    numbered = (f"{letters[0]}{number}" for number in itertools.count(1))
    return (symbol(x) for x in itertools.chain(letters, numbered) if x not in taken)
