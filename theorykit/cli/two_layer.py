"""`theorykit two-layer`: simulate a finite network, or predict its risk."""

from __future__ import annotations

import argparse
import json
import sys
import warnings
from collections.abc import Callable
from typing import Any

from theorykit.cli import output
from theorykit.models.one_step.simulate.network_training import DATA_USES
from theorykit.models.one_step.two_layer import MEASURES, NORMS, TwoLayer
from theorykit.montecarlo.estimate import Estimate
from theorykit.montecarlo.running import root_seed
from theorykit.quantity.core import Quantity
from theorykit.tables.table import table


def two_layer(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    add = parser.add_argument
    add("--student", required=True, help="a name or a formula in z")
    add("--teacher", required=True, help="a name or a formula in z")
    add("--d", type=int, required=True, help="the dimension")
    add("--n", type=int, required=True, help="the size of each sample")
    add("--width", type=int, required=True, help="the number of neurons N")
    add("--eta", required=True, help="the step size, such as 1 or 'sqrt(512)'")
    add("--ridge", required=True, help="adds ridge*n/N to the Gram matrix")
    add("--noise-std", default=0, help="of the labels (default: 0)")
    add("--steps", type=int, default=1, help="gradient steps (default: 1)")
    add("--weight-decay", default=0, help="from 0 to 1 (default: 0)")
    uses = "; ".join(f"{name}: {meaning}" for name, meaning in DATA_USES.items())
    add("--data", choices=list(DATA_USES), default="split", help=f"{uses} (default: split)")
    add(
        "--measure",
        nargs="+",
        choices=[*MEASURES, "formula", "gradient", "oracle"],
        default=["risk", "prediction"],
        help="formula is the risk with nothing sampled; linear and nonlinear are alignments with "
        "the teacher (default: risk prediction)",
    )
    add("--norm", choices=NORMS, default="operator", help="of the gradient (default: operator)")
    add("--trials", type=int, default=20, help="default: 20")
    output.add_format_option(parser)
    output.add_simulation_options(parser)
    return _run


def _run(arguments: argparse.Namespace) -> int:
    net = TwoLayer(**{name: getattr(arguments, name) for name in TwoLayer._parameters})
    # One seed for every measure, so that all are taken on the same networks.
    seed = root_seed(None) if arguments.seed is None else arguments.seed
    options = {"trials": arguments.trials, "rng": seed, "n_jobs": arguments.jobs}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        found = _measure(net, arguments.measure, arguments.norm, options)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"theorykit: warning: {message}", file=sys.stderr)
    if arguments.format == "json":
        records = {name: _record(estimate) for name, estimate in found.items()}
        print(json.dumps(records, indent=2))
    else:
        output.print_table(table({"quantity": [*found], "estimate": [*found.values()]}), arguments)
    return 0


def _measure(
    net: TwoLayer, names: list[str], norm: str, options: dict[str, Any]
) -> dict[str, Estimate | Quantity]:
    found: dict[str, Estimate | Quantity] = {}
    if of_the_fit := [name for name in names if name in MEASURES]:
        history = net.history(*of_the_fit, at=[net.steps], **options)
        found |= {name: history[name][0] for name in of_the_fit}
    if "formula" in names:
        found["formula"] = net.risk
    if "gradient" in names:
        norms = net.gradient_norms(norm=norm, **options)
        found |= {f"norm of {part}": size for part, size in norms.items()}
    if "oracle" in names:
        found["oracle"] = net.oracle(**options)
    return found


def _record(estimate: Estimate | Quantity) -> dict[str, float | None]:
    """JSON has no NaN, which is the standard error of a single trial."""
    if isinstance(estimate, Quantity):
        return {"estimate": float(estimate), "stderr": None, "trials": 0}
    stderr = estimate.stderr if estimate.trials > 1 else None
    return {"estimate": estimate.mean, "stderr": stderr, "trials": estimate.trials}
