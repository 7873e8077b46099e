"""The derivations and examples run to their end in a real Jupyter kernel."""

from pathlib import Path

import pytest

jupytext = pytest.importorskip("jupytext")
nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

ROOT = Path(__file__).parent.parent
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if "__main__" in path.read_text()]
NOTEBOOKS = [path for path in sorted(ROOT.glob("examples/*.py")) if "# %%" in path.read_text()]
NOTEBOOKS += sorted(ROOT.glob("derivations/*.py"))
pytestmark = pytest.mark.slow


def execute(notebook, folder):
    resources = {"metadata": {"path": str(folder)}}
    nbclient.NotebookClient(notebook, kernel_name="python3", resources=resources).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_derivation(path, tmp_path):
    outputs = execute(jupytext.read(path), tmp_path)
    assert any("text/latex" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example(path, tmp_path):
    cell = nbformat.v4.new_code_cell(f'%run "{path.as_posix()}"')
    outputs = execute(nbformat.v4.new_notebook(cells=[cell]), tmp_path)
    assert outputs or list(tmp_path.iterdir())
