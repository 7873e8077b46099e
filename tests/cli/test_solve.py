import json

import mpmath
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


def test_the_potential_chooses_among_the_solutions_in_the_domain(capsys):
    words = ["solve", "s = T(beta*s + h)", "--where", "T(x)=tanh(x)", "--where", "h=-1/10"]
    words += ["--domain", "s=-1,1", "--potential", "log(cosh(beta*s + h)) - beta*s^2/2"]
    assert main([*words, "--set", "beta=2", "--diff", "beta", "--format", "json"]) == 0
    rows = {name: float(row["value"]) for name, row in json.loads(capsys.readouterr().out).items()}
    s = float(mpmath.findroot(lambda s: s - mpmath.tanh(2 * s - 0.1), -1))
    assert rows["s"] == pytest.approx(s, rel=1e-13)
    assert rows["potential"] == pytest.approx(float(mpmath.log(mpmath.cosh(2 * s - 0.1))) - s * s)
    assert rows["ds/dbeta"] == pytest.approx(s * (1 - s * s) / (1 - 2 * (1 - s * s)))


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--domain", "x=1"], "NAME=LOW,HIGH"),
        (["--where", "u"], "NAME=FORMULA"),
        (["--domain", "x=-1,1"], "3 solutions"),
    ],
)
def test_refusals_of_a_search(capsys, more, cause):
    assert main(["solve", "x = tanh(2*x)", *more]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("more", "cause"),
    [([], "--set z="), (["--set", "z=-1"], "near z = -4"), (["--set", "z=1+2j"], "--imaginary")],
)
def test_refusals(capsys, more, cause):
    assert main([*WISHART, *more]) == 2
    assert cause in capsys.readouterr().err
