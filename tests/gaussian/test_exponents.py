"""Information and generative exponents, and where they jump."""

import math
import pickle

import mpmath
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import theorykit as tk
from theorykit.gaussian.hermite.jumps import condition_text

# This is 0, by an identity that no rule knows.
HIDDEN_ZERO = "(atan(sinh(z)) - 2*atan(tanh(z/2)))"


def jumps(exponent):
    return {condition_text(where): value for where, value in exponent.jumps.items()}


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("relu", 1),
        ("tanh", 1),
        ("z^2", 2),
        ("abs", 2),
        ("h3 + h5", 3),
        ("1 + h4", 4),
        ("h250", 250),
        ("h3 + 10^(-40)*z", 1),
        ("sin(40*z)", 1),
        ("tanh(z) - 0.6057055096021588*z", 1),
        ("gelu(z) - z/2", 2),
        ("softplus(z) - z/2", 2),
        ("sin(z) - z*exp(-1/2)", 3),
        ("z^2*exp(-z^2)", 4),
    ],
)
def test_information_exponent(link, expected):
    exponent = tk.information_exponent(link)
    assert (int(exponent), exponent.proved, exponent.jumps) == (expected, True, {})


@given(st.dictionaries(st.integers(1, 12), st.integers(-5, 5).filter(bool), min_size=1))
def test_exponents_of_any_polynomial(weights):
    link = "1 + " + " + ".join(f"({weight})*He{k}" for k, weight in weights.items())
    exponent = tk.information_exponent(link)
    assert (exponent, exponent.degree) == (min(weights), max(weights))
    assert tk.generative_exponent(link) == (1 if any(k % 2 for k in weights) else 2)


def test_a_zero_that_is_only_seen_is_said_to_be():
    exponent = tk.information_exponent(f"h3 + {HIDDEN_ZERO}")
    assert (int(exponent), exponent.proved) == (3, False)
    assert "degree 1 were only seen to be tiny" in repr(exponent)


@pytest.mark.parametrize(
    ("link", "generic", "expected"),
    [
        ("z^3 + a*z", 1, {"a = -3": 3}),
        ("(z^2 - a)^2", 2, {"a = 3": 4}),
        ("h3(a*z)", 1, {"a = 0": math.inf, "a = -1": 3, "a = 1": 3}),
        ("a*z + b*h2 + h3", 1, {"a = 0": 2, "a = 0 and b = 0": 3}),
        ("leaky_relu(z, a)", 1, {"a = -1": 2}),
        ("abs(z - b)", 1, {"b = 0": 2}),
        ("relu(z + b)", 1, {}),
        ("sigmoid(z + b)", 1, {}),
        ("tanh(a*z)", 1, {"a = 0": math.inf}),
        ("cos(z) + a*z^2", 2, {"a = exp(-1/2)/2": 4}),
        ("sin(z + b)", 1, {"b = pi*ℓ + pi/2 for a whole ℓ": 2}),
        ("step(abs(z) - c)", 2, {"c = 0": math.inf, "c < 0": math.inf}),
        ("abs(z)^p", 2, {"p = 0": math.inf}),
    ],
)
def test_jumps(link, generic, expected):
    exponent = tk.information_exponent(link)
    assert (int(exponent), jumps(exponent)) == (generic, expected)


def test_narrower_conditions_come_later():
    found = jumps(tk.information_exponent("a*b*z + (a + b)*h2 + h3"))
    assert list(found.items())[-1] == ("a = 0 and b = 0", 3)


def test_a_jump_at_a_value_without_closed_form():
    ((where, value),) = tk.information_exponent("tanh(z) - a*z").jumps.items()
    assert (float(where.rhs), value) == (pytest.approx(0.6057055096021588), 3)


def test_an_unsolved_condition_is_reported():
    exponent = tk.information_exponent("tanh(z + b)^2")
    assert list(exponent.jumps.values()) == [None, 2]
    assert "possibly higher if" in repr(exponent)
    assert (exponent.subs(b=0), exponent.subs(b=1)) == (2, 1)


def test_positive_parameters_exclude_jumps():
    assert jumps(tk.information_exponent("h3(a*z)", positive=["a"])) == {"a = 1": 3}


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("h3", 1),
        ("h4 + h6", 2),
        ("h4 + 10^(-30)*h3", 1),
        ("sin(z) - z*exp(-1/2)", 1),
        ("cos", 2),
        ("sign(h3)", 1),
        ("step(abs(z) - 1)", 2),
        ("exp(z^2)", 2),
        ("z^2*exp(-z^2)", 4),
        ("abs(z)*exp(-z^2/2)", 4),
    ],
)
def test_generative_exponent(link, expected):
    assert tk.generative_exponent(link) == expected


def test_no_transformation_gets_below_the_generative_exponent():
    def moment(transformation, polynomial):
        def integrand(z):
            return transformation(z * z * mpmath.exp(-z * z)) * polynomial(z) * mpmath.npdf(z)

        return abs(mpmath.quad(integrand, [0, 1, 3, 10]))

    for transformation in (mpmath.exp, lambda y: mpmath.sin(9 * y), lambda y: y**3):
        assert moment(transformation, lambda z: z**2 - 1) < 1e-14
        assert moment(transformation, lambda z: z**4 - 6 * z**2 + 3) > 1e-4


def test_generative_jumps():
    assert jumps(tk.generative_exponent("h4 + a*h3")) == {"a = 0": 2}


@pytest.mark.slow
def test_what_cannot_be_decided_is_refused():
    with pytest.raises(tk.ConvergenceError, match="at least 2"):
        tk.generative_exponent("z^2/(cosh(z^2) + sinh(z^2))")
    with pytest.raises(tk.ConvergenceError, match="seems to be a polynomial"):
        _ = tk.hermite(f"h3 + {HIDDEN_ZERO}").degree


@pytest.mark.parametrize("exponent", [tk.information_exponent, tk.generative_exponent])
@pytest.mark.parametrize("link", ["3", "sin(z)^2 + cos(z)^2", "sigmoid(z) + sigmoid(-z)"])
def test_a_constant_has_no_exponent(exponent, link):
    with pytest.raises(tk.InputError, match="is constant"):
        exponent(link)


def test_no_information_exponent_without_a_series():
    with pytest.raises(tk.DivergenceError):
        tk.information_exponent("1/z")


def test_behaves_as_a_number_and_pickles():
    exponent = pickle.loads(pickle.dumps(tk.information_exponent("h3 + h5")))
    assert exponent == 3 and 2 < exponent <= 3 and exponent > tk.generative_exponent("h3")
    assert (range(9)[exponent], sympy.sympify(exponent), {3: "found"}[exponent]) == (3, 3, "found")


def test_displays():
    exponent = tk.information_exponent("z^3 + a*z")
    assert repr(exponent) == "information exponent = 1; 3 if a = -3  (proved)"
    assert r"3 \text{ if } a = -3" in exponent._repr_latex_()
    assert r"\ell \in \mathbb{Z}" in tk.information_exponent("sin(z + b)")._repr_latex_()
