"""Run the tutorial, the derivations and the examples in a Jupyter kernel, and keep the outputs.

The slow tests and the site both need these runs. Each run is stored under build/ with a fingerprint
of the code, so a site that is built after the tests does not repeat them.
"""

import ast
import functools
import hashlib
import importlib.metadata
import os
import shutil
import tempfile
from pathlib import Path

import jupytext
import nbclient
import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from traitlets.config import Config

ROOT = Path(__file__).resolve().parents[2]
RUNS = ROOT / "build" / "runs"
TUTORIAL = ROOT / "docs" / "tutorial.ipynb"
DERIVATIONS = sorted(ROOT.glob("derivations/*.ipynb"))
EXAMPLES = sorted(ROOT.glob("examples/[!_]*.py"))
SOURCES = [TUTORIAL, *DERIVATIONS, *EXAMPLES]


def is_script(path: Path) -> bool:
    """Whether this is a plain program, with no notebook cells."""
    return path.suffix == ".py" and "# %%" not in path.read_text("utf-8")


def read(path: Path) -> NotebookNode:
    """The file as a notebook. For a script that is its docstring, a run of it, and its code."""
    if not is_script(path):
        return jupytext.read(path)
    code = path.read_text("utf-8")
    title, _, rest = (ast.get_docstring(ast.parse(code)) or path.stem).partition("\n\n")
    text = f"# {' '.join(title.split()).rstrip('.')}\n\n{rest}".replace("*", r"\*")
    listing = f"## The script\n\n```python\n{code}```"
    return new_notebook(
        cells=[
            new_markdown_cell(text),
            new_code_cell(f"%run {path.name}"),
            new_markdown_cell(listing),
        ]
    )


def run(path: Path) -> NotebookNode:
    """Execute the file in a temporary folder, and store the result. A failing cell raises."""
    notebook, mark = read(path), fingerprint(path)
    environment = os.environ | {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    with tempfile.TemporaryDirectory() as folder:
        for script in path.parent.glob("*.py"):
            shutil.copy(script, folder)
        config = Config()
        if os.name == "posix":  # Kernels that start together could otherwise choose the same port.
            config.KernelManager.update(transport="ipc", ip=str(Path(folder, "kernel")))
        client = nbclient.NotebookClient(
            notebook, kernel_name="python3", timeout=900, store_widget_state=False, config=config
        )
        client.execute(cwd=folder, env=environment)
    notebook.metadata["fingerprint"] = mark
    _run_file(path).parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, _run_file(path))
    return notebook


def last_run(path: Path) -> NotebookNode | None:
    return nbformat.read(_run_file(path), as_version=4) if _run_file(path).exists() else None


def needs_run(path: Path) -> bool:
    stored = last_run(path)
    return stored is None or stored.metadata.get("fingerprint") != fingerprint(path)


def fingerprint(path: Path) -> str:
    """A hash of everything that the outputs depend on."""
    return hashlib.sha256(_shared_inputs() + path.read_bytes()).hexdigest()


@functools.cache
def _shared_inputs() -> bytes:
    files = [Path(__file__), *ROOT.glob("theorykit/**/*.py"), *ROOT.glob("examples/_*.py")]
    libraries = ("sympy", "mpmath", "numpy", "scipy", "matplotlib")
    versions = " ".join(importlib.metadata.version(name) for name in libraries)
    return versions.encode() + b"".join(file.read_bytes() for file in sorted(files))


def _run_file(path: Path) -> Path:
    return RUNS / path.relative_to(ROOT).with_suffix(".ipynb")
