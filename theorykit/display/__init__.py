"""Numbers as text and LaTeX, and drawing primitives."""
