"""Distributions of one number or of a few, and means over them."""
