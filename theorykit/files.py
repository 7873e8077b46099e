"""Writing a file so that it is never seen half written."""

from __future__ import annotations

import contextlib
import os
import shutil
import uuid
from pathlib import Path

from theorykit.errors import InputError


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Replace the file by `text` in UTF-8, or leave it as it was."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file name, not {path!r}.")
    try:
        content = text.encode("utf-8")
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(content)  # A pipe or device is written to, never replaced.
        else:
            _replace(Path(path).expanduser().resolve(), content)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot write {os.fspath(path)}: {cause}.") from error


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
