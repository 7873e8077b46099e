import pickle

import mpmath
import numpy as np
import pytest
import sympy
from scipy.optimize import brentq

import theorykit as tk
from tests.support import assert_close, reference

POWER_LAW = tk.SpectralRidge(
    eigenvalues="k^(-2)", signal="k^(-3)", n=100, ridge=1e-3, noise_std=0.1
)


def risk_in_floats(eigenvalues, signal, n, ridge, noise_std):
    low, high = 1e-200, 1e10
    for _ in range(70):
        kappa = np.sqrt(low * high)
        is_small = ridge / kappa + np.sum(eigenvalues / (eigenvalues + kappa)) > n
        low, high = (kappa, high) if is_small else (low, kappa)
    gain = n / (n - np.sum((eigenvalues / (eigenvalues + kappa)) ** 2))
    bias = gain * np.sum(signal * (kappa / (eigenvalues + kappa)) ** 2)
    return bias + (gain - 1) * noise_std**2


def test_reference_value():
    (case,) = (x for x in reference("matrices") if x["what"] == "power-law learning curve")
    assert_close(pickle.loads(pickle.dumps(POWER_LAW.risk)).evalf(30), case["value"], 30)
    assert_close((POWER_LAW.bias + POWER_LAW.variance).evalf(30), case["value"], 30)


@pytest.mark.parametrize("n", [3, 10**9])
def test_against_sums_in_closed_form(n):
    """For λ = 1/k², the degrees of freedom are (u coth u − 1)/2 with u = π/√κ."""
    with mpmath.workdps(70):

        def freedom(kappa):
            u = mpmath.pi / mpmath.sqrt(kappa)
            return (u * mpmath.coth(u) - 1) / 2

        u = mpmath.findroot(lambda u: u * mpmath.coth(u) - 1 - 2 * n, 2 * n)
        kappa = (mpmath.pi / u) ** 2
        # With s = λ the bias is κ² Σ λ/(λ + κ)² over the slope of the equation, which is n κ.
        slope = -mpmath.diff(lambda t: freedom(kappa * t), 1)
        expected = mpmath.nstr(n * kappa + (n / slope - 1), 55)
    model = tk.SpectralRidge(eigenvalues="1/k^2", signal="1/k^2", n=n, noise_std=1)
    assert_close(model.risk.evalf(50), expected, 50)


def test_a_slow_tail():
    """With a huge ridge nothing is learned, and the bias is the whole signal."""
    model = tk.SpectralRidge(eigenvalues="k^(-2)", signal="k^(-1.01)", n=1, ridge=1e40)
    assert_close(model.bias.evalf(25), sympy.zeta(sympy.Rational(101, 100)).evalf(30), 25)


@pytest.mark.parametrize(
    ("eigenvalues", "signal", "length"),
    [
        ("exp(-k)", "2^(-k)", 400),
        ("exp(-sqrt(k))", "exp(-k/50)*(2 + tanh(k - 300))", 20_000),
        ("k^(-8)", "step(40.5 - k)", 20_000),
        ("1/(1 + exp(k - 60))", [1, 0, 2], 400),
        (np.arange(1.0, 30_001) ** -0.5, "1/k", 30_000),
        ([3, "1/3", 0, *[1] * 30], [1] * 33, 33),
    ],
)
def test_against_plain_sums(eigenvalues, signal, length):
    def listed(source):
        if isinstance(source, str):
            return tk.Quantity(source).to_numpy()(np.arange(1.0, length + 1))
        floats = np.array(
            [sympy.S(x) for x in source] if isinstance(source, list) else source, float
        )
        return np.pad(floats, (0, length - len(floats)))

    model = tk.SpectralRidge(eigenvalues=eigenvalues, signal=signal, n=20, noise_std=0.3)
    expected = [risk_in_floats(listed(eigenvalues), listed(signal), 20, x, 0.3) for x in (0, 0.01)]
    assert float(model.risk) == pytest.approx(expected[0], rel=1e-12)
    assert model.sweep("risk", ridge=[0, 0.01])["risk"] == pytest.approx(expected, rel=1e-10)


def test_least_squares_beyond_the_peak():
    model = tk.SpectralRidge(eigenvalues=[1, 2, 3, 0], signal=[1, 1, 1, 2], n=4, noise_std=1)
    table = model.sweep("bias", "variance", n=[3, 4, 6])
    assert [list(table[name]) for name in ("bias", "variance")] == [[np.inf, 8, 4], [np.inf, 3, 1]]
    assert model.subs(signal=[1, 1, 1, 0], n=3).bias.expr == 0


@pytest.mark.slow
def test_the_optimal_ridge_for_a_matched_prior():
    """If s = c λ, ridge regression is Bayes-optimal at the ridge σ²/c."""
    model = POWER_LAW.subs(signal="4*k^(-2)", noise_std=1)
    assert_close(model.optimal_ridge.evalf(12), "0.25", 12)


def test_derivatives_against_differences():
    model = tk.SpectralRidge(eigenvalues="k^(-a)", signal="k^(-3)", n=50, ridge=0.01, noise_std=1)
    h = sympy.Rational(1, 10**10)
    rise = model.risk.subs(a=2 + h) - model.risk.subs(a=2 - h)
    assert_close(model.risk.diff("a").subs(a=2).evalf(15), (rise / (2 * h)).evalf(18), 15)


@pytest.mark.parametrize("ridge", [0, 1])
@pytest.mark.parametrize(("signal", "noise_std"), [("k^(-2)", 0), ("k^(-9)", 0), ("k^(-2.5)", 1)])
def test_the_exponent_is_the_slope_of_the_curve(signal, noise_std, ridge):
    model = tk.SpectralRidge(
        eigenvalues="3/(k + 1)^1.5", signal=signal, n=1, ridge=ridge, noise_std=noise_std
    )
    early, late = model.sweep("risk", n=[1e11, 1e12])["risk"]
    assert float(model.exponent) == pytest.approx(np.log10(early / late), abs=1e-3)


@pytest.mark.slow
def test_the_check_fits_real_regressions():
    model = POWER_LAW.subs(n=30, ridge=0.1)
    assert model.risk.check(rng=0).status == "agrees"
    assert model.variance.check(claim=1.5 * model.variance, rng=0).status == "disagrees"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"eigenvalues": "1/k"}, "sum of the eigenvalues 1/k over k is not finite"),
        ({"signal": "exp(k)"}, "sum of the signal"),
        ({"eigenvalues": "(k - 2)/k^3"}, "not negative, but is -1 at k = 1"),
        ({"eigenvalues": [1, 2], "signal": [1]}, "2 eigenvalues"),
        ({"eigenvalues": [0, 0]}, "all 0"),
        ({"eigenvalues": None}, "missing"),
        ({"signal": "step(1e6 - k)"}, "past the limit"),
        ({"ridge": -1}, "not be negative"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(tk.InputError, match=message):
        POWER_LAW.subs(changes)


@pytest.mark.slow
def test_what_has_no_value():
    with pytest.raises(tk.DivergenceError, match="like a power"):
        POWER_LAW.subs(eigenvalues="exp(-k)").exponent.evalf()
    with pytest.raises(tk.ConvergenceError, match="not a smooth formula"):
        POWER_LAW.subs(signal="cos(pi*k/2)^2/k^2").risk.evalf()


def test_a_signal_may_alternate():
    k, n = np.arange(1.0, 1e6), 100
    # The integral of k⁻² stands for the eigenvalues that are left out.
    kappa = brentq(
        lambda x: (1 / (1 + x * k**2)).sum() + (1e-6 + 1e-3) / x - n, 1e-6, 1, xtol=1e-18
    )
    learned = 1 / (1 + kappa * k**2)
    bias, squares = ((1 - learned) ** 2 * (2 + (-1) ** k) / k**3).sum(), (learned**2).sum()
    risk = POWER_LAW.subs(signal="(2 + cos(pi*k))/k^3").risk
    assert float(risk) == pytest.approx((n * bias + 0.01 * squares) / (n - squares), rel=1e-9)


def test_exponential_eigenvalues_with_many_samples():
    """Past k = 400 nothing is left, so the endless formula must match the array."""
    options = {"n": 150, "noise_std": 0.1}
    endless = tk.SpectralRidge(eigenvalues="exp(-k)", signal="exp(-k)", **options)
    values = np.exp(-np.arange(1.0, 400))
    listed = tk.SpectralRidge(eigenvalues=values, signal=values, **options)
    assert float(endless.risk.evalf(10)) == pytest.approx(float(listed.risk.evalf(10)), rel=1e-9)


def test_a_ridge_that_grows_with_n_has_no_exponent_here():
    model = tk.SpectralRidge(eigenvalues="k^(-2)", signal="k^(-3)", n="n", ridge="n^(1/3)")
    with pytest.raises(tk.InputError, match="stay fixed"):
        model.exponent.subs(n=1000).evalf()


def test_a_jump_far_out_in_any_formula_is_found():
    """Only k = 2,501 lies in the window, so the signal is a list with one entry."""
    window = "step(sqrt(k) - 50.005)*step(50.015 - sqrt(k))"
    risks = [
        float(tk.SpectralRidge(eigenvalues="k^(-2)", signal=signal, n=10).risk.evalf(8))
        for signal in (window, np.eye(1, 2501, 2500)[0])
    ]
    assert risks[0] == pytest.approx(risks[1], rel=1e-7)
    with pytest.raises(tk.InputError, match="not negative"):
        tk.SpectralRidge(eigenvalues="k^(-2)", signal="k^(-3)*(1 - k/5000)", n=10)


@pytest.mark.slow
def test_very_many_samples():
    """The sums are then integrals, which give κ = (π/2n)², E = 2 and the risk κ."""
    risk = tk.SpectralRidge(eigenvalues="k^(-2)", signal="k^(-3)", n=1e30).risk
    assert float(risk.evalf(10)) == pytest.approx((np.pi / 2e30) ** 2, rel=1e-9, abs=0)


@pytest.mark.slow
def test_the_benign_spectrum_of_bartlett_and_others():
    """Past k = N, the sum of λ_k is about 1/log N, and λ_k is far below κ."""
    from scipy.optimize import brentq

    k = np.arange(1.0, 10**6)
    values, tail = 1 / (k * np.log(k + 1) ** 2), 1 / np.log(10**6)
    kappa = brentq(lambda x: (values / (values + x)).sum() + tail / x - 100, 1e-4, 1)
    freedom = ((values / (values + kappa)) ** 2).sum()
    model = tk.SpectralRidge(eigenvalues="1/(k*log(k+1)^2)", signal=[1], n=100, noise_std=1)
    assert float(model.variance.evalf(8)) == pytest.approx(freedom / (100 - freedom), rel=1e-5)
