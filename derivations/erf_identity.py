# %% [markdown]
# # The erf identity, and κ* = √3
#
# For $\xi \sim N(0, 1)$ we derive $\mathbb{E}\,\mathrm{erf}(a\xi + b) =
# \mathrm{erf}(b/\sqrt{1 + 2a^2})$, and from it that an erf student fits an erf teacher exactly
# after one large step (Ba et al. 2022, D.16).

# %%
import sympy as sp

import theorykit as tk

a, b, x, xi, kappa = sp.symbols("a b x xi kappa", real=True)
density = sp.exp(-(xi**2) / 2) / sp.sqrt(2 * sp.pi)

# %% [markdown]
# Call the mean $F(b)$. The integrand of $F'(b)$ is a Gaussian in $\xi$. Complete the square.

# %%
integrand = sp.erf(a * xi + b).diff(b) * density
precision = 1 + 2 * a**2
centre = -2 * a * b / precision
bump = sp.sqrt(precision / (2 * sp.pi)) * sp.exp(-precision * (xi - centre) ** 2 / 2)
slope = sp.powsimp(integrand / bump).replace(sp.exp, lambda exponent: sp.exp(sp.cancel(exponent)))
assert not slope.has(xi)
slope

# %% [markdown]
# The bump is a probability density, so this factor is $F'(b)$. Since erf is odd, $F(0) = 0$.

# %%
smoothed = sp.erf(b / sp.sqrt(precision))
assert sp.simplify(smoothed.diff(b) - slope) == 0
assert smoothed.subs(b, 0) == 0
assert sp.simplify(tk.expect("erf(a*z + b)").expr - smoothed) == 0
smoothed

# %% [markdown]
# A neuron that has moved by $\kappa$ computes $\mathbb{E}_\xi\,\mathrm{erf}(\kappa x + \xi)$ on
# average. It can equal the teacher only if their slopes at 0 agree, and then it does.

# %%
neuron = smoothed.subs({a: 1, b: kappa * x})
(best,) = sp.solve((neuron - sp.erf(x)).diff(x).subs(x, 0), kappa)
assert neuron.subs(kappa, best) == sp.erf(x)
assert best == tk.tau_star("erf", "erf").kappa.expr == sp.sqrt(3)
best

# %% [markdown]
# Elsewhere $\tau(\kappa)$ is a sum of three arcsines, which a simulation confirms.


# %%
def overlap(p, q):
    """E erf(px) erf(qx), from Williams (1997)."""
    return 2 / sp.pi * sp.asin(2 * p * q / sp.sqrt((1 + 2 * p**2) * (1 + 2 * q**2)))


scale = kappa / sp.sqrt(3)
by_hand = overlap(1, 1) - 2 * overlap(1, scale) + overlap(scale, scale)
tau = tk.tau("erf", "erf")
assert tk.verify(tau, by_hand, over={"kappa": (-5, 5)})
assert tau.subs(kappa=1).check(rng=0)
tau

# %%
tk.tau_star("erf", "erf").plot()
