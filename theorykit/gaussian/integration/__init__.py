"""Gaussian expectations by quadrature: whether they exist, and their digits."""

from theorykit.gaussian.integration.arrays import ArrayForm
from theorykit.gaussian.integration.digits import integrate, integrate_at
from theorykit.gaussian.integration.finiteness import has_finite_mean, require_finite
from theorykit.gaussian.integration.single import breakpoints

__all__ = [
    "ArrayForm",
    "breakpoints",
    "has_finite_mean",
    "integrate",
    "integrate_at",
    "require_finite",
]
