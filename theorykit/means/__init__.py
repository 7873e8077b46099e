"""Gaussian means of SymPy expressions: by rules where they apply, and else by quadrature."""
