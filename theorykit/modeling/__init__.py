"""One way to write a paper as a model: declared parameters, and results that are methods."""
