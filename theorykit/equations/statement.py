"""`self_consistent`: from the equations and options that a user states to a System."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import sympy

from theorykit import limits
from theorykit.display.steps import Step
from theorykit.equations.bounded import Interval, read_range
from theorykit.equations.reading import Notation
from theorykit.equations.systems import System
from theorykit.errors import InputError
from theorykit.formulas.symbols import names_in, spelled, substitute, symbol
from theorykit.means.law import names_from
from theorykit.reading.names import is_variable_name
from theorykit.reading.numbers import named_values


def self_consistent(
    equations: object,
    *,
    unknowns: object = None,
    variable: object = None,
    distributions: Mapping[str, object] | None = None,
    where: Mapping[str, object] | None = None,
    domain: Mapping[str, tuple[object, object]] | None = None,
    potential: object = None,
) -> System:
    """A small system of equations, to be solved to any precision on a branch that is stated.

    Parameters
    ----------
    equations : str, sympy.Eq or a list of them
        A LaTeX ``align`` block holds one a line. ``E[f, g]`` or ``E_g[f]`` is the mean of f over a
        standard normal g, and ``E[f, t=[1, 2]]`` that over listed values, which are equally likely
        unless ``shares=[…]`` follows.
    unknowns : list of str, optional
        One name for each equation. The default is the left sides, if each is a name.
    variable : str, optional
        The parameter at whose large values the default branch is chosen. The default is z.
    distributions : dict, optional
        For each name, anything that `tk.distribution` takes. ``E[f, t]`` then uses that of t.
    where : dict, optional
        Named parts and functions, as in ``{"u": "sqrt(q)*g", "H(x)": "Phi(-x)"}``.
    domain : dict, optional
        The interval (low, high) of an unknown or a parameter, which holds its ends. An end may be
        "oo", or a formula in the parameters.
    potential : str, optional
        A free entropy. The solution at which it is largest is the equilibrium.

    Examples
    --------
    >>> system = tk.self_consistent(["m = 1/(z + 1/(1 + g*m))"], unknowns=["m"], variable="z")
    >>> system.solve(z="0.1", g="1/2")["m"].evalf(30)
    1.48331477354788277116749746463
    >>> evolution = tk.self_consistent("q = E[tanh(sqrt(s*q)*g + s*q), g]")
    >>> evolution.solve(s=2, start={"q": 1})["q"].evalf(10)
    0.6184475093
    """
    sources = list(equations) if isinstance(equations, list | tuple) else [equations]
    limits.whole_number(len(sources), "The number of equations", least=1, most=limits.UNKNOWNS)
    names = () if unknowns is None else tuple(names_from(unknowns, "unknowns"))
    z = "z" if variable is None else spelled(variable)
    intervals = _read_domain(domain)
    # A long name, such as snr, can be typed once the domain has declared it.
    notation = Notation(where, distributions, {*names, *(x for x in intervals if _is_word(x))})
    pairs = (pair for source in sources for pair in notation.equations(source, z, names))
    read = _with_real_symbols(sympy.Tuple(*pairs))
    limits.whole_number(len(read), "The number of equations", most=limits.UNKNOWNS)
    if unknowns is None and all(left.is_Symbol for left, _ in read):
        names = tuple(left.name for left, _ in read)
    _check_names(names, read)
    in_equations = frozenset(notation.in_abs.pop("", ()))
    entropy = None if potential is None else _with_real_symbols(notation.formula(potential))
    ends = sympy.Tuple(*intervals.values())
    if inner := set(names_in(ends)) & set(names):
        raise InputError(f"An end of a domain cannot depend on the unknown {min(inner)}.")
    present = names_in(sympy.Tuple(read, ends, entropy or 0))
    if loose := set(present) & notation.random_names:
        raise InputError(
            f"{min(loose)} has a distribution, so it must stand in E[…, {min(loose)}]."
        )
    parameters = tuple(name for name in present if name not in names)
    if variable is not None and z not in parameters:
        raise InputError(f"The variable {z} is not a parameter of the equations.")
    if strangers := set(intervals) - set(present):
        raise InputError(f"domain names {min(strangers)}, which is in none of the equations.")
    in_abs = {"": in_equations, "potential": frozenset(notation.in_abs[""])}
    parts = {
        name: _with_real_symbols(notation.written_out(name))
        for name, part in notation.parts.items()
        if not part.arguments
    }
    # A part that holds a variable of an average has no value of its own.
    outputs = tuple((name, x) for name, x in parts.items() if set(names_in(x)) <= set(present))
    in_abs |= {name: frozenset(notation.in_abs[name]) for name, _ in outputs}
    typed = read
    if notation.parts:
        typed = [
            x for source in sources for x in notation.equations(source, z, names, as_typed=True)
        ]
    steps = [*(Step("given", *sides) for sides in typed), *notation.definitions()]
    if potential is not None:
        steps.append(Step("the potential", None, notation.formula(potential, as_typed=True)))
    details = tuple(steps), outputs, tuple(intervals.items()), entropy, notation.requirements(read)
    return System(
        names, parameters, z if z in parameters else None, read, *details, tuple(in_abs.items())
    )


def _is_word(name: str) -> bool:
    return name.isidentifier() and not is_variable_name(name)


def _read_domain(domain: object) -> dict[str, Interval]:
    if not isinstance(domain, Mapping | None):
        raise InputError("domain must be a dict such as {'q': (0, 1), 'p': (0, 'oo')}.")
    given = named_values(domain, {}).items()
    return {name: read_range(ends, f"The domain of {name}") for name, ends in given}


def _with_real_symbols(expr: sympy.Basic) -> Any:
    return substitute(expr, {name: symbol(name) for name in names_in(expr)})


def _check_names(unknowns: Sequence[str], equations: sympy.Tuple) -> None:
    if not len(unknowns) == len(set(unknowns)) == len(equations):
        raise InputError(
            f"unknowns must list {len(equations)} different names, one an equation. It can be left "
            "out only if each equation has its unknown alone on the left."
        )
    present = set(names_in(equations))
    if absent := set(unknowns) - present:
        raise InputError(f"The unknown {min(absent)} is in none of the equations.")
    for left, right in equations:
        if not set(unknowns) & set(names_in(left - right)):
            raise InputError(f"The equation {left} = {right} says nothing of the unknowns.")
