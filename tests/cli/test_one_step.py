import csv
import json
import subprocess
import sys

import pytest

from tests.models.one_step.oracle import SETTING, linear_risk, one_step
from tests.support import assert_close, reference
from theorykit.cli.main import main

MAIN_CASE = reference("one_step")[0]
RISKS = ["risk_before", "risk_after", "delta"]


def command(setting, extra="", name="one-step"):
    options = [f"--{key.replace('_', '-')}={value}" for key, value in setting.items()]
    return [name, *options, *extra.split()]


@pytest.fixture
def run(capsys):
    def printed(*arguments, **keywords):
        assert main(command(*arguments, **keywords)) == 0
        return capsys.readouterr().out

    return printed


def test_the_main_job_in_a_fresh_process_stays_light():
    words = command(MAIN_CASE["model"], "--digits 50 --format json")
    arguments = [sys.executable, "-X", "importtime", "-m", "theorykit", *words]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    records = json.loads(done.stdout)
    assert list(records) == RISKS
    for name in RISKS:
        assert list(records[name]) == ["value"]
        assert_close(records[name]["value"], MAIN_CASE["values"][name], 50)
    assert not any(f" {heavy}\n" in done.stderr for heavy in ("scipy", "matplotlib", "joblib"))


@pytest.mark.parametrize(
    ("name", "mark"),
    [("text", "risk_after "), ("latex", r"\toprule"), ("markdown", "| delta"), ("csv", "delta,")],
)
def test_each_format_holds_every_digit(run, name, mark):
    printed = run(MAIN_CASE["model"], f"--digits 50 --format {name}")
    assert mark in printed and "0.0013181846608440554545854153271953471889685958547332" in printed


def test_a_seed_fixes_the_check(run):
    options = "--show theta2 --check --jobs 1 --format json --seed "
    first, again, other = (json.loads(run(SETTING, options + seed))["theta2"] for seed in "001")
    assert first == again and first["estimate"] != other["estimate"]
    assert first["status"] == "agrees" and first["stderr"] > 0


@pytest.mark.slow
def test_the_main_job_agrees_with_the_real_network(run):
    records = json.loads(run(MAIN_CASE["model"], "--check --seed 0 --jobs 1 --format json"))
    assert [(records[name]["status"], records[name]["tolerance"]) for name in RISKS] == [
        ("agrees", 0.05)
    ] * 3


def test_a_limit_is_inconclusive_with_its_reason(capsys):
    assert main(command(SETTING, "--psi1 inf --check")) == 0
    printed = capsys.readouterr()
    assert printed.out.count("inconclusive") == 3 and "infinite psi1" in printed.err


def test_commas_give_a_sweep(run):
    options = "--psi1 1,3 --eta t --set t=1,max(1,2) --show delta tau8 --format csv"
    rows = list(csv.DictReader(run(SETTING, options).splitlines()))
    assert [row["psi1"] + row["t"] for row in rows] == ["11", "12", "31", "32"]
    assert_close(rows[3]["delta"], one_step(**{**SETTING, "psi1": 3, "eta": 2})["delta"], 10)


@pytest.mark.parametrize("name", ["text", "csv"])
def test_a_sweep_can_show_fewer_digits(run, name):
    printed = run(MAIN_CASE["model"], f"--psi1 1,4 --show delta --digits 3 --format {name}")
    assert printed.rstrip().endswith("0.00132")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--psi1 -1", "psi1 must be positive"),
        ("--ridge nan", "ridge is NaN"),
        ("--student tnah", "student"),
        ("--psi1 2 --ridge 0", "interpolation threshold"),
        ("--psi2 inf --eta inf", "cannot both be infinite"),
        ("--eta t", "--set t="),
        ("--set t=1", "t is not a parameter"),
        ("--digits 0", "digits"),
        ("--psi1 1,2 --check", "no verdicts"),
        ("--psi1 1,2 --digits 11", "10 digits"),
        ("--simulate 10", "--check"),
        ("--show risk", "invalid choice"),
    ],
)
def test_a_refusal_is_one_message_and_exit_code_two(capsys, options, message):
    assert main(command(SETTING, options)) == 2
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out and "Traceback" not in printed.err


def test_a_missing_parameter_is_named(capsys):
    assert main(command({key: x for key, x in SETTING.items() if key != "noise_std"})) == 2
    assert "--noise-std" in capsys.readouterr().err


def test_the_baselines(run):
    shared = {"teacher": "relu", "psi1": 2, "noise_std": "0.5"}
    expected = linear_risk(**shared, ridge="0.5")
    for name, extra in (
        ("linear-ridge", "--ridge 0.5"),
        ("tangent-kernel", "--ridge 0 --student relu"),
    ):
        records = json.loads(run(shared, f"{extra} --digits 30 --format json", name))
        assert_close(records["risk"]["value"], expected, 30)


def test_the_kernel_s_spectrum(run, tmp_path):
    setting = {"student": "h2", "psi1": 4, "psi2": 1, "plot": tmp_path / "density.png"}
    records = json.loads(run(setting, "--format json", "conjugate-kernel"))
    values = {name: float(record["value"]) for name, record in records.items()}
    assert values == {"edge1": 1, "edge2": 9, "atom": 0.75}
    assert setting["plot"].read_bytes().startswith(b"\x89PNG")


def test_a_standard_error_is_written_as_its_estimate_is(run):
    options = "--show risk_before theta2 --check --jobs 1 --seed 0 --format csv"
    for row in csv.DictReader(run(MAIN_CASE["model"], options).splitlines()):
        assert len(row["stderr"].partition(".")[2]) == len(row["estimate"].partition(".")[2])
