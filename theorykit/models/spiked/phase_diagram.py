"""Figure 1 of Ba et al. (2023): the samples that each method needs, against the spike's size."""

from __future__ import annotations

from typing import TYPE_CHECKING

from theorykit.display import plotting
from theorykit.models.spiked.setting import SpikedSetting, to_float

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw(setting: SpikedSetting, ax: Axes | None) -> Axes:
    ax, link = plotting.axes(ax), setting.link
    methods = [("network", "k", link.exponent), ("kernel", "p", link.degree)]
    for index, (name, letter, power) in enumerate(methods):
        if power.is_finite:
            color, height = plotting.color(index), int(power)
            label = rf"{name}: $n = d_\mathrm{{eff}}^{{{letter}}}$, ${letter} = {power}$"
            ax.plot([0, 1], [height, 0], "--" if index else "-", color=color, label=label)
            ax.fill([1 - 1 / height, 1, 1], [1, 1, 0], color=color, alpha=0.2, linewidth=0)
            ax.plot(1 - 1 / height, 1, "o", color=color, clip_on=False)
            ax.annotate(
                rf"$1 - 1/{letter}$",
                (1 - 1 / height, 1),
                xytext=(3, 6 + 12 * index * (power == link.exponent)),
                textcoords="offset points",
                color=color,
            )
    ax.axhline(1, color="gray", linewidth=1, label=r"$n \propto d$")
    if (beta := setting.beta).is_number:
        ax.axvline(
            to_float(beta),
            color="black",
            linestyle=":",
            label=rf"$\beta = {to_float(beta):.3g}$",
        )
    ax.set(xlim=(0, 1), xlabel=r"spike exponent $\beta$", ylabel=r"$\log n \,/\, \log d$")
    ax.set_ylim(0, max(ax.get_ylim()[1], 1.8))
    ax.legend(frameon=False)
    return ax
