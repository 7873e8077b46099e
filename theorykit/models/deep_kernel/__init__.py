"""The kernels of infinitely wide deep networks."""
