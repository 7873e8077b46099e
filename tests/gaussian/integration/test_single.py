import subprocess
import sys

import mpmath
import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.gaussian.integration.bare import by_quadrature, by_sympy
from tests.support import assert_close
from theorykit.formulas.mpmath_form import to_mpmath
from theorykit.formulas.structure import X
from theorykit.formulas.symbols import Z
from theorykit.means.integration import breakpoints, has_finite_mean
from theorykit.means.mean import Expectation
from theorykit.numerics.evaluate import evalf
from theorykit.numerics.precision import context
from theorykit.numerics.quadrature.ranges import Range, Ranges
from theorykit.reading.reader import read_formula

STANDARD = sympy.ImmutableMatrix([[1]])

HARD = {
    "a bump of width 1e-9 on a constant": (
        "1 + 10^9*exp(-10^18*(z - 7/3)^2)",
        "1 + 10**9/sqrt(1 + 2*10**18)*exp(-10**18*49/9/(1 + 2*10**18))",
    ),
    "a steep tail": ("step(z - 1000)*tanh(z)", "erfc(1000/sqrt(2))/2"),
    "mass far from 0": ("exp(300*z)*tanh(z)", "exp(45000)"),
    "a tiny value under cancellation": ("tanh(z) - z + z^2/10^30", "10**-30"),
    "a tiny scale": ("tanh(z/10^30)^2", "10**-60"),
    "growth that the density just beats": ("exp(z^2/2 - abs(z))", "sqrt(2/pi)"),
    "a tail that cancels in floats": ("log(Phi(z))", "-1"),
    "an essential singularity": ("exp(-1/z^2)", "exp(-sqrt(2))"),
    "a logarithmic singularity": ("log(z^2)", "-EulerGamma - log(2)"),
    "a removable singularity": ("sin(z)/z", "sqrt(pi/2)*erf(1/sqrt(2))"),
    "a removable pole that must be located": ("z^2/(1 - exp(-z))", "1/2"),
    "a kink at no rational": ("step(tanh(z) - 1/2)", "erfc(atanh(1/2)/sqrt(2))/2"),
    "a window between close roots": (
        "step(10^-20 - (z^2 - 2)^2)",
        "erf(sqrt(1 + 10**-10/2)) - erf(sqrt(1 - 10**-10/2))",
    ),
    "infinitely many jumps": ("floor(z)", "-1/2"),
    "a kink that is none": ("max(softplus(z), z) - softplus(z) + z^2", "1"),
    # A fast wave has the mean over one period, up to about exp(-frequency^2/2).
    "a fast wave": ("exp(cos(100*z))", "besseli(0, 1)"),
}


@pytest.mark.parametrize(("formula", "closed_form"), HARD.values(), ids=HARD)
def test_hard_integrands(formula, closed_form):
    assert_close(by_quadrature(formula, 30), by_sympy(closed_form, 30), 30)


@pytest.mark.parametrize(
    ("formula", "plain"),
    [
        ("log(z + sqrt(1 + z^2))^2", lambda z: mpmath.asinh(z) ** 2),
        ("1/(z + 1 + sqrt((z + 1)^2 + 4))", lambda z: (mpmath.hypot(z + 1, 2) - z - 1) / 4),
        ("asin(z/sqrt(1 + z^2))^2", lambda z: mpmath.atan(z) ** 2),
        ("asin(2*z^2/(1 + 2*z^2))", lambda z: mpmath.atan2(2 * z * z, mpmath.hypot(1, 2 * z))),
        ("atanh(tanh(z))^2", lambda z: z * z),
        ("atanh(z/sqrt(1 + z^2))^2", lambda z: mpmath.asinh(z) ** 2),
        ("log(1 - erf(z)^2)", lambda z: 2 * mpmath.log(mpmath.erfc(z))),
        ("phi(z)/Phi(z)", lambda z: mpmath.npdf(z) / mpmath.ncdf(z)),
    ],
)
def test_formulas_that_cancel_far_out(formula, plain):
    with mpmath.workdps(22):
        ends = [-12, -3, -1, 0, 1, 3, 12]
        expected = mpmath.quad(lambda z: plain(z) * mpmath.npdf(z), ends, method="gauss-legendre")
    assert_close(by_quadrature(formula, 18), mpmath.nstr(expected, 22), 18)


@pytest.mark.slow
@pytest.mark.parametrize("frequency", ["31", "16*pi", "2*pi*9.3", "100", "128*pi", "777"])
def test_a_fast_wave_does_not_alias(frequency):
    with mpmath.workdps(40):
        period = mpmath.quad(lambda t: mpmath.tanh(mpmath.cos(t) + 0.5), [0, 1, 2, mpmath.pi])
        expected = mpmath.nstr(period / mpmath.pi, 35)
    assert_close(by_quadrature(f"tanh(cos({frequency}*z) + 1/2)", 30), expected, 30)


@pytest.mark.slow
def test_a_wave_in_step_with_binary_grids():
    assert_close(by_quadrature("1/(2 + cos(64*pi*z))", 30), by_sympy("1/sqrt(3)", 30), 30)


def test_an_odd_integrand_gives_an_exact_zero():
    assert by_quadrature("z^2*tanh(sin(z))", 50).is_zero


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("tan(z)", "pole at -?1.5708"),
        ("1/(tanh(z) - 1/2)", "pole at 0.549306"),
        ("1/(z - sin(z))", "pole at 0"),
        ("1/(z - 10^6)", "pole at 1000000"),
        ("exp(1/z)", "pole at 0"),
        ("gamma(z)", "pole at 0"),
        ("exp(exp(z))", "towards oo"),
        ("1/Phi(z)", "towards -oo"),
        ("exp(z^2/2)/(1 + abs(z))", "grows too fast"),
    ],
)
def test_divergence(formula, reason):
    with pytest.raises(tk.DivergenceError, match=reason):
        tk.expect(formula).evalf()


@pytest.mark.parametrize("formula", ["sqrt(z)", "log(z + 20)", "asin(z)"])
def test_an_integrand_that_is_not_real_is_refused(formula):
    with pytest.raises(tk.InputError, match="not real"):
        tk.expect(formula).evalf()


def test_an_unknown_function_is_named():
    with pytest.raises(tk.InputError, match=r"^Si cannot be evaluated\. [^.]*\.$"):
        tk.expect(sympy.Si(Z) ** 2).evalf()


def test_a_barely_finite_mean_is_refused_not_guessed():
    with pytest.raises(tk.ConvergenceError, match="nearly divergent"):
        tk.expect("1/(abs(z)*(1 + log(abs(z))^2))").evalf()


@pytest.mark.parametrize("formula", ["cos(1/z)", "z^2*sin(1/z)^2", "tanh(cos(10^7*z))^2"])
def test_endless_oscillation_is_refused_before_it_is_sampled(formula):
    with pytest.raises(tk.ConvergenceError, match="oscillates too fast"):
        by_quadrature(formula, 30)


@pytest.mark.parametrize(
    ("formula", "verdict"),
    [("tanh(a*z)", True), ("1/sqrt(abs(z))", True), ("1/z", False), ("exp(a*z^2)", None)],
)
def test_has_finite_mean(formula, verdict):
    assert has_finite_mean(read_formula(formula), (Z,), STANDARD) is verdict


def test_breakpoints():
    found = breakpoints(read_formula("relu6(z) + log(abs(z^2 - 2))"), Z)
    assert [float(x) for x in found] == pytest.approx([-(2**0.5), 0, 2**0.5, 6])


def test_dirac_deltas():
    spike = Expectation(sympy.DiracDelta(2 * Z - 1, 1) * sympy.exp(Z), [Z])
    assert_close(evalf(spike, 30), by_sympy("-exp(3/8)/8/sqrt(2*pi)", 30), 30)


def test_moments_need_no_scipy():
    script = (
        "import sys, theorykit as tk; tk.expect('softplus(z)^2').evalf(50); "
        "sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def _by_mpmath(function, cuts):
    with mpmath.workdps(25):
        return str(mpmath.quad(lambda x: function(x) * mpmath.npdf(x), cuts))


def test_kinks_of_special_functions_are_not_lost():
    # gamma is below 1 exactly between 1 and 2.
    half = _by_mpmath(lambda x: 2 - 2 * mpmath.gamma(x + mpmath.mpf(1) / 5), ["0.8", "1.8"])
    assert_close(tk.expect("relu(1 - gamma(abs(z) + 1/5))").evalf(14), half, 14)
    half = _by_mpmath(lambda x: -2 * mpmath.loggamma(x + 0.5), [0.5, 1.5])
    assert_close(tk.expect("relu(-loggamma(abs(z) + 1/2))").evalf(14), half, 14)


@pytest.mark.parametrize(
    "function",
    [
        sympy.gamma(X), sympy.loggamma(X), sympy.digamma(X), sympy.polygamma(1, X), sympy.Ei(X),
        sympy.besselj(0, 3 * X), sympy.besseli(1, X), sympy.besselk(0, X), sympy.LambertW(X),
        sympy.uppergamma(sympy.S.One / 3, X), sympy.hyper([-2.5], [0.5], -X), sympy.sin(3 * X),
        sympy.hyper([0.5], [1.5], -X), tk.owens_t(X - 2, X), tk.bvn_cdf(X - 1, 2 - X, 0.5),
        sympy.cos(X) ** 2 / (X - 7) ** 3 * (X - 1),
    ],
    ids=str,
)  # fmt: skip
def test_a_range_holds_every_value(function):
    function, ctx = sympy.nsimplify(function), context(96)
    at = to_mpmath(function, [X], ctx)
    for low, high in np.sort(np.random.default_rng(0).uniform(0.05, 5, (12, 2))):
        found = Ranges(Range(ctx.mpf(low), ctx.mpf(high)), ctx)(function)
        assert all(found.low <= at(ctx.mpf(x)) <= found.high for x in np.linspace(low, high, 25))


def test_a_function_whose_poles_are_not_known_is_refused():
    with pytest.raises(tk.ConvergenceError, match="poles and kinks of factorial2"):
        tk.expect("factorial2(z)").evalf()


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("log(Phi(z))", lambda x: mpmath.log(mpmath.ncdf(x))),
        ("log(1 - Phi(3*z + 9))", lambda x: mpmath.log(mpmath.ncdf(-3 * x - 9))),
        ("(phi(2*z)/Phi(-2*z))^2", lambda x: (mpmath.npdf(2 * x) / mpmath.ncdf(-2 * x)) ** 2),
        (
            "exp(-0.8861571225758638*z^2/2)/Phi(sqrt(0.8861571225758638)*z)",
            lambda x: (
                mpmath.exp(-mpmath.mpf("0.8861571225758638") * x**2 / 2)
                / mpmath.ncdf(mpmath.sqrt(mpmath.mpf("0.8861571225758638")) * x)
            ),
        ),
        (
            "log(Phi(z + 1) - Phi(z - 1))",
            lambda x: mpmath.log(mpmath.ncdf(1 - abs(x)) - mpmath.ncdf(-1 - abs(x))),
        ),
    ],
)
def test_integrands_that_divide_by_a_normal_tail(formula, function):
    assert_close(tk.expect(formula).evalf(15), _by_mpmath(function, range(-14, 15, 2)), 15)
