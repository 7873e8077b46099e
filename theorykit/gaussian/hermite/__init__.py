"""Hermite series: exact where rules reach, and in one numerical pass elsewhere."""

from theorykit.gaussian.hermite.expansion import coefficient_approximations
from theorykit.gaussian.hermite.polynomials import K
from theorykit.gaussian.hermite.series import HermiteSeries, hermite

__all__ = ["HermiteSeries", "K", "coefficient_approximations", "hermite"]
