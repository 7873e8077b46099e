"""`steps` is a chain of equal lines. Each line is checked against the one before by SciPy."""

import itertools
import math

import pytest
import sympy
from scipy import integrate

import theorykit as tk
from theorykit.means.node import GaussianIntegral

VALUES = {"a": "7/10", "b": "-2/5", "c": "3/10", "rho": "3/5"}


def density(x, variance=1.0):
    return math.exp(-x * x / (2 * variance)) / math.sqrt(2 * math.pi * variance)


def by_quadrature(integrand, variables, covariance):
    """The mean of a formula without parameters. A delta fixes its variable."""
    if len(variables) == 2:
        return in_the_plane(integrand, variables, covariance)
    (z,), variance = variables, float(covariance[0, 0])
    if deltas := integrand.atoms(sympy.DiracDelta):
        terms = sympy.Add.make_args(sympy.expand_mul(integrand, deep=False))
        if len(terms) > 1:
            return sum(by_quadrature(term, variables, covariance) for term in terms)
        (delta,) = deltas
        (at,) = sympy.solve(delta.args[0], z)
        weight = integrand.xreplace({delta: sympy.S.One}).subs(z, at) / abs(delta.args[0].diff(z))
        return float(weight) * density(float(at), variance)
    gaps = [f.args[0] for f in integrand.atoms(sympy.Heaviside, sympy.Abs, sympy.sign)]
    gaps += [f.args[0] - f.args[1] for f in integrand.atoms(sympy.Max)]
    ends = sorted({-14.0, 0.0, 14.0, *(float(x) for gap in gaps for x in sympy.solve(gap, z))})
    f = sympy.lambdify(z, integrand, "math")
    return sum(
        integrate.quad(lambda x: f(x) * density(x, variance), *span, epsabs=1e-12)[0]
        for span in itertools.pairwise(ends)
    )


def in_the_plane(integrand, variables, covariance):
    """For unit variances, with all kinks and deltas on the axes."""
    rho = float(covariance[0, 1])
    deltas = integrand.atoms(sympy.DiracDelta)
    if deltas:
        (fixed,) = (delta.args[0] for delta in deltas)
        rest = integrand.xreplace(dict.fromkeys(deltas, sympy.S.One)).subs(fixed, 0)
        others = [x for x in variables if x != fixed]
        return density(0) * by_quadrature(rest, others, sympy.Matrix([1 - rho**2]))
    f = sympy.lambdify(variables, integrand, "math")

    def weighted(u, v):
        return f(u, v) * density(u) * density(v - rho * u, 1 - rho**2)

    halves = itertools.product([(-9, 0), (0, 9)], repeat=2)
    return sum(integrate.dblquad(weighted, *x, *y, epsabs=1e-10)[0] for x, y in halves)


def value_of(line):
    line = line.xreplace(
        {x: sympy.Rational(VALUES[x.name]) for x in line.free_symbols if x.name in VALUES}
    )
    means = {
        mean: by_quadrature(*mean._with_plain_names(), mean.covariance)
        for mean in line.atoms(GaussianIntegral)
    }
    return float(line.xreplace(means))


def assert_is_a_chain(quantity):
    steps = quantity.steps
    assert str(steps[-1].right) == str(quantity.expr)
    assert all(first.right == second.left for first, second in itertools.pairwise(steps))
    lines = [steps[0].left, *(step.right for step in steps)]
    assert len(set(lines)) == len(lines)
    for before, after in itertools.pairwise(map(value_of, lines)):
        assert after == pytest.approx(before, abs=1e-8)


@pytest.mark.parametrize(
    "formula",
    [
        "z*erf(a*z + b)", "Phi(a*z + b)", "relu(z + b)^2", "relu(2*z - b)^3", "abs(a*z + b)",
        "gelu(z + 1)*exp(-z^2)", "z^3*gelu(a*z + b)", "z^2*cos(a*z)", "z*softplus(z)", "elu(z)",
        "relu(z) + tanh(z)^2", "3*relu(z) + 1", "relu(z + b)*relu(z - c)", "z*sign(z - b)",
        "z^2*exp(a*z)", "z*atan(z)", "sigmoid(z)", "z*erf(z)^2*exp(b*z)", "(z + b)^4",
        "z^2*step(z - b)*step(c - z)", "z*exp(-a^2*z^2)*sinh(b*z)", "selu(z)^2", "z*exp(-abs(z))",
    ],
)  # fmt: skip
def test_each_line_equals_the_one_before(formula):
    assert_is_a_chain(tk.expect(formula))


@pytest.mark.parametrize("activation", ["relu", "abs(z)", "gelu"])
def test_the_same_for_two_variables(activation):
    assert_is_a_chain(tk.dual_kernel(activation))


def test_steins_lemma_is_one_line_and_the_square_another():
    stein, square = tk.expect("z*erf(a*z + b)").steps
    assert stein.reason.startswith("Stein's lemma") and square.reason == "completing the square"
    assert r"\frac{2 a}{\sqrt{\pi}} \mathbb{E}\left[e^{-(a z + b)^{2}}\right]" in stein.latex()
