import csv
import io
import json
import shlex
import subprocess
import sys

import pytest

from tests.support import assert_close
from theorykit.cli.main import COMMANDS, main
from theorykit.cli.wording import with_flags


def as_json(capsys, *words):
    assert main([*words, "--format", "json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0
    assert f"theorykit {command}" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_of_a_help_page_run_as_printed(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    page = capsys.readouterr().out.replace("\\\n", " ")
    examples = [shlex.split(line) for line in page.splitlines() if line.startswith("  theorykit ")]
    assert examples
    for _, *words in examples:
        assert main(words) == 0


def test_no_command_prints_the_help(capsys):
    assert main([]) == 2
    page = capsys.readouterr().err
    assert [command for command in COMMANDS if command not in page] == []


@pytest.mark.parametrize(
    ("message", "reworded"),
    [
        ("noise_std must not be negative.", "--noise-std must not be negative."),
        ("n_jobs must not be 0.", "--jobs must not be 0."),
        ("The ridge must be larger, not 'noise_std'.", None),
        ("It ends too early.\n    noise_std+\n              ^", None),
        ("Give one with subs(ridge=…).", "Give one with --set ridge=…."),
        ("Give start=, or start=1.", "Give --start, or --start 1."),
        ("It takes max_trials=4_000.", "It takes max_trials=4_000 (in Python)."),
    ],
)
def test_keywords_become_flags(message, reworded):
    flags = ["--noise-std", "--jobs", "--ridge", "--set", "--start"]
    assert with_flags(message, flags) == (reworded or message)


def test_runs_as_a_module():
    command = [sys.executable, "-m", "theorykit", "expect", "z^4", "--format", "csv"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert next(csv.DictReader(io.StringIO(output)))["formula"] == "3"


def test_expect(capsys):
    record = as_json(capsys, "expect", "exp(a*z)", "--set", "a=-2", "--digits", "30")["expectation"]
    assert record["formula"] == "exp(2)"
    assert_close(record["value"], "7.38905609893065022723042746057501", 30)


def test_the_seed_fixes_the_draws(capsys):
    first, again, other = (
        as_json(capsys, "expect", "abs(z)", "--check", "--seed", seed)["expectation"]
        for seed in "112"
    )
    assert first == again != other
    assert first["status"] == "agrees"


def test_kernel_commands(capsys):
    kernel = as_json(capsys, "dual-kernel", "sign", "--rho", "-1/2")["kernel"]
    assert kernel["formula"] == "-1/3"
    pair = ("--student", "erf", "--teacher", "erf")
    assert as_json(capsys, "tau", *pair, "--kappa", "sqrt(3)")["tau"]["value"] == "0"
    assert_close(as_json(capsys, "tau-star", *pair)["kappa"]["value"], 3**0.5, 15)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["expect", "rleu(z)"], "relu"),
        (["expect", "1/z"], "pole"),
        (["expect", "z", "--digits", "0"], "digits"),
        (["expect", "a*z", "--set", "a"], "NAME=VALUE"),
        (["expect"], "formula"),
        (["unknown"], "invalid choice"),
        (["one-stpe"], "Did you mean 'one-step'?"),
        (["expect", "z", "--digts=3"], "Did you mean --digits?"),
        (["tau", "--studnet", "erf"], "Did you mean --student?"),
        (["expect", "z", "--format", "jsno"], "Did you mean 'json'?"),
        (["expect", "a*z^2", "--check"], "--set a="),
        (["tau", "--student", "z", "--teacher", "z", "--weight-decay", "3"], ": --weight-decay"),
        (["errata", "unknown"], "no erratum"),
    ],
)
def test_a_refusal_is_one_message_and_exit_code_2(words, cause, capsys):
    assert main(words) == 2
    output = capsys.readouterr()
    assert not output.out
    assert output.err.startswith("theorykit: ")
    assert cause in output.err
