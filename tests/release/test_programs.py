"""Programs written against release 3ac5992 keep working."""

import inspect
import json
from pathlib import Path

import pytest

from tests.release import program
from tests.test_public_interface import flags, public_objects

HERE = Path(__file__).parent


def differences(old, new, where=""):
    """What `new` lacks or has changed. It may have a closed form that `old` did not have."""
    if isinstance(old, dict) and isinstance(new, dict) and set(old) | {"expr"} == {*new, "expr"}:
        return [x for key in old for x in differences(old[key], new.get(key), f"{where}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return [x for index, pair in pairs for x in differences(*pair, f"{where}/{index}")]
    return [] if old == new else [f"{where}: {old} became {new}"]


@pytest.mark.slow
@pytest.mark.parametrize("part", program.PARTS)
def test_values_types_keys_and_exit_codes_stay(part):
    recorded = json.loads((HERE / "recorded.json").read_text("utf-8"))[part.__name__]
    assert differences(recorded, program.described(part())) == []


def accepts(function, old_signature):
    """Whether the old parameters keep their order and defaults, and the new ones are optional."""
    old = list(inspect.signature(eval(f"lambda {old_signature}: 0")).parameters.values())  # noqa: S307
    new = {p.name: p for p in inspect.signature(function).parameters.values() if p.name != "self"}
    named = [p for p in old if p.kind != p.VAR_KEYWORD]
    added = [p for p in new.values() if p.name not in {p.name for p in old}]
    return (
        all(p.name in new and p == new[p.name].replace(annotation=p.empty) for p in named)
        and all(
            p.name == name for p, name in zip(named, new, strict=False) if p.kind < p.KEYWORD_ONLY
        )
        and all(p.kind == p.KEYWORD_ONLY and p.default is not p.empty for p in added)
        and (named == old or any(p.kind == p.VAR_KEYWORD for p in new.values()))
    )


def test_every_name_argument_and_flag_is_still_offered():
    offered = {name: x for name, x, _ in public_objects()} | dict.fromkeys(flags())
    broken = []
    for line in (HERE / "interface.txt").read_text("utf-8").splitlines():
        name, bracket, signature = line.partition("(")
        if name not in offered or (bracket and not accepts(offered[name], signature[:-1])):
            broken.append(line)
    assert broken == []
