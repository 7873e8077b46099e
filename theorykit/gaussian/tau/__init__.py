"""τ(κ), the error left after a large step, and its infimum (Ba et al. 2022, D.16)."""
