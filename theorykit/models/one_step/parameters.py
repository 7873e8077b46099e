"""The parameters that the models of Ba et al. (2022) share. Each call declares one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from theorykit.modeling.parameter import Parameter

_RATIO: dict[str, Any] = {"domain": (0, "oo"), "closed": "right"}
_FROM_ZERO: dict[str, Any] = {"domain": (0, "oo"), "closed": "both"}

STUDENT = partial(Parameter, r"\sigma", "the student's activation", domain="activation")
TEACHER = partial(Parameter, r"\sigma^*", "the teacher's activation", domain="activation")
PSI1 = partial(Parameter, r"\psi_1", "samples per dimension, n/d", **_RATIO)
PSI2 = partial(Parameter, r"\psi_2", "neurons per dimension, N/d", **_RATIO)
ETA = partial(Parameter, r"\eta", "the step size", **_FROM_ZERO)
RIDGE = partial(
    Parameter, r"\lambda", "the ridge penalty lambda; 0 is the limit from above", **_FROM_ZERO
)
NOISE_STD = partial(
    Parameter,
    r"\sigma_\varepsilon",
    "the standard deviation of the label noise",
    domain=(0, "oo"),
    closed="left",
)


def _named(name: str, declare: Callable[[], Parameter]) -> Parameter:
    parameter = declare()
    parameter.__set_name__(object, name)
    return parameter


# For the fast path, which checks the values that subs() and limit() put into a result.
NUMBERS = {
    name: _named(name, declare)
    for name, declare in zip(
        ("psi1", "psi2", "eta", "ridge", "noise_std"),
        (PSI1, PSI2, ETA, RIDGE, NOISE_STD),
        strict=True,
    )
}
