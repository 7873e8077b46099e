"""What a table shows to a reader, as opposed to a program."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pytest

import theorykit as tk

SQUARE = tk.Quantity("a^2")


class Noisy(tk.Model):
    noise_std = tk.Parameter(r"\sigma", "noise", domain=(0, "oo"))

    @tk.result("R")
    def excess_risk(self):
        return self.noise_std**2


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (np.arange(-0.3, 0.15, 0.1), "-0.3 -0.2 -0.1 0.0 0.1"),
        (np.linspace(-0.1, 0.2, 4), "-0.1 0.0 0.1 0.2"),
        (np.linspace(1e-12, 1, 3), "1e-12 5e-1 1e0"),
        ([0.5, 1, 2.25, np.inf], "0.50 1.00 2.25 inf"),
        ([1e-4, 0.01, 1, 100], "0.0001 0.01 1 100"),
        ([64, 1024, 65536], "64 1024 65536"),
        (np.logspace(-1, 0, 4), "0.1000000000 0.2154434690 0.4641588834 1.000000000"),
        ([1, 1 + 1e-11], "1.00000000000 1.00000000001"),
    ],
)
def test_a_column_of_parameters_has_one_number_of_digits(values, shown):
    rows = repr(SQUARE.sweep(a=values)).splitlines()[1:]
    assert [row.split()[0] for row in rows] == shown.split()


def test_programs_get_the_parameters_as_they_were():
    values = np.arange(-0.3, 0.15, 0.1)
    table = SQUARE.sweep(a=values)
    assert table["a"].tolist() == values.tolist()
    assert json.loads(table.to_json())[3]["a"] == f"{values[3]:.10g}"
    assert r"\tkAOneValue" in SQUARE.sweep(a=[0.5, 1]).to_macros()


def test_a_result_without_a_trial_shows_the_reason():
    table = Noisy(noise_std=1).check(rng=0)
    for shown in (repr(table), table._repr_html_()):
        assert "nan" not in shown
        assert "excess_risk: This formula was given without a trial" in shown
    assert r"$R$ & $1.00000$ & inconclusive \\" in table.to_latex()
    assert table["result"] == ["excess_risk"]


@pytest.mark.parametrize(("columns", "kind"), [(3, "table"), (4, "table*")])
def test_a_table_wider_than_a_column_spans_both(columns, kind):
    # pdflatex sets these 172 pt and 230 pt wide. A column of a two-column article is 229.5 pt.
    cells = {f"c{i}": [tk.Quantity("-pi"), tk.Quantity("10*pi")] for i in range(columns)}
    assert tk.table(cells, caption="c").to_latex().startswith(rf"\begin{{{kind}}}")


def test_a_dollar_in_a_plain_caption_is_pointed_out(recwarn):
    tk.table({"a": 1}, caption=tk.Latex("$x$")).to_latex()
    assert not recwarn
    with pytest.warns(UserWarning, match="tk.Latex") as caught:
        assert r"\$x\$" in tk.table({"a": 1}).to_latex(caption="$x$")
    assert caught[0].filename == __file__


@pytest.mark.parametrize(("points", "marker"), [(5, "o"), (50, "None")])
def test_only_a_coarse_sweep_has_markers(points, marker):
    ax = SQUARE.sweep(a=np.linspace(0, 1, points)).plot()
    assert ax.lines[0].get_marker() == marker
    plt.close(ax.figure)


def test_a_result_s_sweep_is_headed_by_its_model_s_symbols():
    assert r"$\sigma$ & $R$ \\" in Noisy(noise_std=1).excess_risk.sweep(noise_std=[1, 2]).to_latex()
