import pickle

import pytest
import sympy

import theorykit as tk
from tests.support import assert_close


def test_which_name_is_random():
    assert tk.expect("x^2").expr == 1
    assert tk.expect("a*z^2").parameters == ("a",)
    assert tk.expect("z*x^2", variable="x").parameters == ("z",)
    assert tk.expect("(x + y)^2", variable=["x", "y"]).expr == 2
    assert tk.expect("x*y", variable="x, y", covariance=[[2, "1/2"], ["1/2", 1]]).expr * 2 == 1


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("a*x", {}, "variable is unclear"),
        ("u*z", {"rho": 0.5}, "u and v"),
        ("u*v", {"rho": 1.5}, "between -1 and 1"),
        ("a*b", {"variable": "x"}, "nothing in it is random"),
        ("x*y", {"variable": "x,y", "covariance": [[1, 2], [2, 3]]}, "negative eigenvalue"),
        ("x*y", {"variable": "x,y", "covariance": [[1, 0], [1, 2]]}, "symmetric"),
        ("x*y", {"variable": "x,y", "covariance": [[1]]}, "2×2"),
        ("u*v", {"rho": 0, "covariance": [[1, 0], [0, 1]]}, "not both"),
        ("a*z", {"positive": ["b"]}, "no parameter"),
        ("z", {"breakpoints": [0]}, "Python functions"),
    ],
)
def test_bad_input(formula, options, cause):
    with pytest.raises(tk.InputError, match=cause):
        tk.expect(formula, **options)


def test_a_positive_parameter_stays_positive():
    with pytest.raises(tk.InputError, match="positive"):
        tk.expect("abs(a*z)", positive=["a"]).subs(a=-1)


def central_difference(quantity, name, point):
    step = sympy.Rational(1, 10**12)
    above, below = (quantity.subs({name: point + h}).evalf(40) for h in (step, -step))
    return (above - below) / (2 * step)


@pytest.mark.parametrize(
    ("formula", "options", "name"),
    [
        ("tanh(a*z + 1)^2", {}, "a"),
        ("step(z - a)*tanh(z)", {}, "a"),
        ("abs(tanh(z) - a)", {}, "a"),
        ("tanh(z)^2", {"covariance": [["a"]]}, "a"),
        ("tanh(u)*sign(v)", {"rho": "rho"}, "rho"),
    ],
)
def test_derivative_of_an_integral(formula, options, name):
    quantity, point = tk.expect(formula, **options), sympy.Rational(2, 5)
    expected = central_difference(quantity, name, point)
    assert_close(quantity.diff(name).subs({name: point}).evalf(20), expected, 20)


def test_series_of_an_integral():
    a = sympy.Symbol("a", real=True)
    # tanh(x)² = x² − 2x⁴/3 + …, and E z⁴ = 3.
    assert tk.expect("tanh(a*z)^2").series("a", 0, 6).expr == a**2 - 2 * a**4


def test_an_integral_prints_and_pickles():
    quantity = pickle.loads(pickle.dumps(tk.expect("tanh(a*z)^2")))
    assert not quantity.is_closed_form
    assert str(quantity.expr) == "E[tanh(a*z)**2]"
    assert sympy.latex(quantity).startswith(r"\mathbb{E}\left[")
    assert quantity.subs(a=0).expr == 0


@pytest.mark.parametrize(
    "formula",
    ["abs(tanh(a*z))", "relu(a*z)*sech(z)", "step(a*z)*tanh(z)", "log(a^2 + z^2)*sech(z)"],
)
def test_no_derivative_is_made_up_at_a_kink(formula):
    with pytest.raises(tk.TheoryError, match="a = 0"):
        tk.expect(formula).diff("a").subs(a=0).evalf()


def test_one_sided_expansions_at_a_kink():
    a = sympy.Symbol("a", real=True)
    # softsign(x)² = x² − 2|x|³ + …, and E|z|³ = 2√(2/π).
    series = tk.expect("softsign(a*z)^2").series("a", 0, 4).expr
    assert sympy.expand(series - a**2 + 4 * sympy.sqrt(2 / sympy.pi) * a**3) == 0
    below = tk.expect("step(a*z)*tanh(z)").limit("a", 0, dir="-")
    assert_close(below.evalf(20), (-tk.expect("abs(tanh(z))") / 2).evalf(20), 20)
