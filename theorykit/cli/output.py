"""The options and the printing that the subcommands share."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from theorykit import limits
from theorykit.cli.wording import with_flags
from theorykit.display.numbers import Numeral
from theorykit.display.text import Latex, for_latex
from theorykit.errors import InputError
from theorykit.montecarlo.verdict import Verdict, tolerance_text
from theorykit.proofs.enclosure import printed_bounds
from theorykit.quantity.core import Quantity, definition_of
from theorykit.tables.cells import Simulated, cell
from theorykit.tables.table import Table, as_plain_text, table

_DISAGREES = 1
_WRITERS: dict[str, Callable[..., str]] = {
    "text": as_plain_text,
    "latex": Table.to_latex,
    "markdown": Table.to_markdown,
    "csv": Table.to_csv,
    "json": Table.to_json,
}


def add_format_option(parser: argparse.ArgumentParser) -> None:
    """--format."""
    parser.add_argument("--format", choices=list(_WRITERS), default="text", help="default: text")


def add_simulation_options(parser: argparse.ArgumentParser, *, jobs: int = 1) -> None:
    """--seed and --jobs."""
    parser.add_argument("--seed", type=_seed, help="fixes the random draws")
    parser.add_argument(
        "--jobs", type=int, default=jobs, help=f"worker processes, -1 for all (default: {jobs})"
    )


def add_output_options(
    parser: argparse.ArgumentParser, *, check: bool = True, jobs: int = 1
) -> None:
    """--digits and --format; with `check`, also the options of a simulation."""
    parser.add_argument("--digits", type=int, default=15, help="significant digits (default: 15)")
    add_format_option(parser)
    parser.add_argument("--prove", action="store_true", help="add proved lower and upper bounds")
    parser.set_defaults(check=False)
    if check:
        parser.add_argument("--check", action="store_true", help="compare with a simulation")
        parser.add_argument("--tolerance", type=float, help="the relative gap that agrees, as 0.05")
        add_simulation_options(parser, jobs=jobs)


def add_parameter_options(parser: argparse.ArgumentParser) -> None:
    """--set NAME=VALUE, which `parameter_values` reads."""
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="the value of a parameter; may be repeated",
    )


def parameter_values(arguments: argparse.Namespace) -> dict[str, str]:
    """The values given with --set."""
    return assignments(arguments.set, "--set takes NAME=VALUE")


def assignments(items: Iterable[str], usage: str) -> dict[str, str]:
    """The NAME=TEXT items of a repeated flag. `usage` starts the message that refuses one."""
    values: dict[str, str] = {}
    for item in items:
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals) or name in values:
            raise InputError(f"{usage}, each name once, not {item!r}.")
        values[name] = value
    return values


def split_at_commas(text: str) -> list[str]:
    """The parts between commas, where a comma inside brackets does not count."""
    parts: list[str] = []
    for piece in text.split(","):
        if parts and parts[-1].count("(") > parts[-1].count(")"):
            parts[-1] += "," + piece
        else:
            parts.append(piece)
    return parts


def _seed(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"must be a whole number from 0 up, not {text!r}")
    return int(text)


def print_table(source: Table, arguments: argparse.Namespace, digits: int | None = None) -> None:
    """Print a table in the format asked for."""
    print(_WRITERS[arguments.format](source, digits=digits), end="")


def report(
    quantities: Mapping[str, Quantity],
    arguments: argparse.Namespace,
    *,
    formulas: bool = False,
    notes: Mapping[str, str] | None = None,
) -> int:
    """Print each value, with its verdict if --check was given, and return the exit code.

    With `formulas`, a closed form is printed beside its digits. `notes` are further rows of text.
    """
    digits = limits.checked_digits(arguments.digits)
    records = {name: _value(quantity, digits, formulas) for name, quantity in quantities.items()}
    records |= {name: {"value": text} for name, text in (notes or {}).items()}
    for name, quantity in quantities.items() if arguments.prove else ():
        lower, upper = printed_bounds(quantity.enclosure(digits))
        records[name] |= {"lower": lower, "upper": upper}
    verdicts = _verdicts(quantities, arguments) if arguments.check else {}
    for name, verdict in verdicts.items():
        records[name] |= verdict_cells(verdict, as_floats=arguments.format == "json")
    if arguments.format == "json":
        print(json.dumps(records, indent=2, default=str))
    else:
        rows = [
            {"quantity": _title(name, quantities.get(name), arguments.format), **record}
            for name, record in records.items()
        ]
        print_table(table(rows, digits=digits, exact=True), arguments)
    for name, verdict in verdicts.items():
        if not verdict:
            print(f"{name}: {with_flags(str(verdict), arguments.flags)}", file=sys.stderr)
    return _DISAGREES * any(verdict.status == "disagrees" for verdict in verdicts.values())


def _value(quantity: Quantity, digits: int, formulas: bool) -> dict[str, object]:
    value = cell(quantity, digits)
    if formulas and isinstance(value, Numeral) and quantity.is_closed_form:
        return {"formula": quantity.expr, "value": value}
    return {"value": value}


def _verdicts(
    quantities: Mapping[str, Quantity], arguments: argparse.Namespace
) -> dict[str, Verdict]:
    options = {} if arguments.tolerance is None else {"tolerance": arguments.tolerance}
    streams = np.random.default_rng(arguments.seed).spawn(len(quantities))
    return {
        name: quantity.check(rng=stream, n_jobs=arguments.jobs, **options)
        for (name, quantity), stream in zip(quantities.items(), streams, strict=True)
    }


def verdict_cells(verdict: Verdict, *, as_floats: bool) -> dict[str, object]:
    """The estimate, standard error, status and tolerance, for JSON or rounded for a table."""
    numbers: tuple[object, object] = None, None
    if np.isfinite([verdict.estimate, verdict.stderr]).all():
        floats = float(verdict.estimate), float(verdict.stderr)
        numbers = floats if as_floats else Simulated(*floats).parts()
    return {
        "estimate": numbers[0],
        "stderr": numbers[1],
        "status": verdict.status,
        "tolerance": verdict.tolerance if as_floats else tolerance_text(verdict),
    }


def _title(name: str, quantity: Quantity | None, output_format: str) -> str:
    symbol = "" if quantity is None else definition_of(quantity).label().symbol
    if output_format == "latex" and symbol:
        return Latex(f"{for_latex(name.replace('_', ' '))} (${symbol}$)")
    return name
