"""The tape, Newton's method and continuation, in floats and at higher precision."""

import numpy as np
import pytest
import sympy

from theorykit.equations.continuation import Line, follow
from theorykit.equations.newton import Equations, search, settle
from theorykit.equations.tape import Tape
from theorykit.numerics.arithmetic import Floats, Precise
from theorykit.numerics.means import DiscreteMean
from theorykit.numerics.precision import context

x, y, t = sympy.symbols("x y t", real=True)
both = pytest.mark.parametrize("arithmetic", [Floats(), Precise(context(160))], ids=["64", "160"])


def numbers(rows, arithmetic):
    array = np.array(rows, dtype=float)
    return array if arithmetic.ctx is None else np.frompyfunc(arithmetic.ctx.mpf, 1, 1)(array)


@both
@pytest.mark.parametrize("points", [[[0.5], [2.0]], [[0.5, 3.0], [2.0, 0.25]]])
def test_values_and_derivatives_are_those_of_sympy(arithmetic, points):
    integrand = sympy.sqrt(t) / (t + x) ** 2 + sympy.tanh(x * y)
    pairs = sympy.Tuple(((2,), y / 4), ((y,), 1 - y / 4))
    written = sum(share * integrand.subs(t, value) for (value,), share in pairs)
    tape = Tape([x, y])
    mean = tape.record(DiscreteMean(integrand, sympy.Tuple(t), pairs))
    slopes = [tape.derivatives([mean], {register: tape.one})[0] for register in tape.inputs]
    values, errors = tape.run([mean, *slopes], (), numbers(points, arithmetic), arithmetic)
    for row, expr in enumerate([written, written.diff(x), written.diff(y)]):
        for column, (a, b) in enumerate(zip(*points, strict=True)):
            exact = expr.subs({x: sympy.Rational(a), y: sympy.Rational(b)}).evalf(70)
            miss = abs(sympy.Float(values[row, column], 70) - exact)
            assert miss <= float(errors[row, column]) < 1000 * float(arithmetic.eps)


def test_the_error_shows_a_cancellation():
    tape = Tape([x])
    register = tape.record((x + 1) ** 2 - x**2 - 2 * x)
    values, errors = tape.run([register], (), np.array([[1e9]]), Floats())
    assert 1 <= abs(values[0, 0] - 1) <= errors[0, 0]


@both
def test_only_a_simple_root_is_found(arithmetic):
    equations = Equations.of([x**2 - 2 * x + y], [x, y])
    with np.errstate(all="ignore"):
        roots = settle(equations, numbers([[2.4, 1.0001, 1.1], [-1, 1, 2]], arithmetic), arithmetic)
    assert roots.found.tolist() == [True, False, False]
    miss = abs(sympy.Float(roots.point[0, 0], 70) - (1 + sympy.sqrt(2)).evalf(70))
    assert miss <= float(roots.error[0, 0])


def test_a_flow_leaves_an_unstable_point_that_newton_takes():
    equations, start = Equations.of([x - sympy.tanh(2 * x)], [x]), np.array([[0.01]])
    with np.errstate(all="ignore"):
        stable, near = (search(equations, start, Floats(), flow=flow) for flow in (True, False))
    assert stable.point[0, 0] == pytest.approx(0.957504024)
    assert near.point[0, 0] == 0


@both
def test_a_path_arrives_or_stops_at_the_fold(arithmetic):
    equations, far = Equations.of([x**2 - y * x + 1], [x, y], moving=[1]), np.full(2, 40.0)
    line = Line(1, numbers([2.5, 1], arithmetic), np.ones(2), far, -far)
    with np.errstate(all="ignore"):
        path = follow(equations, numbers([np.exp(-far), np.exp(far)], arithmetic), line, arithmetic)
    assert path.arrived.tolist() == [True, False]
    assert path.point.astype(float) == pytest.approx(np.array([[0.5, 1], [2.5, 2]]), rel=1e-2)
