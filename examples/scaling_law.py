# %% [markdown]
# # A neural scaling law
#
# A wide network acts as a linear model on fixed features. If their variances fall like $k^{-a}$ and
# the target's energies like $k^{-b}$, the test error falls like a power of the number of samples.
# Its exponent is $b - 1$, until that reaches $2a$ and the features become the limit.

# %%
import numpy as np

import theorykit as tk

model = tk.SpectralRidge(eigenvalues="k^(-3/2)", signal="k^(-b)", n=100)
ax = model.sweep("risk", b=[1.5, 2, 3], n=np.geomspace(3, 3000, 40)).plot()
model.sweep("risk", b=[1.5, 2, 3], n=[5, 15, 50, 150], simulate=10, rng=0).plot(ax)
ax.set(xscale="log", yscale="log")

# %% [markdown]
# With noisy labels and no ridge, the error stops falling. The best ridge restores a power law.

# %%
noisy = model.subs(b=2, noise_std=0.5)
print(noisy.risk.evalf(6), noisy.subs(ridge=noisy.optimal_ridge.evalf(6)).risk.evalf(6))
model.exponent  # noqa: B018  Jupyter shows it as mathematics.
