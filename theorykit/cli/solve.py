"""`theorykit solve`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable

import sympy

from theorykit.cli import output
from theorykit.equations.statement import self_consistent
from theorykit.errors import InputError
from theorykit.reading.numbers import exact


def solve(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    parser.add_argument("equations", nargs="+", help="such as 'm = 1/(z + 1/(1 + g*m))'")
    parser.add_argument(
        "--unknowns", metavar="NAMES", help="such as m1,m2 (default: the left sides)"
    )
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="NAME=FORMULA",
        help="a named part or function, such as 'H(x)=Phi(-x)'; may be repeated",
    )
    parser.add_argument(
        "--domain",
        action="append",
        default=[],
        metavar="NAME=LOW,HIGH",
        help="the interval of an unknown or a parameter, such as p=0,oo; may be repeated",
    )
    parser.add_argument(
        "--potential",
        metavar="FORMULA",
        help="a free entropy: without --start, the solution at which it is largest is given",
    )
    parser.add_argument(
        "--variable", help="the solution decays as this parameter grows (default: z)"
    )
    parser.add_argument("--imaginary", metavar="VALUE", help="the imaginary part of the variable")
    parser.add_argument("--start", metavar="VALUES", help="of the unknowns: 1,0.5 or q=1,p=0.5")
    parser.add_argument("--diff", metavar="NAME", help="also give the derivatives in a parameter")
    parser.add_argument("--steps", action="store_true", help="show equations and branch on stderr")
    output.add_parameter_options(parser)
    output.add_output_options(parser, check=False)

    def run(arguments: argparse.Namespace) -> int:
        system = self_consistent(
            arguments.equations,
            unknowns=arguments.unknowns,
            variable=arguments.variable,
            where=output.assignments(arguments.where, "--where takes NAME=FORMULA") or None,
            domain=_domain(arguments.domain) or None,
            potential=arguments.potential,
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
        start = _start(arguments.start) if arguments.start else None
        solution = system.solve(values, start=start)
        quantities = dict(solution)
        if arguments.potential is not None:
            quantities["potential"] = solution.potential
        if arguments.steps:
            print(quantities[system.unknowns[0]].steps, file=sys.stderr)
        if (name := arguments.diff) is not None:
            if name not in values:
                raise InputError(f"--diff needs one of the parameters, and {name} is none.")
            others = {key: value for key, value in values.items() if key != name}
            if start is None and system.variable is None:  # Stay on the solution that was found.
                start = {unknown: str(solution[unknown].evalf()) for unknown in system.unknowns}
            for unknown, general in system.solve(others, start=start).items():
                quantities[f"d{unknown}/d{name}"] = general.diff(name).subs({name: values[name]})
        return output.report(quantities, arguments)

    return run


def _domain(items: list[str]) -> dict[str, tuple[object, object]]:
    usage, domain = "--domain takes NAME=LOW,HIGH", dict[str, tuple[object, object]]()
    for name, text in output.assignments(items, usage).items():
        if len(ends := output.split_at_commas(text)) != 2 or not all(map(str.strip, ends)):
            raise InputError(f"{usage}, as in {name}=0,oo, not {f'{name}={text}'!r}.")
        domain[name] = ends[0], ends[1]
    return domain


def _start(text: str) -> list[str] | dict[str, str]:
    items = output.split_at_commas(text)
    return output.assignments(items, "--start takes NAME=VALUE") if "=" in text else items
