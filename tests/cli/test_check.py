import json

import pytest

import theorykit as tk
from theorykit.cli.main import main
from theorykit.models import suite


def uniform(rng):
    return rng.random(1000)


def interrupt(rng):
    raise KeyboardInterrupt


@pytest.fixture
def run(monkeypatch, capsys):
    cases = {
        "toy: right": tk.Quantity("1/2", trial=uniform),
        "toy: wrong": tk.Quantity("3/5", trial=uniform),
        "toy: no trial": tk.Quantity("pi"),
        "odd: right": tk.Quantity("1/2", trial=uniform),
        "odd: interrupted": tk.Quantity(1, trial=interrupt),
        "failing": tk.Quantity(1, trial=lambda rng: 1 / 0),
    }
    monkeypatch.setattr(suite, "cases", cases.items)
    return lambda *words: (main(["check", "--jobs", "1", *words]), *capsys.readouterr())


def test_the_table_has_each_verdict_and_a_disagreement_is_exit_code_1(run):
    code, out, err = run("toy", "--seed", "0", "--format", "json")
    assert code == 1
    assert [row["status"] for row in json.loads(out)] == ["agrees", "disagrees", "inconclusive"]
    assert json.loads(out)[2]["value"] == "3.14159265358979"
    assert "toy: no trial: inconclusive. This formula was given without a trial" in err
    assert err.endswith("agrees: 1, disagrees: 1, inconclusive: 1\n")


def test_a_case_s_draws_depend_on_neither_its_company_nor_the_workers(run):
    code, both, _ = run("right", "--seed", "3", "--format", "csv")
    assert code == 0
    alone = run("odd", "RIGHT", "--seed", "3", "--format", "csv")[1]
    assert alone.splitlines()[1] == both.splitlines()[2]
    assert run("right", "--seed", "3", "--format", "csv", "--jobs", "2")[1] == both


def test_ctrl_c_prints_the_verdicts_so_far(run):
    code, out, _ = run("odd")
    assert code == 130
    assert "odd: right" in out


def test_listing_and_refusals(run):
    assert run("--list", "right")[:2] == (0, "toy: right\nodd: right\n")
    assert run("nothing")[::2] == (2, "theorykit: No case has nothing in its name. See --list.\n")
    code, _, err = run("failing")
    assert code == 2
    assert "failing: The trial raised ZeroDivisionError" in err
