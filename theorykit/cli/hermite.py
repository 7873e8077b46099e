"""`theorykit hermite` and `theorykit information-exponent`."""

from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Callable
from typing import Any

from theorykit import limits
from theorykit.cli import output
from theorykit.errors import ConvergenceError, InputError
from theorykit.gaussian import exponents
from theorykit.gaussian.hermite import series
from theorykit.gaussian.hermite.jumps import condition_text
from theorykit.quantity.core import Quantity, definition_of
from theorykit.tables.table import table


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
        h = series.hermite(
            arguments.function, variable=arguments.variable, positive=arguments.positive
        ).subs(output.parameter_values(arguments))
        h = getattr(h, arguments.convention, h)
        count = limits.whole_number(arguments.terms, "--terms", least=1, most=limits.HERMITE_COEFFICIENTS)
        if arguments.general_term:
            if (term := h.general_term) is None:
                raise InputError(f"No general term is known for {arguments.function}. Ask for --terms.")
            return output.report({"general term": Quantity(term)}, arguments)
        if arguments.check or arguments.exact or h.parameters:
            quantities = {definition_of(c).label().name: c for c in h[:count]}
            return output.report(quantities, arguments, formulas=arguments.exact)
        values = h.coefficients(count, digits=arguments.digits)
        output.print_table(table({"k": range(count), "coefficient": values}, digits=arguments.digits), arguments)
        return 0

    return run


def information_exponent(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    _add_function(parser)
    output.add_format_option(parser)

    def run(arguments: argparse.Namespace) -> int:
        link = series.read_link(arguments.function, arguments.variable, arguments.positive)
        link = link.subs(output.parameter_values(arguments))
        information = exponents.information_exponent(link)
        record: dict[str, Any] = {
            "information_exponent": int(information),
            "proved": information.proved,
            "degree": _written(_if_decided(lambda: information.degree)),
            "generative_exponent": _if_decided(lambda: int(exponents.generative_exponent(link))),
        }
        jumps = {condition_text(where): _written(k) for where, k in information.jumps.items()}
        if arguments.format == "json":
            print(json.dumps(record | {"jumps": jumps}, indent=2))
            return 0
        record |= {f"information_exponent if {where}": k for where, k in jumps.items()}
        rows = [
            {"quantity": name.replace("_", " ", 1), "value": _WORDS.get(repr(value), value)}
            for name, value in record.items()
        ]
        output.print_table(table(rows), arguments)
        return 0

    return run


_WORDS = {"True": "yes", "False": "no", "None": "undecided"}


def _if_decided(decide: Callable[[], int | float]) -> int | float | None:
    try:
        return decide()
    except ConvergenceError as error:
        print(error, file=sys.stderr)
        return None


def _written(value: int | float | None) -> object:
    """JSON has no infinity."""
    return "oo" if value == math.inf else value
