"""The progress bar's length and its estimate of the time left, on a simulated clock."""

import re
import statistics
import types

import theorykit as tk
from theorykit.montecarlo import progress


def test_the_time_left_is_about_right(monkeypatch, capsys):
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: clock.now))

    def trial(rng):
        clock.now += 0.01
        return 1 + rng.standard_normal() / 5

    pattern, ratios = r"([\d,]+) trials, (?:[^,]*, )?(at least|about) (\d+) s left", []
    for seed in range(5):
        verdict = tk.check(1, trial, rng=seed, progress=True)
        shown = re.findall(pattern, capsys.readouterr().err)
        assert {qualifier for _, qualifier, _ in shown} == {"at least", "about"}
        for count, qualifier, seconds in shown:
            left = 0.01 * (verdict.trials - int(count.replace(",", "")))
            if qualifier == "at least":
                assert int(seconds) <= left + 1
            elif left > 5:
                ratios.append(int(seconds) / left)
    # One forecast is as noisy as the draws that it comes from, but they must not be biased.
    assert 2 / 3 < statistics.median(ratios) < 3 / 2
