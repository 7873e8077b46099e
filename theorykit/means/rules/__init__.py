"""Closed forms of Gaussian expectations, by rules that compose."""

from theorykit.means.rules.infinity import limit_at_infinity
from theorykit.means.rules.parameters import derivative, is_continuous_at
from theorykit.means.rules.polar import equally_finite
from theorykit.means.rules.strategy import closed_form

__all__ = ["closed_form", "derivative", "equally_finite", "is_continuous_at", "limit_at_infinity"]
