"""The formulas as the paper writes them equal the fast path that the models take."""

import pytest

import theorykit as tk
from tests.support import assert_close

SHARED = {"teacher": "relu", "psi1": 3, "ridge": "1/10", "noise_std": "1/2"}
MODELS = [
    (tk.OneStep, {"student": "erf", "psi2": 2, "eta": 4}),
    (tk.OneStep, {"student": "relu", "psi2": 5, "eta": "1/2"}),
    (tk.LinearRidge, {}),
    (tk.TangentKernel, {"student": "z + erf(z)"}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "values"), MODELS)
def test_every_result(kind, values):
    as_written = type("AsWritten", (kind,), {"_quantity": tk.Model._quantity})(**SHARED, **values)
    fast = kind(**SHARED, **values)
    for name in fast._results:
        assert_close(as_written._result(name).evalf(25), fast._result(name).evalf(30), 25)
