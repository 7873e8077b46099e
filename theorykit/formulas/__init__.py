"""Reading text, the catalogue of functions, and numerical forms of an expression."""
