"""The form in which integrands are analysed, and where each function stops being analytic."""

from __future__ import annotations

import functools
import itertools
import math

import mpmath
import sympy
from sympy import Expr, S

from theorykit.caching import cached
from theorykit.errors import ConvergenceError
from theorykit.formulas.functions import GAMMAS, SWITCHES, WAVES, record_of
from theorykit.formulas.mpmath_form import operation
from theorykit.formulas.normal_tails import divides_by_a_tail, with_tails
from theorykit.formulas.scaled_erf import erfcx, scaled_erf_window

# Every integrand is written in X, or X and Y, so that the caches of all analyses are shared.
X, Y = sympy.Dummy("x", real=True), sympy.Dummy("y", real=True)
AXES = (X, Y, sympy.Dummy("x3", real=True), sympy.Dummy("x4", real=True))
Variables = tuple[sympy.Symbol, ...]

_MOST_DETAIL_BITS = 2_048
_HIGHEST_RADICAND = 8
_LONGEST_TAIL = 60


@cached(1024)
def normal_form(expr: sympy.Basic) -> sympy.Basic:
    """`expr` in fewer functions, and without sums like 1 + erf(x) that cancel in a tail."""
    if not expr.args or not expr.free_symbols or hasattr(expr, "approximate"):
        return expr
    arguments = tuple(normal_form(argument) for argument in expr.args)
    if rewrite := record_of(expr).rewrite:
        return rewrite(*arguments)
    if arguments != expr.args:
        expr = expr.func(*arguments)
    if isinstance(expr, sympy.atanh):
        gaps = 1 + expr.args[0], 1 - expr.args[0]
        if (exposed := tuple(map(_over_one_line, gaps))) != gaps:
            return sympy.log(exposed[0] / exposed[1]) / 2
    if isinstance(expr, sympy.log) or (expr.is_Pow and expr.exp.is_negative):
        if window := _as_window(expr.args[0]):
            decay, rest = window
            is_log = isinstance(expr, sympy.log)
            return (
                decay + sympy.log(rest) if is_log else sympy.exp(decay * expr.exp) * rest**expr.exp
            )
    elif divides_by_a_tail(expr):
        return _with_scaled_tails(expr)
    elif expr.is_Mul and any(isinstance(f.as_base_exp()[0], scaled_erf_window) for f in expr.args):
        return _with_one_exponential(expr)
    if expr.is_Add and (stable := with_tails(expr)) != expr:
        return stable
    if expr.is_Add and (rising := _as_exponential(expr)):
        return rising
    return _without_cancellation(expr) if expr.is_Add and len(expr.args) == 2 else expr


def _as_window(expr: Expr) -> tuple[Expr, Expr] | None:
    """(u, f) such that a difference of two error functions is exp(u) f, and f is one function."""
    terms = [term.as_coeff_Mul() for term in sympy.Add.make_args(expr)]
    if len(terms) != 2 or not all(isinstance(f, sympy.erf) for _, f in terms):
        return None
    (scale, first), (other, second) = terms
    if abs(scale) != abs(other):
        return None
    upper, lower = first.args[0], -other / scale * second.args[0]
    centre, width = (sympy.expand((upper + side * lower) / 2) for side in (1, -1))
    return -(centre**2), scale * scaled_erf_window(centre, width)


def _with_one_exponential(expr: sympy.Mul) -> Expr:
    """The product, with a common exponential factored out of sums like φ(x + 1) − φ(x − 1)."""
    exponents, factors = [], []
    for factor in expr.args:
        base, power = (factor, S.One) if isinstance(factor, sympy.exp) else factor.as_base_exp()
        terms = [term.as_independent(sympy.exp, as_Add=False) for term in sympy.Add.make_args(base)]
        if power.is_Integer and all(isinstance(f, sympy.exp) for _, f in terms):
            common = sympy.Add(*(f.exp for _, f in terms)) / len(terms)
            exponents.append(power * common)
            base = sympy.Add(*(c * sympy.exp(sympy.expand(f.exp - common)) for c, f in terms))
        factors.append(base**power)
    return sympy.Mul(*factors, sympy.exp(sympy.expand(sympy.Add(*exponents))))


def _with_scaled_tails(expr: sympy.Mul) -> Expr:
    """exp(u)/erfc(x)^k as exp(u + k x²)/erfcx(x)^k, if the squares then cancel by algebra."""
    exponentials = [f for f in expr.args if isinstance(f, sympy.exp)]
    for power in expr.args:
        if exponentials and power.is_Pow and isinstance(power.base, sympy.erfc):
            x, names = power.base.args[0], tuple(expr.free_symbols)
            others = [f for f in expr.args if f is not power and f not in exponentials]
            if degree(x, names) > _HIGHEST_RADICAND:
                # With parameters under roots, x is no polynomial, but u may be a multiple of x².
                if sympy.count_ops(x) > _LONGEST_TAIL:
                    continue
                ratios = {f: sympy.cancel(f.exp / x**2) for f in exponentials}
                total = sympy.Add(*(r for r in ratios.values() if r.is_Number))
                if total <= power.exp:
                    others += [f for f, r in ratios.items() if not r.is_Number]
                    scaled = sympy.exp((total - power.exp) * x**2) * erfcx(x) ** power.exp
                    return sympy.Mul(*others, scaled)
                continue
            rest = sympy.expand(sympy.Add(*(f.exp for f in exponentials)) - power.exp * x**2)
            if degree(rest, names) < 2 * degree(x, names):
                return sympy.Mul(*others, sympy.exp(rest), erfcx(x) ** power.exp)
    return expr


def _as_exponential(expr: sympy.Add) -> Expr | None:
    """x + √(x² + c) as √c·exp(asinh(x/√c)), which shows that it has no zero."""
    for term in expr.args:
        factor, root = term.as_coeff_Mul()
        if root.is_Pow and root.exp is S.Half and root.base.is_Add and root.free_symbols:
            x, names = (expr - term) / factor, tuple(root.free_symbols)
            if 0 < 2 * degree(x, names) == degree(root.base, names) <= _HIGHEST_RADICAND:
                c = sympy.expand(root.base - x**2)
                if c.free_symbols.isdisjoint(x.free_symbols) and c.is_positive:
                    return factor * sympy.sqrt(c) * sympy.exp(sympy.asinh(x / sympy.sqrt(c)))
    return None


def _without_cancellation(expr: sympy.Add) -> Expr:
    for term, other in (expr.args, expr.args[::-1]):
        factor, function = term.as_coeff_Mul()
        rising = function.args[0] - 1 if isinstance(function, sympy.log) else None
        if isinstance(rising, sympy.exp) and other == -factor * rising.args[0]:
            return factor * sympy.log(1 + 1 / rising)
    constant, rest = expr.as_coeff_Add()
    factor, function = rest.as_coeff_Mul()
    sign = factor / constant if constant else 0
    if isinstance(function, sympy.tanh) and abs(sign) == 1:
        return 2 * constant / (1 + sympy.exp(-2 * sign * function.args[0]))
    base, exponent = function.as_base_exp()
    if sign == -1 and isinstance(base, sympy.tanh) and exponent == 2:
        return constant / sympy.cosh(base.args[0]) ** 2
    if sign == -1 and isinstance(base, sympy.erf) and exponent == 2:
        return constant * normal_form(1 - base) * normal_form(1 + base)
    if sign == -1 and exponent == -1 and base.is_Add and S.One in base.args:
        return constant * (base - 1) / base
    return expr


@cached(1024)
def bounded_form(expr: sympy.Basic) -> sympy.Basic:
    """The normal form, with bounded ratios such as eᵘ/(1 + eᵘ) written not to overflow."""
    return normal_form(
        normal_form(expr).replace(lambda x: x.is_Mul and x.free_symbols, _with_bounded_ratios)
    )


def _with_bounded_ratios(product: sympy.Mul) -> Expr:
    for factor in product.args:
        base, power = factor.as_base_exp()
        if not (power.is_Integer and power < 0):
            continue
        if isinstance(base, sympy.cosh):
            odd = sympy.sinh(base.args[0])
            if (count := product.as_powers_dict().get(odd, S.Zero)).is_Integer and count > 0:
                product *= (sympy.tanh(base.args[0]) * base / odd) ** min(count, -power)
        elif base.is_Add and len(base.args) == 2:
            rising = [
                f for term in base.args for f in sympy.Mul.make_args(term) if f.func is sympy.exp
            ]
            above = [f for f in sympy.Mul.make_args(product) if f.func is sympy.exp]
            for u, top in itertools.product((f.exp for f in rising), above):
                count = (top.exp / u) if (top.exp / u).is_Number else sympy.cancel(top.exp / u)
                if count.is_Integer and 0 < count <= -power:
                    turned = sympy.Add(*(term / sympy.exp(u) for term in base.args))
                    product = product / top * base**count / turned**count
                    break
    return product


def multiplied_out(expr: Expr) -> Expr:
    """`expr` with products multiplied out, but only over sums that contain an exponential."""
    if not (expr.is_Add or expr.is_Mul or is_natural_power(expr)):
        return expr
    if expr.is_Add:
        return sympy.Add(*map(multiplied_out, expr.args))
    factors = expr.args if expr.is_Mul else [expr.base] * min(expr.exp.p, 8)
    if len(factors) < (expr.exp.p if expr.is_Pow else 0):
        return expr
    sums = (sympy.Add.make_args(multiplied_out(f)) if f.has(sympy.exp) else [f] for f in factors)
    return sympy.Add(*itertools.starmap(sympy.Mul, itertools.product(*sums)))


def slots(count: int) -> tuple[sympy.Symbol, ...]:
    """The first `count` slots, the placeholders that `lifted` uses. Users cannot type them."""
    return tuple(sympy.Symbol(f"#{index}", real=True) for index in range(count))


def lifted(
    expr: sympy.Basic, variables: Variables, *, numbers: bool = False
) -> tuple[sympy.Basic, tuple[Expr, ...]]:
    """Replace each largest constant part of `expr` by a slot. Return the result and those parts.

    A part is constant if it is free of `variables`. A plain number is kept as it is, unless
    `numbers` is set; then only very short ones, such as 2 or 1/3, are kept.
    """
    found: dict[Expr, int] = {}

    def slot(part: Expr) -> Expr:
        if not part.free_symbols and (not numbers or (part.is_Number and detail_bits(part) < 3)):
            return part
        if numbers and isinstance(part, sympy.exp):  # On its own it may overflow.
            return sympy.exp(slot(part.exp))
        if numbers and part.is_Mul and (rising := [f for f in part.args if f.func is sympy.exp]):
            return slot(sympy.Mul(*(f for f in part.args if f != rising[0]))) * slot(rising[0])
        if part.as_coeff_Mul()[0].is_negative:
            return -slot(-part)
        return slots(found.setdefault(part, len(found)) + 1)[-1]

    @functools.cache
    def walk(part: sympy.Basic) -> sympy.Basic:
        if isinstance(part, Expr) and part.free_symbols.isdisjoint(variables):
            return slot(part)
        if not part.args:
            return part
        if part.is_Pow and part.exp.is_Rational:
            return walk(part.base) ** part.exp
        if isinstance(part, sympy.erfc):  # SymPy would write erfc(−x) as a difference.
            return sympy.erfc(walk(part.args[0]), evaluate=False)
        if not (part.is_Add or part.is_Mul):
            return part.func(*map(walk, part.args))
        fixed = [x for x in part.args if x.free_symbols.isdisjoint(variables)]
        return part.func(slot(part.func(*fixed)), *(walk(x) for x in part.args if x not in fixed))

    return walk(expr), tuple(found)


@cached(1024)
def merge_exponentials(expr: Expr) -> Expr:
    """Join the exponential factors of each term, whose growth may cancel."""
    factors = sympy.Mul.make_args(expr)
    exponents = [factor.args[0] for factor in factors if isinstance(factor, sympy.exp)]
    others = [factor for factor in factors if not isinstance(factor, sympy.exp)]
    for index, factor in enumerate(others):
        if exponents and factor.is_Add and any(map(_has_fast_exponential, factor.args)):
            rest = sympy.Mul(*others[:index], *others[index + 1 :], sympy.exp(sum(exponents)))
            return sympy.Add(*(merge_exponentials(term * rest) for term in factor.args))
    if len(exponents) < 2:
        return expr
    return sympy.Mul(*others, sympy.exp(sympy.Add(*exponents)))


def _has_fast_exponential(term: Expr) -> bool:
    factors = sympy.Mul.make_args(term)
    return any(isinstance(f, sympy.exp) and line_of(f.args[0]) is None for f in factors)


@cached(2048)
def varies(expr: sympy.Basic) -> bool:
    """Whether `expr` depends on X, Y or a further axis."""
    return not expr.free_symbols.isdisjoint(AXES)


@cached(1024)
def line_of(expr: Expr) -> tuple[Expr, Expr] | None:
    """The slope and the intercept of `expr`, if it is written as a linear function of X."""
    if not varies(expr):
        return S.Zero, expr
    if expr == X:
        return S.One, S.Zero
    if expr.is_Add or (expr.is_Mul and sum(map(varies, expr.args)) == 1):
        lines = [line for part in expr.args if (line := line_of(part))]
        if len(lines) == len(expr.args):
            slopes = [slope if expr.is_Add else slope or constant for slope, constant in lines]
            return expr.func(*slopes), expr.func(*(constant for _, constant in lines))
    return None


@cached(1024)
def degree(expr: sympy.Basic, variables: Variables = (X, Y)) -> float:
    """The degree as written: 0 for a constant, and infinite for what is no polynomial."""
    if expr.is_Symbol or expr.free_symbols.isdisjoint(variables):
        return int(expr in variables)
    if expr.is_Add or expr.is_Mul:
        return (max if expr.is_Add else sum)(degree(part, variables) for part in expr.args)
    return degree(expr.base, variables) * expr.exp.p if is_natural_power(expr) else math.inf


def is_natural_power(expr: sympy.Basic) -> bool:
    """Whether `expr` is a power with a whole exponent above 0."""
    return bool(expr.is_Pow and expr.exp.is_Integer and expr.exp.p > 0)


def linear_form(expr: Expr, variables: Variables) -> tuple[Expr, ...] | None:
    """The coefficients of the variables, if `expr` is written as a linear function of them."""
    if expr in variables or expr.free_symbols.isdisjoint(variables):
        return tuple(S.One if expr == variable else S.Zero for variable in variables)
    if expr.is_Add:
        forms = [form for term in expr.args if (form := linear_form(term, variables))]
        return tuple(map(sympy.Add, *forms)) if len(forms) == len(expr.args) else None
    if expr.is_Mul:
        factor, rest = expr.as_independent(*variables)
        form = None if rest.is_Mul else linear_form(rest, variables)
        return form and tuple(factor * coefficient for coefficient in form)
    return None


def linear_parts(expr: sympy.Basic, variables: Variables) -> dict[Expr, tuple[Expr, ...]]:
    """The largest subexpressions that are linear in the variables, with their coefficients."""
    if expr.free_symbols.isdisjoint(variables):
        return {}
    if isinstance(expr, Expr) and (form := linear_form(expr, variables)):
        return {expr: form}
    return {k: v for part in expr.args for k, v in linear_parts(part, variables).items()}


@cached(1024)
def derivative(expr: Expr) -> Expr:
    """The derivative of an analytic `expr`."""
    return normal_form(expr.diff(X))


def singular_arguments(node: sympy.Basic) -> tuple[Expr, ...]:
    """The expressions at whose zeros the head of `node` has a pole or a branch point."""
    if node.is_Pow:
        is_entire = node.exp.is_Integer and node.exp >= 0
        return () if is_entire else (node.base,)
    if hasattr(node, "singular_arguments"):
        return node.singular_arguments()
    record = record_of(node)
    if record.rewrite:
        return tuple(g for part in _parts(normal_form(node)) for g in singular_arguments(part))
    if callable(record.singular):
        return record.singular(*node.args)
    if record.singular is not None:
        x = node.args[-1]
        return tuple(_over_one_line(x - point) if point else x for point in record.singular)
    if isinstance(node, sympy.Function) and not isinstance(node, sympy.Piecewise):
        operation(node, mpmath.mp)  # It refuses a function that cannot even be evaluated.
        raise ConvergenceError(
            f"The poles and kinks of {type(node).__name__} are not known to theorykit. "
            "Write it with the functions of the catalogue."
        )
    return ()


def _parts(expr: sympy.Basic) -> list[sympy.Basic]:
    return [part for part in sympy.preorder_traversal(expr) if part.free_symbols]


@cached(1024)
def _over_one_line(expr: Expr) -> Expr:
    """A sum like x/√(1 + x²) − 1 as one fraction, in whose numerator the large terms cancel."""
    above, below = expr.as_numer_denom()
    if expr.has(sympy.Function) or not varies(below):
        return normal_form(expr)
    return normal_form(above) / below


@cached(1024)
def varying_parts(expr: sympy.Basic) -> tuple[sympy.Basic, ...]:
    """The subexpressions that depend on X, each once, inner ones first."""
    if not varies(expr):
        return ()
    inner = (part for argument in expr.args for part in varying_parts(argument))
    return (*dict.fromkeys(inner), expr)


def parity(expr: sympy.Basic, variables: Variables = (X, Y)) -> int:
    """1 if the form of `expr` shows it to be even in all variables together, −1 if odd, else 0."""
    if not expr.args:
        return -1 if expr in variables else 1
    if hasattr(expr, "approximate"):
        return int(expr.free_symbols.isdisjoint(variables))
    parities = [parity(argument, variables) for argument in expr.args]
    if expr.is_Mul:
        return math.prod(parities)
    if expr.is_Add or min(parities) == 1:
        return parities[0] if len(set(parities)) == 1 else 0
    if record_of(expr).parity == "odd" or (expr.is_Pow and expr.exp.is_Integer and expr.exp.p % 2):
        return parities[0]
    is_even = record_of(expr).parity == "even" or (expr.is_Pow and expr.exp.is_Integer)
    return abs(parities[0]) if is_even else 0


def is_smooth(expr: sympy.Basic) -> bool:
    """Whether `expr` holds nothing that switches between formulas."""
    return not any(isinstance(part, SWITCHES) for part in varying_parts(expr))


def is_periodic(expr: sympy.Basic) -> bool:
    """Whether `expr` holds a function that can give it infinitely many breakpoints."""
    repeating = (*WAVES, *GAMMAS, sympy.floor, sympy.ceiling)
    return any(isinstance(part, repeating) for part in varying_parts(expr))


@cached(1024)
def detail_bits(expr: sympy.Basic) -> int:
    """The bit length of the longest constant, which bounds how narrow or distant a feature is."""
    if expr.is_Rational:
        return min(max(expr.p.bit_length(), expr.q.bit_length()), _MOST_DETAIL_BITS)
    if isinstance(expr, sympy.exp) and expr.args[0].is_Rational:
        return min(2 * int(abs(expr.args[0])), _MOST_DETAIL_BITS)
    return max(map(detail_bits, expr.args), default=0)


def far_bits(expr: sympy.Basic) -> int:
    """Beyond 2 to this power, `expr` is taken to behave as it does at infinity."""
    return 48 + 2 * detail_bits(expr)


def shown(expr: sympy.Basic) -> str:
    """`expr` as a message prints it."""
    names = {X: "u", Y: "v"} if expr.has(Y) else {X: "z"}
    names |= {dummy: dummy.name for dummy in expr.atoms(sympy.Dummy) - {X, Y}}
    text = str(expr.xreplace({old: sympy.Symbol(name, real=True) for old, name in names.items()}))
    return text if len(text) <= 120 else f"{text[:117]}..."
