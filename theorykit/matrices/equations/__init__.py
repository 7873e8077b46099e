"""Self-consistent equations: reading them, choosing a branch, and their roots as nodes."""
