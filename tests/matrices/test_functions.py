"""Functions of a matrix and pseudo-inverses, against integrals over the Marchenko–Pastur law."""

import pickle

import mpmath
import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import assert_close

MATRICES = {psi: tk.gaussian_matrix(psi, 1) for psi in (0.25, 1, 2, "psi")}
GRAMS = {psi: x.T @ x for psi, x in MATRICES.items()}
GRAM, LEVELS = GRAMS[2], tk.diagonal_matrix(1, [1, 3])


def wishart_mean(function, psi, at_zero=0):
    """Of the eigenvalues of XᵀX, to 30 digits."""
    with mpmath.workdps(34):
        root = mpmath.sqrt(psi)

        def integrand(angle):
            x = (1 - root) ** 2 + 4 * root * mpmath.sin(angle / 2) ** 2
            return 2 * psi * mpmath.sin(angle) ** 2 / (mpmath.pi * x) * function(x)

        bulk = mpmath.quad(integrand, [0, 0.03, 0.1, 0.3, 1, 1.5, 2, 2.5, mpmath.pi])
        return bulk + max(0, 1 - psi) * at_zero


def digits(value):
    return mpmath.nstr(value, 28, strip_zeros=False)


@pytest.mark.parametrize(
    ("formula", "function", "psi", "at_zero"),
    [
        ("sqrt(x)", mpmath.sqrt, 0.25, 0),
        ("(1 - exp(-30*x))/x", lambda x: -mpmath.expm1(-30 * x) / x, 0.25, 30),
        ("(1 - exp(-30*x))/x", lambda x: -mpmath.expm1(-30 * x) / x, 1, 0),
        ("exp(60 - 300*x)", lambda x: mpmath.exp(60 - 300 * x), 2, 0),
        ("tanh(2*(x - 2))", lambda x: mpmath.tanh(2 * (x - 2)), 2, 0),
        ("step(x - 1/10)*x^(-1/2)", lambda x: x**-0.5, 2, 0),
    ],
)
def test_a_function_alone(formula, function, psi, at_zero):
    trace = tk.limit_trace(GRAMS[psi].apply(formula))
    assert_close(trace.evalf(20), digits(wishart_mean(function, psi, at_zero)), 20)


@pytest.mark.slow
def test_a_function_that_is_singular_on_the_spectrum():
    assert_close(tk.limit_trace(GRAMS[1].apply("log(x)")).evalf(12), -1, 12)
    expected = (8 / (3 * sympy.pi)).evalf(20)
    assert_close(tk.limit_trace(tk.wigner_matrix(1).apply("abs(x)")).evalf(15), expected, 15)


def test_a_hundred_steps_of_gradient_descent():
    step = (1 - GRAM / 10) ** 100
    expected = wishart_mean(lambda x: 2 * (1 - x / 10) ** 200, 2)
    assert_close(tk.limit_trace(step @ LEVELS @ step.T).evalf(20), digits(expected), 20)


def test_two_functions_with_free_matrices_between_them():
    """For D free from H, tr f D g D = (tr D)² tr fg + Var D tr f tr g."""
    trace = tk.limit_trace(GRAM.apply("exp(-x)") @ LEVELS @ GRAM.apply("cos(x)") @ LEVELS)
    f, g = (lambda x: mpmath.exp(-x)), mpmath.cos
    expected = 4 * wishart_mean(lambda x: f(x) * g(x), 2) + wishart_mean(f, 2) * wishart_mean(g, 2)
    assert_close(pickle.loads(pickle.dumps(trace)).evalf(12), digits(expected), 12)


def test_a_curve_in_time_and_its_slopes():
    times = [0, 0.1, 1, 30]
    flow = GRAM.apply("exp(-t*x)")
    loss = tk.limit_trace(MATRICES[2] @ flow @ flow @ MATRICES[2].T)
    expected = [wishart_mean(lambda x, t=t: x * mpmath.exp(-2 * t * x) / 2, 2) for t in times]
    np.testing.assert_allclose(loss.to_numpy()(times), np.array(expected, float), rtol=1e-10)
    slope = wishart_mean(lambda x: -(x**2) * mpmath.exp(-2 * x), 2)
    assert_close(loss.diff("t").subs(t=1).evalf(15), digits(slope), 15)


def test_the_slope_in_a_size():
    """d/dψ of the log-determinant of XᵀX is log(ψ/(ψ − 1))."""
    slope = tk.limit_trace(GRAMS["psi"].apply("log(x)")).diff("psi").subs(psi=2)
    assert_close(slope.evalf(15), sympy.log(2).evalf(20), 15)


def test_rational_functions_keep_their_closed_forms():
    assert tk.limit_trace(GRAM.apply("x^2 + 1/x + 1")).expr == 8
    assert tk.limit_trace(GRAMS[0.25].apply("(1 - (1 - x)^2)/x")) == tk.Quantity("7/4")
    assert tk.limit_trace(GRAM.apply("exp(-t*x)")).subs(t=0).expr == 1
    assert tk.limit_trace(LEVELS.apply("log(x)") @ LEVELS) == tk.Quantity("3*log(3)/2")


def test_the_check_applies_the_function_to_a_sampled_matrix():
    x = MATRICES[0.25] @ LEVELS**0.5
    fit = (x.T @ x).apply("(1 - exp(-2*x))/x")
    assert tk.limit_trace(fit @ LEVELS).check(rng=0).status == "agrees"


def test_pseudo_inverses():
    wide, tall, general = (MATRICES[psi] for psi in (0.25, 2, "psi"))
    assert tk.limit_trace(wide.pinv() @ wide) == tk.Quantity("1/4")
    assert tk.limit_trace(tall.pinv() @ tall.pinv().T).expr == 1
    assert tk.limit_trace(tk.diagonal_matrix(1, [0, 2]).pinv()) == tk.Quantity("1/4")
    curve = tk.limit_trace(general.pinv() @ general.pinv().T).to_numpy()([0.25, 0.5, 1, 2, 3])
    np.testing.assert_allclose(curve, [1 / 3, 1, np.nan, 1, 1 / 2], rtol=1e-10)
    # A zero in a diagonal hides the rank from the shapes: half the columns leave a 2 × 1/2 matrix.
    masked = tall @ tk.diagonal_matrix(1, [0, 1])
    assert_close(tk.limit_trace((masked.T @ masked).pinv()).evalf(20), "0." + "3" * 25, 20)
    assert tk.limit_trace(wide.pinv().T @ LEVELS @ wide.pinv()).check(rng=0).status == "agrees"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: MATRICES[1].apply("exp(x)"), "but X is not symmetric"),
        (lambda: MATRICES[2].apply("exp(x)"), "square matrix"),
        (lambda: GRAM.apply("exp(-s*t)"), "variable is unclear"),
        (lambda: GRAM.apply(np.exp), "not a formula"),
        (lambda: GRAMS[0.25].apply("log(x)"), r"log\(x\) of x = X.T @ X is not defined"),
        (lambda: (GRAM - 1).apply("sqrt(x)"), "X.T @ X is not defined on its spectrum"),
        (lambda: GRAM.apply("exp(x)/(x - 1)"), "a pole at 1"),
        (lambda: GRAMS[0.25].apply("1/x"), "X.T @ X has no inverse"),
        (lambda: (LEVELS - 1).apply("log(x)"), "not defined at the eigenvalue 0"),
        (lambda: (GRAM.apply("abs(x - 1)") @ LEVELS) ** 2, "a kink"),
        (lambda: (GRAM.apply("exp(x)") + LEVELS).inv(), "inside an inverse"),
        (lambda: (GRAM.apply("exp(x)") @ LEVELS) ** 3, "limit of 2"),
        (lambda: MATRICES[1].pinv() @ MATRICES[1], r"X.pinv\(\) grows without bound"),
    ],
)
def test_refusals_name_the_subexpression(build, message):
    with pytest.raises(tk.TheoryError, match=message):
        tk.limit_trace(build())


def test_a_projection_on_everything_leaves_exactly_nothing():
    points = MATRICES["psi"] @ LEVELS**0.5
    rest = 1 - points.pinv() @ points
    assert tk.limit_trace(rest @ LEVELS @ rest).subs(psi=2).evalf(5) == 0


@pytest.mark.parametrize("law", ["exponential", "uniform"])
def test_a_projection_does_not_depend_on_powers_that_come_close_to_zero(law):
    """The decorrelator of Tse and Hanly (1999) keeps the share 1 − α, with any fading."""
    codes, powers = tk.gaussian_matrix(1, "alpha"), tk.diagonal_matrix("alpha", law)
    b, h = 2 * codes @ powers**0.5, codes @ powers @ codes.T
    for projection in b @ b.pinv(), b @ (b.T @ b).inv() @ b.T, h @ h.pinv(), h.pinv() @ h:
        assert tk.limit_trace(1 - projection).subs(alpha="1/4") == tk.Quantity("3/4")
    assert tk.limit_trace(b.pinv() @ b).subs(alpha="1/4").evalf(10) == pytest.approx(1)
    assert tk.limit_trace(1 - h @ h.pinv()).subs(alpha=2).evalf(10) == 0


@pytest.mark.parametrize("law", [{0: "1/2", "uniform": "1/2"}, "relu"])
def test_a_diagonal_with_zeros_is_not_cancelled(law):
    powers = tk.diagonal_matrix(1, tk.distribution("normal").apply(law) if law == "relu" else law)
    b = MATRICES[2] @ powers
    with pytest.raises(tk.TheoryError, match=r"no inverse|no finite mean"):
        tk.limit_trace(b @ (b.T @ b).inv() @ b.T)


@pytest.mark.slow
def test_the_spectrum_of_a_pseudo_inverse():
    spectrum = tk.limit_spectrum(GRAMS[0.25].pinv())
    assert spectrum.edges == pytest.approx((4 / 9, 4), rel=1e-10)
    assert spectrum.atoms == {0: pytest.approx(0.75, rel=1e-10)}


def test_the_identity_function():
    assert tk.limit_trace(GRAM.apply("x") @ GRAM ** "a").subs(a=1).expr == 6


def test_a_jump_times_another_matrix():
    """A free factor gives its mean, 2, both on the band and at the atom."""
    share = tk.limit_trace(GRAMS[0.25].apply("step(1 - x)") @ LEVELS)
    above = mpmath.quad(lambda x: mpmath.sqrt((2.25 - x) * (x - 0.25)) / x, [1, 2.25]) / 2 / np.pi
    assert float(share.evalf(10)) == pytest.approx(2 * (1 - float(above)), rel=1e-9)


def test_a_curve_sees_what_lies_between_its_points():
    """At t = 10¹², exp(−t x) is 0 at every Chebyshev point, but adds 1/√(πt) at the hard edge."""
    from theorykit.matrices import functions

    node = tk.limit_trace(GRAMS[1].apply("1 + exp(-t*x)")).expr
    near, far = functions._curve(node, {"t": np.array([3.0, 1e12])})
    assert near == pytest.approx(
        1 + float(wishart_mean(lambda x: mpmath.exp(-3 * x), 1)), rel=1e-10
    )
    assert np.isnan(far)


def test_square_roots_of_a_random_covariance():
    """With S = XᵀX of ratio 1/2, Z = Y S^½ has the singular values of Y Xᵀ."""
    other = tk.gaussian_matrix(3, 1)
    points = other @ GRAM**0.5
    product = other @ MATRICES[2].T
    expected = float(tk.limit_trace((product @ product.T + 1).inv()))
    assert float(tk.limit_trace((points @ points.T + 1).inv())) == pytest.approx(expected)
    assert float(tk.limit_trace((points.T @ points + 1).inv())) == pytest.approx(3 * expected - 2)
    root = (GRAM - 1) ** 0.5
    with pytest.raises(tk.InputError, match="not defined on its spectrum"):
        tk.limit_trace((other @ root @ root @ other.T + 9).inv())


@pytest.mark.slow
def test_the_rank_of_a_product_with_an_atom_and_a_density():
    b = tk.gaussian_matrix("1/2", 1) @ tk.diagonal_matrix(1, {0: "3/4", "uniform": "1/4"})
    assert float(tk.limit_trace(b @ b.pinv())) == pytest.approx((1 / 4) / (1 / 2))
