"""The files that hold regression baselines. Every later release must read format 1."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from theorykit.display.numbers import numeral, rounded
from theorykit.errors import InputError
from theorykit.files import write_atomically

FORMAT = 1
_LARGEST_FILE = 100 * 2**20
_DECIMAL = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,15})?|inf)")


@dataclass(frozen=True)
class Baseline:
    """Named values, each right to `digits` significant digits."""

    digits: int
    values: dict[str, Decimal]


def write(path: Path, baseline: Baseline) -> None:
    """One value a line, sorted by name, with nothing that changes from run to run."""
    values = {
        name: str(numeral(rounded(baseline.values[name], baseline.digits)))
        for name in sorted(baseline.values, key=_natural_order)
    }
    document = {"format": FORMAT, "digits": baseline.digits, "values": values}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the folder {path.parent}: {error.strerror}.") from error
    write_atomically(path, json.dumps(document, indent=2) + "\n")


def _natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(12), name), name


def read(path: Path) -> Baseline:
    """The baseline in a file, whatever its line ends, indentation or Unicode encoding."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise _damaged(path, "it is past the limit of 100 MB")
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise InputError(f"Cannot read the baseline {path}: {error.strerror}.") from error
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"it is not valid JSON ({error})") from None
    if not isinstance(document, dict) or not _is_count(document.get("format")):
        raise _damaged(path, 'its "format" is missing or no whole number')
    if document["format"] > FORMAT:
        raise InputError(
            f"The baseline {path} has format {document['format']}, newer than the format {FORMAT} "
            "that this version reads. Upgrade theorykit. The file was left as it is."
        )
    digits, values = document.get("digits"), document.get("values")
    if not _is_count(digits) or not isinstance(values, dict):
        raise _damaged(path, 'it needs a whole number of "digits" and a "values" object')
    for name, text in values.items():
        if not isinstance(text, str) or not _DECIMAL.fullmatch(text):
            raise _damaged(path, f"the value of {name!r} is not a decimal in quotes")
    return Baseline(document["digits"], {name: Decimal(text) for name, text in values.items()})


def _is_count(value: object) -> bool:
    return type(value) is int and value >= 1


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    document = dict(pairs)
    if len(document) < len(pairs):
        raise ValueError("a name stands twice")
    return document


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"The baseline {path} is damaged: {cause}. It was left as it is. Restore it from version "
        "control, or delete it and run pytest --theory-update."
    )
