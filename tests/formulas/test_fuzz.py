"""The reader on random text: a formula has its value, and anything else gives a TheoryError."""

import math
import random
import warnings

import pytest
import sympy
from hypothesis import settings

import theorykit as tk
from tests.formulas.grammar import NAMES, POINTS, STYLES, Writer, mutated
from theorykit.equations.reading import Notation
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.reading.reader import read_formula

pytestmark = pytest.mark.hypothesis


def value_of(expr, at):
    if hasattr(expr, "integrand"):
        (name,) = expr.variables
        return sum(share * value_of(expr.integrand, at | {name: t}) for t, share in POINTS)
    means = {x: sympy.Dummy(real=True) for x in outermost_means(expr)}
    known = at | {dummy: value_of(mean, at) for mean, dummy in means.items()}
    plain = {x: sympy.Symbol(f"x{k}", real=True) for k, x in enumerate(known)}
    form = NumpyForm(expr.xreplace(means).xreplace(plain), [x.name for x in plain.values()])
    return float(form(*known.values()))


def outermost_means(expr):
    return {expr} if hasattr(expr, "integrand") else set().union(*map(outermost_means, expr.args))


def case(seed):
    """A formula, and the text and function that read it: alone, or as an equation with `where`."""
    draw = random.Random(seed)
    style = draw.choice(STYLES)
    if draw.random() < 0.7:
        typed = Writer(draw, style).formula(3)
        return typed, typed.text, lambda text: read_formula(text, averages=True)
    part = Writer(draw, style).formula(1, ("x",))
    typed = Writer(draw, style, {"F": part}).formula(3)
    form = draw.choice(["m = @", "m(z) = @.", r"\begin{align} p &= 1, \\ m &= @ \end{align}"])
    notation = Notation({"F(x)": part.text}, names=["m"])
    text = form.replace("@", typed.text)
    return typed, text, lambda text: notation.equations(text, "z", ["m", "p"])[-1][1]


def expected_value(typed, at):
    """The value, or None if there is none or it is ill-conditioned."""
    try:
        value, beside = (typed.value({k: x * f for k, x in at.items()}) for f in (1, 1 + 1e-12))
    except (ArithmeticError, ValueError):
        return None
    return value if math.isclose(value, beside, rel_tol=1e-9) else None


def well_formed(seed):
    typed, text, read = case(seed)
    draw = random.Random(seed)
    at = {name: draw.uniform(-1, 2) for name in NAMES}
    expected = expected_value(typed, at)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            expr = read(text)
    except tk.TheoryError:
        return "refused" if expected is not None else "no value"
    if expected is None:
        return "no value"
    found = value_of(expr, {sympy.Symbol(name, real=True): x for name, x in at.items()})
    assert found == pytest.approx(expected, rel=1e-8, abs=1e-11), text
    return "equal"


def damaged(seed):
    _, text, read = case(seed)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            assert isinstance(read(mutated(random.Random(seed), text)), sympy.Expr)
    except tk.TheoryError:
        return "refused"
    return "read"


def test_a_well_formed_formula_has_its_value():
    outcomes = [well_formed(seed) for seed in range(4 * settings().max_examples)]
    assert outcomes.count("equal") > 10 * outcomes.count("refused")


def test_damaged_text_is_read_or_refused():
    assert {damaged(seed) for seed in range(6 * settings().max_examples)} == {"read", "refused"}


@pytest.mark.parametrize(
    "text",
    [
        r"\mathbb{E}_{w \sim \mathcal{N}(1, (1, 2))}[w]",
        "-where(z > 0, exp((1, 2)), z)",
        "Piecewise(((1, 2), z > 0), (0, True))",
        r"\int_0^{\sqrt{-1}} Dz\, z",
    ],
)
def test_a_value_of_the_wrong_kind_is_refused(text):
    with pytest.raises(tk.InputError):
        read_formula(text, averages=True)


def test_a_mean_of_cases_may_stand_in_a_condition():
    mean = "E[elu(tanh(g)), g]"  # 0.0774 by scipy.integrate.quad
    above = tk.Quantity(f"indicator({mean} > a)")
    assert [float(above.subs(a=a)) for a in (0.05, 0.1)] == [1, 0]
    system = tk.self_consistent("m = where(E[elu(tanh(m + g)), g] > 0, 1, 2)")
    assert float(system.solve(start=1.5)["m"]) == 1


def test_a_law_does_not_reach_into_another_average():
    assert tk.Quantity(r"\mathbb{E}_{u \sim N(1, 4)}[u^2 + \mathbb{E}_u[u^2]]").expr == 6
    assert tk.Quantity(r"\mathbb{E}_{x \sim N(1, 4), y \sim N(x, 1)}[y^2]").expr == 6
    with pytest.raises(tk.InputError, match="Rename"):
        tk.Quantity(r"\mathbb{E}_{u \sim N(v, 1)}[\mathbb{E}_v[u*v]]")
