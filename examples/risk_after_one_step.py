"""The risk before and after one gradient step: theory as curves, real networks as dots."""

import argparse

import numpy as np

import theorykit as tk


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", default="risk_after_one_step.png")
    parser.add_argument("--size", type=int, default=32, help="the input dimension d of the dots")
    arguments = parser.parse_args()

    model = tk.OneStep(
        student="tanh", teacher="tanh", psi1=1, psi2=2, eta=3, ridge=1e-2, noise_std=0.25
    )
    risks = "risk_before", "risk_after"
    table = model.sweep(
        *risks, psi1=np.linspace(0.25, 6, 24), simulate=12, size=arguments.size, rng=0
    )
    ax = table.plot()
    ax.set(xlabel=r"samples per dimension, $\psi_1 = n/d$", ylabel="risk", ylim=(0, None))
    ax.figure.savefig(arguments.output, dpi=130)


if __name__ == "__main__":
    main()
