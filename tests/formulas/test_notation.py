"""Formulas as papers and research code write them are read rightly or refused, never misread."""

import math
import pickle
import random
import warnings

import numpy as np
import pytest
import sympy
from hypothesis import settings
from scipy import special
from scipy.integrate import quad

import theorykit as tk
from tests.support import assert_close, compiled, reference
from theorykit.cli.main import main
from theorykit.reading.reader import read_formula

NOTATION = reference("notation")
NAMES = {name: sympy.Symbol(name, real=True) for name in [*"zxabhmqtk", "beta", "gamma", "theta"]}
HELPERS = {
    "Phi": lambda x: sympy.erfc(-x / sympy.sqrt(2)) / 2,
    "phi": lambda x: sympy.exp(-(x**2) / 2) / sympy.sqrt(2 * sympy.pi),
    "Gamma": sympy.gamma,
    "H": sympy.Heaviside,
}


def value_of(expr, point):
    """By SymPy alone, part by part. Raises ValueError unless every part is real and moderate."""
    if expr in point or not expr.args:
        return point.get(expr, expr)
    if isinstance(expr, sympy.Piecewise):
        chosen = (piece for piece, holds in expr.args if value_of(holds, point))
        return value_of(next(chosen, sympy.nan), point)
    parts = [value_of(part, point) for part in expr.args]
    if isinstance(expr, sympy.lowergamma | sympy.uppergamma) and min(parts) <= 0:
        raise ValueError  # mpmath can take minutes there.
    is_rounded = isinstance(expr, sympy.floor | sympy.ceiling) and parts[0].is_Float
    if is_rounded and 0 < abs(parts[0] - parts[0].round()) < 1e-20:
        raise ValueError  # As in floor(z/z), where rounding decides the side of the jump.
    value = expr.func(*parts)
    if isinstance(value, sympy.Expr):
        value = value.evalf(30)
        if not (value.is_Number and value.is_finite and abs(value) < 300):
            raise ValueError
    return value


def values(expr):
    """At points where each name has either sign. None stands for no real value."""
    found, names = [], sorted(NAMES.values(), key=str)
    for seed in range(6):
        draw = random.Random(seed).uniform
        point = {name: sympy.Float(draw(-2.5 * (seed > 1), 2.5), 30) for name in names}
        try:
            found.append(float(value_of(expr, point)))
        except (TypeError, ValueError, ArithmeticError):
            found.append(None)
    return found


def assert_same_function(read, meant):
    """Gives the number of points at which they could be compared."""
    assert read.free_symbols <= set(NAMES.values()), read
    pairs = [pair for pair in zip(values(read), values(meant), strict=True) if None not in pair]
    for first, second in pairs:
        assert first == pytest.approx(second, rel=1e-9, abs=1e-12), (read, meant)
    return len(pairs)


@pytest.mark.parametrize("case", NOTATION["expectations"], ids=lambda case: case["typed"])
def test_reference_expectations(case):
    if case["means"] is None:
        with pytest.raises(tk.InputError):
            tk.expect(case["typed"])
    else:
        assert_close(tk.expect(case["typed"]).evalf(15), case["mean"], 14)


@pytest.mark.parametrize("case", NOTATION["equations"], ids=lambda case: case["equation"])
def test_reference_equations(case):
    solution = tk.self_consistent(case["equation"]).solve(case["parameters"], start=case["start"])
    assert_close(solution[next(iter(case["start"]))].evalf(15), case["root"], 14)


# In the styles of papers and of research code. The meanings are model-labelled.
FORMULAS = [
    (r"\log 2\cosh 3z", "log(2*cosh(3*z))"),
    (r"\frac{1}{\beta}\ln 2\cosh\beta(m + \sqrt{q}\,z)", "log(2*cosh(beta*(m + sqrt(q)*z)))/beta"),
    (r"\log\cosh z", "log(cosh(z))"),
    (r"\tanh^2\beta h", "tanh(beta*h)**2"),
    (r"\operatorname{sech}^4 \beta\left(\sqrt{q} z + h\right)", "sech(beta*(sqrt(q)*z + h))**4"),
    (r"\sin\theta\cos\theta", "sin(theta)*cos(theta)"),
    (r"\sin\theta + (\pi - \theta)\cos\theta", "sin(theta) + (pi - theta)*cos(theta)"),
    (r"\tanh z (1 - \tanh^2 z)", "tanh(z)*(1 - tanh(z)**2)"),
    (r"\sin \frac{\pi}{2} z", "sin(pi*z/2)"),
    (r"\cos z\, e^{-z^2/2}", "cos(z)*exp(-z**2/2)"),
    (r"\frac12 \log 2\pi e q", "log(2*pi*E*q)/2"),
    (r"-x\log x - (1-x)\log(1-x)", "-x*log(x) - (1 - x)*log(1 - x)"),
    (r"\exp\left\{-\frac{z^2}{2q}\right\}", "exp(-z**2/(2*q))"),
    (r"\exp\Big[\beta z - \tfrac12\beta^2\Big]", "exp(beta*z - beta**2/2)"),
    (r"\frac{\phi^2(z)}{\Phi(z)\Phi(-z)}", "phi(z)**2/(Phi(z)*Phi(-z))"),
    (r"\log\Phi\bigg[\frac{\sqrt{q}z - k}{\sqrt{1-q}}\bigg]",
     "log(Phi((sqrt(q)*z - k)/sqrt(1 - q)))"),
    (r"(1 + k^2)\Phi(k) + k\varphi(k),", "(1 + k**2)*Phi(k) + k*phi(k)"),
    (r"\frac{1}{2}{\rm erfc}\left(\frac{x}{\sqrt 2}\right)", "erfc(x/sqrt(2))/2"),
    (r"\mbox{erf}(z/\sqrt{2})", "erf(z/sqrt(2))"),
    (r"\text{sign}(z)\,(|z| - t)_+", "sign(z)*Max(Abs(z) - t, 0)"),
    (r"[k - z]_+^2", "Max(k - z, 0)**2"),
    (r"(k - z)^2_+", "Max(k - z, 0)**2"),
    (r"z\,\Theta(z)", "z*H(z)"),
    (r"\Theta\left[k - |z|\right]", "H(k - Abs(z))"),
    (r"\mathbf{1}\{|z| \le t\}", "H(t - Abs(z))"),
    (r"z \mathds{1}_{\{z \geq 0\}}", "z*H(z)"),
    (r"\mathbb{I}(z \in [0, 1))", "H(z)*H(1 - z)"),
    (r"I(z - 1 > 0)", "H(z - 1)"),
    (r"\frac{1}{1 - \gamma - \gamma z m - z}", "1/(1 - gamma - gamma*z*m - z)"),
    (r"\frac{1}{1 - a - azm}", "1/(1 - a - a*z*m)"),
    (r"\frac{2^{k/2}}{\sqrt\pi}\Gamma\!\left(\frac{k+1}{2}\right)",
     "2**(k/2)*Gamma((k + 1)/2)/sqrt(pi)"),
    (r"\frac{2}{\pi}\arcsin\frac{2q}{1 + 2q}", "2*asin(2*q/(1 + 2*q))/pi"),
    (r"\sqrt{1-x^2} + x(\pi - \cosh^{-1} x)", None),
    (r"\lfloor z \rfloor + \lceil z \rceil", "floor(z) + ceiling(z)"),
    (r"\min\{1, \max\{-1, z\}\}\,.", "Min(1, Max(-1, z))"),
    (r"\begin{equation} z^3 - 3z \label{eq:h} \end{equation}", "z**3 - 3*z"),
    (r"\sigma(z) = \left\{\begin{array}{ll} z, & \mbox{if } z \ge 0, \\ a z, & \mbox{otherwise}."
     r"\end{array}\right.", "Piecewise((z, z >= 0), (a*z, True))"),
    (r"\begin{cases} z - t & z > t; \\[2pt] 0 & |z| \leq t; \\ z + t & z < -t. \end{cases}",
     "Piecewise((z - t, z > t), (0, Abs(z) <= t), (z + t, True))"),
    (r"\begin{dcases} z^2/2, & \text{for } |z| < 1 \\ |z| - 1/2, & \text{else} \end{dcases}",
     "Piecewise((z**2/2, Abs(z) < 1), (Abs(z) - 1/2, True))"),
    (r"\mathrm{e}^{-\beta z^2}", "exp(-beta*z**2)"),
    ("ln 2 cosh βz", "log(2*cosh(beta*z))"),
    ("0.5 * x * (1.0 + torch.erf(x / math.sqrt(2.0)))", "x*Phi(x)"),
    ("x * torch.sigmoid(1.702 * x)", "x/(1 + exp(-1.702*x))"),
    ("F.gelu(x, approximate='tanh')", "x*(1 + tanh(sqrt(2/pi)*(x + 0.044715*x**3)))/2"),
    ("jax.nn.gelu(x, approximate=False)", "x*Phi(x)"),
    ("tf.nn.gelu(x)", "x*Phi(x)"),
    ("F.silu(x, True)", "x/(1 + exp(-x))"),
    ("F.leaky_relu(x, 0.1, inplace=True)", "Max(x, x/10)"),
    ("tf.nn.leaky_relu(x, alpha=0.3)", "Max(x, 0.3*x)"),
    ("nn.ELU(0.5)(x)", "Piecewise((x, x > 0), ((exp(x) - 1)/2, True))"),
    ("F.softshrink(x)", "sign(x)*Max(Abs(x) - 1/2, 0)"),
    ("torch.max(x, torch.zeros_like(x))", "Max(x, 0)"),
    ("torch.max(x, torch.tensor(1.))", "Max(x, 1)"),
    ("jax.lax.clamp(-1, x, 2)", "Max(-1, Min(x, 2))"),
    ("np.sign(x) * np.maximum(np.abs(x) - t, 0)", "sign(x)*Max(Abs(x) - t, 0)"),
    ("np.logaddexp(0, -x)", "log(1 + exp(-x))"),
    ("jnp.where(x != 0, jnp.sin(x) / x, 1.0)", "sin(x)/x"),
    ("np.heaviside(x, 0) * x ** 2", "H(x)*x**2"),
    ("torch.special.sinc(x)", "sin(pi*x)/(pi*x)"),
    ("sympy.sinc(x)", "sin(x)/x"),
    ("scipy.special.huber(1, x)", "Piecewise((x**2/2, Abs(x) < 1), (Abs(x) - 1/2, True))"),
    ("math.lgamma(x)", "log(Abs(Gamma(x)))"),
    ("special.log_ndtr(x)", "log(Phi(x))"),
    ("stats.norm.pdf(x, loc=1, scale=2)", "phi((x - 1)/2)/2"),
    ("np.sqrt(2/np.pi) / erfcx(x/np.sqrt(2))", "phi(x)/Phi(-x)"),
    ("x % 2 + np.round(x)", "Mod(x, 2) + floor(x + 1/2)"),
    ("x.clamp(min=0)", None),
    ("ArcTan[x, 1]", "atan2(1, x)"),
    ("LogisticSigmoid[x] UnitStep[x - 1]", "H(x - 1)/(1 + exp(-x))"),
    ("Piecewise[{{x, x > 0}}]", "Max(x, 0)"),
    ("Clip[x, {0, 2}] E^(-x^2)", "Max(0, Min(x, 2))*exp(-x**2)"),
    ("Gamma[2 + x^2] + Erf[0, x]", "Gamma(2 + x**2) + erf(x)"),
    ("If[x > 0 && x < 1, 1, 0]", "H(x)*H(1 - x)"),
    (r"\tanh z/2", None),
    (r"H\left(\sqrt{\frac{q}{1-q}}\, z\right)", None),
]  # fmt: skip


@pytest.mark.parametrize(("typed", "means"), FORMULAS, ids=[typed for typed, _ in FORMULAS])
def test_the_styles_of_papers_and_code(typed, means):
    if means is None:
        with pytest.raises(tk.InputError):
            read_formula(typed)
    else:
        assert assert_same_function(read_formula(typed), sympy.sympify(means, NAMES | HELPERS))


@pytest.mark.parametrize(
    ("typed", "options", "mean"),
    [
        (r"\mathbb{E}_z[z^4] - 3\,\mathbb{E}[z^2]^2", {}, "0"),
        (r"\mathbb{E}\,|z|", {}, "sqrt(2/pi)"),
        (r"E_{x \sim N(1, 4)}[x^2]", {}, "5"),
        (r"\mathbb{E}_{u,v \sim \mathcal{N}(0,1)}[(u + v)^2]", {}, "2"),
        ("E[u*v]", {"rho": "1/3"}, "1/3"),
        (r"\mathbb{E}_z[(a z)^2]", {}, "a^2"),
        (r"E[(z - E[|z|])^2]", {}, "1 + 2/pi"),
        (r"z^2 E_x[(x + z)^2]", {}, "4"),
        (r"\langle x^2 \rangle_x", {}, "1"),
        (r"\Pr(|z| > 1)", {}, "erfc(1/sqrt(2))"),
        (r"1 + \frac{1}{2}\int \mathcal{D}z\, z^2 - 3", {}, "-3/2"),
        (r"\int z^4 Dz", {}, "3"),
        (r"\int Dx \left[\int Dy (x + y)^2\right]^2", {}, "6"),
        (r"\int Dx Dy\, x^2 y^2", {}, "1"),
        (r"\int_0^\infty Dt\, t", {}, "1/sqrt(2*pi)"),
        (r"\int_{-\infty}^k Dt (k - t)", {}, "k*Phi(k) + phi(k)"),
        (r"\int^1_0 Dz", {}, "Phi(1) - 1/2"),
        (r"\int \frac{dz}{\sqrt{2\pi}} e^{-z^2/2} \cos z", {}, "exp(-1/2)"),
        (r"\int_{-\infty}^{\infty} \mathrm{d}x\, \phi(x) x^2", {}, "1"),
        ("E*z^2", {}, "exp(1)"),
    ],
)
def test_averages(typed, options, mean):
    assert tk.verify(tk.expect(typed, **options), mean).proved


def test_the_same_reader_serves_quantities_verify_and_activations():
    assert tk.verify(r"\int Dz\, e^{az}", r"e^{a^2/2}").proved
    assert tk.Quantity(r"2\,\mathbb{E}[\tanh^2 z]").check(claim=0.7, rng=0).status == "disagrees"
    assert tk.activation("relu(z) - E[relu(z)]") == tk.activation("relu").centered()
    assert tk.expect("E[(a*z)^2]", positive="a").subs(a=2).check(rng=0).status == "agrees"


def test_a_pasted_align_block_is_a_system():
    system = tk.self_consistent(
        r"""\begin{align}
            m &= \int Dz \tanh \beta(\sqrt{q} z + J_0 m) \nonumber \\  % the magnetisation
              &\quad + h, \label{eq:m} \\
            q &= \mathbb{E}_z\left[\tanh^2 \beta(\sqrt{q} z + J_0 m)\right].
        \end{align}"""
    )
    by_line = tk.self_consistent(
        [
            "m = E[tanh(beta*(sqrt(q)*z + J_0*m)), z] + h",
            "q = E[tanh(beta*(sqrt(q)*z + J_0*m))^2, z]",
        ]
    )
    assert system == by_line
    assert tk.self_consistent(r"m(z) = \frac{1}{1 - c - czm(z) - z}") == tk.self_consistent(
        "m = 1/(1 - c - c*z*m - z)"
    )
    assert tk.self_consistent(r"a = \cos b, \qquad b = a/2").unknowns == ("a", "b")


@pytest.mark.parametrize(
    ("spellings", "name", "typeset"),
    [
        ([r"\hat q", r"\hat{q}", r"\widehat{q}", "q\u0302"], "q_hat", r"\hat{q}"),
        (["q^*", "q^{*}", r"q^\star", "q_*", r"q^{\ast}"], "q_star", "q^{*}"),
        ([r"\bar\rho", r"\overline{\rho}"], "rho_bar", r"\bar{\rho}"),
        ([r"\tilde m_0", r"\tilde{m}_{0}", r"\tilde{m_0}"], "m_tilde_0", r"\tilde{m}_{0}"),
        ([r"\lambda^*_1", r"\lambda_1^*", r"\lambda_{1}^{\star}"],
         "lambda_1_star", r"\lambda_{1}^{*}"),
    ],
)  # fmt: skip
def test_decorated_names(spellings, name, typeset):
    for spelling in spellings:
        assert tk.Quantity(spelling).parameters == (name,)
    assert sympy.latex(tk.Quantity(name)) == typeset
    assert tk.Quantity(name).subs({typeset: 2}) == 2


def test_scripts_in_either_order(tmp_path):
    assert tk.Quantity(r"\sigma^2_w + \mu_1z") == tk.Quantity("sigma_w^2 + mu_1*z")
    square = tk.Quantity(r"{q^*}^2 + \hat q^2")
    assert square == tk.Quantity("q_star^2 + q_hat^2") == tk.Quantity(sympy.latex(square))
    compiled(tmp_path, f"${sympy.latex(square)}$")


@pytest.mark.parametrize(
    ("typed", "readings"),
    [
        (r"\sin z/2", ["sin(z/2)", "sin(z)/2"]),
        (r"\cos 2 \cos z", [r"cos(2 \cos z)", r"cos(2)*\cos z"]),
        (r"\sin z (a + b)", ["sin(z (a + b))", "sin(z)*(a + b)"]),
        (r"\tanh \beta(m + h) z", [r"tanh(\beta(m + h) z)", r"tanh(\beta(m + h))*z"]),
        (r"\tanh z\, a", ["tanh(z"]),
        (r"\tanh{\beta}(m + h)", [r"tanh(\beta …)", r"tanh(\beta)*"]),
        (r"\exp -z^2 + z", ["exp(-z^2)"]),
        ("sin 2*z", ["sin(2*z)", "sin(2)*z"]),
        (r"\mathbb{E}(z - 1)^2", ["E[(z - 1)…]", "E[(z - 1)]…"]),
        (r"z + 1 \bmod 2", ["mod(a + b, c)"]),
        (r"z \bmod 5 \bmod 3", ["mod(a, b % c)", "mod(a, b) % c"]),
        (r"z \bmod 2 \cdot 3", ["mod(a, b * c)", "mod(a, b) * c"]),
    ],
)
def test_where_readers_would_disagree_both_readings_are_shown(typed, readings):
    with pytest.raises(tk.InputError, match="ambiguous") as caught:
        tk.Quantity(typed)
    assert all(reading in str(caught.value) for reading in readings)


@pytest.mark.parametrize(
    "typed",
    [
        r"\int Dz\, z^2 + z", r"\int z^2", r"\int dz\, z", r"\mathbb{E}_{z \sim U(0, 1)}[z]",
        r"\frac{d}{dz} z^2", r"\sigma^2(z)", r"\sigma'(z)", r"q^{(1)} z", r"\tanh^{(2)}(z)",
        r"z \pm 1", r"\operatorname{Si}{\left(z \right)}", r"\Re z", r"\mathbb{1}_{z > 0}(z)",
        r"(z)_-", r"\gamma(z)", "x[0]", "np.max(x, 0)", "torch.max(x, 0)", "np.log(x, 2)",
        "sp.sinc(x)", "nn.gelu(x)", "nn.leaky_relu(x)", "math.remainder(x, 2)", "lax.round(x)",
        "scipy.stats.gamma(x)", "tf.keras.activations.hard_sigmoid(x)", "silu(x, False)",
        "HermiteH[2, x]", "N[x + 1]", "Exp[I x]", "ELU[x, 2] + Sin[x]", "Round[x, 2]",
    ],
)  # fmt: skip
def test_what_could_be_misread_is_refused(typed):
    with pytest.raises(tk.InputError):
        tk.expect(typed)


def test_a_letter_that_is_sometimes_a_function_is_a_factor_with_a_warning():
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"theta\*\(…\).*step\(…\)") as caught:
            assert tk.Quantity(r"\theta(z + 1)") == tk.Quantity("theta*(z + 1)")
        assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="gamma function"):
        assert tk.Quantity(r"\gamma(1 + z)") == tk.Quantity("gamma*(1 + z)")
    assert tk.Quantity("gamma(1 + z)").expr == sympy.gamma(1 + NAMES["z"])


@pytest.mark.parametrize(
    ("typed", "hint"),
    [("sigmod(z)", "sigmoid"), ("softpuls(z)", "softplus"), ("lamda*z", "lambda"),
     ("reluu(z)", "relu"), (r"\sum z", None), ("LogisticSigmoid(z)", None), ("celu(z)", None),
     ("erfinvc(z)", None), ("softmax(z)", None), ("z . 2", None)],
)  # fmt: skip
def test_a_name_is_suggested_only_if_it_is_probably_the_same(typed, hint):
    with pytest.raises(tk.InputError) as caught:
        tk.Quantity(typed)
    message = str(caught.value)
    assert f"Did you mean '{hint}'" in message if hint else "Did you mean" not in message
    assert "method" not in message


def test_the_user_sees_what_was_read(capsys):
    quantity = tk.expect(r"\ln 2\cosh 3a z").subs(a=1) + 1
    assert "log(2*cosh(3*a*z))" in str(pickle.loads(pickle.dumps(quantity)).as_read)
    for result in (
        quantity,
        tk.hermite(r"\cosh 3z"),
        tk.activation(r"\cosh 3z").mu2,
        tk.dual_kernel(r"\cosh 3z"),
        tk.verify(r"\cosh 3z", 1, over={"z": 1}),
        tk.self_consistent(r"m = 1/\cosh 3m").solve(start={"m": 0.4}),
    ):
        assert r"\cosh(3 " in result._repr_latex_()
    assert (
        main(["expect", r"\ln 2\cosh 3z"]) == main(["solve", r"m = \cos 2m", "--start", "1"]) == 0
    )
    assert capsys.readouterr().err == "read as: log(2*cosh(3*z))\nread as: m = cos(2*m)\n"


@pytest.mark.parametrize(
    ("typed", "function", "kinks"),
    [
        ("soft_threshold(z + 1, 1/2)", lambda x: np.sign(x + 1) * max(abs(x + 1) - 0.5, 0),
         [-1.5, -0.5]),
        ("huber(z - 1)", lambda x: special.huber(1, x - 1), [0, 2]),
        ("logcosh(z + 1)", lambda x: np.log(np.cosh(x + 1)), []),
        ("erfcx(z/2 + 1)", lambda x: special.erfcx(x / 2 + 1), []),
        ("LambertW(exp(z))", lambda x: special.lambertw(np.exp(x)).real, []),
        ("relu(LambertW(z^2) - 1)", lambda x: max(special.lambertw(x * x).real - 1, 0),
         [-np.e**0.5, np.e**0.5]),
        ("mod(z + 1/3, 2)", lambda x: (x + 1 / 3) % 2, np.arange(-12, 14, 2) - 1 / 3),
        ("round(z + 1/4)", lambda x: round(x + 0.25), np.arange(-12, 13) + 0.25),
    ],
)  # fmt: skip
def test_every_engine_knows_the_functions_of_the_field(typed, function, kinks):
    def moment(weight):
        def integrand(x):
            return function(x) * weight(x) * np.exp(-x * x / 2) / np.sqrt(2 * np.pi)

        return quad(integrand, -13, 13, points=[*kinks, 0], epsabs=1e-13, limit=200)[0]

    mean, scaled = tk.expect(typed), tk.expect(typed.replace("(z", "(a*z"))
    assert float(mean.evalf(25)) == pytest.approx(moment(np.ones_like), rel=1e-10)
    assert scaled.to_numpy()(1.0) == pytest.approx(float(mean), rel=1e-9)
    assert mean.check(rng=0).status == "agrees"
    second = moment(lambda x: (x * x - 1) / 2**0.5)
    assert float(tk.hermite(typed)[2]) == pytest.approx(second, rel=1e-7, abs=1e-12)
    points = [-30.1, -0.5, 0.25, 1.25, 30.1]
    np.testing.assert_allclose(tk.activation(typed)(points), [*map(function, points)], rtol=1e-10)


def test_expansions_of_the_new_functions():
    assert tk.Quantity("a*erfcx(a)").limit("a", "oo") == tk.Quantity("1/sqrt(pi)")
    assert tk.Quantity("erfcx(a)").series("a", 0, 2) == tk.Quantity("1 - 2*a/sqrt(pi)")
    assert tk.Quantity("LambertW(a)").series("a", 0, 3) == tk.Quantity("a - a^2")
    assert tk.expect("soft_threshold(z, t)^2", positive="t").is_closed_form
    assert [tk.Quantity("round(a)").subs(a=a) for a in (0.5, 1.5, -2.5, 2.4)] == [0, 2, -2, 2]


UNARY = [
    sympy.exp, sympy.log, sympy.sqrt, sympy.sin, sympy.cos, sympy.tan, sympy.tanh, sympy.cosh,
    sympy.sech, sympy.atan, sympy.asinh, sympy.erf, sympy.erfc, sympy.Abs, sympy.sign, sympy.floor,
    sympy.ceiling, sympy.Heaviside, sympy.gamma, sympy.loggamma, sympy.digamma, sympy.factorial,
    sympy.sinc, sympy.LambertW, sympy.erfinv, sympy.Si, sympy.Ei, sympy.zeta, sympy.frac,
    sympy.acot, sympy.cbrt, lambda x: -x, lambda x: x**2, lambda x: 1 / x, lambda x: 2**x,
]  # fmt: skip
BINARY = [
    *[sympy.Add, sympy.Mul] * 5, lambda x, y: x - y, lambda x, y: x / y, sympy.Pow, sympy.Max,
    sympy.Min, sympy.Mod, sympy.atan2, sympy.lowergamma, sympy.uppergamma, sympy.beta,
    lambda x, y: sympy.Piecewise((x, NAMES["z"] > y), (y, True)),
    lambda x, y: sympy.Piecewise((x, (NAMES["a"] > 1) & (NAMES["z"] <= 0)), (y, True)),
]  # fmt: skip
LEAVES = [
    *(NAMES[name] for name in ("z", "z", "z", "a", "h", "beta", "gamma", "theta")),
    *map(sympy.S, (1, 2, 3, -1, "1/2", "-2/3", "pi", "E")),
]


def random_expression(draw, depth):
    if depth == 0 or draw.random() < 0.15:
        return draw.choice(LEAVES)
    functions, count = (UNARY, 1) if draw.random() < 0.45 else (BINARY, 2)
    return draw.choice(functions)(*(random_expression(draw, depth - 1) for _ in range(count)))


def round_trips(seeds):
    """For each printed form, whether it was read back, refused or read with a warning."""
    outcomes = []
    for seed in seeds:
        try:
            expr = random_expression(random.Random(seed), 3)
            forms = sympy.latex(expr), str(expr)
        except (TypeError, ValueError, ArithmeticError, AttributeError):
            continue  # SymPy itself cannot build or print it.
        # SymPy prints i and Euler's γ just as it prints parameters of these names.
        if expr.has(sympy.I, sympy.EulerGamma, sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
            continue
        for text in forms:
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                try:
                    read = read_formula(text)
                except (tk.InputError, UserWarning) as error:
                    outcomes.append(type(error).__name__)
                    continue
            is_compared = read == expr or assert_same_function(read, expr)
            outcomes.append("read" if is_compared else "without a real value")
    return outcomes


@pytest.mark.hypothesis
def test_sympys_forms_read_back_to_the_same_function_or_are_refused():
    outcomes = round_trips(range(20 * settings().max_examples))
    assert outcomes.count("read") > 0.6 * len(outcomes)


@pytest.mark.slow
def test_thousands_of_round_trips():
    assert round_trips(range(1_000, 4_000)).count("read") > 3_000


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r"\int_0^1 \sqrt{1 - x^2}\, dx", np.pi / 4),
        (r"\int_1^0 \sqrt{x}\, dx", -2 / 3),
        (r"\int_0^\infty Dz \sqrt{z}", math.gamma(3 / 4) / (2**0.75 * np.pi**0.5)),
        (r"\cosh^{-4}(1)", math.cosh(1) ** -4),
        (r"\mathbb{E}[(z)^+]", (2 * np.pi) ** -0.5),
        (r"\mathrm{Var}[\max(z, 0)]", 1 / 2 - 1 / (2 * np.pi)),
        (r"\mathbb{E}[z \mid z > 0]", (2 / np.pi) ** 0.5),
        (r"\Pr(z > 1 \mid z > 0)", math.erfc(0.5**0.5)),
        (r"{1 \over 1 + 2}\binom{5}{2}", 10 / 3),
        ("E[np.clip(z, 0, None)]", (2 * np.pi) ** -0.5),
        ("E[jnp.clip(z, a_max=0)]", -((2 * np.pi) ** -0.5)),
        ("tf.keras.activations.gelu(1)", (1 + math.erf(0.5**0.5)) / 2),
    ],
)
def test_limits_powers_and_open_bounds(text, value):
    assert float(tk.Quantity(text)) == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        (r"\cosh^m(z)", "cosh(z)^m"),
        (r"q^{*2} z", "q_star^2*z"),
        (r"Tanh[\[Beta] z]", "tanh(beta*z)"),
        (r"\tanh(a Z)", "tanh(a*z)"),
    ],
)
def test_further_spellings(text, plain):
    assert tk.activation(text) == tk.activation(plain)


@pytest.mark.parametrize(
    "text",
    [
        r"\Delta E(1 - q)",
        "np.exp(1j*z)",
        r"\mathbb{E}_{x \sim N(0, I)}[x^2]",
        r"\vartheta - \theta",
        r"\ell - l",
        "tanh(None)",
        r"\Pr(z \mid z > 0)",
        r"\tanh(z \mid z > 0)",
    ],
)
def test_what_would_be_misread_is_refused(text):
    with pytest.raises(tk.InputError):
        tk.Quantity(text)


@pytest.mark.parametrize("text", [r"\eta(z + m)", r"\hat f(z + 1)", "a(-z)", "e^{ikz}"])
def test_a_likely_function_or_phase_is_not_read_in_silence(text):
    with pytest.warns(UserWarning, match="was read as"):
        tk.activation(text)


@pytest.mark.parametrize("text", [r"m^{k+1} = \tanh(2 m^k)", r"m(-\lambda) = 1/(\lambda + m)"])
def test_an_index_or_a_point_of_an_unknown_is_no_power_or_factor(text):
    with pytest.raises(tk.InputError, match=r"time index|not a known function"):
        tk.self_consistent(text, unknowns="m")


@pytest.mark.parametrize("text", [r"m^{t+1} = \tanh(2 m^t)", r"m_{t+1} = \tanh(2 m_{t})"])
def test_a_recursion_in_time_is_read_as_its_fixed_point(text):
    m = float(tk.self_consistent(text).solve(start={"m": 1})["m"])
    assert m == pytest.approx(math.tanh(2 * m)) and m > 0.9
