import pickle

import mpmath
import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import assert_close, reference
from theorykit import limits
from theorykit.equations.averages import written_out

TALL, SQUARE = tk.gaussian_matrix(rows=2, cols=1), tk.gaussian_matrix(rows=1, cols=1)
ANY = tk.gaussian_matrix(rows="psi", cols=1)
SCALES = tk.diagonal_matrix(size=1, spectrum={1: "1/2", 2: "1/2"})
X, W, Z = (tk.gaussian_matrix(*s) for s in (("psi1", 1), (1, "psi2"), ("psi1", "psi2")))
PHI = ("mu1" * X @ W + "mu2" * Z) / "sqrt(psi2)"
RESOLVENT = (PHI @ PHI.T + "z").inv()
POINT = {"psi1": 2, "psi2": 3, "mu1": "3/5", "mu2": "1/7", "z": "1/5"}


def test_moments_are_exact():
    assert [tk.limit_trace((SQUARE.T @ SQUARE) ** k).expr for k in range(5)] == [1, 1, 2, 5, 14]
    product = SQUARE @ tk.gaussian_matrix(1, 1)
    assert tk.limit_trace((product @ product.T) ** 5).expr == sympy.binomial(15, 5) / 11
    assert tk.limit_trace((ANY @ ANY.T) ** 3) == tk.Quantity("1 + 3*psi + psi^2")
    assert tk.limit_trace(SQUARE @ SQUARE + 3).expr == 3
    assert tk.limit_trace((SQUARE + SQUARE.T) ** 4).expr == 8


def test_each_call_is_a_new_matrix_and_a_pickled_one_is_the_same():
    assert tk.limit_trace(SQUARE @ tk.gaussian_matrix(1, 1).T).expr == 0
    assert tk.limit_trace(SQUARE @ pickle.loads(pickle.dumps(SQUARE)).T).expr == 1


@pytest.mark.parametrize("case", reference("one_step"), ids=lambda c: c["model"]["student"])
def test_m1_and_m2_from_their_definitions(case):
    model = case["model"]
    student = tk.activation(model["student"])
    values = {"psi1": model["psi1"], "psi2": model["psi2"], "mu1": student.mu1, "mu2": student.mu2}
    values["z"] = "{ridge} * {psi1} / {psi2}".format(**model)
    for name, expression in (("m1", RESOLVENT), ("m2", X @ X.T @ RESOLVENT)):
        assert_close(tk.limit_trace(expression).subs(values).evalf(50), case["values"][name], 50)


def test_the_square_of_a_resolvent_is_its_derivative():
    slope = tk.limit_trace(RESOLVENT).diff("z").subs(POINT)
    assert_close(tk.limit_trace(RESOLVENT**2).subs(POINT).evalf(60), -slope.evalf(70), 60)


def test_anisotropic_resolvent_against_the_effective_ridge():
    with mpmath.workdps(60):
        z = mpmath.mpf(1) / 10
        kappa = mpmath.findroot(lambda k: k - z - k / 4 * (1 / (1 + k) + 4 / (4 + k)), 0.2)
        expected = mpmath.nstr(kappa / z * (1 / (1 + kappa) + 1 / (4 + kappa)) / 2, 55)
    root = tk.diagonal_matrix(1, [1, 4]) ** 0.5
    for scales in (SCALES, root):
        trace = tk.limit_trace((scales @ TALL.T @ TALL @ scales / 2 + 0.1).inv())
        assert_close(trace.evalf(50), expected, 50)


def test_a_long_spectrum():
    spectrum = 1 / np.arange(1, 201)
    root = tk.diagonal_matrix(1, spectrum) ** 0.5
    kappa = 1.0
    for _ in range(200):
        kappa = 0.1 + kappa * np.mean(spectrum / (spectrum + kappa))
    trace = tk.limit_trace((root @ SQUARE.T @ SQUARE @ root + 0.1).inv())
    assert float(trace) == pytest.approx(kappa / 0.1 * np.mean(1 / (spectrum + kappa)), rel=1e-13)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ((TALL.T @ TALL).inv(), "1"),
        ((TALL.T @ TALL) ** -2, "2"),
        (TALL @ (TALL.T @ TALL).inv() @ TALL.T, "1/2"),
        ((TALL.T @ TALL).inv().inv(), "2"),
        ((SQUARE + 3).inv(), "1/3"),
        ((SQUARE + 3).inv() @ (SQUARE + 3).inv().T, "1/8"),
        ((SQUARE + SQUARE.T - 4).inv(), "sqrt(2)/2 - 1"),
        ((TALL @ TALL.T - "1/10").inv(), "-10/2 + (9 - sqrt(41))/4"),
        ((SCALES + 1).inv(), "5/12"),
    ],
)
def test_closed_forms(expression, expected):
    trace = tk.limit_trace(expression)
    assert trace.is_closed_form
    assert_close(trace.evalf(40), tk.Quantity(expected).evalf(45), 40)


@pytest.mark.parametrize("ridge", ["1e-12", "1e-60"])
def test_tiny_ridges_at_the_hard_edge(ridge):
    trace = tk.limit_trace((SCALES @ SQUARE @ SQUARE.T @ SCALES + ridge * SCALES**2).inv())
    expected = tk.Quantity(f"5/8 * (sqrt(1 + 4/{ridge}) - 1)/2")
    assert_close(trace.evalf(30), expected.evalf(40), 30)


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: (TALL @ TALL.T).inv(), "X @ X.T has no inverse"),
        (lambda: (SQUARE.T @ SQUARE).inv(), "X.T @ X has no inverse"),
        (lambda: (TALL.T @ TALL - 2).inv(), "X.T @ X - 2 has no inverse"),
        (lambda: SQUARE.inv(), "X has no inverse"),
        (lambda: (SQUARE + "1/2").inv(), "X + 1/2 has no inverse"),
        (lambda: ((TALL @ TALL.T).inv() + 1).inv(), "X @ X.T has no inverse"),
        (lambda: 0 * (TALL @ TALL.T).inv() + 1, "X @ X.T has no inverse"),
        (lambda: (SQUARE - SQUARE).inv(), "X - X has no inverse"),
        (lambda: (SCALES - 2).inv(), "D - 2 has no inverse"),
        (lambda: TALL @ TALL, "X is 2d × d but X is 2d × d"),
        (lambda: TALL.T @ TALL + TALL @ TALL.T, "X.T @ X is d × d but X @ X.T is 2d × 2d"),
        (lambda: TALL + 1, "square matrix, but X is 2d × d"),
        (lambda: TALL.inv(), "square matrix, but X is 2d × d"),
        (lambda: TALL, "square matrix, but X is 2d × d"),
        (lambda: SQUARE * SQUARE, "A @ B"),
        (lambda: 1 / SQUARE, ".inv()"),
        (lambda: SQUARE / 0, "divided by 0"),
        (lambda: SQUARE**0.5, "whole number"),
        (lambda: (SCALES - 2) ** 0.5, "no real root"),
        (lambda: (SQUARE + 1j).inv(), "is not real"),
        (lambda: SQUARE + float("inf"), "must be finite"),
        (lambda: SQUARE + np.eye(2), "An array cannot stand"),
        (lambda: np.eye(2), "ndarray"),
        (lambda: tk.gaussian_matrix(0, 1), "rows must be positive"),
        (lambda: tk.diagonal_matrix(1, {1: "1/2", 2: "1/3"}), "add up to 5/6"),
        (lambda: SQUARE**10**9, "limit"),
        (lambda: (SQUARE @ SQUARE) ** limits.PENCIL_SIZE, "limit of 64 blocks"),
    ],
)
def test_refusals_name_the_cause(build, named):
    with pytest.raises(tk.InputError) as caught:
        tk.limit_trace(build())
    assert named in str(caught.value)


@pytest.mark.slow
def test_formulas_too_long_to_write_out():
    """The trace of (A + z)⁻ᵏ is a Taylor coefficient of that of the resolvent."""
    resolvent = (TALL.T @ TALL + SCALES + "z").inv()
    power = pickle.loads(pickle.dumps(tk.limit_trace(resolvent**12)))
    assert "too long to show" in repr(power.steps)
    slope = tk.limit_trace(resolvent).diff("z", 11).subs(z=1) / -sympy.factorial(11)
    assert_close(power.subs(z=1).evalf(30), slope.evalf(35), 30)


def test_values_are_checked_when_they_are_given():
    trace = tk.limit_trace((ANY.T @ ANY).inv())
    assert trace.subs(psi=5).expr == sympy.Rational(1, 4)
    for psi, message in (("1/2", "no inverse"), (-1, "psi must be positive")):
        with pytest.raises(tk.InputError, match=message):
            trace.subs(psi=psi)
        with pytest.raises(tk.InputError, match=message):
            trace.to_numpy()(float(sympy.S(psi)))
    np.testing.assert_allclose(trace.to_numpy()([3, 0.5]), [0.5, np.nan])


def test_a_parameter_that_drops_out_can_still_be_given():
    trace = tk.limit_trace("a" * ANY.T @ ANY + 1).subs(a=0)
    assert trace.parameters == ("psi",)
    assert trace.subs(psi=3).expr == 1


def test_sweep_in_floats():
    psi, z = np.array([[0.3], [1], [4]]), np.geomspace(1e-6, 1e3, 20)
    values = tk.limit_trace((ANY.T @ ANY + "z").inv()).to_numpy()(psi=psi, z=z)
    assert z * values**2 + (psi - 1 + z) * values == pytest.approx(1, abs=1e-9 * values.max())
    assert (values > 0).all()


def test_diagonals_line_up_in_the_order_given():
    other = tk.diagonal_matrix(1, {10: "1/4", 20: "3/4"})
    assert tk.limit_trace(SCALES @ other).expr == sympy.Rational(10 + 20 + 40 + 40, 4)
    named = tk.diagonal_matrix(1, {1: "p", "s": "1 - p"})
    assert tk.limit_trace(named @ named).subs(p="1/4", s=2).expr == sympy.Rational(13, 4)
    with pytest.raises(tk.InputError, match="negative"):
        tk.limit_trace(named).subs(p=2)


@pytest.mark.parametrize(
    ("expression", "most"),
    [(RESOLVENT, 2), (X @ X.T @ RESOLVENT, 3), (SCALES @ (X.T @ X + SCALES).inv(), 2)],
)
def test_the_equations_shown_are_few_and_give_the_value(expression, most):
    trace = tk.limit_trace(expression)
    point = {name: POINT[name] for name in trace.parameters}
    equations = [step for step in trace.steps if step.left is not None]
    assert len(equations) <= most
    assert trace.steps.latex().count("&=") == len(equations)
    values = {step.left: 0.1 for step in equations}
    values |= {sympy.Symbol(name, real=True): sympy.S(x) for name, x in point.items()}
    for _ in range(80):
        values |= {step.left: written_out(step.right).xreplace(values) for step in equations}
    assert float(values[equations[0].left]) == pytest.approx(float(trace.subs(point)), rel=1e-6)


def test_names_of_unknowns_avoid_those_of_parameters():
    clashing = tk.limit_trace((SCALES @ ANY.T @ ANY @ SCALES * "g" + "m" + "t").inv())
    plain = tk.limit_trace((SCALES @ TALL.T @ TALL @ SCALES * 3 + 2).inv())
    assert clashing.subs(g=3, m=1, t=1, psi=2).evalf(30) == plain.evalf(30)


def test_scalars_of_every_kind():
    gram, half = SQUARE.T @ SQUARE, sympy.Rational(1, 2)
    for scalar in (0.5, "1/2", half, np.float64(0.5), tk.expect("step(z)")):
        traces = (
            scalar * gram,
            gram * scalar,
            scalar - gram + 1,
            scalar + gram - 1,
            gram / scalar / 4,
        )
        assert [tk.limit_trace(x).expr for x in traces] == [half] * 5


def test_check_samples_the_matrices_and_results_pickle():
    trace = pickle.loads(pickle.dumps(tk.limit_trace(X @ X.T @ RESOLVENT))).subs(POINT)
    assert trace.check(rng=0).status == "agrees"
    assert trace.check(claim=1.2 * trace, rng=0).status == "disagrees"


def test_displays():
    expression = (TALL.T @ TALL / 2 - SCALES).inv() ** 2
    assert repr(expression) == "(X.T @ X / 2 - D).inv()**2 is d × d"
    assert r"\left(X^{\top} X / 2 - D\right)^{-1}" in expression._repr_latex_()
    assert "where m = " in repr(tk.limit_trace((ANY.T @ ANY + "z").inv()))


@pytest.mark.parametrize("degree", [4, pytest.param(6, marks=pytest.mark.slow)])
def test_many_unknowns_against_an_integral_over_the_law(degree):
    tall = tk.gaussian_matrix(2, 1)

    def integrand(angle):
        x = 3 + mpmath.sqrt(8) * mpmath.cos(angle)
        return 4 * mpmath.sin(angle) ** 2 / (mpmath.pi * x * (x**degree + 1))

    with mpmath.workdps(40):
        expected = mpmath.nstr(mpmath.quad(integrand, mpmath.linspace(0, mpmath.pi, 9)), 35)
    assert_close(tk.limit_trace(((tall.T @ tall) ** degree + 1).inv()).evalf(30), expected, 30)


@pytest.mark.parametrize("z", [1, sympy.Rational(-1, 2), -20, -3 + sympy.I])
def test_the_closed_form_in_the_steps_holds_on_every_side_of_the_spectrum(z):
    """Left of the atom, in the gap, beyond the band, and off the axis."""
    x = tk.gaussian_matrix("psi", 1)
    formula = tk.limit_trace((x.T @ x / "psi" + "z").inv()).steps[-1].right
    values = {"psi": sympy.Rational(1, 4), "z": z}
    shown = formula.subs({name: values[name.name] for name in formula.free_symbols})
    assert complex(shown) == pytest.approx(complex(tk.marchenko_pastur(4).stieltjes(-z)))
