"""Bounds for the functions that Arb lacks, or bounds poorly on wide balls.

Each takes real or complex balls, and gives the same kind.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from theorykit.proofs.balls import NAN, Ball, acb, arb

_NARROW = 2.0**-12


def _as_kind(like: Ball, value: Ball) -> Ball:
    return value if isinstance(like, acb) else value.real


def _erfcx_at(x: Ball) -> Ball:
    return (x * x).exp() * x.erfc()


def erfcx(x: Ball) -> Ball:
    """exp(x²) erfc(x).

    On a wide ball that product is too loose, so the mean value theorem is used.

    The function is the integral of 2 exp(−t² − 2xt)/√π over t > 0. That shows its derivative to be
    largest in size at the real point furthest left.
    """
    if not (radius := x.rad()) > _NARROW:
        return _erfcx_at(x)
    left = x.real.lower()
    if isinstance(x, arb):
        return _erfcx_at(left).union(_erfcx_at(x.upper()))
    error = arb(0, (radius * (2 / arb.pi().sqrt() - 2 * left * _erfcx_at(left))).abs_upper())
    return _erfcx_at(x.mid()) + acb(error, error)


def erfc(x: Ball) -> Ball:
    if not x.rad() > _NARROW:
        return x.erfc()
    if isinstance(x, arb):
        return x.lower().erfc().union(x.upper().erfc())
    if x.real.mid() < 0:
        return 2 - erfc(-x)
    return (-x * x).exp() * erfcx(x)


def _erf_window(centre: Ball, width: Ball) -> Ball:
    if centre.real.mid() < 0:
        centre = -centre
    near, far = ((s * (2 * centre - s)).exp() * erfcx(centre - s) for s in (width, -width))
    return near - far


def _owens_t(h: Ball, a: Ball) -> Ball:
    def integrand(t: Ball, analytic: bool) -> Ball:
        spread = 1 + a * a * t * t
        return (-h * h * spread / 2).exp() / spread

    return _as_kind(h, a * acb.integral(integrand, 0, 1) / (2 * arb.pi()))


def _bvn_cdf(h: Ball, k: Ball, rho: Ball) -> Ball:
    """Sheppard's formula: the derivative in ρ is the density."""
    if not abs(rho.real) < 1:
        return h * NAN
    angle = rho.asin()

    def integrand(t: Ball, analytic: bool) -> Ball:
        sine, cosine = (angle * t).sin_cos()
        return ((2 * h * k * sine - h * h - k * k) / (2 * cosine * cosine)).exp()

    independent = erfc(-h / arb(2).sqrt()) * erfc(-k / arb(2).sqrt()) / 4
    return _as_kind(h, independent + angle * acb.integral(integrand, 0, 1) / (2 * arb.pi()))


def _erf_part(sign: int, x: Ball, y: Ball) -> Ball:
    up, down = ((x + side * acb(0, 1) * y).erf() for side in (1, -1))
    return _as_kind(x, (up + down) / 2 if sign > 0 else (up - down) / acb(0, 2))


def hyper(upper: int, lower: int, *arguments: Ball) -> Ball:
    *orders, x = arguments
    if upper > lower + 1 or (upper > lower and not x.real < 1):
        return x * NAN
    orders = list(map(acb, orders))
    return _as_kind(x, acb(x).hypgeom(orders[:upper], orders[upper:]))


def _polygamma(order: Ball, x: Ball) -> Ball:
    is_whole = (
        order.is_exact() and order.imag.is_zero() and order.real.is_integer() and order.real >= 0
    )
    return _as_kind(x, acb(x).polygamma(acb(order))) if is_whole else x * NAN


FUNCTIONS: dict[str, Callable[..., Ball]] = {
    "erfc": erfc,
    "erfcx": erfcx,
    "scaled_erf_window": _erf_window,
    "owens_t": _owens_t,
    "bvn_cdf": _bvn_cdf,
    "erf_re": functools.partial(_erf_part, 1),
    "erf_im": functools.partial(_erf_part, -1),
    "polygamma": _polygamma,
}
