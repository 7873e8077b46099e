import json
import os
import subprocess
import sys

import pytest

from theorykit.testing import locations

TESTS = """
import pytest

def test_kept(theory_regression):
    theory_regression.check({"x": 1})

def test_fails(theory_regression):
    assert False

@pytest.mark.skip
@pytest.mark.parametrize("x", ["A/b"])
def test_skipped(theory_regression, x):
    pass

class TestGroup:
    def test_slow(self, theory_regression):
        theory_regression.check({"x": 1}, name="one")
"""
OWNED = ["test_kept", "test_fails.2", "test_skipped[A/b].name", "TestGroup.test_slow.one"]
# A check that a test no longer makes, a deleted test, and a deleted parameter.
STALE = ["test_kept.2", "test_fails_too", "test_skipped[c]"]
BASELINE = {"format": 1, "digits": 15, "values": {"x": "1"}}


def write(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


@pytest.fixture
def stale(tmp_path):
    (tmp_path / "test_paper.py").write_text(TESTS)
    (tmp_path / "test_other.py").write_text("import pytest\npytest.importorskip('absent')")
    places = [("test_paper.py", name) for name in OWNED] + [("test_other.py", "test_a")]
    gone = [("test_paper.py", name) for name in STALE] + [("test_deleted.py", "test_a")]
    paths = [write(locations.location(tmp_path / f, name), BASELINE) for f, name in places + gone]
    write(tmp_path / "baselines" / "another_tool" / "image.json", {"pixels": []})
    return paths[len(places) :]


def listed(folder, *flags):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", *flags]
    environment = os.environ | {"COLUMNS": "500"}
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, env=environment)
    assert "passed" in ended.stdout, ended.stdout + ended.stderr
    return {line for line in ended.stdout.splitlines() if line.endswith(".json")}


@pytest.mark.parametrize(
    "flags",
    [
        (),
        pytest.param(("-k", "kept"), marks=pytest.mark.slow),
        pytest.param(("-n", "2"), marks=pytest.mark.slow),
    ],
)
def test_only_baselines_without_a_test_are_listed(tmp_path, stale, flags):
    assert listed(tmp_path, *flags) == set(map(str, stale))
    assert all(path.exists() for path in stale)


@pytest.mark.slow
def test_a_run_of_one_test_lists_nothing(tmp_path, stale):
    assert listed(tmp_path, "test_paper.py::test_kept") == set()
