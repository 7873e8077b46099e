"""`theorykit expect`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable

from theorykit.cli import output
from theorykit.gaussian import expectation


def expect(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    parser.add_argument("formula", help="such as 'erf(a*z + b)' or 'relu(u)*relu(v)'")
    parser.add_argument("--variable", help="the random names, such as x or x,y (default: z)")
    parser.add_argument("--rho", help="the correlation of u and v: a number or a name")
    parser.add_argument("--covariance", metavar="ROWS", help="such as '2,1;1,2'")
    parser.add_argument("--positive", default=(), metavar="NAMES", help="such as a,s")
    parser.add_argument("--steps", action="store_true", help="show the derivation on stderr")
    output.add_parameter_options(parser)
    output.add_output_options(parser)

    def run(arguments: argparse.Namespace) -> int:
        rows = arguments.covariance and [row.split(",") for row in arguments.covariance.split(";")]
        quantity = expectation.expect(
            arguments.formula,
            variable=arguments.variable,
            rho=arguments.rho,
            covariance=rows,
            positive=arguments.positive,
        ).subs(output.parameter_values(arguments))
        if arguments.steps:
            print(quantity.steps, file=sys.stderr)
        return output.report({"expectation": quantity}, arguments, formulas=True)

    return run
