"""Gaussian and diagonal matrices whose sides are multiples of d, and expressions in them."""

from __future__ import annotations

import itertools
import re
import uuid
from dataclasses import dataclass
from typing import NoReturn

import sympy

from theorykit.display.console import printable
from theorykit.equations.averages import distribution
from theorykit.errors import InputError
from theorykit.formulas.numbers import exact
from theorykit.formulas.symbols import names_in, spelled, substitute, symbol
from theorykit.matrices import terms, writing
from theorykit.matrices.terms import Tag, Term

_serials = itertools.count()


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


def diagonal_matrix(size: object, spectrum: object, *, name: str | None = None) -> Matrix:
    """A fixed diagonal matrix of side size × d.

    Its entries stand in the order given, which settles how two diagonal matrices of one size line
    up. It also takes fractional powers, such as ``D**0.5``.

    Parameters
    ----------
    size : number or str
        The side, as a multiple of d.
    spectrum : dict or list
        The share of each eigenvalue, or a list of eigenvalues with equal shares. Both may be names.
    name : str, optional
        What displays and errors call it. The default is D, numbered if there are several.

    Examples
    --------
    >>> D = tk.diagonal_matrix(size=1, spectrum={1: "1/2", 2: "1/2"})
    >>> tk.limit_trace(D @ D).expr
    5/2
    """
    pairs = _with_plain_symbols(distribution(spectrum, "spectrum"))
    return Matrix(terms.diagonal(_number(size, "size"), pairs, _tag(name)))


@dataclass(frozen=True, repr=False)
class Matrix:
    """An expression in Gaussian and diagonal matrices, for `limit_trace` and `limit_spectrum`.

    It is built with ``@``, ``+``, ``-``, ``**``, `T` and `inv`, and ``*`` and ``/`` by scalars.
    A scalar is a number, a formula or a Quantity; in a sum it stands for c I.
    """

    _term: Term

    __array_ufunc__ = None  # NumPy numbers on the left then leave the operation to this class.

    @property
    def shape(self) -> tuple[sympy.Expr, sympy.Expr]:
        """The numbers of rows and columns, as multiples of d."""
        return self._term.shape

    @property
    def T(self) -> Matrix:
        """The transpose."""
        return Matrix(terms.transpose(self._term))

    def inv(self) -> Matrix:
        """The inverse. It must stay bounded as d grows, which `limit_trace` checks."""
        return self**-1

    def __add__(self, other: object) -> Matrix:
        return Matrix(terms.add(self._term, _operand(other)))

    def __radd__(self, other: object) -> Matrix:
        return Matrix(terms.add(_operand(other), self._term))

    def __sub__(self, other: object) -> Matrix:
        return self + -(other if isinstance(other, Matrix) else _number(other, "A scalar"))

    def __rsub__(self, other: object) -> Matrix:
        return (-self).__radd__(other)

    def __neg__(self) -> Matrix:
        return self * -1

    def __pos__(self) -> Matrix:
        return self

    def __matmul__(self, other: object) -> Matrix:
        return Matrix(terms.multiply(self._term, _operand(other)))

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
        return self @ (1 / divisor)

    def __rtruediv__(self, other: object) -> NoReturn:
        raise InputError("Nothing can be divided by a matrix. Use its .inv().")

    def __pow__(self, exponent: object) -> Matrix:
        return Matrix(terms.power(self._term, _number(exponent, "The exponent")))

    @printable
    def __repr__(self) -> str:
        return writing.described(self._term)[0]

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {writing.latex(self._term)}$"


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
    return _with_plain_symbols(exact(value, what, allow_complex=True))


def _with_plain_symbols(expr: sympy.Basic) -> sympy.Basic:
    """A name is one parameter, whatever SymPy was told of it in each place."""
    return substitute(expr, {name: symbol(name) for name in names_in(expr)})


def _tag(name: str | None) -> Tag:
    if name is not None and not (isinstance(name, str) and re.fullmatch(r"[^\W\d_]\w*", name)):
        raise InputError(f"name must be a word such as 'W' or 'Sigma', not {name!r}.")
    return Tag(next(_serials), uuid.uuid4().hex, name and spelled(name))
