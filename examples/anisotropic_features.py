"""The risk of random-features ridge regression on anisotropic inputs, derived and then simulated.

Inputs are x ~ N(0, Σ) with tr Σ = d, and labels are ⟨x, β⟩ plus noise, with β ~ N(0, I/d). The
features are tanh(Wᵀx)/√N. The prediction on new inputs is a matrix times the labels, so the risk is
a trace. The simulation fits real tanh features, and knows none of this.
"""

import argparse
import functools

import matplotlib.pyplot as plt
import numpy as np

import theorykit as tk

PSI1, RIDGE, NOISE = 2, 0.01, 0.5
SPECTRA = {"isotropic": [1], "a quarter of the directions strong": [3.4, 0.2, 0.2, 0.2]}


def predicted_risk(spectrum):
    """A Quantity in psi2 = N/d."""
    root = tk.diagonal_matrix(1, spectrum, name="Sigma") ** 0.5
    X, new = tk.gaussian_matrix(PSI1, 1) @ root, tk.gaussian_matrix(1, 1) @ root
    W = tk.gaussian_matrix(1, "psi2")
    train, test = (tk.random_features("tanh", inputs, W) for inputs in (X, new))
    predict = test @ (train.T @ train + f"{RIDGE} * psi2").inv() @ train.T
    miss = predict @ X - new
    return tk.limit_trace(miss @ miss.T + NOISE**2 * predict @ predict.T)


def sampled_risk(spectrum, psi2, rng, d):
    """The test error of one trained model."""
    scales = np.sqrt(np.repeat(spectrum, d // len(spectrum)))
    n, width = PSI1 * d, round(psi2 * d)
    weights, teacher = rng.standard_normal((d, width)), rng.standard_normal(d)
    inputs = rng.standard_normal((3 * n, d)) * scales / np.sqrt(d)
    features, targets = np.tanh(inputs @ weights) / np.sqrt(width), inputs @ teacher
    train, labels = features[:n], targets[:n] + NOISE * rng.standard_normal(n)
    fit = train.T @ np.linalg.solve(train @ train.T + RIDGE * np.eye(n), labels)
    return np.mean((features[n:] @ fit - targets[n:]) ** 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", default="anisotropic_features.png")
    arguments = parser.parse_args()

    ax = plt.subplots(figsize=(4.8, 3.4), layout="constrained")[1]
    widths = np.geomspace(0.2, 10, 120)
    for name, spectrum in SPECTRA.items():
        risk = predicted_risk(spectrum)
        (curve,) = ax.semilogx(widths, risk.to_numpy()(widths), label=name)
        for psi2 in (0.5, 1, 2, 4):
            trial = functools.partial(sampled_risk, spectrum, psi2)
            verdict = tk.check(risk.subs(psi2=psi2), trial, sizes=[16, 32, 64], rng=0)
            print(f"{name}, psi2 = {psi2}: {verdict}")
            if verdict.status == "disagrees":
                raise SystemExit(1)
            ax.errorbar(psi2, verdict.estimate, verdict.stderr, fmt="o", color=curve.get_color())
    ax.set(xlabel=r"$\psi_2 = N/d$", ylabel="risk", ylim=(0, None))
    ax.legend(frameon=False, loc="lower center", fontsize="small")
    ax.figure.savefig(arguments.output, dpi=150)


if __name__ == "__main__":
    main()
