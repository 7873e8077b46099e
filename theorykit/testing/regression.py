"""Comparing values with the baseline of one test."""

from __future__ import annotations

from pathlib import Path

from theorykit import limits
from theorykit.errors import InputError
from theorykit.testing import baseline, comparison, locations

# Half a unit in the last digit, plus a little for a float that lies almost on a tie.
_HALF_A_UNIT = "0.501"


class Regression:
    """What the fixture `theory_regression` gives a test."""

    def __init__(
        self, test_file: Path, test_name: str, *, update: bool, used: set[str] | None = None
    ) -> None:
        self._test_file, self._test_name, self._update = test_file, test_name, update
        self._used = set() if used is None else used
        self._names: list[str | None] = []

    def check(self, values: object, *, digits: int = 15, name: str | None = None) -> None:
        """Compare `values` with the test's baseline, or write it under ``--theory-update``.

        Parameters
        ----------
        values : dict
            Quantities and numbers by name. Lists, arrays, dicts and Tables may be nested in it.
        digits : int
            The significant digits to store and compare.
        name : str, optional
            Tells apart several checks in one test, which are otherwise numbered in order.
        """
        __tracebackhide__ = True
        digits = limits.checked_digits(digits)
        new = baseline.Baseline(digits, comparison.decimals(values, digits))
        comparison.require_precision(values, digits)
        path = locations.location(self._test_file, self._test_name + self._suffix(name))
        self._used.add(str(path))
        old = baseline.read(path) if path.exists() else None
        problem = _problem(path, old, new)
        if self._update and (old is None or problem or old.digits != digits):
            baseline.write(path, new)
        elif problem:
            raise AssertionError(problem)

    def _suffix(self, name: str | None) -> str:
        if name is not None and name in self._names:
            raise InputError(f"This test already has a check named {name!r}. Choose another name.")
        self._names.append(name)
        if name is not None:
            return f".{name}" if not str(name).isdigit() else f".name_{name}"
        count = self._names.count(None)
        return "" if count == 1 else f".{count}"


def _problem(path: Path, old: baseline.Baseline | None, new: baseline.Baseline) -> str:
    if old is None:
        return f"There is no baseline {path}.\nCreate it with: pytest --theory-update"
    digits = min(old.digits, new.digits)
    report = comparison.differences(old.values, new.values, digits, ("old", "new"), _HALF_A_UNIT)
    if report:
        return (
            f"The values differ from the baseline {path}.\n{report}\n"
            "If the new values are right, accept them with: pytest --theory-update"
        )
    if old.digits < new.digits:
        return (
            f"The baseline {path} holds {old.digits} digits, which agree, but the test asks for "
            f"{new.digits}.\nExtend it with: pytest --theory-update"
        )
    return ""
