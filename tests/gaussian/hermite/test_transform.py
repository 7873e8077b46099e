"""The numerical pass, on functions whose coefficients are known by another route."""

import math

import mpmath
import pytest
import sympy

import theorykit as tk
from tests.support import assert_close
from theorykit.means.integration import hermite_transform
from theorykit.numerics.precision import context


def assert_within_errors(function, degrees, bits):
    """The general term is exact, and shares no code with the pass."""
    exact = tk.hermite(function).coefficients(degrees.stop, digits=bits // 3 + 30)
    approximations = hermite_transform.transform(tk.activation(function).expr, degrees, bits)
    ctx = context(bits + 100)
    scale = max(abs(ctx.mpf(str(value))) for value in exact)
    for k, (value, error) in zip(degrees, approximations, strict=True):
        assert abs(ctx.mpf(str(exact[k])) - value) <= error < ctx.ldexp(scale, 20 - bits), k


@pytest.mark.parametrize(
    "function",
    [
        "erf(z)",
        "erf(300*z - 100)",
        "exp(-10^6*(z - 1/3)^2)",
        "exp(-(z - 9)^2)",
        "relu(z - 1/7)",
        "abs(z)^(-2/5)",
        "cos(7*z + 1)",
        pytest.param("z^8*exp(-z^2/8)", marks=pytest.mark.slow),
    ],
)
def test_errors_cover_the_truth(function):
    assert_within_errors(function, range(90), 120)


@pytest.mark.parametrize(
    "degrees", [range(1, 60, 2), range(7, 30), pytest.param(range(451), marks=pytest.mark.slow)]
)
def test_any_range_of_degrees(degrees):
    assert_within_errors("erf(2*z)", degrees, 80)


@pytest.mark.parametrize("frequency", range(20, 200, 23))
def test_a_fast_wave_is_not_aliased(frequency):
    assert_within_errors(f"z + cos({frequency}*z)", range(6), 60)


def test_tiny_coefficients_keep_their_digits():
    """sin(z)/z is the mean of cos(tz) over t in (0, 1)."""
    values = tk.hermite("sinc(z)").coefficients(61, digits=20)
    with mpmath.workdps(40):
        for k in (0, 2, 60):
            size = mpmath.gammainc((k + 1) / 2, 0, 0.5) * mpmath.sqrt(2) ** (k - 1)
            assert_close(values[k], (-1) ** (k // 2) * size / mpmath.sqrt(math.factorial(k)), 20)


def test_a_staircase_is_a_sum_of_steps():
    values = tk.hermite("floor(z)").coefficients(8, digits=25)
    with mpmath.workdps(50):
        expected = mpmath.fsum(
            mpmath.npdf(n) * (n * n - 1) for n in range(-20, 21)
        ) / 6 ** mpmath.mpf(0.5)
        assert_close(values[3], expected, 25)
    assert values[6] == 0


def test_a_shifted_singularity_whose_square_barely_has_a_mean():
    values = tk.hermite("abs(z - 1)^(-49/100)").coefficients(45, digits=20)
    with mpmath.workdps(40):
        p = mpmath.mpf(-49) / 100
        centred = 2 ** (p / 2) * mpmath.gamma((p + 1) / 2) / mpmath.sqrt(mpmath.pi)
        assert_close(values[0], centred * mpmath.hyp1f1(-p / 2, 0.5, -0.5), 20)


def test_mass_far_from_zero():
    """Past 12, tanh is 1 − 2 exp(−2z) to 20 digits."""
    values = tk.hermite("step(z - 12)*tanh(z)").coefficients(3, digits=18)
    with mpmath.workdps(40):
        assert_close(values[0], mpmath.ncdf(-12) - 2 * mpmath.e**2 * mpmath.ncdf(-14), 18)


@pytest.mark.parametrize(
    "ask", [lambda h: h.coefficients(40), lambda h: h[3].evalf(), lambda h: h[41].evalf()]
)
def test_an_unproved_zero_is_refused_without_a_long_search(ask):
    with pytest.raises(tk.ConvergenceError, match=r"odd part .* seems to be a polynomial"):
        ask(tk.hermite("atan(sinh(z)) - 2*atan(tanh(z/2)) + 1"))


def test_a_tiny_part_is_not_taken_for_an_identity():
    """To first order in a shift, the coefficients are those of the derivative."""
    shifted, slope = tk.hermite("tanh(z + 10^(-50))"), tk.hermite("sech(z)^2/10^50")
    assert_close(shifted.coefficients(35, digits=10)[34], slope[34].evalf(15), 10)


@pytest.mark.slow
@pytest.mark.parametrize("part", ["step(z - 30)*atan(z)", "exp(-10^6*(z - 1/3)^2)*atan(z)"])
def test_a_part_between_or_beyond_the_probes_is_not_missed(part):
    expected = tk.expect(f"{part}*h2").evalf(15)
    assert_close(tk.hermite(f"tanh(z) + {part}")[2].evalf(10), expected, 10)


def test_too_many_digits_are_refused_before_the_work_is_done():
    budget = hermite_transform.TransformBudget()
    allowed = budget.sampling.left
    with pytest.raises(tk.ConvergenceError, match="fewer digits"):
        hermite_transform.transform(tk.activation("tanh").expr, range(1, 4, 2), 6_700, budget)
    assert budget.sampling.left > 0.95 * allowed


@pytest.mark.slow
def test_a_grid_that_is_chosen_with_few_bits_gives_many():
    expected = tk.expect("sech(z)^2").evalf(405)  # By Stein's lemma.
    assert_close(tk.hermite("tanh").coefficients(2, digits=400)[1], expected, 400)


def test_the_budget_ends_a_long_pass(monkeypatch):
    monkeypatch.setattr(hermite_transform, "_MOST_RECURRENCE", 1_000)
    with pytest.raises(tk.ConvergenceError, match="fewer coefficients or fewer digits"):
        tk.hermite("tanh").coefficients(200)


def test_global_precision_is_neither_read_nor_changed():
    with mpmath.workdps(5):
        value = tk.hermite("tanh(3*z/2)").coefficients(2, digits=30)[1]
        assert mpmath.mp.dps == 5
    assert isinstance(value, sympy.Float)
    assert_close(value, tk.expect("3/2*sech(3*z/2)^2").evalf(35), 30)
