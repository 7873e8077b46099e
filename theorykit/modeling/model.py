"""Model, from which a paper's setting gets validation, sweeps, checks and a display."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
import sympy

from theorykit import limits
from theorykit.definitions.definition import Values
from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook
from theorykit.display.steps import Step
from theorykit.display.text import text_in_math
from theorykit.errors import DivergenceError, InputError, SuggestsAttributes, suggestion
from theorykit.modeling import showing, sweeping
from theorykit.modeling.parameter import Parameter, names_of, with_names
from theorykit.modeling.results import ModelResult, Result
from theorykit.montecarlo.running import root_seed
from theorykit.montecarlo.simulator import Simulation
from theorykit.quantity.core import Quantity, value_for
from theorykit.reading.numbers import named_values
from theorykit.tables.table import Table

M = TypeVar("M", bound="Model")


class Model(SuggestsAttributes):
    r"""A paper's setting. Subclass it, and declare its `tk.Parameter`s and `tk.result`s.

    A model is made with a keyword for each parameter, and cannot be changed. A parameter given as
    a name stays symbolic. Each result is a Quantity.

    Examples
    --------
    >>> class Ridgeless(tk.Model):
    ...     psi = tk.Parameter(r"\psi", "samples per dimension", domain=(1, "oo"), closed="right")
    ...     @tk.result("R", rests_on="the inverse Wishart law")
    ...     def risk(self):
    ...         X = tk.gaussian_matrix(self.psi, 1)
    ...         return tk.limit_trace((X.T @ X).inv())
    >>> Ridgeless(psi=3).risk.expr
    1/2
    >>> Ridgeless(psi=3).sweep("risk", psi=[2, 5])["risk"]
    array([1.  , 0.25])
    """

    _parameters: ClassVar[dict[str, Parameter]] = {}
    _results: ClassVar[dict[str, Result]] = {}
    # What a sweep or a check gives if no result is named. The default is all of them.
    _main_results: ClassVar[tuple[str, ...]] = ()
    # Parameters at whose closed ends the methods are called directly, without taking a limit.
    _without_limits: ClassVar[tuple[str, ...]] = ()
    _values: dict[str, Any]

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        found = {k: v for base in reversed(cls.__mro__) for k, v in vars(base).items()}
        cls._parameters = {k: v for k, v in found.items() if isinstance(v, Parameter)}
        cls._results = {k: v for k, v in found.items() if isinstance(v, Result)}
        for name, declared in found.get("_more_results", {}).items():
            declared.__set_name__(cls, name)
            cls._results[name] = declared
        if taken := {"subs", "sweep", "check"} & {*cls._parameters, *cls._results}:
            raise InputError(f"{min(taken)} is a method of every model. Choose another name.")
        if cls.__init__ is Model.__init__:
            keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
            keywords = [keyword(name, default=p.default) for name, p in cls._parameters.items()]
            cls.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]

    def __init__(self, **values: object) -> None:
        if unknown := set(values) - set(self._parameters):
            have = ", ".join(self._parameters) or "none"
            raise UnknownParameterError(
                f"{min(unknown)} is not a parameter of {type(self).__name__}, which has {have}."
                + suggestion(min(unknown), self._parameters)
            )
        given = {name: values.get(name, p.default) for name, p in self._parameters.items()}
        self.__setstate__({name: self._parameters[name]._read(x) for name, x in given.items()})
        self._check_values()

    def _check_values(self) -> None:
        """Refuse values that are each in their domain, but are inconsistent with each other."""

    @functools.cached_property
    def _names(self) -> tuple[str, ...]:
        """The symbolic names that still need values, sorted."""
        return tuple(sorted({name for value in self._values.values() for name in names_of(value)}))

    def _result(self, name: str) -> Quantity:
        known = self.__dict__.setdefault("_quantities", {})
        if name not in known:
            known[name] = self._quantity(name)
        return known[name]

    def _quantity(self, name: str) -> Quantity:
        """A model with a faster way to its results than their methods overrides this."""
        return Quantity(ModelResult(self, name))

    def _with(self: M, values: Mapping[str, object]) -> M:
        """The model with other values for some of its parameters."""
        model = object.__new__(type(self))
        read = {key: self._parameters[key]._read(value) for key, value in values.items()}
        model.__setstate__({**self._values, **read})
        model._check_values()
        return model

    def _substituted(self: M, values: Values, others: Mapping[str, object] | None = None) -> M:
        """The model with values for some of its symbolic names, and `others` for parameters."""
        moving = {k: x for k, x in self._values.items() if set(names_of(x)) & set(values)}
        changed = {key: with_names(value, values) for key, value in moving.items()}
        return self._with({**changed, **(others or {})})

    def subs(self: M, values: Mapping[Any, object] | None = None, /, **keywords: object) -> M:
        """The model with values for symbolic names, or with other values for its parameters.

        Examples
        --------
        >>> tk.LinearRidge(teacher="z", psi1="p", ridge=1, noise_std=0).subs(p=2, ridge=0).psi1
        2
        """
        given = named_values(values, keywords)
        if unknown := set(given) - {*self._names, *self._parameters}:
            hint = suggestion(min(unknown), [*self._names, *self._parameters])
            raise InputError(f"{min(unknown)} is not a parameter of this model.{hint}")
        names = {key: value_for(key, given.pop(key)) for key in self._names if key in given}
        return self._substituted(names, given)

    def sweep(
        self,
        *results: str,
        simulate: int = 0,
        size: int | None = None,
        rng: object = None,
        n_jobs: int | None = None,
        **values: object,
    ) -> Table:
        """Results over a grid of parameters, in float64, with ten right digits at every point.

        Parameters
        ----------
        *results : str
            Their names. The default is the model's main results.
        simulate : int
            A number of trials. Each result then gets a column of Estimates, ``<name>_simulated``,
            which `Table.plot` draws as dots with error bars.
        size : int, optional
            The input dimension d of those trials. The default is the largest that a check uses.
        rng, n_jobs
            As in `tk.check`.
        **values
            The values of each parameter or symbolic name; the last runs fastest. They may hold
            the closed ends of a domain. A result that diverges at a point is ±inf there, and
            one that has no value is NaN. Ask for that point alone to see the reason.

        Examples
        --------
        >>> model = tk.LinearRidge(teacher="z", psi1=2, ridge=0, noise_std=1)
        >>> model.sweep("risk", psi1=[0.5, 1, 2, np.inf])["risk"]
        array([1.5, inf, 1. , 0. ])
        """
        options = None
        if simulate is True or limits.whole_number(simulate or 0, "simulate"):
            trials = limits.whole_number(simulate, "simulate, a number of trials,", least=2)
            d = None if size is None else limits.whole_number(size, "size", least=2)
            options = sweeping.SimulationOptions(trials, d, rng, n_jobs)
        elif size is not None:
            raise InputError("size belongs to a simulation. Ask for one with simulate=<trials>.")
        return sweeping.sweep(self, self._chosen(results), named_values(None, values), options)

    def _columns(self, names: Sequence[str], points: Mapping[str, Any]) -> dict[str, Any]:
        """The results at the points of a sweep. A model with a faster way overrides this."""
        return {name: sweeping.column(self, name, points) for name in names}

    def check(
        self,
        *results: str,
        rng: object = None,
        sizes: Iterable[int] | None = None,
        order: float | None = None,
        tolerance: float | None = None,
        atol: float | None = None,
        max_trials: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        **options: object,
    ) -> Table:
        """A table of results, each with the verdict of its simulation.

        Without names, these are the model's main results. The options are those of `tk.check`.

        Examples
        --------
        >>> model = tk.LinearRidge(teacher="z", psi1=2, ridge=1, noise_std=1)
        >>> model.check(rng=0)["verdict"][0].status
        'agrees'
        """
        names, root = self._chosen(results), np.random.default_rng(root_seed(rng))
        quantities = [self._result(name) for name in names]
        verdicts = [
            quantity.check(
                rng=root.spawn(1)[0],
                sizes=sizes,
                order=order,
                tolerance=tolerance,
                atol=atol,
                max_trials=max_trials,
                n_jobs=n_jobs,
                progress=progress,
                **options,
            )
            for quantity in quantities
        ]
        columns = {"result": list(names), "value": quantities, "verdict": verdicts}
        symbols = {name: self._results[name].label.symbol for name in names}
        return Table(columns, _row_symbols=symbols)

    def _chosen(self, names: Sequence[str]) -> Sequence[str]:
        for name in names:
            if not isinstance(name, str) or name not in self._results:
                raise InputError(
                    f"{name!r} is not a result. Choose from {', '.join(self._results)}."
                    + suggestion(name, self._results)
                )
        if not (chosen := names or self._main_results or self._defined_results()):
            raise InputError(f"{type(self).__name__} has no result. Declare one with @tk.result.")
        return chosen

    def _defined_results(self) -> Sequence[str]:
        """The results that mean something at these values of the parameters."""
        return tuple(self._results)

    def _limit_ends(self, name: str) -> tuple[sympy.Expr, ...]:
        """The values of a parameter at which each result is taken as a limit."""
        return () if name in self._without_limits else self._parameters[name]._closed

    def _simulation(self, name: str) -> Simulation | None:
        """A model whose simulators need more than its results' `trial` overrides this."""
        return None

    def _numbers(self) -> Iterator[tuple[str, Quantity]]:
        """Each result that is a finite number, for a regression baseline."""
        if self._names:
            raise InputError(f"{self._names[0]} has no value. Give it one, with subs().")
        for name in self._defined_results():
            try:
                if not (quantity := self._result(name)).parameters and quantity.evalf(1).is_finite:
                    yield name, quantity
            except DivergenceError:
                continue

    def __setattr__(self, name: str, value: object) -> None:
        raise ImmutableError("A model cannot be changed. subs() gives a new one.")

    def __setstate__(self, values: dict[str, Any]) -> None:
        self.__dict__["_values"] = values

    def __reduce__(self) -> tuple[object, ...]:
        return _restored, (type(self), self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and (type(self), self._values) == (
            type(other),
            other._values,
        )

    def __hash__(self) -> int:
        return hash((type(self), *self._values.values()))

    def _assumptions(self) -> Sequence[tuple[str, str]]:
        """The setting in words, each line as plain text and as LaTeX."""
        summary = (type(self).__doc__ or "").strip().partition("\n")[0]
        return [(summary, text_in_math(summary))] if summary else []

    def _equations(self) -> Sequence[Step]:
        return ()

    def to_latex(self) -> str:
        r"""Its parameters, assumptions and equations, for a paper's math mode.

        Examples
        --------
        >>> r"\psi_1 = 2" in tk.LinearRidge(teacher="z", psi1=2, ridge=1, noise_std=0).to_latex()
        True
        """
        return showing.as_math(self)

    @printable
    def __repr__(self) -> str:
        return showing.as_text(self)

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.to_latex()}$"

    _latex = as_in_notebook


class UnknownParameterError(InputError, TypeError):
    """Python raises a TypeError for an unknown keyword, so callers may expect one."""


class ImmutableError(dataclasses.FrozenInstanceError):
    """An AttributeError, and the one that a frozen dataclass raises."""


def _restored(kind: type[M], values: dict[str, Any]) -> M:
    model = object.__new__(kind)
    model.__setstate__(values)
    return model
