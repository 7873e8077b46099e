"""Workers, seeds, failures, Ctrl-C, progress and memory."""

import functools
import io
import itertools
import os
import re
import sys
import types

import joblib
import numpy as np
import pytest
import threadpoolctl

import theorykit as tk
from theorykit import limits
from theorykit.montecarlo import running
from theorykit.montecarlo.checking import check_simulation
from theorykit.montecarlo.estimate import estimate_of
from theorykit.montecarlo.progress import progress_bar
from theorykit.montecarlo.running import Workers, run_trials
from theorykit.montecarlo.simulator import Simulator

SIZES = [8, 16, 32]


def wishart():
    """A new function each time, which is sent to workers by value."""

    def second_moment(rng, d):
        x = rng.standard_normal((d, d))
        return np.sum((x @ x.T / d) ** 2) / d

    return second_moment


def test_workers_change_nothing_and_use_one_thread():
    alone = tk.check(2, wishart(), sizes=SIZES, rng=5)
    assert alone
    assert tk.check(2, wishart(), sizes=SIZES, rng=5, n_jobs=2) == alone
    with joblib.parallel_config(backend="threading", n_jobs=3):
        assert tk.check(2, wishart(), sizes=SIZES, rng=np.random.default_rng(5)) == alone
    assert tk.check(2, wishart(), sizes=SIZES, rng=6).estimate != alone.estimate

    def report(rng):
        return os.getpid(), {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

    with joblib.parallel_config(backend="loky", inner_max_num_threads=2):
        reports = run_trials(report, 4, n_jobs=2)
    assert all(process != os.getpid() and threads <= {1} for process, threads in reports)


def test_run_trials_gives_the_same_list_for_any_workers():
    draws = run_trials(lambda rng: rng.random(), 20, rng=1)
    assert len(set(draws)) == 20
    assert run_trials(lambda rng: rng.random(), 20, rng=1, n_jobs=2) == draws


@pytest.mark.parametrize(("chance", "n_jobs"), [(0.05, 1), (0.05, 2), (1e-4, 1)])
def test_a_failure_can_be_repeated_from_its_message(chance, n_jobs):
    def trial(rng, d):
        if (x := rng.random()) < chance and d == 16:
            raise ZeroDivisionError(f"at {x}")
        return x

    with pytest.raises(tk.InputError, match=r"ZeroDivisionError.*size 16") as caught:
        tk.check(0.5, trial, sizes=SIZES, tolerance=0.003, rng=0, n_jobs=n_jobs)
    message = str(caught.value)
    rng = np.random.default_rng(int(re.search(r"seed (\d+)", message)[1]))
    calls = re.search(r"range\((\d+)\)", message)
    for _ in range(int(calls[1]) - 1 if calls else 0):
        trial(rng, 16)
    with pytest.raises(ZeroDivisionError) as again:
        trial(rng, 16)
    assert str(again.value) in message


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_only_a_refusal_from_our_own_code_is_passed_on_as_it_is(n_jobs):
    ours = functools.partial(limits.whole_number, name="width")
    with pytest.raises(tk.InputError, match=r"^width must be a whole number") as caught:
        run_trials(ours, 2, n_jobs=n_jobs)
    assert "seed" not in str(caught.value)
    with pytest.raises(tk.InputError, match=r"raised InputError: width must.*seed"):
        run_trials(lambda rng: ours(rng), 2, n_jobs=n_jobs)


def test_a_refusal_from_deep_in_a_simulator_keeps_its_type():
    network = tk.TwoLayer(student="exp", teacher="tanh", d=48, n=300, width=96, eta=100, ridge=1e-3)
    with pytest.raises(tk.ConvergenceError):
        network.simulate(rng=0)


def interrupted_after(calls):
    counter = itertools.count()

    def trial(rng, d=1):
        if next(counter) == calls:
            raise KeyboardInterrupt
        return rng.standard_normal() + 1

    return trial


@pytest.mark.parametrize("sizes", [None, SIZES])
def test_ctrl_c_keeps_the_estimate(sizes):
    with pytest.raises(KeyboardInterrupt, match="simulated") as caught:
        tk.check(1, interrupted_after(3000), sizes=sizes, rng=0)
    partial = caught.value.partial
    assert partial.status == "inconclusive"
    assert 2940 < partial.trials <= 3000
    assert abs(partial.estimate - 1) < 4 * partial.stderr < 0.5


def test_ctrl_c_at_the_start_and_in_run_trials():
    with pytest.raises(KeyboardInterrupt) as caught:
        tk.check(1, interrupted_after(0))
    assert caught.value.partial.trials == 0
    with pytest.raises(KeyboardInterrupt, match="7 of 20") as caught:
        run_trials(interrupted_after(7), 20, summarize=estimate_of)
    assert caught.value.partial.trials == 7


def test_progress_shows_only_to_someone_watching(monkeypatch, capsys):
    def has_bar():
        with progress_bar(None, "trials") as bar:
            return bar.is_shown

    tk.check(2, wishart(), sizes=SIZES, rng=0)
    assert capsys.readouterr() == ("", "")
    tk.check(2, wishart(), sizes=SIZES, rng=0, progress=True)
    assert "trials" in capsys.readouterr().err
    assert not has_bar()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", type("Terminal", (io.StringIO,), {"isatty": lambda _: True})())
        assert has_bar()
    notebook = types.SimpleNamespace(get_ipython=lambda: types.SimpleNamespace(kernel=None))
    monkeypatch.setitem(sys.modules, "IPython", notebook)
    assert has_bar()


def test_a_size_that_cannot_fit_is_refused_before_any_trial():
    simulator = Simulator(pytest.fail, sizes=(8, 16, 32), memory=lambda d: 8 * d * d)
    with pytest.raises(tk.InputError, match=r"size 10,000,000 needs about 800,000\.0 GB"):
        check_simulation(1, simulator, sizes=[8, 16, 10**7])
    with pytest.raises(tk.InputError, match="One trial needs about 1,000,000"):
        check_simulation(1, Simulator(pytest.fail, memory=lambda _: 1e15))


def test_the_memory_of_a_user_s_trial_is_projected_from_small_sizes():
    tried = set()

    def trial(rng, d):
        tried.add(d)
        return wishart()(rng, d)

    for sizes in ([4, 8, 10**7], [10**6, 2 * 10**6]):
        with pytest.raises(tk.InputError, match="GB of memory"):
            tk.check(2, trial, sizes=sizes)
    assert max(tried) < 1000
    table = {4096: 1, 8192: 1}
    assert tk.check(1, lambda rng, d: rng.normal(table[d], 0.01), sizes=table, rng=0)
    assert tk.check(1, lambda rng, d: rng.chisquare(d) / d, sizes=[10**7, 10**8, 10**9], rng=0)


def test_workers_that_would_not_fit_are_not_started():
    workers = Workers(4)
    workers.make_room(running.total_memory() / 5, "one trial")
    assert workers._count == 2


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_verdict_though_a_worker_dies(tmp_path):
    distributed = pytest.importorskip("distributed")
    parent, second_moment = os.getpid(), wishart()

    def trial(rng, d):
        value = second_moment(rng, d)
        if os.getpid() != parent and d == 16 and value > 2.4:
            try:
                (tmp_path / "died").touch(exist_ok=False)
            except FileExistsError:
                return value
            os._exit(1)
        return value

    alone = tk.check(2, trial, sizes=SIZES, rng=0)
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    quiet = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local, **quiet) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        assert tk.check(2, second_moment, sizes=SIZES, rng=0) == alone
        assert tk.check(2, trial, sizes=SIZES, rng=0) == alone
    assert (tmp_path / "died").exists()
