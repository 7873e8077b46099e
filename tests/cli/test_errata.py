import json
from pathlib import Path

from theorykit.cli.errata import PAPERS
from theorykit.cli.main import main


def test_the_manual_lists_the_same_errata():
    page = (Path(__file__).parents[2] / "docs" / "errata.md").read_text("utf-8")
    page = " ".join(page.replace("\\", "").split())
    errata = [erratum for of_paper in PAPERS.values() for erratum in of_paper]
    assert page.count("###") == len(errata)
    for erratum in errata:
        for text in (erratum.key, erratum.printed, erratum.corrected, erratum.remark):
            assert text in page


def test_evidence_is_computed_on_request(capsys):
    assert main(["errata", "shifted-relu", "--format", "json"]) == 0
    assert "evidence_printed" not in json.loads(capsys.readouterr().out)["shifted-relu"]
    assert main(["errata", "shifted-relu", "--evidence", "--format", "json"]) == 0
    record = json.loads(capsys.readouterr().out)["shifted-relu"]
    assert record["evidence_supports_correction"] is True
    assert record["evidence_printed"] != record["evidence_corrected"]
