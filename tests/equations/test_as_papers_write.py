"""Minima, sums over labels, signed subscripts and correlated fields, typed as in papers."""

import math

import mpmath
import numpy as np
import pytest
import sympy
from scipy import integrate, optimize, special, stats

import theorykit as tk

ENVELOPES = {
    "min": {"rho_b(z)": r"\min_x\{b*rho(x) + (x - z)^2/2\}"},
    "prox": {"u(z)": "prox(rho(t), t, b, z)", "rho_b(z)": "b*rho(u(z)) + (u(z) - z)^2/2"},
}
# For each loss, the mean of Ψ′(2Z) at a given b.
MEAN_SLOPES = {
    "huber(x, 3)": lambda b: b / (1 + b) * math.erf(3 * (1 + b) / math.sqrt(8)),
    "abs(x)": lambda b: math.erf(b / math.sqrt(8)),
    "relu(1 - x)": lambda b: stats.norm.cdf(1 / 2) - stats.norm.cdf((1 - b) / 2),
}


@pytest.mark.parametrize(
    ("loss", "form"),
    [("huber(x, 3)", "min"), ("abs(x)", "prox"), ("relu(1 - x)", "min")],
)
def test_a_moreau_envelope_has_two_derivatives(loss, form):
    where = {"rho(x)": loss, "Psi(z)": "rho_b'(z)", **ENVELOPES[form]}
    system = tk.self_consistent("E[Psi'(2*Z), Z] = 1/5", unknowns=["b"], where=where)
    expected = optimize.brentq(lambda b: MEAN_SLOPES[loss](b) - 1 / 5, 0, 9)
    assert float(system.solve(start=0.4)["b"]) == pytest.approx(expected)


def test_a_prime_is_in_the_argument_before_the_semicolon():
    flow = tk.ode({"m": "-V'(m; 3)"}, where={"V(m; a)": "a*m^2"}, start={"m": 1})
    assert float(flow.at(1)["m"]) == pytest.approx(math.exp(-6))
    with pytest.raises(tk.InputError, match="semicolon"):
        tk.ode({"m": "-V'(m, 3)"}, where={"V(m, a)": "a*m^2"}, start={"m": 1})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r"\arg\min_x [\frac{(x - 5)^2}{4} + |x|]", 3),
        (r"\min_x [\frac{(x - 5)^2}{4} + |x|] - 1", 3),
        ("argmin_x(x^2 - 3*x)", 1.5),
        (r"\sum_{y = \pm 1} (y + 2)^2 + 1", 11),
        (r"\prod_{y \in \{1, 2, 4\}} (y + 1)", 30),
    ],
)
def test_minima_and_sums_over_values(text, value):
    assert float(tk.Quantity(text)) == value


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("min_x(exp(x))", "needs a term"),
        ("min_x(x^2 - 9*abs(x))", "convex"),
        ("min_x(abs(x) - x^2)", "negative"),
        ("min_x(x^2 - x)^2", "one bracket"),
        ("min_x(x^2) + abs(x - 1)", "outside"),
        (r"\sum_{y \in [0, 2]} y", "list the values"),
        (r"\sum_{y = \pm 1} p_y", "one number"),
        (r"E_{(x, y) \sim N(0, 1)}[x*y]", "distributions="),
        (r"\operatorname{tr}(Q)", "mean over eigenvalues"),
    ],
)
def test_refusals(text, reason):
    with pytest.raises(tk.InputError, match=reason):
        tk.Quantity(text)


def test_a_sum_over_labels_reaches_into_named_parts():
    system = tk.self_consistent(r"m = \sum_{y = \pm 1} u^2", where={"u": "y + m/8"})
    assert float(system.solve(start=2)["m"]) == pytest.approx(16 - math.sqrt(192))


def test_signs_as_subscripts():
    flow = tk.ode({"Q_{+-}": "-h_+ * Q_{+-}"}, where={"h_+": "2"}, start={"Q_{+-}": 1})
    assert float(flow.at(1)["Q_plus_minus"]) == pytest.approx(math.exp(-2))


def test_correlated_fields_whose_law_holds_an_unknown_and_a_label():
    system = tk.self_consistent(
        "q = 1 + E[x*step(x - y), x, y, s=[1, -1], shares=[3/4, 1/4]]",
        where={"c": "1/2"},
        distributions={("x", "y"): "N([s, 0], [[q, c], [c, 1]])"},
    )
    q = float(system.solve(start=2)["q"])

    def given_x(x, s):
        below = stats.norm.cdf(x, (x - s) / (2 * q), math.sqrt(1 - 1 / (4 * q)))
        return x * below * stats.norm.pdf(x, s, math.sqrt(q))

    plus, minus = (integrate.quad(given_x, -15, 15, args=(s,))[0] for s in (1, -1))
    assert q == pytest.approx(1 + 3 * plus / 4 + minus / 4)


def test_a_normal_law_may_hold_other_averaged_names():
    laws = {"x": "N(g, 2)", "y": "N(x + 1, 3)"}
    system = tk.self_consistent("m = E[y^2, x, y, g]", distributions=laws)
    assert float(system.solve(start=1)["m"]) == 7


@pytest.mark.parametrize(
    ("laws", "reason"),
    [
        ({("x", "y"): "N(0, [[1, 2], [2, 1]])"}, "between -1 and 1"),
        ({("x", "y"): "N(0, 1)"}, "a row of covariances"),
        ({"x": "N(x, 1)"}, "cannot hold"),
        ({"x": "N(y, 1)", "y": "N(0, 1)"}, "list y before"),
    ],
)
def test_bad_normal_laws(laws, reason):
    with pytest.raises(tk.InputError, match=reason):
        tk.self_consistent("m = E[x*y, x, y]", distributions=laws)


CORRELATED = {("h", "b"): "N([0, 0], [[1, c], [c, 1]])"}


def test_a_parameter_cannot_give_a_covariance_a_negative_eigenvalue():
    system = tk.self_consistent("x = E[h^2*b^2, h, b]", distributions=CORRELATED)
    assert system.solve(c=-1)["x"].evalf(5) == pytest.approx(3)
    for use in (
        lambda: system.solve(c=2),
        lambda: system.solve()["x"].subs(c=-2),
        lambda: system.sweep(c=[0.5, 1.5]),
    ):
        with pytest.raises(tk.InputError, match="negative eigenvalue"):
            use()


def test_a_singular_covariance_in_floats_is_not_refused():
    law = {("h", "b"): "N([0, 0], [[q, c], [c, 1]])"}
    system = tk.self_consistent("x = E[h*b, h, b] + q", distributions=law)
    assert system.sweep(q=[0.01], c=[0.1])["x"] == pytest.approx([0.11])


@pytest.mark.parametrize(
    ("rate", "laws", "message"),
    [
        ("-E[h*b, h, b]", CORRELATED, "negative eigenvalue"),
        ("-E[h*c, h]", {"h": {1: "p", 2: "1 - p"}}, "must not be negative"),
        ("-E[h*c, h=[1, 2], shares=[p, 1 - p]]", None, "must not be negative"),
    ],
)
def test_a_flow_needs_valid_laws_at_its_start(rate, laws, message):
    flow = tk.ode({"c": rate}, distributions=laws, start={"c": "p"})
    assert flow.at(0, p=1)["c"].evalf(5) == pytest.approx(1)
    for use in (
        lambda: flow.subs(p=2),
        lambda: flow.at(1)["c"].subs(p=2),
        lambda: flow.at(1)["c"].sweep(p=[0.5, 2]),
        lambda: flow.sweep(t=[1], p=2),
    ):
        with pytest.raises(tk.InputError, match=message):
            use()


P_SPIN = tk.self_consistent(
    [r"\partial_q F = 0", r"\partial_m F = 0"],
    unknowns=["q", "m"],
    where={
        "F": "beta^2/4*(1 - (1 - m)*q^3) + (m - 1)/(2*m)*log(1 - q) + log(1 - (1 - m)*q)/(2*m)",
        "f": "-F/beta",
    },
)


def ground_state_of_the_3_spin_model():
    """Crisanti and Sommers (1992), at zero temperature."""
    z = mpmath.findroot(lambda z: (1 + z) / z**2 * mpmath.log(1 + z) - 1 / z - mpmath.mpf(1) / 3, 2)
    return float(-(3 + z) / mpmath.sqrt(6 * (1 + z)))


def test_a_branch_is_followed_while_an_unknown_falls_through_many_decades():
    table = P_SPIN.sweep(beta=[2, 1e3, 1e4], start={"q": 0.7, "m": 0.8}, follow=True)
    assert table["f"][-1] == pytest.approx(ground_state_of_the_3_spin_model(), abs=1e-3)


@pytest.mark.slow
def test_a_start_that_is_a_formula_keeps_a_limit_on_its_branch():
    energy = P_SPIN.solve(start={"q": "1 - 1/(2*beta)", "m": "1/beta"})["f"].limit("beta", "oo")
    assert float(energy) == pytest.approx(ground_state_of_the_3_spin_model())


@pytest.mark.slow
def test_a_solution_that_outruns_its_start_is_followed_to_its_limit():
    chaos = tk.self_consistent("D^2/2 = g^2*Var_z[log(cosh(sqrt(D)*z))]", unknowns=["D"])
    ratio = (chaos.solve(start=2)["D"] / "g^2").limit("g", "oo")
    assert float(ratio.evalf(8)) == pytest.approx(2 - 4 / math.pi)


def test_a_start_may_hold_parameters_and_no_other_names():
    system = tk.self_consistent("sin(x) = 1/a", unknowns=["x"])
    found = system.solve(start="2*pi*a")["x"].to_numpy()([2, 3])
    assert found == pytest.approx([2 * math.pi * a + math.asin(1 / a) for a in (2, 3)])
    assert tk.self_consistent("x = x/2 + c").iterate(steps=1, start="c^2", c=3)["x"][1] == 7.5
    with pytest.raises(tk.InputError, match="formulas in the parameters"):
        system.solve(a=2, start="b")


def normal_mean(f):
    return integrate.quad(lambda g: f(g) * stats.norm.pdf(g), -12, 12, epsabs=0, epsrel=1e-11)[0]


def test_a_trial_step_onto_a_pole_of_a_rational_integrand_does_not_stall():
    equation = "l*(1/2 + E[Z/(l - Z), G]) = l*E[Z*G^2/(l - Z), G]"
    system = tk.self_consistent(equation, unknowns=["l"], where={"Z": "(G^2 - 1)/(G^2 + 1)"})
    root = float(system.solve(start=1.5)["l"].evalf(10))
    mean = normal_mean(lambda g: (g**2 - 1) ** 2 / (root * (g**2 + 1) - g**2 + 1))
    assert mean == pytest.approx(1 / 2, rel=1e-8)


def test_a_closed_form_that_has_no_value_somewhere_may_stand_in_an_equation():
    part = {"y": tk.Quantity("E[1/(l + G^2), G]")}
    root = float(tk.self_consistent("y = 1/2", unknowns=["l"], where=part).solve(start=1.5)["l"])
    assert normal_mean(lambda g: 1 / (root + g**2)) == pytest.approx(1 / 2)


def test_a_plain_integral_may_divide_by_the_mean_of_a_positive_function():
    g, y = np.linspace(-9, 9, 1801), np.linspace(-3, 9, 1201)
    joint = np.exp(-((y[:, None] - g**2) ** 2)) * stats.norm.pdf(g) * (g[1] - g[0])
    expected = integrate.simpson((joint @ (g**2 - 1)) ** 2 / joint.sum(axis=1), x=y)
    text = "integral(E[exp(-(y - G^2)^2)*(G^2 - 1), G]^2/E[exp(-(y - G^2)^2), G], y, {}, {})"
    assert float(tk.Quantity(text.format(-3, 9)).evalf(8)) == pytest.approx(expected, rel=1e-7)
    with pytest.raises(tk.ConvergenceError, match="finite limits"):
        tk.Quantity(text.format("-oo", "oo")).evalf(8)
    with pytest.raises(tk.ConvergenceError, match="inner mean"):
        tk.Quantity("integral(1/E[exp(-(y - G^2)^2)*(G^2 - 1), G], y, -3, 9)").evalf(8)


def test_a_number_may_follow_the_measure_of_an_integral():
    assert float(tk.Quantity(r"\int_1^\infty Dt\, 2")) == pytest.approx(2 * stats.norm.sf(1))


@pytest.mark.parametrize(
    "square", ["m^2(z)", "m²(z)", r"m^{2}\left(z\right)", "m^{k}(z)", "m^{k/2 + 1}(z)"]
)
def test_a_power_may_stand_between_an_unknown_and_its_variable(square):
    system = tk.self_consistent(f"{square} + z m(z) + 1 = 0", unknowns=["m"])
    root = system.solve(dict.fromkeys(system.parameters, 2) | {"z": -3})["m"]
    assert float(root) == pytest.approx((3 - math.sqrt(5)) / 2)


@pytest.mark.parametrize("call", ["m^{-1}(z)", "m^2(-z)", "m^2(x)", "u"])
def test_any_other_call_of_an_unknown_is_no_product(call):
    with pytest.raises(tk.InputError, match="leave the bracket out"):
        tk.self_consistent(f"{call} = z", unknowns=["m"], where={"u": "m^2(z)"})


def test_a_power_before_a_lone_name_in_brackets_is_a_product_with_a_warning():
    with pytest.warns(UserWarning, match="read as a factor"):
        assert tk.Quantity("a^2(b)").subs(a=3, b=2).expr == 18


def test_an_exponent_may_be_a_parameter_of_the_decaying_branch():
    fuss_catalan = tk.self_consistent("1 + z*s + (-1)^(m+1)*z^m*s^(m+1) = 0", unknowns=["s"])
    for m in (2, 3):
        assert fuss_catalan.spectrum(m=m).edges == pytest.approx((0, (m + 1) ** (m + 1) / m**m))
    with pytest.raises(tk.InputError, match="whole value for the exponent m"):
        fuss_catalan.solve()


def test_a_name_may_be_underlined_or_a_script_letter():
    system = tk.self_consistent(
        r"\underline{m}(z) = \mathcal{F}(z + \underline m)",
        unknowns=[r"\underline m"],
        where={r"\mathcal{F}(x)": "-1/x"},
    )
    m = system.solve(z=-3)["m_underline"]
    assert float(m) == pytest.approx((3 - math.sqrt(5)) / 2)
    assert r"\underline{m} &= \mathcal{F}" in m.steps.latex()
    with pytest.raises(tk.InputError, match="not a known function"):
        tk.Quantity(r"1 + \mathcal{O}(1/n + x)")


@pytest.mark.parametrize("start", [[0.1, 0.5, 15, -0.5], [0.1, 0.5, 10, -0.5]])
def test_a_root_in_a_narrow_valley_is_found(start):
    # Deep Kernel Shaping (Martens et al. 2021), for tanh at depth 100.
    conditions = ["E[f(x)^2, x] = 1", "E[x*f(x)*f'(x), x] = 1", "E[f(x), x] = 0"]
    system = tk.self_consistent(
        [*conditions, "E[f'(x)^2, x] = 1.5^(1/100)"],
        unknowns=["a", "b", "c", "d"],
        where={"f(x)": "c*(tanh(a*x + b) + d)"},
    )
    a, b, c, d = (float(x.evalf(12)) for x in system.solve(start=start).values())
    x, weights = np.polynomial.hermite_e.hermegauss(60)
    f, slope = c * (np.tanh(a * x + b) + d), a * c / np.cosh(a * x + b) ** 2
    means = np.array([f**2, x * f * slope, f, slope**2]) @ weights / weights.sum()
    assert means == pytest.approx([1, 1, 0, 1.5**0.01], abs=1e-9)


def test_a_named_part_gets_the_closed_form_that_it_has_in_an_equation():
    system = tk.self_consistent(
        "q = 1/100 + 2*mse",
        where={"mse": "E[(x - soft_threshold(x + sqrt(q)*v, 1/4))^2, x, v]"},
        distributions={"x": {0: "9/10", stats.norm(0, 3): "1/10"}},
    )
    solution = system.solve(start=0.1)
    assert solution["mse"].expr.has(sympy.erf)
    assert float(solution["mse"]) == pytest.approx((float(solution["q"]) - 0.01) / 2, rel=1e-12)


@pytest.mark.parametrize(
    "text", ["g*t/(g*t + sqrt(1 + g*t + g^2*t^2))", "1/(1 + g*sqrt(t))", "1/(3 + g*log(1 + t))"]
)
def test_what_a_denominator_does_off_the_support_does_not_matter(text):
    slope = sympy.lambdify("t", sympy.sympify(text).diff("g").subs("g", 2))
    expected = mpmath.quad(lambda t: slope(float(t)) * mpmath.exp(-t), [0, 1, 60])
    found = tk.distribution("exponential").expect(text).diff("g").subs(g=2)
    assert float(found.evalf(10)) == pytest.approx(float(expected), rel=1e-9)


def test_a_denominator_with_a_root_leaves_an_equation_to_floats():
    formula = "g*t/(g*t + sqrt(1 + g*t + g^2*t^2))"
    law = {"t": "exponential"}
    assert not tk.distribution(law["t"]).expect(formula).diff("g").expr.has(sympy.DiracDelta)
    system = tk.self_consistent(f"E[{formula}, t] = 1/4", unknowns=["g"], distributions=law)
    g = float(system.solve(start=1)["g"])
    mean = integrate.quad(lambda u: u / (u + (1 + u + u * u) ** 0.5) * math.exp(-u / g) / g, 0, 60)
    assert mean[0] == pytest.approx(1 / 4, rel=1e-8)


def test_the_squared_error_of_a_noisy_committee_has_a_closed_form():
    error = "erf(a) + erf(b) - erf(u) - erf(v) + xi"
    rows = ["p c m n", "c q k l", "m k 1 0", "n l 0 1"]
    mean = tk.expect(
        f"({error})^2*exp(-u^2 - v^2)", variable="u v a b", covariance=[x.split() for x in rows]
    )
    assert mean.is_closed_form
    values = {"p": 0.5, "c": 0.1, "q": 0.6, "m": 0.2, "n": 0.05, "k": 0.1, "l": 0.3, "xi": 0.4}
    covariance = np.array([[float(values.get(x, x)) for x in row.split()] for row in rows])
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    grid = np.indices([30] * 4).reshape(4, -1)
    u, v, a, b = np.linalg.cholesky(covariance) @ nodes[grid]
    terms = (special.erf([a, b, -u, -v]).sum(axis=0) + 0.4) ** 2 * np.exp(-(u**2) - v**2)
    expected = terms @ (weights / weights.sum())[grid].prod(axis=0)
    assert float(mean.subs(values)) == pytest.approx(expected, rel=1e-6)


def test_the_range_of_a_weight_with_a_square_root_is_found():
    # The slope of the first cancels far out. The second has its top inside, at t = 1.
    law = tk.distribution("exponential")
    assert law.apply("t/(t + sqrt(1 + t + t^2))").ends() == (0, sympy.Rational(1, 2))
    top = law.apply("(1 + t)/sqrt(1 + t^2)").ends()[1]
    assert top == sympy.sqrt(2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("power", ["h^abs(s)", "h^sqrt(s^2)", "h^f(s)", "h^f(c)", "h^Abs(c)"])
def test_a_bracket_may_belong_to_an_exponent(power):
    system = tk.self_consistent(
        f"{power} = 9*s/c", unknowns=["h"], variable="s", where={"f(x)": "x"}
    )
    assert float(system.solve(s=2, c=2, start=2)["h"]) == pytest.approx(3)


def test_a_part_or_a_potential_may_be_a_mean_over_listed_values():
    mean, x = "E[log(1 + x*d), d=[1, 2]]", (math.sqrt(5) - 1) / 2
    parts = {"V": mean, "U": "E[c*d^2, d=[1, 2]]"}
    system = tk.self_consistent("x = 1/(c + x)", where=parts, potential=mean, domain={"x": (0, 2)})
    for solution in (system.solve(c=1), system.solve(c=1, start=0.5)):
        expected = pytest.approx(math.log((1 + x) * (1 + 2 * x)) / 2, rel=1e-14)
        assert float(solution["V"]) == expected
        assert float(solution.potential) == expected
        assert solution["U"].expr == sympy.Rational(5, 2)


def test_a_parameter_may_be_a_sum_with_an_infinite_range():
    z = float(mpmath.nsum(lambda j: 1 / j**3 / (3 * j + 1), [1, mpmath.inf]))
    root = tk.self_consistent("x = 1/(z + x)").solve(z="sum(1/j^3/(3*j + 1), j, 1, oo)")["x"]
    assert float(root) == pytest.approx((math.sqrt(z * z + 4) - z) / 2, rel=1e-13)


@pytest.mark.parametrize("ratio", [0.25, 0.99])
def test_the_terms_of_a_sum_may_cancel_to_below_any_rounding_error(ratio):
    total = tk.Quantity(f"sum(sqrt(1 - {ratio}^j) - 1, j, 1, oo)")
    expected = np.expm1(np.log1p(-(ratio ** np.arange(1, 9000))) / 2).sum()
    assert float(total) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("rest", ["1/j", "exp(-10^6)/j"])
def test_cancelling_terms_do_not_hide_a_divergence(rest):
    with pytest.raises(tk.TheoryError, match=r"fall fast enough|could not be decided"):
        tk.Quantity(f"sum(sqrt(1 + {rest} + 2^(-j)) - 1, j, 1, oo)").evalf(10)


@pytest.mark.parametrize(
    "cases", ["(b, z > b), (z, abs(z) <= b), (-b, z < -b)", "(z, b > |z|), (b*sign(z), |z| >= b)"]
)
def test_cases_that_cover_everything_need_no_otherwise(cases):
    def given(u):
        mean, scale = u / 2, math.sqrt(3) / 2
        return integrate.quad(lambda v: stats.norm.sf(v, mean, scale), -1, 1)[0] - 1

    half = integrate.quad(lambda u: min(u, 1) * given(u) * stats.norm.pdf(u), 0, 9, points=[1])[0]
    kernel = tk.dual_kernel(f"Piecewise({cases})")
    assert float(kernel.subs(b=1, rho=0.5)) == pytest.approx(2 * half, rel=1e-8)
    with pytest.raises(tk.TheoryError):
        float(tk.dual_kernel("Piecewise((1, z > 2), (z, abs(z) <= 1))").subs(rho=0.5))


def test_a_series_in_several_traces_shows_its_coefficients():
    X, C = tk.gaussian_matrix(1, "1/q"), tk.diagonal_matrix(1, [1, 2, 5])
    inverse = ("q" * (C**0.5 @ X @ X.T @ C**0.5)).inv()
    shown = str((tk.limit_trace(inverse @ C @ inverse) / tk.limit_trace(inverse) ** 2).series("q"))
    assert "no value" not in shown
    assert "1.7647" in shown  # The first term is 1/tr(C⁻¹) = 30/17.
