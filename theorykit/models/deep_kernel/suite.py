"""Each result of a DeepKernel, at settings that are cheap to simulate."""

from __future__ import annotations

from collections.abc import Iterator

from theorykit.models.deep_kernel.paper import DeepKernel
from theorykit.quantity.core import Quantity


def cases() -> Iterator[tuple[str, Quantity]]:
    model = DeepKernel(activation="erf", depth=3, weight_variance=1, bias_variance="0.3")
    yield "nngp", model.nngp.subs(rho="0.6")
    yield "ntk", model.ntk.subs(rho="0.6")
    yield "fixed_variance", model.fixed_variance
    yield "chi", model.chi
    yield "depth_scale", model.depth_scale
    yield "critical_weight_variance", model.critical_weight_variance
