"""Closed forms of Gaussian expectations, by rules that compose."""

from theorykit.gaussian.rules.strategy import closed_form

__all__ = ["closed_form"]
