import json

import pytest

import theorykit as tk
from theorykit.cli.main import main

COMMAND = "two-layer --student tanh --teacher relu --d 32 --n 256 --width 64 --eta 8 --ridge 1e-3"


def run(capsys, options):
    code = main(f"{COMMAND} --trials 3 --seed 0 {options}".split())
    return code, *capsys.readouterr()


def test_the_default_is_the_risk_and_its_prediction(capsys):
    code, out, err = run(capsys, "--format json")
    risk, prediction = json.loads(out).values()
    assert (code, err, risk["trials"]) == (0, "", 3)
    assert prediction["estimate"] == pytest.approx(risk["estimate"], rel=0.15)
    assert run(capsys, "--format json")[1] == out


def test_the_seed_is_the_rng_of_the_library(capsys):
    sizes = {"d": 32, "n": 256, "width": 64}
    net = tk.TwoLayer(student="tanh", teacher="relu", **sizes, eta=8, ridge=1e-3, steps=2)
    printed = json.loads(run(capsys, "--steps 2 --measure risk --format json")[1])
    assert printed["risk"]["estimate"] == net.simulate(trials=3, rng=0).mean


@pytest.mark.parametrize("output_format", ["text", "latex", "markdown", "csv"])
def test_each_measure_gets_a_row(capsys, output_format):
    code, out, _ = run(capsys, f"--measure linear gradient --format {output_format}")
    assert code == 0 and "linear" in out and out.count("norm of") == 5


def test_the_oracle(capsys):
    code, out, _ = run(capsys, "--teacher tanh --eta 40 --measure oracle --format json")
    assert code == 0 and 0 < json.loads(out)["oracle"]["estimate"] < 0.39  # Var tanh is 0.394.


def test_one_trial_has_no_standard_error(capsys):
    assert json.loads(run(capsys, "--trials 1 --format json")[1])["risk"]["stderr"] is None


def test_a_doubt_is_printed_once(capsys):
    code, _, err = run(capsys, "--data reused")
    assert code == 0 and err.count("warning") == 1 and "fresh data" in err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--weight-decay 2", "--weight-decay must"),
        ("--n 64 --ridge 0", "infinite"),
        ("--d 0", "d must"),
    ],
)
def test_bad_input_is_one_message(capsys, options, cause):
    code, out, err = run(capsys, options)
    assert (code, out) == (2, "") and cause in err and len(err.splitlines()) == 1


def test_the_formula_and_another_norm(capsys):
    options = "--d 128 --width 128 --measure formula gradient --norm 2,inf --format json"
    printed = json.loads(run(capsys, options)[1])
    net = tk.TwoLayer(student="tanh", teacher="relu", d=128, n=256, width=128, eta=8, ridge=1e-3)
    assert printed["formula"] == {"estimate": float(net.risk), "stderr": None, "trials": 0}
    longest = net.gradient_norms(norm="2,inf", trials=3, rng=0)["G"]
    assert printed["norm of G"]["estimate"] == longest.mean
    assert "formula" in run(capsys, options.replace("json", "text"))[1]
