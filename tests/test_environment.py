"""What theorykit may assume of other software: consoles, debuggers, limits and backends."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import joblib
import mpmath
import pytest
import sympy

import theorykit as tk
from theorykit.montecarlo import running
from theorykit.numerics.budget import within_budget


def run_python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, timeout=120)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_printing_on_a_console_without_unicode(encoding):
    program = (
        "import theorykit as tk; q = tk.expect('relu(z)'); "
        "print(q, q.steps, q.check(rng=0), tk.hermite('relu'), tk.Spiked('h2', beta=0.3))"
    )
    printed = run_python("-c", program, PYTHONIOENCODING=encoding)
    assert b"~ 0.398942280401433" in printed.stdout, printed.stderr
    words = "-m", "theorykit", "expect", "relu(z)", "--check", "--seed", "0"
    command = run_python(*words, PYTHONIOENCODING=encoding)
    assert (command.returncode, b"agrees" in command.stdout) == (0, True)


def test_importing_before_pytest_starts_raises_no_warning(tmp_path):
    (tmp_path / "test_nothing.py").write_text("def test_sum(): assert 1 + 1 == 2")
    program = (
        "import sys, pytest, theorykit, theorykit.testing; "
        f"sys.exit(pytest.main(['-W', 'error', '-p', 'no:cacheprovider', {str(tmp_path)!r}]))"
    )
    assert run_python("-W", "error", "-c", program).returncode == 0


def uniform(rng):
    return rng.random(1000)


def test_a_stderr_without_isatty(monkeypatch):
    monkeypatch.setattr(sys, "stderr", object())
    assert tk.check(0.5, uniform, rng=0).status == "agrees"


def test_the_multiprocessing_backend_gives_the_same_draws():
    quantity = tk.expect("relu(z)")
    with joblib.parallel_config(backend="multiprocessing"):
        assert quantity.check(rng=0, n_jobs=2).estimate == quantity.check(rng=0, n_jobs=1).estimate
        with pytest.raises(tk.InputError, match="cannot send the trial"):
            tk.check(0.5, lambda rng: rng.random(1000), rng=0, n_jobs=2)


def test_the_memory_limit_of_a_job_inside_a_larger_group(tmp_path, monkeypatch):
    (tmp_path / "slurm/job/step").mkdir(parents=True)
    (tmp_path / "slurm/job/memory.max").write_text("123456789\n")
    (tmp_path / "slurm/job/step/memory.max").write_text("max\n")
    (tmp_path / "own").write_text("0::/slurm/job/step\n")
    monkeypatch.setattr(running, "_CGROUPS", tmp_path)
    monkeypatch.setattr(running, "_OWN_CGROUPS", tmp_path / "own")
    assert running.total_memory() == 123456789


def test_the_limit_on_the_address_space(monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (10**6, -1))
    assert running.total_memory() == 10**6


def test_a_budget_leaves_a_debugger_and_the_precision_as_they_were():
    seen = []

    def endless():
        mpmath.mp.prec = 200
        while True:
            sympy.Symbol("x") + 1

    previous = sys.gettrace()
    sys.settrace(tracer := lambda frame, event, argument: seen.append(frame.f_code.co_name))
    try:
        assert within_budget(endless, calls=1000) is None
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(previous)
    assert "endless" in seen and mpmath.mp.prec == 53


def test_a_budget_does_not_depend_on_what_ran_before():
    x = sympy.Symbol("x")

    def work():
        return (sympy.exp(x) / sympy.cos(x)).series(x, 0, 8)

    work()
    budgets = [int(2_000 * 1.5**k) for k in range(16)]
    warm = [(work(), within_budget(work, calls=calls))[1] is None for calls in budgets]
    cold = [
        (sympy.core.cache.clear_cache(), within_budget(work, calls=calls))[1] is None
        for calls in budgets
    ]
    assert warm == cold and set(cold) == {True, False}


def test_a_users_function_never_runs_under_a_budget():
    hooks = set()

    def function(x):
        hooks.add((sys.gettrace(), sys.getprofile()))
        return x * x + 1

    node = tk.expect(function).expr
    assert within_budget(lambda: node.evalf(5)) == pytest.approx(2)
    assert hooks == {(sys.gettrace(), sys.getprofile())}


# What mpmath 1.5 still exports from `libmp`, of the names that theorykit uses.
LIBMP = """NoConvergence dps_to_prec finf fnan fninf fone from_float from_int from_man_exp
from_rational from_str fzero mpf_add mpf_div mpf_exp mpf_log mpf_lt mpf_mul mpf_neg mpf_pow_int
mpf_shift mpf_sign normalize prec_to_dps to_float to_int to_rational to_str"""


def test_only_exported_names_of_mpmath_are_used():
    used = set()
    for path in Path(tk.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("libmp"):
                used.add(node.attr)
            if isinstance(node, ast.ImportFrom) and "libmp" in (node.module or ""):
                used.update(alias.name for alias in node.names)
    assert used <= set(LIBMP.split())
