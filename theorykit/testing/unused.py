"""Which baselines no test uses any more. pytest loads this at every start, so it stays light."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from theorykit.errors import InputError
from theorykit.testing import locations

_MOST_LISTED = 20


def name_of(test: pytest.Item) -> str:
    """Not the node id, which changes with pytest's root folder and with xdist's groups."""
    classes = [node.name for node in test.listchain() if isinstance(node, pytest.Class)]
    return ".".join([*classes, test.name])


class UnusedBaselines:
    """The hooks that watch a run, and list those baselines at its end. They delete nothing.

    A test that did not pass may not have come to its checks, so all of its baselines are spared.
    """

    def __init__(self) -> None:
        self.used: set[str] = set()
        # Each test is its file and its name. xdist can send only such plain values.
        self._collected: set[tuple[str, str]] = set()
        self._passed: set[tuple[str, str]] = set()
        self._saw_all_tests = True

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.add((str(item.path), name_of(item)))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._saw_all_tests &= not report.failed

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        if call.when == "call" and call.excinfo is None:
            self._passed.add((str(item.path), name_of(item)))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if (output := getattr(session.config, "workeroutput", None)) is not None:
            output["theorykit"] = self.used, self._collected, self._passed

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Add what an xdist worker saw. One that crashed sends nothing."""
        used, collected, passed = getattr(node, "workeroutput", {}).get("theorykit", [()] * 3)
        self.used.update(used)
        self._collected.update(collected)
        self._passed.update(passed)

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        # With these, pytest does not even collect the other tests of a file.
        is_partial = any("::" in word for word in config.args) or config.getoption("lf", False)
        if is_partial or not self._saw_all_tests:
            return
        if unused := sorted(filter(_is_baseline, self._unclaimed())):
            terminalreporter.section("unused theorykit baselines", yellow=True)
            for path in unused[:_MOST_LISTED]:
                terminalreporter.line(str(path))
            if len(unused) > _MOST_LISTED:
                terminalreporter.line(f"and {len(unused) - _MOST_LISTED} more")
            terminalreporter.line("No test uses these. Delete them, if their tests are gone.")

    def _unclaimed(self) -> Iterator[Path]:
        files = {Path(file) for file in {file for file, _ in self._collected}}
        unfinished = self._collected - self._passed
        for file in files:
            paths = {p for p in locations.folder(file).glob("*.json") if str(p) not in self.used}
            if paths:
                spared = [name for home, name in unfinished if home == str(file)]
                yield from (p for p in paths if not any(locations.may_own(n, p) for n in spared))
        for parent in {file.parent for file in files}:
            if paths := set(parent.glob(f"{locations.ROOT}/*/*.json")):
                modules = {path.stem for path in parent.iterdir() if path.is_file()}
                yield from (path for path in paths if path.parent.name not in modules)


def _is_baseline(path: Path) -> bool:
    """Other tools keep their files in folders named "baselines" too."""
    from theorykit.testing import baseline

    try:
        baseline.read(path)
    except InputError:
        return False
    return True
