import json

import pytest

from tests.support import assert_close, reference
from theorykit.cli.main import main

TANH = next(case for case in reference("hermite") if case["name"] == "tanh")["coefficients"]


def printed(capsys, *words):
    assert main(list(words)) == 0
    return capsys.readouterr().out


def as_json(capsys, *words):
    return json.loads(printed(capsys, *words, "--format", "json"))


@pytest.mark.parametrize("extra", [[], ["--exact"]])
def test_coefficients(extra, capsys):
    records = as_json(capsys, "hermite", "tanh", "--terms", "6", "--digits", "40", *extra)
    assert list(records) == [f"c{k}" for k in range(6)]
    for k in range(6):
        assert_close(records[f"c{k}"]["value"], TANH[str(k)], 40)


@pytest.mark.parametrize(
    ("convention", "expected"), [("monic", [0, 24, 0, 8]), ("physicists", [0, 6, 0, 1])]
)
def test_conventions(convention, expected, capsys):
    words = ["hermite", "8*z^3", "--terms", "4", "--convention", convention, "--format", "csv"]
    header, *rows = printed(capsys, *words).splitlines()
    assert header == "k,coefficient"
    assert [float(row.split(",")[1]) for row in rows] == expected


def test_formulas(capsys):
    assert as_json(capsys, "hermite", "relu", "--exact")["c2"]["formula"] == "1/(2*sqrt(pi))"
    assert "a*exp(a**2/2)" in printed(capsys, "hermite", "exp(a*z)", "--terms", "2")
    assert "sin(pi*k/2)" in printed(capsys, "hermite", "sin", "--general-term")


def test_check(capsys):
    words = ["hermite", "relu(z + b)", "--set", "b=1", "--terms", "2", "--check", "--seed", "0"]
    assert [record["status"] for record in as_json(capsys, *words).values()] == ["agrees"] * 2


def test_exponents(capsys):
    assert as_json(capsys, "information-exponent", "h4 + a*h3") == {
        "information_exponent": 3,
        "proved": True,
        "degree": 4,
        "generative_exponent": 1,
        "jumps": {"information": {"a = 0": 4}, "generative": {"a = 0": 2}},
    }
    assert as_json(capsys, "information-exponent", "abs(z - b)", "--set", "b=0")["degree"] == "oo"


def test_exponents_as_tables(capsys):
    rows = printed(capsys, "information-exponent", "z^3 + a*z", "--format", "csv").splitlines()
    assert "proved,yes" in rows and "information exponent if a = -3,3" in rows
    latex = printed(capsys, "information-exponent", "tanh(a*z)", "--format", "latex")
    assert r"information exponent if $a = 0$ & $\infty$" in latex


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["hermite", "1/z"], "pole at 0"),
        (["hermite", "tanh", "--terms", "0"], "--terms"),
        (["hermite", "tanh", "--digits", "0"], "digits"),
        (["hermite", "tanh", "--general-term"], "No general term"),
        (["hermite", "erf", "--general-term", "--check"], "single coefficients"),
        (["hermite", "tanh", "--set", "a=1"], "not a parameter"),
        (["information-exponent", "3"], "is constant"),
    ],
)
def test_refusals(words, cause, capsys):
    assert main(words) == 2
    output = capsys.readouterr()
    assert cause in output.err and not output.out
