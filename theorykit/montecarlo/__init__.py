"""The validator: it runs trials, extrapolates in d, and judges a claim."""
