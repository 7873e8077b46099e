import pytest
import sympy

import theorykit as tk
from tests.support import reference
from theorykit.formulas.reader import read_formula, read_function

NAMES = {name: sympy.Symbol(name, real=True) for name in "zuvabcst"}


def trusted(text):
    return sympy.sympify(text, locals=NAMES)


@pytest.mark.parametrize("case", reference("typed_formulas"), ids=lambda case: case["typed"])
def test_typed_formulas(case):
    if case["means"] is None:
        with pytest.raises(tk.InputError):
            read_function(case["typed"])
    else:
        assert sympy.expand(read_function(case["typed"]) - trusted(case["means"])) == 0


@pytest.mark.parametrize("case", reference("gaussian"), ids=lambda case: case["id"])
def test_sympy_syntax(case):
    assert sympy.expand(read_formula(case["expr"]) - trusted(case["expr"])) == 0
