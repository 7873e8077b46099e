"""Closed forms by rules against `sympy.integrate`, on reference cases with their parameters."""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import signal
import statistics
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import sympy
from sympy.core.cache import clear_cache

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds, forget
from theorykit.formulas.symbols import assume_positive, symbol
from theorykit.reading.reader import read_formula

# The peer takes minutes on all the cases, so `measure` takes every third. A case on which it
# runs out of time is left out, which can only lower the median.
_STRIDE, _PEER_SECONDS = 3, 3
_POSITIVE = ("a", "c", "s", "t")


def _cases() -> list[dict[str, Any]]:
    path = Path(__file__).parents[1] / "tests" / "reference" / "gaussian.json"
    return [case for case in json.loads(path.read_text("utf-8")) if case["closed_form"]]


def _positive(case: dict[str, Any]) -> list[str]:
    return [name for name in _POSITIVE if name in case["params"]]


def _by_rules(case: dict[str, Any]) -> None:
    """From the text on, so reading the formula is part of the time."""
    assert tk.expect(case["expr"], rho=case["rho"], positive=_positive(case)).is_closed_form


def _integral(case: dict[str, Any]) -> sympy.Integral:
    integrand = assume_positive(read_formula(case["expr"]), _positive(case))
    z, u, v = map(symbol, "zuv")
    if case["rho"]:
        rho = sympy.Rational(case["rho"])
        integrand = integrand.xreplace({v: rho * u + sympy.sqrt(1 - rho**2) * v})
    variables = (v, u) if case["rho"] else (z,)
    for x in variables:
        integrand *= sympy.exp(-(x**2) / 2) / sympy.sqrt(2 * sympy.pi)
    return sympy.Integral(integrand, *((x, -sympy.oo, sympy.oo) for x in variables))


def _run_peer(integral: sympy.Integral, limit: float, pipe: Connection) -> None:
    signal.setitimer(signal.ITIMER_VIRTUAL, limit)  # The signal ends this process.
    with contextlib.suppress(Exception):
        clear_cache()
        if not integral.doit().has(sympy.Integral):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            pipe.send(cpu_seconds(integral.doit, repeats=1, before=clear_cache))


def _peer_seconds(case: dict[str, Any], limit: float) -> float | None:
    """None if `sympy.integrate` leaves an integral, runs out of time, raises or crashes."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run_peer, args=(_integral(case), limit, sender))
    process.start()
    process.join()
    return receiver.recv() if receiver.poll() else None


def measure(stride: int = _STRIDE, peer_seconds: float = _PEER_SECONDS) -> Iterator[Result]:
    cases = _cases()
    # Imports, and the tables that SymPy builds on first use, are charged to neither side.
    _integral(next(case for case in cases if case["id"] == "erf_z")).doit()
    ours = [cpu_seconds(lambda c=case: _by_rules(c), before=forget) for case in cases]
    theirs = [_peer_seconds(case, peer_seconds) for case in cases[::stride]]
    ratios = [peer / own for peer, own in zip(theirs, ours[::stride], strict=True) if peer]
    yield Result(
        "closed forms against sympy.integrate, median",
        statistics.median(ratios),
        at_least=20,
        detail=f"on the {len(ratios)} of {len(theirs)} cases that it solves in {peer_seconds} s; "
        f"least {min(ratios):.1f}×",
    )
    yield Result(
        "one closed form, median",
        1000 * statistics.median(ours),
        unit=" ms",
        detail=f"all {len(cases)} cases close; the slowest takes {1000 * max(ours):.0f} ms",
    )
