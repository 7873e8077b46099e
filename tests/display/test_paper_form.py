"""Formulas as a paper prints them. The reader of typed LaTeX is the printer's independent check."""

import random
import re

import pytest
import sympy

import theorykit as tk
from tests.support import compiled
from theorykit.display.latex import latex
from theorykit.display.lines import COLUMN, broken
from theorykit.display.printer import MOST_NODES, PaperPrinter
from theorykit.formulas.special import normal_cdf, normal_pdf
from theorykit.models.one_step import notation

a, b, z = sympy.symbols("a b z", real=True)
STEP = {"student": "tanh", "teacher": "softplus", "psi1": 4, "psi2": 2, "noise_std": 0.25}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("Phi(a*z + b)", r"\Phi\left(\frac{b}{\sqrt{1 + a^{2}}}\right)"),
        ("relu(z + b)^2", r"(1 + b^{2}) \Phi(b) + b \varphi(b)"),
        ("relu(z - b)", r"\varphi(b) - b \Phi(-b)"),
        ("relu(z)", r"\frac{1}{\sqrt{2 \pi}}"),
        ("abs(z)", r"\sqrt{\frac{2}{\pi}}"),
    ],
)
def test_means_are_written_in_the_normal_functions(formula, expected):
    quantity = tk.expect(formula)
    assert sympy.latex(quantity) == expected
    assert quantity.to_latex().startswith(expected)
    assert not quantity.expr.atoms(sympy.core.function.AppliedUndef)


def test_functions_have_their_usual_names():
    assert sympy.latex(tk.activation("gelu")) == r"z \Phi(z)"
    assert sympy.latex(tk.activation("relu")) == r"\operatorname{ReLU}(z)"
    assert r"\arccos(-\rho)" in tk.dual_kernel("relu").to_latex()
    assert latex(sympy.erf(a * z + b)) == r"\operatorname{erf}(a z + b)"


def test_a_parameter_named_phi_is_not_confused_with_the_density():
    assert r"\varphi" not in latex(sympy.Symbol("phi") * normal_pdf(a))


def random_formula(rng, depth):
    if depth == 0:
        constants = [sympy.sqrt(2), sympy.pi, 1 / sympy.sqrt(2 * sympy.pi), sympy.sqrt(6) / 4]
        ratio = sympy.Rational(rng.choice([-3, -2, -1, 1, 2, 5]), rng.choice([1, 1, 2, 3]))
        return rng.choice([a, b, z, a, b, ratio, ratio, rng.choice(constants)])
    x, y = (random_formula(rng, rng.randrange(max(0, depth - 2), depth)) for _ in range(2))
    rules = [
        lambda: x + y, lambda: x - y, lambda: x * y, lambda: -x * y, lambda: x / (2 + 2 * y**2),
        lambda: x / sympy.sqrt(1 + y**2), lambda: x ** rng.choice([2, 3]),
        lambda: y * normal_cdf(x), lambda: y * normal_pdf(x), lambda: y - sympy.erf(x),
        lambda: y * sympy.erfc(x / sympy.sqrt(2)), lambda: 2 - sympy.erfc(x / 2),
        lambda: y * sympy.erf(x / sympy.sqrt(2)) - y, lambda: y * sympy.exp(-(x**2) / 4),
        lambda: sympy.tanh(x) ** 2, lambda: sympy.log(1 + x**2) * y, lambda: y * sympy.atan(x),
        lambda: sympy.Max(0, rng.choice([a, z, z - b])) * x, lambda: (1 + x**2) ** sympy.S("-3/2"),
    ]  # fmt: skip
    return rng.choice(rules)()


def read_back(printer, written):
    """The formula that the LaTeX stands for, with its named parts put back."""
    for name, part in reversed(printer.definitions()):
        pattern = rf"(?<![\\a-zA-Z]){re.escape(name)}(?![a-zA-Z])"
        written = re.sub(pattern, lambda _, part=part: rf"\left({part}\right)", written)
    # A space before a bracket is a product, which the reader asks to have spelled out.
    written = re.sub(r"(?<=[\w})]) (?=\(|\\left\()", r" \\cdot ", written)
    return tk.Quantity(written).expr


@pytest.mark.parametrize("count", [60, pytest.param(500, marks=pytest.mark.slow)])
def test_what_is_printed_equals_the_formula(count):
    rng, named = random.Random(count), 0
    for _ in range(count):
        expr = random_formula(rng, rng.choice([1, 2, 3, 3]))
        printer = PaperPrinter([expr], room=rng.choice([130, COLUMN]))
        printer.name_repeated_parts(expr)
        written = printer.write(expr)
        named += bool(printer.definitions())
        point = {x: sympy.Rational(rng.randrange(-150, 150), 101) for x in (a, b, z)}
        got, expected = (x.xreplace(point).evalf(30) for x in (read_back(printer, written), expr))
        assert abs(got - expected) <= 1e-20 * (1 + abs(expected)), (expr, written)
    assert named


def test_breaking_lines_loses_nothing():
    line = latex(sympy.tanh(sympy.expand((1 + a / 2 + b) ** 5)) * sympy.expand((a - b) ** 7))
    lines = broken(line)

    def content(text):
        return re.sub(r"\\(quad|times|left|right|bigg?[lr])|[{}\s]", "", text)

    assert len(lines) > 3 and content("".join(lines)) == content(line)


def test_a_huge_formula_falls_back_to_the_plain_form():
    expr = sympy.Add(*(normal_cdf(k * a) * b**k for k in range(1, MOST_NODES // 12)))
    assert r"\Phi" not in latex(expr)


@pytest.mark.parametrize(
    ("formula", "point", "expected"),
    [
        ("exp(x)", 0, r"1 + x + \frac{x^{2}}{2} + O(x^{3})"),
        ("log(x)", 1, r"(x - 1) - \frac{(x - 1)^{2}}{2} + O((x - 1)^{3})"),
        ("atan(x)", "oo", r"\frac{\pi}{2} - \frac{1}{x} + O\left(\frac{1}{x^{3}}\right)"),
        ("1 + x*log(x)", 0, r"1 + x \log(x) + \tilde{O}(x^{3})"),
    ],
)
def test_series_ascend_and_end_in_their_remainder(formula, point, expected):
    assert tk.Quantity(formula).series("x", point, 3).to_latex() == expected


def test_a_coefficient_that_is_printed_as_a_sum_gets_brackets():
    assert r"\left(2 \Phi(b) - 1\right)\,h_{1}" in sympy.latex(tk.hermite("abs(z + b)"))


def test_a_series_without_terms_is_not_said_to_be_zero():
    assert tk.Quantity("sin(x)").series("x", 0, 1).to_latex() == "O(x)"


def test_a_huge_whole_number_shows_its_digits():
    assert tk.Quantity("3^n").subs(n=10**4).to_latex().startswith(r"\approx 1.63135")


def test_a_root_shows_its_equation():
    root = tk.self_consistent("m = tanh(beta*m)").solve(start=1, beta=2)["m"]
    for shown in (root.to_latex(), root._repr_latex_(), (2 * root).to_latex()):
        assert r"m = \tanh(\beta m)" in shown and r"\beta = 2" in shown


def test_a_result_uses_the_symbols_that_its_model_declares():
    class Toy(tk.Model):
        noise_std = tk.Parameter(r"\sigma", "noise", domain=(0, "oo"))
        ratio = tk.Parameter("n/d", "samples per dimension", domain=(0, "oo"))

        @tk.result("R")
        def risk(self):
            return self.noise_std**2 / self.ratio**2

    shown = Toy(noise_std="noise_std", ratio="ratio").risk.to_latex()
    assert shown == r"R = \frac{\sigma^{2}}{(n/d)^{2}}"


def test_delta_is_in_the_papers_symbols_and_z_has_one_meaning():
    shown = tk.OneStep(eta="eta", ridge=1e-4, **STEP).delta.to_latex()
    assert r"\delta = \frac{P}{D}" in shown and "p_" not in shown
    for letter in ("P", "D", r"\tau_{8}", r"\theta_1", "z", r"\mu_1", r"\lambda"):
        assert len(re.findall(rf"(?:& |\\quad |where \}} ){re.escape(letter)} = ", shown)) == 1
    assert not re.search(r"\\mathbb\{E\}\\left\[[^\]]*z", shown)


def test_the_printed_formulas_of_the_paper_give_its_values():
    model = tk.OneStep(eta=2, ridge="1/3", **STEP)
    values = {"psi1": 4, "psi2": 2, "eta": 2, "ridge": 1 / 3, "noise_std": 0.25, "z": 2 / 3}
    for k in (1, 2):
        m = getattr(model, f"m{k}")
        values |= {f"m{k}": float(m), f"m{k}'": float(m.diff("ridge")) / 2}
    values |= {"mu1": float(model.student.mu1), "mu1_star": float(model.teacher.mu1)}
    values["mu2_star"] = float(model.teacher.mu2)
    for name, formula in reversed(notation.paper_formulas().items()):
        values[name] = float(formula.xreplace({x: values[str(x)] for x in formula.free_symbols}))
        if name not in ("P", "D"):
            assert values[name] == pytest.approx(float(model._result(name)), rel=1e-9), name


def test_an_approximation_shows_three_digits():
    risk = tk.Spiked("h2 + h3", beta=0.6, psi=5).rbf_risk(500)
    assert all(re.search(r"(≈|approx) 0\.0*\d{1,3} ", x) for x in (repr(risk), risk.to_latex()))


def things_of_a_paper():
    model = tk.OneStep(eta="eta", ridge=1e-4, **STEP)
    potts = tk.self_consistent("s = (exp(beta*s) - 1)/(exp(beta*s) + 2)", domain={"s": (0, 1)})
    flow = tk.ode({"m": "E[erf(m + sqrt(m)*g), g] - m/3"}, start={"m": 0.01})
    deep = tk.DeepKernel(activation="tanh", depth=3, weight_variance=2.25, bias_variance=0.09)
    fit = tk.ConvexFit(loss="square", penalty="l2", strength="l", psi=2, labels="sign(z)")
    law, X = tk.distribution({0: "1 - r", "laplace": "r"}), tk.gaussian_matrix("psi", 1)
    trace = tk.limit_trace((X.T @ X + tk.diagonal_matrix(1, [1, 2, 3])).inv())
    linear = tk.LinearRidge(teacher="relu", psi1="psi1", ridge="ridge", noise_std="noise_std")
    yield from (model, model.delta, model.risk_after, model.subs(eta="oo", ridge="l").delta)
    yield from (linear.risk, potts, potts.solve(beta=3, start=0.9), flow, flow.at(1)["m"])
    yield from (deep, deep.ntk, fit.overlap, law, law.expect("tanh(t)^2"), trace, trace.steps)
    yield from (tk.marchenko_pastur("gamma"), tk.marchenko_pastur("1/4").spiked(1))
    yield from (tk.hermite("gelu(z + b)"), tk.dual_kernel("elu"), tk.expect("gelu(a*z + b)^2"))
    yield from (tk.dual_kernel("relu").series("rho", 1, 4), tk.expect("gelu(z + b)*z^2").steps)
    rng = random.Random(0)
    yield from (tk.Quantity(random_formula(rng, 5) + a) for _ in range(25))


@pytest.mark.slow
def test_every_display_fits_a_column_of_a_paper(tmp_path):
    shown = [
        x.to_latex() if hasattr(x, "to_latex") else sympy.latex(x) for x in things_of_a_paper()
    ]
    assert not any(r"\mathtt" in x for x in shown)
    body = r"\twocolumn" + "\n\n".join(rf"\[{x}\]" for x in shown)
    log = compiled(tmp_path, body, r"\setlength{\textwidth}{469pt}", "amsmath,amssymb")
    assert r"Overfull \hbox" not in log
