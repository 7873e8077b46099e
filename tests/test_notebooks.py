"""The tutorial, the derivations and the examples run to their end in a real Jupyter kernel."""

import json
import re

import pytest

pytest.importorskip("jupytext")
pytest.importorskip("nbclient")

from docs.site import notebooks


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


@pytest.mark.slow
@each(notebooks.SOURCES)
def test_it_runs_and_shows_its_results(path):
    outputs = [output for cell in notebooks.run(path).cells for output in cell.get("outputs", [])]
    if notebooks.is_script(path):
        assert any(output.get("name") != "stderr" for output in outputs)
    else:
        assert any("text/latex" in output.get("data", {}) for output in outputs)
    if path == notebooks.TUTORIAL:  # Its text says what each verdict will be.
        shown = "\n".join(output.get("data", {}).get("text/plain", "") for output in outputs)
        verdicts = re.findall(r"^(agrees|disagrees|inconclusive)", shown, re.MULTILINE)
        assert verdicts == ["disagrees", "agrees", "disagrees", "agrees"]
    assert not notebooks.needs_run(path), "the site would run it a second time"


@each([notebooks.TUTORIAL, *notebooks.DERIVATIONS])
def test_it_is_stored_without_outputs(path):
    notebook = json.loads(path.read_text("utf-8"))
    assert notebook["metadata"]["kernelspec"]["name"] == "python3"
    used = [cell for cell in notebook["cells"] if cell.get("outputs")]
    assert used == [], "Choose Edit > Clear Outputs of All Cells, and save it."


def test_a_changed_notebook_is_run_again(tmp_path):
    path = tmp_path / "example.py"
    path.write_text("# %%\n1")
    before = notebooks.fingerprint(path)
    path.write_text("# %%\n2")
    assert notebooks.fingerprint(path) != before
