import pytest
import sympy

from theorykit.formulas.power_series import power_series

t, a, b = sympy.symbols("t a b", positive=True)


@pytest.mark.parametrize(
    "expr",
    [
        (a + t) ** 3 / (b + a * t) ** 2,
        sympy.sqrt(a + b * t + t**2) / t,
        (1 / (1 + t) - 1 + t) / t**2,
        (t + t**2) ** 7 + 1 / (1 / t + a),
    ],
)
def test_it_is_sympy_s_series(expr):
    assert sympy.simplify(power_series(expr, t, 3) - expr.series(t, 0, 3).removeO()) == 0


@pytest.mark.parametrize("expr", [sympy.sqrt(t), sympy.log(1 + t), a**t])
def test_anything_else_is_left_to_sympy(expr):
    assert power_series(expr, t, 3) is None
