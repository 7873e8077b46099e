"""Every function that can be typed has a record, and what the records say is true."""

import dataclasses
import inspect

import mpmath
import numpy as np
import pytest
import sympy

import theorykit as tk
from theorykit.formulas.functions import RECORDS, UNKNOWN, Record, record_of
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.scaled_erf import erfcx
from theorykit.formulas.structure import singular_arguments
from theorykit.reading.catalogue import FUNCTIONS

x, y, z = sympy.symbols("x y z", real=True)
SPECIAL_ARGUMENTS = {
    "where": (x > 0, y, z),
    "prox": (x**2, x, sympy.S.One, y),
    "indicator": (x > 0,),
    "piecewise": ((y, x > 0),),
    "hyper": ((y,), (z,), x),
}
CLASSES = {name: getattr(sympy, name) for name in RECORDS if hasattr(sympy, name)}
UNARY = {n: f for n, f in CLASSES.items() if 1 in f.nargs and n not in ("Max", "Min")}
UNARY = {n: f for n, f in UNARY.items() if RECORDS[n].values and n != "factorial2"}
UNARY["erfcx"] = erfcx
POINTS = np.linspace(-3, 3, 24) + 0.013


def reference(name, points):
    """By SymPy's own evaluation; NaN where that is not real."""
    f = UNARY[name] if name != "erfcx" else lambda t: sympy.exp(t**2) * sympy.erfc(t)
    values = []
    for point in points:
        try:
            values.append(complex(f(sympy.Float(point, 30)).evalf(20)))
        except (ValueError, TypeError):
            values.append(np.nan)
    return np.where(np.imag(values) == 0, np.real(values), np.nan)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_of_the_catalogue_has_a_whole_record(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    needed = sum(p.default is p.empty and p.kind is not p.VAR_POSITIONAL for p in parameters)
    expr = FUNCTIONS[name](*SPECIAL_ARGUMENTS.get(name, (x, y, z)[:needed]))
    for call in expr.atoms(sympy.Function, sympy.Max, sympy.Min):
        if not isinstance(call, sympy.Piecewise):
            assert record_of(call) is not UNKNOWN
            assert record_of(call).values or hasattr(call, "compute")
            if name != "factorial2":  # It is meant for whole numbers, and is never integrated.
                assert isinstance(singular_arguments(call), tuple)


def test_a_record_cannot_leave_out_a_field():
    required = [f.name for f in dataclasses.fields(Record) if f.default is dataclasses.MISSING]
    assert {"values", "array", "singular", "switch", "monotone_on", "growth"} <= set(required)


def test_a_function_without_a_record_is_refused():
    with pytest.raises(tk.TheoryError, match="airyai"):
        tk.expect(sympy.airyai(z)).evalf()


@pytest.mark.parametrize("name", UNARY)
def test_what_a_record_says_is_true(name):
    record, values = RECORDS[name], reference(name, POINTS)
    real = ~np.isnan(values)
    with mpmath.workdps(15):
        found = NumpyForm(UNARY[name](x), ["x"])(POINTS)
    np.testing.assert_allclose(found[real], values[real], rtol=1e-11)
    if record.rewrite:
        rewritten = [float(record.rewrite(sympy.Float(t))) for t in POINTS[real]]
        np.testing.assert_allclose(rewritten, values[real], rtol=1e-11)
    if record.parity:
        sign = 1 if record.parity == "even" else -1
        np.testing.assert_allclose(reference(name, -POINTS), sign * values)
    if record.monotone_on:
        low, high = record.monotone_on
        steps = np.diff(values[(low < POINTS) & (high > POINTS)])
        assert (steps > 0).all() or (steps < 0).all()
    if record.inverse:
        back = [float(record.inverse.function(sympy.Float(v))) for v in values[real]]
        np.testing.assert_allclose(back, POINTS[real], rtol=1e-8)
        assert record.inverse.low < values[real].min() < values[real].max() < record.inverse.high
    if record.zeros:
        assert (UNARY[name](0) == 0) == (record.zeros == "at 0")
    if record.is_nonnegative:
        assert (values >= 0).all()
    if record.growth:
        far = np.array([-20.5, 20.5])
        size = {"bounded": 2, "log": 5, "linear": 22, "exp": np.exp(21), "gaussian": np.exp(425)}
        assert (abs(reference(name, far)) <= size[record.growth]).all()
