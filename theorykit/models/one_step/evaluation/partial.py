"""A partial derivative of a formula, as one node of a SymPy expression.

Written out by implicit differentiation, a third derivative has thousands of terms that cancel.
The formulas are cheap at any precision, so finite differences give the same digits far sooner.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import sympy

from theorykit.display.latex import latex
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.floats import exact_value
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.models.one_step.evaluation.node import NamedNode, latex_name
from theorykit.models.one_step.evaluation.point import Point, as_number
from theorykit.numerics.precision import Approximation, context

INVERSE = "1/"
_SPARE_BITS = 16
_VARIABLES = {"ridge": sympy.Symbol("lambda"), "mu2_squared": sympy.Symbol("mu2") ** 2}


class PartialNode(NamedNode):
    """Its name lists the formula and the variables, as in "q psi1 ridge ridge".

    A variable is an input or, for an input that is infinite, its inverse, as in "1/psi2".
    """

    @classmethod
    def of(cls, name: str, variables: list[str], inputs: Mapping[str, sympy.Expr]) -> sympy.Expr:
        formula, *earlier = name.split()
        return cls(" ".join([formula, *sorted(earlier + variables)]), *inputs.values())

    @property
    def formula(self) -> str:
        return self.name.split()[0]

    @property
    def orders(self) -> Counter[str]:
        return Counter(self.name.split()[1:])

    def _partial(self, name: str) -> sympy.Expr:
        return self.of(self.name, [name], self.inputs)

    def doit(self, **hints: object) -> sympy.Expr:
        is_odd = self.inputs["mu1"] == 0 and self.orders["mu1"] % 2  # Only μ1² enters a formula.
        return sympy.S.Zero if is_odd else self

    def approximate(self, ctx: Context) -> Approximation:
        """From each side of the point, so that a kink narrower than the step cannot hide."""
        inputs = {key: _rounded(x, ctx) for key, x in self.point.inputs.items()}
        if infinite := [key for key in self.orders if inputs.get(key) is sympy.oo]:
            raise InputError(f"There is no derivative in {infinite[0]} at oo. Try series().")
        fine = context((self.orders.total() + 1) * (ctx.prec + _SPARE_BITS))
        step = sympy.Rational(1, 2**ctx.prec)
        forward, backward = (self._difference(inputs, side * step, fine) for side in (1, -1))
        error = abs(forward.value - backward.value) + forward.error + backward.error
        return Approximation(+ctx.convert(forward.value), 2 * ctx.convert(error))

    def _difference(
        self, inputs: Mapping[str, sympy.Expr], step: sympy.Expr, ctx: Context
    ) -> Approximation:
        """The quotient of differences. At the end of a range, a step back is two forward."""
        orders = self.orders
        starts = {key: inputs.get(key, sympy.S.Zero) for key in orders}
        steps = {key: x * step if x else max(step, -2 * step) for key, x in starts.items()}
        terms = []
        for counts in itertools.product(*(range(order + 1) for order in orders.values())):
            moved, weight = dict(inputs), 1
            for (key, order), count in zip(orders.items(), counts, strict=True):
                x = starts[key] + count * steps[key]
                moved[key.removeprefix(INVERSE)] = x if key in inputs else 1 / x if x else sympy.oo
                weight *= (-1) ** (order - count) * math.comb(order, count)
            terms.append(weight * self._value(moved, ctx))
        volume = as_number(sympy.Mul(*(steps[key] ** order for key, order in orders.items())), ctx)
        rounding = 4 * ctx.eps * ctx.fsum(terms, absolute=True)
        return Approximation(ctx.fsum(terms) / volume, rounding / abs(volume))

    def _value(self, inputs: Mapping[str, sympy.Expr], ctx: Context) -> Number:
        point = Point(self.theory, inputs)
        value = point.approximate(self.formula, ctx).value
        if ctx.isinf(value):
            raise DivergenceError(f"There is no derivative at {point.regime}: a trace is infinite.")
        return value

    def _variables(self) -> list[tuple[sympy.Expr, int]]:
        def variable(key: str) -> sympy.Expr:
            if key.startswith(INVERSE):
                return 1 / variable(key.removeprefix(INVERSE))
            return _VARIABLES.get(key, sympy.Symbol(key))

        return [(variable(key), order) for key, order in self.orders.items()]

    def _sympystr(self, printer: Any) -> str:
        variables = ", ".join(str(x) for x, order in self._variables() for _ in range(order))
        return f"D[{variables}]{self.formula}({self._shown_inputs(printer)})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        partials = "".join(
            rf"\partial_{{{latex(x, fold_short_frac=True)}}}" + f"^{{{order}}}" * (order > 1)
            for x, order in self._variables()
        )
        shown = (
            rf"{partials} {latex_name(self.formula)}\!\left({self._shown_inputs(printer)}\right)"
        )
        return rf"\left[{shown}\right]^{{{exp}}}" if exp else shown


def _rounded(constant: sympy.Expr, ctx: Context) -> sympy.Expr:
    """A fraction that is nearer than one step, so that no integral is needed to more digits."""
    if constant.is_Rational or constant is sympy.oo:
        return constant
    number = as_number(constant, context(ctx.prec + _SPARE_BITS))
    return exact_value(number)
