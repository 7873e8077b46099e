"""One gradient step on a two-layer network (Ba et al. 2022)."""
