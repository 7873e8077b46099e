"""The printer that writes a formula as a paper would."""

from __future__ import annotations

import collections
import inspect
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import sympy
from sympy import Expr, S
from sympy.printing.latex import LatexPrinter

from theorykit.display.lines import stacked
from theorykit.display.normal import CDF, PDF, with_normal_functions
from theorykit.display.widths import atoms, width

_ACCENTS = ("hat", "bar", "tilde", "underline", "mathcal")
# A formula with more nodes than this is written in SymPy's plain form.
MOST_NODES = 3000
_PART_LETTERS, _RANDOM_LETTERS = "ABCDFGHJLMQSUVWY", ("xi", "zeta", "omega", "nu", "chi")
# In points: the narrowest repeated part that is named, and the widest exponent of e.
_WORTH_A_NAME, _SHORT_EXPONENT = 42.0, 45.0
_MOST_REPEATED = 8
_FUNCTIONS = {
    CDF: r"\Phi", PDF: r"\varphi", sympy.Heaviside: r"\operatorname{step}",
    sympy.acos: r"\arccos", sympy.asin: r"\arcsin", sympy.atan: r"\arctan", sympy.Min: r"\min",
    sympy.Max: r"\max", sympy.gamma: r"\Gamma", sympy.DiracDelta: r"\delta",
    **{getattr(sympy, f): rf"\operatorname{{{f}}}" for f in ("erf", "erfc", "erfi", "sign")},
    **{getattr(sympy, f"a{f}"): rf"\operatorname{{ar{f}}}" for f in ("sinh", "cosh", "tanh")},
}  # fmt: skip
# What follows one of these would be read as a part of it.
_OPEN_ENDED = (
    sympy.Piecewise, sympy.Sum, sympy.Product, sympy.Integral, sympy.Limit, sympy.Mod,
    sympy.Derivative,
)  # fmt: skip
# Their powers stand before the argument.
_WAVES = {
    **{getattr(sympy, f): "\\" + f for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    sympy.log: r"\log",
    sympy.sech: r"\operatorname{sech}",
}


class OrderedSum(Expr):
    """A sum whose terms are printed in the given order. It is for display only."""

    is_commutative, is_number = True, False


class Remainder(Expr):
    """O(size) at the end of a series. A second argument of 1 says "up to logarithms"."""

    is_commutative, is_number = True, False


class PlainPrinter(LatexPrinter):
    r"""As `sympy.latex`, but q_hat is \hat{q} and q_star is q^{*}."""

    def _deal_with_super_sub(self, string: str, style: str = "plain") -> str:
        stem, *scripts = string.split("_")
        accents = [script for script in scripts if script in _ACCENTS]
        if not accents and "star" not in scripts:
            return super()._deal_with_super_sub(string, style)
        letter = stem.rstrip("0123456789") or stem
        below = [stem[len(letter) :], *(x for x in scripts if x not in (*_ACCENTS, "star"))]
        written = super()._deal_with_super_sub("_".join(filter(None, [letter, *below])), style)
        letter, underscore, subscript = written.partition("_")
        for accent in accents:
            letter = rf"\{accent}{{{letter}}}"
        return letter + underscore + subscript + "^{*}" * ("star" in scripts)

    def _hprint_Function(self, name: str) -> str:
        if name.endswith("'"):
            return self._hprint_Function(name[:-1]) + "'"
        is_decorated = {*_ACCENTS, "star"} & set(name.split("_")[1:])
        return self._deal_with_super_sub(name) if is_decorated else super()._hprint_Function(name)

    def _print_Pow(self, expr: sympy.Pow) -> str:
        written = super()._print_Pow(expr)
        if expr.base.is_Symbol and (base := self._print(expr.base)).endswith("^{*}"):
            # TeX takes no second superscript.
            return written.replace(f"{base}^", f"{{{base}}}^")
        return written


class PaperPrinter(PlainPrinter):
    """It prints the formulas of one display, so that each letter has one meaning in all of them.

    `names` gives the LaTeX of symbols and of other parts. A part that cannot be broken into lines
    and is wider than `room` gets a letter, and is listed by `definitions`. `taken` is LaTeX that
    stands elsewhere in the display.
    """

    def __init__(
        self,
        formulas: Iterable[object],
        *,
        names: Mapping[sympy.Basic, str] | None = None,
        room: float = math.inf,
        taken: str = "",
    ) -> None:
        super().__init__({"inv_trig_style": "full"})
        self._names, self._room = dict(names or {}), room - 45
        known = [x for x in formulas if isinstance(x, sympy.Basic) and not is_long(x)]
        self._free = {x.name for f in known for x in _free_symbols(f)}
        used = self._free | {x.name for f in known for x in f.atoms(sympy.Symbol)}
        used |= {type(x).__name__ for f in known for x in f.atoms(sympy.Function)}
        self._used = " ".join([*used, taken, *self._names.values()])
        clashes = ("Phi" * ("Phi" in self._used), "phi" * ("phi" in self._used))
        self._clashes = frozenset(filter(None, clashes))
        self._parts: dict[str, str] = {}
        self._repeated: set[sympy.Basic] = set()
        self._seen: list[tuple[sympy.Basic, str]] = []
        self._bound: dict[str, str] = {}
        self._in_exponent = False
        # The law of each letter under a mean, as LaTeX.
        self.laws: dict[str, str] = {}

    def write(self, expr: object) -> str:
        """The LaTeX of one formula."""
        if isinstance(expr, sympy.Basic) and is_long(expr):
            symbols = {x: name for x, name in self._names.items() if x.is_Symbol}
            return PlainPrinter({"symbol_names": symbols}).doprint(expr)
        return self.doprint(expr)

    def name_repeated_parts(self, *formulas: sympy.Basic) -> None:
        """From now on, write a letter for each wide part that the long `formulas` repeat."""
        parts, self._seen = dict(self._parts), []
        room, self._room = self._room, math.inf
        for formula in formulas:
            before = len(self._seen)
            if width(self.write(formula)) <= room:
                del self._seen[before:]
        self._parts, self._room = parts, room
        counts, texts = collections.Counter(x for x, _ in self._seen), dict(self._seen)
        repeated = [x for x in counts if counts[x] > 1 and width(texts[x]) >= _WORTH_A_NAME]
        for outer in sorted(repeated, key=lambda x: -len(texts[x])):
            if counts[outer] > 1 and len(self._repeated) < _MOST_REPEATED:
                self._repeated.add(outer)
                for inner in (x for x in repeated if x != outer):
                    counts[inner] -= (counts[outer] - 1) * texts[outer].count(texts[inner])

    def definitions(self) -> list[tuple[str, str]]:
        """Each letter that was given to a part, with the part."""
        return [(name, text) for text, name in self._parts.items()]

    def _named(self, expr: sympy.Basic, text: str) -> str:
        if text not in self._parts and not self._is_name(text):
            given = {name.partition("(")[0] for name in self._parts.values()}
            letters = itertools.chain(_PART_LETTERS, (f"Z_{{{k}}}" for k in itertools.count(1)))
            letter = next(x for x in letters if x not in given and x not in self._used)
            inner = (
                x for x in _free_symbols(expr) if x.name in self._bound or x.name not in self._free
            )
            arguments = ", ".join(sorted(map(self._print, inner)))
            self._parts[text] = letter + f"({arguments})" * bool(arguments)
        return self._parts.get(text, text)

    def _is_name(self, text: str) -> bool:
        return text in self._parts.values() or text in self._names.values()

    def _fitted(self, expr: sympy.Basic, text: str, share: float = 1.0) -> str:
        return self._named(expr, text) if width(text) > share * self._room else text

    def _print(self, expr: Any, **options: Any) -> str:
        if not isinstance(expr, Expr) or expr.is_Matrix:
            return super()._print(expr, **options)
        if expr.is_Symbol and expr.name in self._bound:
            return self._bound[expr.name]
        if expr in self._names:
            return self._names[expr]
        expr = self._form(expr)
        outer = self._bound
        self._bound = outer | self._variables_of(expr)
        if type(expr) in _FUNCTIONS or type(expr) in _WAVES:
            text = self._function(expr, **options)
        else:
            text = super()._print(expr, **options)
        self._bound = outer
        is_product = expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer)
        if options or expr.is_Atom or is_product or self._in_exponent:
            return text
        self._seen.append((expr, text))
        return self._named(expr, text) if expr in self._repeated or text in self._parts else text

    def _form(self, expr: Expr) -> Expr:
        return expr if expr.is_Atom else with_normal_functions(expr, self._clashes)

    def _variables_of(self, mean: Expr) -> dict[str, str]:
        """The letters of a mean's variables, with new ones for those that are taken outside it."""
        if not (hasattr(mean, "integrand") and hasattr(mean, "variables")):
            return {}
        inside, letters = {x.name for x in mean.free_symbols}, {}
        is_standard = getattr(mean, "covariance", None) == sympy.eye(len(mean.variables))
        law = r"\mathcal{N}(0, 1)" if is_standard else getattr(mean, "law_as_latex", str)()
        spare = (x for x in _RANDOM_LETTERS if x not in self._used)
        spare = (x for x in spare if "\\" + x not in self._bound.values())
        for name in (x.name for x in mean.variables if x.name not in inside):
            own = self._print_Symbol(sympy.Symbol(name))
            is_taken = name in self._free or self.laws.get(own, law) != law
            options = (self._print_Symbol(sympy.Symbol(x)) for x in spare if is_taken)
            letters[name] = next((x for x in options if self.laws.get(x, law) == law), own)
        if law:
            apart = letters.values() if is_standard else [", ".join(letters.values())]
            self.laws |= dict.fromkeys(apart, law)
        return letters

    def _function(self, call: Expr, exp: str | None = None) -> str:
        name, arguments = _FUNCTIONS.get(type(call)) or _WAVES[type(call)], call.args
        if isinstance(call, sympy.Heaviside):
            arguments = call.pargs
        elif isinstance(call, sympy.DiracDelta) and len(arguments) > 1:
            name, arguments = rf"\delta^{{({arguments[1]})}}", arguments[:1]
        elif isinstance(call, sympy.Max) and len(arguments) == 2 and arguments[0] == 0:
            x = arguments[1]
            # A sum of parameters, as in max(0, 1 − γ), is no neuron's input.
            if not x.is_Add or self._bound or "z" in {s.name for s in x.free_symbols}:
                name, arguments = r"\operatorname{ReLU}", (x,)
        inside = _brackets(", ".join(map(self._print, arguments)))
        power = f"^{{{exp}}}" if exp else ""
        return name + power + inside if type(call) in _WAVES else name + inside + power

    def _print_Remainder(self, rest: Expr) -> str:
        return (r"\tilde{O}" if rest.args[1] else "O") + _brackets(self._print(rest.args[0]))

    def _print_Function(self, call: Expr, exp: str | None = None) -> str:
        # SymPy puts braces around the brackets, and a line cannot be broken inside braces.
        *head, last = atoms(text := super()._print_Function(call, exp))
        if last.head == "{" and not last.scripts and last.arguments[0].startswith(r"\left("):
            return "".join(x.text for x in head) + _brackets(last.arguments[0][6:-7].strip())
        return text

    def _print_Derivative(self, rate: sympy.Derivative) -> str:
        if not (rate.expr.is_Symbol and len(rate.variables) == 1):
            return super()._print_Derivative(rate)
        return rf"\partial {self._print(rate.expr)}/\partial {self._print(rate.variables[0])}"

    def _print_Abs(self, size: Expr, exp: str | None = None) -> str:
        return rf"\left|{self._print(size.args[0])}\right|" + (f"^{{{exp}}}" if exp else "")

    def _print_ExpBase(self, power: Expr, exp: str | None = None) -> str:
        (x,) = power.args
        if sympy.count_ops(x) <= 6 and not x.atoms(sympy.Function) and not _is_nested(x):
            text = f"e^{{{self._exponent(x)}}}"
            if width(text) <= _SHORT_EXPONENT + 5:
                return f"{_brackets(text)}^{{{exp}}}" if exp else text
        return r"\exp" + _brackets(self._print(x)) + (f"^{{{exp}}}" if exp else "")

    def _exponent(self, x: Expr) -> str:
        before, self._in_exponent = self._in_exponent, True
        text = self._print(x)
        self._in_exponent = before
        return self._fitted(x, text, 0.5)

    def _print_Rational(self, number: sympy.Rational) -> str:
        return str(number) if self._in_exponent else super()._print_Rational(number)

    def _print_Add(self, total: Expr, order: str | None = None) -> str:
        return self._sum(_in_order(total))

    def _print_OrderedSum(self, total: Expr) -> str:
        return self._sum(total.args)

    def _sum(self, terms: Sequence[Expr]) -> str:
        texts = [self._factor(x) if x.is_Add else self._print(x) for x in terms]
        signed = (f" - {x[1:].lstrip()}" if x.startswith("-") else f" + {x}" for x in texts[1:])
        return texts[0] + "".join(signed)

    def _factor(self, expr: Expr, text: str | None = None) -> str:
        """`expr`, in brackets if it needs them in a product."""
        text, expr = self._print(expr) if text is None else text, self._form(expr)
        is_loose = (expr.is_Add or isinstance(expr, OrderedSum)) and len(expr.args) > 1
        is_loose |= isinstance(expr, _OPEN_ENDED) or text.startswith("-")
        return _brackets(text) if is_loose and not self._is_name(text) else text

    def _print_Pow(self, power: Expr) -> str:
        base, exponent = power.args
        if exponent.is_Rational and exponent.is_negative:
            return self._product([power])
        if exponent is S.Half:
            return rf"\sqrt{{{self._fitted(base, self._print(base), 0.85)}}}"
        raised, base = self._exponent(exponent), self._form(base)
        if base not in self._names and base not in self._repeated and _takes_exponent(base):
            return self._print(base, exp=raised)
        text = self._print(base)
        is_bare = base.is_Symbol or base.is_NumberSymbol or (base.is_Integer and base >= 0)
        if not (is_bare or self._is_name(text)):
            text = _brackets(text)
        elif "^" in text or text.endswith("'"):
            text = f"{{{text}}}"  # TeX takes no second superscript.
        return f"{text}^{{{raised}}}"

    def _print_Mul(self, product: Expr) -> str:
        if not product.is_commutative:
            return super()._print_Mul(product)
        return self._product(list(_flat(product)))

    def _product(self, factors: list[Expr]) -> str:
        number = sympy.Mul(*(x for x in factors if x.is_Rational))
        sides: tuple[list[Expr], list[Expr]] = [], []
        is_negative = number.is_negative
        for x in sorted((x for x in factors if not x.is_Rational), key=_place_in_product):
            if x.is_Number and x.is_extended_negative:
                x, is_negative = -x, not is_negative
            is_below = x.is_Pow and x.exp.is_Rational and x.exp.is_negative
            if is_below and x not in self._names:
                x = x.base if x.exp == -1 else sympy.Pow(x.base, -x.exp, evaluate=False)
            sides[bool(is_below)].append(x)
        above, below, root = _with_joined_roots(abs(number), *sides)
        top, bottom = ([(x, self._print(x)) for x in side] for side in (above, below))
        if root:
            top.insert(len([x for x in above if x.is_Integer]), (S.One, root))
        text = self._fraction(top, bottom) if bottom else self._joined(top, is_alone=False)
        return "-" * bool(is_negative) + text

    def _joined(self, factors: Sequence[tuple[Expr, str]], *, is_alone: bool) -> str:
        if is_alone and len(factors) == 1:
            return factors[0][1]
        texts = [self._factor(*pair) for pair in factors] or ["1"]
        return texts[0] + "".join(_between(x, y) + y for x, y in itertools.pairwise(texts))

    def _fraction(self, top: list[tuple[Expr, str]], bottom: list[tuple[Expr, str]]) -> str:
        if self._in_exponent:
            under = self._joined(bottom, is_alone=False)
            under = _brackets(under) if len(bottom) > 1 else under
            return f"{self._joined(top, is_alone=False)}/{under}"
        if self._room < math.inf:  # No fraction gets more than three storeys.
            bottom = [(x, self._with_named_base(x, t) if _storeys(t) > 2 else t) for x, t in bottom]
        divisor = sympy.Tuple(*(x for x, _ in bottom))
        under = self._fitted(divisor, self._joined(bottom, is_alone=True))
        beside = [pair for pair in top if _storeys(pair[1]) > 1 or r"\mathbb{E}" in pair[1]]
        over = self._joined([pair for pair in top if pair not in beside], is_alone=True)
        if width(over, 1) > self._room:
            beside = [pair for pair in top if not pair[0].is_Integer]
            over = self._joined([pair for pair in top if pair[0].is_Integer], is_alone=True)
        fraction = (S.One, rf"\frac{{{over}}}{{{under}}}")
        return self._joined([fraction, *beside], is_alone=False)

    def _with_named_base(self, factor: Expr, text: str) -> str:
        first, *others = atoms(text)
        if factor.is_Pow and first.head == r"\left" and first.scripts and not others:
            return f"{self._named(factor.base, first.arguments[1])}^{{{first.scripts[0]}}}"
        return self._named(factor, text)

    def _print_Piecewise(self, cases: Expr) -> str:
        rows = []
        for value, holds in cases.args:
            condition = r"\text{otherwise}"
            if holds != sympy.true:
                condition = r"\text{if } " + self._print(holds)
                if self._room < math.inf:
                    condition = stacked([condition], 0.7 * self._room)
            text = r"\text{undefined}" if value is S.NaN else self._print(value)
            rows.append((value, text, condition))
        share = 1 - (max(width(row[2]) for row in rows) + 22) / self._room
        lines = (f"{self._fitted(x, text, max(share, 0.25))} & {case}" for x, text, case in rows)
        return r"\begin{cases} " + r" \\ ".join(lines) + r" \end{cases}"


def is_long(expr: sympy.Basic) -> bool:
    """Whether it has more than MOST_NODES nodes. It looks at no more than those."""
    return any(True for _ in itertools.islice(sympy.preorder_traversal(expr), MOST_NODES, None))


def _free_symbols(expr: sympy.Basic) -> list[sympy.Symbol]:
    return [x for x in expr.free_symbols if x.is_Symbol]


def _brackets(text: str) -> str:
    is_tall = any(sign in text for sign in (r"\frac", r"\left", r"\sqrt", r"\begin", r"\int"))
    return rf"\left({text}\right)" if is_tall else f"({text})"


def _between(first: str, second: str) -> str:
    """What separates two factors. TeX would run two words together."""
    if second[0].isdigit():
        return r" \cdot "
    return r" \, " if any(re.match("[A-Za-z]{2}", x) for x in (first, second)) else " "


def _storeys(text: str) -> int:
    if r"\frac" not in text:
        return 1 + (r"\begin" in text)
    heights = (
        (sum if atom.head == r"\frac" else max)(map(_storeys, atom.arguments or ("",)))
        for atom in atoms(text)
    )
    return max(heights)


def _is_nested(x: Expr) -> bool:
    """Whether it divides by a sum or holds a root, which are hard to read in an exponent."""
    return any(not p.exp.is_Integer or (p.base.is_Add and p.exp < 0) for p in x.atoms(sympy.Pow))


def _takes_exponent(base: Expr) -> bool:
    if hasattr(base, "_latex"):
        return "exp" in inspect.signature(base._latex).parameters
    return type(base) in _FUNCTIONS or (base.is_Function and not base.is_Piecewise)


def _flat(product: Expr) -> Iterator[Expr]:
    for factor in product.args:
        yield from _flat(factor) if factor.is_Mul else [factor]


def _place_in_product(factor: Expr) -> tuple[Any, ...]:
    """Numbers, letters, sums, roots and then functions, as in 2b (1 + b²) Φ(b)."""
    base, power = factor.args if factor.is_Pow else (factor, S.One)
    kinds = (
        base.is_Number,
        base.is_Atom and not base.is_Symbol,
        base.is_Symbol and power.is_Integer,
        base.is_Add and power.is_Integer,
        isinstance(base, sympy.Abs),
        base.is_Symbol or base.is_Add,
        isinstance(base, sympy.exp),
        not (base.is_Piecewise or isinstance(base, OrderedSum)),
        True,
    )
    return [bool(kind) for kind in kinds].index(True), base.sort_key()


def _with_joined_roots(
    number: sympy.Rational, above: list[Expr], below: list[Expr]
) -> tuple[list[Expr], list[Expr], str]:
    """The two sides of a fraction, with √2/(2√π) as 1/√(2π); and √(2/π) apart, as LaTeX."""

    def taken_from(side: list[Expr]) -> list[Expr]:
        roots = [x for x in side if x.is_Pow and x.exp is S.Half]
        constant = [x for x in roots if x.base is sympy.pi or (x.base.is_Integer and x.base > 0)]
        side[:] = [x for x in side if x not in constant]
        return [x.base for x in constant]

    def put(side: list[Expr], whole: int, radicand: list[Expr]) -> list[Expr]:
        roots = [x for x in side if x.is_Pow and x.exp is S.Half]
        if radicand and len(roots) == 1:
            side, radicand = [x for x in side if x not in roots], [*radicand, roots[0].base]
        if radicand:
            inside = sympy.Mul(*radicand, evaluate=False)
            side = sorted([*side, sympy.Pow(inside, S.Half, evaluate=False)], key=_place_in_product)
        return [sympy.Integer(whole)] * (whole != 1) + side

    over, under, divisor = taken_from(above), taken_from(below), number.q
    for n in [x for x in over if x.is_Integer]:
        shared = math.gcd(n.p, divisor)
        if shared == n or (shared > 1 and under):
            over.remove(n)
            over += [n / shared] * (shared != n)
            under, divisor = [sympy.Integer(shared), *under], divisor // shared
    if over and under and not below and divisor == 1:
        top, bottom = (sympy.latex(sympy.Mul(*side)) for side in (over, under))
        return put(above, number.p, []), [], rf"\sqrt{{\frac{{{top}}}{{{bottom}}}}}"
    return put(above, number.p, over), put(below, divisor, under), ""


def _in_order(total: Expr) -> list[Expr]:
    """1 + a² and a z + b: constants come first, but last in a polynomial of z."""
    terms, symbols = total.as_ordered_terms(), _free_symbols(total)
    z = next((x for x in symbols if x.name == "z"), None)

    def degree(term: Expr, x: sympy.Symbol) -> Expr | None:
        powers = [f.as_base_exp() for f in sympy.Mul.make_args(term) if x in f.free_symbols]
        is_monomial = all(base == x and power.is_Rational for base, power in powers)
        return sympy.Add(*(power for _, power in powers)) if is_monomial else None

    if z is not None and any(degree(term, z) for term in terms):
        terms.sort(key=lambda term: (not term.has(z), -(degree(term, z) or 0)))
    elif len(symbols) == 1 and None not in (powers := [degree(x, *symbols) for x in terms]):
        terms = [
            x for _, x in sorted(zip(powers, terms, strict=True), key=lambda p: abs(p[0] or 0))
        ]
        if len(terms) > 2:
            return terms[::-1] if _is_minus(terms[0]) and not _is_minus(terms[-1]) else terms
    else:
        terms.sort(key=lambda term: (not term.is_Rational, term.has(PDF), term.has(sympy.I)))
    if _is_minus(terms[0]) and terms[0].is_Rational:
        terms.append(terms.pop(0))
    first = next((x for x in terms if not _is_minus(x)), terms[0])
    terms.remove(first)
    return [first, *terms]


def _is_minus(term: Expr) -> bool:
    return bool(term.as_coeff_Mul()[0].is_extended_negative)
