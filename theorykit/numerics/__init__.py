"""Precision, quadrature, root finding and continuation."""
