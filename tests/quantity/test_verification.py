import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import theorykit as tk
from theorykit.definitions.trial_points import ParameterRanges

POSITIVE = {"a": (0, 5)}


def test_a_proof_uses_the_sign_that_the_range_implies():
    mean = tk.expect("relu(a*z)")
    assert tk.verify(mean, "a/sqrt(2*pi)", over={"a": (0, "oo")}).proved
    assert tk.verify(mean, "-a/sqrt(2*pi)", over={"a": (-3, 0)}).proved
    assert tk.verify(mean, "abs(a)/sqrt(2*pi)").proved
    refuted = tk.verify(mean, "a/sqrt(2*pi)", over={"a": (-0.01, 5)})
    assert not refuted
    assert refuted.counterexample["a"] < 0
    assert "wrong sign where they differ" in refuted.hint


def test_the_arc_cosine_kernel_is_proved_in_its_textbook_form():
    textbook = "(sqrt(1 - rho^2) + (pi - acos(rho))*rho)/(2*pi)"
    assert tk.verify(tk.dual_kernel("relu"), textbook, over={"rho": (-1, 1)}, points=4).proved


def test_equal_digits_are_not_called_a_proof():
    result = tk.verify("a", "a + 10^-30", over=POSITIVE, points=10)
    assert (bool(result), result.proved, result.points, result.digits) == (True, False, 10, 20)
    assert "equal at 10 points to 20 digits" in repr(result)
    assert "not proved" in result._repr_latex_()
    assert tk.verify("a", "a + 10^-30", over=POSITIVE, digits=40).status == "disagrees"


def test_two_forms_of_one_mean():
    assert tk.verify(tk.expect("erf(a*z)^2"), "4/pi*atan(sqrt(1 + 4*a^2)) - 1", over=POSITIVE)
    stein = tk.expect("z*tanh(a*z)"), tk.expect("a*sech(a*z)^2")
    assert tk.verify(*stein, over={"a": (0.5, 2)}, points=3)


@pytest.mark.parametrize(
    ("formula", "hint"),
    [
        ("-sin(a)/pi", "wrong sign"),
        ("sin(a)/(2*pi)", "multiply it by 2."),
        ("sin(a)/sqrt(pi)", "multiply it by 1/sqrt(pi)."),
        ("sin(a)/e", "multiply it by 0.8652559794."),
        ("sin(a)/pi - 1/2", "add 1/2."),
        ("0.31831*sin(a)", "rounded"),
        ("sin(a^2)/pi", ""),
        ("sin(min(a, 4.9))/pi", ""),
    ],
)
def test_a_counterexample_with_its_hint(formula, hint):
    result = tk.verify("sin(a)/pi", formula, over=POSITIVE)
    assert result.status == "disagrees"
    assert hint in result.hint if hint else not result.hint
    assert 0 < result.counterexample["a"] < 5
    assert (tk.Quantity(formula) - "sin(a)/pi").subs(result.counterexample).evalf() != 0


def test_a_formula_that_outlives_its_mean_is_refuted():
    mean = tk.expect("exp(a*z^2)")
    assert tk.verify(mean, "1/sqrt(abs(1 - 2*a))", over={"a": (-2, 0.5)})
    assert tk.verify(mean, "1/sqrt(abs(1 - 2*a))", over={"a": (0, 1)}).counterexample["a"] > 0.5


@pytest.mark.parametrize(
    ("quantity", "formula", "over"),
    [
        (tk.expect("abs(a*z)"), "a*sqrt(2/pi)", {"a": (-1e-9, 10)}),
        (tk.expect("z*tanh(a*z)"), tk.expect("abs(z*tanh(a*z))"), {"a": (-1e-6, 1)}),
        ("a", "min(a, 4.9999)", POSITIVE),
        ("0", "relu((a - 3)*(3.001 - a))", POSITIVE),
        ("0", "relu(-a)*relu(-b)", {"a": (-1e-6, 1), "b": (-1e-6, "oo")}),
    ],
)
def test_a_narrow_branch_gets_a_point(quantity, formula, over):
    assert tk.verify(quantity, formula, over=over, points=4).status == "disagrees"


def test_a_removable_pole_is_no_counterexample():
    assert tk.verify("a + 1", "(a^2 - 1)/(a - 1)", over=POSITIVE)


def test_listed_and_fixed_values():
    over = {"k": range(1, 9), "lambda": 2, "a": (0, 1)}
    assert tk.verify("a*cos(k*pi)*lambda", "2*a*(-1)^k", over=over)
    assert tk.verify("k", "min(k, 7)", over={"k": range(9)}).counterexample == {"k": 8}


ENDS = st.sampled_from(["-oo", -1e9, -1, 0, 1e-12, 1, "1 + 10^-20", "pi", 1e30, "oo"])


@given(st.lists(ENDS, min_size=2, max_size=2, unique=True))
def test_points_are_exact_distinct_and_inside(ends):
    low, high = sorted(tk.Quantity(end).expr for end in ends)
    values = [point["a"] for point in ParameterRanges.of({"a": (low, high)}, ["a"]).points(24)]
    assert all(low < value < high and not value.has(sympy.Float) for value in values)
    assert len(set(values)) >= 22


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({}, "a has no range"),
        ({"over": {"b": (0, 1)}}, "over has b"),
        ({"over": {"a": (1, 0)}}, "empty"),
        ({"over": {"a": (0, "b")}}, "numbers"),
        ({"over": {"a": (0, float("nan"))}}, "NaN"),
        ({"over": {"a": range(10**12)}}, "more than"),
        ({"over": (0, 1)}, "dict"),
        ({"over": POSITIVE, "points": 0}, "points"),
        ({"over": POSITIVE, "digits": 0}, "digits"),
    ],
)
def test_bad_input_is_named(options, named):
    with pytest.raises(tk.InputError, match=named):
        tk.verify("a", "a^2", **options)


def test_a_corner_of_the_ranges_deep_in_a_tail_is_evaluated():
    over = {"a": (0, 5), "b": (-3, 3)}
    result = tk.verify(tk.expect("relu(a*z + b)"), "a*phi(b/a) + b*Phi(b/a)", over=over, points=12)
    assert (result.proved, result.points) == (True, 12)


def test_listed_values_are_crossed_with_the_points_of_an_interval():
    found = tk.verify("max(a, k)", "k", over={"a": (0, 1.5), "k": range(1, 25)})
    assert found.status == "disagrees"
    assert found.counterexample["k"] == 1 < found.counterexample["a"]


@given(st.integers(0, 900), st.integers(-50, 50), st.integers(1, 200), st.integers(1, 3))
def test_a_formula_altered_on_a_tenth_of_its_range_is_rejected(start, low, width, count):
    # A cubic hides the ends of the altered part from the search for branches.
    share = f"((a - ({low}))/{width} - {start}/1000)"
    altered = f"b*k*sin(a) + relu({share}*(1/10 - {share})*(1 + a^2))"
    over = {"b": (1, 2), "a": (low, low + width), "k": range(1, count + 1)}
    assert tk.verify("b*k*sin(a)", altered, over=over).status == "disagrees"
