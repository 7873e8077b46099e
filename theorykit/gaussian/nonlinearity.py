"""An Activation as the simulators take it: plain functions of arrays, with none of its moments."""

from __future__ import annotations

import sympy

from theorykit.caching import cached
from theorykit.formulas.numpy_form import NumpyForm
from theorykit.formulas.symbols import Z
from theorykit.gaussian.activation import Activation
from theorykit.means import integration
from theorykit.numerics.evaluate import missing_values
from theorykit.simulators.nonlinearity import Nonlinearity


@cached(64)
def nonlinearity(activation: Activation) -> Nonlinearity:
    """The same object for equal activations, so that its tables are built once."""
    if activation.parameters:
        raise missing_values(activation.parameters)
    function, slope = (NumpyForm(f.expr, ("z",)) for f in (activation, activation.derivative()))
    integration.require_finite(activation.expr**2, (Z,), sympy.ImmutableMatrix([1]))
    kinks = tuple(map(float, integration.breakpoints(activation.expr, Z)))
    return Nonlinearity(function, slope, kinks)
