"""The subcommands for one gradient step, its kernel's spectrum and its two baselines."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from theorykit.cli import output
from theorykit.errors import InputError
from theorykit.modeling.model import Model
from theorykit.models.one_step.baselines import LinearRidge, TangentKernel
from theorykit.models.one_step.paper import OneStep
from theorykit.tables.sweep import RIGHT_DIGITS

if TYPE_CHECKING:
    from theorykit.equations.spectrum import Spectrum

Runner = Callable[[argparse.Namespace], int]


def one_step(parser: argparse.ArgumentParser) -> Runner:
    return _command(parser, OneStep)


def linear_ridge(parser: argparse.ArgumentParser) -> Runner:
    return _command(parser, LinearRidge)


def tangent_kernel(parser: argparse.ArgumentParser) -> Runner:
    return _command(parser, TangentKernel)


def conjugate_kernel(parser: argparse.ArgumentParser) -> Runner:
    keys = ["student", "psi1", "psi2"]
    _add_setting_options(parser, OneStep, keys)
    parser.add_argument("--plot", metavar="PATH", help="draw the density over a histogram")
    parser.add_argument("--log", action="store_true", help="give the plot logarithmic axes")
    output.add_output_options(parser, jobs=-1)

    def run(arguments: argparse.Namespace) -> int:
        # The spectrum depends on none of the other parameters.
        unused = {"teacher": "z", "eta": 0, "ridge": 1, "noise_std": 0}
        spectrum = OneStep(**{key: getattr(arguments, key) for key in keys}, **unused).spectrum
        if arguments.plot:
            _save_plot(spectrum, arguments)
        elif arguments.log:
            raise InputError("--log belongs to a plot. Ask for one with --plot PATH.")
        edges = {f"edge{index}": edge for index, edge in enumerate(spectrum.edges, start=1)}
        atom = {"atom": spectrum.atoms[0]} if spectrum.atoms else {}
        return output.report(edges | atom, arguments)

    return run


def _save_plot(spectrum: Spectrum, arguments: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    spectrum.plot(figure.subplots(), rng=arguments.seed, log=arguments.log)
    try:
        figure.savefig(arguments.plot, dpi=150)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {arguments.plot}: {error}.") from None


def _add_setting_options(
    parser: argparse.ArgumentParser, model: type[Model], keys: list[str]
) -> None:
    for key in keys:
        meaning = model._parameters[key].meaning
        parser.add_argument("--" + key.replace("_", "-"), required=True, help=meaning)


def _command(parser: argparse.ArgumentParser, model: type[Model]) -> Runner:
    """The flags and the results are those that the model declares."""
    keys, results = list(model._parameters), model._results
    _add_setting_options(parser, model, keys)
    parser.add_argument(
        "--show",
        nargs="+",
        choices=list(results),
        default=list(model._main_results),
        metavar="NAME",
        help=f"what to print (default: {' '.join(model._main_results)}): {', '.join(results)}",
    )
    parser.add_argument(
        "--simulate", type=int, default=0, metavar="TRIALS", help="add simulated values to a sweep"
    )
    parser.epilog = (
        "A limit is written inf, as in --psi1 inf. Numbers separated by commas, as in "
        "--psi1 1,2,4, give a table over the grid."
    )
    output.add_parameter_options(parser)
    output.add_output_options(parser, jobs=-1)
    parser.set_defaults(digits=None)
    return lambda arguments: _run(model, keys, arguments)


def _run(kind: type[Model], keys: list[str], arguments: argparse.Namespace) -> int:
    given = {key: getattr(arguments, key) for key in keys}
    numbers = {key: x for key, x in given.items() if key not in ("student", "teacher")}
    names = output.parameter_values(arguments)
    lists: dict[str, Any] = {key: output.split_at_commas(x) for key, x in (numbers | names).items()}
    axes = {key: values for key, values in lists.items() if len(values) > 1}
    fixed: dict[str, Any] = given | {key: 1 for key in axes if key not in names}
    model = kind(**fixed)
    model = model.subs({key: x for key, x in names.items() if key not in axes})
    needed = {key for name in arguments.show for key in model._result(name).parameters}
    if missing := sorted(needed - set(axes)):
        raise InputError(f"No value is given for {missing[0]}. Give one with --set {missing[0]}=….")
    if not axes:
        if arguments.simulate:
            raise InputError("--simulate belongs to a sweep. For one setting, use --check.")
        arguments.digits = 15 if arguments.digits is None else arguments.digits
        return output.report({name: model._result(name) for name in arguments.show}, arguments)
    if arguments.check:
        raise InputError("A sweep has no verdicts. Drop --check, or use --simulate TRIALS.")
    if arguments.prove:
        raise InputError("A sweep has no proved bounds. Drop --prove, or give one setting.")
    if (arguments.digits or 0) > RIGHT_DIGITS:
        raise InputError(f"A sweep has {RIGHT_DIGITS} digits. For more, give one setting.")
    options = {"simulate": arguments.simulate, "rng": arguments.seed, "n_jobs": arguments.jobs}
    table = model.sweep(*arguments.show, **options, **axes)
    output.print_table(table, arguments, arguments.digits)
    return 0
