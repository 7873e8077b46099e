"""Figure 5 of Ba et al. (2022): both layers trained on the same data.

Dots are real networks that use one sample twice, with their standard errors. Lines are the theory
for two separate samples: OneStep in (a), and TwoLayer.risk in (b). They draw together as n/d grows.
"""

import _panels as panels
import matplotlib.pyplot as plt
import numpy as np

SMALL_STEP = {"student": "tanh", "teacher": "softplus", "ridge": 1e-4, "noise_std": 0.25}
LARGE_STEP = {"student": "tanh", "teacher": "tanh", "ridge": 1e-3, "noise_std": 0.1}
ETAS = (0, 2, 6)
PSI1 = (0.5, 1, 2, 3, 4, 8, 16)


def measure_small_steps(d, **run):
    def risk(eta, psi1):
        return panels.network(SMALL_STEP, d, psi1, eta=eta, data="reused").simulate(**run)

    return {eta: [risk(eta, psi1) for psi1 in PSI1] for eta in ETAS}


def draw_small_steps(ax, risks):
    fine = np.geomspace(PSI1[0], PSI1[-1], 300)
    for color, (eta, simulated) in zip(panels.shades(3), risks.items(), strict=True):
        panels.dots(ax, PSI1, simulated, color)
        theory = panels.small_step_risk(SMALL_STEP, eta, fine)
        ax.plot(fine, theory, color=color, label=rf"$\eta = {eta}$")
    panels.draw_lower_bound(ax, SMALL_STEP)
    panels.label_risk_against_psi1(ax, PSI1)


def draw(d, small_steps, large_steps):
    figure, (a, b) = plt.subplots(1, 2, figsize=(9, 3.7), layout="constrained")
    draw_small_steps(a, small_steps)
    panels.draw_large_steps(b, LARGE_STEP, d, PSI1, large_steps)
    a.set_title(rf"(a) $\eta = \Theta(1)$: tanh/SoftPlus, $d = {d}$", fontsize="medium")
    b.set_title(rf"(b) $\eta = N^\alpha$: tanh/tanh, $d = {d}$", fontsize="medium")
    return figure


if __name__ == "__main__":
    options = panels.options(__doc__, "one_step_figure_5.png")
    d, trials = (1024, 50) if options.paper else (64, 20)
    d = options.size or d
    run = {"trials": options.trials or trials, "rng": 0, "n_jobs": options.jobs}
    small_steps = measure_small_steps(d, **run)
    large_steps = panels.measure_large_steps(LARGE_STEP, d, PSI1, "reused", **run)
    draw(d, small_steps, large_steps).savefig(options.output, dpi=110)
