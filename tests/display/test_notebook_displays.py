import re

import pytest

import theorykit as tk
from tests.support import compiled
from theorykit.display.text import text_in_math
from theorykit.models import suite

SIGNS = r"5% of a_b & {c} ~ √2 < λ^2 \ #1 $"


def test_text_holds_no_escape_that_mathjax_would_print():
    words = re.findall(r"\\text\{(.*?)\}", text_in_math(SIGNS))
    assert "".join(words).split() == ["5", "of", "ab", "c", "2", "2", "1"]


def test_a_step_without_a_left_side_does_not_continue_the_one_above():
    last_row = (2 * tk.expect("relu(z)")).steps.latex().splitlines()[-2]
    assert "=" not in last_row


def test_a_formula_in_many_integrals_shows_its_digits_only():
    product = tk.activation("softplus").mu2 * tk.expect("tanh(z)^2")
    assert repr(product) == f"≈ {0.14667822537977043 * 0.39429449039784117:.15g}"
    assert repr(tk.Quantity("3^n").subs(n=10**4)).startswith("≈ 1.63135")


def one_of_each_kind():
    spiked = tk.Spiked("h2 + h3", beta="1/2", psi=5)
    system = tk.self_consistent(["m = 1/(z + 1/(1 + g*m))"], unknowns=["m"], variable="z")
    X = tk.gaussian_matrix(rows=2, cols=1)
    common = {"teacher": "relu", "ridge": "lambda", "noise_std": 0, "psi1": 2}
    model = tk.OneStep(student="tanh", psi2=1, eta=1, **common)
    yield from (tk.activation("selu"), tk.hermite("relu"), tk.information_exponent("a*h1 + h3"))
    yield from (tk.expect("1/z^2"), tk.tau_star("erf", "erf"), tk.Estimate(1e-7, 1e-9, 3))
    yield from (model, model.delta, tk.LinearRidge(**common))
    yield tk.TwoLayer(student="tanh", teacher="tanh", d=8, n=8, width=8, eta=1, ridge=1)
    yield from (spiked, spiked.kernel_expansion(), spiked.neuron(64, overlap=0.5, bias=0, step=1))
    yield from (system, system.solve(z=1, g=2), (X.T @ X + 1).inv(), tk.marchenko_pastur("gamma"))
    yield tk.check(0.5, lambda rng: rng.random(), rng=0, max_trials=100)
    yield tk.verify("a^2", "a^2/sqrt(2)", over={"a": (0, 1)})
    for _, quantity in suite.cases():
        yield from (quantity, quantity.steps)


@pytest.mark.slow
def test_every_kind_of_display_compiles(tmp_path):
    displays = [f"${text_in_math(SIGNS)}$", *(shown._repr_latex_() for shown in one_of_each_kind())]
    log = compiled(tmp_path, "\n\n".join(displays), packages="amsmath,amssymb")
    assert "Output written" in log
