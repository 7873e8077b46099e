"""`theorykit convex-fit`."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from theorykit.cli import output
from theorykit.errors import InputError
from theorykit.models.convex_fit.inputs import LOSSES, PENALTIES
from theorykit.models.convex_fit.paper import ConvexFit

_LAW = "a name such as normal or logistic, or values with shares, as in 0:9/10,normal:1/10"


def convex_fit(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    add = parser.add_argument
    add("--loss", required=True, help=f"{', '.join(LOSSES)}, or a formula in y and t")
    add("--penalty", default="l2", help=f"{', '.join(PENALTIES)}, or a formula in w (default: l2)")
    add("--strength", required=True, help="the factor of the penalty")
    add("--psi", required=True, help="samples per dimension")
    add("--labels", required=True, help="a formula in z and xi, such as 'sign(z)'")
    add("--prior", default="normal", help=f"of the teacher's entries: {_LAW}")
    add("--noise", default="normal", help="the distribution of xi, written as for --prior")
    add(
        "--show",
        nargs="+",
        choices=list(ConvexFit._results),
        help="what to print (default: all that apply)",
    )
    output.add_output_options(parser)
    return _run


def _run(arguments: argparse.Namespace) -> int:
    given = {name: getattr(arguments, name) for name in ConvexFit._parameters}
    fit = ConvexFit(**given | {name: _law(given[name], name) for name in ("prior", "noise")})
    if fit._names:
        raise InputError(f"{fit._names[0]} has no value. Write a number in its place.")
    names = fit._chosen(arguments.show or ())
    return output.report({name: getattr(fit, name) for name in names}, arguments)


def _law(text: str, flag: str) -> object:
    """A name, a list of equally likely values, or value:share pairs."""
    items = [item.split(":") for item in text.split(",")]
    if all(len(item) == 1 for item in items):
        return text if len(items) == 1 and text.isalpha() else [item[0] for item in items]
    if any(len(item) != 2 for item in items) or len(dict(items)) < len(items):  # type: ignore[arg-type]
        raise InputError(f"--{flag} takes {_LAW}, with each value once.")
    return {value.strip(): share for value, share in items}
