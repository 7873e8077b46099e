"""Proved bounds, by ball arithmetic. A floating-point number may guide a proof, never enter it."""
