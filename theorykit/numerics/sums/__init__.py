"""Sums over whole numbers, with or without an end."""
