# %% [markdown]
# # A paper of your own: ridgeless regression
#
# Hastie, Montanari, Rosset and Tibshirani (2022) study least squares with $n = \psi d$ samples
# $x \sim N(0, \Sigma)$ and labels $y = \langle x, \beta \rangle + \sigma \varepsilon$. With
# $S = X^\top X/n$ and $G = (S + \lambda)^{-1}$, ridge regression has the bias
# $\lambda^2 \operatorname{tr}(G \Sigma G)$ and the variance
# $\sigma^2 \operatorname{tr}(G S G \Sigma)/\psi$, for a random unit $\beta$ and traces divided by
# $d$. The fit of minimum norm is the limit $\lambda \to 0$.

# %%
import numpy as np

import theorykit as tk


def excess_risk(rng, d, psi, spread, ridge, noise_std):
    """One real regression. Half of the eigenvalues of Σ are 1, and half are `spread`."""
    n, scales = round(psi * d), np.sqrt(np.resize([1, spread], d))
    X, beta = rng.standard_normal((n, d)) * scales, rng.standard_normal(d) / np.sqrt(d)
    y = X @ beta + noise_std * rng.standard_normal(n)
    rows, targets = np.vstack([X, np.sqrt(n * ridge) * np.eye(d)]), np.append(y, np.zeros(d))
    return np.sum((scales * (np.linalg.lstsq(rows, targets, rcond=None)[0] - beta)) ** 2)


class Ridgeless(tk.Model):
    """Ridge regression on inputs whose covariance has two levels."""

    psi = tk.Parameter(r"\psi", "samples per dimension", domain=(0, "oo"))
    spread = tk.Parameter("s", "the second eigenvalue", domain=(0, "oo"), default=4)
    ridge = tk.Parameter(r"\lambda", "the penalty", domain=(0, "oo"), closed="left", default=0)
    noise_std = tk.Parameter(r"\sigma", "label noise", domain=(0, "oo"), closed="left", default=1)

    @tk.result("R", rests_on="Hastie et al. (2022)", trial=excess_risk, sizes=[24, 48, 96])
    def risk(self):
        root = tk.diagonal_matrix(1, [1, self.spread**0.5])
        X = tk.gaussian_matrix(self.psi, 1) @ root
        S = X.T @ X / self.psi
        G = (S + self.ridge).inv()
        bias = self.ridge**2 * tk.limit_trace(G @ root @ root @ G)
        return bias + self.noise_std**2 / self.psi * tk.limit_trace(G @ S @ G @ root @ root)


model = Ridgeless(psi="1/2")
print(model.risk.evalf(30), model.risk.argmin("ridge").evalf(10))

# %% [markdown]
# The risk peaks where there are as many samples as dimensions: double descent.

# %%
psi = np.array([*range(2, 22), *range(27, 73, 3)]) / 24
ax = model.sweep("risk", psi=psi).plot()
model.sweep("risk", psi=psi[::4], simulate=30, rng=0).plot(ax)
ax.set_yscale("log")

# %%
print(model.sweep("risk", psi=[0.5, 2], ridge=[0, 0.1]).to_latex())
verdicts = [model.subs(psi=x).risk.check(rng=0) for x in (0.5, 2)]
assert all(verdicts), verdicts
model.risk
