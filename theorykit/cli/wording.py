"""The library's messages, reworded for the command line: flags in place of Python keywords."""

from __future__ import annotations

import re
from collections.abc import Collection

_RENAMED = {"rng": "--seed", "n_jobs": "--jobs"}
# Options of a check, and functions, that the command line does not have.
_PYTHON_ONLY = re.compile(r"\b(?:max_trials|atol|order)=[\w.+-]*\w|\b[a-z]+_\w+\(\)|\btk\.\w+")
# Quoted text and indented lines are the user's own, and are matched only to be skipped.
_NAME = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"|\n  .*|"""
    r"""(?<![\w.(*/^+-])(?P<name>[a-z]\w*)(?P<equals>=True\b|=(?!=))?"""
)
_SUBJECT_OF = re.compile(r": |(?:, [\w ]+,)? (?:must|holds|cannot|is a share|needs|names)\b")


def with_flags(message: str, flags: Collection[str]) -> str:
    """`message` with each keyword that it names replaced by its flag, if that is in `flags`."""
    if "--set" in flags:
        message = re.sub(r"\bsubs\((\w+=…|)\)", lambda call: f"--set {call[1]}".strip(), message)
    else:
        message = re.sub(r"Give one with subs\(.*?\)", "Write a number in its place", message)
    message = _PYTHON_ONLY.sub(r"\g<0> (in Python)", message)

    def reworded(match: re.Match[str]) -> str:
        name = match["name"] or ""
        flag = _RENAMED.get(name, "--" + name.replace("_", "-"))
        if flag not in flags or message.endswith("--set ", 0, match.start()):
            return match[0]
        if match["equals"]:
            has_value = match["equals"] == "=" and message[match.end() :][:1] not in ".,; "
            return flag + " " * has_value
        # A word such as "ridge" or "digits" is a keyword only as the subject of its sentence.
        starts_sentence = match.start() == 0 or message.endswith((". ", ": "), 0, match.start())
        is_subject = starts_sentence and _SUBJECT_OF.match(message, match.end())
        is_choice = re.search(r"\bGive (\w+ or )?$", message[: match.start()])
        return flag if "_" in name or is_subject or is_choice else match[0]

    return _NAME.sub(reworded, message)
