"""Simulators of the real objects: samples, matrices and trained networks."""
