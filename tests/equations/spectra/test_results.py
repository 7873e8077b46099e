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
