# %% [markdown]
# # When a spike separates from a spectrum with two bands
#
# Add a spike $\theta vv^\top$, with a random unit vector $v$, to $M = W/2 + D$. Here $W$ is a
# Wigner matrix and $D$ is diagonal with entries $\pm 1$. A weak spike changes nothing. Beyond
# a threshold one eigenvalue separates from the rest, and its eigenvector starts to point along $v$.
# This is the BBP transition (Baik, Ben Arous and Péché 2005; Benaych-Georges and Nadakuditi 2011).

# %%
import matplotlib.pyplot as plt
import numpy as np

import theorykit as tk

bulk = tk.limit_spectrum(tk.wigner_matrix(1) / 2 + tk.diagonal_matrix(1, [-1, 1]))
spike = bulk.spiked("theta")
print(bulk)
print(bulk.edge(-1).evalf(30), spike.threshold.evalf(30))

# %% [markdown]
# The curves are the theory. Each dot is one matrix of side 600.

# %%
rng, d = np.random.default_rng(0), 600
strengths, sampled = np.linspace(0.1, 2, 11), []
for theta in strengths:
    noise, v = rng.standard_normal((d, d)), rng.standard_normal(d)
    v /= np.linalg.norm(v)
    matrix = (noise + noise.T) / np.sqrt(8 * d) + np.diag(np.resize([-1.0, 1.0], d))
    values, vectors = np.linalg.eigh(matrix + theta * np.outer(v, v))
    sampled.append([values[-1], (v @ vectors[:, -1]) ** 2])

figure, axes = plt.subplots(1, 3, figsize=(11, 3.2), layout="constrained")
bulk.plot(axes[0], size=d).set_ylim(0, 0.65)
thetas = np.linspace(0, 2, 201)
curves = {"top eigenvalue": spike.location, "squared overlap": spike.overlap}
for ax, (label, curve), dots in zip(axes[1:], curves.items(), np.transpose(sampled), strict=True):
    ax.plot(thetas, curve.to_numpy()(thetas))
    ax.plot(strengths, dots, "o", color="C0")
    ax.axvline(float(spike.threshold), color="gray", linestyle=":")
    ax.set(xlabel=r"strength $\theta$", ylabel=label)

# %%
verdict = spike.overlap.subs(theta=2).check(rng=0)
assert verdict, verdict
verdict
