"""Quadrature that finds an integrand's kinks, poles and narrow peaks from its formula."""
