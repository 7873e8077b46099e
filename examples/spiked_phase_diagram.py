"""Figure 1 of Ba et al. (2023): the spike at which kernels and networks learn from n ∝ d samples.

A kernel needs about d_eff^p samples and the network d_eff^k, where d_eff = d^(1 − β). Each learns
in the shaded range of β, where that falls below d.
"""

import argparse

import theorykit as tk


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--link", default="h2 + h4", help="default: 'h2 + h4'")
    parser.add_argument("--output", default="spiked_phase_diagram.png")
    parser.add_argument("--paper", action="store_true", help="save at the resolution of print")
    arguments = parser.parse_args()

    model = tk.Spiked(arguments.link)
    print(model.kernel_threshold, model.network_threshold, sep="\n")
    ax = model.plot()
    ax.set_title(f"link {arguments.link}")
    ax.figure.savefig(arguments.output, dpi=400 if arguments.paper else 130)


if __name__ == "__main__":
    main()
