"""The API reference: a page for each public name and for each class that one of them returns.

The members are found by the code that pins the public interface, so the two cannot differ.
"""

import inspect
import re
import textwrap

import sympy
from sphinx.ext.napoleon import Config, NumpyDocstring

import theorykit as tk
import theorykit.testing
from tests.test_public_interface import members, returned_classes, signature
from theorykit.testing.regression import Regression

STYLE = Config(napoleon_use_ivar=True, napoleon_use_param=False, napoleon_use_rtype=False)
CODE_OR_MARK = re.compile(r"(``.+?``|`[^`]+`)|([*|]|(?<=\w)_\b)")


def escaped(docstring: str) -> str:
    """Keep the stars and bars of formulas such as τ* and |z| from being read as markup."""
    blocks = re.split(r"(^ *>>>.*(?:\n.+)*)", docstring, flags=re.MULTILINE)
    blocks[::2] = [CODE_OR_MARK.sub(lambda m: m[1] or f"\\{m[2]}", text) for text in blocks[::2]]
    # In reStructuredText a letter cannot follow a closing backtick, as in `Parameter`s.
    return re.sub(r"(`[\w.]+`)(?=\w)", r"\1\\ ", "".join(blocks))


def entry(kind: str, heading: str, docstring: str | None, contents: str = "") -> str:
    text = NumpyDocstring(escaped(docstring or ""), STYLE)
    return f".. py:{kind}:: {heading}\n\n" + textwrap.indent(f"{text}\n\n{contents}", "   ")


def member_entry(cls: type, name: str, function: object, is_method: bool) -> str:
    if function is None:
        field = getattr(cls, name, None)
        return entry("attribute", name, field.meaning if isinstance(field, tk.Parameter) else "")
    if is_method:
        return entry("method", name + signature(function), inspect.getdoc(function))
    return entry("property", name, inspect.getdoc(function))


def in_source_order(cls: type) -> list[tuple[str, object, bool]]:
    """The members as the class lists them, since a docstring may refer to the one before."""
    names = [name for base in cls.__mro__ for name in (*inspect.get_annotations(base), *vars(base))]
    return sorted(members(cls), key=lambda member: names.index(member[0]))


def page(name: str, value: object, *, is_exported: bool) -> str:
    heading = name
    inherits_call = inspect.isclass(value) and issubclass(value, (Exception, str, sympy.Basic))
    if is_exported and not inherits_call:
        heading += signature(value)
    if inspect.isclass(value):
        contents = "".join(member_entry(value, *member) for member in in_source_order(value))
        body = entry("class", heading, inspect.getdoc(value), contents)
    else:
        body = entry("function", heading, inspect.getdoc(value))
    return f"{name}\n{'=' * len(name)}\n\n{body}"


def reachable_classes(exported: list[object]) -> list[type]:
    """The classes that a user gets from a call, and never imports."""
    found = [*exported, Regression]
    for value in found:  # The list grows as it is read.
        functions = [member[1] for member in members(value)] if inspect.isclass(value) else [value]
        for function in functions:
            found += [cls for cls in dict.fromkeys(returned_classes(function)) if cls not in found]
    return [cls for cls in found[len(exported) :] if cls.__name__ not in tk.__all__]


def pages() -> dict[str, str]:
    """The text of each page by its file name."""
    exported = {name: getattr(tk, name) for name in tk.__all__}
    exported |= {f"testing.{name}": getattr(tk.testing, name) for name in tk.testing.__all__}
    groups = {
        "Functions": {n: x for n, x in exported.items() if not inspect.isclass(x)},
        "Classes": {n: x for n, x in exported.items() if inspect.isclass(x)},
        "Results": {cls.__name__: cls for cls in reachable_classes([*exported.values()])},
    }
    texts = {}
    index = "API reference\n=============\n\nThe examples assume ``import theorykit as tk``. "
    index += "The classes under Results are returned by calls, and are never imported.\n"
    for group, values in groups.items():
        # Each group has a folder, since some file systems cannot tell table from Table.
        files = {name: f"{group.lower()}/{name}" for name in sorted(values)}
        index += f"\n{group}\n{'-' * len(group)}\n\n.. list-table::\n   :widths: 1 3\n\n"
        for name, file in files.items():
            texts[file] = page(name, values[name], is_exported=group != "Results")
            summary = (inspect.getdoc(values[name]) or "").partition("\n\n")[0]
            index += f"   * - :doc:`{file}`\n     - {' '.join(escaped(summary).split())}\n"
        index += "\n.. toctree::\n   :hidden:\n\n" + "".join(f"   {f}\n" for f in files.values())
    return texts | {"index": index}
