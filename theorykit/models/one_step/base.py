"""What the three models of the paper have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from theorykit import limits
from theorykit.display.console import printable
from theorykit.display.latex import latex as to_math
from theorykit.display.steps import Step
from theorykit.errors import InputError
from theorykit.formulas.numbers import exact, named_values
from theorykit.models.one_step.result import Result
from theorykit.models.one_step.setting import SYMBOLS, Setting
from theorykit.models.one_step.sweeping import Dots, sweep
from theorykit.quantity.core import Quantity

if TYPE_CHECKING:
    from theorykit.tables.table import Table

M = TypeVar("M", bound="Model")

DATA = (
    "x ~ N(0, I_d), y = teacher(<x, beta*>) + noise, |beta*| = 1; activations are centred",
    r"x \sim \mathcal{N}(0, I_d),\ y = \sigma^*(\langle x, \beta^* \rangle) + \varepsilon,\ "
    r"\|\beta^*\| = 1;\ \text{activations are centred}",
)
_FUNCTION_SYMBOLS = {"student": r"\sigma", "teacher": r"\sigma^*"}


class Model:
    """An immutable setting. Its activations and parameters can be read as attributes."""

    __slots__ = ("_setting",)
    _setting: Setting
    _main_results: ClassVar[tuple[str, ...]]
    # Each is a line of plain text with the same in LaTeX.
    _assumptions: ClassVar[tuple[tuple[str, str], ...]]

    def __init__(self, setting: Setting) -> None:
        object.__setattr__(self, "_setting", setting)

    def _result(self, name: str) -> Quantity:
        return Quantity(Result(self._setting, name))

    def subs(self: M, values: Mapping[Any, object] | None = None, /, **keywords: object) -> M:
        """The model with values for symbolic names, or with other values for its parameters.

        Examples
        --------
        >>> tk.LinearRidge(teacher="z", psi1="p", ridge=1, noise_std=0).subs(p=2, ridge=0).psi1
        2
        """
        setting, given = self._setting, named_values(values, keywords)
        if unknown := set(given) - {*setting.names, *setting.values, *setting.functions}:
            raise InputError(f"{min(unknown)} is not a parameter of this model.")
        names = {key: exact(given.pop(key), key) for key in setting.names if key in given}
        setting = setting.substituted(names)
        return type(self)(**{**setting.functions, **setting.values, **given})

    def sweep(
        self,
        *results: str,
        simulate: int = 0,
        size: int | None = None,
        rng: Any = None,
        n_jobs: int | None = None,
        **values: Any,
    ) -> Table:
        """Results over a grid of parameters, in float64, with ten right digits at every point.

        Parameters
        ----------
        *results : str
            Names such as "risk_before" or "tau3". The default is the model's risks.
        simulate : int
            A number of trials. Each result then gets a column of Estimates, ``<name>_simulated``,
            which `Table.plot` draws as dots with error bars.
        size : int, optional
            The input dimension d of those trials. The default is the largest that a check uses.
        rng, n_jobs
            As in `tk.check`.
        **values
            The values of each parameter or symbolic name; the last runs fastest. They may hold
            the limits 0 and inf. A result that diverges at a point is inf there.

        Examples
        --------
        >>> model = tk.LinearRidge(teacher="z", psi1=2, ridge=0, noise_std=1)
        >>> model.sweep("risk", psi1=[0.5, 1, 2, np.inf])["risk"]
        array([1.5, inf, 1. , 0. ])
        """
        dots = None
        if simulate is True or limits.whole_number(simulate or 0, "simulate"):
            trials = limits.whole_number(simulate, "simulate, a number of trials,", least=2)
            d = None if size is None else limits.whole_number(size, "size", least=2)
            dots = Dots(trials, d, rng, n_jobs)
        elif size is not None:
            raise InputError("size belongs to a simulation. Ask for one with simulate=<trials>.")
        return sweep(self._setting, results or self._main_results, named_values(None, values), dots)

    def _given(self) -> dict[str, Any]:
        return {**self._setting.functions, **self._setting.values}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._given():
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
        return self._given()[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._given()]

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A model cannot be changed. subs() gives a new one.")

    def __getstate__(self) -> Setting:
        return self._setting

    def __setstate__(self, setting: Setting) -> None:
        Model.__init__(self, setting)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self._setting == other._setting

    def __hash__(self) -> int:
        return hash(self._setting)

    def _equations(self) -> tuple[Step, ...]:
        return self._setting.equations(None)

    @printable
    def __repr__(self) -> str:
        given = [f"{role}={f.name!r}" for role, f in self._setting.functions.items()]
        given += [f"{key}={value}" for key, value in self._setting.values.items()]
        lines = [*(text for text, _ in self._assumptions), *map(str, self._equations())]
        return "\n  ".join([f"{type(self).__name__}({', '.join(given)})", *lines])

    def _repr_latex_(self) -> str:
        functions = ",\\ ".join(
            f"{_FUNCTION_SYMBOLS[role]}(z) = {to_math(f.expr)}"
            for role, f in self._setting.functions.items()
        )
        values = ",\\ ".join(
            SYMBOLS[key] + (f" = {to_math(x)}" if str(x) != key else r"\text{ free}")
            for key, x in self._setting.values.items()
        )
        lines = [rf"\textbf{{{type(self).__name__}:}}\ {functions}", values]
        lines += [latex for _, latex in self._assumptions]
        lines += [
            step.latex().replace("&&", r"\qquad").replace("&", "") for step in self._equations()
        ]
        rows = " \\\\\n".join(f"& {line}" for line in lines)
        return f"$\\displaystyle \\begin{{aligned}}\n{rows}\n\\end{{aligned}}$"
