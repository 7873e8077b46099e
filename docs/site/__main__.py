"""Build the documentation site in build/html.

The pages are copied to build/site in the layout of the repository, so that one link works in both
places. The executed notebooks, the gallery and the API reference are added there for Sphinx.
"""

import argparse
import os
import re
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nbformat
from sphinx.cmd.build import build_main

from docs.site import notebooks, reference
from docs.site.notebooks import ROOT

SITE, HTML = ROOT / "build" / "site", ROOT / "build" / "html"
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
DOLLAR_MATH = re.compile(r"\$([^$]+)\$")
MATH_SPAN = r'<span class="math">\\(\1\\)</span>'


def run_notebooks() -> None:
    stale = [path for path in notebooks.SOURCES if notebooks.needs_run(path)]
    # The scripts take longest. Starting them first keeps every core busy to the end.
    stale.sort(key=notebooks.is_script, reverse=True)
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        runs = {path.relative_to(ROOT): pool.submit(notebooks.run, path) for path in stale}
        for name, run in runs.items():
            print(f"{name}: {run.exception() or 'done'}", flush=True)
    if failed := [str(name) for name, run in runs.items() if run.exception()]:
        raise SystemExit(f"These did not run to their end: {', '.join(failed)}")


def staged(path: Path) -> Path:
    """Where a file or folder of the repository is in the site."""
    place = SITE / path.relative_to(ROOT)
    if path == ROOT / "README.md":
        return SITE / "index.md"
    if path in (ROOT / "examples", ROOT / "derivations"):
        return SITE / "gallery.md"
    return place.with_suffix(".ipynb") if path in notebooks.SOURCES else place


def write(place: Path, text: str) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    place.write_text(text, "utf-8")


def with_site_links(text: str, source: Path) -> str:
    """Point each link at the site's copy of its target, and copy images and downloads there."""

    def move(link: re.Match[str]) -> str:
        target = (source.parent / link[0]).resolve()
        if not target.exists():
            return link[0]
        if target.is_file() and target.suffix != ".md" and target not in notebooks.SOURCES:
            staged(target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(target, staged(target))
        return Path(os.path.relpath(staged(target), staged(source).parent)).as_posix()

    return LINK.sub(move, text)


def toctree(entries: list[str], *options: str) -> str:
    return "\n".join(["", "```{toctree}", *options, "", *entries, "```", ""])


def sidebar(readme: str) -> str:
    """The site's navigation: one group for each subheading of the README's list of pages."""
    text = ""
    for group in readme.split("\n### ")[1:]:
        caption = group.partition("\n")[0]
        rows = "\n".join(line for line in group.splitlines() if line.startswith("|"))
        links = re.findall(r"\[([^\]]+)\]\((docs/[\w-]+)\.\w+\)", rows)
        entries = [f"{title} <{page}>" for title, page in links]
        text += toctree(entries, ":hidden:", f":caption: {caption}")
    return text + toctree(["gallery", "reference/index"], ":hidden:", ":caption: From the code")


def stage_notebook(path: Path) -> str:
    """Copy the last run to the site. The result is its card in the gallery."""
    notebook = notebooks.last_run(path) or notebooks.read(path)
    notebook.metadata.setdefault("language_info", {"name": "python"})
    pictures = []
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = with_site_links(cell.source, path)
        else:
            # A progress bar is a widget, which needs a running kernel.
            cell.outputs = [
                output
                for output in cell.outputs
                if not any("widget" in kind for kind in output.get("data", {}))
            ]
            for data in (output.get("data", {}) for output in cell.outputs):
                pictures.append(data.get("image/png"))
                if "text/html" in data:  # Jupyter typesets $x$ in a table, and Sphinx does not.
                    data["text/html"] = DOLLAR_MATH.sub(MATH_SPAN, data["text/html"])
    heading, _, introduction = notebook.cells[0].source.partition("\n")
    name = path.relative_to(ROOT).as_posix()
    write(SITE / "downloads" / name, path.read_text("utf-8"))
    origin = f"This page is a run of {{download}}`{name} </downloads/{name}>`."
    notebook.cells[0].source = f"{heading}\n\n{origin}\n{introduction}"
    write(staged(path), nbformat.writes(notebook))
    picture = next(filter(None, pictures), None)
    image = f' <img alt="" src="data:image/png;base64,{picture.strip()}">' if picture else ""
    return f"- [{heading.lstrip('# ')}]({staged(path).relative_to(SITE).as_posix()}){image}\n"


def stage_gallery() -> None:
    text = "# Gallery\n\nEvery output on these pages was computed by the code beside it.\n"
    for heading, paths in ("Examples", notebooks.EXAMPLES), ("Derivations", notebooks.DERIVATIONS):
        cards = "".join(map(stage_notebook, paths))
        text += f"\n## {heading}\n\n{{.gallery}}\n{cards}"
        pages = [path.relative_to(ROOT).with_suffix("").as_posix() for path in paths]
        text += toctree(pages, ":hidden:")
    write(SITE / "gallery.md", text)


def stage() -> None:
    shutil.rmtree(SITE, ignore_errors=True)
    for page in ROOT.glob("docs/*.md"):
        write(staged(page), with_site_links(page.read_text("utf-8"), page))
    readme = ROOT / "README.md"
    text = readme.read_text("utf-8")
    write(staged(readme), with_site_links(text, readme) + sidebar(text))
    stage_notebook(notebooks.TUTORIAL)
    stage_gallery()
    for name, text in reference.pages().items():
        write(SITE / "reference" / f"{name}.rst", text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m docs.site", description=__doc__)
    parser.add_argument(
        "--draft", action="store_true", help="run no notebook; show the last run of each, if any"
    )
    if not parser.parse_args().draft:
        run_notebooks()
    stage()
    shutil.rmtree(HTML, ignore_errors=True)
    options = ["--quiet", "--fail-on-warning", "--keep-going", "--conf-dir", str(ROOT / "docs")]
    status = build_main([*options, str(SITE), str(HTML)])
    if status == 0:
        print(f"Open {HTML / 'index.html'}")
    return status


if __name__ == "__main__":
    raise SystemExit(main())
