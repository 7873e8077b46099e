import math

import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import assert_close

SQUARE, TALL = tk.gaussian_matrix(1, 1), tk.gaussian_matrix(4, 1)
ANGLES = (np.arange(200) + 0.5) * np.pi / 200


def mass(spectrum, power=0):
    """A moment from the density, by a midpoint rule in which square-root edges are smooth."""
    total = sum(float(share) * float(x) ** power for x, share in spectrum.atoms.items())
    for low, high in np.reshape([float(edge) for edge in spectrum.edges], (-1, 2)):
        x = low + (high - low) * (1 - np.cos(ANGLES)) / 2
        total += np.mean(spectrum.density(x) * x**power * np.sin(ANGLES)) * np.pi * (high - low) / 2
    return total


@pytest.mark.parametrize(
    "law", [tk.marchenko_pastur("1/4"), tk.marchenko_pastur(3), tk.semicircle()]
)
def test_laws_agree_with_their_densities(law):
    for order in range(5):
        assert float(law.moment(order)) == pytest.approx(mass(law, order), abs=1e-10)
    low, high = map(float, law.edges)
    x = low + (high - low) * (1 - np.cos(ANGLES)) / 2
    weights = law.density(x) * np.sin(ANGLES) * np.pi * (high - low) / 2
    for z in (-5, 12, 1 + 1j, 1 - 1j, -1 + 0.5j, -3 - 0.1j):
        expected = np.mean(weights / (x - z))
        expected += sum(float(share) / -z for share in law.atoms.values())
        transform = law.stieltjes()
        for value in (law.stieltjes(z), transform.subs(z=z), transform.to_numpy()(z)):
            assert complex(value) == pytest.approx(expected, rel=1e-7)


def test_stieltjes_between_the_atom_and_the_bulk_and_on_the_bulk():
    law = tk.marchenko_pastur(4)
    assert_close(law.stieltjes("1/2").evalf(30), (-(7 + sympy.sqrt(17)) / 8).evalf(40), 30)
    with pytest.raises(tk.InputError, match="inside the support"):
        law.stieltjes(4).evalf()
    assert np.isnan(law.stieltjes().to_numpy()(4))


def test_derivative_of_the_stieltjes_transform():
    """That of the semicircle solves m² + z m + 1 = 0."""
    slope = tk.semicircle().stieltjes().diff("z")
    for z in (3, -3, 1j, -1 - 0.5j):
        m = complex(tk.semicircle().stieltjes(z))
        assert complex(slope.subs(z=z)) == pytest.approx(-m / (2 * m + z))
    with pytest.raises(tk.InputError, match="inside the support"):
        slope.subs(z=1)


def test_spikes_against_one_large_sample():
    rng, d = np.random.default_rng(0), 400
    points = rng.standard_normal((2 * d, d)) * np.r_[2, np.ones(d - 1)]
    entries = rng.standard_normal((d, d))
    wigner = (entries + entries.T) / math.sqrt(2 * d) + np.diag(np.r_[3, np.zeros(d - 1)])
    for law, matrix in (
        (tk.marchenko_pastur("1/2"), points.T @ points / (2 * d)),
        (tk.semicircle(), wigner),
    ):
        values, vectors = np.linalg.eigh(matrix)
        assert float(law.spike_location(3)) == pytest.approx(values[-1], rel=3 / math.sqrt(d))
        assert float(law.spike_overlap(3)) == pytest.approx(
            vectors[0, -1] ** 2, abs=1 / math.sqrt(d)
        )
        assert law.spike_location("1/2") == law.edges[1]
        assert law.spike_overlap("1/2").expr == 0


@pytest.mark.slow
def test_spectrum_of_a_system_with_three_bulks():
    text = "m = E[1/(t*(1 - g - g*z*m) - z), t=[1, 3, 10]]"
    spectrum = tk.self_consistent(text).spectrum(g="1/10")
    # Silverstein and Choi (1995): the edges are the critical values of z as a function of u.
    u = sympy.Symbol("u")
    z = -1 / u + sum(sympy.Rational(t, 30) / (1 + t * u) for t in (1, 3, 10))
    critical = sympy.Poly(sympy.together(z.diff(u)).as_numer_denom()[0], u).nroots(n=20)
    assert spectrum.edges == pytest.approx(sorted(float(z.subs(u, x)) for x in critical), rel=1e-9)
    assert mass(spectrum) == pytest.approx(1, rel=1e-8)


def test_spectrum_of_an_expression_with_an_atom():
    spectrum = tk.limit_spectrum(TALL @ TALL.T + "a", a=2)
    assert (spectrum.edges, spectrum.atoms) == ((3, 11), {2: 0.75})
    x = np.array([0, 3.000001, 5, 10.9, 12])
    assert spectrum.density(x) == pytest.approx(tk.marchenko_pastur(4).density(x - 2), rel=1e-8)
    assert spectrum.plot(size=60).get_ylabel() == "density"


def test_hard_edge_of_a_product():
    product = SQUARE @ tk.gaussian_matrix(1, 1)
    spectrum = tk.limit_spectrum(product @ product.T)
    assert (spectrum.edges, spectrum.atoms) == ((0, 27 / 4), {})


@pytest.mark.slow
@pytest.mark.parametrize(
    "expression",
    [
        SQUARE + SQUARE.T + tk.diagonal_matrix(1, [-3, 5]),
        TALL @ (TALL.T @ TALL + 1).inv() @ TALL.T,
        TALL @ (TALL.T @ TALL).inv() @ TALL.T,
        (TALL.T @ TALL + 1).inv() @ TALL.T @ TALL,
        TALL @ tk.diagonal_matrix(1, [-1, 2]) @ TALL.T,
        (TALL.T @ TALL).inv() * 1e-9,
    ],
    ids=repr,
)
def test_moments_of_a_spectrum_are_the_traces(expression):
    spectrum = tk.limit_spectrum(expression)
    for power in range(3):
        expected = float(tk.limit_trace(expression**power))
        assert mass(spectrum, power) == pytest.approx(expected, rel=1e-7, abs=0)


@pytest.mark.slow
def test_spectrum_with_an_inverse_that_is_not_symmetric():
    """(X − c)(X − c)ᵀ has the edges (α ± 3)³/(8 (α ± 1)), with α² = 1 + 8c²."""
    inverse = (SQUARE - 2).inv()
    alpha = math.sqrt(1 + 8 * 2**2)
    edges = [8 * (alpha + sign) / (alpha + 3 * sign) ** 3 for sign in (1, -1)]
    assert tk.limit_spectrum(inverse @ inverse.T).edges == pytest.approx(edges, rel=1e-9)


@pytest.mark.slow
def test_hard_edges_away_from_zero():
    """These are s + s² and 1/(4 + s²) for a semicircular s on [−√8, √8]."""
    wigner, inverse = SQUARE + SQUARE.T, (SQUARE.T - SQUARE - 2).inv()
    edges = tk.limit_spectrum(wigner + wigner @ wigner).edges
    assert edges == pytest.approx((-1 / 4, 8 + math.sqrt(8)), rel=1e-9)
    assert tk.limit_spectrum(inverse @ inverse.T).edges == pytest.approx((1 / 12, 1 / 4), rel=1e-9)


def test_a_band_too_narrow_to_resolve_is_refused():
    with pytest.raises(tk.ConvergenceError, match=r"eigenvalues near 1e\+09"):
        tk.limit_spectrum(TALL.T @ TALL + 1e9)


def test_a_diagonal_matrix_has_only_atoms():
    spectrum = tk.limit_spectrum(tk.diagonal_matrix(1, [-1, 1, 2, 1]) ** 2)
    assert (spectrum.edges, spectrum.atoms, spectrum.density(1)) == ((), {1: 0.75, 4: 0.25}, 0)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (SQUARE, "not symmetric"),
        (SQUARE @ SQUARE.T + 1e-30 * SQUARE, "not symmetric"),
        (tk.diagonal_matrix(1, [-1, 2]) @ tk.wigner_matrix(1), "not symmetric"),
        (tk.wigner_matrix(1) @ tk.wigner_matrix(1), "not symmetric"),
        (TALL @ TALL.T @ (TALL @ TALL.T).inv() @ tk.wigner_matrix(4) ** 2, "no inverse"),
        ((TALL @ TALL.T).inv(), "no inverse"),
        (TALL, "square"),
    ],
)
def test_refusals(expression, message):
    with pytest.raises(tk.InputError, match=message):
        tk.limit_spectrum(expression)


def test_an_array_in_an_expression_is_pointed_to_its_eigenvalues():
    for combine in (lambda a: SQUARE @ a, lambda a: a @ SQUARE, lambda a: SQUARE + a):
        with pytest.raises(tk.InputError, match="Give its eigenvalues"):
            combine(np.eye(3))


def test_products_of_projections_follow_the_law_of_wachter():
    a, b = 1 / 4, 1 / 3
    edges = [(math.sqrt(a * (1 - b)) + s * math.sqrt(b * (1 - a))) ** 2 for s in (-1, 1)]
    X, Y = tk.gaussian_matrix(1, "1/4"), tk.gaussian_matrix(1, "1/3")
    P, Q = (A @ (A.T @ A).inv() @ A.T for A in (X, Y))
    correlations = (X.T @ X).inv() @ X.T @ Q @ X
    for product, atoms in ((P @ Q @ P, {0: 1 - a}), (P @ Q, {0: 1 - a}), (correlations, {})):
        spectrum = tk.limit_spectrum(product)
        assert spectrum.edges == pytest.approx(edges, rel=1e-9)
        assert spectrum.atoms == atoms


def test_a_ratio_of_two_covariances_has_the_edges_of_the_fisher_law():
    X, a, b = tk.gaussian_matrix(2, 1), 1 / 2, 1 / 4
    edges = [((1 + s * math.sqrt(a + b - a * b)) / (1 - b)) ** 2 for s in (-1, 1)]
    spectrum = tk.limit_spectrum(a * X.T @ X @ (b * TALL.T @ TALL).inv())
    assert spectrum.edges == pytest.approx(edges, rel=1e-9)


def test_one_factor_of_a_product_may_have_negative_eigenvalues():
    rng, d = np.random.default_rng(0), 500
    X, signs = rng.standard_normal((4 * d, d)) / math.sqrt(d), np.repeat([-1, 2], d // 2)
    sampled = np.linalg.eigvals(signs[:, None] * (X.T @ X)).real
    spectrum = tk.limit_spectrum(tk.diagonal_matrix(1, [-1, 2]) @ TALL.T @ TALL)
    ends = [sampled.min(), sampled[sampled < 0].max(), sampled[sampled > 0].min(), sampled.max()]
    assert spectrum.edges == pytest.approx(ends, rel=0.06)


def test_a_mean_takes_the_limit_where_its_function_is_0_over_0_at_an_atom():
    X, law = tk.gaussian_matrix(1, 2), tk.marchenko_pastur(2)
    x = 3 - 2 * math.sqrt(2) * np.cos(ANGLES)
    bulk = np.mean(2 * np.sin(ANGLES) ** 2 / x * -np.expm1(-x) / x)
    for spectrum in (law, tk.limit_spectrum(X.T @ X)):
        assert float(spectrum.expect("(1 - exp(-x))/x")) == pytest.approx(1 / 2 + bulk)
    assert law.expect("(1 - exp(-x))/x").check(rng=0).status == "agrees"
    two_atoms = tk.limit_spectrum(tk.diagonal_matrix(1, [0, 2]))
    assert two_atoms.expect("x*log(x)").expr == sympy.log(2)
    for formula in ("sin(x)/x^2", "abs(x)/x"):
        with pytest.raises(tk.DivergenceError, match="at an atom"):
            two_atoms.expect(formula).evalf(5)
