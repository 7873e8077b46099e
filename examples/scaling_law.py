# %% [markdown]
# # A neural scaling law
#
# A wide network acts as a linear model on fixed features. Let feature $k$ have the variance
# $k^{-a}$, and carry the part $k^{-b}$ of the target's variance. The test error then falls like a
# power of the number of samples. Its exponent is the smaller of $b - 1$ and $2a$.

# %%
import matplotlib.pyplot as plt
import numpy as np

import theorykit as tk

model = tk.SpectralRidge(eigenvalues="k^(-3/2)", signal="k^(-b)", n=100)
ax = plt.subplots()[1]
for b in (1.5, 2, 3):
    curve = model.subs(b=b).sweep("risk", n=np.geomspace(3, 3000, 40))
    dots = model.subs(b=b).sweep("risk", n=[5, 15, 50, 150], simulate=10, rng=0)
    label = f"b = {b}, exponent {model.subs(b=b).exponent.expr}"
    (line,) = ax.loglog(curve["n"], curve["risk"], label=label)
    ax.plot(dots["n"], [x.mean for x in dots["risk_simulated"]], "o", color=line.get_color())
ax.set(xlabel="samples $n$", ylabel="test error")
ax.legend(frameon=False)

# %% [markdown]
# With noisy labels and no ridge, the error stops falling. The best ridge lowers it.

# %%
noisy = model.subs(b=2, noise_std=0.5)
print(noisy.risk.evalf(6), noisy.subs(ridge=noisy.optimal_ridge.evalf(6)).risk.evalf(6))
model.exponent
