import math

import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import reference
from theorykit.models.spiked.kernels import Kernel

REFERENCE = reference("spiked")


@pytest.mark.parametrize("case", REFERENCE["theorem3_correction"]["cases"][::3])
def test_the_corrected_limit(case):
    model = tk.Spiked("h2", beta=case["beta"], psi=case["psi"])
    assert float(model.kernel_risk(case["g"], ridge=0.01)) == pytest.approx(case["E"], rel=1e-12)
    assert float(model.overfitting_factor(case["g"])) == pytest.approx(case["E"], rel=1e-12)
    assert model.unlearned_energy == 1


@pytest.mark.parametrize("case", REFERENCE["krr_rbf_limit"]["cases"])
def test_limits_on_and_off_the_boundaries(case):
    risk = tk.Spiked(case["link"], beta=case["beta"], psi=5).kernel_risk("exp(t - 1)", ridge=0.01)
    assert float(risk) == pytest.approx(case["limit"], rel=1e-12, abs=0)


@pytest.mark.parametrize(("link", "beta"), [("h1 + h2", 0), ("h2 + h3", "1/2"), ("tanh", "2/3")])
def test_the_limit_is_that_of_the_exact_spectrum(link, beta):
    model = tk.Spiked(link, beta=beta, psi=3, spike_scale=2)
    assert float(model.kernel_risk()) == pytest.approx(float(model.rbf_risk(10**24)), rel=1e-6)


def test_the_risk_tends_to_the_printed_one_as_psi_grows():
    model = tk.Spiked("h2 + 2*h3", beta="1/2")
    assert model.kernel_risk().limit("psi", "oo") == model.unlearned_energy == 4


def test_psi_may_be_infinite():
    model = tk.Spiked("h2 + 2*h3", beta="1/2", psi="oo")
    assert model.kernel_risk() == 4
    assert float(tk.Spiked("h2 + 2*h3", beta="1/2", psi=1e9).kernel_risk()) == pytest.approx(4)
    assert model.kernel_risk().check().status == "inconclusive"
    with pytest.raises(tk.InputError, match="finite psi"):
        model.rbf_risk(100)


@pytest.mark.parametrize("kernel", ["exp(t - 1)", "t + t^4"])
def test_a_formula_in_beta_has_every_case(kernel):
    betas = [0, 0.2, 0.5, 0.6, 2 / 3, 0.7, 0.75, 0.9]
    general = tk.Spiked("h1 + h2", psi=2)
    models = [tk.Spiked("h1 + h2", beta=beta, psi=2) for beta in betas]
    risks = [float(model.kernel_risk(kernel)) for model in models]
    assert general.kernel_risk(kernel).to_numpy()(betas) == pytest.approx(risks)
    assert list(general.unlearned_energy.to_numpy()(betas)) == [1, 1, 0, 0, 0, 0, 0, 0]


def test_a_dual_kernel_serves_as_the_kernel():
    # The arc-cosine kernel has g(1) = 1/2, g(0) = 1/(2π), g′(0) = 1/4, and no t³.
    model = tk.Spiked("h2 + h3", beta=0.7, psi=3)
    same_to_third_order = "1/(2*pi) + t/4 + (1/4 - 1/(2*pi))*t^2"
    risk = model.kernel_risk(tk.dual_kernel("relu"))
    assert float(risk) == pytest.approx(float(model.overfitting_factor(same_to_third_order)))


@pytest.mark.parametrize(
    ("link", "beta", "psi", "kernel", "reason"),
    [
        ("h2 + h3", 0.6, 5, "exp(t - 1)", "far from its limit"),
        ("h3", 0.5, 1, "exp(t - 1)", "far from its limit"),
        ("h6", 0.3, 0.5, "exp(t - 1)", "far from its limit"),
        ("h4", 0.9, 0.5, "exp(t - 1)", "far from its limit"),
        ("h2", 0.1, 1000, "1 + t", "too large"),
        ("h2", 0.1, 2, "1/(2 - t)", "every real value"),
        ("h2", 0.1, 2, "asin(t)", "every real value"),
    ],
)
def test_a_limit_out_of_reach_is_not_called_false(link, beta, psi, kernel, reason):
    verdict = tk.Spiked(link, beta=beta, psi=psi).kernel_risk(kernel).check(rng=0)
    assert verdict.status == "inconclusive" and reason in str(verdict)


def test_names_get_their_values_later():
    general = tk.Spiked("h2").kernel_risk("1 + t", ridge="lambda")
    assert general.parameters == ("beta", "lambda", "psi")
    assert general.subs({"lambda": 0}, beta=0.1, psi=3) == sympy.Rational(3, 2)
    with pytest.raises(tk.InputError, match="ridge"):
        general.subs({"lambda": -1})


def test_a_kernel_without_a_power_learns_monomials():
    # The best multiple of z^3 leaves 1 - E[z^3 h3]^2/E[z^6] of h3.
    model = tk.Spiked("h3", beta=0.9, psi=2)
    assert model.kernel_risk("1 + t^3") == sympy.Rational(9, 15)
    assert model.kernel_risk("1 + t") == model.overfitting_factor("1 + t")


@pytest.mark.slow
def test_a_kernel_without_a_constant_term():
    model = tk.Spiked("h2", beta=0.75, psi=1, spike_scale="1/2")
    risk = float(model.kernel_risk("t^2", ridge=1))
    simulated = model.simulate_kernel(1500, kernel="t^2", ridge=1, trials=8, rng=0)
    # The fit c z² + c₀ pays 2c₀², so c = 3/(4√2) and c₀ = −c/3. That leaves 1/16 + 1/8.
    assert risk == 3 / 16
    assert simulated.mean == pytest.approx(risk, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("link", "beta", "psi", "kernel"),
    [("h2", 0.8, 1, "exp(t - 1)"), ("relu", 0, 0.3, "(1 + t)^3"), ("h2", 0.3, 2, "t")],
)
def test_other_limits_agree_with_simulation(link, beta, psi, kernel):
    assert tk.Spiked(link, beta=beta, psi=psi).kernel_risk(kernel).check(rng=0).status == "agrees"


@pytest.mark.slow
def test_simulation_tells_the_correction_from_the_print():
    risk = tk.Spiked("h2", beta=0.1, psi=2).kernel_risk("1 + t", ridge=0.01)
    assert risk.check(rng=0).status == "agrees"
    assert risk.check(claim=1, rng=0).status == "disagrees"


@pytest.mark.parametrize("case", REFERENCE["theorem3_correction"]["cases"][::3])
def test_the_simulator_repeats_the_reference(case):
    model = tk.Spiked("h2", beta=case["beta"], psi=case["psi"])
    ours, theirs = model.simulate_kernel(case["d"], kernel=case["g"], rng=0), case["simulated"]
    assert abs(ours.mean - theirs["mean"]) < 4 * math.hypot(ours.stderr, theirs["se"])


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        ("cos(t)", "not positive definite"),
        ("1 + t - t^12", "not positive definite"),
        ("exp(t) - t^10/1000", "not positive definite"),
        ("1/(1 - 2t)^2 + 9t^2", "pole"),
        ("(a + t)^2", "depends on a"),
        ("1/(1 - t)", "no finite value"),
        ("abs(t)", "kink"),
        ("abs(t)^3/t", "kink"),
        ("exp(t)/t", "no finite value"),
        ("2", "constant"),
        ("rbf", "rbf_risk"),
    ],
)
def test_bad_kernels_are_refused(kernel, cause):
    with pytest.raises(tk.InputError, match=cause):
        tk.Spiked("h2", beta=0.5, psi=2).kernel_risk(kernel)


@pytest.mark.parametrize(
    ("kernel", "coefficients"),
    [
        ("(exp(t) - 1)/t", "1 + t/2 + t^2/6 + t^3/24 + t^4/120"),
        ("(exp(t) - 1 - t)/t^2", "1/2 + t/6 + t^2/24 + t^3/120 + t^4/720"),
        ("t/sin(t)", "1 + t^2/6 + 7t^4/360"),
        ("-log(1 - t/2)/t", "1/2 + t/8 + t^2/24 + t^3/64 + t^4/160"),
    ],
)
def test_a_kernel_may_be_zero_over_zero_at_the_origin(kernel, coefficients):
    expansion = tk.Spiked("h2", beta=0.5).kernel_expansion(kernel)
    assert expansion.polynomial == tk.Quantity(coefficients)


def test_such_a_kernel_is_simulated_without_cancellation():
    values = Kernel.read("(exp(t) - 1 - t)/t^2").to_numpy()([0, 1e-9, 1])
    assert list(values) == pytest.approx([1 / 2, 1 / 2 + 1e-9 / 6, float(sympy.E) - 2], rel=1e-14)


def test_the_interpolation_peak_diverges():
    with pytest.raises(tk.DivergenceError, match="psi = 1"):
        tk.Spiked("h2", beta=0.1, psi=1).kernel_risk("1 + t", ridge=0).evalf()


@pytest.mark.parametrize("case", REFERENCE["inner_product_eigenvalues"]["cases"])
def test_eigenvalues(case):
    expansion = tk.Spiked("h2", beta=0, spike_scale=case["theta"]).kernel_expansion("exp(t)")
    value = float(expansion.eigenvalue(case["k"], spike_degree=case["m"]).subs(d=case["d"]))
    assert value == pytest.approx(case["zeta"], rel=1e-12)
    assert value == pytest.approx(case["exact"], rel=0.05)


def test_multiplicities_count_the_monomials():
    expansion = tk.Spiked("h2").kernel_expansion()
    counts = [expansion.multiplicity(4, spike_degree=m).subs(d=7) for m in range(5)]
    assert sum(counts) == math.comb(7 + 3, 4)


@pytest.mark.parametrize("case", REFERENCE["kernel_expansion_errors"]["cases"][:2])
def test_the_expansions_approximate_the_gram_matrix(case):
    d, expansion = case["d"], tk.Spiked("h2", beta=0.4).kernel_expansion("exp(t)")
    x = np.random.default_rng(0).standard_normal((d, d)) * np.sqrt([1 + d**0.4] + [1] * (d - 1))
    whole, bulk = x @ x.T / d, x[:, 1:] @ x[:, 1:].T / d
    polynomial = expansion.polynomial.to_numpy()(whole) + float(expansion.diagonal) * np.eye(d)
    linear = float(expansion.bulk_slope) * bulk + float(expansion.bulk_diagonal) * np.eye(d)
    linear += float(expansion.bulk_constant.subs(d=d))
    # The reference holds single draws, so only their order of magnitude carries over.
    assert np.linalg.norm(polynomial - np.exp(whole), 2) < 5 * case["L6_correct"]
    assert np.linalg.norm(linear - np.exp(bulk), 2) < 5 * case["L8_correct"]


@pytest.mark.parametrize("psi", ["1/2", 3])
def test_with_label_noise_and_no_spike_a_kernel_is_linear_ridge(psi):
    """Appendix A.3 of Ba et al. (2022). For exp, g₁ = 1 and g(1) − g₀ − g₁ = e − 2."""
    kernel = tk.Spiked("relu", beta=0, psi=psi, spike_scale=0)
    linear = tk.LinearRidge(teacher="relu", psi1=psi, ridge=f"(e - 1)/({psi})", noise_std=0.5)
    assert kernel.kernel_risk("exp(t)", ridge=1, noise_std=0.5).evalf(30) == linear.risk.evalf(30)


@pytest.mark.parametrize(
    ("link", "beta", "kernel", "ridge", "epsilon"),
    [
        ("h2", "1/2", "exp(t - 1)", 0.01, 1e-30),
        ("h2", 0.1, "1 + t", 0.01, 1.5),  # The risk starts below ε, and then peaks at ψ = 1.
        ("tanh", "2/3", "exp(t)", 1, 0.01),
        ("h2", "1/2", "1 + t^2", 1, 0.1),
        ("h1 + h3", "2/3", "t + t^3", 1, 0.5),
    ],
)
def test_critical_psi_is_the_last_crossing(link, beta, kernel, ridge, epsilon):
    model = tk.Spiked(link, beta=beta)
    psi, risk = (
        model.critical_psi(epsilon, kernel, ridge=ridge),
        model.kernel_risk(kernel, ridge=ridge),
    )
    assert float(risk.subs(psi=psi.evalf(20))) == pytest.approx(epsilon, rel=1e-14)
    assert (risk.to_numpy()(float(psi) * np.geomspace(1.001, 1e3, 40)) < epsilon).all()


def test_critical_psi_without_a_ridge():
    """Least squares has the risk ψ/(ψ − 1) on h2 above ψ = 1, and 1 − ψ on h1 below it."""
    assert tk.Spiked("h2", beta=0).critical_psi(1.25, "t", ridge=0).evalf(40) == sympy.Float(5, 40)
    isotropic = tk.Spiked("h1", beta=0, spike_scale=0)
    assert float(isotropic.critical_psi(0.25, "t", ridge=0)) == 0.75


def test_critical_psi_in_a_name():
    model = tk.Spiked("h2 + h3", beta="1/2")
    swept = model.critical_psi("epsilon").sweep(epsilon=[0.5, 1.5])["critical_psi"]
    assert list(swept) == [np.inf, float(model.critical_psi(1.5))]


def test_no_spike_needs_beta_zero():
    with pytest.raises(tk.InputError, match="beta=0"):
        tk.Spiked("h1", beta=0.5, psi=2).sweep("kernel_risk", spike_scale=[0, 2])


def test_critical_psi_may_be_zero_or_infinite():
    assert tk.Spiked("h2", beta=0.6).critical_psi(1e-9) == 0
    with pytest.raises(tk.DivergenceError, match="No psi"):
        tk.Spiked("h2", beta=0.4).critical_psi(0.5).evalf()
    with pytest.raises(tk.InputError, match="epsilon"):
        tk.Spiked("h2", beta=0.4).critical_psi(0)
