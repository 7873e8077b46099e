"""Ridge regression on n samples, for features with a given spectrum."""
