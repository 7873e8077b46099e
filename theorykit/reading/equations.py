"""Splitting a pasted block, such as an align environment, into the sides of its equations."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from theorykit.errors import InputError
from theorykit.reading.tokens import Token, error_at, tokenize

# As in m^{t+1} = f(m^t), where the exponent is no power.
_TIME_INDEX = re.compile(
    r"(?:\^\{\(?(t|\\ell|l|k)|_\{(\\?\w+))\s*\+\s*1\)?\}\s*&?=(?=.*[_^][{(]*(?:\1|\2)(?![a-z]))",
    re.DOTALL,
)
_IN_TIME = re.compile(r"(?<!\be)[_^](?:\{\(?\s*t(?:\s*\+\s*1)?\s*\)?\}|t(?![A-Za-z]))")
_OPENING = ("(", "[", "{", "cases", "⟨")
_CLOSING = (")", "]", "}", "endcases", "⟩")


def sides_of_equations(
    text: str, unknowns: Collection[str], variable: str
) -> list[list[list[Token]]]:
    """For each equation the tokens of its two sides, or of one if it has no equals sign."""
    if (index := _TIME_INDEX.search(text)) and "t" in index.groups():
        # The fixed-point equation has no time index.
        text = _IN_TIME.sub(lambda found: " " * len(found[0]), text)
    elif index:
        problem = "this looks like a time index. For the fixed point leave it out on both sides."
        raise error_at(text, index.start(), problem)
    tokens = tokenize(text)[:-1]
    while tokens and tokens[-1].text in (",", "."):
        tokens.pop()
    if tokens and (tokens[0].text, tokens[-1].text) == ("cases", "endcases"):
        inner = tokens[1:-1]
        tokens = inner if min((d for d, _ in _with_depths(inner)), default=0) >= 0 else tokens
    rows: list[list[Token]] = []
    for row in _split(tokens, ("row", ",", ".")):
        # A line that starts with an operator continues the equation above it.
        if rows and row and row[0].text in ("+", "-", "*") and len(_split(row, ("=",))) == 1:
            rows[-1] += row
        elif row:
            rows.append(row)
    functions = {row[0].text for row in rows if _texts(row[1:5]) == ["(", variable, ")", "="]}
    equations = [
        _split(_without_calls(row, {*unknowns, *functions}, variable), ("=",)) for row in rows
    ]
    for sides in equations or [[]]:
        if len(sides) not in ((1, 2) if len(equations) == 1 else (2,)) or not all(sides):
            raise InputError(f"'{text[:80]}' is not one equation a line. Write left = right.")
    return [[[*side, Token("end", "", side[-1].end)] for side in sides] for sides in equations]


def _texts(tokens: list[Token]) -> list[str]:
    return [token.text for token in tokens]


def _with_depths(tokens: list[Token]) -> Iterator[tuple[int, Token]]:
    depth = 0
    for token in tokens:
        depth += (token.text in _OPENING) - (token.text in _CLOSING)
        yield depth, token


def _split(tokens: list[Token], separators: tuple[str, ...]) -> list[list[Token]]:
    """Split at the separators outside all brackets, and drop each & or line break of layout."""
    parts: list[list[Token]] = [[]]
    in_cases = 0
    for depth, token in _with_depths(tokens):
        in_cases += (token.text == "cases") - (token.text == "endcases")
        is_operator = token.kind == "operator"
        if is_operator and depth <= 0 and token.text in separators:
            parts.append([])
        elif in_cases or not (is_operator and _is_layout(token, depth, parts[-1])):
            parts[-1].append(token)
    return parts


def _is_layout(token: Token, depth: int, before: list[Token]) -> bool:
    follows_break = bool(before) and before[-1].text in ("+", "-", "*")
    return token.text == "row" or (token.text == "&" and (depth <= 0 or follows_break))


def _without_calls(row: list[Token], unknowns: Collection[str], variable: str) -> list[Token]:
    """Papers write m(z) for the unknown m, also in m²(z) and at the end of a product, zm(z)."""
    kept: list[Token] = []
    for token in row:
        kept.append(token)
        if _texts(kept[-3:]) == ["(", variable, ")"] and (head := kept[:-3]):
            name = (head if head[-1].text in unknowns else _without_power(head) or head)[-1].text
            if name in unknowns or (len(name) <= 3 and name[-1] in unknowns and variable in name):
                del kept[-3:]
    return kept


def _without_power(tokens: list[Token]) -> list[Token]:
    """`tokens` less an exponent at their end. That of m⁻¹(z) stays: it may mean an inverse."""
    depths = (depth for depth, _ in _with_depths(tokens[::-1]))
    length = next((k for k, depth in enumerate(depths, start=1) if depth == 0), 0)
    is_inverse = _texts(tokens[-length:])[1:-1] == ["-", "1"]
    has_power = _texts(tokens[-length - 1 : -length]) == ["^"] and not is_inverse
    # In m^sqrt(z) the bracket belongs to the exponent.
    return tokens[: -length - 1] if has_power and tokens[-1].kind != "name" else tokens
