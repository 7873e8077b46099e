"""Every example in a docstring runs, and prints what it says."""

import doctest
import importlib
import pkgutil

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy

import theorykit as tk

MODULES = [module.name for module in pkgutil.walk_packages(tk.__path__, "theorykit.")]


@pytest.mark.parametrize("name", [name for name in MODULES if not name.endswith("__main__")])
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(
        importlib.import_module(name),
        extraglobs={"tk": tk, "np": np, "sympy": sympy},
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE,
    )
    plt.close("all")
    assert result.failed == 0
