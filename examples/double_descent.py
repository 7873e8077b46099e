# %% [markdown]
# # Double descent of ReLU random features
#
# A model with $N = \psi_2 d$ random ReLU features is fitted by ridge regression to $n = 2d$ noisy
# labels of a random linear function (Mei and Montanari 2022). Its prediction on new inputs is a
# matrix times the labels, so the bias, which is the error with clean labels, and the variance that
# the noise adds are both traces.

# %%
import matplotlib.pyplot as plt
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
# The curves are the theory. The dots come from real ReLU features at $d = 60$. Both parts of the
# risk peak where there are as many features as samples.

# %%
model = RandomFeatures(psi2=1)
curves = model.sweep(psi2=np.geomspace(0.2, 10, 120))
dots = model.sweep(psi2=[0.25, 0.5, 1, 2, 3, 6], simulate=4, size=60, rng=0)
ax = plt.subplots()[1]
for name in ("bias", "variance", "risk"):
    (line,) = ax.loglog(curves["psi2"], curves[name], label=name)
    ax.plot(dots["psi2"], [x.mean for x in dots[f"{name}_simulated"]], "o", color=line.get_color())
ax.set(xlabel=r"$\psi_2 = N/d$", ylabel="test error")
ax.legend(frameon=False)

# %%
model.risk
