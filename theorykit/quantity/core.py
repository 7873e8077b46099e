"""Quantity, the type of everything that theory computes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from theorykit import limits
from theorykit.definitions import composition, derived, intervals, showing, trials
from theorykit.definitions.arrays import ArrayFunction
from theorykit.definitions.definition import Definition, Formula, Values
from theorykit.definitions.minimum import Minimiser
from theorykit.definitions.naming import told_apart
from theorykit.definitions.typesetting import parameter_symbols
from theorykit.display.console import printable
from theorykit.display.latex import latex, latex_inside
from theorykit.display.steps import READ_AS, Step, Steps
from theorykit.errors import (
    DivergenceError,
    InputError,
    SuggestsAttributes,
    UnprovableError,
    suggestion,
)
from theorykit.formulas.symbols import spelled
from theorykit.montecarlo.simulator import Simulation
from theorykit.numerics.evaluate import evalf, missing_values, sign_of
from theorykit.numerics.precision import FLOAT_DIGITS
from theorykit.reading.averages import Average
from theorykit.reading.numbers import exact, named_values, substitution
from theorykit.reading.reader import names_in_abs, read_formula
from theorykit.tables.sweep import RIGHT_DIGITS, grid, sweep_table
from theorykit.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sympy.printing.latex import LatexPrinter

    from theorykit.means.averages import JointNormal
    from theorykit.montecarlo.verdict import Verdict
    from theorykit.proofs.enclosure import Enclosure

_HIGHEST_ORDER = 100


def _arithmetic(
    combine: Callable[[sympy.Expr, sympy.Expr], sympy.Expr], *, reflected: bool = False
) -> Callable[[Quantity, object], Quantity]:
    def method(self: Quantity, other: object) -> Quantity:
        parts = [self._definition]
        if isinstance(other, Quantity):
            parts += [] if other is self else [other._definition]
            operand = derived.slot(len(parts) - 1)
        elif getattr(other, "ndim", hasattr(other, "__matmul__")):  # An array or a Matrix.
            return NotImplemented
        else:
            operand = exact(other, "The other operand", allow_complex=True)
        operands = (operand, derived.slot(0)) if reflected else (derived.slot(0), operand)
        result = Quantity(
            derived.Combination(combine(*operands), tuple(parts), in_abs=names_in_abs(other))
        )
        return with_reading(result, *self._as_read, *getattr(other, "_as_read", ()))

    return method


def _comparison(compare: Callable[[int, int], bool]) -> Callable[[Quantity, object], bool]:
    def method(self: Quantity, other: object) -> bool:
        return compare(0 if self == other else sign_of((self - other)._definition.expr), 0)

    return method


class Quantity(SuggestsAttributes):
    """A number or formula that is exact, can give any digits, and can be checked by simulation.

    A Quantity is immutable, lazy and picklable. Arithmetic on Quantities gives a Quantity.

    Parameters
    ----------
    formula : str, number or SymPy expression
        Your own formula. Its names are real parameters.
    trial : callable, optional
        ``trial(rng)`` draws a number whose mean the formula claims to be. It also receives, as
        keywords, the parameters that it names.
    sizes : sequence of int, optional
        For a limit in d: the trial is then called as ``trial(rng, d)``.
    order : float
        The finite-size bias falls like ``d**-order``.

    Examples
    --------
    >>> q = tk.Quantity("sqrt(2/pi)", trial=lambda rng: abs(rng.standard_normal(1000)).mean())
    >>> q.evalf(30)
    0.797884560802865355879892119869
    >>> q.check(rng=0).status
    'agrees'
    """

    __slots__ = ("_as_read", "_definition")
    _definition: Definition
    _as_read: tuple[Step, ...]
    # Above that of SymPy's expressions, so that pi * q keeps its simulation as q * pi does.
    _op_priority = sympy.Expr._op_priority + 0.001

    def __init__(
        self,
        formula: object,
        *,
        trial: Callable[..., Any] | None = None,
        sizes: Sequence[int] | None = None,
        order: float = 1,
    ) -> None:
        as_read: tuple[Step, ...] = ()
        source = formula
        if isinstance(formula, str):
            expr = read_formula(formula, averages=True)
            as_read = (Step(READ_AS, None, expr),)
            formula = with_averages(expr)
        if isinstance(formula, Quantity):
            as_read = formula._as_read
            formula = formula._definition if trial is None else formula
        if not isinstance(formula, Definition):
            simulate: Callable[[Values], Simulation] | Simulation = derived.WITHOUT_TRIAL
            if trial is not None:
                simulator = trials.simulator_of(trial, sizes, order, "your trial")
                simulate = functools.partial(trials.at_values, simulator)
            formula = Formula(read_formula(formula), simulate, in_abs=names_in_abs(source))
        object.__setattr__(self, "_definition", formula)
        object.__setattr__(self, "_as_read", as_read)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Quantity cannot be changed. subs() gives a new one.")

    def __reduce__(self) -> tuple[object, ...]:
        return with_reading, (self._definition, *self._as_read)

    @property
    def expr(self) -> sympy.Expr:
        """The SymPy expression, in real symbols. Parts without a closed form stay as nodes."""
        return composition.written_out(self._definition.expr)

    @property
    def is_closed_form(self) -> bool:
        """Whether `expr` is free of unevaluated integrals and roots."""
        return composition.is_closed(self._definition.expr)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that still need values, sorted."""
        return self._definition.parameters()

    @property
    def steps(self) -> Steps:
        """How it was derived: the rules or equations used."""
        return Steps(told_apart(self._definition.steps()))

    @property
    def as_read(self) -> Steps:
        """What the text behind it was understood to mean. Jupyter shows this with the value."""
        return Steps(self._as_read)

    @property
    def rests_on(self) -> str:
        """The theorem, derivation or approximation behind a model's result."""
        return self._definition.label().rests_on

    def subs(self, /, *values: object, **keywords: object) -> Quantity:
        """Give parameters values, as keywords or, for names such as "lambda", in a mapping.

        SymPy's ``subs(a, 2)`` works too.

        Examples
        --------
        >>> tk.Quantity("a + lambda").subs({"lambda": 0.1}, a="1/3").expr
        13/30
        """
        named = substitution(values, keywords)
        given = {
            self._parameter(name): value_for(name, value, self._definition.takes_complex)
            for name, value in named.items()
        }
        if not given:
            return self
        updated = self._definition.with_values(given)
        return self._derived(derived.with_real_names(updated, names_in_abs(*named.values())))

    def evalf(self, digits: int | None = None) -> sympy.Float:
        """The value to `digits` significant digits, every one of them right.

        The default is 15 digits, or fewer for a method that cannot give as many. A value that
        is exactly 0 comes as the integer 0.

        Raises
        ------
        DivergenceError
            If the value is infinite.
        ConvergenceError
            If it cannot be computed to that many digits.

        Examples
        --------
        >>> tk.Quantity("1 - erf(30)").evalf(10)
        2.564656204e-393
        """
        if digits is None:
            value = self._definition.evalf_up_to(showing.SHOWN_DIGITS)
        else:
            value = self._definition.evalf(limits.checked_digits(digits))
        return value or sympy.S.Zero  # SymPy's Float(0) is not equal to 0.

    def enclosure(
        self, digits: int | None = None, *, over: Mapping[Any, tuple[object, object]] | None = None
    ) -> Enclosure:
        """Exact rational bounds, `lower` and `upper`, that are proved to hold the value.

        They agree to `digits` digits, 15 by default. `over` gives a range (low, high) for each
        parameter. The bounds then hold on the whole range, and each is within `digits` digits,
        6 by default, of the true extreme. The result's `steps` say what was proved and how.
        This needs the extra `proofs`.

        Raises
        ------
        InputError
            If no proof is known, with the reason.
        ConvergenceError
            If the work runs out. Its attribute `bounds` holds the best bounds so far.

        Examples
        --------
        >>> tk.expect("tanh(z)^2").enclosure(digits=10)
        [0.394294490397, 0.394294490398]
        >>> tk.expect("tanh(a*z)^2").enclosure(over={"a": (1, 2)}).lower > 0.39
        True
        """
        from theorykit.proofs.proving import enclose  # It loads the optional python-flint.

        if over is not None and not isinstance(over, Mapping):
            raise InputError('over must give each parameter a range, as in {"a": (1, 2)}.')
        definition, ranges = self._definition, {}
        for parameter, ends in (over or {}).items():
            definition, name, _ = Quantity(definition)._varying(parameter)
            ranges[name] = intervals.finite_range(ends, name)
        if missing := [name for name in definition.parameters() if name not in ranges]:
            raise missing_values(tuple(missing))
        for name, ends in ranges.items():
            intervals.require_in_domain(definition, name, ends)
        if reason := definition.why_unprovable():
            raise UnprovableError(reason)
        wanted = (6 if ranges else showing.SHOWN_DIGITS) if digits is None else digits
        return enclose(
            definition.expr, limits.checked_digits(wanted), ranges, [*definition.derivatives()]
        )

    def check(
        self,
        *,
        claim: object = None,
        sizes: Iterable[int] | None = None,
        order: float | None = None,
        tolerance: float | None = None,
        atol: float | None = None,
        max_trials: int | None = None,
        rng: object = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        **options: object,
    ) -> Verdict:
        """Compare the value, or someone else's `claim`, with a simulation of the defining object.

        The options are those of `tk.check`. One that is left out has this quantity's own default.

        Examples
        --------
        >>> tk.expect("relu(z)").check(claim=0.5, rng=0).status
        'disagrees'
        """
        from theorykit.montecarlo.checking import check_simulation

        if self.parameters:
            raise missing_values(self.parameters)
        claimed = self if claim is None else Quantity(claim)
        value = claimed._definition.evalf_up_to(FLOAT_DIGITS)
        return check_simulation(
            value,
            self._definition.simulation(),
            rng=rng,
            sizes=sizes,
            order=order,
            tolerance=tolerance,
            atol=atol,
            max_trials=max_trials,
            n_jobs=n_jobs,
            progress=progress,
            **options,
        )

    def diff(self, parameter: object, order: int = 1) -> Quantity:
        """The derivative in a parameter; in one that its model has fixed, at that value.

        Examples
        --------
        >>> tk.Quantity("exp(a^2/2)").diff("a").expr
        a*exp(a**2/2)
        """
        definition, name, fixed = self._varying(parameter)
        for _ in range(limits.whole_number(order, "order", most=_HIGHEST_ORDER)):
            definition = derived.Derivative(definition, name)
        return self._derived(derived.given(definition, fixed))

    def series(self, parameter: object, x0: object = 0, n: int = 6) -> Quantity:
        """The expansion in a parameter about `x0`, without the powers from `n` on.

        It is from above, unless the formula is real only below, as a kernel is at ρ = 1.

        Examples
        --------
        >>> tk.Quantity("exp(a^2/2)").series("a", 0, 4).expr
        a**2/2 + 1
        """
        terms = limits.whole_number(n, "n", least=1, most=_HIGHEST_ORDER)
        definition, name, _ = self._varying(parameter)
        return self._derived(derived.series_of(definition, name, exact(x0, "x0"), terms))

    def limit(self, parameter: object, point: object, *, dir: str | None = None) -> Quantity:
        """The limit as a parameter tends to `point`, which may be "oo".

        `dir` is "+" from above or "-" from below. Without it the two sides must agree, unless
        the point is 0 and the parameter is positive.

        Examples
        --------
        >>> tk.Quantity("atan(a)").limit("a", "oo").expr
        pi/2
        """
        (definition, name, _), at = self._varying(parameter), exact(point, "point")
        if dir not in (None, "+", "-", "+-"):
            raise InputError(f"dir must be '+' or '-', not {dir!r}.")
        return self._derived(derived.limit_of(definition, name, at, dir or "+-"))

    def argmin(self, parameter: object, *, within: tuple[object, object] | None = None) -> Quantity:
        """The value of a parameter at which it is least, as a Quantity in the other parameters.

        `within` is the range searched, whose ends may be infinite. The default is all the values
        that the parameter can have. If the quantity keeps falling towards an end, that end is the
        answer. Of equal minima the largest is given.

        Local minima are found on a grid, so one that is much narrower than its distance from 0 can
        be missed. Without a closed form the grid has about 8 points a decade.

        Examples
        --------
        >>> tk.Quantity("l + s^2/l").argmin("l", within=(0, "oo")).subs(s=3).expr
        3
        """
        definition, name, _ = self._varying(parameter)
        within = intervals.domain_of(definition, name) if within is None else within
        low, high = intervals.read_interval(within, "within")
        return self._derived(Minimiser(definition, name, low, high))

    def sweep(self, values: Mapping[Any, object] | None = None, /, **keywords: object) -> Table:
        """Its values in float64, to 10 digits, over a grid whose last name runs fastest.

        A point without a value is NaN. The column has the quantity's name, or else is "value".

        Examples
        --------
        >>> tk.Quantity("a*b").sweep(a=[1, 2], b=[3, 4])["value"]
        array([3., 4., 6., 8.])
        """
        axes, definition = named_values(values, keywords), self._definition
        if not axes:
            raise InputError("Give values to sweep over, as keywords such as a=[1, 2].")
        for name in axes:
            definition = Quantity(definition)._varying(name)[0]
        free = Quantity(definition)
        if missing := [name for name in free.parameters if name not in axes]:
            raise missing_values(tuple(missing))
        points = grid(axes, allow_complex=definition.takes_complex)
        column = free.to_numpy()(*(points[name] for name in free.parameters))
        label = definition.label()
        heading = label.name if label.name.isidentifier() and label.name not in axes else "value"
        symbols = {name: latex(sympy.Symbol(name)) for name in axes}
        symbols |= parameter_symbols(definition)
        symbols |= {heading: label.symbol} if label.symbol else {}
        results = {heading: np.broadcast_to(column, len(next(iter(points.values())))).copy()}
        digits = min(RIGHT_DIGITS, definition.most_digits())
        return sweep_table(points, results, symbols=symbols, right_digits=digits)

    def to_numpy(self) -> ArrayFunction:
        """A fast float64 function of `parameters`, given in that order or by keyword.

        Its values have about 10 right digits: a point at which float64 loses more is redone with
        higher precision. A point without a value gives NaN.

        Examples
        --------
        >>> tk.Quantity("a^2 + b").to_numpy()([1, 2, 3], b=1)
        array([ 2.,  5., 10.])
        """
        definition = self._definition
        return ArrayFunction(definition, definition.array_function(), self.parameters)

    def plot(self, ax: Axes | None = None, *, limits: tuple[float, float] | None = None) -> Axes:
        """Draw it against its only parameter, between `limits`, and return the Axes.

        Examples
        --------
        >>> tk.dual_kernel("relu").plot().get_xlabel()
        '$\\\\rho$'
        """
        if len(self.parameters) != 1:
            raise InputError(
                f"A plot needs exactly one parameter, but this has {len(self.parameters)}. "
                "Give the others values with subs()."
            )
        return showing.draw(self._definition, ax, limits)

    def to_latex(self) -> str:
        r"""LaTeX for a paper's math mode, with a "where" list that defines its symbols.

        Examples
        --------
        >>> tk.Quantity("a/2").to_latex()
        '\\frac{a}{2}'
        """
        return showing.as_math(self._definition)

    def _derived(self, definition: Definition) -> Quantity:
        return with_reading(definition, *self._as_read)

    def _parameter(self, key: object) -> str:
        name, known = spelled(key), self.parameters
        if name not in known and name not in self._definition.idle_names():
            have = f"Its parameters are {', '.join(known)}." if known else "It has none."
            if self._definition.freed(name):
                have = f"Its model has fixed it: change it there, with model.subs({name}=…)."
            hint = suggestion(name, known)
            raise InputError(f"{name} is not a parameter of this quantity. {have}{hint}")
        return name

    def _varying(self, key: object) -> tuple[Definition, str, Values]:
        if freed := self._definition.freed(spelled(key)):
            return freed[0], spelled(key), freed[1]
        return self._definition, self._parameter(key), {}

    def __float__(self) -> float:
        if (value := self._definition.in_float64()).imag:
            raise InputError(f"The value {self.evalf(6)} is not real. Use complex() or evalf().")
        return value.real

    def __complex__(self) -> complex:
        return complex(self._definition.in_float64())

    def __int__(self) -> int:
        sign = sign_of(self._definition.expr)
        return sign * _floor(sign * self._definition.expr)

    def __round__(self, places: int | None = None) -> float:
        return round(float(self), places)

    def __bool__(self) -> bool:
        return bool(self._definition.evalf_up_to(2))

    def __eq__(self, other: object) -> bool:
        """Whether the formulas are the same as written. `tk.verify` compares their values."""
        if isinstance(other, Quantity) and self._definition.expr == other._definition.expr:
            return True
        try:
            return not isinstance(other, str) and self.expr == read_formula(other)
        except InputError:
            return NotImplemented

    def __hash__(self) -> int:
        return hash(composition.written_if_short(self._definition.expr))

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, reflected=True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, reflected=True)
    __pow__, __rpow__ = _arithmetic(operator.pow), _arithmetic(operator.pow, reflected=True)
    __truediv__ = _arithmetic(operator.truediv)
    __rtruediv__ = _arithmetic(operator.truediv, reflected=True)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __pos__(self) -> Quantity:
        return self

    def __neg__(self) -> Quantity:
        return self * -1

    def __abs__(self) -> Quantity:
        return Quantity(derived.Combination(sympy.Abs(derived.slot(0)), (self._definition,)))

    def _sympy_(self) -> sympy.Expr:
        return self.expr

    def _latex(self, printer: LatexPrinter) -> str:
        return latex_inside(composition.written_if_short(self._definition.expr), printer)

    def __format__(self, spec: str) -> str:
        return showing.formatted(self._definition, spec) if spec else repr(self)

    @printable
    def __repr__(self) -> str:
        return showing.as_text(self._definition)

    def _repr_latex_(self) -> str:
        return showing.as_latex(self._definition, self._as_read)


def with_reading(source: Quantity | Definition, *as_read: Step) -> Quantity:
    """The Quantity, with the lines that show what its text was understood to mean."""
    quantity = Quantity(source)
    object.__setattr__(quantity, "_as_read", tuple(dict.fromkeys(as_read)))
    return quantity


def with_averages(expr: sympy.Expr, given: JointNormal | None = None) -> Quantity | sympy.Expr:
    """The Quantity of a formula with typed averages. A formula without any is left as it is."""
    if not expr.has(Average):
        return expr
    # Most formulas have no averages, and the means take long to import.
    from theorykit.means.averages import JointNormal
    from theorykit.means.definition import typed_averages

    law = given or JointNormal()
    return with_reading(typed_averages(expr, law), Step(READ_AS, None, law.with_nodes(expr)))


def value_for(name: str, value: object, allow_complex: bool = False) -> sympy.Expr:
    """The exact value of a parameter. A long Quantity goes in as a named part."""
    if isinstance(value, Quantity):
        expr = value._definition.expr
        value = expr if expr.has(sympy.I) or expr.is_infinite else composition.as_part(expr)
    return exact(value, name, allow_complex=allow_complex)


def definition_of(quantity: Quantity) -> Definition:
    """The Definition of a Quantity, for theorykit's own use."""
    return quantity._definition


def _floor(expr: sympy.Expr) -> int:
    size = evalf(expr, 2)
    if size.is_infinite:
        raise DivergenceError("The value is infinite, so it is no int.")
    if abs(size) > 10**limits.DIGITS:
        raise InputError(f"As an int the value is past the limit of {limits.DIGITS:,} digits.")
    nearest = int(evalf(expr, len(str(int(size))) + 2) + sympy.S.Half)
    return nearest - (sign_of(expr - nearest) < 0)
