"""`theorykit check`: every formula of every model against its simulation."""

from __future__ import annotations

import argparse
import collections
import functools
import sys
import zlib
from collections.abc import Callable

import numpy as np

from theorykit.cli import output
from theorykit.cli.wording import with_flags
from theorykit.errors import InputError, TheoryError
from theorykit.models import suite
from theorykit.montecarlo.progress import progress_bar
from theorykit.montecarlo.running import Block, Workers, root_seed
from theorykit.montecarlo.verdict import Verdict
from theorykit.quantity.core import Quantity
from theorykit.tables.table import table


def check(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    parser.add_argument("words", nargs="*", help="only the cases whose names hold all of these")
    parser.add_argument("--list", action="store_true", help="name the cases, and run none")
    output.add_format_option(parser)
    output.add_simulation_options(parser, jobs=-1)
    return _run


def _run(arguments: argparse.Namespace) -> int:
    cases = [
        (name, quantity)
        for name, quantity in suite.cases()
        if all(word.lower() in name.lower() for word in arguments.words)
    ]
    if not cases:
        raise InputError(f"No case has {' and '.join(arguments.words)} in its name. See --list.")
    if arguments.list:
        print("\n".join(name for name, _ in cases))
        return 0
    # A case gets the same draws whichever others are chosen with it.
    seed = root_seed(arguments.seed)
    blocks = [
        Block(functools.partial(_verdict, name, quantity), seed + zlib.crc32(name.encode()))
        for name, quantity in cases
    ]
    verdicts: dict[str, Verdict] = {}
    try:
        with progress_bar(None, "checks", len(cases)) as bar:
            results = Workers(arguments.jobs).run(blocks)
            for (name, _), (verdict,) in zip(cases, results, strict=True):
                verdicts[name] = verdict
                bar.note = name
                bar.advance()
    finally:
        if verdicts:
            _report(dict(cases), verdicts, arguments)
    return int(any(verdict.status == "disagrees" for verdict in verdicts.values()))


def _verdict(name: str, quantity: Quantity, rng: np.random.Generator) -> Verdict:
    try:
        return quantity.check(rng=rng, n_jobs=1, progress=False)
    except TheoryError as error:
        raise type(error)(f"{name}: {error}") from None


def _report(
    cases: dict[str, Quantity], verdicts: dict[str, Verdict], arguments: argparse.Namespace
) -> None:
    as_floats = arguments.format == "json"
    rows = [
        {"case": name, "value": cases[name], **output.verdict_cells(verdict, as_floats=as_floats)}
        for name, verdict in verdicts.items()
    ]
    output.print_table(table(rows, digits=15 if as_floats else 6), arguments)
    for name, verdict in verdicts.items():
        if not verdict:
            print(f"{name}: {verdict.status}. {with_flags(verdict.reason, ())}", file=sys.stderr)
    counts = collections.Counter(verdict.status for verdict in verdicts.values())
    print(", ".join(f"{status}: {count}" for status, count in counts.items()), file=sys.stderr)
