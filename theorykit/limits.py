"""Sizes past which an input is refused at once. Each is far above real use."""

from __future__ import annotations

import numbers

from theorykit.errors import InputError

FORMULA_LENGTH = 10_000
FORMULA_NESTING = 40
# The size of a part of `where`, once the parts in it are written out.
WRITTEN_OUT = 20_000
EXPONENT = 10_000
NUMBER_DIGITS = 4_000
DIGITS = 2_000
HERMITE_DEGREE = 1_000
HERMITE_COEFFICIENTS = 3_000
SWEEP_POINTS = 10_000_000
SLOW_SWEEP_POINTS = 10_000
MOMENT = 1_000
BREAKPOINTS = 2_000
SPIKED_DIMENSION = 10**30
SPIKED_CASES = 30
RBF_EIGENVALUES = 50_000
KERNEL_DEGREES_PAST_A_GAP = 30
SYMBOLIC_VECTOR = 10_000
PLOTTED_MATRIX = 5_000
UNKNOWNS = 12
SCAN_POINTS = 20_000
BRANCH_STEPS = 2_000
BRANCHES = 100
ITERATIONS = 100_000
DISTRIBUTION_VALUES = 1_000
MATRIX_FACTORS = 500
PENCIL_SIZE = 64
PENCIL_UNKNOWNS = 150
PENCIL_PRODUCTS = 4_000
JOBS = 4_096
KEPT_TRIALS = 1_000_000
VERIFIED_POINTS = 10_000
NETWORK_NUMBER = 1e30
GRADIENT_STEPS = 100_000
# In evaluations of an integrand.
PROOF_WORK = 1_500_000


def whole_number(value: object, name: str, *, least: int = 0, most: int | None = None) -> int:
    """Return `value` as an int, or raise InputError if it is no whole number in the range."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    number = int(value)
    if number < least:
        raise InputError(f"{name} must be at least {least:,}, not {number:,}.")
    if most is not None and number > most:
        raise InputError(f"{name} is past the limit of {most:,}. Ask for less.")
    return number


def checked_digits(digits: object) -> int:
    """Validate a number of significant digits."""
    return whole_number(digits, "digits", least=1, most=DIGITS)
