"""Assertions for regression tests.

Installing theorykit also gives pytest the fixture `theory_regression`. pytest loads this package
on every start, so it imports the rest of theorykit only when an assertion is made.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from theorykit.montecarlo.verdict import Verdict
    from theorykit.quantity.core import Quantity

__all__ = ["assert_agrees", "assert_digits"]


def assert_digits(actual: object, expected: object, *, digits: int = 15) -> None:
    """Assert that two values differ by less than one unit of significant digit number `digits`.

    So `expected` may be rounded or cut off after that digit. An expected 0 must be met exactly.

    Parameters
    ----------
    actual, expected : Quantity, number or str
        Or lists or dicts of them, of the same shape.
    digits : int
        The significant digits to compare.

    Examples
    --------
    >>> from theorykit.testing import assert_digits
    >>> assert_digits(tk.expect("abs(z)"), "0.79788456080286535587989", digits=23)
    """
    __tracebackhide__ = True
    from theorykit.testing import comparison

    got, wanted = (comparison.decimals(value, digits) for value in (actual, expected))
    if differences := comparison.differences(wanted, got, digits, ("expected", "actual"), "1"):
        raise AssertionError(f"The values differ within {digits} digits.\n{differences}")


def assert_agrees(quantity: Quantity | Verdict, **options: Any) -> Verdict:
    """Assert that a simulation agrees with the quantity. An inconclusive one fails too.

    Parameters
    ----------
    quantity : Quantity or Verdict
        What to check, or the verdict of a check already made.
    **options
        Those of `Quantity.check`. Here `rng` is 0 unless given, so that a test repeats.

    Examples
    --------
    >>> from theorykit.testing import assert_agrees
    >>> assert_agrees(tk.expect("abs(z)")).status
    'agrees'
    """
    __tracebackhide__ = True
    from theorykit.errors import InputError
    from theorykit.montecarlo.verdict import Verdict
    from theorykit.quantity.core import Quantity

    if isinstance(quantity, Quantity):
        quantity = quantity.check(**{"rng": 0, **options})
    elif not isinstance(quantity, Verdict) or options:
        raise InputError("assert_agrees takes a Quantity and its options, or a Verdict alone.")
    if not quantity:
        raise AssertionError(str(quantity))
    return quantity
