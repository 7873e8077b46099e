"""Verdicts on trials whose true mean or limit is known."""

import math
import pickle
import re
from fractions import Fraction

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy

import theorykit as tk
from benchmarks import bench_calibration

SIZES = [32, 64, 128]


def third(rng):
    return rng.random(500) ** 2


def biased(bias, noise=0.05):
    return lambda rng, d: 1 + bias(d) + noise * rng.standard_normal()


def statuses(claim, trial, seeds=10, **options):
    return {tk.check(claim, trial, rng=seed, **options).status for seed in range(seeds)}


@pytest.mark.parametrize(
    "claim", [1 / 3, "1/3", Fraction(1, 3), sympy.Rational(1, 3), tk.Quantity("sqrt(1/9)")], ids=str
)
def test_a_true_claim_agrees(claim):
    verdict = tk.check(claim, third, rng=0)
    low, high = verdict.interval
    assert verdict
    assert 0.99 / 3 <= low < verdict.estimate < high <= 1.01 / 3
    assert verdict.resolution == pytest.approx(3 * (high - low) / 2)
    assert verdict.stderr == pytest.approx(math.sqrt(4 / 45 / verdict.trials), rel=0.02)


def test_a_wrong_claim_disagrees_and_is_false():
    verdict = tk.check(0.34, third, rng=0)
    assert verdict.status == "disagrees"
    assert not verdict
    assert verdict.interval[1] < 0.99 * 0.34
    assert "below the claim" in verdict.reason


def test_a_small_budget_is_kept_and_the_advice_works():
    verdict = tk.check("1/3", lambda rng: rng.random() ** 2, max_trials=1001, rng=0)
    assert (verdict.status, verdict.trials, bool(verdict)) == ("inconclusive", 1001, False)
    trials, tolerance = re.search(r"max_trials=(\w+), or tolerance=(.+)\.", verdict.reason).groups()
    assert tk.check("1/3", third, max_trials=int(trials), rng=0)
    assert tk.check("1/3", third, max_trials=2000, tolerance=float(tolerance), rng=0)


def test_a_hopeless_check_gives_up_unless_it_was_given_a_budget():
    assert tk.check("1/3", third, tolerance=1e-6, rng=0).trials < 1_000_000
    assert tk.check("1/3", third, tolerance=1e-6, max_trials=2_000_000, rng=0).trials == 2_000_000


def test_a_significant_gap_within_the_tolerance_is_pointed_out():
    verdict = tk.check(1, lambda rng: rng.normal(1.005, 0.001), rng=0)
    assert verdict
    assert "significant" in repr(verdict)
    assert "tolerance 1%" in repr(verdict)
    assert r"tolerance 1}{\%}" in verdict._repr_latex_()


def test_the_claim_does_not_steer_the_draws():
    def draws_for(claim):
        seen = []
        tk.check(claim, lambda rng: seen.append(rng.normal(1, 0.2)) or seen[-1], rng=3)
        return seen

    few, many = draws_for(1.2), draws_for(1.0)
    assert len(few) < len(many)
    assert few == many[: len(few)]


@pytest.mark.parametrize("scale", [1e-200, 1e-6, 1, 1e200])
def test_zero_is_judged_beside_the_size_of_a_draw(scale):
    verdict = tk.check(0, lambda rng: scale * rng.standard_normal(1000), rng=0)
    assert verdict
    assert verdict.atol == pytest.approx(0.01 * scale, rel=0.02, abs=0)
    assert not tk.check(0, lambda rng: scale * rng.normal(0.03, 1, 1000), rng=0)


def test_atol():
    def trial(rng):
        return rng.normal(0.03, 1, 1000)

    assert tk.check(0, trial, atol=0.1, rng=0)
    assert tk.check(1e-9, trial, atol=0.1, rng=0)
    assert tk.check(0, trial, atol=0.01, rng=0).status == "disagrees"


def test_rounding_errors_do_not_refute_a_zero():
    verdict = tk.check(0, lambda rng: abs(np.exp(np.log(x := rng.random(1000))) - x), rng=0)
    assert verdict.status == "inconclusive"
    assert "atol" in verdict.reason


@pytest.mark.parametrize("claim", ["1 - erf(30)", "oo", math.inf, "10^400"])
def test_a_claim_beyond_floats_gets_no_verdict(claim):
    assert tk.check(claim, lambda rng: 0.0, rng=0).status == "inconclusive"


def test_draws_that_never_vary():
    assert "did not vary" in tk.check(2, lambda rng: 2, rng=0).reason
    assert statuses(2, lambda rng: 2, seeds=1) == {"agrees"}
    assert statuses(3, lambda rng: 2, seeds=1) == {"disagrees"}
    assert statuses(0, lambda rng: 0, seeds=1) == {"agrees"}
    assert statuses(0, lambda rng, d: 0, seeds=1, sizes=SIZES) == {"agrees"}
    assert statuses(1, lambda rng, d: 1 + 5 / d, seeds=1, sizes=SIZES) == {"agrees"}


@pytest.mark.parametrize("chance", [1e-4, 1e-6, 1e-12])
def test_a_rare_event_is_never_refuted(chance):
    found = statuses(chance, lambda rng: rng.random(2000) < chance, max_trials=200_000)
    assert found == {"inconclusive"}


@pytest.mark.parametrize("index", [1.1, 1.5])
def test_infinite_variance_gets_no_verdict(index):
    for seed in range(10):
        verdict = tk.check(
            1 / (index - 1), lambda rng: rng.pareto(index, 500), max_trials=200_000, rng=seed
        )
        assert verdict.status == "inconclusive"
        assert "heavy tails" in verdict.reason


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [None, SIZES])
def test_a_gap_that_a_heavy_tail_would_close_is_not_believed_early(sizes):
    # Without the wait, about one seed in twenty refutes this true claim.
    found = statuses(11, lambda rng, d=0: 1 + rng.pareto(1.1), 60, sizes=sizes, max_trials=15_000)
    assert found == {"inconclusive"}


def test_correlated_batches_count_as_one_draw():
    def trial(rng):
        return rng.normal(1, 0.1) + 0.1 * rng.standard_normal(200)

    verdict = tk.check(1, trial, rng=0)
    assert verdict
    assert "correlated" in verdict.reason
    assert verdict.stderr == pytest.approx(0.1 / math.sqrt(verdict.trials / 200), rel=0.15)


def test_batches_may_differ_in_length_or_share_a_buffer():
    buffer = np.empty(3)
    assert tk.check(0.5, lambda rng: rng.random(rng.integers(1, 9)), tolerance=0.02, rng=0)
    shared = tk.check(0.5, lambda rng: rng.random(out=buffer), rng=0)
    assert shared == tk.check(0.5, lambda rng: rng.random(3), rng=0)


@pytest.mark.parametrize(("value", "word"), [(math.nan, "NaN"), (-math.inf, "infinite")])
def test_a_draw_that_is_no_number_ends_the_check(value, word):
    verdict = tk.check(0.5, lambda rng: value if (x := rng.random()) < 1e-3 else x, rng=0)
    assert verdict.status == "inconclusive"
    assert word in verdict.reason
    assert "seed" in verdict.reason


@pytest.mark.parametrize(
    "bias", [lambda d: 0, lambda d: -9 / d, lambda d: 20 / d + 150 / d**2, lambda d: 300 / d**2]
)
def test_a_limit_is_extrapolated(bias):
    assert statuses(1, biased(bias), seeds=3, sizes=[32, 64, 128, 256]) == {"agrees"}
    assert statuses(1.11, biased(bias), seeds=3, sizes=[32, 64, 128, 256]) == {"disagrees"}


def test_a_slow_bias_needs_its_order():
    trial = biased(lambda d: 2 / math.sqrt(d))
    assert statuses(1, trial, sizes=SIZES) == {"inconclusive"}
    suggested = re.search(r"order=([\d.]+),", tk.check(1, trial, sizes=SIZES, rng=0).reason)[1]
    assert float(suggested) == pytest.approx(0.5, abs=0.15)
    assert statuses(1, trial, sizes=SIZES, order="1/2", seeds=3) == {"agrees"}


def test_a_mean_that_grows_without_limit_never_agrees():
    trial = biased(lambda d: 0.1 * math.log(d), noise=0.02)
    # The line in 1/d through these sizes ends near 1.53.
    assert "agrees" not in statuses(1.53, trial, sizes=[16, 32, 64, 128, 256])


def test_a_size_that_fits_poorly_is_dropped():
    verdict = tk.check(1, biased(lambda d: 2 / d + (d == 8)), sizes=[8, 16, 32, 64, 128], rng=0)
    assert verdict
    assert "below 16" in verdict.reason


@pytest.mark.parametrize("noisy", [32, 64])
def test_trials_go_where_they_help_most(noisy):
    calls = {32: 0, 64: 0}

    def trial(rng, d):
        calls[d] += 1
        return rng.normal(1, 0.5 if d == noisy else 0.005)

    assert tk.check(1, trial, sizes=[32, 64], rng=0)
    assert calls[noisy] > calls[96 - noisy] * (8 if noisy == 32 else 1.5)


def test_sizes_that_are_too_small_are_named_without_spending_the_budget():
    def trial(rng, d):
        return d / (d - 3) + rng.standard_normal() / d

    verdict = tk.check(1, trial, sizes=[8, 16, 32], tolerance=0.01, rng=0)
    assert verdict.status == "inconclusive"
    assert "larger sizes" in verdict.reason
    assert verdict.trials < 400_000
    assert tk.check(1, trial, sizes=[64, 128, 256], tolerance=0.01, rng=0)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"claim": math.nan}, "claim"),
        ({"claim": None}, "claim"),
        ({"claim": "a + 1"}, "a"),
        ({"claim": "sqrt(-1)"}, "claim"),
        ({"trial": 3}, "trial"),
        ({"trial": lambda rng, d: 1}, "sizes"),
        ({"sizes": SIZES}, r"trial\(rng, d\)"),
        ({"trial": lambda rng: None}, "None"),
        ({"trial": lambda rng: "1"}, "real number"),
        ({"trial": lambda rng: 1j}, "real number"),
        ({"trial": lambda rng: np.eye(2)}, "shape"),
        ({"trial": lambda rng: []}, "real number"),
        ({"trial": lambda rng, d: 1, "sizes": [8, 8]}, "sizes"),
        ({"trial": lambda rng, d: 1, "sizes": 8}, "sizes"),
        ({"trial": lambda rng, d: 1, "sizes": [0, 8]}, "sizes"),
        ({"order": 0}, "order"),
        ({"tolerance": 0}, "tolerance"),
        ({"tolerance": 5}, "0.05"),
        ({"tolerance": math.nan}, "tolerance"),
        ({"atol": -1}, "atol"),
        ({"max_trials": 0}, "max_trials"),
        ({"rng": -1}, "rng"),
        ({"rng": "seed"}, "rng"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"progress": "yes"}, "progress"),
    ],
)
def test_bad_input_is_named(options, named):
    with pytest.raises(tk.InputError, match=named):
        tk.check(**{"claim": 1, "trial": third, **options})


def test_a_misspelt_option_of_a_quantity_is_named():
    with pytest.raises(tk.InputError, match="seed is not an option"):
        tk.Quantity("1/3", trial=third).check(seed=0)


def test_plot_shows_means_against_the_inverse_size_with_the_fit_and_claim():
    verdict = tk.check(1, biased(lambda d: 8 / d), sizes=SIZES, rng=0)
    ax = pickle.loads(pickle.dumps(verdict)).plot()
    lines = {line.get_label(): line for line in ax.lines}
    means = ax.containers[0].lines[0]
    assert list(means.get_xdata()) == [1 / d for d in SIZES]
    assert list(means.get_ydata()) == pytest.approx([1 + 8 / d for d in SIZES], abs=0.03)
    assert lines["fit"].get_xydata()[0] == pytest.approx([0, verdict.estimate])
    assert lines["fit"].get_xydata()[-1] == pytest.approx([1 / 32, 1.25], abs=0.03)
    assert list(lines["claim"].get_ydata()) == [1, 1]
    for other in (tk.check("1/3", third, rng=0), tk.Quantity("oo").check()):
        assert other.plot(ax) is ax
    ax.figure.canvas.draw()
    plt.close(ax.figure)


@pytest.mark.slow
@pytest.mark.parametrize("problem", bench_calibration.PROBLEMS, ids=lambda problem: problem.name)
def test_calibration(problem):
    seeds = 250
    for result in bench_calibration.calibration(problem, seeds):
        target = result.at_least or result.at_most
        sampling_error = math.sqrt(target * (100 - target) / seeds)
        shortfall = target - result.measured if result.at_least else result.measured - target
        assert shortfall <= 2 * sampling_error, result


@pytest.mark.slow
def test_repeated_looks_keep_the_error_rate_at_the_edge_of_the_tolerance():
    verdicts = [
        tk.check(1, lambda rng: rng.normal(1.01, 0.1, 500), max_trials=200_000, rng=seed).status
        for seed in range(400)
    ]
    # Each is promised at most 2.5% of the time; 17 is the 99th percentile of that count.
    assert max(verdicts.count("agrees"), verdicts.count("disagrees")) <= 17
