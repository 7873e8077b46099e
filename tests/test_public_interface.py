"""What was released keeps working, so public_interface.txt only gains lines and optional keywords.

`python -m tests.test_public_interface` prints the present interface.
"""

import argparse
import functools
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import theorykit as tk
import theorykit.testing
from theorykit.cli.main import COMMANDS
from theorykit.testing.regression import Regression

ROOT = Path(__file__).parent.parent


@functools.cache
def own_classes():
    names = (module.name for module in pkgutil.walk_packages(tk.__path__, "theorykit."))
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    return [
        value
        for module in modules
        for value in vars(module).values()
        if inspect.isclass(value) and value.__module__ == module.__name__
    ]


def returned_classes(function):
    """The classes that a user gets hold of without importing them."""
    words = re.findall(r"\w+", str(getattr(function, "__annotations__", {}).get("return", "")))
    for word in words:
        near = getattr(inspect.unwrap(function), "__globals__", {}).get(word)
        yield from (c for c in own_classes() if (c is near if near else c.__name__ == word))


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(plain))


def members(cls):
    """(name, function) for each public method and property, and (name, None) for each field."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("theorykit"):
            found |= dict.fromkeys(inspect.get_annotations(base)) | dict(vars(base))
    is_sympy = any(base.__module__.startswith("sympy") for base in cls.__mro__)
    for name, value in sorted(found.items()):
        if not is_sympy and not name.startswith("_"):
            if getattr(value, "takes_options", False):  # A result with arguments is a method.
                value = getattr(cls, name)
            getter = getattr(value, "fget", None) or getattr(value, "func", None)
            yield name, getter or (value if inspect.isfunction(value) else None), getter is None


def public_objects():
    """(name, function or class or None, whether it is called) for all that a user can reach."""
    named = {name: getattr(tk, name) for name in tk.__all__}
    named |= {f"testing.{name}": getattr(tk.testing, name) for name in tk.testing.__all__}
    pending, seen = [Regression], set()
    for name, value in named.items():
        is_function = inspect.isfunction(value)
        yield name, value, is_function or value in CONSTRUCTED
        pending += returned_classes(value) if is_function else [value]
    while pending:
        if (cls := pending.pop(0)) not in seen:
            seen.add(cls)
            for name, function, is_method in members(cls):
                yield f"{cls.__name__}.{name}", function, is_method and function is not None
                pending += returned_classes(function)


CONSTRUCTED = (tk.Quantity, tk.OneStep, tk.LinearRidge, tk.TangentKernel, tk.TwoLayer, tk.Spiked)


def flags():
    for command, (home, _) in COMMANDS.items():
        module, function = home.split(":")
        parser = argparse.ArgumentParser(add_help=False)
        getattr(importlib.import_module(f"theorykit.cli.{module}"), function)(parser)
        for action in parser._actions:
            yield f"theorykit {command} {' '.join(action.option_strings) or action.dest.upper()}"


def interface():
    lines = (name + (signature(x) if is_called else "") for name, x, is_called in public_objects())
    return sorted({*lines, *flags()})


def test_the_interface_is_the_pinned_one():
    assert interface() == (ROOT / "tests" / "public_interface.txt").read_text("utf-8").splitlines()


def test_everything_public_has_a_docstring():
    objects = [(name, x) for name, x, _ in public_objects() if x is not None]
    assert [name for name, x in objects if not inspect.getdoc(x)] == []
    assert [name for name, x in objects if "." not in name and ">>>" not in x.__doc__] == []


def test_the_manual_lists_every_name_and_command():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in [*tk.__all__, *COMMANDS] if f"`{name}`" not in page] == []


def test_heavy_libraries_load_only_when_needed():
    code = (
        "import sys, theorykit as tk\n"
        "assert 'sympy' not in sys.modules\n"
        "tk.expect('tanh(z)^2').evalf(30)\n"
        "assert not {'scipy', 'matplotlib', 'joblib', 'pandas'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


if __name__ == "__main__":
    print("\n".join(interface()))
