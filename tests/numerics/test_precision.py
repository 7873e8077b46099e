import pytest
import sympy

import theorykit as tk
from theorykit.numerics.precision import Approximation, to_digits


def limited(value, error):
    return lambda ctx: Approximation(ctx.mpf(value), ctx.mpf(error))


def test_a_limited_method_gives_the_digits_that_its_error_cannot_change():
    assert to_digits(limited("0.123456789012", 1e-13), 10, extra_bits=64) == sympy.Float(
        "0.1234567890", 10
    )
    with pytest.raises(tk.ConvergenceError):
        to_digits(limited("0.12345678905", 1e-13), 10, extra_bits=64)


def test_an_infinite_value_has_no_digits():
    with pytest.raises(tk.ConvergenceError):
        to_digits(limited("inf", 0), 10, extra_bits=64)
