"""Finding Φ and φ in a formula that SymPy holds in terms of erf and exp."""

from __future__ import annotations

import sympy
from sympy import Add, Expr, Mul, S

from theorykit.caching import cached

# They exist for display only. No result's `expr` holds them.
CDF, PDF = sympy.Function("Phi", real=True), sympy.Function("phi", real=True)
_ROOT_2 = sympy.sqrt(2)


@cached(1024)
def with_normal_functions(expr: Expr, taken: frozenset[str] = frozenset()) -> Expr:
    """An equal formula in Φ and φ, unless `taken` says that the letter means something else.

    It looks through sums, products and powers. The printer calls it again on each argument of a
    function, so that no function or integral is ever rebuilt.
    """
    if isinstance(expr, sympy.erf | sympy.erfc) and "Phi" not in taken:
        if not _has_root_2(expr.args[0]):
            return expr
        x = _times_root_2(expr.args[0])
        return 2 * CDF(x) - 1 if isinstance(expr, sympy.erf) else 2 * CDF(_times(-1, x))
    if not (expr.is_Add or expr.is_Mul or expr.is_Pow) or not expr.has(
        sympy.erf, sympy.erfc, sympy.exp
    ):
        return expr
    if expr.is_Add and "Phi" not in taken:
        expr = _paired(expr)
    if expr.is_Add or expr.is_Mul or expr.is_Pow:
        parts = tuple(with_normal_functions(part, taken) for part in expr.args)
        if parts != expr.args:
            # The 2 of 2Φ(a) − 2Φ(b) may cancel against a factor 1/2.
            is_product = expr.is_Mul and expr.as_coeff_Mul(rational=True)[0].q % 2 == 0
            expr = Mul(*(f for x in parts for f in _split(x))) if is_product else expr.func(*parts)
    return _with_density(expr) if expr.is_Mul and "phi" not in taken else expr


def _split(factor: Expr) -> tuple[Expr, ...]:
    return factor.primitive() if factor.is_Add and factor.has(CDF) else (factor,)


def _paired(total: Expr) -> Expr:
    """c ± c erf(x) is 2c Φ(±√2 x), and so is 2c − c erfc(±x)."""
    terms = list(total.args)
    for term in total.args:
        for f in Mul.make_args(term):
            if term not in terms or not isinstance(f, sympy.erf | sympy.erfc):
                continue
            x, c = f.args[0], term / f
            if not _has_root_2(x) and _content(x).as_coeff_Mul(rational=True)[0].q % 2:
                continue
            partners = {c: 1, -c: -1} if isinstance(f, sympy.erf) else {-2 * c: 1}
            if (partner := next((p for p in partners if p in terms), None)) is not None:
                terms.remove(term)
                terms.remove(partner)
                size = 2 * partner if isinstance(f, sympy.erf) else partner
                terms.append(size * CDF(_times(partners[partner], _times_root_2(x))))
    return total if len(terms) == len(total.args) else Add(*terms)


def _times(number: Expr | int, x: Expr) -> Expr:
    return Add(*(number * term for term in Add.make_args(x)))


def _content(x: Expr) -> Expr:
    """`x` with the whole numbers taken out of its sums: √(2a² + 2) is √2 √(a² + 1)."""
    factors = []
    for factor in Mul.make_args(x):
        base, power = factor.args if factor.is_Pow else (factor, S.One)
        number, rest = base.primitive() if base.is_Add and power.is_Rational else (S.One, base)
        factors += [factor] if number == 1 else [number**power, rest**power]
    return Mul(*factors)


def _times_root_2(x: Expr) -> Expr:
    return Add(*(_ROOT_2 * _content(term) for term in Add.make_args(x)))


def _has_root_2(x: Expr) -> bool:
    """Whether each term holds the square root of an even number."""

    def is_even_root(f: Expr) -> bool:
        return bool(f.is_Pow and f.exp is S.Half and f.base.is_Integer and f.base.p % 2 == 0)

    return all(any(map(is_even_root, Mul.make_args(_content(t)))) for t in Add.make_args(x))


def _with_density(product: Expr) -> Expr:
    """exp(−x²/2)/√(2π) is φ(x), where that leaves neither π nor √2 behind."""
    if 1 / sympy.sqrt(sympy.pi) not in product.args:
        return product
    for f in product.args:
        if isinstance(f, sympy.exp) and (x := _square_root(-2 * f.args[0])) is not None:
            rest = Mul(*(g for g in product.args if g is not f), _ROOT_2, sympy.sqrt(sympy.pi))
            if not _has_root_2(Mul(*(g for g in Mul.make_args(rest) if not g.is_Add))):
                return rest * PDF(x)
        elif f.is_Add and f.has(sympy.exp):
            constant = Mul(*(g for g in product.args if g.is_Rational or _is_root(g)))
            spread = Add(*map(_with_density, (constant * term for term in f.args)))
            if spread.has(PDF) and not spread.has(sympy.pi):
                return product / f / constant * spread
    return product


def _is_root(f: Expr) -> bool:
    return bool(f.is_Pow and (f.base.is_Integer or f.base is sympy.pi) and f.exp.is_Rational)


def _square_root(square: Expr) -> Expr | None:
    """An x with x² = `square`, if there is a simple one."""
    if square.is_Add and len(square.args) == 3 and square.is_polynomial():
        square = sympy.factor(square) if sympy.count_ops(square) < 20 else square
    number, rest = _content(square).as_coeff_Mul(rational=True)
    if number <= 0 or not (sympy.sqrt(number).is_Rational or (number.p == 1 and rest != 1)):
        return None
    roots = [sympy.sqrt(number)]
    for factor in Mul.make_args(rest) if rest != 1 else ():
        base, power = factor.args if factor.is_Pow else (factor, S.One)
        if not power.is_Integer or (power % 2 and power > 0):
            return None
        roots.append(base ** (power / 2))
    return Mul(*roots)
