"""Where the baseline of a test lies. These rules are part of the format."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

ROOT = "baselines"
_LONGEST_STEM = 80


def folder(test_file: Path) -> Path:
    return test_file.parent / ROOT / test_file.stem


def location(test_file: Path, check_name: str) -> Path:
    """Each check has its own file, so parallel workers never write to the same one.

    `check_name` is the name of the test, and for a second check in it also a suffix.
    """
    stem = _stem(check_name)
    if not stem == check_name == check_name.lower():
        # The hash keeps apart names that differ only in case or in what was replaced.
        stem += "-" + hashlib.sha256(check_name.encode("utf-8", "replace")).hexdigest()[:8]
    return folder(test_file) / f"{stem}.json"


def may_own(test_name: str, path: Path) -> bool:
    """Whether some check in this test could have this file."""
    stem = _stem(test_name)
    return path.name.startswith((f"{stem}.", f"{stem}-"))


def _stem(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", name).strip("-")[:_LONGEST_STEM]
