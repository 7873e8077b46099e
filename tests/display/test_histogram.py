import matplotlib.pyplot as plt
import numpy as np
import pytest

import theorykit as tk
from theorykit.display.histogram import bin_edges


def test_bins_fit_each_interval_and_reach_an_outlier():
    sample = np.concatenate([np.linspace(0.001, 0.009, 100), np.linspace(11, 19, 25), [1e6]])
    edges = bin_edges(sample, np.array([[0, 0.01], [10, 20]]))
    assert edges[:11] == pytest.approx(np.linspace(0, 0.01, 11))
    assert edges[11:18] == pytest.approx(np.linspace(10, 20, 7))
    assert np.histogram(sample, edges)[0].sum() == len(sample)
    assert len(edges) == 20


@pytest.mark.parametrize("log", [False, True])
def test_the_histogram_has_the_mass_outside_the_atom(log):
    ax = tk.marchenko_pastur(4).plot(size=200, log=log)
    heights, edges, _ = ax.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1 / 4)
    assert ax.get_xscale() == ax.get_yscale() == ("log" if log else "linear")
    plt.close(ax.figure)


def test_negative_eigenvalues_keep_a_linear_axis():
    ax = tk.semicircle().plot(size=50, log=True)
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "log")
    plt.close(ax.figure)


@pytest.mark.parametrize("size", [0, 100])
def test_an_unbounded_spectrum_is_drawn_without_its_tails(size):
    ax = tk.limit_spectrum(tk.diagonal_matrix(1, "normal")).plot(size=size)
    x, y = ax.lines[0].get_data()
    assert (x.min(), x.max()) == pytest.approx((-2.33, 2.33), abs=0.5)
    assert y == pytest.approx(np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi))
    plt.close(ax.figure)
