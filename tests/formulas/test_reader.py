import contextlib

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import theorykit as tk
from tests.support import reference
from theorykit.reading.catalogue import FUNCTIONS
from theorykit.reading.reader import read_formula, read_function

NAMES = {name: sympy.Symbol(name, real=True) for name in "zuvabcst"}


def trusted(text):
    return sympy.sympify(text, locals=NAMES)


@pytest.mark.parametrize("case", reference("typed_formulas"), ids=lambda case: case["typed"])
def test_typed_formulas(case):
    if case["means"] is None:
        with pytest.raises(tk.InputError):
            read_function(case["typed"])
    else:
        assert sympy.expand(read_function(case["typed"]) - trusted(case["means"])) == 0


@pytest.mark.parametrize("case", reference("gaussian"), ids=lambda case: case["id"])
def test_sympy_syntax(case):
    assert sympy.expand(read_formula(case["expr"]) - trusted(case["expr"])) == 0


@pytest.mark.parametrize(
    ("typed", "means"),
    [
        ("-z^2", "-(z**2)"),
        ("2^-z", "2**(-z)"),
        ("np.power(z, 3) + Rational(1, 2)", "z**3 + 1/2"),
        (r"\sqrt[3]{-8} + np.cbrt(z)", "sign(z)*Abs(z)**(1/3) - 2"),
        ("z^2^3", "z**8"),
        ("z(1 - z)", "z*(1 - z)"),
        ("(z+1)(z-1)", "z**2 - 1"),
        ("2|z| + |z - |z||", "2*Abs(z) + Abs(z - Abs(z))"),
        ("sin 2z cos z", "sin(2*z)*cos(z)"),
        ("sin^2(z)", "sin(z)**2"),
        ("½z³ − √2·z", "z**3/2 - sqrt(2)*z"),
        ("e⁻ᶻ", "exp(-z)"),
        ("ξ²", "z**2"),
        ("He₃(z) + h_2", "z**3 - 3*z + (z**2 - 1)/sqrt(2)"),
        ("torch.nn.functional.leaky_relu(x, negative_slope=0.2)", "Max(z, z/5)"),
        ("nn.ReLU()", "Max(z, 0)"),
        ("nn.LeakyReLU(0.2)", "Max(z, z/5)"),
        ("LeakyReLU(0.2)", "Max(z, z/5)"),
        ("torch.nn.Hardtanh(-2, 3)(2x)", "Max(-2, Min(3, 2*z))"),
        ("nn.ReLU(inplace=True)(x)", "Max(z, 0)"),
        ("Softplus(z) - Softplus(0)", "log(1 + exp(z)) - log(2)"),
        ("𝑧² + 𝑒^𝑧", "z**2 + exp(z)"),
        ("(z - 1)^+ + z^{+} + z^+2", "Max(z - 1, 0) + Max(z, 0) + z**2"),
        ("z 1_{z > 1}", "z*Piecewise((1, z > 1), (0, True))"),
        ("Piecewise((1, Eq(a, 0)), (z, True))", "Piecewise((1, Eq(a, 0)), (z, True))"),
        ("sqrt(z > 0)", "sqrt(Piecewise((1, z > 0), (0, True)))"),
        ("Leaky ReLU", "Max(z, z/100)"),
        ("torch.clamp(x, min=0)", "Max(z, 0)"),
        ("np.where(x > 0, x, 0)", "Piecewise((z, z > 0), (0, True))"),
        ("z if z > 0 else 2z", "Piecewise((z, z > 0), (2*z, True))"),
        ("z*(z > 1)", "z*Piecewise((1, z > 1), (0, True))"),
        ("scipy.stats.norm.cdf(x)", "(1 + erf(z/sqrt(2)))/2"),
        ("lambda x: a*x", "a*z"),
        (r"\sigma(x) = \tfrac12 x^{2}", "z**2/2"),
        (r"\max\{0, z\}", "Max(z, 0)"),
        (r"(z - 1)_+", "Max(z - 1, 0)"),
        (r"\left| z \right|^{3}", "Abs(z)**3"),
        (r"\operatorname{sech}^2 z", "sech(z)**2"),
        (r"\sqrt[3]{2} e^{-az}", "2**Rational(1, 3)*exp(-a*z)"),
        (r"z \cdot \mathbb{1}_{z > 0}", "z*Piecewise((1, z > 0), (0, True))"),
        (r"\mathrm{He}_{3}(z)", "z**3 - 3*z"),
        (r"\log_2(z)", "log(z)/log(2)"),
        (
            r"\begin{cases} z & \text{if } z > 0 \\ e^z - 1 & \text{otherwise} \end{cases}",
            "Piecewise((z, z > 0), (exp(z) - 1, True))",
        ),
        (
            "Piecewise((1, (z < -1) | (z > 1)), (0, True))",
            "Piecewise((1, (z<-1)|(z>1)), (0, True))",
        ),
    ],
)
def test_formulas_as_people_write_them(typed, means):
    assert sympy.expand(read_function(typed) - trusted(means)) == 0


@pytest.mark.parametrize(
    "name", ["lambda", "beta", "gamma", "N", "S", "I", "phi", "sigma_e", "mu1"]
)
def test_ordinary_names(name):
    assert read_formula(f"{name}*z") == sympy.Symbol(name, real=True) * NAMES["z"]


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("tnah(z)", "Did you mean 'tanh'"),
        ("az + 1", r"a\*z"),
        ("H3", "He3"),
        ("0,5*z", "0.5"),
        ("relu(0,5*z)", "takes the arguments"),
        ("1/2z", "ambiguous"),
        ("e^2z", "ambiguous"),
        ("cosh^-1(z)", "ambiguous"),
        ("f(z)", "not a known function"),
        ("a*x", "variable="),
        ("np.where(~(x > 0), 0, x)", "opposite condition"),
        ("x.tanh()", "as a function"),
        ("f(x) = a", "not its variable"),
        ("f(2) = 3", "cannot be the variable"),
        ("z/0", "division by 0"),
        ("(z + 1", "never closed"),
        ("__import__('os')", "should stand before '_'"),
    ],
)
def test_refusals_suggest_the_fix(typed, advice):
    with pytest.raises(tk.InputError, match=advice):
        read_function(typed)


def test_an_error_points_at_the_place():
    with pytest.raises(tk.InputError) as caught:
        read_formula("z + 2*sinn(z)")
    _, formula, mark = str(caught.value).splitlines()
    assert formula[mark.index("^") :] == "sinn(z)"


def test_sympy_symbols_are_matched_by_name():
    assert read_function(sympy.tanh(sympy.Symbol("z")) * 0.1) == sympy.tanh(NAMES["z"]) / 10


PIECES = [
    "z", "a", "0", "1", "2", "9", "0.5", "1e9", "1e-9", "e", "pi", "oo", "+", "-", "*", "/", "^",
    "**", "(", ")", "(", ")", "[", "]", "{", "}", "|", ",", "<", ">=", "&", "=", "!", "²", "√", "½",
    "exp", "log", "gamma", "max", "relu", "tanh", "sqrt", "He9", "h2", "Piecewise", "where", "elu",
    "sign", "hyper", "floor", "Eq", "nn.ELU", "if", "else", "True", "lambda", ":", "_+", "~", " ",
    r"\frac", r"\sqrt", r"\left", r"\begin{cases}", r"\end{cases}", "\\\\", "𝑧", "1_",
]  # fmt: skip
# Random pieces seldom get far, so these are well formed, and odd only in their values.
WELL_FORMED = st.recursive(
    st.sampled_from(["z", "a", "0", "1", "-1", "2", "1/2", "999", "1e9", "1e-9", "e", "oo", "z>0"]),
    lambda inner: (
        st.builds("({}){}({})".format, inner, st.sampled_from("+-*/^<&|,"), inner)
        | st.builds("({}) if ({}) else ({})".format, inner, inner, inner)
        | st.builds(
            "{}({})".format,
            st.sampled_from([*FUNCTIONS, "He9", "Eq", "nn.ELU"]),
            st.lists(inner, min_size=1, max_size=3).map(",".join) | inner,
        )
    ),
    max_leaves=6,
)
JUMBLED = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


@settings(max_examples=12 * settings().max_examples)
@given(WELL_FORMED | JUMBLED | st.text(max_size=30))
def test_only_input_errors_come_out(text):
    with contextlib.suppress(tk.InputError):
        assert isinstance(read_function(text), sympy.Expr)
