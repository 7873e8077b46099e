"""Reference values, a comparison of digits and a LaTeX run, which use nothing of theorykit."""

import json
import shutil
import subprocess
from decimal import Decimal, localcontext
from pathlib import Path

import pytest


def reference(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text("utf-8"))


def assert_close(actual, expected, digits):
    """Within one unit of significant digit number `digits`. An expected 0 must be exact."""
    with localcontext() as context:
        context.prec = digits + 50
        got, wanted = Decimal(str(actual)), Decimal(str(expected))
        allowed = Decimal(1).scaleb(wanted.adjusted() - digits + 1) if wanted else 0
        assert abs(got - wanted) <= allowed, f"{got} differs from {wanted} within {digits} digits"


def compiled(folder, body, preamble="", packages="booktabs"):
    """The log of pdflatex on an article, which must compile."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    (folder / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{{packages}}}{preamble}"
        rf"\begin{{document}}{body}\end{{document}}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, timeout=120)
    log = run.stdout.decode(errors="replace")
    assert run.returncode == 0, log[-2000:]
    return log
