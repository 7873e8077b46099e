import itertools
import pickle

import mpmath
import pytest
import sympy

import theorykit as tk
from tests.support import assert_close, reference
from theorykit.models.spiked.mehler import Mehler
from theorykit.models.spiked.rbf_spectral import RbfProblem, overfitting
from theorykit.numerics.precision import context

REFERENCE = reference("spiked")
RISKS = REFERENCE["krr_rbf_risk"]["cases"]


def risk_of(case, **options):
    model = tk.Spiked(case["link"], beta=case["beta"], psi=case["n"] // case["d"])
    return model.rbf_risk(d=case["d"], ridge=case["ridge"], **options)


@pytest.mark.parametrize("case", REFERENCE["mehler"]["cases"])
def test_mehler_spectrum(case):
    ctx = context(64)
    mehler = Mehler(ctx, ctx.mpf(case["gamma"]) * case["variance"])
    for ours, theirs in zip(mehler.eigenvalues(), case["eigenvalues"], strict=False):
        assert float(ours) == pytest.approx(theirs, rel=1e-12)
    for ours, theirs in zip(mehler.overlaps(len(case["T"][0])), case["T"], strict=False):
        assert list(map(float, ours)) == pytest.approx(theirs, abs=1e-13)


def test_the_bulk_levels_hold_all_the_trace_and_energy():
    ctx = context(128)
    levels = list(itertools.islice(Mehler(ctx, ctx.mpf(1) / 16).levels(ctx.mpf(7)), 60))
    assert abs(sum(v.eigenvalue * v.multiplicity for v in levels) - 1) < 1e-35
    assert abs(sum(v.energy for v in levels) - 1) < 1e-35


@pytest.mark.parametrize("case", RISKS)
def test_the_spectral_formula(case):
    assert float(risk_of(case)) == pytest.approx(case["predicted"]["risk"], rel=1e-9)
    sizes = (sympy.S(case[name]) for name in ("d", "n", "theta", "gamma", "ridge"))
    problem = RbfProblem.at(context(64), *sizes)
    spectrum, kappa = problem.solve()
    expected = pytest.approx([case["predicted"]["kappa"], case["predicted"]["E0"]], rel=1e-9)
    assert [float(kappa), float(overfitting(problem, spectrum, kappa))] == expected


@pytest.mark.parametrize("case", REFERENCE["krr_rbf_limit"]["cases"])
def test_the_spectral_formula_at_huge_sizes(case):
    model = tk.Spiked(case["link"], beta=case["beta"], psi=5)
    risks = [float(model.rbf_risk(d)) for d in case["d"]]
    assert risks == pytest.approx(case["predicted"], rel=1e-6)


def direct_sums(link, d, n, theta, gamma, ridge):
    """The formula term by term, with each u_m by quadrature."""
    mp = mpmath.MPContext()
    mp.dps = 30
    s0, s1 = (mp.sqrt(1 + 8 * mp.mpf(gamma) * v) for v in (1, 1 + theta))
    q0, q1 = (s0 - 1) / (s0 + 1), (s1 - 1) / (s1 + 1)

    def amplitude(m):
        def integrand(z):
            wave = mp.hermite(m, z * mp.sqrt(s1 / 2)) / mp.sqrt(2**m * mp.factorial(m))
            return link(mp, z) * mp.root(s1, 4) * mp.exp(-(s1 - 1) * z**2 / 4) * wave * mp.npdf(z)

        return mp.quad(integrand, [-14, -5, 0, 5, 14], method="gauss-legendre")

    half, blocks = mp.mpf(d - 1) / 2, []
    for m, u in enumerate(map(amplitude, range(18))):
        for r in range(18):
            energy = (1 - q0**2) ** half * mp.rf(half, r // 2) * q0**r / mp.factorial(r // 2)
            value = (1 - q1) * q1**m * (1 - q0) ** (d - 1) * q0**r
            blocks.append((value, mp.binomial(r + d - 2, r), 0 if r % 2 else u**2 * energy))
    kappa = mp.findroot(
        lambda k: ridge + k * sum(M * L / (L + k) for L, M, _ in blocks) - n * k, mp.mpf(2) / n
    )
    factor = 1 / (1 - sum(M * L**2 / (L + kappa) ** 2 for L, M, _ in blocks) / n)
    learned = sum(e * (1 - (kappa / (L + kappa)) ** 2) for L, _, e in blocks)
    energy = mp.quad(lambda z: link(mp, z) ** 2 * mp.npdf(z), [-14, -5, 0, 5, 14])
    return factor * (energy - learned)


@pytest.mark.parametrize(
    ("link", "function"),
    [
        ("z^3 + z^2", lambda mp, z: z**3 + z**2 - 1),
        ("abs(z)", lambda mp, z: abs(z) - mp.sqrt(2 / mp.pi)),
    ],
)
def test_digits_beyond_float64(link, function):
    risk = tk.Spiked(link, beta="1/2", psi=3).rbf_risk(16, ridge="1/4", gamma="1/256")
    assert_close(risk.evalf(22), direct_sums(function, 16, 48, 4, 1 / 256, 0.25), 21)


def test_a_narrow_kernel_learns_nothing():
    assert tk.Spiked("h2", beta=0.5, psi=5).rbf_risk(10**6, gamma=1).evalf(20) == sympy.Float(1, 20)


@pytest.mark.parametrize("case", RISKS)
def test_the_conditional_risk_is_within_five_percent_up_to_the_reference_noise(case):
    simulated = case["simulated"]
    gap = abs(float(risk_of(case, method="conditional")) - simulated["mean"])
    assert gap < 0.05 * simulated["mean"] + 2 * simulated["se"]


def test_the_two_methods_meet_as_d_grows():
    model = tk.Spiked("h2 + h3", beta="1/2", psi=5)
    conditional = model.rbf_risk(10**12, method="conditional")
    assert float(conditional) == pytest.approx(float(model.rbf_risk(10**12)), rel=1e-4)


def test_the_conditional_risk_refuses_digits_that_it_lacks():
    risk = risk_of(RISKS[0], method="conditional")
    assert "approximation" in repr(risk)
    with pytest.raises(tk.ConvergenceError):
        risk.evalf(30)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("link", "beta", "psi", "options"),
    [
        ("h1 + h4", 0.75, 8, {"ridge": 0.1}),
        ("relu", 0.6, 3, {"ridge": 0}),
        ("h2", 0.8, 5, {"gamma": 0.03}),
    ],
)
def test_the_conditional_risk_away_from_the_reference(link, beta, psi, options):
    risk = tk.Spiked(link, beta=beta, psi=psi).rbf_risk(40, method="conditional", **options)
    assert risk.check(rng=0).status == "agrees"


def test_a_check_that_cannot_fit_is_refused():
    with pytest.raises(tk.InputError, match="memory"):
        tk.Spiked("h2", beta=0.5, psi=5).rbf_risk(10**12).check()


def test_gamma_may_be_a_formula_in_d():
    model = tk.Spiked("h2", beta=0.5, psi=5)
    assert model.rbf_risk(100, gamma="1/d") == model.rbf_risk(100, gamma=0.01)


def test_the_dimension_may_be_a_name():
    model = tk.Spiked("h2", beta=0.5, psi=5)
    general = pickle.loads(pickle.dumps(model.rbf_risk("d")))
    assert general.subs(d=100) == model.rbf_risk(100)
    assert general.to_numpy()([100]) == pytest.approx([float(model.rbf_risk(100))])


@pytest.mark.parametrize(
    "options",
    [{"d": 1}, {"d": 2.5}, {"d": "oo"}, {"d": 10**400}, {"gamma": 0}, {"ridge": -1}, {"method": 1}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(tk.InputError, match=next(iter(options))):
        tk.Spiked("h2", beta=0.5, psi=5).rbf_risk(**{"d": 100} | options)
