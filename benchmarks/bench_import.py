"""What it costs to load theorykit, beside `import sympy`."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.harness import Result, start_up_seconds

PROGRAMS = ("import sympy", "import theorykit", "import theorykit; theorykit.expect")


def measure() -> Iterator[Result]:
    peer, bare, used = start_up_seconds(*(["-c", program] for program in PROGRAMS))
    yield Result(
        "import theorykit, against import sympy",
        bare / peer,
        at_most=1.5,
        detail=f"names load on first use; with tk.expect loaded it is {used / peer:.2f}×",
    )
