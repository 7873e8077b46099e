"""The errors that float64 quadrature reports, against 25 digits by the many-digit rules."""

import math
import random
from fractions import Fraction

import pytest
import scipy.stats as stats
import sympy
from hypothesis import settings

import theorykit as tk
from tests.gaussian.integration.bare import node
from theorykit.formulas.symbols import substitute
from theorykit.numerics.evaluate import evalf

pytestmark = pytest.mark.hypothesis

FUNCTIONS = [
    "tanh(@)", "erf(@)", "sigmoid(@)", "softplus(@)", "relu(@)", "abs(@)", "step(@)", "elu(@)",
    "gelu(@)", "atan(@)", "sech(@)", "logcosh(@)", "1/(1 + (@)^2)", "exp(-(@)^2)", "cos(@)",
    "log(Phi(@))", "phi(@)/Phi(@)", "sqrt(1 + (@)^2)", "hardtanh(@)", "(1 - tanh(@)^2)", "Phi(@)",
]  # fmt: skip
ON_A_LINE = ["a*z + b", "a*(z - b)", "z/a + b", "a*z", "z - b", "a*z^2 - b", "a*tanh(z) + b"]
LAWS = [
    stats.uniform(-1, 3), stats.laplace(), stats.expon(), stats.gamma(0.5), stats.beta(0.5, 2),
    stats.t(5), stats.logistic(), stats.pareto(4.5),
]  # fmt: skip


def random_case(seed, kind):
    """A mean, values of a and b, and a formula of means in one variable that equals it."""
    draw = random.Random(seed)
    reach = 2 if kind == "plane" else draw.choice([3, 7, 20])
    a = Fraction(draw.randint(8, 15), 8) * Fraction(2) ** draw.randint(-min(reach, 7), reach)
    b = Fraction(draw.randint(-31, 31), draw.choice([2, 8, 64]))
    arguments = ON_A_LINE[:5] if kind == "plane" or reach > 7 else ON_A_LINE
    f, g, h = (draw.choice(FUNCTIONS).replace("@", draw.choice(arguments)) for _ in range(3))
    if kind == "plane":  # Three standard normals, of which the first two are independent.
        pairs = zip((f, g, h), ("((3*u + 4*v)/5)", "((4*u - 3*v)/5)", "u"), strict=True)
        mean = node("{}*{} + {}".format(*(x.replace("z", z) for x, z in pairs)), variable="u v")
        return mean, a, b, node(f) * node(g) + node(h)
    formula = draw.choice([f"{f}*{g}", f"({f})^2 - {g}", f, f"({f})^2", f"exp(b*z/2)*{f}"])
    if reach > 3 or kind == "density":
        formula = formula.replace("cos(", "tanh(")  # Fast waves take long to give 25 digits.
    if kind == "line":
        return node(formula), a, b, node(formula)
    law = tk.distribution(draw.choice(LAWS))
    mean = law.expect(formula.replace("exp(b*z/2)*", "").replace("z", "t")).expr
    return mean, a, b, mean


def error_in_units_of_its_estimate(seed, kind):
    """None if either route declines."""
    mean, a, b, equal = random_case(seed, kind)
    if not hasattr(mean, "estimate_form"):
        return None
    value, error = map(float, mean.estimate_form(("a", "b"))(float(a), float(b)))
    try:
        exact = evalf(substitute(equal, {"a": sympy.S(a), "b": sympy.S(b)}), 25)
    except tk.ConvergenceError:
        return None
    return float(abs(sympy.Float(value, 25) - exact)) / error if error > 0 else None


@pytest.mark.parametrize(("kind", "share"), [("line", 0.5), ("density", 0.15), ("plane", 0.15)])
def test_the_estimate_covers_the_error(kind, share):
    seeds = range(int(share * settings().max_examples))
    ratios = {seed: error_in_units_of_its_estimate(seed, kind) for seed in seeds}
    known = {seed: ratio for seed, ratio in ratios.items() if ratio is not None}
    assert len(known) >= len(ratios) / 2
    assert not {seed: ratio for seed, ratio in known.items() if ratio > 1}


@pytest.mark.parametrize("b", [12, 25])
def test_the_estimate_covers_terms_that_cancel(b):
    value, error = node("tanh(z + b)^3 - 1").estimate_form(("b",))(b)
    # tanh³ x = 1 − 6 exp(−2x) + 18 exp(−4x) − …
    assert abs(value + 6 * math.exp(2 - 2 * b) - 18 * math.exp(8 - 4 * b)) < error < 1e-14
