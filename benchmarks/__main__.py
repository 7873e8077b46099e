"""`python -m benchmarks [name …]` prints each figure beside its target, as Markdown."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.harness import Result


def row(result: Result) -> str:
    bounds = (("≥", result.at_least), ("≤", result.at_most))
    target = ", ".join(f"{sign} {x:g}{result.unit}" for sign, x in bounds if x is not None)
    verdict = "" if not target else "met" if result.met else "**missed**"
    measured = f"{float(f'{result.measured:.3g}'):g}{result.unit}"
    return f"| {result.name} | {measured} | {target} | {verdict} | {result.detail} |"


def main(chosen: list[str]) -> None:
    names = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    print("| what | measured | target | | detail |\n|---|---|---|---|---|")
    for name in chosen or names:
        module = importlib.import_module(f"benchmarks.bench_{name}")
        with threadpool_limits(1):
            for result in module.measure():
                print(row(result), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
