"""Gaussian expectations by quadrature: whether they exist, and their digits."""

from theorykit.gaussian.integration.arrays import array_form
from theorykit.gaussian.integration.digits import integrate
from theorykit.gaussian.integration.finiteness import has_finite_mean, require_finite
from theorykit.gaussian.integration.single import breakpoints

__all__ = ["array_form", "breakpoints", "has_finite_mean", "integrate", "require_finite"]
