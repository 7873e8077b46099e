"""The risk after one step of size η = N^a falls in steps as a grows.

Degree k of the teacher is learnt from a = (k − 1)/(2k) on (Moniri et al. 2023). The steps are sharp
only at sizes that no simulation can reach, but the cost of TwoLayer.risk does not depend on d.
"""

import argparse

import _panels as panels
import matplotlib.pyplot as plt
import numpy as np

import theorykit as tk

# The student has every Hermite degree, and the teacher has equal parts of the first three.
SETTING = {"student": "relu(z - 1/2)", "teacher": "(h1 + h2 + h3)/sqrt(3)", "ridge": 0.01}
PSI1, PSI2 = 32, 8
POWERS_OF_TEN = (4, 8, 13)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", default="one_step_staircase.png")
    parser.add_argument("--points", type=int, default=21, help="on each curve")
    arguments = parser.parse_args()

    a = np.linspace(0, 0.5, arguments.points)
    figure, ax = plt.subplots(figsize=(6, 3.7), layout="constrained")
    for color, power in zip(panels.shades(3)[::-1], POWERS_OF_TEN, strict=True):
        d = 10**power
        net = tk.TwoLayer(**SETTING, d=d, n=PSI1 * d, width=PSI2 * d, eta=1)
        risks = net.sweep("risk", eta=float(net.width) ** a)["risk"]
        ax.plot(a, risks, color=color, label=f"$d = 10^{{{power}}}$")
    ax.set_xticks([0, 1 / 4, 1 / 3, 1 / 2], labels=["0", "1/4", "1/3", "1/2"])
    ax.set(xlabel=r"$a$, for the step size $\eta = N^a$", ylabel="risk", ylim=(0, None))
    ax.grid(axis="x", linestyle=":")
    ax.legend(frameon=False)
    figure.savefig(arguments.output, dpi=110)


if __name__ == "__main__":
    main()
