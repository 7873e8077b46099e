"""101 Hermite coefficients of tanh at 50 digits, against one integral for each coefficient."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import flint
import mpmath
import sympy

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds, forget, peak_bytes

COUNT, DIGITS = 101, 50
# Spread evenly, odd and even: all 101 would take mpmath.quad most of a minute.
SAMPLED_DEGREES = range(4, COUNT, 9)
# The smallest coefficient is near 1e-7, and the peers' tolerances are absolute.
PEER_DIGITS = DIGITS + 8


def ours(count: int = COUNT, digits: int = DIGITS) -> list[sympy.Float]:
    return tk.hermite("tanh").coefficients(count, digits=digits)


def by_mpmath(degrees: Sequence[int]) -> list[str]:
    ctx = mpmath.mp.clone()
    ctx.dps = PEER_DIGITS

    def coefficient(k: int) -> Any:
        root = ctx.sqrt(2)
        norm = 1 / ctx.sqrt(2 * ctx.pi * 2**k * math.factorial(k))
        return ctx.quad(
            lambda z: norm * ctx.tanh(z) * ctx.hermite(k, z / root) * ctx.exp(-z * z / 2),
            [-32, -16, -8, 0, 8, 16, 32],
        )

    return [ctx.nstr(coefficient(k), PEER_DIGITS) for k in degrees]


def by_flint(degrees: Sequence[int]) -> list[str]:
    z = flint.fmpz_poly([0, 1])
    monic = [z**0, z]
    for k in range(1, COUNT):
        monic.append(z * monic[k] - k * monic[k - 1])

    def coefficient(k: int) -> Any:
        norm = 1 / (2 * flint.arb.pi() * math.factorial(k)).sqrt()
        polynomial = flint.acb_poly(monic[k]) * norm
        return flint.acb.integral(
            lambda z, _: z.tanh() * polynomial(z) * (-z * z / 2).exp(), -32, 32
        )

    with flint.ctx.workdps(PEER_DIGITS + 12):
        return [coefficient(k).real.mid().str(PEER_DIGITS, radius=False) for k in degrees]


def peer_seconds(peer: Callable[[Sequence[int]], list[str]], degrees: Sequence[int]) -> float:
    """The CPU time for all the degrees. The peer's digits must be ours."""
    start = time.process_time()
    values = peer(degrees)
    seconds = time.process_time() - start
    own = ours()
    for k, value in zip(degrees, values, strict=True):
        if abs(sympy.Float(value) - own[k]) > 10.0 ** (1 - DIGITS) * (abs(own[k]) or 1):
            raise AssertionError(f"{peer.__name__} has {value} at degree {k}, and we {own[k]}")
    return seconds * COUNT / len(degrees)


def measure() -> Iterator[Result]:
    ours(3, 5)  # Imports are not timed.
    seconds = cpu_seconds(ours, repeats=5, before=forget)
    for name, peer, degrees, target in (
        ("mpmath.quad", by_mpmath, SAMPLED_DEGREES, 300),
        ("acb.integral", by_flint, range(COUNT), 5),
    ):
        theirs = peer_seconds(peer, degrees)
        yield Result(
            f"101 coefficients of tanh at 50 digits, against {name}",
            theirs / seconds,
            at_least=target,
            detail=(
                f"{seconds * 1e3:.0f} ms against {theirs:.2f} s; the peer integrates every degree "
                "over the whole line, and with tanh's parity would need about a quarter of that"
            ),
        )
    memory = peak_bytes(ours)
    for name, larger in (
        ("coefficients", functools.partial(ours, count=10 * COUNT)),
        ("digits", functools.partial(ours, digits=10 * DIGITS)),
    ):
        slower, more = cpu_seconds(larger, repeats=1, before=forget), peak_bytes(larger)
        yield Result(f"time at 10× the {name}", slower / seconds, detail=f"{slower:.2f} s")
        yield Result(f"memory at 10× the {name}", more / memory, detail=f"{more / 1e6:.1f} MB")
