"""A formula without a closed form, as a node of a SymPy expression."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from typing import Any, ClassVar

import sympy
from sympy.core.symbol import Str

from theorykit.caching import cached
from theorykit.definitions import expansion
from theorykit.formulas.mpmath_form import Context
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.models.one_step.evaluation.arrays import evaluate_arrays
from theorykit.models.one_step.evaluation.leading import plain
from theorykit.models.one_step.evaluation.point import Point
from theorykit.models.one_step.evaluation.theory import Theory
from theorykit.numerics.evaluate import sign_of
from theorykit.numerics.nodes import Node
from theorykit.numerics.precision import Approximation
from theorykit.reading.numbers import nonnegative


class NamedNode(Node):
    """A real function of the inputs of `theory`. Its arguments are its name and those inputs."""

    theory: ClassVar[type[Theory]]
    omitted: ClassVar[tuple[str, ...]] = ()
    is_real = True

    def __new__(cls, name: str | Str, *inputs: sympy.Expr) -> sympy.Expr:
        return super().__new__(cls, Str(str(name)), *inputs)

    @classmethod
    def input_names(cls) -> list[str]:
        own = dataclasses.fields(cls.theory)[len(dataclasses.fields(Theory)) :]
        return [field.name for field in own if field.name not in cls.omitted]

    @property
    def name(self) -> str:
        return self.args[0].name

    @property
    def inputs(self) -> dict[str, sympy.Expr]:
        return dict(zip(self.input_names(), self.args[1:], strict=True))

    @property
    def point(self) -> Point:
        """The inputs, after checking what substitution may have put there."""
        inputs = {name: settled(value) for name, value in self.inputs.items()}
        for name, value in inputs.items():
            if "mu1" not in name:
                nonnegative(value, name, allow_zero="psi" not in name, allow_infinite=True)
        return Point(self.theory, inputs)

    def doit(self, **hints: object) -> sympy.Expr:
        """Closing its inputs would change no value."""
        return self

    def smooth_beside(self, name: str, point: sympy.Expr, side: int) -> sympy.Expr:
        """The theory is analytic inside its domain, so only its inputs can have a kink."""
        inputs = (expansion.smooth_beside(x, name, point, side) for x in self.args[1:])
        return self.func(self.args[0], *inputs)

    def _partial(self, name: str) -> sympy.Expr:
        """The derivative in one input."""
        raise NotImplementedError

    def _eval_derivative(self, symbol: sympy.Symbol) -> sympy.Expr:
        moving = {name: x for name, x in self.inputs.items() if symbol in x.free_symbols}
        return sympy.Add(*(self._partial(name) * x.diff(symbol) for name, x in moving.items()))

    def _shown_inputs(self, printer: Any) -> str:
        return ", ".join(printer._print(x) for name, x in self.inputs.items() if "mu" not in name)

    def _sympystr(self, printer: Any) -> str:
        return f"{self.name}({self._shown_inputs(printer)})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        head = latex_name(self.name) + (f"^{{{exp}}}" if exp else "")
        return rf"{head}\!\left({self._shown_inputs(printer)}\right)"


class FormulaNode(NamedNode):
    """A formula of `theory`. At a limit it turns into its closed form."""

    def __new__(cls, name: str | Str, *inputs: sympy.Expr) -> sympy.Expr:
        node = super().__new__(cls, name, *inputs)
        if not Point(cls.theory, node.inputs).regime.limits:
            return node
        # At once, and nan for oo, or 0 × node would be 0 even where the node is infinite.
        value = node.point.expr(node.name)
        return sympy.nan if value is sympy.oo else value

    @classmethod
    def of(cls, name: str, formulas: Theory) -> sympy.Expr:
        return cls(name, *(plain(getattr(formulas, key)) for key in cls.input_names()))

    def approximate(self, ctx: Context) -> Approximation:
        return self.point.approximate(self.name, ctx)

    def array_form(self, names: tuple[str, ...]) -> Callable[..., Any]:
        forms = {key: NumpyForm(x, names) for key, x in self.inputs.items() if x.free_symbols}
        return lambda *arrays: evaluate_arrays(
            self.point, [self.name], {key: form(*arrays) for key, form in forms.items()}
        )[0]


def latex_name(name: str) -> str:
    """p1 and lambda_opt, with their subscripts."""
    subscripted = re.sub(r"_?(\d+|(?<=_)\w+)$", r"_{\\mathrm{\1}}", name)
    return re.sub("^lambda", r"\\lambda", subscripted)


def settled(value: sympy.Expr) -> sympy.Expr:
    """`value`, or S.Zero if it is 0 in disguise."""
    is_plain = value.is_Rational or value is sympy.oo or value.free_symbols
    return value if is_plain or _sign(value) else sympy.S.Zero


_sign = cached(1024)(sign_of)
