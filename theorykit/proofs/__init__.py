"""Proved bounds, by ball arithmetic. Floats serve only as guesses, which are then verified."""
