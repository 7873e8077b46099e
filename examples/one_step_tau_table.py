"""The table of τ* in Ba et al. (2022), for centred activations and for those of unit variance.

The paper says that it centres its activations. Its values are near those for unit variance.
"""

import argparse
from pathlib import Path

import theorykit as tk

# The student, the teacher, and τ* and κ* as the paper prints them.
PRINTED = (
    ("erf", "erf", "0", "sqrt(3)"),
    ("tanh", "tanh", "3e-4", "1.6"),
    ("softplus", "softplus", "0.03", "0.96"),
    ("relu", "softplus", "0.09", "0.94"),
)


def row(student, teacher, printed_tau, printed_kappa):
    cells = {"student": student, "teacher": teacher, "paper": f"{printed_tau}, {printed_kappa}"}
    for name, standardize in (("centred", False), ("unit variance", True)):
        best = tk.tau_star(student, teacher, standardize=standardize)
        cells |= {f"tau ({name})": best.tau, f"kappa ({name})": best.kappa}
    return cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="where to write the table as LaTeX")
    parser.add_argument("--digits", type=int, default=4, help="default: 4")
    options = parser.parse_args()
    table = tk.table([row(*printed) for printed in PRINTED], digits=options.digits)
    print(table)
    if options.output:
        options.output.write_text(table.to_latex(), encoding="utf-8")
