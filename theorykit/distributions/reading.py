"""From whatever a user gives as a distribution to a Distribution."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.distributions import families, validity
from theorykit.distributions.components import FEW_VALUES, Atoms, Component, Density, Measured, U
from theorykit.distributions.law import Distribution, ProbabilityLaw, function_of
from theorykit.distributions.shares import exact_point, weighted, with_shares
from theorykit.errors import InputError
from theorykit.formulas.symbols import names_in
from theorykit.numerics.evaluate import sign_of
from theorykit.reading.numbers import exact

MEASURED_VALUES = 1_000_000
_MOST_COLUMNS = 8


def distribution(
    source: object = None,
    *,
    density: object = None,
    support: object = None,
    variable: object = None,
) -> ProbabilityLaw:
    """A distribution, for a spectrum, a prior or a noise. Its names are parameters.

    Parameters
    ----------
    source : mapping, list, array, str or another distribution
        A mapping gives each value its share. A key may also be any distribution, which makes a
        mixture. A list or an array holds equally likely values. A value may be a tuple of numbers
        that are drawn together. A name such as "normal" or "laplace", a frozen law of SciPy and a
        limiting spectrum also serve.
    density : str, optional
        In place of `source`, a formula that is in proportion to the density.
    support : pair, optional
        The interval of the density, whose ends may be "oo" and "-oo". The default is the line.
    variable : str, optional
        The variable of the density. The default is its only name, or else t, x or z.

    Examples
    --------
    >>> tk.distribution({1: "1/4", 4: "3/4"}).expect("t^2").expr
    49/4
    >>> tk.distribution({0: "1 - r", "normal": "r"}).expect("t^4").expr
    3*r
    >>> tk.distribution(density="t^(-3)", support=(1, "oo")).apply("1/t").expect("t").expr
    2/3
    """
    if (source is None) == (density is None):
        raise InputError("Give either values with their shares, or density= and support=.")
    if density is None:
        if support is not None or variable is not None:
            raise InputError("support and variable belong to density=. Leave them out.")
        return as_distribution(source, "the distribution")
    low, high = _interval(("-oo", "oo") if support is None else support)
    weight, (t,) = function_of(density, variable, 1, names_in(sympy.Tuple(low, high)))
    component = Density.of(U, weight.xreplace({t: U}), low, high)
    return Distribution(validity.checked(sympy.Tuple((component, 1))))


def _interval(support: Any) -> tuple[sympy.Expr, sympy.Expr]:
    if not isinstance(support, tuple | list | np.ndarray) or len(support) != 2:
        raise InputError(f"support must be a pair (low, high), such as (0, 'oo'), not {support!r}.")
    low, high = (exact(end, "An end of the support") for end in support)
    gap = high - low
    if (
        gap is sympy.nan
        or gap.is_extended_nonpositive
        or (gap.is_number and gap.is_finite and sign_of(gap) <= 0)
    ):
        raise InputError(f"support must have its lower end first, unlike ({low}, {high}).")
    return low, high


def is_law(source: object) -> bool:
    """Whether `source` is a whole distribution in itself, and no value, list or mapping."""
    if isinstance(source, str):
        return source.strip().lower() in families.WORDS
    is_own = isinstance(source, Distribution) or hasattr(source, "_as_distribution")
    return is_own or families.is_from_scipy(source)


def as_distribution(source: Any, name: str) -> Distribution:
    """The Distribution that `source` stands for. Errors call it `name`.

    A type of a higher layer joins in through a method `_as_distribution()`.
    """
    if isinstance(source, Distribution):
        return source
    if hasattr(source, "_as_distribution"):
        return source._as_distribution()
    if families.is_from_scipy(source):
        return Distribution._of(families.from_scipy(source, name))
    if is_law(source):
        return Distribution._of(families.FAMILIES[families.WORDS[source.strip().lower()]]())
    if isinstance(source, Mapping) and any(map(is_law, source)):
        return _mixture(source, name)
    if (rows := _measured_rows(source, name)) is not None:
        return Distribution._of(Measured.of(rows))
    return Distribution._of(_atoms(listed(source, name), name))


def listed(source: object, name: str) -> sympy.Tuple:
    """(value, share) pairs in order, from a mapping of values to shares or a list of values."""
    if (
        isinstance(source, str | bytes | set | frozenset)
        or not isinstance(source, Collection)
        or getattr(source, "ndim", 1) == 0
    ):
        raise InputError(
            f"{name} must map each value to its share, as in {{1: '1/2', 2: '1/2'}}, or be a list "
            f"of values, a tk.distribution or one of the words {', '.join(families.WORDS)}."
        )
    count = limits.whole_number(
        len(source), f"The number of values in {name}", least=1, most=limits.DISTRIBUTION_VALUES
    )
    if isinstance(source, Mapping):
        return weighted(source.items(), name)
    values = np.asarray(source) if getattr(source, "ndim", 1) > 1 else source
    return weighted(((value, sympy.Rational(1, count)) for value in values), name)


def _atoms(pairs: Any, name: str) -> Atoms:
    points = [(x if isinstance(x, sympy.Tuple) else (x,), share) for x, share in pairs]
    if len({len(point) for point, _ in points}) > 1:
        raise InputError(f"The values in {name} must all be numbers, or all tuples of one length.")
    return Atoms(sympy.Tuple(*points))


def _measured_rows(source: Any, name: str) -> Any:
    """A long list of plain numbers as an array with a row for each; None for anything else."""
    if getattr(source, "ndim", 1) > 2 or (
        getattr(source, "ndim", 1) == 2 and source.shape[1] > _MOST_COLUMNS
    ):
        raise InputError(
            f"{name} must be a flat list of values, or have a row for each pair. For the "
            "eigenvalues of a matrix, give numpy.linalg.eigvalsh(matrix)."
        )
    is_list = isinstance(source, list | tuple | range) or getattr(source, "ndim", 0) > 0
    if not is_list or len(source) <= FEW_VALUES:
        return None
    limits.whole_number(len(source), f"The number of values in {name}", most=MEASURED_VALUES)
    try:
        rows = np.asarray(source)
    except ValueError:
        return None
    if rows.dtype.kind not in "iuf" or (rows.dtype.kind != "f" and abs(rows).max() > 2**53):
        return None
    if not np.isfinite(rows).all():
        raise InputError(f"The values in {name} must be finite, and none may be NaN.")
    if rows.dtype.kind == "f" and rows.dtype != float:  # Each stands for its own shortest decimal.
        return (
            None
            if len(rows) <= limits.DISTRIBUTION_VALUES
            else rows.astype(str).astype(float).reshape(len(rows), -1)
        )
    return rows.reshape(len(rows), -1)


def _mixture(source: Mapping[Any, object], name: str) -> Distribution:
    laws = [
        as_distribution(key, name)
        if is_law(key)
        else Distribution._of(_atoms([(exact_point(key, name), 1)], name))
        for key in source
    ]
    if len({law.dimension for law in laws}) > 1:
        raise InputError(f"The parts of {name} must all draw equally many numbers at a time.")
    parts: list[tuple[Component, sympy.Expr]] = []
    for index, share in with_shares(enumerate(source.values()), name):
        parts += [(component, share * own) for component, own in laws[index].components]
    return Distribution(sympy.Tuple(*parts))
