"""What the papers' figures share: their options, their dots, and the risk at large steps."""

import argparse
import warnings

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter
from scipy.interpolate import CubicSpline

import theorykit as tk

POWERS = (0, 1 / 4, 3 / 8, 1 / 2)  # η = N**power.
PSI2 = 2


def options(description, output):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--output", default=output, help=f"default: {output}")
    parser.add_argument("--paper", action="store_true", help="use the paper's sizes")
    parser.add_argument("--size", type=int, help="the dimension d")
    parser.add_argument("--trials", type=int, help="networks for each point (default: 20)")
    parser.add_argument("--jobs", type=int, default=1, help="worker processes, -1 for all")
    return parser.parse_args()


def shades(count, name="viridis"):
    return plt.get_cmap(name)(np.linspace(0.05, 0.85, count))


def means(estimates):
    return [estimate.mean for estimate in estimates]


def dots(ax, x, estimates, color, **style):
    errors = [estimate.stderr for estimate in estimates]
    ax.errorbar(x, means(estimates), errors, fmt="o", markersize=3, capsize=2, color=color, **style)


def network(setting, d, psi1, **training):
    return tk.TwoLayer(**setting, d=d, n=round(psi1 * d), width=PSI2 * d, **training)


def small_step_risk(setting, eta, psi1):
    """The limit of the risk as d grows with η fixed, for each ψ1."""
    model = tk.OneStep(**setting, psi1=1, psi2=PSI2, eta=eta)
    return np.array(model.sweep("risk_after", psi1=psi1)["risk_after"], dtype=float)


def draw_lower_bound(ax, setting):
    floor = float(tk.activation(setting["teacher"]).mu2) ** 2
    ax.axhline(floor, color="grey", linestyle="--", label="kernel bound")


def measure_large_steps(setting, d, psi1, data, **run):
    """For each power, the simulated risk at each ψ1."""

    def risk(power, ratio):
        return network(setting, d, ratio, eta=(PSI2 * d) ** power, data=data).simulate(**run)

    return {power: [risk(power, ratio) for ratio in psi1] for power in POWERS}


def draw_large_steps(ax, setting, d, psi1, risks):
    """The simulated risks as dots, and `TwoLayer.risk` as curves."""
    # The curves need most points near the peak at ψ1 = ψ2.
    ratios = np.r_[np.geomspace(psi1[0], psi1[-1], 12), PSI2 * np.geomspace(0.8, 1.25, 5)]
    n, fine = np.unique(np.round(ratios * d)), np.geomspace(psi1[0], psi1[-1], 200)
    for color, (power, simulated) in zip(shades(4), risks.items(), strict=True):
        dots(ax, psi1, simulated, color)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The dots show how far off the formula is.
            curve = network(setting, d, 1, eta=(PSI2 * d) ** power).sweep("risk", n=n)["risk"]
        smooth = CubicSpline(np.log(n / d), np.log(curve))
        ax.plot(fine, np.exp(smooth(np.log(fine))), color=color, label=rf"$\eta = N^{{{power:g}}}$")
    ax.plot(fine, small_step_risk(setting, 1, fine), "k:", label=r"limit at $\eta = 1$")
    draw_lower_bound(ax, setting)
    label_risk_against_psi1(ax, psi1)


def label_risk_against_psi1(ax, psi1):
    label_x(ax, r"$\psi_1 = n/d$", psi1)
    label_risk(ax)
    ax.legend(frameon=False, fontsize="small", loc="upper right")


def label_x(ax, label, ticks):
    ax.set(xlabel=label, xscale="log")
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_xticks([], minor=True)


def label_risk(ax):
    ax.set(ylabel="risk", yscale="log")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())
