import json

import pytest
import sympy

from tests.support import assert_close
from theorykit.cli.main import main

WISHART = ["solve", "m = 1/(z + 1/(1 + g*m))", "--set", "g=1"]


def test_digits_and_derivative(capsys):
    assert (
        main([*WISHART, "--set", "z=1", "--diff", "z", "--digits", "40", "--format", "json"]) == 0
    )
    rows = json.loads(capsys.readouterr().out)
    assert_close(rows["m"]["value"], ((sympy.sqrt(5) - 1) / 2).evalf(50), 40)
    assert_close(rows["dm/dz"]["value"], (-1 / sympy.sqrt(5)).evalf(50), 40)


def test_complex_variable(capsys):
    assert main([*WISHART, "--set", "z=-2", "--imaginary", "1e-9", "--digits", "3"]) == 0
    assert capsys.readouterr().out.count("0.500") == 2


def test_start(capsys):
    assert main(["solve", "x^2 = y", "y = 4", "--unknowns", "x,y", "--start", "-1,3"]) == 0
    assert "-2.0000" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("more", "cause"),
    [([], "--set z="), (["--set", "z=-1"], "near z = -4"), (["--set", "z=1+2j"], "--imaginary")],
)
def test_refusals(capsys, more, cause):
    assert main([*WISHART, *more]) == 2
    assert cause in capsys.readouterr().err
