"""The generating function F(t) = E f(z + t) of a function f of several variables.

Its derivatives at 0 are the moments E[f He_α]. It is written as a polynomial in t and in
`Smoothed` factors, each of which depends on as few orthogonal directions as the formula allows.
So a rotation of the variables costs nothing, and equal factors cancel by algebra.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import sympy
from sympy import Expr, ImmutableMatrix, S

from theorykit.caching import cached
from theorykit.errors import DivergenceError, InputError
from theorykit.formulas.structure import Variables, degree, linear_parts
from theorykit.formulas.symbols import Z
from theorykit.gaussian.hermite.expansion import expansion_of
from theorykit.means import integration
from theorykit.means.mean import mean
from theorykit.numerics.budget import within_budget
from theorykit.numerics.nodes import with_nodes_hidden
from theorykit.reading.catalogue import monic_hermite

Vector = tuple[Expr, ...]

MOST_TERMS = 50_000


class Smoothed(sympy.Function):
    """Smoothed(g, α, *x) is the derivative of order α of E g(y + x), for standard normal y."""

    is_real = True

    def fdiff(self, argindex: int = 3) -> Expr:
        function, orders, *point = self.args
        raised = (order + int(index == argindex - 3) for index, order in enumerate(orders))
        return Smoothed(function, sympy.Tuple(*raised), *point)

    def _eval_derivative(self, symbol: sympy.Symbol) -> Expr:
        rates = (x.diff(symbol) for x in self.args[2:])
        return sympy.Add(*(self.fdiff(index) * rate for index, rate in enumerate(rates, start=3)))

    def _eval_evalf(self, prec: int) -> None:
        return None

    def as_mean(self) -> Expr:
        """E[g(y + x) He_α(y)], in closed form if the rules give one."""
        function, orders, *point = self.args
        if point == [0]:
            return expansion_of(function(Z)).moment(int(orders[0]))
        names = function.variables
        weight = sympy.Mul(*map(monic_hermite, map(int, orders), names))
        # y and −y have the same law. Taking the same one each time lets mirror images cancel.
        forms = (
            (
                side ** sum(orders)
                * function(*(side * y + x for y, x in zip(names, point, strict=True)))
            )
            for side in (1, -1)
        )
        sign, integrand = min(
            (form.as_coeff_Mul() for form in forms), key=lambda x: sympy.default_sort_key(x[1])
        )
        return sign * mean(integrand * weight, names)


def with_means(expr: Expr) -> Expr:
    """`expr` with each Smoothed factor as a Gaussian mean."""
    return expr.xreplace({factor: factor.as_mean() for factor in expr.atoms(Smoothed)})


def terms_of(expr: Expr, names: Sequence[Expr]) -> dict[tuple[int, ...], Expr]:
    """The coefficients of a polynomial in `names`, by exponents. Its other parts stay whole."""
    others = sympy.ordered(set(_leaves(expr)) - set(names))
    ring = sympy.ring([*names, *others], sympy.QQ)[0]
    count, terms = len(names), dict[tuple[int, ...], list[Expr]]()
    for powers, number in ring.from_expr(expr).items():
        pairs = zip(ring.symbols[count:], powers[count:], strict=True)
        term = sympy.Mul(sympy.QQ.to_sympy(number), *(x**n for x, n in pairs if n))
        terms.setdefault(powers[:count], []).append(term)
    return {powers: total for powers, parts in terms.items() if (total := sympy.Add(*parts)) != 0}


def _leaves(expr: Expr) -> Iterator[Expr]:
    if expr.is_Add or expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer and expr.exp > 1):
        for part in expr.args:
            yield from _leaves(part)
    elif not expr.is_Rational:
        yield expr


def multiplied_out(expr: Expr) -> Expr:
    """As `sympy.expand`, but much faster, and without looking inside functions and integrals."""
    return expr if expr.is_Atom else terms_of(expr, ()).get((), S.Zero)


def simplified(constant: Expr) -> Expr:
    """A short form of an entry of a vector, so that equal directions look the same."""
    constant = multiplied_out(constant)
    if constant.is_Atom or constant.as_coeff_Mul()[1].is_Atom:
        return constant
    plain, nodes = with_nodes_hidden(constant)
    shorten = sympy.simplify if plain.has(sympy.sin, sympy.cos) else sympy.cancel
    shorter = within_budget(lambda: shorten(plain if plain.free_symbols else sympy.radsimp(plain)))
    return constant if shorter is None else shorter.xreplace(nodes)


def dot(first: Sequence[Expr], second: Sequence[Expr]) -> Expr:
    return sympy.Add(*(a * b for a, b in zip(first, second, strict=True)))


def without(vector: Vector, orthogonal: Sequence[Vector]) -> Vector:
    """The part of `vector` that is orthogonal to these mutually orthogonal vectors."""
    for other in orthogonal:
        if (overlap := simplified(dot(vector, other))) != 0:
            share = overlap / simplified(dot(other, other))
            vector = tuple(simplified(a - share * b) for a, b in zip(vector, other, strict=True))
    return vector


@cached(256)
def generating_function(function: Expr, variables: Variables) -> Expr:
    """F, in the same `variables`. Raises DivergenceError if E f² is infinite."""
    function = function.replace(lambda part: part.is_Function, lambda f: _split(f, variables))
    factors = [x for x in set(_leaves(function)) - set(variables) if x.has(*variables)]
    factors = list(sympy.ordered(factors))
    _require_few(_term_count(function, {*variables, *factors}))
    polynomials: dict[tuple[int, ...], dict[tuple[int, ...], Expr]] = {}
    for powers, number in terms_of(function, [*variables, *factors]).items():
        polynomials.setdefault(powers[len(variables) :], {})[powers[: len(variables)]] = number
    # Smoothing turns each power z^n into n/2 + 1 terms.
    monomials = (powers for polynomial in polynomials.values() for powers in polynomial)
    _require_few(sum(math.prod(n // 2 + 1 for n in powers) for powers in monomials))
    terms = []
    for powers, polynomial in polynomials.items():
        present = [factor**n for factor, n in zip(factors, powers, strict=True) if n]
        blocks = [_smoothed(block, variables) for block in _independent(present, variables)]
        if not all(_has_finite_square(x, max(map(sum, polynomial))) for x in blocks):
            return _in_one_piece(function, variables)  # Its infinite terms may cancel.
        terms.append(_times(polynomial, sympy.Mul(*blocks), variables))
    return sympy.Add(*terms)


def _term_count(expr: Expr, names: set[Expr]) -> int:
    """At most how many terms `expr` has when it is multiplied out as a polynomial in `names`."""
    if expr in names or not expr.has(*names):
        return 1
    if expr.is_Pow:
        count = math.comb(_term_count(expr.base, names) + int(expr.exp) - 1, int(expr.exp))
    else:
        count = (sum if expr.is_Add else math.prod)(_term_count(x, names) for x in expr.args)
    present = tuple(x for x in names if expr.has(x))
    return min(count, math.comb(_degree(expr, names) + len(present), len(present)))


def _degree(expr: Expr, names: set[Expr]) -> int:
    if expr in names or not expr.has(*names):
        return int(expr in names)
    if expr.is_Pow:
        return _degree(expr.base, names) * int(expr.exp)
    return (max if expr.is_Add else sum)(_degree(x, names) for x in expr.args)


def _require_few(terms: int) -> None:
    if terms > MOST_TERMS:
        raise InputError(
            f"Multiplied out, the function has more than {MOST_TERMS:,} terms. Use lower powers, "
            "or give a sum of variables a name of its own."
        )


def _split(call: Any, variables: Variables) -> Expr:
    """A function with its polynomial arguments factored, and as a product if it is one."""
    if call.is_Piecewise or not all(isinstance(x, Expr) for x in call.args):
        return call
    call = call.func(*(sympy.factor(x) if 1 < degree(x, variables) < 12 else x for x in call.args))
    if isinstance(call, sympy.sign | sympy.Abs) and call.args[0].is_Mul:
        return sympy.Mul(*map(call.func, call.args[0].args))
    return call


def _independent(factors: list[Expr], variables: Variables) -> list[Expr]:
    """The products into which the factors fall, such that their directions are orthogonal."""
    forms = [linear_parts(factor, variables).values() for factor in factors]
    links = [
        (i, j)
        for i, j in itertools.combinations(range(len(factors)), 2)
        if any(simplified(dot(a, b)) != 0 for a in forms[i] for b in forms[j])
    ]
    groups = sympy.utilities.iterables.connected_components((range(len(factors)), links))
    return [sympy.Mul(*(factors[index] for index in group)) for group in groups]


def _smoothed(function: Expr, variables: Variables) -> Smoothed:
    """E function(z + t), written in an orthonormal basis of the directions that it depends on."""
    parts, basis = linear_parts(function, variables), list[Vector]()
    for form in sorted(parts.values(), key=lambda form: sum(x != 0 for x in form)):
        if entries := [x for x in without(form, basis) if x != 0]:
            # Dividing by a parameter would make the formula 0/0 where that is 0.
            lead = entries[0] if len(entries) == 1 or entries[0].is_number else S.One
            basis.append(tuple(simplified(x / lead) for x in without(form, basis)))
    units = [tuple(x / sympy.sqrt(simplified(dot(b, b))) for x in b) for b in basis]
    names = [sympy.Symbol(f"z{'′' * (index + 1)}", real=True) for index in range(len(units))]
    origin = dict.fromkeys(variables, S.Zero)
    turned = {
        part: dot([simplified(dot(form, unit)) for unit in units], names) + part.xreplace(origin)
        for part, form in parts.items()
    }
    inner = sympy.Lambda(tuple(names), function.xreplace(turned))
    return Smoothed(inner, sympy.Tuple(*[0] * len(names)), *(dot(u, variables) for u in units))


def _has_finite_square(block: Smoothed, polynomial_degree: int) -> bool:
    """Even when it is multiplied by a polynomial. With parameters, it has unless none allows it."""
    function = block.args[0]
    names = function.variables
    square = function.expr**2 * (1 + dot(names, names)) ** polynomial_degree
    is_finite = integration.has_finite_mean(square, names, ImmutableMatrix.eye(len(names)))
    return bool(function.free_symbols) if is_finite is None else is_finite


def _in_one_piece(function: Expr, variables: Variables) -> Expr:
    try:
        integration.require_finite(function**2, variables, ImmutableMatrix.eye(len(variables)))
    except DivergenceError as error:
        raise DivergenceError(
            f"{function} has no Hermite series, since its square has no mean. {error}"
        ) from None
    return _smoothed(function, variables)


def _times(polynomial: dict[tuple[int, ...], Expr], smoothed: Expr, variables: Variables) -> Expr:
    """The generating function of p·g from that of g. By Stein's lemma, z acts as t + d/dt."""
    by_order: dict[tuple[int, ...], list[Expr]] = {}
    moving = [smoothed.has(x) for x in variables]
    for powers, number in polynomial.items():
        ranges = (range(n * moves + 1) for n, moves in zip(powers, moving, strict=True))
        for orders in itertools.product(*ranges):
            each = zip(variables, powers, orders, strict=True)
            factors = (math.comb(n, j) * _shifted_power(t, n - j) for t, n, j in each)
            by_order.setdefault(orders, []).append(sympy.Mul(number, *factors))
    return sympy.Add(
        *(
            multiplied_out(sympy.Add(*terms)) * derivative(smoothed, variables, orders)
            for orders, terms in by_order.items()
        )
    )


@cached(1024)
def _shifted_power(t: sympy.Symbol, n: int) -> Expr:
    """E (z + t)^n."""
    even = range(0, n + 1, 2)
    return sympy.Add(*(math.comb(n, j) * math.prod(range(1, j, 2)) * t ** (n - j) for j in even))


def derivative(expr: Expr, variables: Variables, orders: Sequence[int]) -> Expr:
    """A partial derivative of a generating function."""
    for variable, order in zip(variables, orders, strict=True):
        for _ in range(order):
            expr = multiplied_out(expr.diff(variable))
    return expr


@cached(4096)
def moment(function: Expr, variables: Variables, orders: tuple[int, ...]) -> Expr:
    """E[f He_α] for α = `orders`."""
    slope = derivative(generating_function(function, variables), variables, orders)
    return multiplied_out(with_means(slope.xreplace(dict.fromkeys(variables, S.Zero))))
