"""A Spectrum as a full law, against closed forms and dense linear algebra."""

import pickle

import mpmath
import numpy as np
import pytest
import scipy.stats as stats
import sympy

import theorykit as tk

mp = mpmath.MPContext()
mp.dps = 40
X = tk.gaussian_matrix(2, 1)
LOW, HIGH = ((1 + side * mp.sqrt(0.5)) ** 2 for side in (-1, 1))


def close(quantity, expected, digits=25):
    return abs(mp.mpf(str(quantity.evalf(digits))) / mp.mpf(expected) - 1) < 10.0 ** (1 - digits)


def wishart_mean(f, *kinks):
    return mp.quad(
        lambda x: f(x) * mp.sqrt((HIGH - x) * (x - LOW)) / (mp.pi * x), [LOW, *kinks, HIGH]
    )


def covariance(law, ratio="1/2"):
    equation = f"m = 1/(z + {ratio}*E[t/(1 + t*m), t])"
    return tk.self_consistent(equation, distributions={"t": law}).spectrum()


@pytest.fixture(scope="module")
def wishart():
    return tk.limit_spectrum(X.T @ X / 2)


@pytest.fixture(scope="module")
def signs():
    return tk.limit_spectrum(tk.wigner_matrix(1) + tk.diagonal_matrix(1, [-1, 1]))


def test_means_edges_and_the_distribution_function(wishart):
    for spectrum in (wishart, tk.marchenko_pastur("1/2")):
        assert close(spectrum.edge(0), LOW, 35) and close(spectrum.edge(-1), HIGH, 35)
        assert close(spectrum.expect("log(x)"), wishart_mean(mp.log))
        # Its poles lie inside the first contour that is tried.
        assert close(
            spectrum.expect("1/(1 + 9*(x - 1)^2)"),
            wishart_mean(lambda x: 1 / (1 + 9 * (x - 1) ** 2), 1),
            15,
        )
        assert close(spectrum.cdf(1), wishart_mean(lambda x: x < 1, 1), 15)
        assert close(spectrum.stieltjes(5), wishart_mean(lambda x: 1 / (x - 5)))
        assert (spectrum.cdf(-1).expr, spectrum.cdf(3).expr) == (0, 1)
        assert spectrum.moment(3).expr == sympy.Rational(11, 4)
    points = np.array([0.0, 0.5, 2.5])
    expected = [float(wishart_mean(lambda x, p=p: x < p, max(p, LOW))) for p in points]
    assert wishart.cdf().to_numpy()(points) == pytest.approx(expected, rel=1e-8)


def test_the_reference_spike(signs):
    spike = pickle.loads(pickle.dumps(signs.spiked(3)))
    assert str(spike.location.evalf(30)) == "3.63610897106532797989294396707"
    assert str(spike.overlap.evalf(30)) == "0.804914036057810730402645188982"
    assert close(spike.threshold, 2 / mp.sqrt(3))
    assert close(signs.spiked(-3).location, "-3.63610897106532797989294396707")
    for weak in (0, 1, "2/sqrt(3)"):
        assert signs.spiked(weak).overlap.expr == 0
        assert close(signs.spiked(weak).location, mp.sqrt(27) / 2)


@pytest.mark.parametrize("kind", ["additive", "multiplicative"])
def test_spikes_of_either_sign_against_a_large_matrix(wishart, kind):
    rng, thetas = np.random.default_rng(0), np.array([-0.9, 0.1, 3.0])
    points = rng.standard_normal((1200, 600))
    matrix, located, overlaps = points.T @ points / 1200, [], []
    for theta in thetas:
        spiked = matrix.copy()
        if kind == "additive":
            spiked[0, 0] += theta
        else:
            spiked[0] *= np.sqrt(1 + theta)
            spiked[:, 0] *= np.sqrt(1 + theta)
        values, vectors = np.linalg.eigh(spiked)
        located.append(values[-int(theta > 0)])
        overlaps.append(vectors[0, -int(theta > 0)] ** 2)
    solved, closed = (s.spiked("theta", kind=kind) for s in (wishart, tk.marchenko_pastur("1/2")))
    assert closed.location.to_numpy()(thetas) == pytest.approx(located, rel=0.12)
    assert closed.overlap.to_numpy()(thetas) == pytest.approx(overlaps, abs=0.06)
    for name in ("location", "overlap"):
        first, second = (getattr(s, name).to_numpy()(thetas) for s in (solved, closed))
        assert first == pytest.approx(second, rel=1e-9)


def test_an_atom_and_a_gap():
    spectrum = covariance({1: "1/2", 10: "1/2"}, "1/10")
    assert close(spectrum.cdf(0), "0.9") and close(spectrum.cdf(3), "0.95", 15)
    assert spectrum.spiked(-1).threshold.expr == 0
    # The edges are the turning points of x(u) = u + u E[t/(u - t)]/10.
    turn = mp.findroot(lambda u: (1 / (u - 1) ** 2 + 100 / (u - 10) ** 2) / 20 - 1, 1.2)
    assert close(spectrum.edge(1), turn + turn * (1 / (turn - 1) + 10 / (turn - 10)) / 20)
    law = tk.distribution(spectrum)
    assert close(law.expect("t"), "0.55", 12)


def test_a_thousand_eigenvalues_against_a_plain_iteration():
    values = np.linspace(1, 3, 1000)
    spectrum, x = covariance(values), np.array([0.3, 2.0, 6.0])
    m = np.full(3, 1j)
    for _ in range(3000):
        m = (m + 1 / (np.mean(values / (1 + values * m[:, None]), axis=1) / 2 - x)) / 2
    assert spectrum.density(x) == pytest.approx(m.imag / np.pi, rel=1e-8)
    assert spectrum.atoms == {0: 0.5}
    assert spectrum.edges == pytest.approx(covariance(stats.uniform(1, 2)).edges, rel=1e-3)


def test_a_matrix_that_is_not_random():
    uniform = tk.limit_spectrum(tk.diagonal_matrix(1, stats.uniform(1, 2)))
    assert uniform.edges == (1, 3) and uniform.density(2) == pytest.approx(0.5)
    assert close(uniform.spiked(1).location, 2 + mp.coth(1), 15)
    assert complex(uniform.stieltjes(2 + 1j)) == pytest.approx(1j * np.pi / 4)


@pytest.mark.slow
def test_a_function_that_is_singular_at_a_hard_edge():
    square = tk.gaussian_matrix(1, 1)
    spectrum = tk.limit_spectrum(square @ square.T)
    assert close(spectrum.expect("log(x)"), -1, 15)
    assert spectrum.edge(0).expr == spectrum.spiked(-1).threshold.expr == 0
    with pytest.raises(tk.DivergenceError, match="pole at 0"):
        spectrum.expect("1/x").evalf(5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.expect("log(x)").evalf(5), "not defined on the whole spectrum"),
        (lambda s: s.expect("1/(x - 1)").evalf(5), "pole at 1"),
        (lambda s: s.stieltjes(1), "inside the support"),
        (lambda s: s.edge(2), "2 edges"),
        (lambda s: s.spiked(1, kind="other"), "kind must be"),
        (lambda s: s.spiked(-1, kind="multiplicative"), "above -1"),
        (lambda s: s.spiked(-0.5, kind="multiplicative").location.expr, "no negative ones"),
        (lambda s: covariance(stats.expon()), "bounded"),
    ],
)
def test_refusals(signs, call, message):
    with pytest.raises(tk.TheoryError, match=message):
        call(signs)


@pytest.mark.slow
def test_an_edge_beside_zero_is_not_taken_for_zero():
    assert tk.limit_spectrum(tk.wigner_matrix(1) + "2 - 10^(-15)").edges == (-1e-15, 4)
    tall = tk.gaussian_matrix("1 + 10^(-6)", 1)
    spectrum = tk.limit_spectrum(tall @ tall.T)
    assert spectrum.edges[0] == pytest.approx(
        (1e-6 / (1 + np.sqrt(1 + 1e-6))) ** 2, rel=1e-9, abs=0
    )
    assert spectrum.atoms == {0: pytest.approx(1e-6 / (1 + 1e-6), rel=1e-9, abs=0)}


def test_only_exact_algebra_reaches_beyond_the_range_of_the_search():
    assert close(tk.limit_spectrum(X.T @ X * 1e40).edge(-1), 2 * HIGH * 10**40)
    with pytest.raises(tk.ConvergenceError, match="less extreme"):
        tk.limit_spectrum(X.T @ X * 1e40 + "pi")


@pytest.mark.slow
def test_means_where_an_atom_lies_on_an_edge():
    """Two free projections of half rank: half the eigenvalues are 0, and half arcsine on (0, 1)."""
    mask, rotation = tk.diagonal_matrix(1, [0, 1]), tk.haar_matrix(1)
    spectrum = tk.limit_spectrum(mask @ rotation @ mask @ rotation.T @ mask)
    assert close(spectrum.cdf("1/4"), mp.mpf(2) / 3, 10)


@pytest.mark.parametrize("ratio", [0.3, 1, 3])
def test_the_distribution_function_in_closed_form(ratio):
    low, high = ((1 + side * mp.sqrt(str(ratio))) ** 2 for side in (-1, 1))
    above = mp.quad(lambda x: mp.sqrt((high - x) * (x - low)) / x, [2, high]).real
    cdf = tk.marchenko_pastur("g").cdf(2).subs(g=ratio)
    assert close(cdf, 1 - above / (2 * mp.pi * mp.mpf(str(ratio))))


def test_the_optimal_hard_threshold_of_singular_values():
    """Gavish and Donoho (2014): λ*(1) = 4/√3, and ω(1) = 2.858 in units of the median."""
    law = tk.marchenko_pastur("beta")
    parts = {
        "y": law.spike_location("x^2") ** 0.5,
        "c": law.spike_overlap("x^2"),
        "d": tk.marchenko_pastur("1/beta").spike_overlap("x^2/beta"),
        "F": law.cdf("m"),
    }
    system = tk.self_consistent(["y = 2*x*sqrt(c*d)", "F = 1/2"], where=parts, unknowns=["x", "m"])
    solution = system.solve(beta=1, start={"x": 2, "m": 0.7})
    assert close(solution["y"], 4 / mp.sqrt(3))
    assert float(solution["y"] / solution["m"] ** 0.5) == pytest.approx(2.858, abs=5e-4)


def test_the_density_is_the_slope_of_the_distribution_function():
    slope = tk.limit_spectrum(X.T @ X / 2).cdf("x").diff("x")
    assert close(slope.subs(x=1), mp.sqrt((HIGH - 1) * (1 - LOW)) / mp.pi)
    assert slope.subs(x=4).evalf(5) == 0


def test_the_spectrum_of_a_function_of_a_matrix():
    spectrum = tk.limit_spectrum((X.T @ X / 2) ** -0.5)
    assert spectrum.edges == pytest.approx((float(HIGH**-0.5), float(LOW**-0.5)), rel=1e-10)
    assert spectrum.density(1) == pytest.approx(2 * float(mp.sqrt(7) / 2 / mp.pi), rel=1e-9)
    assert close(spectrum.moment(1), wishart_mean(lambda x: x**-0.5), 10)


@pytest.mark.slow
def test_the_spectrum_of_the_f_matrix():
    """Wachter's edges, for the ratios 1/3 and 1/2."""
    other, root = tk.gaussian_matrix(3, 1), (X.T @ X / 2) ** -0.5
    edges = tk.limit_spectrum(root @ other.T @ other @ root / 3).edges
    h = np.sqrt(1 / 3 + 1 / 2 - 1 / 6)
    assert edges == pytest.approx((4 * (1 - h) ** 2, 4 * (1 + h) ** 2), rel=1e-9)
