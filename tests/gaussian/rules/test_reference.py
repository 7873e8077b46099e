"""The reference cases that have a closed form, through `tk.expect`."""

import pickle
from fractions import Fraction

import pytest
import sympy

import theorykit as tk
from tests.gaussian.rules.support import general_value
from tests.support import assert_close, reference

CASES = [
    case
    for case in reference("gaussian")
    if case["closed_form"] or case.get("special_form") or case["family"] == "owens_t"
]
TRAPS = [case for case in reference("known_traps") if case["value"] != "diverges"]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])


def symbolic(case, **options):
    return tk.expect(case["expr"], rho=case["rho"] and "rho", **options)


def point_of(case):
    return case["params"] | ({"rho": case["rho"]} if case["rho"] else {})


@each_case
def test_with_numbers(case):
    quantity = tk.expect(case["expr"], rho=case["rho"]).subs(case["params"])
    assert quantity.is_closed_form
    assert_close(quantity.evalf(50), case["value"], 50)


@each_case
def test_with_names(case):
    quantity = symbolic(case)
    assert quantity.is_closed_form
    assert_close(general_value(quantity, point_of(case), 50), case["value"], 50)


@each_case
def test_is_about_as_short_as_the_printed_form(case):
    printed = case["closed_form"] or case.get("special_form")
    found = symbolic(case, positive=sorted(set(case["params"]) & set("stac"))).expr
    assert sympy.count_ops(found) <= (
        sympy.count_ops(tk.Quantity(printed).expr) + 6 if printed else 35
    )


@each_case
def test_steps_latex_pickling_and_arrays(case):
    quantity = symbolic(case)
    assert quantity.steps[-1].right == quantity.expr
    assert quantity.steps.latex().count("&=") >= len(quantity.steps)
    assert pickle.loads(pickle.dumps(quantity)).expr == quantity.expr
    floats = {name: float(Fraction(value)) for name, value in point_of(case).items()}
    # Where the formula's terms cancel, as near rho = -1, float64 leaves an absolute error.
    assert quantity.to_numpy()(**floats) == pytest.approx(float(case["value"]), rel=1e-9, abs=1e-14)


@pytest.mark.parametrize("case", TRAPS, ids=lambda case: case["expr"])
def test_known_traps(case):
    quantity = tk.expect(case["expr"], rho=case["rho"])
    assert quantity.is_closed_form
    assert_close(quantity.evalf(30), case["value"], 30)
