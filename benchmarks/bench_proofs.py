"""Proved enclosures, against Arb's integrator on a truncated range, which bounds no tail."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from flint import acb, arb, ctx

import theorykit as tk
from benchmarks.harness import Result, cpu_seconds, forget

DIGITS, BITS, REACH = 30, 110, 13
SMOOTH = {
    "tanh(z)^2": lambda x, analytic: x.tanh() ** 2,
    "tanh(2*z + 1)": lambda x, analytic: (2 * x + 1).tanh(),
    "softplus(z)^2": lambda x, analytic: (1 + x.exp()).log(analytic=analytic) ** 2,
    "sigmoid(z + 1)^3": lambda x, analytic: (1 + (-x - 1).exp()) ** -3,
    "log(2*cosh(3*z))": lambda x, analytic: (2 * (3 * x).cosh()).log(analytic=analytic),
    "erf(z)*tanh(z + 1)": lambda x, analytic: x.erf() * (x + 1).tanh(),
    "sqrt(1 + z^4)": lambda x, analytic: (1 + x**4).sqrt(analytic=analytic),
    "cos(z)/(2 + tanh(z))": lambda x, analytic: x.cos() / (2 + x.tanh()),
    "(phi(z)/Phi(z))^2": lambda x, analytic: (
        2 / arb.pi() * ((-x * x / 2).exp() / (-x / arb(2).sqrt()).erfc()) ** 2
    ),
}


def bare(function) -> acb:
    with ctx.workprec(BITS):
        total = acb.integral(lambda x, a: function(x, a) * (-x * x / 2).exp(), -REACH, REACH)
        return total.real / (2 * arb.pi()).sqrt()


def ratios(text: str) -> tuple[float, float]:
    """For a Quantity whose formula is known, and from the text with every cache empty."""
    bounds, peer = tk.expect(text).enclosure(DIGITS), bare(SMOOTH[text])
    assert abs(float(peer) - float(bounds.lower)) < 1e-14
    fresh = []

    def derive() -> None:
        forget()
        fresh.append(tk.expect(text))
        fresh[-1].expr  # noqa: B018  The search for a closed form is not timed.

    theirs = cpu_seconds(lambda: bare(SMOOTH[text]), repeats=5)
    ours = cpu_seconds(lambda: fresh[-1].enclosure(DIGITS), repeats=5, before=derive)
    cold = cpu_seconds(lambda: tk.expect(text).enclosure(DIGITS), repeats=5, before=forget)
    return ours / theirs, cold / theirs


def measure() -> Iterator[Result]:
    derived, cold = zip(*map(ratios, SMOOTH), strict=True)
    for name, found, most in (
        ("30 proved digits, time over a bare `acb.integral`", derived, 3),
        ("the same from the text, with the search for a closed form", cold, None),
    ):
        detail = f"median of {len(found)} smooth integrands; {min(found):.2g} to {max(found):.2g}"
        yield Result(name, statistics.median(found), at_most=most, detail=detail)
