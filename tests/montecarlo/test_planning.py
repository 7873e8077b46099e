"""Functions and derivatives of simulated numbers."""

import math

import numpy as np
import pytest

import theorykit as tk
from theorykit.montecarlo.checking import check_simulation
from theorykit.montecarlo.simulator import Combined, Simulator, Slope, Unreachable


def normal(mean, spread=1.0):
    return Simulator(lambda rng: rng.normal(mean, spread, 500))


def test_the_delta_method_gives_the_error_of_a_nested_function():
    product = Combined(np.multiply, (normal(2), normal(3)))
    verdict = check_simulation(math.log(6), Combined(np.log, (product,)), tolerance=0.1, rng=0)
    assert verdict
    assert verdict.stderr == pytest.approx(math.sqrt((1 / 4 + 1 / 9) / 6000), rel=0.05)
    assert check_simulation(6.2, product, rng=0).status == "disagrees"


def test_a_mean_and_a_limit_mix_at_the_limit_s_tolerance():
    limit = Simulator(lambda rng, d: rng.normal(1 + 4 / d, 0.1), sizes=(16, 32, 64))
    verdict = check_simulation(3, Combined(np.add, (limit, normal(2))), rng=0)
    assert verdict
    assert verdict.tolerance == 0.05


def test_equal_parts_get_independent_draws():
    verdict = check_simulation(0, Combined(np.subtract, (normal(1),) * 2), rng=0)
    assert verdict
    assert verdict.estimate != 0


def test_the_square_of_a_zero_mean():
    square = Combined(np.square, (normal(0),))
    assert check_simulation(0, square, rng=0)
    assert check_simulation(1, square, rng=0).status == "disagrees"


def test_a_pole_within_the_noise_gives_no_verdict():
    inverse = Combined(np.reciprocal, (normal(1e-4),))
    for seed in range(10):
        assert check_simulation(1e4, inverse, max_trials=50_000, rng=seed).status == "inconclusive"


def test_an_unreachable_part_gives_its_reason():
    verdict = check_simulation(1, Combined(np.add, (normal(1), Unreachable("it is a threshold"))))
    assert (verdict.status, verdict.reason) == ("inconclusive", "It is a threshold.")


def cosine(rng, a):
    return np.cos(a * rng.standard_normal(1000))


@pytest.mark.parametrize(
    "derive",
    [lambda q: q.diff("a"), lambda q: q.diff("a", 2), lambda q: (q**2 * "a").diff("a")],
    ids=["first", "second", "chain rule"],
)
@pytest.mark.parametrize("a", [0, 0.5])
def test_derivatives(derive, a):
    derivative = derive(tk.Quantity("exp(-a^2/2)", trial=cosine)).subs(a=a)
    assert derivative.check(rng=0, tolerance=0.03)
    wrong = derivative.check(rng=0, claim=derivative + 0.1, max_trials=400_000)
    # By symmetry each first difference at 0 is 0, as it would be for a jump that is rarely met.
    is_blind = a == 0 and not derivative < 0
    assert wrong.status == ("inconclusive" if is_blind else "disagrees")


def test_the_derivative_of_a_trial_that_jumps():
    chance = tk.Quantity("1 - exp(-a)", trial=lambda rng, a: rng.exponential(size=2000) < a)
    assert chance.diff("a").subs(a=1).check(rng=0, tolerance=0.05)


@pytest.mark.parametrize("frequency", [30, 60, 100, 201, 402])
def test_a_step_that_is_too_coarse_refutes_nothing(frequency):
    slope = Slope(lambda shift: Simulator(noisy_sine(frequency * shift)), scale=1)
    assert check_simulation(frequency, slope, rng=0).status != "disagrees"


def noisy_sine(x):
    return lambda rng: math.sin(x) * rng.normal(1, 0.1, 100)
