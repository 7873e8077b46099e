"""`theorykit hermite` and `theorykit information-exponent`."""

from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import sympy

from theorykit import limits
from theorykit.cli import output
from theorykit.display.text import Latex
from theorykit.errors import ConvergenceError, InputError
from theorykit.gaussian import exponents
from theorykit.gaussian.hermite import series
from theorykit.gaussian.hermite.jumps import Jumps, condition_latex, condition_text
from theorykit.quantity.core import definition_of
from theorykit.tables.cells import cell
from theorykit.tables.table import table

T = TypeVar("T")


def _add_function(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("function", help="a name such as gelu, or a formula such as 'relu(z + b)'")
    parser.add_argument("--variable", help="the name of the variable (default: z)")
    parser.add_argument("--positive", default=(), metavar="NAMES", help="such as a,s")
    output.add_parameter_options(parser)


def hermite(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    _add_function(parser)
    parser.add_argument("--terms", type=int, default=8, help="degrees 0 to TERMS - 1 (default: 8)")
    parser.add_argument(
        "--convention",
        choices=["orthonormal", "monic", "physicists"],
        default="orthonormal",
        help="the polynomials h_k, He_k or H_k (default: orthonormal)",
    )
    parser.add_argument("--exact", action="store_true", help="show closed forms too")
    parser.add_argument("--general-term", action="store_true", help="print the formula in k")
    output.add_output_options(parser)

    def run(arguments: argparse.Namespace) -> int:
        link = series.read_link(arguments.function, arguments.variable, arguments.positive)
        h = series.HermiteSeries(link).subs(output.parameter_values(arguments))
        h = getattr(h, arguments.convention, h)
        if arguments.general_term:
            return _general_term(h, arguments)
        most = limits.HERMITE_COEFFICIENTS
        count = limits.whole_number(arguments.terms, "--terms", least=1, most=most)
        named = {definition_of(c).label().name: c for c in h[:count]}
        if arguments.check or arguments.prove or arguments.exact or h.parameters:
            return output.report(named, arguments, formulas=arguments.exact)
        values = h.coefficients(count, digits=arguments.digits)
        if arguments.format == "json":
            texts = (str(cell(value, arguments.digits)) for value in values)
            return output.report({}, arguments, notes=dict(zip(named, texts, strict=True)))
        columns = {"k": range(count), "coefficient": values}
        output.print_table(table(columns, digits=arguments.digits), arguments)
        return 0

    return run


def _general_term(h: series.HermiteSeries, arguments: argparse.Namespace) -> int:
    if arguments.check:
        raise InputError("--check simulates single coefficients. Leave out --general-term.")
    if (term := h.general_term) is None:
        raise InputError(
            f"No general term is known for {arguments.function}. Leave out --general-term to "
            "get its coefficients."
        )
    return output.report({"general_term": term}, arguments)


def information_exponent(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    _add_function(parser)
    output.add_format_option(parser)

    def run(arguments: argparse.Namespace) -> int:
        link = series.read_link(arguments.function, arguments.variable, arguments.positive)
        link = link.subs(output.parameter_values(arguments))
        information = exponents.information_exponent(link)
        generative = _if_decided(lambda: exponents.generative_exponent(link))
        record = {
            "information_exponent": int(information),
            "proved": information.proved,
            "degree": _if_decided(lambda: information.degree),
            "generative_exponent": generative and int(generative),
        }
        jumps = {
            "information": information.jumps,
            "generative": generative.jumps if generative else {},
        }
        if arguments.format == "json":
            _print_json(record, jumps)
        else:
            output.print_table(table(list(_rows(record, jumps, arguments.format))), arguments)
        return 0

    return run


def _if_decided(decide: Callable[[], T]) -> T | None:
    try:
        return decide()
    except ConvergenceError as error:
        print(error, file=sys.stderr)
        return None


def _print_json(record: Mapping[str, Any], jumps: Mapping[str, Jumps]) -> None:
    def plain(value: object) -> object:
        return "oo" if value == math.inf else value  # JSON has no infinity.

    written = {name: plain(value) for name, value in record.items()}
    written["jumps"] = {
        kind: {condition_text(where): plain(value) for where, value in cases.items()}
        for kind, cases in jumps.items()
    }
    print(json.dumps(written, indent=2))


def _rows(
    record: Mapping[str, Any], jumps: Mapping[str, Jumps], output_format: str
) -> Iterator[dict[str, Any]]:
    def row(name: str, value: Any, unknown: str) -> dict[str, Any]:
        if isinstance(value, bool):
            return {"quantity": name, "value": "yes" if value else "no"}
        return {"quantity": name, "value": unknown if value is None else sympy.S(value)}

    for name, value in record.items():
        yield row(name.replace("_", " "), value, "undecided")
    for kind, cases in jumps.items():
        for where, value in cases.items():
            name = f"{kind} exponent if {condition_text(where)}"
            if output_format == "latex":
                name = Latex(f"{kind} exponent if ${condition_latex(where)}$")
            yield row(name, value, "possibly higher")
