# %% [markdown]
# # A training curve under gradient flow
#
# Least squares on $n = \psi d$ samples with covariance $\Sigma$ is trained from 0 by gradient flow.
# With $H = X^\top X$, the weights at time $t$ are $g(H) X^\top y$ for $g(x) = (1 - e^{-tx})/x$. For
# random true weights, the test error is
# $\operatorname{tr}[e^{-2tH} \Sigma] + \sigma^2 \operatorname{tr}[g(H)^2 H \Sigma]$.

# %%
import matplotlib.pyplot as plt
import numpy as np

import theorykit as tk

PSI, NOISE, SPECTRUM = 1.5, 0.7, [2, 0.5]

covariance = tk.diagonal_matrix(1, SPECTRUM, name="Sigma")
X = tk.gaussian_matrix(PSI, 1) @ covariance**0.5
H = X.T @ X
miss = H.apply(f"exp(-2*t*x) + {NOISE}^2*(1 - exp(-t*x))^2/x")
test_error = tk.limit_trace(miss @ covariance, name="R")


# %% [markdown]
# The dots come from small steps of real gradient descent, at $d = 200$.


# %%
def trained(rng, times, d=200, step=0.01):
    scales = np.sqrt(np.repeat(SPECTRUM, d // 2))
    inputs, truth = rng.standard_normal((round(PSI * d), d)) * scales / d**0.5, rng.normal(size=d)
    labels = inputs @ truth + NOISE * rng.standard_normal(len(inputs))
    weights, errors = np.zeros(d), []
    for steps in np.diff(np.round(times / step), prepend=0):
        for _ in range(int(steps)):
            weights -= step * inputs.T @ (inputs @ weights - labels)
        errors.append(np.mean((scales * (weights - truth)) ** 2))
    return errors


times, rng = np.geomspace(0.02, 50, 12), np.random.default_rng(0)
runs = np.array([trained(rng, times) for _ in range(24)])
curve = np.geomspace(0.01, 100, 60)
ax = plt.subplots()[1]
ax.semilogx(curve, test_error.to_numpy()(curve), label="theory")
ax.errorbar(times, runs.mean(0), runs.std(0, ddof=1) / 24**0.5, fmt="o", label="gradient descent")
ax.set(xlabel="time $t$", ylabel="test error")
ax.legend(frameon=False)

# %% [markdown]
# The error is least at a finite time, so stopping early helps.

# %%
test_error.subs(t=1.5)
