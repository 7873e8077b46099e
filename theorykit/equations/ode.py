"""Differential equations that a user writes down, such as those of online learning."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.definitions.definition import Label, compose
from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook, latex
from theorykit.display.steps import Step
from theorykit.distributions.shares import Requirement
from theorykit.equations.ode_curves import curves
from theorykit.equations.ode_field import bound, field_of
from theorykit.equations.ode_nodes import HittingTime, Value
from theorykit.equations.reading import Notation, has_only_real_numbers
from theorykit.equations.root import Constrained
from theorykit.equations.showing import system_as_math, system_as_text
from theorykit.errors import InputError, SuggestsAttributes
from theorykit.formulas import guards
from theorykit.formulas.symbols import names_in, spelled, substitute, symbol
from theorykit.means.mean import Expectation
from theorykit.montecarlo.simulator import Unreachable
from theorykit.numerics.evaluate import missing_values
from theorykit.numerics.means import Mean
from theorykit.numerics.nodes import outermost_nodes
from theorykit.quantity.core import Quantity, value_for
from theorykit.reading.numbers import named_values
from theorykit.tables.sweep import RIGHT_DIGITS, grid, sweep_table
from theorykit.tables.table import Table

MOST_UNKNOWNS = 60
_NO_OBJECT = Unreachable(
    "equations alone define no object to simulate; use tk.Quantity(value, trial=...)"
)
_PRIMED = re.compile(r"[^\W\d]\w*'+")
_ORDER = re.compile(r"(>=?|≥|\\geq?(?![a-z]))|<=?|≤|\\leq?(?![a-z])")


def ode(
    equations: Mapping[Any, object],
    *,
    start: Mapping[Any, object],
    where: Mapping[str, object] | None = None,
    distributions: Mapping[str, object] | None = None,
    **values: object,
) -> Flow:
    """The solution of differential equations in the time t, from a start at t = 0.

    Parameters
    ----------
    equations : dict
        For each unknown, the formula of its derivative in t. It may hold averages, written as in
        `self_consistent`. Names other than the unknowns and t are parameters. The key x''
        gives a second derivative, and x' is then an unknown too, which is shown as xdot.
    start : dict
        The value of each unknown at t = 0: a number, or a formula in parameters.
    where, distributions : dict, optional
        Named parts and functions, and the laws of averaged names, as in `self_consistent`.
    **values
        Values of parameters. The others can be given later.

    Examples
    --------
    >>> flow = tk.ode({"m": "E[erf(m + sqrt(m)*g), g] - a*m"}, start={"m": 0.01}, a="1/3")
    >>> flow.at(5)["m"].evalf(20)
    0.33032657149459524655
    >>> flow.hitting_time("m = 1").evalf(20)
    7.9271212699320591749
    """
    if not isinstance(equations, Mapping):
        raise InputError(
            "Give a dict of each unknown's derivative, as in {'m': 'm - m^3'}, or of its highest "
            """one, as in {"x''": "-3*x'/t - x"} with start={"x": 1, "x'": 0}."""
        )
    sources, dotted = _of_first_order(named_values(equations, {}))
    limits.whole_number(len(sources), "The number of equations", least=1, most=MOST_UNKNOWNS)
    if len(sources) == 1 and not isinstance(start, Mapping):
        start = dict.fromkeys(sources, start)
    given = named_values(start, {}) if isinstance(start, Mapping) else {}
    first = {dotted.get(name, name): value for name, value in given.items()}
    if isinstance(where, Mapping):
        where = {name: _with_dots(source, dotted) for name, source in where.items()}
    if set(first) != set(sources):
        primed = {alias: name for name, alias in dotted.items()}
        wanted = ", ".join(primed.get(name, name) for name in sources)
        raise InputError(f"start must give one value for each of {wanted}.")
    notation = Notation(where, distributions, {*sources, *map(spelled, values)})
    if "t" in notation.parts:
        raise InputError("t is the time, so where cannot define it.")
    rates = _checked(notation, sympy.Tuple(*map(notation.formula, sources.values())))
    state = _checked(notation, sympy.Tuple(*(notation.formula(first[name]) for name in sources)))
    if clash := set(names_in(state)) & {*sources, "t"}:
        raise InputError(f"start cannot depend on {min(clash)}. Give numbers, or parameters.")
    typed = (notation.formula(source, as_typed=True) for source in sources.values())
    lefts = (_Rate(symbol(name)) for name in sources)
    steps = (
        *(Step("given", *sides) for sides in zip(lefts, typed, strict=True)),
        *(Step("the start", sympy.Function(x)(0), y) for x, y in zip(sources, state, strict=True)),
        *notation.definitions(),
    )
    return Flow(tuple(sources), rates, state, notation, steps, dotted).subs(values)


def _of_first_order(equations: Mapping[str, object]) -> tuple[dict[str, object], dict[str, str]]:
    """Each unknown's rate, with x′ as the unknown xdot, and so on; and those names, by primes."""
    rates: dict[str, object] = {}
    dotted: dict[str, str] = {}
    for key, source in equations.items():
        if not (name := key.rstrip("'")).isidentifier() or name == "t":
            raise InputError(
                f"{key} cannot be an unknown. A key is a plain name other than the time t, and its "
                "value is the derivative, as in {'m': 'm - m^3'}. Write x'' for a second one."
            )
        orders = range(1, min(key.count("'"), MOST_UNKNOWNS + 1))
        lower = {name + "'" * order: f"{name}{'d' * order}ot" for order in orders}
        chain = [name, *lower.values()]
        if twice := set(chain) & set(rates):
            raise InputError(f"{min(twice)} has two equations.")
        rates |= dict(zip(chain, [*chain[1:], source], strict=True))
        dotted |= lower
    return {name: _with_dots(source, dotted) for name, source in rates.items()}, dotted


def _with_dots(source: object, dotted: Mapping[str, str]) -> object:
    if not dotted or not isinstance(source, str):
        return source
    return _PRIMED.sub(
        lambda found: f" {dotted[found[0]]} " if found[0] in dotted else found[0], source
    )


def _checked(notation: Notation, exprs: Any) -> Any:
    """With real symbols, unless they are not real, not finite or still random."""
    if loose := set(names_in(exprs)) & notation.random_names:
        raise InputError(
            f"{min(loose)} has a distribution, so it must stand in E[…, {min(loose)}]."
        )
    if not has_only_real_numbers(exprs):
        raise InputError("The numbers in differential equations must be finite and real.")
    return substitute(exprs, {name: symbol(name) for name in names_in(exprs)})


@dataclass(frozen=True, repr=False, eq=False)
class Flow(SuggestsAttributes):
    """The solution of differential equations for the `unknowns`. Get one from `tk.ode`.

    Each method takes values of parameters, as keywords or in a mapping. Those that are left
    without values stay parameters of the result.

    Examples
    --------
    >>> flow = tk.ode({"m": "a*m*(1 - m)"}, start={"m": 0.01})
    >>> flow.hitting_time("m = 1/2").subs(a=1).evalf(20)
    4.5951198501345899269
    """

    unknowns: tuple[str, ...]
    _rates: sympy.Tuple
    _start: sympy.Tuple
    _notation: Notation
    _steps: tuple[Step, ...]
    _dotted: Mapping[str, str]
    _values: tuple[tuple[str, sympy.Expr], ...] = ()

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that still need values, sorted."""
        return tuple(sorted({x.name for x in self._problem().free_symbols if not x.is_Dummy}))

    def _bound(self, expr: Any) -> Any:
        """`expr` with the symbols that a node binds, and with the values given so far."""
        names = {name: bound(name) for name in (*self.unknowns, "t")}
        return guards.substituted(expr, dict(self._values) | names)

    def _problem(self) -> sympy.Tuple:
        unknowns = sympy.Tuple(*map(bound, self.unknowns))
        return sympy.Tuple(
            unknowns, *(sympy.Tuple(*map(self._bound, x)) for x in (self._rates, self._start))
        )

    def subs(self, values: Mapping[Any, object] | None = None, /, **keywords: object) -> Flow:
        """The flow with values for some of its parameters."""
        return self._given(named_values(values, keywords))

    def _given(self, named: Mapping[str, object], *others: sympy.Expr) -> Flow:
        """The `others` are formulas whose parameters may get values too."""
        extra = set(names_in(sympy.Tuple(*others, *self._parts().values())))
        known = {*self.parameters} | extra - {*self.unknowns, "t", *dict(self._values)}
        if strangers := set(named) - known:
            have = ", ".join(sorted(known)) or "none"
            raise InputError(f"{min(strangers)} is not a parameter of the flow, which has {have}.")
        given = {name: value_for(name, value) for name, value in named.items()}
        for name, value in given.items():
            if value.is_infinite or set(names_in(value)) & {*self.unknowns, "t"}:
                raise InputError(f"{name} must be finite, and must not depend on t or an unknown.")
        steps = (*self._steps, *(Step("a parameter", symbol(k), x) for k, x in given.items()))
        flow = dataclasses.replace(self, _values=compose(self._values, given), _steps=steps)
        for requirement in flow._requirements():
            requirement.check(requirement.expr)
        return flow

    def _requirements(self) -> tuple[Requirement, ...]:
        """What the distributions ask of the parameters at the start."""
        start = dict(zip(self.unknowns, self._start, strict=True)) | {"t": sympy.S.Zero}
        return tuple(
            rule._replace(expr=substitute(substitute(rule.expr, start), dict(self._values)))
            for rule in self._notation.requirements(self._rates)
        )

    def _parts(self) -> dict[str, sympy.Expr]:
        """The named parts that have values of their own, since they hold no averaged name."""
        notation = self._notation
        parts = {
            x: notation.written_out(x) for x, part in notation.parts.items() if not part.arguments
        }
        averaged = {
            x.name
            for mean in sympy.Tuple(*self._rates, *parts.values()).atoms(Mean, Expectation)
            for x in mean.variables
        }
        averaged = (averaged | notation.random_names) - {
            *self.unknowns,
            "t",
            *names_in(self._rates),
        }
        return {
            name: _checked(notation, x)
            for name, x in parts.items()
            if not averaged & set(names_in(x))
        }

    def _quantity(self, node: sympy.Expr, name: str, tex: str) -> Quantity:
        label, rules = Label(name, tex), self._requirements()
        return Quantity(_OfEquations(node, _NO_OBJECT, label, self._steps, (), rules))

    def at(
        self, t: object, values: Mapping[Any, object] | None = None, /, **keywords: object
    ) -> State:
        """A Quantity for each unknown and each named part, at the time t, which may be a name.

        At t = "oo" it is the limit at long times.

        Raises
        ------
        DivergenceError
            When digits are asked for, if the solution blows up before t.
        ConvergenceError
            If t is infinite and no limit shows, as on a cycle.

        Examples
        --------
        >>> tk.ode({"x": "v", "v": "-x"}, start={"x": 0, "v": 1}).at(1)["x"].evalf(25)
        0.8414709848078965066525023
        """
        if isinstance(t, list | tuple) or getattr(t, "ndim", False):
            raise InputError("t must be one time. For several, use sweep(t=…).")
        time = value_for("t", t)
        flow = self._given(named_values(values, keywords), time)
        problem, time = flow._problem(), substitute(time, dict(flow._values))
        formulas = {name: symbol(name) for name in self.unknowns} | self._parts()
        return State(
            {
                name: flow._quantity(
                    Value(*problem, flow._bound(x), time), name, latex(symbol(name))
                )
                for name, x in formulas.items()
            },
            self._dotted,
        )

    def hitting_time(
        self, event: object, values: Mapping[Any, object] | None = None, /, **keywords: object
    ) -> Quantity:
        """The first time t ≥ 0 at which an equation or an inequality holds, such as "m = 1".

        Raises
        ------
        DivergenceError
            When digits are asked for, if the solution settles or blows up before the event.
        ConvergenceError
            If the event has not come when the limit on steps is reached, or is only touched.

        Examples
        --------
        >>> tk.ode({"m": "m^2"}, start={"m": "1/sqrt(d)"}).hitting_time("m >= 1", d=100).evalf(5)
        9.0000
        """
        gap, is_inequality = self._event(_with_dots(event, self._dotted))
        flow = self._given(named_values(values, keywords), gap)
        node = HittingTime(*flow._problem(), flow._bound(gap), sympy.S(int(is_inequality)))
        return flow._quantity(node, "time", "T")

    def _event(self, event: object) -> tuple[sympy.Expr, bool]:
        """A formula that is 0 at the event, and whether the event also holds where it is above."""
        side = 0
        if isinstance(event, str) and (order := _ORDER.search(event)):
            side, event = 1 if order[1] else -1, _ORDER.sub("=", event, count=1)
        elif isinstance(event, sympy.Ge | sympy.Gt | sympy.Le | sympy.Lt):
            side, event = 1, event.gts - event.lts
        elif isinstance(event, str) and "=" not in event:
            raise InputError(f"The event {event!r} is no equation. Write it as in 'm = 1'.")
        equations = self._notation.equations(event, "t", self.unknowns)
        gap = _checked(self._notation, (equations[0][0] - equations[0][1]) * (side or 1))
        if len(equations) > 1 or not {*self.unknowns, "t"} & set(names_in(gap)):
            raise InputError(
                f"An event is one equation in {', '.join(self.unknowns)} or t, as in 'm = 1'."
            )
        return gap, bool(side)

    def sweep(self, values: Mapping[Any, object] | None = None, /, **keywords: object) -> Table:
        """The unknowns and named parts in float64, to 10 digits, over a grid of t and parameters.

        The last name runs fastest.

        Examples
        --------
        >>> tk.ode({"m": "-a*m"}, start={"m": 1}).sweep(a=1, t=[0, 1, 2])["m"]
        array([1.        , 0.36787944, 0.13533528])
        """
        axes = named_values(values, keywords)
        if "t" not in axes:
            raise InputError("Give the times to sweep over, as in sweep(t=[0, 1, 2]).")
        if missing := tuple(name for name in self.parameters if name not in axes):
            raise missing_values(missing)
        points, others = grid(axes), [name for name in axes if name != "t"]
        given = {*axes, *self.unknowns, *dict(self._values)}
        formulas = {name: symbol(name) for name in self.unknowns}
        formulas |= {k: x for k, x in self._parts().items() if set(names_in(x)) <= given}
        rows = np.transpose([np.zeros(len(points["t"])), *(points[name] for name in others)])
        settings, owners = np.unique(rows, axis=0, return_inverse=True)
        limits.whole_number(len(settings), "The number of curves", most=limits.SLOW_SWEEP_POINTS)
        results = np.empty((len(formulas), len(rows)))
        for index, setting in enumerate(settings[:, 1:].tolist()):
            flow, where = (
                self._given(dict(zip(others, setting, strict=True))),
                owners.ravel() == index,
            )
            exprs = sympy.Tuple(*map(flow._bound, formulas.values()))
            results[:, where] = curves(field_of(*flow._problem()), exprs, points["t"][where])
        symbols = {name: latex(symbol(name)) for name in (*points, *formulas)}
        columns = dict(zip(formulas, results, strict=True))
        return sweep_table(points, columns, symbols=symbols, right_digits=RIGHT_DIGITS)

    @printable
    def __repr__(self) -> str:
        return system_as_text(self._steps, ())

    def to_latex(self) -> str:
        """The equations, the start and the named parts, as a paper prints them."""
        return system_as_math(self._steps, ())

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.to_latex()}$"

    _latex = as_in_notebook


class _Rate(sympy.Expr):
    """The derivative of an unknown in time. It is only shown."""

    def _sympystr(self, printer: Any) -> str:
        return f"d{printer._print(self.args[0])}/dt"

    def _latex(self, printer: Any) -> str:
        return rf"\frac{{d{printer._print(self.args[0])}}}{{dt}}"


@dataclass(frozen=True)
class _OfEquations(Constrained):
    def derive(self) -> sympy.Expr:
        return guards.substituted(self.formula, dict(self.values)).doit()

    def most_digits(self) -> int:
        return min([super().most_digits(), *(x.most_digits() for x in outermost_nodes(self.expr))])

    def where(self) -> tuple[Step, ...]:
        return (*self.derivation, *(Step("a parameter", symbol(k), x) for k, x in self.values))


class State(Mapping[str, Quantity]):
    """The Quantity of each unknown and each named part at one time, by its name."""

    def __init__(self, quantities: dict[str, Quantity], dotted: Mapping[str, str]) -> None:
        self._quantities, self._dotted = quantities, dotted

    def __getitem__(self, name: object) -> Quantity:
        if (key := self._dotted.get(spelled(name), spelled(name))) not in self._quantities:
            raise UnknownNameError(f"{name} is not an unknown. Choose from {', '.join(self)}.")
        return self._quantities[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._quantities)

    def __len__(self) -> int:
        return len(self._quantities)

    @printable
    def __repr__(self) -> str:
        return "\n".join(repr(quantity).partition("\n")[0] for quantity in self.values())


class UnknownNameError(InputError, KeyError):
    """A mapping raises a KeyError for a missing key, so callers may expect one."""

    __str__ = InputError.__str__
