"""Spectra with parameters, and edges that algebra gives exactly, against published formulas."""

import pickle

import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import assert_close

X = tk.gaussian_matrix("psi", 1)
WISHART = tk.limit_spectrum(X.T @ X)
PSI = sympy.Symbol("psi", real=True)


def test_an_edge_keeps_its_parameter():
    """The edges are (1 ± √ψ)²."""
    top = pickle.loads(pickle.dumps(WISHART.edge(-1)))
    assert top.subs(psi=2).expr == 3 + 2 * sympy.sqrt(2)
    assert_close(top.diff("psi").subs(psi=2).evalf(20), (1 + 1 / sympy.sqrt(2)).evalf(30), 20)
    ratios = np.array([0.25, 1, 3])
    assert WISHART.edge(0).to_numpy()(ratios) == pytest.approx((1 - ratios**0.5) ** 2, rel=1e-12)
    assert float(WISHART.spiked("theta").threshold.subs(psi=4)) == pytest.approx(3)
    assert WISHART.expect("x^2 - x").expr == PSI**2


def test_the_critical_energy_of_pennington_and_bahri():
    hessian = X.T @ X / "psi" + "sqrt(2*epsilon)" * tk.wigner_matrix(1)
    lowest = {"y": tk.limit_spectrum(hessian, psi=2).edge(0)}
    solution = tk.self_consistent("y = 0", where=lowest, unknowns=["epsilon"]).solve(start=0.01)
    phi = sympy.S.Half
    energy = (1 - 20 * phi - 8 * phi**2 + (1 + 8 * phi) ** (3 * phi)) / 16
    assert_close(solution["epsilon"].evalf(15), energy.evalf(30), 15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: WISHART.edges, "needs values for its parameters: psi"),
        (lambda: WISHART.atoms, "needs values"),
        (lambda: WISHART.density(1), "needs values"),
        (lambda: tk.distribution(WISHART), "needs values"),
        (lambda: WISHART.edge(2).subs(psi=2), "2 edges"),
        (lambda: WISHART.edge(0).subs(psi=-1), "psi"),
        (lambda: tk.limit_spectrum(X.T @ X, phi=2), "phi is not a parameter"),
        (lambda: tk.haar_matrix("xi", 1), r"haar_matrix\(\(rows, cols\)\)"),
        (lambda: tk.wigner_matrix(1, 1), r"wigner_matrix\(1\)"),
        (lambda: tk.limit_trace(X.T @ X, psi=2), "subs"),
        (lambda: np.linalg.inv(X.T @ X), r"\.inv\(\)"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tk.InputError, match=message):
        call()


def test_the_jacobian_of_an_orthogonal_relu_network():
    """At depth L its top edge is L^L/(L − 1)^(L − 1) (Pennington, Schoenholz and Ganguli 2017)."""
    first, second, third = (tk.diagonal_matrix(1, [0, 1]) @ tk.haar_matrix(1) for _ in range(3))
    jacobian = first @ second @ third
    spectrum = tk.limit_spectrum(8 * jacobian @ jacobian.T)
    assert spectrum.edge(-1).expr == sympy.Rational(27, 4)
    assert spectrum.cdf(0).expr == sympy.S.Half


@pytest.mark.slow
def test_no_derivative_is_given_at_a_kink():
    values = tk.diagonal_matrix(1, {0: "1/2", "a": "1/4", 1: "1/4"})
    share = tk.limit_spectrum(values).expect("abs(x - 1)")
    assert float(share.diff("a").subs(a=2)) == pytest.approx(1 / 4)
    with pytest.raises(tk.TheoryError, match="does not exist"):
        share.diff("a").subs(a=1).evalf(5)


@pytest.mark.slow
def test_the_search_finds_what_algebra_finds(monkeypatch):
    monkeypatch.setattr("theorykit.equations.support.algebraic_support", lambda transform: None)
    tall = tk.gaussian_matrix(9, 1)
    spectrum = tk.limit_spectrum(tall @ tall.T + 1)
    assert (spectrum.edges, spectrum.atoms) == ((5, 17), {1: pytest.approx(8 / 9)})
    assert_close(spectrum.edge(0).evalf(20), sympy.Integer(5), 20)
