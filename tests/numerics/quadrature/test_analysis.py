import mpmath
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from sympy import Rational, cos, erf, exp, log, sin, tanh

import theorykit as tk
from theorykit.formulas.structure import X, Y, normal_form, parity
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.cells import cells
from theorykit.numerics.quadrature.pieces import pieces
from theorykit.numerics.quadrature.ranges import Range, Ranges
from theorykit.numerics.quadrature.survey import survey
from theorykit.numerics.quadrature.zeros import zeros

FORMULAS = [
    tanh(3 * X) - X + X**3,
    log(1 + exp(X)) - X,
    sin(5 * X) * exp(-(X**2)),
    sympy.Max(X, cos(X)) / (1 + X**2),
    sympy.Piecewise((X, X > 1), (1 + erf(X), True)),
    sympy.Abs(X - 1) ** Rational(1, 3) + sympy.floor(X),
    1 - tanh(X) ** 2,
    1 - 1 / (1 + exp(-X)),
]


def value_at(formula, x):
    return mpmath.mpf(formula.xreplace({X: Rational(x)}).evalf(40))


@given(st.sampled_from(FORMULAS), st.floats(-8, 8), st.floats(0, 4), st.sampled_from([0, 0.3, 1]))
def test_ranges_hold_the_values(formula, start, width, share):
    ctx, x = context(48), start + width * share
    low, high = Ranges(Range(ctx.convert(start), ctx.convert(start + width)), ctx)(formula)
    assert low <= value_at(formula, x) <= high


@pytest.mark.parametrize("formula", FORMULAS)
def test_normal_form_keeps_the_value(formula):
    for x in (-2.5, 0.75, 3):
        assert mpmath.almosteq(value_at(normal_form(formula), x), value_at(formula, x), 1e-15)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [(X * tanh(X), 1), (sin(X) * cos(X * Y), -1), (abs(X + Y), 1), (exp(X), 0), (X + X**2, 0)],
)
def test_parity(formula, expected):
    assert parity(formula) == expected


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (cos(X) - X, [0.7390851332151607]),
        (exp(X) - 1 - X, [0]),
        (X**2 - 2 * X + 1 - Rational(1, 10**20), [1 - 1e-10, 1 + 1e-10]),
        (sin(X), [-mpmath.pi, 0, mpmath.pi]),
        (2 + sin(X), []),
    ],
)
def test_zeros(formula, expected):
    ctx = context(256)
    found = sorted(float(x) for x in zeros(formula, Range(ctx.mpf(-4), ctx.mpf(5)), ctx))
    assert found == pytest.approx([float(x) for x in expected], abs=1e-14)


def test_nested_switches_are_cut_from_the_inside():
    found = pieces(abs(abs(X) - 1), Rational(-2), Rational(2))
    assert found == ((-X - 1, -2, -1), (X + 1, -1, 0), (1 - X, 0, 1), (X - 1, 1, 2))


def test_too_many_kinks_are_refused():
    with pytest.raises(tk.ConvergenceError, match="more than 4,000"):
        pieces(sympy.floor(10**4 * X), Rational(0), Rational(1))


def test_the_survey_finds_a_bump_that_no_grid_would():
    centre = Rational(13, 7)
    plan = survey((1 + exp(-(10**16) * (X - centre) ** 2)) * exp(-(X**2)), context(192), 60)
    (panel,) = (p for p in plan.panels if p.stretch.low < 13 / 7 < p.stretch.high)
    assert panel.stretch.width < 20 * 1e-8  # So many widths of the bump.


def test_cells_cover_a_region_once():
    region = sympy.Heaviside(1 - X**2 - Y**2) * sympy.Heaviside(Y - X)
    area = sum(
        mpmath.quad(
            sympy.lambdify(X, cell.top - cell.bottom, "mpmath"), [float(cell.low), float(cell.high)]
        )
        for cell in cells(region, 4, lambda argument: True)
    )
    assert area == pytest.approx(mpmath.pi / 2)
