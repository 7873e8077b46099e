import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import theorykit as tk
from theorykit.montecarlo.estimate import Sample, estimate_of


@given(st.integers(1, 499), st.sampled_from([1e-200, 1, 1e200]), st.sampled_from([0, 1e6]))
def test_moments_survive_any_split_scale_and_offset(cut, scale, offset):
    draws = np.random.default_rng(cut).exponential(size=500)
    moved = scale * (draws + offset)
    sample = Sample.of(moved[:cut]).extended(moved[cut:])
    assert sample.mean / scale == pytest.approx(draws.mean() + offset, rel=1e-12)
    assert sample.stderr / scale == pytest.approx(scipy.stats.sem(draws), rel=1e-7)
    assert sample.skewness == pytest.approx(scipy.stats.skew(draws) / 500**0.5, rel=1e-6)
    assert sample.freedom == pytest.approx(998 / (scipy.stats.kurtosis(draws) + 2), rel=1e-6)


@pytest.mark.parametrize("index", [1, 1.5, 3])
def test_tail_index_of_a_student_law(index):
    draws = np.random.default_rng(0).standard_t(index, 100_000)
    # Hill's estimate from 100 draws has a relative error of 1/10.
    assert Sample.of(draws).tail_index == pytest.approx(index, rel=0.35)


def test_estimate():
    estimate = estimate_of([1, 2, 3, 6])
    assert (float(estimate), estimate.trials) == (3, 4)
    assert estimate.stderr == pytest.approx(scipy.stats.sem([1, 2, 3, 6]))
    assert np.isnan(estimate_of([2.5]).stderr)


@pytest.mark.parametrize(
    ("mean", "stderr", "text", "latex"),
    [
        (1.00004, 0.0024, "1.0000 ± 0.0024", r"1.0000 \pm 0.0024"),
        (-1.776e-33, 4e-36, "(-1.776 ± 0.004)e-33", r"(-1.776 \pm 0.004) \times 10^{-33}"),
        (0.0, 0.0, "0 ± 0", r"0 \pm 0"),
        (2.5, np.nan, "2.5 ± nan", r"2.5 \pm \mathrm{NaN}"),
    ],
)
def test_estimate_shows_the_digits_that_its_error_supports(mean, stderr, text, latex):
    estimate = tk.Estimate(mean, stderr, 1200)
    assert repr(estimate) == f"{text} (1,200 trials)"
    assert latex in estimate._repr_latex_()
