"""Gaussian calculus: expectations, activations, Hermite series, kernels and exponents."""
