"""Self-consistent equations: their roots, the choice of a branch, and the spectra they define."""
