# %% [markdown]
# # The spectrum of a deep kernel
#
# Inputs pass through layers of random weights and an activation. The Gram matrix of a layer's
# outputs is its conjugate kernel (Fan and Wang 2020). Each layer spreads the eigenvalues further.
# The curves are limits, and the histograms come from one real network.

# %%
import matplotlib.pyplot as plt

import theorykit as tk

activation = tk.activation("relu").standardized()
layer = tk.gaussian_matrix("1/2", 1)
for depth, ax in enumerate(plt.subplots(1, 3, figsize=(10, 3), layout="constrained")[1], start=1):
    layer = tk.random_features(activation, layer, tk.gaussian_matrix(1, 1))
    spectrum = tk.limit_spectrum(layer @ layer.T)
    spectrum.plot(ax, size=800).set_title(f"layer {depth}")

# %%
spectrum
