"""Figures 2 and 3 of Ba et al. (2023): simulated risks over β and d, with the thresholds in red.

As in the paper, n = 5d, the RBF kernel has the ridge 0.01, and the network takes a step η = √N.
Its text gives no bandwidth, width, ridge for the network, or range of d. Here they are 1/(2d), d,
0.01/n, and with --paper, 16 to 1,024.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm

import theorykit as tk

LINKS = {2: ("h2", "h3"), 3: ("h1 + h3", "h2 + h3")}
METHODS = {
    "RBF kernel": (tk.Spiked.simulate_rbf, "kernel_threshold"),
    "network": (tk.Spiked.simulate_network, "network_threshold"),
}
BETAS = np.arange(1, 24, 2) / 24  # The cells end at the multiples of 1/12, and so at 1/2 and 2/3.


def risks(link, simulate, sizes, **options):
    """One row for each d, and one column for each β."""
    models = [tk.Spiked(link, beta=beta, psi=5) for beta in BETAS]
    return np.array([[simulate(model, d, **options).mean for model in models] for d in sizes])


def draw(ax, sizes, risk, threshold):
    mesh = ax.pcolormesh(BETAS, np.log2(sizes), risk, norm=LogNorm(0.01, 2), cmap="viridis")
    ax.axvline(float(threshold), color="red", linewidth=2.5, clip_on=False, zorder=3)
    ax.set_yticks(np.log2(sizes), labels=sizes)
    ax.set_xticks([0, 1 / 3, 1 / 2, 2 / 3, 1], labels=["0", "1/3", "1/2", "2/3", "1"])
    ax.set_xlabel(r"spike exponent $\beta$")
    return mesh


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", type=int, choices=list(LINKS), default=3)
    parser.add_argument("--output", default="spiked_heat_maps.png")
    parser.add_argument("--paper", action="store_true", help="50 runs, to d = 1,024; takes hours")
    parser.add_argument("--largest", type=int, help="the largest d (default: 64)")
    parser.add_argument("--trials", type=int, help="runs for each cell (default: 3)")
    parser.add_argument("--jobs", type=int, default=1, help="worker processes, -1 for all")
    arguments = parser.parse_args()
    largest = arguments.largest or (1024 if arguments.paper else 64)
    trials = arguments.trials or (50 if arguments.paper else 3)
    sizes = [16 * 2**doublings for doublings in range(max((largest // 16).bit_length(), 2))]

    figure, axes = plt.subplots(1, 4, figsize=(11, 3), sharey=True, layout="constrained")
    panels = [(link, name) for link in LINKS[arguments.figure] for name in METHODS]
    rng = np.random.default_rng(0)
    for ax, (link, name) in zip(axes, panels, strict=True):
        simulate, threshold = METHODS[name]
        risk = risks(link, simulate, sizes, trials=trials, rng=rng, n_jobs=arguments.jobs)
        mesh = draw(ax, sizes, risk, getattr(tk.Spiked(link), threshold))
        ax.set_title(f"{name}, {link}")
    axes[0].set_ylabel("dimension $d$")
    figure.colorbar(mesh, ax=axes, label=f"risk, mean of {trials} runs", extend="both", pad=0.01)
    figure.savefig(arguments.output, dpi=110)


if __name__ == "__main__":
    main()
