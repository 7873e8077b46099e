import csv
import io
import json
import os

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import compiled
from theorykit.cli.main import main
from theorykit.display.numbers import estimate_numeral
from theorykit.tables.sweep import grid, sweep_table

HOSTILE = [
    r"\input{/etc/passwd} 50% & $x_1$ #1 ~ ^ {",
    "[1] <b>bold</b> | *a* `b`",
    "=SUM(A1)",
    "@cmd",
    "-2+3",
    'two\nlines\r, "quoted"; =1',
    "λ ≥ ψ, naïve Erdős 学 😀",
]


def only_cell(value, **options):
    return tk.table([{"value": value}], **options).to_latex().splitlines()[4].strip(" \\")


@pytest.mark.parametrize(
    ("value", "digits", "latex"),
    [
        (tk.Quantity("1/750"), 2, r"$1.3 \times 10^{-3}$"),
        (tk.Quantity("1/750"), 5, "$0.0013333$"),
        (tk.Quantity("exp(-1250)"), 3, r"$1.35 \times 10^{-543}$"),
        (tk.Quantity("123456"), 3, r"$1.23 \times 10^{5}$"),
        (tk.Quantity("0.99996"), 4, "$1.000$"),
        (tk.Quantity("0"), 4, "$0$"),
        (2**0.5, 30, "$1.41421356237310$"),
        (0.25, 30, "$0.25$"),
        (np.float32(0.1), 30, "$0.1$"),
        (tk.Quantity("pi").evalf(5), 30, "$3.1416$"),
        (1000000, 2, "$1000000$"),
        (float("inf"), 2, r"$\infty$"),
        (tk.Quantity("a/2"), 2, r"$\frac{a}{2}$"),
    ],
)
def test_only_right_digits_are_printed(value, digits, latex):
    assert only_cell(value, digits=digits) == latex


def test_an_array_is_a_cell_only_if_it_has_no_dimension():
    assert tk.table([{"x": np.array(1.5)}]).to_csv() == "x\n1.5\n"
    with pytest.raises(tk.InputError, match="ndarray"):
        tk.table({"x": np.ones((2, 1), dtype=int)}).to_csv()


def test_exact_cells():
    assert only_cell(tk.Quantity("2/pi"), exact=True) == r"$\frac{2}{\pi}$"


@pytest.mark.parametrize(
    ("mean", "stderr", "shown"),
    [
        (0.04703, 0.00081, "0.0470(8)"),
        (0.04703, 0.00097, "0.047(1)"),
        (1.23456, 0.0123, "1.235(12)"),
        (1.3e-7, 4e-9, "1.30(4)e-7"),
        (123456, 700, "1.235(7)e5"),
        (-0.0001, 0.005, "0.000(5)"),
    ],
)
def test_estimates(mean, stderr, shown):
    assert str(estimate_numeral(mean, stderr)) == shown


def test_decimal_points_are_aligned():
    latex = tk.table({"x": [-1.5, 10.25, 3]}).to_latex()
    assert [line.strip(" \\") for line in latex.splitlines()[4:7]] == [
        r"$\phantom{0}{-}1.5$",
        r"$\phantom{-}10.25$",
        r"$\phantom{-0}3$",
    ]


def test_text_stays_text():
    t = tk.table([{"=name": text, "x": -1.5} for text in HOSTILE], caption="<i>5%</i>")
    rows = list(csv.reader(io.StringIO(t.to_csv(), newline="")))
    assert [row[1] for row in rows[1:]] == ["-1.5"] * len(HOSTILE)
    assert not any(row[0].startswith(tuple("=+-@")) or "; =" in row[0] for row in rows)
    assert "<b>" not in t.to_html() + t.to_markdown() and "<i>" not in t.to_html()
    assert all(line.replace(r"\|", "").count("|") == 3 for line in t.to_markdown().splitlines()[2:])
    assert r"\input" not in t.to_latex()
    assert [row["=name"] for row in json.loads(t.to_json())] == HOSTILE


def test_macros():
    rows = [{"f": "ReLU", "mu1": 0.5}, {"f": "hard tanh", "mu1": tk.Quantity("2/3")}]
    assert tk.table(rows, digits=3).to_macros().splitlines() == [
        r"\newcommand{\tkReLUMuOne}{\ensuremath{0.5}}",
        r"\newcommand{\tkHardTanhMuOne}{\ensuremath{0.667}}",
    ]
    with pytest.raises(tk.InputError, match="no macro name of its own"):
        tk.table([{"f": "a?", "x": 1}, {"f": "a!", "x": 2}]).to_macros()


def swept(**axes):
    points = grid(axes)
    total = {"total": sum(points.values()) / 3}
    return sweep_table(points, total, symbols={"total": r"\Sigma"}, right_digits=10)


def test_a_sweep_runs_its_last_name_fastest_and_prints_only_its_right_digits():
    t = swept(a=[1, 2], b=["1/2", 3])
    assert (list(t["a"]), list(t["b"])) == ([1, 1, 2, 2], [0.5, 3, 0.5, 3])
    assert t.to_csv(digits=30).splitlines()[2] == "1,3,1.333333333"
    assert len(repr(swept(a=range(1000))).splitlines()) < 30


def test_a_whole_number_past_float64_is_swept_as_infinity():
    assert list(grid({"a": [1, 10**400]})["a"]) == [1, np.inf]


def test_pandas():
    pytest.importorskip("pandas")
    frame = tk.table([{"f": "x", "value": tk.Quantity("1/4")}]).to_pandas()
    assert frame.to_dict("records") == [{"f": "x", "value": 0.25}]
    assert tk.table(frame)["value"] == [0.25]


def test_plots_leave_the_settings_alone():
    before = dict(matplotlib.rcParams)
    curves = swept(psi1=np.geomspace(0.1, 10, 20), eta=[1, 2]).plot()
    assert (len(curves.lines), curves.get_xlabel(), curves.get_xscale()) == (
        2,
        r"$\psi_{1}$",
        "log",
    )
    np.testing.assert_allclose(curves.lines[1].get_ydata(), (np.geomspace(0.1, 10, 20) + 2) / 3)
    heat = swept(a=range(10), b=range(9)).plot()
    assert heat.collections[0].get_array().reshape(9, 10)[2, 7] == 3
    assert dict(matplotlib.rcParams) == before
    plt.close("all")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "table.tex"
    old = tk.table({"x": 1}).to_latex(path)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(tk.InputError, match="No space"):
        tk.table({"x": 2}).to_latex(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == (old, [path])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tk.table([]), "no column"),
        (lambda: tk.table([1, 2]), "list of dicts"),
        (lambda: tk.table({"a": [1], "b": [1, 2]}), "differ in length"),
        (lambda: tk.table({"a": 1})["b"], "no column 'b'"),
        (lambda: tk.table({"a": 1}, label=r"x}\evil{"), "label"),
        (lambda: tk.table({"a": object()}).to_csv(), "In column 'a'"),
        (lambda: tk.table({"a": [1, 10**400], "b": [1, 2]}).plot(), "too large for float64"),
        (
            lambda: tk.Quantity("a*b").sweep(a=[1, 2], b=["-oo", "oo"]).plot(kind="heatmap"),
            "finite value of both",
        ),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(tk.InputError, match=cause):
        make()


@pytest.mark.filterwarnings("ignore:The caption holds")
def test_every_kind_of_table_compiles(tmp_path):
    verdict = tk.check(0.5, lambda rng: rng.random(1000), rng=0)
    formulas = ["erf(a)", "elu(a)", "max(a, 1)", "owens_t(a, 1/2)", "gamma(1/4)", "|a|*step(a)"]
    numbers = tk.table(
        {
            "name": ["small", "large", "negative", "checked"],
            "mu1": [tk.Quantity("exp(-50)"), 12345.678, -0.5, verdict],
            "lambda": [None, float("nan"), sympy.oo, True],
        },
        caption=tk.Latex(r"At $\lambda = 0$."),
        label="tab:numbers_1",
    )
    tables = [
        numbers,
        tk.table([{"a_b & c": text, "*": text} for text in HOSTILE], caption=HOSTILE[0]),
        tk.table({"formula": [tk.Quantity(f) for f in formulas]}, exact=True),
        tk.table({"mean": [tk.expect("tanh(a*z)^2"), sympy.Symbol(r"\evil{")]}),
        swept(psi1=[1, 2], eta=[0.5]),
    ]
    body = "\n\n".join(t.to_latex() for t in tables)
    log = compiled(
        tmp_path, rf"{body} It is \tkSmallMuOne, or \tkCheckedMuOne.", numbers.to_macros()
    )
    assert "Output written" in log


def test_prose_stays_on_the_page(tmp_path, capsys):
    prose = "The risk falls by 5% & then rises again, as the ridge is lowered. " * 3
    remarks = tk.table([{"psi1": 0.25, "before": prose, "after": prose}], digits=3)
    assert main(["errata", "--format", "latex"]) == 0
    assert "Overfull" not in compiled(tmp_path, f"{remarks.to_latex()}\n{capsys.readouterr().out}")


def test_text_that_fits_is_left_on_one_line():
    text = "a remark of some forty characters in all"
    assert only_cell(text) == text


def test_a_data_frame_keeps_its_index_and_its_float32_digits():
    import pandas as pd

    frame = pd.DataFrame({"f": ["a", "a", "b"], "d": [1, 2, 1], "r": np.float32([0.7, 0.5, 0.25])})
    assert tk.table(frame, digits=10).to_csv().splitlines()[:2] == ["f,d,r", "a,1,0.7"]
    assert tk.table(frame[frame.d == 1]).columns == ("f", "d", "r")
    assert list(tk.table(frame.groupby("d")["r"].max())["d"]) == [1, 2]
    assert tk.table(frame.groupby(["f", "d"]).agg(["min"])).columns == ("f", "d", "r min")
    pivot = tk.table(frame.pivot(index="f", columns="d", values="r"))
    assert pivot.columns == ("f", "1", "2") and list(pivot["f"]) == ["a", "b"]
    bins = tk.table(frame.groupby(pd.cut(frame.d, [0, 1, 2]), observed=True)[["r"]].max())
    assert list(bins["d"]) == ["(0, 1]", "(1, 2]"]
    with pytest.raises(tk.InputError, match="same name, 'r'"):
        tk.table(frame[["r", "r"]])


def test_too_many_rows_are_refused_before_they_are_listed():
    with pytest.raises(tk.InputError, match="limit of 10,000,000 rows"):
        tk.table({"a": range(10**12)})
