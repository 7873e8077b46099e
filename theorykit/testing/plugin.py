"""The pytest plugin. It is loaded at every start of pytest, so it imports next to nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from theorykit.testing.regression import Regression


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("theorykit").addoption(
        "--theory-update",
        action="store_true",
        help="write the baselines of theory_regression.check instead of comparing with them",
    )


@pytest.fixture
def theory_regression(request: pytest.FixtureRequest) -> Regression:
    """Pin values to a JSON baseline: ``theory_regression.check({"delta": m.delta}, digits=30)``."""
    from theorykit.testing.regression import Regression

    # Not the node id, which changes with pytest's root folder and with xdist's groups.
    classes = [node.name for node in request.node.listchain() if isinstance(node, pytest.Class)]
    name = ".".join([*classes, request.node.name])
    return Regression(request.path, name, update=request.config.getoption("theory_update"))
