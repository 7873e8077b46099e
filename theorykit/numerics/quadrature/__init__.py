"""Integrals over the real line, with what makes them hard read from the expression."""
