"""The pytest plugin. It is loaded at every start of pytest, so it imports next to nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

from theorykit.testing.unused import UnusedBaselines, name_of

if TYPE_CHECKING:
    from theorykit.testing.regression import Regression

_WATCHER = pytest.StashKey[UnusedBaselines]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("theorykit").addoption(
        "--theory-update",
        action="store_true",
        help="write the baselines of theory_regression.check instead of comparing with them",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_WATCHER] = UnusedBaselines()
    config.pluginmanager.register(config.stash[_WATCHER])


@pytest.fixture
def theory_regression(request: pytest.FixtureRequest) -> Regression:
    """Pin values to a JSON baseline: ``theory_regression.check({"delta": m.delta}, digits=30)``."""
    from theorykit.testing.regression import Regression

    update, used = request.config.getoption("theory_update"), request.config.stash[_WATCHER].used
    return Regression(request.path, name_of(request.node), update=update, used=used)
