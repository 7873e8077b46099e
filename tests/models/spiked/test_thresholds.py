import pickle
from fractions import Fraction

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import theorykit as tk


@pytest.mark.parametrize(
    ("link", "kernel", "network"),
    [
        ("h2", "1/2", "1/2"),
        ("z^3 - 3z", "2/3", "2/3"),
        ("h1 + h3", "2/3", "0"),
        ("h2 + h3", "2/3", "1/2"),
        ("z^4 + 7", "3/4", "1/2"),
        ("x^3", "2/3", "0"),
    ],
)
def test_thresholds(link, kernel, network):
    model = tk.Spiked(link=link, beta=0.5, psi=5)
    assert model.kernel_threshold.expr == sympy.Rational(kernel)
    assert model.network_threshold.expr == sympy.Rational(network)
    assert model.degree.check().status == "inconclusive"


@given(st.fractions(0, "99/100", max_denominator=100))
def test_learned_degrees_are_those_with_fewer_features_than_samples(beta):
    model = tk.Spiked("h2", beta=float(beta))
    assert list(model.learned_degrees) == [j for j in range(1, 200) if j * (1 - beta) < 1]
    on_boundary = [j for j in range(1, 200) if j * (1 - beta) == 1]
    assert model.boundary_degree == next(iter(on_boundary), None)


@pytest.mark.parametrize(
    ("beta", "kernel", "network"),
    [
        (0.3, "not learned", "not guaranteed"),
        (0.5, "partly learned", "not guaranteed"),
        (0.6666, "partly learned", "learned"),
        (1 - 1 / 3, "learned as psi grows", "learned"),
        (Fraction(2, 3) + Fraction(1, 10**30), "learned", "learned"),
    ],
)
def test_outcomes(beta, kernel, network):
    model = tk.Spiked("h2 + h3", beta=beta)
    assert (model.kernel_outcome, model.network_outcome) == (kernel, network)


def test_sample_sizes():
    model = tk.Spiked("h2 + h3", beta="3/4")
    assert model.effective_dimension.subs(d=10_000) == 10
    assert model.kernel_sample_size.subs(d=10_000) == 1000
    assert model.network_sample_size.subs(d=10_000) == 100


def test_a_beta_with_many_decimals_needs_no_exact_root():
    beta = 0.1234567891234
    size = tk.Spiked("h2", beta=beta).effective_dimension.subs(d=500)
    assert float(size) == pytest.approx(500 ** (1 - beta), rel=1e-14)


def test_a_link_that_is_no_polynomial():
    model = tk.Spiked("abs(z)", beta=0.9, psi=5)
    assert (model.degree.expr, model.information_exponent.expr) == (sympy.oo, 2)
    assert model.kernel_threshold == 1
    assert "polynomial" in model.kernel_threshold.rests_on
    assert "polynomial" in model.network_threshold.rests_on
    assert model.network_outcome == "not guaranteed"
    with pytest.raises(tk.InputError, match="no polynomial"):
        _ = model.kernel_sample_size


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"beta": 1}, "below 1"),
        ({"beta": -0.1}, "negative"),
        ({"beta": float("nan")}, "NaN"),
        ({"psi": 0}, "positive"),
        ({"spike_scale": 0}, "positive"),
        ({"link": "3"}, "constant"),
        ({"link": "h2 + a*z"}, "depends on a"),
        ({"link": "H3"}, "ambiguous"),
        ({"link": "exp(z^2/3)"}, "square has no mean"),
    ],
)
def test_bad_models_are_refused(options, cause):
    with pytest.raises(tk.TheoryError, match=cause):
        tk.Spiked(**{"link": "h2", "beta": 0.5, "psi": 5} | options)


def test_what_needs_beta_asks_for_it():
    with pytest.raises(tk.InputError, match="beta"):
        _ = tk.Spiked("h2").kernel_outcome


def test_a_model_shows_its_assumptions_and_pickles():
    model = tk.Spiked("z^2", beta=0.5, psi=5)
    assert model.link.expr == tk.activation("z^2 - 1").expr
    assert "centred" in repr(model) and "centred" in model._repr_latex_()
    assert pickle.loads(pickle.dumps(model)) == model


def test_the_phase_diagram_marks_both_thresholds():
    ax = tk.Spiked("h2 + h4", beta=0.6).plot()
    assert [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "o"] == [0.5, 0.75]
