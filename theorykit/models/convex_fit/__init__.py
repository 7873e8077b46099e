"""Convex fits in the proportional limit (Thrampoulidis et al. 2018; Loureiro et al. 2021)."""
