import json

import pytest

from theorykit.cli.main import main

MODEL = ["spiked", "--link", "h2+h3", "--beta", "0.6", "--psi", "5"]


def test_thresholds_outcomes_and_risks(capsys):
    assert main([*MODEL, "--d", "128", "--format", "json", "--digits", "4"]) == 0
    values = {name: row["value"] for name, row in json.loads(capsys.readouterr().out).items()}
    assert float(values["kernel_risk"]) == 1.168
    assert float(values["rbf_risk"]) == 0.4234
    assert (values["kernel_outcome"], values["network_outcome"]) == ("partly learned", "learned")


def test_below_the_threshold_nothing_is_called_unlearnable(capsys):
    assert main(["spiked", "--link", "h3", "--beta", "1/2", "--psi", "5"]) == 0
    printed = capsys.readouterr().out
    assert "not guaranteed" in printed and "2 in part" in printed


def test_what_the_theorems_do_not_cover_is_said(capsys):
    assert main(["spiked", "--link", "tanh", "--beta", "0.7", "--psi", "5", "--kernel", "1+t"]) == 0
    printed = capsys.readouterr().out
    assert "assume a polynomial" in printed and "lacks t^2" in printed


@pytest.mark.parametrize("extra", [["--beta", "1"], ["--gamma", "1"], ["--ridge", "a"]])
def test_refusals(extra, capsys):
    assert main([*MODEL, *extra]) == 2
    printed = capsys.readouterr()
    assert printed.err.startswith("theorykit: ") and not printed.out
