"""Splitting typed, pasted and LaTeX formulas into tokens of one small language."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import NamedTuple

from theorykit.errors import InputError
from theorykit.formulas.symbols import GREEK, spelled_signs


class Token(NamedTuple):
    """A piece of a formula; `kind` is number, name, text, operator or end.

    `typed` is the piece as it was written, and `library` the prefix of a name such as np.tanh.
    """

    kind: str
    text: str
    position: int
    typed: str = ""
    library: str = ""

    @property
    def end(self) -> int:
        return self.position + len(self.typed)


def marked(text: str, position: int) -> str:
    """Two indented lines: the formula, and a mark under one place in it."""
    start = max(0, position - 60)
    excerpt = "".join(c if c.isprintable() else " " for c in text[start : position + 30])
    return f"    {excerpt}\n    {' ' * (position - start)}^"


def error_at(text: str, position: int, problem: str) -> InputError:
    """An error that shows the formula with a mark under the place at fault."""
    head = "Cannot read the formula: "  # The problem may come from a part that the formula uses.
    return InputError(f"{head}{problem.removeprefix(head)}\n{marked(text, position)}")


def is_latex(text: str) -> bool:
    return any(mark in text for mark in "\\{$")


_COMMANDS = {
    "cdot": "*", "times": "*", "ast": "*", "div": "/", "bmod": "%", "le": "<=", "leq": "<=",
    "leqslant": "<=", "ge": ">=", "geq": ">=", "geqslant": ">=", "lt": "<", "gt": ">", "ne": "!=",
    "neq": "!=", "lvert": "|", "rvert": "|", "vert": "|", "frac": "frac", "dfrac": "frac",
    "tfrac": "frac", "cfrac": "frac", "sqrt": "root", "int": "integral", "iint": "integral",
    "sim": "sim", "in": "in", "wedge": "and", "land": "and", "vee": "or", "lor": "or",
    "lfloor": "⌊", "rfloor": "⌋", "lceil": "⌈", "rceil": "⌉", "langle": "⟨", "rangle": "⟩",
    "lbrace": "(", "rbrace": ")", "lbrack": "[", "rbrack": "]", "equiv": "=", "coloneqq": "=",
    "triangleq": "=", "mid": "given", "binom": "binom", "over": "over",
    "choose": "choose", "lVert": "|", "rVert": "|", "Vert": "|", "sum": "∑", "prod": "∏",
    "pm": "±",
}  # fmt: skip
_OPERATOR_SPELLINGS = {
    "**": "^", "−": "-", "–": "-", "‐": "-", "×": "*", "·": "*", "⋅": "*", "∗": "*", "÷": "/",
    "≤": "<=", "≥": ">=", "≠": "!=", "∣": "|", "\\|": "|", "\\{": "(", "\\}": ")", "√": "root",
    "∫": "integral", "∈": "in", "∼": "sim", "_+": "plus", "_{+}": "plus", "₊": "plus",
    "_-": "minus", "_{-}": "minus", "₋": "minus",
    "^+": "plus", "^{+}": "plus", ":=": "=", "==": "=", ";": ",", "&&": "&",
    **{f"\\{command}": meaning for command, meaning in _COMMANDS.items()},
}  # fmt: skip
_NAME_SPELLINGS = {
    "π": "pi", "∞": "oo", "varphi": "phi", "varepsilon": "epsilon", "vartheta": "theta",
    "varrho": "rho", "𝟙": "indicator", "ell": "l", "ℓ": "l",
}  # fmt: skip
_ACCENTS = {
    "hat": "hat", "widehat": "hat", "bar": "bar", "overline": "bar", "tilde": "tilde",
    "widetilde": "tilde", "\u0302": "hat", "\u0304": "bar", "\u0305": "bar", "\u0303": "tilde",
    "underline": "underline", "mathcal": "mathcal",
}  # fmt: skip
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ᶻˣ"
_LETTERS = "".join(GREEK)
_FONTS = r"\\(?:mathrm|operatorname\*?|text|textrm|textnormal|mbox|mathit|mathsf)"
_OLD_FONT = r"\{\s*\\(?:rm|it|sf)\s+[A-Za-z][\w\ ]*[.,]?\s*\}"
_SIGNS = r"_\{[-+]{2,}\}"
_SUBSCRIPT = (
    rf"{_SIGNS} | _\{{\s*(?:\\[a-z]+\s*\{{\w+\}}|\\rm\s+\w+|\\?\w+)\s*\}} | _{_FONTS}\{{\w+\}}"
    rf"| _\\?[A-Za-z0-9]+ | _[{_LETTERS}] | [0-9₀-₉]+"
)
_STAR = r"(?:\*|∗|\\star(?![a-z])|\\ast(?![a-z]))"
_STARRED = rf"[_^](?:{_STAR}|\{{\s*{_STAR}\s*\}})"
_LETTER = rf"(?:\\[A-Za-z]+|[A-Za-z{_LETTERS}])"
_ACCENT = r"\\(?:(?:wide)?(?:hat|tilde)|bar|overline|underline|mathcal)(?![A-Za-z])"
_DISPLAYS = r"(?:equation|align|aligned|eqnarray|gather|gathered|split|multline|displaymath)\*?"
_BIG = r"\\(?:left|right|[bB]igg?[lrm]?)"

_TOKEN = re.compile(
    rf"""
      (?P<cases>(?:{_BIG}\s*)?\\(?:\{{|lbrace)\s*\\begin\{{array\}}\s*\{{(?:[lcr\ ]|@\{{\}})*\}}
        | \\begin\{{d?cases\*?\}})
    | (?P<endcases>\\end\{{(?:d?cases\*?|array)\}})
    | (?P<row>\\\\(?:\s*\[\s*-?[0-9.]+\s*(?:pt|mm|cm|em|ex)\s*\])?)
    | (?P<skip>\s+ | [\u200b\ufeff$] | ~(?!\s*\() | \\[,;:!>\ ()\[\]] | \\(?:left|right)\s*\.
        | (?:{_BIG}|\\(?:q?quad|displaystyle|textstyle|limits|nonumber|notag))(?![A-Za-z])
        | \\(?:begin|end)\{{{_DISPLAYS}\}} | \\(?:label|tag\*?|hspace)\{{[^{{}}]*\}})
    | (?P<line>_(?:\{{\s*\\mathbb\s*\{{?R\}}?\s*\}}|\\mathbb\{{R\}}))
    | (?P<derivative>\\[dt]?frac\s*\{{\s*(?:d|\\mathrm\{{d\}})(?:\^\w)?\s*(?:{_LETTER}\s*)?\}}\s*
        \{{\s*(?:d|\\mathrm\{{d\}})\s*{_LETTER} | \\partial(?![A-Za-z_]))
    | (?P<partial>(?:\\partial|∂)_)
    | (?P<indicator>\\math(?:bbm?|bf|ds)\s*(?:\{{[1I]\}}|[1I])_? | (?:1|𝟙)_(?=\{{(?!\+)))
    | (?P<average>\\math(?:bb|bf|sf|rm)\s*(?:\{{[EP]\}}|[EP](?![A-Za-z])) | 𝔼 | \\Pr(?![A-Za-z])
        | \\(?:operatorname|mathrm|text)\{{Var\}}
        | \\operatorname\{{E\}} | E(?=_\{{[^{{}}]*(?:\\sim|,)))
    | (?P<script>\\mathcal\s*(?:\{{[DN]\}}|[DN]) | \{{\\cal\s+[DN]\}})
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)
    | (?P<fraction>[¼½¾⅓⅔])
    | (?P<superscript>[{_SUPERSCRIPTS}]+)
    | (?P<text>(?<==)\ ?(?:"\w+"|'\w+') | (?<=\()(?:"\w+"|'\w+')(?=\)))
    | (?P<primes>(?<=[\w}}])['′]{{1,4}}(?=\s*(?:\(|\\left)))
    | (?P<operator>(?!{_OLD_FONT})(?:\\[{{}}|] | \*\* | [<>=:!]= | && | _[-+] | _\{{-\}} | ₋
        | [_^]\{{\+\}}
        | \^\+(?=\s*(?:$|[-+*/),.}}\]$]|\\right))
        | \\(?:{"|".join(_COMMANDS)})(?![A-Za-z])
        | [-+*/^()\[\]{{}}|,;<>=&!%_−–‐×·⋅∗÷≤≥≠∣√₊∫∑∏±∈∼⌊⌋⌈⌉⟨⟩]))
    | (?P<name>
        (?: (?P<library>(?:[A-Za-z]+\.)+)(?P<member>[A-Za-z]\w*)
          | (?: (?P<accent>{_ACCENT})\s*
                (?: \{{\s*(?P<braced>{_LETTER})(?P<inner>(?:{_SUBSCRIPT})*)\s*\}}
                  | (?P<bare>{_LETTER}))
              | (?P<base>[A-Za-z{_LETTERS}])(?P<mark>[\u0302-\u0305])
              | (?P<stem>{_FONTS}\s*\{{[\w\ \\-]+[.,]?\ *\}} | {_OLD_FONT}
                | (?i:leaky[-\ ]relu|hard[-\ ](?:tanh|swish|sigmoid))
                | \\[A-Za-z]+ | [A-Za-z][A-Za-z0-9]* | [{_LETTERS}π∞𝟙ℓ]))
            (?P<suffix>(?:{_STARRED}|{_SUBSCRIPT})*)
            (?: (?P<power>\^(?:[0-9A-Za-z]|\{{[^{{}}]*\}}|\\[a-z]+))
                (?P<late>(?:{_STARRED}|(?=_)(?:{_SUBSCRIPT}))+) )? ))
    """,
    re.VERBOSE,
)
_FONT = re.compile(rf"{_FONTS}\s*(?=\{{)|\\(?:rm|it|sf)\s")
# TeX gives an unbraced subscript one character: \mu_1z is a product.
_OVERLONG_SUBSCRIPT = re.compile(r"_(?:[0-9]+(?=[A-Za-z])|[A-Za-z](?=[xz](?![A-Za-z0-9])))")
# Text copied from a PDF has letters such as 𝑧 and 𝜎. 𝟙 and 𝔼 stay, as the indicator and the mean.
_STYLED = re.compile("(?![𝟙𝔼])[ℎ\uff01-\uff5e\U0001d400-\U0001d7ff]")
_OPERATOR_E = re.compile(
    r"\\(?:mathop|underset\s*(\{(?:[^{}]|\{[^{}]*\})*\}))\s*\{\\mathbb\s*(?:\{E\}|E)\}"
)
_HINTS = {
    "~": "Write the opposite condition instead.",
    "'": r"A derivative cannot be typed in this way. In an equation write \partial_h v; elsewhere "
    "use diff() on the result.",
    "@": "Apply a function with brackets, and multiply with *.",
}


def _plain_name(typed: str) -> str:
    name = re.sub(r"[\\{}\s.,-]", "", _FONT.sub("", typed))
    stem, underscore, suffix = name.partition("_")
    stem = _NAME_SPELLINGS.get(stem, stem)
    name = "".join(GREEK.get(c, c) for c in stem + underscore + suffix)
    return unicodedata.normalize("NFKC", name)


def _name(match: re.Match[str], text: str) -> Iterator[Token]:
    """A name is spelled in one order: its letter, its accent, its subscripts and its star."""
    position, typed = match.start(), match[0]
    if match["library"]:
        yield Token("name", match["member"], position, typed, match["library"][:-1])
        return
    scripts = "".join(match[part] or "" for part in ("inner", "suffix", "late"))
    name = match["stem"] or match["braced"] or match["bare"] or match["base"]
    if accent := match["accent"] or match["mark"]:
        name += "_" + _ACCENTS[accent.lstrip("\\")]
        scripts = re.sub("^(?=[0-9₀-₉])", "_", scripts)
    scripts = re.sub(_SIGNS, lambda signs: spelled_signs(signs[0]), scripts)
    scripts, stars = re.subn(_STARRED, "", scripts)
    yield Token("name", _plain_name(name + scripts) + "_star" * stars, position, typed)
    if match["power"]:
        yield from tokenize(text[: match.end("power")], match.start("power"))[:-1]


def _in_brackets(inner: str, position: int) -> list[Token]:
    return [token._replace(position=position, typed="") for token in tokenize(f"({inner})")[:-1]]


def _match_at(plain: str, position: int) -> re.Match[str] | None:
    match = _TOKEN.match(plain, position)
    if match and match["name"] and not match["library"] and match[0].startswith("\\"):
        start = match.start("suffix")
        if overlong := _OVERLONG_SUBSCRIPT.match(plain, start, match.end()):
            return _TOKEN.match(plain[: overlong.end()], position)
    return match


def _mathematica_letter(match: re.Match[str]) -> str:
    name = match[1].lower()
    return name.rjust(len(match[0])) if name in GREEK.values() else match[0]


def _below(match: re.Match[str]) -> str:
    return f"_{match[1]}" if match[1] else ""


def _unreadable(text: str, position: int) -> InputError:
    character = text[position]
    hint = _HINTS.get(character, "Remove it.")
    if re.match(r"\.[A-Za-z_]+\(", text[position:]):
        hint = "Write a method as a function: tanh(x), not x.tanh()."
    return error_at(text, position, f"{character!r} has no meaning here. {hint}")


def tokenize(text: str, start: int = 0) -> list[Token]:
    """The tokens of `text` from `start` on, closed by one of kind "end"."""
    tokens: list[Token] = []
    position = start
    plain = _STYLED.sub(lambda letter: unicodedata.normalize("NFKC", letter[0]), text)
    # These substitutions keep the length of the text, so that errors mark the right place.
    plain = re.sub(r"\\\[([A-Z][a-z]+)\]", _mathematica_letter, plain)
    plain = _OPERATOR_E.sub(lambda e: (r"\mathbb{E}" + _below(e)).ljust(len(e[0])), plain)
    plain = re.sub(r"\^\{\*([0-9])\}", r"^*^\1 ", plain)
    if imaginary := re.search(r"(?<![\w.])1(?:\.0?)?j\b", plain):
        raise error_at(text, imaginary.start(), "a formula is real. For a phase write cos and sin.")
    if "\n" in text and is_latex(text):
        plain = re.sub(r"(?<!\\)%.*", lambda comment: " " * len(comment[0]), plain)
    while position < len(text):
        match = _match_at(plain, position)
        if match is None:
            if not re.match(r"\.(?![.\w])", plain[position:]):
                raise _unreadable(text, position)
            tokens.append(Token("operator", ".", position, "."))
            position += 1
            continue
        kind, typed = "name" if match["name"] else str(match.lastgroup), match[0]
        if kind == "name":
            tokens += _name(match, plain)
        elif kind == "number":
            tokens.append(Token(kind, typed.replace("−", "-"), position, typed))
        elif kind == "fraction":
            tokens += _in_brackets(unicodedata.normalize("NFKC", typed).replace("⁄", "/"), position)
        elif kind == "superscript":
            tokens.append(Token("operator", "^", position))
            tokens += _in_brackets(unicodedata.normalize("NFKC", typed), position)
        elif kind == "derivative":
            raise error_at(text, position, _HINTS["'"].replace("A d", "a d"))
        elif kind == "text":
            tokens.append(Token(kind, typed.strip("\"' "), position, typed))
        elif kind in ("indicator", "script"):
            name = "indicator" if kind == "indicator" else "N" if "N" in typed else "D"
            tokens.append(Token("name", name, position, typed))
        elif kind == "operator":
            tokens.append(Token(kind, _OPERATOR_SPELLINGS.get(typed, typed), position, typed))
        elif kind != "skip":
            tokens.append(Token("operator", kind, position, typed))
        position = match.end()
    tokens = with_signed_names(tokens)
    _require_distinct(text, tokens)
    return [*tokens, Token("end", "", len(text))]


def with_signed_names(tokens: list[Token], names: Collection[str] = ()) -> list[Token]:
    """λ_+ is a name if the text has λ_− or `names` has lambda_plus, and else max(λ, 0)."""
    signed = {name.text for name, x in itertools.pairwise(tokens) if x.text == "minus"}
    signed |= {name.removesuffix("_plus") for name in names if name.endswith("_plus")}
    kept: list[Token] = []
    for token in tokens:
        is_sign = (
            token.kind == "operator" and token.text in ("plus", "minus") and "^" not in token.typed
        )
        if is_sign and kept and kept[-1].kind == "name" and kept[-1].text in signed:
            name = kept.pop()
            token = name._replace(text=f"{name.text}_{token.text}", typed=name.typed + token.typed)
        kept.append(token)
    return kept


def _require_distinct(text: str, tokens: list[Token]) -> None:
    """Refuse a text that uses two shapes of a letter, such as θ and ϑ, since both are one name."""
    first: dict[str, bool] = {}
    for token in (token for token in tokens if token.kind == "name"):
        is_variant = bool(re.search(r"\\var|\\ell|ℓ", token.typed))
        if first.setdefault(token.text, is_variant) != is_variant:
            problem = f"two shapes of the letter {token.text} would be one name. Rename one."
            raise error_at(text, token.position, problem)
