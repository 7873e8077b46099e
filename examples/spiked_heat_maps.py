"""Figures 2 and 3 of Ba et al. (2023): simulated risks over β and d, with the thresholds in red.

The upper row has the paper's four panels. The lower row shows the same risks with error bars.

As in the paper, n = 5d, the RBF kernel has the ridge 0.01, and the network takes a step η = √N.
Its text gives no bandwidth, width, ridge for the network, or range of d. Here they are 1/(2d), d,
0.01/n, and with --paper, 16 to 1,024.
"""

import argparse

import _panels as panels
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import LogNorm

import theorykit as tk

LINKS = {2: ("h2", "h3"), 3: ("h1 + h3", "h2 + h3")}
METHODS = {
    "KRR": (tk.Spiked.simulate_rbf, "kernel_threshold"),
    "NN": (tk.Spiked.simulate_network, "network_threshold"),
}
BETAS = np.arange(1, 24, 2) / 24  # The cells end at the multiples of 1/12, and so at 1/2 and 2/3.


def measure(links, sizes, **run):
    """For each link and method, a row of estimates for each d, with a column for each β."""
    found = {}
    for link in links:
        models = [tk.Spiked(link, beta=beta, psi=5) for beta in BETAS]
        for name, (simulate, _) in METHODS.items():
            found[link, name] = [[simulate(model, d, **run) for model in models] for d in sizes]
    return found


def draw(sizes, risks, trials):
    options = {"figsize": (11, 5.4), "sharex": True, "sharey": "row", "layout": "constrained"}
    figure, (maps, curves) = plt.subplots(2, 4, **options)
    for letter, above, below, (link, name) in zip("abcd", maps, curves, risks, strict=True):
        rows = risks[link, name]
        means = [panels.means(row) for row in rows]
        mesh = above.pcolormesh(BETAS, np.log2(sizes), means, norm=LogNorm(0.01, 2))
        above.set_yticks(np.log2(sizes), labels=sizes)
        above.set_title(f"({letter}) {name}, {link}")
        for color, d, row in zip(panels.shades(len(sizes), "copper_r"), sizes, rows, strict=True):
            panels.dots(below, BETAS, row, color, linestyle="-", linewidth=1, label=f"d = {d}")
        below.set(xlabel=r"spike exponent $\beta$", yscale="log")
        below.set_xticks([0, 1 / 3, 1 / 2, 2 / 3, 1], labels=["0", "1/3", "1/2", "2/3", "1"])
        threshold = float(getattr(tk.Spiked(link), METHODS[name][1]))
        for ax in (above, below):
            ax.axvline(threshold, color="red", linewidth=2, clip_on=False, zorder=3)
    maps[0].set_ylabel("dimension $d$")
    curves[0].set_ylabel("risk ± standard error")
    curves[0].legend(frameon=False, fontsize="small", loc="lower left")
    figure.colorbar(mesh, ax=maps, label=f"risk, mean of {trials} runs", extend="both", pad=0.01)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", type=int, choices=list(LINKS), default=3)
    parser.add_argument("--output", default="spiked_heat_maps.png")
    parser.add_argument("--paper", action="store_true", help="50 runs, to d = 1,024; takes hours")
    parser.add_argument("--largest", type=int, help="the largest d (default: 64)")
    parser.add_argument("--trials", type=int, help="runs for each cell (default: 20)")
    parser.add_argument("--jobs", type=int, default=1, help="worker processes, -1 for all")
    arguments = parser.parse_args()
    largest = arguments.largest or (1024 if arguments.paper else 64)
    trials = arguments.trials or (50 if arguments.paper else 20)
    sizes = [16 * 2**doublings for doublings in range(max((largest // 16).bit_length(), 2))]
    run = {"trials": trials, "rng": np.random.default_rng(0), "n_jobs": arguments.jobs}
    risks = measure(LINKS[arguments.figure], sizes, **run)
    draw(sizes, risks, trials).savefig(arguments.output, dpi=110)


if __name__ == "__main__":
    main()
