"""`theorykit errata`."""

from __future__ import annotations

import argparse
import dataclasses
import json
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from theorykit.cli import output
from theorykit.errors import InputError, suggestion
from theorykit.models.erratum import Erratum
from theorykit.models.one_step import errata as one_step
from theorykit.models.spiked import errata as spiked
from theorykit.tables.table import Table, table

PAPERS = {"Ba et al. (2022)": one_step.ERRATA, "Ba et al. (2023)": spiked.ERRATA}


def errata(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    parser.add_argument("keys", nargs="*", metavar="KEY", help="show only these (default: all)")
    parser.add_argument("--evidence", action="store_true", help="compute the evidence for each")
    output.add_format_option(parser)

    def run(arguments: argparse.Namespace) -> int:
        records, is_supported = {}, True
        for paper, erratum in _chosen(arguments.keys):
            record = records[erratum.key] = _record(paper, erratum)
            if arguments.evidence and erratum.evidence is not None:
                evidence = erratum.evidence()
                is_supported &= evidence.supports_correction
                record |= {f"evidence_{k}": v for k, v in dataclasses.asdict(evidence).items()}
            if arguments.format == "text":
                print(_paragraph(erratum.key, record), flush=True)
            elif arguments.format == "latex":
                print(_own_table(record).to_latex(), flush=True)
        if arguments.format == "json":
            print(json.dumps(records, indent=2, default=bool))
        elif arguments.format not in ("text", "latex"):
            output.print_table(table([{"key": k, **r} for k, r in records.items()]), arguments)
        return 0 if is_supported else 1

    return run


def _chosen(keys: list[str]) -> Iterator[tuple[str, Erratum]]:
    known = {
        erratum.key: (paper, erratum) for paper, errata in PAPERS.items() for erratum in errata
    }
    if unknown := [key for key in keys if key not in known]:
        hint = suggestion(unknown[0], known) or f" There are: {', '.join(known)}."
        raise InputError(f"There is no erratum {unknown[0]!r}.{hint}")
    return (known[key] for key in keys or known)


def _record(paper: str, erratum: Erratum) -> dict[str, Any]:
    fields = ("place", "printed", "corrected", "remark")
    return {"paper": paper, **{name: getattr(erratum, name) for name in fields}}


def _own_table(record: dict[str, Any]) -> Table:
    """A table for one erratum, since a table of all of them would not fit on a page."""
    (_, paper), (_, place), *fields = record.items()
    rows = [{"field": name.replace("_", " "), "text": value} for name, value in fields]
    return table(rows, headers={"field": paper, "text": place})


def _paragraph(key: str, record: dict[str, Any]) -> str:
    lines = [f"{record['paper']}, {record['place']}  [{key}]"]
    for name, value in list(record.items())[2:]:
        heading = f"  {name.replace('_', ' ')}: "
        lines.append(
            textwrap.fill(str(value), 100, initial_indent=heading, subsequent_indent=" " * 6)
        )
    return "\n".join(lines) + "\n"
