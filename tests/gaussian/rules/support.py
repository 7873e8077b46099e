"""The value of a symbolic answer itself. `Quantity.subs` would derive a new one."""

import sympy

from theorykit.formulas.symbols import substitute
from theorykit.numerics.evaluate import evalf


def general_value(quantity, point, digits=20):
    values = {name: sympy.Rational(value) for name, value in point.items()}
    return evalf(substitute(quantity.expr, values), digits)
