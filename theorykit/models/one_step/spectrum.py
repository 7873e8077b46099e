"""The eigenvalue law of the conjugate kernel ΦΦᵀ.

An eigenvalue t is the penalty z = −t, so along the curve of solutions t = −λ(x) ψ1/ψ2. The edges
are the positive values at which t turns. Between them the equation has one pair of complex roots
x, and the density is |Im F(x)|/(π ψ1 t).
"""

from __future__ import annotations

import inspect
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from theorykit.caching import cached
from theorykit.definitions.definition import Formula, Label
from theorykit.equations.spectrum import Spectrum
from theorykit.errors import InputError
from theorykit.formulas.mpmath_form import Context, Number
from theorykit.formulas.symbols import names_in
from theorykit.gaussian.nonlinearity import nonlinearity
from theorykit.models.one_step.evaluation.node import NamedNode
from theorykit.models.one_step.evaluation.point import Point, as_number
from theorykit.models.one_step.resolvent import FeatureResolvent
from theorykit.models.one_step.ridge_curve import Rational, RidgeCurve
from theorykit.models.one_step.setting import Setting
from theorykit.models.one_step.simulate.conjugate_kernel import ConjugateKernel
from theorykit.montecarlo.simulator import Unreachable
from theorykit.numerics.evaluate import missing_values, sign_of
from theorykit.numerics.precision import Approximation, by_agreement, context
from theorykit.quantity.core import Quantity

_RESTS_ON = "derived from (C.16) of Ba et al. 2022"
_HARD_EDGE = Unreachable("the smallest eigenvalue falls to 0, so it has no scale to compare with")
_BITS = 128
# A float64 root with a larger estimated error, relative to its imaginary part, is redone.
_ACCURACY = 1e-11
_NEWTON_STEPS = 8


def kernel_spectrum(setting: Setting) -> Spectrum:
    """The law for the student, ψ1 and ψ2 of `setting`."""
    inputs = {**setting.student_moments(), **setting.values}
    arguments = [inputs[key] for key in Edge.input_names()]
    if names := names_in(sympy.Tuple(*arguments)):
        raise missing_values(names)
    if sympy.oo in arguments:
        raise InputError("The kernel's spectrum needs finite psi1 and psi2. Give large ones.")
    psi1, psi2 = inputs["psi1"], inputs["psi2"]
    kernel = ConjugateKernel(nonlinearity(setting.functions["student"]), float(psi1), float(psi2))
    point = Edge("edge1", *arguments).point
    count = len(_edges(Edge("edge1", *arguments), context(_BITS)))
    edges = [(Edge(f"edge{i + 1}", *arguments), kernel.edge(i, count)) for i in range(count)]
    hard_edge = [(sympy.S.Zero, _HARD_EDGE)] * (count % 2)
    # The features of a linear student span at most d dimensions.
    rank = 1 if inputs["mu2_squared"] == 0 and sign_of(psi2 - 1) > 0 else psi2
    atom = Formula(1 - rank / psi1, kernel.null_share(), Label("atom", "p_0", _RESTS_ON))
    return Spectrum(
        tuple(
            Quantity(Formula(value, how, Label(f"edge {number}", f"t_{number}", _RESTS_ON)))
            for number, (value, how) in enumerate([*hard_edge, *edges], start=1)
        ),
        {0: Quantity(atom)} if sign_of(psi1 - rank) > 0 else {},
        _Density(point),
        kernel.sample,
        "Conjugate kernel",
    )


class Edge(NamedNode):
    """The positive edges, rising, are named edge1, edge2, …"""

    theory = FeatureResolvent
    omitted = ("ridge",)

    def approximate(self, ctx: Context) -> Approximation:
        index, first = int(self.name.removeprefix("edge")) - 1, Edge("edge1", *self.args[1:])
        return by_agreement(lambda own: own.convert(_edges(first, own)[index]))(ctx)


def _eigenvalue(curve: RidgeCurve) -> Rational:
    return -curve.ridge * curve.formulas.psi1 / curve.formulas.psi2


@cached(64)
def _edges(node: Edge, ctx: Context) -> list[Number]:
    curve = RidgeCurve(node.point, ctx)
    eigenvalue = _eigenvalue(curve)
    turns = (curve.value(eigenvalue, x) for x in curve.stationary_points(eigenvalue))
    return sorted(t for t in turns if t > 0)


@dataclass(frozen=True)
class _Density:
    point: Point

    def __call__(self, eigenvalues: Any) -> Any:
        # Towards a hard edge two roots merge, and each halving of the distance costs a bit.
        lost_bits = max(0, -math.floor(math.log2(eigenvalues.min())))
        curve = RidgeCurve(self.point, context(_BITS + lost_bits))
        ctx, t = curve.ctx, _eigenvalue(curve)
        top, bottom = curve.coefficients(t.numer), curve.coefficients(t.denom)
        length = max(len(top), len(bottom))
        top, bottom = ([ctx.zero] * (length - len(c)) + c for c in (top, bottom))
        largest = max(map(abs, top))
        floats = np.array([[float(c / largest) for c in part] for part in (top, bottom)])
        mu1, mu2_squared, psi1 = (
            as_number(self.point.inputs[key], ctx) for key in ("mu1", "mu2_squared", "psi1")
        )

        def at(eigenvalue: float) -> float:
            x, is_resolved = _float_root(floats[0], -eigenvalue * floats[1])
            if not is_resolved:
                polynomial = [p - eigenvalue * q for p, q in zip(top, bottom, strict=True)]
                x = _polished(polynomial, x, ctx) or _complex_root(polynomial, ctx)
            slope = mu2_squared + mu1**2 / abs(1 + mu1**2 * x) ** 2
            return float(ctx.im(x) * slope / (ctx.pi * psi1 * eigenvalue))

        return np.array([at(eigenvalue) for eigenvalue in eigenvalues.tolist()])


def _float_root(first: Any, second: Any) -> tuple[complex, bool]:
    """The root above the real axis of the sum of two polynomials, and whether it is accurate."""
    polynomial, sizes = first + second, abs(first) + abs(second)
    with np.errstate(all="ignore"):
        roots = np.roots(polynomial)
        x = roots[np.argmax(roots.imag / abs(roots))]
        residual = abs(np.polyval(polynomial, x)) + np.finfo(float).eps * np.polyval(sizes, abs(x))
        error = residual / abs(np.polyval(np.polyder(polynomial), x))
    return complex(x), error < _ACCURACY * x.imag


def _polished(polynomial: list[Number], start: complex, ctx: Context) -> Number | None:
    """Newton's method, if it soon settles off the real axis. Only one pair of roots lies there."""
    x = ctx.convert(start)
    for _ in range(_NEWTON_STEPS if start.imag else 0):
        value = slope = ctx.zero
        for coefficient in polynomial:
            value, slope = value * x + coefficient, slope * x + value
        x -= (move := value / slope)
        if max(abs(move) / _ACCURACY, ctx.sqrt(ctx.eps) * abs(x)) < x.imag:
            return x
    return None


def _complex_root(polynomial: list[Number], ctx: Context) -> Number:
    # mpmath 1.4 warns unless it is told the order of the coefficients, and 1.3 cannot be told.
    order = {"asc": False} if "asc" in inspect.signature(ctx.polyroots).parameters else {}
    roots = ctx.polyroots(polynomial, maxsteps=10 * ctx.prec, extraprec=ctx.prec, **order)
    return max(roots, key=lambda root: ctx.im(root) / abs(root))
