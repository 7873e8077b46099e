import pickle

import numpy as np
import pytest

import theorykit as tk
from tests.models.one_step.oracle import MOMENTS, MP, SETTING
from tests.support import assert_close

CASES = [
    ("relu", 0.5, 0.25),
    ("erf", 4, 2),
    ("relu", 2, 2),
    ("erf", 1, 1),
    ("relu", 0.5, 3),
    ("z", 3, 2),
    ("z", 2, 2),
    ("z", 1, 2),
    ("z", 1, 1),
    ("z", 0.5, 0.5),
    ("z + z^2/10^6", 3, 2),
    ("z/10^5 + z^2", 3, 2),
    ("erf", 1000, 3000),
    ("erf", 0.001, 100),
]


def spectrum(student, psi1, psi2):
    return tk.OneStep(**{**SETTING, "student": student, "psi1": psi1, "psi2": psi2}).spectrum


def moments(law):
    """The mass and the mean, by a rule whose nodes crowd at the edges."""
    t, step = np.linspace(-4, 4, 321, retstep=True)
    shares = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
    weights = step * np.pi * np.cosh(t) * shares * shares[::-1]
    low, high = np.array([float(edge) for edge in law.edges]).reshape(-1, 2).T[:, :, None]
    x = low + (high - low) * shares
    masses = law.density(x) * (high - low) * weights
    return masses.sum() + sum(map(float, law.atoms.values())), (masses * x).sum()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_mass_is_one_and_the_mean_is_the_student_s_variance(case):
    mu1, mu2_squared = MOMENTS[case[0]]
    assert moments(spectrum(*case)) == pytest.approx((1, float(mu1**2 + mu2_squared)), rel=1e-7)


def test_an_even_student_gives_the_marchenko_pastur_law():
    law = spectrum("z^2", 4, 2)
    for edge, side in zip(law.edges, (-1, 1), strict=True):
        assert_close(edge.evalf(50), 2 * (1 + side * MP.sqrt(2)) ** 2, 50)
    assert law.atoms[0] == 0.5
    low, high = 6 - 32**0.5, 6 + 32**0.5
    expected = ((high - 3) * (3 - low)) ** 0.5 / (2 * np.pi * 4 * 3)
    assert law.density([-1, 3, 20]) == pytest.approx([0, expected, 0], rel=1e-12)


@pytest.mark.parametrize("x", [1e-20, 1e-45, 1e-300])
def test_the_density_at_a_hard_edge(x):
    assert spectrum("h2", 2, 2).density(x) == pytest.approx(1 / (np.pi * x**0.5), rel=1e-10)
    law = spectrum("relu", 2, 2)
    assert law.density(x) * x**0.5 == pytest.approx(law.density(1e-16) * 1e-8, rel=1e-10)


def test_a_linear_student_s_atom_counts_the_input_dimension():
    assert spectrum("z", 4, 2).atoms[0] == 0.75
    assert not spectrum("erf", 1, 2).atoms


def test_the_density_follows_the_histogram():
    law = pickle.loads(pickle.dumps(spectrum("relu", 2, 1)))
    heights, bins, _ = law.plot(size=600).patches[0].get_data()
    x = bins[:-1, None] + np.diff(bins)[:, None] * np.linspace(0.025, 0.975, 20)
    gaps = np.cumsum((heights - law.density(x).mean(axis=1)) * np.diff(bins))
    assert abs(gaps).max() < 0.02


@pytest.mark.parametrize(("psi1", "message"), [("oo", "finite"), ("p", "No value is given for p")])
def test_refusals(psi1, message):
    with pytest.raises(tk.InputError, match=message):
        spectrum("erf", psi1, 2)
