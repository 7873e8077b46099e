"""`theorykit spiked`."""

from __future__ import annotations

import argparse
from collections.abc import Callable

from theorykit.cli import output
from theorykit.errors import InputError
from theorykit.models.spiked.finite_size import KERNEL, RIDGE
from theorykit.models.spiked.kernels import Kernel
from theorykit.models.spiked.paper import Spiked
from theorykit.models.spiked.rbf import METHODS
from theorykit.quantity.core import Quantity

_ALWAYS = ("kernel_threshold", "network_threshold", "unlearned_energy")


def spiked(parser: argparse.ArgumentParser) -> Callable[[argparse.Namespace], int]:
    add = parser.add_argument
    add("--link", required=True, help="the target's link function, such as 'h2 + h3'")
    add("--beta", required=True, help="the spike has size c d^beta, with 0 <= beta < 1")
    add("--psi", required=True, help="n/d, which may be oo")
    add("--spike-scale", default=1, help="c (default: 1)")
    add("--kernel", default=KERNEL, help=f"g(t), for the kernel g(<x, x'>/d) (default: {KERNEL})")
    add("--ridge", default=RIDGE, help=f"added to the Gram matrix (default: {RIDGE})")
    add("--d", help="also give the RBF kernel's risk at this dimension")
    add("--gamma", help="of the RBF kernel exp(-gamma |x - x'|^2) (default: 1/(2d))")
    add("--method", choices=list(METHODS), help="of the RBF risk (default: spectral)")
    output.add_output_options(parser, jobs=-1)

    def run(arguments: argparse.Namespace) -> int:
        model = Spiked(
            arguments.link,
            beta=arguments.beta,
            psi=arguments.psi,
            spike_scale=arguments.spike_scale,
        )
        quantities = _quantities(model, arguments)
        for name, quantity in quantities.items():
            if quantity.parameters:
                raise InputError(f"{name} needs a number in place of {quantity.parameters[0]}.")
        return output.report(quantities, arguments, notes=_notes(model, arguments, quantities))

    return run


def _quantities(model: Spiked, arguments: argparse.Namespace) -> dict[str, Quantity]:
    kernel, ridge = arguments.kernel, arguments.ridge
    quantities = {name: getattr(model, name) for name in _ALWAYS}
    quantities["overfitting_factor"] = model.overfitting_factor(kernel, ridge=ridge)
    quantities["kernel_risk"] = model.kernel_risk(kernel, ridge=ridge)
    if arguments.d is not None:
        options = {"gamma": arguments.gamma, "method": arguments.method or "spectral"}
        quantities["rbf_risk"] = model.rbf_risk(arguments.d, ridge=ridge, **options)
    elif arguments.gamma or arguments.method:
        raise InputError("--gamma and --method are for the RBF risk. Give its dimension with --d.")
    return quantities


def _notes(
    model: Spiked, arguments: argparse.Namespace, quantities: dict[str, Quantity]
) -> dict[str, str]:
    last = model.learned_degrees.stop - 1
    degrees = "none" if last == 0 else "1" if last == 1 else f"1 to {last}"
    if model.boundary_degree:
        degrees += f"; {model.boundary_degree} in part"
    p, k = model.degree.expr, model.information_exponent.expr
    notes = {
        "degree": str(p),
        "information_exponent": str(k),
        "learned_degrees": degrees,
        "kernel_outcome": model.kernel_outcome,
        "network_outcome": model.network_outcome,
    }
    if p.is_finite:
        kernel, network = model.kernel_threshold.expr, model.network_threshold.expr
        notes["guaranteed_for"] = f"kernel: beta > {kernel}; network: beta > {network}"
    else:
        notes["guaranteed_for"] = "no beta: the paper's theorems assume a polynomial link"
    notes["kernel_risk_is"] = "the limit in d of Theorem 3, with a derived correction"
    needed = min(model.boundary_degree or last, p)
    if (power := Kernel.read(arguments.kernel).first_gap(needed)) is not None:
        notes["caveat"] = f"this kernel lacks t^{power}, which the degrees and outcome above assume"
    if "rbf_risk" in quantities:
        notes["rbf_risk_is"] = quantities["rbf_risk"].rests_on
    return notes
