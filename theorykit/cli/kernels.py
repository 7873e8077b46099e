"""`theorykit dual-kernel`, `tau` and `tau-star`."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from theorykit.cli import output
from theorykit.gaussian import kernels
from theorykit.gaussian.tau import curve, infimum

Runner = Callable[[argparse.Namespace], int]


def dual_kernel(parser: argparse.ArgumentParser) -> Runner:
    parser.add_argument("function", help="a name or a formula")
    parser.add_argument("other", nargs="?", help="the second function of a pair")
    parser.add_argument("--rho", default="rho", help="the correlation (default: left symbolic)")
    parser.add_argument("--derivative", action="store_true", help="the kernel of the derivative")
    output.add_parameter_options(parser)
    output.add_output_options(parser)

    def run(arguments: argparse.Namespace) -> int:
        kernel = kernels.dual_kernel(
            arguments.function, arguments.other, derivative=arguments.derivative
        ).subs(output.parameter_values(arguments), rho=arguments.rho)
        return output.report({"kernel": kernel}, arguments, formulas=True)

    return run


def _add_pair_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--student", required=True, help="a name or a formula")
    parser.add_argument("--teacher", required=True, help="a name or a formula")
    parser.add_argument("--standardize", action="store_true", help="scale both to variance 1")
    parser.add_argument("--weight-decay", default="0", help="from 0 to 1 (default: 0)")
    output.add_output_options(parser)


def _pair(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("student", "teacher", "standardize", "weight_decay")
    return {name: getattr(arguments, name) for name in names}


def tau(parser: argparse.ArgumentParser) -> Runner:
    _add_pair_options(parser)
    parser.add_argument("--kappa", default="kappa", help="default: left symbolic")
    output.add_parameter_options(parser)

    def run(arguments: argparse.Namespace) -> int:
        values = output.parameter_values(arguments)
        quantity = curve.tau(**_pair(arguments)).subs(values, kappa=arguments.kappa)
        return output.report({"tau": quantity}, arguments, formulas=True)

    return run


def tau_star(parser: argparse.ArgumentParser) -> Runner:
    _add_pair_options(parser)

    def run(arguments: argparse.Namespace) -> int:
        best = infimum.tau_star(**_pair(arguments))
        return output.report({"tau": best.tau, "kappa": best.kappa}, arguments, formulas=True)

    return run
