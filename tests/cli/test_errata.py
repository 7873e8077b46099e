import json

from theorykit.cli.main import main


def test_evidence_is_computed_on_request(capsys):
    assert main(["errata", "shifted-relu", "--format", "json"]) == 0
    assert "evidence_printed" not in json.loads(capsys.readouterr().out)["shifted-relu"]
    assert main(["errata", "shifted-relu", "--evidence", "--format", "json"]) == 0
    record = json.loads(capsys.readouterr().out)["shifted-relu"]
    assert record["evidence_supports_correction"] is True
    assert record["evidence_printed"] != record["evidence_corrected"]
