"""`theorykit solve`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable

import sympy

from theorykit.cli import output
from theorykit.equations.systems import self_consistent
from theorykit.errors import InputError
from theorykit.formulas.numbers import exact


def solve(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    parser.add_argument("equations", nargs="+", help="such as 'm = 1/(z + 1/(1 + g*m))'")
    parser.add_argument(
        "--unknowns", metavar="NAMES", help="such as m1,m2 (default: the left sides)"
    )
    parser.add_argument("--variable", help="the branch decays at its large values (default: z)")
    parser.add_argument("--imaginary", metavar="VALUE", help="the imaginary part of the variable")
    parser.add_argument("--start", metavar="VALUES", help="one for each unknown, such as 1,0.5")
    parser.add_argument("--diff", metavar="NAME", help="also give the derivatives in a parameter")
    parser.add_argument("--steps", action="store_true", help="show equations and branch on stderr")
    output.add_parameter_options(parser)
    output.add_output_options(parser, check=False)

    def run(arguments: argparse.Namespace) -> int:
        system = self_consistent(
            arguments.equations, unknowns=arguments.unknowns, variable=arguments.variable
        )
        values = {name: exact(x, name) for name, x in output.parameter_values(arguments).items()}
        if missing := [name for name in system.parameters if name not in values]:
            raise InputError(
                f"No value is given for {', '.join(missing)}. Add --set {missing[0]}=…."
            )
        if named := [name for name, value in values.items() if value.free_symbols]:
            raise InputError(
                f"--set needs a real number for {named[0]}. An imaginary part goes in --imaginary."
            )
        if arguments.imaginary is not None:
            if system.variable is None:
                raise InputError("--imaginary needs a variable. Name one with --variable.")
            values[system.variable] += sympy.I * exact(arguments.imaginary, "--imaginary")
        start = arguments.start and arguments.start.split(",")
        quantities = dict(system.solve(values, start=start))
        if arguments.steps:
            print(quantities[system.unknowns[0]].steps, file=sys.stderr)
        if (name := arguments.diff) is not None:
            if name not in values:
                raise InputError(f"--diff needs one of the parameters, and {name} is none.")
            others = {key: value for key, value in values.items() if key != name}
            for unknown, general in system.solve(others, start=start).items():
                quantities[f"d{unknown}/d{name}"] = general.diff(name).subs({name: values[name]})
        return output.report(quantities, arguments)

    return run
