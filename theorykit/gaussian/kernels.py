"""Dual kernels: what an infinitely wide layer makes of the correlation of two inputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sympy

from theorykit.definitions.definition import Label
from theorykit.display.steps import function_as_read
from theorykit.errors import InputError
from theorykit.formulas.symbols import Z, symbol
from theorykit.gaussian.activation import activation
from theorykit.means.definition import GaussianMean
from theorykit.means.weak_derivative import weak_derivative
from theorykit.quantity.core import Quantity, with_reading

U, V, RHO = symbol("u"), symbol("v"), symbol("rho")


def dual_kernel(
    function: object, other: object = None, *, derivative: bool = False, positive: object = ()
) -> Quantity:
    """K(ρ) = E f(u) g(v) for standard normal u and v with correlation ρ, as a Quantity in rho.

    The functions are taken as they are, not centred or normalised (compare Daniely et al. 2016).
    ``subs(rho=…)`` is exact at ρ = ±1. ``to_numpy()`` is fast on arrays, stays accurate near ±1,
    and takes a cosine that rounding has pushed just past them.

    Parameters
    ----------
    function : str, SymPy expression or Activation
        f.
    other : optional
        g, which is f by default.
    derivative : bool
        Give E f′(u) g′(v) = K′(ρ), the factor in the neural tangent kernel.
    positive : list of str
        Parameters that are known to be positive.

    Examples
    --------
    >>> tk.dual_kernel("erf").expr
    2*asin(2*rho/3)/pi
    >>> tk.dual_kernel("relu", derivative=True).subs(rho="1/2").expr
    1/3
    >>> tk.dual_kernel("tanh").to_numpy()([0.3, 1.0]).round(10)
    array([0.11066839, 0.39429449])
    """
    pair = activation(function), activation(function if other is None else other)
    if clash := {"u", "v", "rho"}.intersection(pair[0].parameters + pair[1].parameters):
        raise InputError(f"A dual kernel uses the name {min(clash)} itself. Rename the parameter.")
    f, g = (weak_derivative(x.expr, Z) if derivative else x.expr for x in pair)
    kernel = _DualKernel(
        f.xreplace({Z: U}) * g.xreplace({Z: V}),
        (U, V),
        sympy.ImmutableMatrix([[1, RHO], [RHO, 1]]),
        Label("K'", r"K'(\rho)") if derivative else Label("K", r"K(\rho)"),
    )
    as_read = map(function_as_read, "f" if other is None else "fg", (x.expr for x in pair))
    return with_reading(Quantity(kernel.assuming_positive(positive)), *as_read)


@dataclass(frozen=True)
class _DualKernel(GaussianMean):
    def typical_range(self) -> tuple[float, float] | None:
        return (-1, 1) if self.parameters() == ("rho",) else None

    def array_function(self) -> Callable[..., Any]:
        from theorykit.gaussian.kernel_arrays import KernelArray, with_rounded_cosine

        if self.covariance[0, 1] != RHO:
            return super().array_function()
        if self.parameters() == ("rho",):
            return KernelArray(self)
        return with_rounded_cosine(super().array_function(), self.parameters().index("rho"))
