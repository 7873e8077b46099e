"""A place where a paper's printed formula differs from what is true."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Evidence:
    """One case, as printed, as corrected, and by an independent route (`method`).

    `supports_correction` says whether that route sides with the correction and against the print.
    """

    case: str
    printed: str
    corrected: str
    independent: str
    method: str
    supports_correction: bool


@dataclass(frozen=True)
class Erratum:
    """`printed` and `corrected` are plain-text formulas; `evidence` is computed when called.

    `remark` says what follows for the paper's conclusions, whether the scanned text that was read
    may be at fault, and whether the correction is only derived, not proved.
    """

    key: str
    place: str
    printed: str
    corrected: str
    remark: str
    evidence: Callable[[], Evidence] | None
