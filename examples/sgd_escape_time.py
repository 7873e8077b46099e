# %% [markdown]
# # How long online SGD takes to escape from a random start
#
# A neuron $h_k(w \cdot x)$ learns the labels $y = h_k(w^* \cdot x)$, whose information exponent is
# $k$. Each step takes a fresh $x \sim N(0, I_d)$, moves $w$ along the sphere by $\delta/d$ times
# the gradient of $y\, h_k(w \cdot x)$, and normalises it. With $t$ = steps$/d$, the overlap
# $m = w \cdot w^*$ follows a differential equation as $d$ grows. A random start has
# $m_0 \approx 1/\sqrt d$. The time to escape from it stays bounded for $k = 1$, grows like
# $\log(1/m_0)$ for $k = 2$, and like $1/m_0$ for $k = 3$.
# Ben Arous, Gheissari and Jagannath (2021) prove these rates.

# %%
import math

import matplotlib.pyplot as plt
import numpy as np

import theorykit as tk

STEP, GOAL, D, RUNS = 0.02, 0.5, 256, 8


def flow(k):
    """The first term is the mean gradient. The second is what normalising takes back."""
    link = tk.activation(f"h{k}")
    return tk.ode(
        {"m": "delta*E[f(u)*p(g)*(u - m*g), g, v] - delta^2*m*E[f(u)^2*p(g)^2, g, v]/2"},
        where={"u": "m*g + sqrt(1 - m^2)*v", "f(x)": link, "p(x)": link.derivative()},
        start={"m": "m0"},
        delta=STEP,
    )


def escape_times(k, starts, rng):
    """Real SGD from each of these overlaps, with w* along the first axis."""
    f = np.polynomial.HermiteE.basis(k) / math.sqrt(math.factorial(k))
    slope = f.deriv()
    w, times = np.zeros((len(starts), D)), np.full(len(starts), np.nan)
    w[:, 0], w[:, 1] = starts, np.sqrt(1 - starts**2)
    running, steps = np.arange(len(starts)), 0
    while len(running):
        x, steps = rng.standard_normal(w.shape), steps + 1
        field = np.sum(w * x, axis=1, keepdims=True)
        w += STEP / D * f(x[:, :1]) * slope(field) * (x - field * w)
        w /= np.linalg.norm(w, axis=1, keepdims=True)
        if (done := w[:, 0] >= GOAL).any():
            times[running[done]] = steps / D
            running, w = running[~done], w[~done]
    return times


# %%
rng, starts, ax = np.random.default_rng(0), np.array([0.15, 0.2, 0.3, 0.4]), plt.gca()
for k in (1, 2, 3):
    time = flow(k).hitting_time(f"m = {GOAL}")
    grid = np.geomspace(0.05, 0.45, 16)
    (line,) = ax.semilogy(grid, time.to_numpy()(grid), label=f"$k = {k}$")
    runs = escape_times(k, np.repeat(starts, RUNS), rng).reshape(-1, RUNS)
    means, errors = runs.mean(axis=1), runs.std(axis=1, ddof=1) / np.sqrt(RUNS)
    ax.errorbar(starts, means, errors, fmt="o", color=line.get_color())
    assert (abs(means - time.to_numpy()(starts)) < 5 * errors).all(), means
ax.set(xlabel="first overlap $m_0$", ylabel="steps to reach $m = 1/2$, over $d$")
ax.legend(frameon=False)

# %%
time.subs(m0="1/10")  # Jupyter shows it as mathematics.
