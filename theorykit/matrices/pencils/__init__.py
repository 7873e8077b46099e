"""From a matrix expression to its linear pencil, and from there to self-consistent equations."""
