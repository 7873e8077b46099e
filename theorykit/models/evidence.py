"""Whether an independent value sides with an erratum's correction."""

from __future__ import annotations

from theorykit.models.erratum import Evidence

# The independent value must be this many times nearer to the correction than to the print.
_NEARER = 5


def weighed(case: str, printed: float, corrected: float, found: float, method: str) -> Evidence:
    """The evidence of one number, which `method` has `found`."""
    supports = _NEARER * abs(found - corrected) < abs(found - printed)
    shown = [f"{value:.4g}" for value in (printed, corrected, found)]
    return Evidence(case, shown[0], shown[1], shown[2], method, bool(supports))
