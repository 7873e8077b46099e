# %% [markdown]
# # Double descent of ReLU random features
#
# A model with $N = \psi_2 d$ random ReLU features is fitted by ridge regression to $n = 2d$ noisy
# labels of a random linear function (Mei and Montanari 2022). Its prediction on new inputs is a
# matrix times the labels, so the bias, which is the error with clean labels, and the variance that
# the noise adds are both traces.

# %%
import numpy as np

import theorykit as tk


class RandomFeatures(tk.Model):
    """Ridge regression on ReLU random features."""

    psi2 = tk.Parameter(r"\psi_2", "features per dimension", domain=(0, "oo"))
    ridge = tk.Parameter(r"\lambda", "the penalty", domain=(0, "oo"), default=1e-3)
    noise_std = tk.Parameter(r"\sigma", "label noise", domain=(0, "oo"), default=0.7)

    X, new = tk.gaussian_matrix(2, 1), tk.gaussian_matrix(1, 1)

    def prediction(self):
        W = tk.gaussian_matrix(1, self.psi2)
        train, test = (tk.random_features("relu", inputs, W) for inputs in (self.X, self.new))
        return test @ (train.T @ train + self.ridge).inv() @ train.T

    @tk.result("B")
    def bias(self):
        miss = self.prediction() @ self.X - self.new
        return tk.limit_trace(miss @ miss.T, name="B")

    @tk.result("V")
    def variance(self):
        P = self.prediction()
        return tk.limit_trace(self.noise_std**2 * P @ P.T, name="V")

    @tk.result("R")
    def risk(self):
        return self.bias + self.variance


# %% [markdown]
# The curves are the theory. The dots come from real ReLU features at $d = 80$. Both parts of the
# risk peak where there are as many features as samples.

# %%
model = RandomFeatures(psi2=1)
ax = model.sweep(psi2=np.geomspace(0.2, 10, 120)).plot()
model.sweep(psi2=[0.25, 0.5, 1, 1.5, 2, 2.75, 4, 8], simulate=6, size=80, rng=0).plot(ax)
ax.set(xscale="log", yscale="log")

# %%
assert model.risk.check(rng=0)
model.risk  # noqa: B018  Jupyter shows it as mathematics.
