"""Random and diagonal matrices whose sides are multiples of d, and expressions in them."""

from __future__ import annotations

import itertools
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import sympy

from theorykit.display.console import printable
from theorykit.display.latex import as_in_notebook
from theorykit.distributions.law import Distribution
from theorykit.errors import InputError, SuggestsAttributes
from theorykit.formulas.symbols import Z, names_in, spelled, substitute, symbol
from theorykit.gaussian.activation import activation as read_activation
from theorykit.matrices import terms, writing
from theorykit.matrices.diagonals import columns_of, read_spectrum
from theorykit.matrices.equivalence import require_gaussian_entries
from theorykit.matrices.pencils.modular import is_symmetric
from theorykit.matrices.terms import Tag, Term
from theorykit.matrices.usage import WrongCallError, usage
from theorykit.reading.numbers import exact
from theorykit.reading.reader import names_in_abs, read_formula, read_function

_serials = itertools.count()


@usage("gaussian_matrix(rows, cols), with both sides as multiples of d")
def gaussian_matrix(rows: object, cols: object, *, name: str | None = None) -> Matrix:
    """A (rows × d) by (cols × d) matrix with independent N(0, 1/d) entries, as d grows.

    Each call gives a new matrix, independent of all others.

    Parameters
    ----------
    rows, cols : number or str
        The sides, as multiples of d. They may be names.
    name : str, optional
        What displays and errors call it. The default is X, numbered if there are several.

    Examples
    --------
    >>> X = tk.gaussian_matrix(rows="psi", cols=1)
    >>> (X.T @ X / "psi" + "z").inv()
    (X.T @ X / psi + z).inv() is d × d
    """
    return Matrix(terms.gaussian(_number(rows, "rows"), _number(cols, "cols"), _tag(name)))


@usage("wigner_matrix(1) for a symmetric matrix of side d")
def wigner_matrix(size: object, *, name: str | None = None) -> Matrix:
    """A symmetric Gaussian matrix of side size × d, with entries of variance 1/d.

    Its eigenvalues follow the semicircle law on ±2√size. Each call gives a new, independent one.

    Parameters
    ----------
    size : number or str
        The side, as a multiple of d.
    name : str, optional
        What displays and errors call it. The default is W, numbered if there are several.

    Examples
    --------
    >>> tk.limit_trace(tk.wigner_matrix(1) ** 6).expr
    5
    """
    return Matrix(terms.wigner(_number(size, "size"), _tag(name)))


@usage("haar_matrix(size), or with a pair in brackets, haar_matrix((rows, cols))")
def haar_matrix(size: object, *, name: str | None = None) -> Matrix:
    """A uniformly random orthogonal matrix of side size × d.

    With such an O, the matrix O B Oᵀ is free from every other, so the spectrum of A + O B Oᵀ is the
    free sum of those of A and B. Each call gives a new, independent one.

    Parameters
    ----------
    size : number, str or pair
        The side, as a multiple of d. A pair (rows, cols) gives the first rows or columns of an
        orthogonal matrix: O Oᵀ = I if it is wide, and Oᵀ O = I if it is tall.
    name : str, optional
        What displays and errors call it. The default is O, numbered if there are several.

    Examples
    --------
    >>> O, signs = tk.haar_matrix(1), tk.diagonal_matrix(1, [-1, 1])
    >>> tk.limit_trace((signs + O @ signs @ O.T) ** 4).expr
    6
    >>> sketch = tk.haar_matrix(("1/4", 1))
    >>> tk.limit_trace(sketch.T @ sketch).expr
    1/4
    """
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise InputError(f"size must be one side or a pair (rows, cols), not {size!r}.")
    rows, cols = (_number(side, "size") for side in sides)
    return Matrix(terms.haar(rows, cols, _tag(name)))


@usage("random_features('relu', X, W), with the two factors apart")
def random_features(
    activation: object, inputs: Matrix, weights: Matrix, *, name: str | None = None
) -> Matrix:
    """σ(√d X W)/√d, with σ applied to each entry, less its Gaussian mean.

    If the entries of √d X W have the variance q, it acts in traces as μ1 X W + μ2 Z for a Gaussian
    Z, with μ1 = E σ′(√q z) and μ2² = Var σ(√q z) − q μ1². A check samples the real activation.

    Parameters
    ----------
    activation : str or Activation
        σ, as `tk.activation` takes it.
    inputs, weights : Matrix
        X and W. Either may be an expression, such as the features of an earlier layer. X must begin
        with a Gaussian or Haar matrix, or W end with one, that stands nowhere else in them.
    name : str, optional
        What displays and errors call it. The default is F, numbered if there are several.

    Examples
    --------
    >>> X, W = tk.gaussian_matrix(2, 1), tk.gaussian_matrix(1, 3)
    >>> F = tk.random_features("relu", X, W)
    >>> tk.limit_trace(F @ F.T / 3).expr
    1/2 - 1/(2*pi)
    """
    if not (isinstance(inputs, Matrix) and isinstance(weights, Matrix)):
        raise InputError("The inputs and weights must be matrices, as from tk.gaussian_matrix.")
    formula = read_activation(activation).expr
    formula = _with_plain_symbols(formula).xreplace({Z: terms.VARIABLE})
    argument = terms.multiply(inputs._term, weights._term)
    require_gaussian_entries(argument)
    return Matrix(terms.features(sympy.Lambda(terms.VARIABLE, formula), argument, _tag(name)))


@usage("diagonal_matrix(size, spectrum), as in diagonal_matrix(1, [1, 2])")
def diagonal_matrix(size: object, spectrum: object, *, name: str | None = None) -> Any:
    """A fixed diagonal matrix of side size × d.

    Its entries stand in the order given, which settles how two diagonal matrices of one size line
    up. It also takes fractional powers, such as ``D**0.5``, and any function through ``D.apply``.

    Parameters
    ----------
    size : number or str
        The side, as a multiple of d.
    spectrum : dict, list, array or distribution
        The share of each eigenvalue, a list of eigenvalues with equal shares, or anything else that
        `tk.distribution` takes. It may hold names. If all negative entries of a list of floats are
        of the size of rounding errors, they are taken as 0, with a warning.
    name : str, optional
        What displays and errors call it. The default is D, numbered if there are several.

    Returns
    -------
    Matrix
        For a law of pairs, a pair of matrices whose entries are drawn together.

    Examples
    --------
    >>> D = tk.diagonal_matrix(size=1, spectrum={1: "1/2", 2: "1/2"})
    >>> tk.limit_trace(D @ D).expr
    5/2
    >>> S, B = tk.diagonal_matrix(1, {(1, 0): "3/4", (4, 1): "1/4"})
    >>> tk.limit_trace(S @ B).expr
    1
    """
    law = Distribution(
        _with_plain_symbols(sympy.Tuple(*read_spectrum(spectrum, "spectrum").components))
    )
    side, columns = _number(size, "size"), columns_of(law)
    names = (
        [name] if len(columns) == 1 else [name and f"{name}{k + 1}" for k in range(len(columns))]
    )
    made = [
        Matrix(terms.diagonal(side, x, _tag(own))) for x, own in zip(columns, names, strict=True)
    ]
    return made[0] if len(made) == 1 else tuple(made)


@dataclass(frozen=True, repr=False)
class Matrix(SuggestsAttributes):
    """An expression in random and diagonal matrices, for `limit_trace` and `limit_spectrum`.

    It is built with ``@``, ``+``, ``-``, ``**``, `T`, `inv`, `pinv` and `apply`, and ``*`` and
    ``/`` by scalars. A scalar is a number, a formula or a Quantity; in a sum it stands for c I.
    """

    _term: Term
    # Names that were typed under a modulus. They must stay real, since |z|² has been read as z².
    _in_abs: frozenset[str] = frozenset()

    __array_ufunc__ = None  # NumPy numbers on the left then leave the operation to this class.

    def __array_function__(self, function: Callable[..., object], *others: object) -> NoReturn:
        raise WrongCallError(
            f"NumPy's {function.__name__} needs entries, and this matrix stands for a limit. Use "
            "its .inv(), .pinv() or .apply('exp(x)'), and tk.limit_trace or tk.limit_spectrum."
        )

    @property
    def shape(self) -> tuple[sympy.Expr, sympy.Expr]:
        """The numbers of rows and columns, as multiples of d."""
        return self._term.shape

    @property
    def T(self) -> Matrix:
        """The transpose."""
        return self._with(terms.transpose(self._term))

    def inv(self) -> Matrix:
        """The inverse. It must stay bounded as d grows, which `limit_trace` checks."""
        return self**-1

    def pinv(self) -> Matrix:
        """The pseudo-inverse. Its singular values must stay bounded as d grows.

        Examples
        --------
        >>> X = tk.gaussian_matrix("1/4", 1)
        >>> tk.limit_trace(X.pinv() @ X).expr
        1/4
        """
        return self._with(terms.pinv(self._term))

    def apply(self, function: object) -> Matrix:
        """A function of this symmetric matrix: a formula in its eigenvalue x.

        Other names in the formula are parameters. The function of a diagonal matrix is diagonal,
        with its entries in the same order.

        Examples
        --------
        >>> X = tk.gaussian_matrix(2, 1)
        >>> tk.limit_trace((X.T @ X).apply("exp(-t*x)")).subs(t=0.5).evalf(10)
        0.4525101661
        """
        formula = read_formula(function)
        if "x" not in names_in(formula):
            formula, variable = read_function(function), "z"
        else:
            variable = "x"
        if formula.has(sympy.I):
            raise InputError(f"A function of a matrix must be real, but {formula} is not.")
        formula = substitute(_with_plain_symbols(formula), {variable: terms.VARIABLE})
        return self._with(self._function(formula, "A function of a matrix")._term, function)

    def _with(self, term: Term, other: object = None) -> Matrix:
        """The matrix `term`, which was made from this one and from `other`."""
        names = other._in_abs if isinstance(other, Matrix) else names_in_abs(other)
        return Matrix(term, self._in_abs | names)

    def _function(self, formula: sympy.Expr, what: str) -> Matrix:
        terms.require_square(self._term, what)
        if not is_symmetric(self._term):
            raise InputError(
                f"{what} needs a symmetric matrix, but {writing.text(self._term)} is not "
                "symmetric. For its singular values take A.T @ A."
            )
        return self._with(terms.function(formula, self._term))

    def __add__(self, other: object) -> Matrix:
        return self._with(terms.add(self._term, _operand(other)), other)

    def __radd__(self, other: object) -> Matrix:
        if isinstance(other, int) and other == 0:  # Python's sum() starts from it.
            return self
        return self._with(terms.add(_operand(other), self._term), other)

    def __sub__(self, other: object) -> Matrix:
        negated = -(other if isinstance(other, Matrix) else _number(other, "A scalar"))
        return self._with((self + negated)._term, other)

    def __rsub__(self, other: object) -> Matrix:
        return (-self).__radd__(other)

    def __neg__(self) -> Matrix:
        return self * -1

    def __pos__(self) -> Matrix:
        return self

    def __matmul__(self, other: object) -> Matrix:
        return self._with(terms.multiply(self._term, _operand(other)), other)

    def __mul__(self, other: object) -> Matrix:
        if isinstance(other, Matrix):
            raise InputError("* takes a scalar. For the product of two matrices write A @ B.")
        return self @ other

    __rmul__ = __rmatmul__ = __mul__

    def __truediv__(self, other: object) -> Matrix:
        if isinstance(other, Matrix):
            return other.__rtruediv__(self)
        if (divisor := _number(other, "A divisor")) == 0:
            raise InputError(f"{writing.text(self._term)} is divided by 0.")
        return self._with((self @ (1 / divisor))._term, other)

    def __rtruediv__(self, other: object) -> NoReturn:
        raise InputError("Nothing can be divided by a matrix. Use its .inv().")

    def __pow__(self, exponent: object) -> Matrix:
        value = _with_plain_symbols(exact(exponent, "The exponent"))
        if value.is_infinite:
            raise InputError("The exponent must be finite.")
        if value.is_Integer or (value.is_Rational and not self._term.is_random):
            return self._with(terms.power(self._term, value))
        return self._function(terms.VARIABLE**value, "A power that is not a whole number")

    @printable
    def __repr__(self) -> str:
        return writing.described(self._term)[0]

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {writing.latex(self._term)}$"

    _latex = as_in_notebook


def term_of(matrix: object, what: str) -> Term:
    """The tree of a square Matrix, which `what` needs."""
    if not isinstance(matrix, Matrix):
        raise InputError(
            f"{what} needs an expression in tk.gaussian_matrix and tk.diagonal_matrix, "
            f"not a value of type {type(matrix).__name__}."
        )
    terms.require_square(matrix._term, what)
    return matrix._term


def _operand(value: object) -> Term:
    return value._term if isinstance(value, Matrix) else terms.scalar(_number(value, "A scalar"))


def _number(value: object, what: str) -> sympy.Expr:
    if getattr(value, "ndim", 0) == 2:
        raise InputError(
            "An array cannot stand in a matrix expression. Give its eigenvalues to "
            "tk.diagonal_matrix; see 'Matrices of your own' in the manual's 'Random matrices'."
        )
    return _with_plain_symbols(exact(value, what, allow_complex=True))


def _with_plain_symbols(expr: sympy.Basic) -> sympy.Basic:
    """A name is one parameter, whatever SymPy was told of it in each place."""
    return substitute(expr, {name: symbol(name) for name in names_in(expr)})


def checked_name(name: str | None) -> str | None:
    """A user's name for a matrix or a trace, with Greek letters spelled out."""
    if name is not None and not (isinstance(name, str) and re.fullmatch(r"[^\W\d_]\w*", name)):
        raise InputError(f"name must be a word such as 'W' or 'Sigma', not {name!r}.")
    return name and spelled(name)


def _tag(name: str | None) -> Tag:
    return Tag(next(_serials), uuid.uuid4().hex, checked_name(name))
