import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import theorykit as tk
from theorykit.testing import assert_agrees, assert_digits, baseline
from theorykit.testing.regression import Regression

VALUES = {"pi": tk.Quantity("pi"), "small": [tk.Quantity("exp(-1250)"), 0], "half": 0.5}


@pytest.fixture
def check(tmp_path):
    def run(values=VALUES, *, update=False, digits=20):
        Regression(tmp_path / "test_a.py", "test_b", update=update).check(values, digits=digits)

    run.path = tmp_path / "baselines" / "test_a" / "test_b.json"
    return run


def test_a_missing_baseline_fails_until_it_is_written(check):
    with pytest.raises(AssertionError, match="--theory-update"):
        check()
    assert not check.path.exists()
    check(update=True)
    check()
    document = json.loads(check.path.read_text())
    assert (document["format"], document["values"]["pi"]) == (1, "3.1415926535897932385")


def test_a_failure_shows_the_first_digit_that_differs(check):
    check(update=True)
    with pytest.raises(AssertionError, match="pi: first differs at digit 20") as caught:
        check({**VALUES, "pi": "3.1415926535897932386"})
    assert "old 3.1415926535897932385" in str(caught.value)
    assert "new 3.1415926535897932386" in str(caught.value)


@pytest.mark.parametrize(
    "changed", [{**VALUES, "extra": 1}, {"pi": VALUES["pi"]}, {**VALUES, "small": [0, 0]}]
)
def test_added_lost_and_vanished_values_fail(check, changed):
    check(update=True)
    with pytest.raises(AssertionError):
        check(changed)


def test_fewer_digits_pass_and_more_need_an_update(check):
    check(update=True)
    check(digits=10)
    with pytest.raises(AssertionError, match="holds 20 digits"):
        check(digits=25)


def test_a_float_cannot_fill_more_digits_than_it_holds(check):
    with pytest.raises(tk.InputError, match="holds 15 digits"):
        check({"x": np.sqrt(2)}, update=True)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), indent="\t", sort_keys=True).encode(),
    ],
)
def test_a_resaved_baseline_reads_and_is_not_rewritten(check, resave):
    check(update=True)
    content = resave(check.path.read_text())
    check.path.write_bytes(content)
    check()
    check(update=True)
    assert check.path.read_bytes() == content


@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "damaged"),
        ("<<<<<<< HEAD\n{}", "damaged"),
        ("[" * 100_000, "damaged"),
        ('{"format": 1, "digits": 5, "values": {"a": "1", "a": "2"}}', "twice"),
        ('{"format": 1, "digits": 5, "values": {"a": "1+1"}}', "not a decimal"),
        ('{"format": 2}', "Upgrade theorykit"),
    ],
    ids=range(6),
)
def test_a_damaged_or_newer_file_is_never_overwritten(check, content, cause, update):
    check.path.parent.mkdir(parents=True)
    check.path.write_text(content)
    with pytest.raises(tk.InputError, match=cause):
        check(update=update)
    assert check.path.read_text() == content


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text("019.e-infa", max_size=25),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)
DECIMALS = st.from_regex(r"-?[0-9]{1,3}\.?[0-9]?(e-?[0-9]{1,20})?|-?inf", fullmatch=True)
VALUE_LISTS = st.fixed_dictionaries({"x": DECIMALS})
DOCUMENTS = st.fixed_dictionaries(
    {"format": st.just(1) | JSON, "digits": st.just(5) | JSON, "values": VALUE_LISTS | JSON}
)


@settings(max_examples=6 * settings().max_examples)
@given(st.binary() | DOCUMENTS.map(lambda document: json.dumps(document).encode()))
def test_only_input_errors_come_out_of_the_reader(check, content):
    check.path.parent.mkdir(parents=True, exist_ok=True)
    check.path.write_bytes(content)
    with pytest.raises((tk.InputError, AssertionError), match="baseline"):
        check({"x": "pi", "another": 1})


@pytest.mark.slow
def test_the_plugin_under_xdist(tmp_path):
    (tmp_path / "test_paper.py").write_text(
        "import pytest\n"
        "@pytest.mark.parametrize('x', ['1/3', '1-3', 'e', 'E'])\n"
        "def test_value(theory_regression, x):\n"
        "    theory_regression.check({'x': x}, digits=30)\n"
        "    theory_regression.check({'twice': f'2*({x})'}, digits=30)\n"
    )

    def pytest_run(*flags):
        command = [sys.executable, "-m", "pytest", "-q", *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert "4 passed" in pytest_run("--theory-update", "-n", "2")
    assert len({path.name.lower() for path in tmp_path.glob("baselines/*/*.json")}) == 8
    assert "4 passed" in pytest_run()


def test_the_plugin_loads_nothing_heavy():
    program = "import sys, theorykit.testing.plugin; print({'sympy', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_the_text_in_a_table_is_not_pinned(check):
    check({"t": tk.table([{"name": "relu", "x": 0.5}, {"name": "my own"}])}, update=True)
    assert list(baseline.read(check.path).values) == ["t.x[0]"]


def test_a_sweep_is_pinned_to_its_right_digits_only(check):
    sweep = tk.LinearRidge(teacher="z", psi1=2, ridge=1, noise_std=0).sweep("risk", psi1=[1, 2])
    with pytest.raises(tk.InputError, match="digits=10"):
        check({"sweep": sweep}, digits=12, update=True)
    check({"sweep": sweep}, digits=10, update=True)


def test_assert_digits():
    assert_digits(tk.Quantity("pi"), "3.1415", digits=5)
    assert_digits([tk.Quantity("exp(-20000)")], ["1.2893e-8686"], digits=5)
    for actual, expected in [("1.2345", "1.2346"), ("1e-99", 0), (0, "1e-99"), ([1, 2], [1])]:
        with pytest.raises(AssertionError):
            assert_digits(actual, expected, digits=5)


@pytest.mark.parametrize("trial", [lambda rng: rng.random(1000), None])
def test_assert_agrees_fails_unless_it_agrees(trial):
    with pytest.raises(AssertionError, match="disagrees" if trial else "inconclusive"):
        assert_agrees(tk.Quantity("2/3", trial=trial))
