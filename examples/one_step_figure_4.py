"""Figure 4 of Ba et al. (2022): many small steps (a, b), and one large step (c).

Dots are real networks, with their standard errors. In (a) the dashed lines are plain Gaussian
equivalence, as in the paper, and the solid ones TwoLayer.predict, which also conditions on the
spike of W. The curves of (c) are the formula TwoLayer.risk. As in the paper, (c) has twice the d.
"""

import _panels as panels
import matplotlib.pyplot as plt

import theorykit as tk

# With unit variance, as in the paper's table of τ*, the nonlinear part is learnt from about
# step 30, as the paper reports. A ReLU that is only centred takes three times as many steps.
RELU = tk.activation("relu").standardized()
MANY_STEPS = {"student": RELU, "teacher": RELU, "ridge": 1e-4}
LARGE_STEP = {"student": "softplus", "teacher": "softplus", "ridge": 1e-3, "noise_std": 0.1}
STEPS = (1, 2, 4, 8, 16, 23, 32, 45, 64)
SAMPLES_PER_DIMENSION = (4, 8, 16, 64)  # n = 2^11, 2^12, 2^13 and 2^15 at d = 512.
PSI1 = (1, 2, 3, 4, 8, 16)


def measure_many_steps(d, **run):
    measures = "risk", "prediction", "gaussian_prediction", "linear", "nonlinear"
    nets = [
        panels.network(MANY_STEPS, d, psi1, eta=0.1, steps=STEPS[-1])
        for psi1 in SAMPLES_PER_DIMENSION
    ]
    return {net.n: net.history(*measures, at=STEPS, **run) for net in nets}


def draw_risks(ax, histories):
    for color, (n, history) in zip(panels.shades(4)[::-1], histories.items(), strict=True):
        panels.dots(ax, STEPS, history["risk"], color)
        ax.plot(STEPS, panels.means(history["prediction"]), color=color, label=f"n = {n}")
        ax.plot(STEPS, panels.means(history["gaussian_prediction"]), "--", color=color)
    ax.plot([], [], "k--", label="Gaussian equivalence")
    panels.label_x(ax, "steps", STEPS)
    panels.label_risk(ax)
    ax.legend(frameon=False, fontsize="small")


def draw_alignments(ax, histories):
    for part, colors, norm in (("linear", "Reds_r", RELU.mu1), ("nonlinear", "Blues_r", RELU.mu2)):
        shades = panels.shades(5, colors)[:4]
        for color, history in zip(shades[::-1], histories.values(), strict=True):
            panels.dots(ax, STEPS, history[part], color, linestyle="-")
        ax.axhline(float(norm), color=shades[0], linestyle=":", label=f"{part} part of the teacher")
    panels.label_x(ax, "steps", STEPS)
    ax.set(ylabel="alignment (darker: larger n)")
    ax.legend(frameon=False, fontsize="small", loc=(0.02, 0.36))


def draw(d, histories, large_steps):
    figure, (a, b, c) = plt.subplots(1, 3, figsize=(12, 3.7), layout="constrained")
    draw_risks(a, histories)
    draw_alignments(b, histories)
    panels.draw_large_steps(c, LARGE_STEP, 2 * d, PSI1, large_steps)
    a.set_title(rf"(a) risk over many steps: ReLU, $\eta = 0.1$, $d = {d}$", fontsize="medium")
    b.set_title("(b) alignment with the teacher: the same networks", fontsize="medium")
    c.set_title(f"(c) risk after one step: SoftPlus, $d = {2 * d}$", fontsize="medium")
    return figure


if __name__ == "__main__":
    options = panels.options(__doc__, "one_step_figure_4.png")
    d, trials = (512, 50) if options.paper else (48, 20)
    d = options.size or d
    run = {"trials": options.trials or trials, "rng": 0, "n_jobs": options.jobs}
    histories = measure_many_steps(d, **run)
    large_steps = panels.measure_large_steps(LARGE_STEP, 2 * d, PSI1, "split", **run)
    draw(d, histories, large_steps).savefig(options.output, dpi=110)
