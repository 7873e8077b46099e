"""Gaussian expectations by quadrature: whether they exist, and their digits."""

from theorykit.means.integration.arrays import ArrayForm
from theorykit.means.integration.digits import integrate, integrate_at
from theorykit.means.integration.finiteness import has_finite_mean, require_finite
from theorykit.means.integration.single import breakpoints

__all__ = [
    "ArrayForm",
    "breakpoints",
    "has_finite_mean",
    "integrate",
    "integrate_at",
    "require_finite",
]
