import numpy as np
import pytest
import scipy.stats
import sympy

import theorykit as tk

X = tk.gaussian_matrix(2, 1)
UNIFORM = tk.distribution(density="1", support=(1, 3))


def resolvent(covariance, ridge=0.1):
    return (covariance**0.5 @ X.T @ X @ covariance**0.5 + ridge).inv()


def test_many_measured_eigenvalues_with_a_signal():
    rng = np.random.default_rng(0)
    eigenvalues, signal = rng.exponential(size=(2, 100_000))
    kappa = 1.0
    for _ in range(100):
        kappa = (0.1 + kappa * np.mean(eigenvalues / (eigenvalues + kappa))) / 2
    expected = kappa / 0.1 * np.mean(signal / (eigenvalues + kappa))
    separately = tk.diagonal_matrix(1, eigenvalues), tk.diagonal_matrix(1, signal)
    jointly = tk.diagonal_matrix(1, np.column_stack([eigenvalues, signal]))
    for covariance, weights in (separately, jointly):
        trace = tk.limit_trace(resolvent(covariance, "z") @ weights)
        assert trace.to_numpy()(0.1) == pytest.approx(expected, rel=1e-10)


def test_how_diagonals_line_up():
    uniform, signs = tk.diagonal_matrix(1, UNIFORM), tk.diagonal_matrix(1, [-1, 1])
    assert tk.limit_trace(uniform @ uniform.apply("x^(-1/2)") ** 2).expr == 1
    assert tk.limit_trace(uniform @ tk.diagonal_matrix(1, UNIFORM.apply("1/t"))).expr == 1
    assert tk.limit_trace(uniform @ signs).expr == sympy.Rational(1, 2)
    unit = tk.diagonal_matrix(1, scipy.stats.uniform())
    assert tk.limit_trace(uniform @ unit).expr == sympy.Rational(7, 6)
    short, long = (tk.diagonal_matrix(1, np.arange(n)) for n in (120, 180))
    expected = np.repeat(np.arange(120), 3) @ np.repeat(np.arange(180), 2)
    assert tk.limit_trace(short @ long).expr == sympy.Rational(expected, 360)
    many = tk.diagonal_matrix(1, np.arange(2000))
    assert float(tk.limit_trace(many @ signs)) == 500
    with pytest.raises(tk.InputError, match="line up"):
        tk.limit_trace(uniform @ tk.diagonal_matrix(1, scipy.stats.expon()))


def test_a_law_with_a_parameter_and_its_check():
    law = tk.distribution({0: "1/2", tk.distribution(density="1", support=(1, "b")): "1/2"})
    covariance = tk.diagonal_matrix(1, law)
    trace = tk.limit_trace(resolvent(covariance) @ covariance.apply("sqrt(x)"))
    assert trace.subs(b=3).check(rng=0).status == "agrees"


def test_rounding_errors_below_zero_are_taken_as_zero():
    with pytest.warns(UserWarning, match="taken as 0"):
        rounded = tk.diagonal_matrix(1, np.array([-1e-15, 1.0, 4.0]))
    assert tk.limit_trace(rounded**0.5).expr == 1
    with pytest.raises(tk.InputError, match="no real root"):
        tk.diagonal_matrix(1, [-1e-6, 1.0]) ** 0.5


def test_a_mean_that_is_not_finite_is_named():
    heavy = tk.diagonal_matrix(1, scipy.stats.pareto(1.5), name="S")
    assert tk.limit_trace(heavy).expr == 3
    for expression in (heavy @ heavy, resolvent(heavy) @ heavy**3):
        with pytest.raises(tk.DivergenceError, match=r"S.* no finite mean"):
            tk.limit_trace(expression)
    with pytest.raises(tk.InputError, match=r"D.apply\('log\(x\)'\) is not finite and real"):
        tk.diagonal_matrix(1, "normal").apply("log(x)")
