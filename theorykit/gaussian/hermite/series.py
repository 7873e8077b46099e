"""Hermite series, their projections and their norms."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import sympy

from theorykit import limits
from theorykit.definitions.definition import Definition, Label
from theorykit.definitions.derived import Combination, slot
from theorykit.definitions.showing import and_as_read
from theorykit.display.console import printable
from theorykit.display.latex import latex
from theorykit.display.lines import CELL, in_notebook, stacked, where_list
from theorykit.display.steps import function_as_read
from theorykit.errors import DivergenceError, InputError, SuggestsAttributes
from theorykit.formulas.symbols import Z
from theorykit.gaussian.activation import Activation, activation
from theorykit.gaussian.hermite import showing
from theorykit.gaussian.hermite.coefficient import Coefficient, GeneralTerm
from theorykit.gaussian.hermite.conventions import MONIC, ORTHONORMAL, PHYSICISTS, Convention
from theorykit.gaussian.hermite.expansion import Expansion, expansion_of
from theorykit.gaussian.hermite.joint import JointSeries, read_joint_link
from theorykit.gaussian.hermite.polynomials import K
from theorykit.means.definition import GaussianMean
from theorykit.means.law import names_from
from theorykit.means.mean import mean
from theorykit.means.weak_derivative import weak_derivative
from theorykit.numerics.evaluate import is_proved_zero
from theorykit.quantity.core import Quantity, value_for, with_reading
from theorykit.reading.catalogue import orthonormal_hermite

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@overload
def hermite(
    function: object, *, variable: str | sympy.Symbol | None = None, positive: object = ()
) -> HermiteSeries: ...
@overload
def hermite(
    function: object, *, variable: object, positive: object = ()
) -> HermiteSeries | JointSeries: ...
def hermite(
    function: object, *, variable: object = None, positive: object = ()
) -> HermiteSeries | JointSeries:
    """The series f = Σ c_k h_k, with c_k = E[f(z) h_k(z)] for z ~ N(0, 1).

    Here h_k = He_k/√k! is orthonormal, so that Σ c_k² = E f². The function is taken as it is,
    not centred.

    Parameters
    ----------
    function : str, SymPy expression or Activation
        Names other than the variable are real parameters.
    variable : str or list of str, optional
        The name of the variable. The default is z, or else the formula's only name. With several
        names, which are z1, z2, … by default, the variables are independent, and ``h[1, 2]`` is
        the coefficient of h_1(z1) h_2(z2).
    positive : list of str
        Parameters that are known to be positive, which can shorten the answers.

    Raises
    ------
    DivergenceError
        If E f² is infinite, so that there is no series.

    Examples
    --------
    >>> h = tk.hermite("relu")
    >>> h[2].expr
    1/(2*sqrt(pi))
    >>> tk.hermite("tanh").coefficients(4, digits=10)
    [0, 0.6057055096, 0, -0.1484371908]
    >>> tk.hermite("exp(a*z)").general_term.expr
    a**k*exp(a**2/2)/sqrt(factorial(k))
    >>> tk.hermite("z1*z2 + tanh(z3)", variable=["z1", "z2", "z3"])[1, 1, 0].expr
    1
    """
    if (joint := read_joint_link(function, variable, positive)) is not None:
        return JointSeries(joint)
    return HermiteSeries(read_link(function, variable, positive))


def read_link(function: object, variable: object, positive: object) -> Activation:
    """A function with its positive parameters marked."""
    if variable is not None:
        variable, *others = names_from(variable, "variable") or ("",)
        if others or not variable:
            raise InputError("This takes a function of one variable. Give variable one name.")
    link = activation(function, variable=variable)
    return Activation(GaussianMean(link.expr).assuming_positive(positive).integrand, link.name)


@dataclass(frozen=True, repr=False)
class HermiteSeries(SuggestsAttributes):
    """The Hermite series of a function. Get one from `tk.hermite`.

    ``h[k]`` is the coefficient of degree k, a Quantity, and ``h[:5]`` a list of them. The
    polynomials are the orthonormal h_k; `monic` and `physicists` give the series in the others.

    Examples
    --------
    >>> h = tk.hermite("z^3")
    >>> h
    3*h1 + sqrt(6)*h3
    >>> h.above(1).squared_norm.expr
    6
    """

    _function: Activation
    _convention: Convention = ORTHONORMAL
    # A projection keeps the degrees from _start up to, but not including, _stop.
    _start: int = 0
    _stop: int | None = None

    __iter__ = None  # Otherwise Python would iterate through __getitem__, without end.

    def __post_init__(self) -> None:
        self._expansion.require_square_integrable()

    @property
    def _expansion(self) -> Expansion:
        return expansion_of(self._convention.standardized(self._function.expr))

    def _keeps(self, k: int) -> bool:
        return self._start <= k and (self._stop is None or k < self._stop)

    def __getitem__(self, k: Any) -> Any:
        if isinstance(k, slice):
            if k.stop is None:
                raise InputError("A slice of a series needs an end, as in h[:5].")
            step = limits.whole_number(1 if k.step is None else k.step, "The step", least=1)
            return [self[j] for j in range(_degree(k.start or 0), _degree(k.stop), step)]
        if isinstance(k, str | sympy.Expr) and (formula := value_for("k", k)).free_symbols:
            return self._in_degree(formula)
        degree = _degree(k)
        function = self._expansion.expr if self._keeps(degree) else sympy.S.Zero
        coefficient = Quantity(Coefficient(function, degree, self._convention))
        return with_reading(coefficient, function_as_read("f", self._function.expr))

    def _in_degree(self, degree: sympy.Expr) -> Quantity:
        if (term := self.general_term) is None:
            raise InputError(
                f"No formula is known for the coefficients of {self._name}, so the degree must be "
                "a number. The sum of c_k² ρ^k is dual_kernel(f), and a tail's is above(l).norm^2."
            )
        return term.subs(k=degree)

    def coefficients(self, n: int, *, digits: int = 15) -> list[sympy.Float]:
        """The coefficients of degrees 0 to n − 1, each to `digits` significant digits.

        However small a coefficient is, each of its digits is right, and a 0 is exact.

        Raises
        ------
        ConvergenceError
            If the digits cannot be had, or a coefficient cannot be told from 0.

        Examples
        --------
        >>> tk.hermite("softplus").coefficients(101, digits=10)[-2:]
        [0, -1.793851190e-14]
        """
        degrees = range(limits.whole_number(n, "n", most=limits.HERMITE_COEFFICIENTS))
        digits = limits.checked_digits(digits)
        kept = [k for k in degrees if self._keeps(k)]
        values = dict(
            zip(kept, self._expansion.digits(kept, digits, self._convention), strict=True)
        )
        return [values.get(k, sympy.S.Zero) for k in degrees]

    @property
    def general_term(self) -> Quantity | None:
        """The coefficient as a Quantity in k, right for each k ≥ 0; None if the rules give none.

        Examples
        --------
        >>> term = tk.hermite("sin").general_term
        >>> term
        c_k = exp(-1/2)*sin(pi*k/2)/sqrt(factorial(k))
        >>> term.subs(k=3).evalf(6)
        -0.247615
        """
        if (formula := self._formula_in_k()) is None:
            return None
        name = f"{self._convention.letter}_k"
        return Quantity(GeneralTerm(self, formula, Label(name, name)))

    def _formula_in_k(self) -> sympy.Expr | None:
        if K.name in self.parameters:
            raise InputError("k is the degree in a general term. Rename the parameter k.")
        scale = sympy.sqrt(sympy.factorial(K)) * sympy.sqrt(self._convention.squared_norm(K))
        if self._stop is not None:
            cases = [(self[k].expr, sympy.Eq(K, k)) for k in range(self._start, self._stop)]
            return sympy.Piecewise(*(case for case in cases if case[0] != 0), (0, True))
        term = self._expansion.general_term(scale)
        return term if term is None else sympy.Piecewise((0, self._start > K), (term, True))

    @property
    def degree(self) -> int | float:
        """The highest degree with a coefficient other than 0; `math.inf` if there is none such.

        Examples
        --------
        >>> tk.hermite("h2 + h5").degree, tk.hermite("tanh").degree
        (5, inf)
        """
        if self._stop is None:
            degree = self._expansion.degree
            return degree if degree >= self._start else 0
        degrees = reversed(range(self._start, self._stop))
        return next((k for k in degrees if not self._expansion.is_proved_zero(k)), 0)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that still need values, sorted."""
        return self._function.parameters

    def subs(
        self, values: Mapping[Any, object] | None = None, /, **keywords: object
    ) -> HermiteSeries:
        """Give parameters values, as keywords or in a mapping."""
        return dataclasses.replace(self, _function=self._function.subs(values, **keywords))

    @property
    def monic(self) -> HermiteSeries:
        """The series f = Σ a_k He_k, in which a_k = E[f He_k]/k!.

        Examples
        --------
        >>> tk.hermite("z^3").monic
        3*He1 + He3
        """
        return self._in(MONIC)

    @property
    def physicists(self) -> HermiteSeries:
        """The series f = Σ b_k H_k. Its norms and projections are those of z ~ N(0, 1/2).

        Examples
        --------
        >>> tk.hermite("8*z^3").physicists
        6*H1 + H3
        """
        return self._in(PHYSICISTS)

    def _in(self, convention: Convention) -> HermiteSeries:
        if convention.base == self._convention.base:
            return dataclasses.replace(self, _convention=convention)
        # Under another weight a projection is no longer one: it is just a function.
        return HermiteSeries(Activation(self.expr, self._name), convention)

    def up_to(self, degree: int) -> HermiteSeries:
        """The projection P_{≤l} f on the polynomials of degree at most l.

        Examples
        --------
        >>> tk.hermite("relu").up_to(1).expr
        z/2 + sqrt(2)/(2*sqrt(pi))
        """
        stop = _degree(degree) + 1
        return dataclasses.replace(
            self, _stop=stop if self._stop is None else min(stop, self._stop)
        )

    def above(self, degree: int) -> HermiteSeries:
        """The projection P_{>l} f = f − P_{≤l} f.

        Examples
        --------
        >>> tk.hermite("relu").above(1).squared_norm.expr
        1/4 - 1/(2*pi)
        """
        return dataclasses.replace(self, _start=max(_degree(degree) + 1, self._start))

    @property
    def expr(self) -> sympy.Expr:
        """The function that the series sums to, in z."""
        expansion = self._expansion
        terms = [expansion.coefficient(k) * orthonormal_hermite(k, Z) for k in self._listed()]
        polynomial = self._convention.restored(sympy.Add(*terms))
        return self._function.expr - polynomial if self._stop is None else polynomial

    @property
    def squared_norm(self) -> Quantity:
        """E f², which is Σ c_k² by Parseval's identity."""
        function = self._expansion.expr
        parts: list[Definition] = [Coefficient(function, k) for k in self._listed()]
        formula = sympy.Add(*(slot(index) ** 2 for index in range(len(parts))))
        if self._stop is None:
            formula = slot(len(parts)) - formula
            parts.append(GaussianMean(function**2))
        parts = parts or [GaussianMean(sympy.S.Zero)]
        label = Label("squared norm", rf"\|{self._operators}f\|^2")
        return Quantity(Combination(formula, tuple(parts), label))

    @property
    def norm(self) -> Quantity:
        """√(E f²)."""
        label = Label("norm", rf"\|{self._operators}f\|")
        return Quantity(Combination(sympy.sqrt(slot(0)), (self.squared_norm._definition,), label))

    def _listed(self) -> list[int]:
        """The degrees that are kept, if they are finitely many, and else those that are not."""
        degrees = range(self._start) if self._stop is None else range(self._start, self._stop)
        return [k for k in degrees if not self._expansion.vanishes(k)]

    @property
    def _operators(self) -> str:
        below = "" if self._stop is None else rf"P_{{\leq {self._stop - 1}}} "
        return below + (f"P_{{>{self._start - 1}}} " if self._start else "")

    @property
    def _name(self) -> str:
        return f"projected {self._function.name}" if self._operators else self._function.name

    def derivative(self) -> HermiteSeries:
        """The series of f′, whose orthonormal coefficients are √(k + 1) c_{k+1}.

        Raises
        ------
        DivergenceError
            If f jumps, or E f′² is infinite for another reason.

        Examples
        --------
        >>> tk.hermite("relu").derivative()[0].expr
        1/2
        """
        try:
            return self._with_slope(weak_derivative(self._function.expr, Z))
        except (DivergenceError, InputError):
            if self._stop is None:
                raise
        return self._with_slope(self.expr.diff(Z))

    def _with_slope(self, slope: sympy.Expr) -> HermiteSeries:
        name = self._function.name
        deltas = slope.atoms(sympy.DiracDelta)
        if not all(is_proved_zero(mean(slope.coeff(delta) ** 2 * delta)) for delta in deltas):
            raise DivergenceError(
                f"{name} jumps, so its derivative holds a point mass and has no Hermite series. "
                "Differentiate a projection, as in up_to(10).derivative()."
            )
        slope = slope.xreplace(dict.fromkeys(deltas, sympy.S.Zero))
        stop = None if self._stop is None else max(self._stop - 1, 0)
        function = Activation(slope, f"derivative of {name}")
        return HermiteSeries(function, self._convention, max(self._start - 1, 0), stop)

    def plot(self, ax: Axes | None = None, *, n: int = 31) -> Axes:
        """Draw the sizes of the first `n` coefficients; hollow dots are negative ones."""
        values = self.coefficients(n, digits=3)
        return showing.plot(values, self._convention, self._name, ax)

    def to_latex(self) -> str:
        r"""Its first terms as a paper prints them, for math mode, with the function and the basis.

        Examples
        --------
        >>> r"\frac{1}{\sqrt{2 \pi}}" in tk.hermite("relu").to_latex()
        True
        """
        series = f"{self._operators}f = {self._leading_terms().latex()}"
        function = f"f(z) = {latex(self._function.expr)}"
        return stacked(
            [series, *where_list([function, *showing.basis(self._convention.polynomial_latex)])]
        )

    def _sympy_(self) -> sympy.Expr:
        return self.expr

    def _leading_terms(self) -> showing.Terms:
        stop = self._stop if self._stop is not None else self._expansion.stop
        return showing.Terms(self._expansion, self._convention, self._start, stop)

    def _latex(self, printer: Any) -> str:
        return self._leading_terms().latex()

    @printable
    def __repr__(self) -> str:
        return self._leading_terms().text()

    def _repr_latex_(self) -> str:
        series = f"{self._operators}f = {self._leading_terms().latex()}"
        as_read = function_as_read("f", self._function.expr)
        return in_notebook(stacked(and_as_read([series], [as_read]), CELL))


def _degree(k: object) -> int:
    return limits.whole_number(k, "A degree", most=limits.HERMITE_COEFFICIENTS)
