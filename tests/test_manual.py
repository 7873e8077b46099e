"""Every code block of the README and docs/ runs, and every link leads somewhere."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from theorykit.cli.errata import PAPERS
from theorykit.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
FILE_NAME = re.compile(r"# (\w+\.py)\n")
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_python(code, namespace, page):
    if named := FILE_NAME.match(code):
        Path(named[1]).write_text(code, "utf-8")
    elif code.startswith(">>>"):
        examples = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), 0)
        examples.globs, report = namespace, []
        runner = doctest.DocTestRunner(optionflags=FLAGS)
        assert not runner.run(examples, out=report.append, clear_globs=False).failed, "".join(
            report
        )
    else:
        exec(compile(code, str(page), "exec"), namespace)  # noqa: S102


def run_console(transcript, capsys):
    for line, shown in COMMAND.findall(transcript):
        program, *words = shlex.split(line.replace("\\\n", " "), comments=True)
        if program == "pytest":
            subprocess.run([sys.executable, "-m", "pytest", "-q", *words], check=True)
        elif program == "theorykit":
            capsys.readouterr()
            assert main(words) == 0, line
            printed = capsys.readouterr().out
            # Simulated numbers may differ with the BLAS library and NumPy's version.
            if shown.strip() and "--seed" not in words and "--check" not in words:
                assert doctest.OutputChecker().check_output(shown, printed, FLAGS), printed


@pytest.mark.slow
@each_page
def test_code_blocks(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            run_python(code, namespace, page)
        elif language == "console":
            run_console(code, capsys)
    plt.close("all")


@each_page
def test_links(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", re.sub(r"`[^`]*`", "", prose))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_errata_page_lists_every_erratum():
    page = (ROOT / "docs" / "errata.md").read_text("utf-8")
    keys = [erratum.key for of_paper in PAPERS.values() for erratum in of_paper]
    assert sorted(re.findall(r"`([a-z0-9]+(?:-[a-z0-9]+)+)`", page)) == sorted(keys)
