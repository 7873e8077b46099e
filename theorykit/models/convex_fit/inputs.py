"""The loss, the penalty and the rule for the labels, as a user types them."""

from __future__ import annotations

from typing import Any

import sympy

from theorykit.distributions.law import Distribution
from theorykit.distributions.reading import as_distribution
from theorykit.errors import InputError
from theorykit.formulas.symbols import names_in, substitute, symbol
from theorykit.numerics.convex import convex_cases
from theorykit.reading.catalogue import find_function
from theorykit.reading.reader import read_formula

LOSSES = {
    "square": "(y - t)^2/2",
    "absolute": "abs(y - t)",
    "logistic": "softplus(-y*t)",
    "hinge": "relu(1 - y*t)",
}
PENALTIES = {"l2": "w^2/2", "l1": "abs(w)"}


class TypedFunction(sympy.Basic):
    """A formula with its variables. Its other names are parameters of the model."""

    @staticmethod
    def of(formula: sympy.Expr, *names: str) -> TypedFunction:
        bound = {name: sympy.Dummy(name, dummy_index=0, real=True) for name in names}
        return TypedFunction(substitute(formula, bound), sympy.Tuple(*bound.values()))

    @property
    def free_symbols(self) -> set[sympy.Symbol]:
        return self.args[0].free_symbols - set(self.args[1])

    def __call__(self, *values: sympy.Expr) -> sympy.Expr:
        return self.args[0].xreplace(dict(zip(self.args[1], values, strict=True)))

    @property
    def expr(self) -> sympy.Expr:
        return self(*(symbol(x.name) for x in self.args[1]))

    def _sympystr(self, printer: Any) -> str:
        return repr(printer._print(self.expr))

    def _latex(self, printer: Any) -> str:
        return printer._print(self.expr)


def _formula(source: object, role: str, named: dict[str, str]) -> sympy.Expr:
    if source is None:
        raise InputError(f"{role} is missing. Give a formula, or one of {', '.join(named)}.")
    if isinstance(source, str):
        source = named.get(source.strip().lower(), source)
    is_word = isinstance(source, str) and source.isidentifier() and len(source) > 2
    if named and is_word and not find_function(str(source)):
        raise InputError(f"{role} must be a formula, or one of {', '.join(named)}, not {source!r}.")
    try:
        return read_formula(source)
    except InputError as error:
        raise InputError(f"{role}: {error}") from None


def _require_convex(function: sympy.Expr, variable: sympy.Symbol, role: str) -> None:
    try:
        convex_cases(function, variable)
    except InputError as error:
        raise InputError(f"{role}: {error}") from None


def read_loss(source: object, role: str) -> TypedFunction:
    """A function of the label y and the prediction t. Its convexity may depend on the labels."""
    if isinstance(source, TypedFunction):
        return source
    if "t" not in names_in(formula := _formula(source, role, LOSSES)):
        raise InputError(f"{role} must be a formula in the label y and the prediction t.")
    return TypedFunction.of(formula, "y", "t")


def read_penalty(source: object, role: str) -> TypedFunction:
    """A convex function of one weight, which is called w or t."""
    if not isinstance(source, TypedFunction):
        names = names_in(formula := _formula(source, role, PENALTIES))
        variable = next((x for x in ("w", "t", "x", "z") if x in names), None)
        if variable is None and names:
            raise InputError(f"{role} must be a formula in the weight w, but has {names[0]}.")
        source = TypedFunction.of(substitute(formula, {variable or "w": symbol("w")}), "w")
    _require_convex(source.expr, symbol("w"), role)
    return source


def read_labels(source: object, role: str) -> TypedFunction:
    """A function of the teacher's output z and the noise xi."""
    if isinstance(source, TypedFunction):
        return source
    if not {"z", "xi"} & set(names_in(formula := _formula(source, role, {}))):
        raise InputError(f"{role} must be a formula in the teacher's output z and the noise xi.")
    return TypedFunction.of(formula, "z", "xi")


def read_law(source: object, role: str) -> Distribution:
    """The distribution of one number."""
    if (law := as_distribution(source, role)).dimension != 1:
        raise InputError(f"{role} must be the distribution of one number, not of pairs.")
    return law
