"""How a TwoLayer shows itself: its numbers, its step and its estimator."""

from __future__ import annotations

from typing import TYPE_CHECKING

from theorykit.display.latex import latex
from theorykit.display.numbers import float_numeral
from theorykit.models.one_step.setting import SYMBOLS
from theorykit.montecarlo.simulators.network_training import DATA_USES

if TYPE_CHECKING:
    from theorykit.models.one_step.two_layer import TwoLayer

_SYMBOLS = {
    "d": "d",
    "n": "n",
    "width": "N",
    **{name: SYMBOLS[name] for name in ("eta", "ridge", "noise_std")},
    "steps": "t",
    "weight_decay": "w",
}


def as_text(net: TwoLayer) -> str:
    values = ", ".join(f"{name}={getattr(net, name):.12g}" for name in _SYMBOLS)
    return (
        f"TwoLayer(student={net.student.name!r}, teacher={net.teacher.name!r}, {values})\n"
        f"  student and teacher are centred; {DATA_USES[net.data]}\n"
        "  step: W <- (1 - weight_decay) W + eta sqrt(width) G\n"
        "  fit: (Phi'Phi + ridge n/width I)^-1 Phi'y, with Phi = student(XW)/sqrt(width)"
    )


def as_latex(net: TwoLayer) -> str:
    student, teacher = latex(net.student.expr), latex(net.teacher.expr)
    lines = [
        rf"\sigma(z) = {student}, \quad \sigma^*(z) = {teacher} \quad \text{{(both centred)}}",
        r", \quad ".join(
            f"{symbol} = {float_numeral(getattr(net, name), 12).latex()}"
            for name, symbol in _SYMBOLS.items()
        ),
        r"W \leftarrow (1 - w) W + \eta \sqrt{N} G, \quad \Phi = \sigma(X W)/\sqrt{N}, \quad "
        r"\hat a = (\Phi^\top \Phi + \tfrac{\lambda n}{N} I)^{-1} \Phi^\top y",
        rf"\text{{{DATA_USES[net.data]}}}",
    ]
    return r"$\displaystyle \begin{array}{l} " + r" \\ ".join(lines) + r" \end{array}$"
