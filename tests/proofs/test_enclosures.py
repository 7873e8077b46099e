"""Enclosures against mpmath and the stored references, and evalf against enclosures."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import flint
import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from mpmath import mp

import theorykit as tk
from tests.support import compiled, reference
from theorykit import limits
from theorykit.cli.main import main
from theorykit.formulas.structure import normal_form
from theorykit.formulas.symbols import Z
from theorykit.proofs import balls
from theorykit.proofs.tails import TailBounder

R = sympy.Rational
MODEL = tk.OneStep(
    student="tanh", teacher="softplus", psi1=4, psi2=2, eta=1, ridge=1e-4, noise_std=0.25
)


def assert_encloses(bounds, value, digits, known_digits=45):
    value = R(str(value))
    slack = abs(value) / 10**known_digits
    assert bounds.lower - slack <= value <= bounds.upper + slack
    assert bounds.upper - bounds.lower <= abs(value) / 10**digits


def root_of(equation, start):
    return tk.self_consistent(equation, unknowns="m").solve(start={"m": start})["m"]


def test_the_stored_gaussian_means():
    cases = [c for c in reference("gaussian") if c["rho"] is None and str(c["value"])[-1].isdigit()]
    assert len(cases) > 30
    for case in cases:
        assert_encloses(
            tk.expect(case["expr"]).subs(case["params"]).enclosure(30), case["value"], 30
        )


@pytest.mark.parametrize(
    ("formula", "function", "points"),
    [
        ("abs(tanh(z) - 1/2)", lambda x: abs(mp.tanh(x) - 0.5), lambda: [mp.atanh(0.5)]),
        ("floor(z)*tanh(z)", lambda x: mp.floor(x) * mp.tanh(x), lambda: range(-12, 13)),
        ("log(abs(z))*tanh(z + 1)", lambda x: mp.log(abs(x)) * mp.tanh(x + 1), lambda: [0]),
        ("sinc(z)*tanh(z + 1)", lambda x: mp.sinc(x) * mp.tanh(x + 1), list),
        ("(phi(z)/Phi(z))^2", lambda x: (mp.npdf(x) / mp.ncdf(x)) ** 2, list),
        ("log(Phi(2*z + 1))", lambda x: mp.log(mp.ncdf(2 * x + 1)), list),
        ("exp(z^2/3)*tanh(z + 1)", lambda x: mp.exp(x * x / 3) * mp.tanh(x + 1), list),
        ("atan(3*z + 1)*asinh(z)", lambda x: mp.atan(3 * x + 1) * mp.asinh(x), list),
        ("exp(12*z - 72)*tanh(z - 11)", lambda x: mp.exp(12 * x - 72) * mp.tanh(x - 11), list),
        ("(2 + exp(z^3))^(-pi)", lambda x: (2 + mp.exp(x**3)) ** -mp.pi, lambda: [-2, -1, 1, 2]),
    ],
)
def test_kinks_singular_points_and_tails_against_mpmath(formula, function, points):
    with mp.workdps(35):
        stops = sorted({*range(-24, 25, 3), *points()})
        value = mp.quad(lambda x: function(x) * mp.npdf(x), stops)
        assert_encloses(tk.expect(formula).enclosure(20), value, 20, 26)


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("1 - erf(30)", lambda: mp.erfc(30)),
        ("LambertW(2) + lgamma(7/3)", lambda: mp.lambertw(2) + mp.loggamma(mp.mpf(7) / 3)),
        ("uppergamma(1/3, 2)*acot(3)", lambda: mp.gammainc(mp.mpf(1) / 3, 2) * mp.acot(3)),
        (
            "lowergamma(1/3, 2)*erfinv(1/4)",
            lambda: mp.gammainc(1 / mp.mpf(3), 0, 2) * mp.erfinv(0.25),
        ),
        ("hyper((1/4, 1/2), (5/2,), -3)", lambda: mp.hyper([0.25, 0.5], [2.5], -3)),
        ("digamma(pi)", lambda: mp.digamma(mp.pi)),
        (
            "owens_t(1, 3)",
            lambda: (
                mp.quad(lambda t: mp.exp(-(1 + t * t) / 2) / (1 + t * t), [0, 1, 3]) / 2 / mp.pi
            ),
        ),
        (
            "bvn_cdf(1, 2, 3/5)",
            lambda: mp.quad(lambda x: mp.npdf(x) * mp.ncdf((10 - 3 * x) / 4), [-20, -5, 1]),
        ),
    ],
)
def test_closed_forms_against_mpmath(formula, value):
    with mp.workdps(50):
        assert_encloses(tk.Quantity(formula).enclosure(35), value(), 35)


def test_a_hermite_coefficient_and_tau_against_mpmath():
    with mp.workdps(30):
        stops = range(-15, 16, 3)
        third = mp.quad(lambda x: mp.tanh(x) * (x**3 - 3 * x) * mp.npdf(x), stops) / mp.sqrt(6)
        tau = mp.quad(lambda x: (mp.tanh(x) - mp.erf(x / mp.sqrt(3))) ** 2 * mp.npdf(x), stops)
        assert_encloses(tk.hermite("tanh")[3].enclosure(20), third, 20, 26)
        assert_encloses(tk.tau("erf", "tanh").subs(kappa=1).enclosure(20), tau, 20, 26)


def test_a_root_and_its_derivative_against_mpmath():
    m = root_of("m = tanh(b*m)", 1)
    with mp.workdps(50):
        root = mp.findroot(lambda x: x - mp.tanh(2 * x), 1)
        rate = root * (1 - root**2) / (1 - 2 * (1 - root**2))
        assert_encloses(m.subs(b=2).enclosure(40), root, 40)
        assert_encloses(m.diff("b").subs(b=2).enclosure(40), rate, 40)


def test_a_root_whose_equation_has_a_moving_jump():
    def residual(m):
        return m - mp.quad(lambda x: mp.tanh(x + 2) * mp.npdf(x), [m, 3, 6, 14])

    with mp.workdps(25):
        bounds = root_of("m = E[step(g - m)*tanh(g + 2), g]", 0.3).enclosure(15)
        assert_encloses(bounds, mp.findroot(residual, 0.35), 15, 21)


def test_delta_against_its_stored_digits():
    stored = "0.0013181846608440554545854153271953471889685958547332"
    assert_encloses(MODEL.delta.enclosure(40), stored, 40)


@pytest.mark.parametrize(
    "changes", [{}, {"ridge": 0}, {"psi2": "oo"}, {"student": "relu", "psi2": 4}]
)
def test_the_risks_lie_in_their_enclosures(changes):
    for name in ("risk_before", "risk_after", "training_error_after", "variance"):
        risk = getattr(MODEL.subs(changes), name)
        assert_encloses(risk.enclosure(20), risk.evalf(30), 20, 28)


FUNCTIONS = st.sampled_from(
    [
        "tanh",
        "softplus",
        "relu",
        "gelu",
        "abs",
        "sin",
        "erf",
        "sign",
        "atan",
        "logcosh",
        "elu",
        "Phi",
    ]
)
NUMBERS = st.fractions(-3, 3, max_denominator=4)
FACTORS = st.builds("{}(({})*z + ({}))".format, FUNCTIONS, NUMBERS.filter(bool), NUMBERS)


@given(FACTORS, FACTORS)
def test_evalf_of_a_mean_lies_in_its_enclosure(first, second):
    mean = tk.expect(f"100 + {first}*{second}")
    assert_encloses(mean.enclosure(20), mean.evalf(30), 20, 28)


@given(FUNCTIONS.filter(lambda name: name != "sign"), NUMBERS.filter(bool), st.booleans())
def test_evalf_of_a_root_lies_in_its_enclosure(name, shift, is_averaged):
    inside = f"E[{name}(m + g + ({shift})), g]" if is_averaged else f"{name}(m + ({shift}))"
    m = root_of(f"m = 7 + {inside}/3", 7)
    assert_encloses(m.enclosure(12), m.evalf(20), 12, 18)


OUTER = [
    "{}*{}",
    "exp({}/4) + {}",
    "log(1 + {}^2)*{}",
    "{}/Phi(tanh({}) + z)",
    "max({}, {})",
    "cosh({}) - {}",
]


@given(st.sampled_from(OUTER), FACTORS, FACTORS, st.sampled_from([-1, 1]), st.integers(3, 9))
def test_a_bound_on_a_tail_is_above_the_integrand(outer, first, second, side, start):
    f = tk.activation(outer.format(first, second)).expr
    with balls.precision(64):
        bound = TailBounder({}, Z, start, side).bound(normal_form(f))
    for x in (start, start + R(5, 7), 2 * start):
        # The power and the exponents are least and greatest at their ends, since x ≥ 1.
        scales = [
            float(k) * np.log(float(x)) + float(a) * float(x) ** 2 + float(b) * float(x)
            for k, a, b in zip(*bound[1:], strict=True)
        ]
        corners = [mpmath.mpf(float(c)) * mpmath.exp(s) for c in bound.c for s in scales]
        with mp.workdps(1500):  # 1 + erf cancels.
            number = sympy.lambdify(Z, f, "mpmath")(mp.mpf(side * R(x).p) / R(x).q)
        slack = mpmath.mpf(10) ** -300
        assert min(corners) - abs(min(corners)) * 1e-9 - slack <= number
        assert number <= max(corners) + abs(max(corners)) * 1e-9 + slack


@pytest.mark.parametrize(
    ("formula", "over", "least", "greatest"),
    [
        ("a*exp(-a)", {"a": (R(1, 9), 4)}, "4*exp(-4)", "exp(-1)"),
        ("1 + sqrt(a)*(1 - a)", {"a": (0, 1)}, "1", "1 + 2/sqrt(27)"),
        ("3 + sin(a)*cos(b)", {"a": (0, 4), "b": (-1, "pi")}, "2", "4"),
        ("1 + abs(a - 1/3)", {"a": (0, 1)}, "1", "5/3"),
        # The slope is positive everywhere, but the least value lies after a jump.
        ("2 + a - step(a - 1/3)", {"a": (0, 1)}, "4/3", "7/3"),
        ("1 - exp(-10^8*(a - 1/7)^2)/2", {"a": (0, 1)}, "1/2", "1"),
    ],
)
def test_bounds_on_a_range_hold_and_are_tight(formula, over, least, greatest):
    try:
        bounds = tk.Quantity(formula).enclosure(over=over)
    except tk.ConvergenceError as error:
        assert "step" in formula  # No subdivision makes the bounds at a jump tight.
        bounds = error.bounds
    low, high = sympy.S(least), sympy.S(greatest)
    assert low * (1 - R(1, 10**6)) <= bounds.lower <= low
    assert high <= bounds.upper <= high * (1 + R(1, 10**6))


@pytest.mark.parametrize(
    ("quantity", "name", "ends"),
    [
        (tk.expect("tanh(a*z + 1)^2"), "a", (0, 2)),
        (tk.expect("step(z - a)*tanh(z)"), "a", (-1, 2)),
        (root_of("m = tanh(b*m)", 1), "b", (1.5, 3)),
        (MODEL.subs(ridge="l").risk_after, "l", (0.5, 1)),
    ],
)
def test_bounds_on_a_range_of_means_and_roots(quantity, name, ends):
    bounds = quantity.enclosure(2, over={name: ends})
    values = quantity.to_numpy()(np.linspace(*ends, 61))
    assert 0.98 * values.min() <= bounds.lower <= values.min() * (1 + 1e-9)
    assert values.max() * (1 - 1e-9) <= bounds.upper <= 1.02 * values.max()


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: tk.expect(lambda x: np.tanh(x) ** 2), "Python function"),
        (lambda: tk.Spiked("h2", beta=0.5, psi=2).rbf_risk(64), "approximation"),
        (lambda: 2 * tk.Quantity("l + 2/l").argmin("l", within=(0, 5)), "survey"),
        (lambda: tk.tau_star("erf", "erf").tau, "survey"),
        (lambda: tk.expect("tanh(u)*tanh(v)", rho="1/3"), "several variables"),
        (lambda: root_of("m = tanh(m)", 1), "double"),
        (lambda: root_of("m = tanh(b*m)", 1).limit("b", 1, dir="+"), "extrapolation"),
        (lambda: tk.expect("exp(z^2/2)/(1 + z^2 + tanh(z)^2)"), "tail"),
        (lambda: tk.Quantity("sqrt(1 - pi)"), "not real|real number"),
    ],
)
def test_what_cannot_be_proved_is_refused_with_the_reason(make, reason):
    with pytest.raises(tk.InputError, match=reason):
        make().enclosure()


@pytest.mark.parametrize(
    "over", [{}, {"a": (2, 1)}, {"a": (1, "oo")}, {"a": 1}, {"b": (0, 1)}, [1]]
)
def test_a_bad_range_is_refused(over):
    with pytest.raises(tk.InputError):
        tk.Quantity("exp(a)").enclosure(over=over)


def test_a_pole_in_the_range_gives_no_bounds():
    with pytest.raises(tk.ConvergenceError, match="pole") as caught:
        tk.Quantity("1/a").enclosure(over={"a": (-1, 2)})
    assert caught.value.bounds is None


def test_when_work_runs_out_the_error_holds_the_best_bounds(monkeypatch):
    monkeypatch.setattr(limits, "PROOF_WORK", 300)
    with pytest.raises(tk.ConvergenceError, match="best bounds") as caught:
        tk.expect("abs(tanh(z) - 1/2)").enclosure(30)
    bounds = pickle.loads(pickle.dumps(caught.value)).bounds
    assert bounds.lower < R("0.657925177728") < bounds.upper


def test_printed_bounds_are_rounded_outwards():
    assert repr(tk.Quantity("-2/3").enclosure(3)) == "[-0.66667, -0.66666]"
    assert tk.Quantity("-2/3").enclosure(3).lower == R(-2, 3)


def test_the_steps_compile(tmp_path):
    steps = root_of("m = E[tanh(m + g + 1), g]", 1).enclosure(10).steps
    assert "Krawczyk" in str(steps) and "tails below" in str(steps)
    compiled(tmp_path, rf"\[{steps.latex()}\]", packages="amsmath,amssymb")


def test_the_command_line(capsys):
    assert main(["expect", "tanh(z)^2", "--prove", "--digits", "20", "--format", "json"]) == 0
    record = json.loads(capsys.readouterr().out)["expectation"]
    stored = Fraction("0.394294490397841174416459772444")
    assert Fraction(record["lower"]) < stored < Fraction(record["upper"])


def test_flints_precision_is_guarded_and_restored():
    before, digits = flint.ctx.prec, [10, 60] * 4
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(tk.Quantity("exp(1/3)").enclosure, digits))
    assert flint.ctx.prec == before
    with mp.workdps(80):
        for bounds, wanted in zip(found, digits, strict=True):
            assert_encloses(bounds, mp.exp(1 / mp.mpf(3)), wanted, 75)


def test_one_module_imports_flint_and_its_absence_is_explained():
    files = Path(tk.__file__).parent.rglob("*.py")
    assert [f.name for f in files if "import flint" in f.read_text("utf-8")] == ["balls.py"]
    code = (
        "import sys; sys.modules['flint'] = None; import theorykit as t; t.Quantity(1).enclosure()"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "theorykit[proofs]" in run.stderr.splitlines()[-1]


@pytest.mark.parametrize("half_width", ["1/100", "1/20"])
def test_a_root_that_jumps_between_branches_is_refused(half_width, monkeypatch):
    monkeypatch.setattr(limits, "PROOF_WORK", 100_000)
    with pytest.raises(tk.TheoryError, match="another branch"):
        root_of("m = tanh(2*m + h)", 0).enclosure(over={"h": (f"-{half_width}", half_width)})


@pytest.mark.parametrize(("formula", "order"), [("sign(a) - a", 1), ("floor(a)", 1), ("abs(a)", 2)])
def test_no_derivative_is_proved_across_a_jump(formula, order):
    derivative = 2 * tk.Quantity(formula).diff("a", order)
    with pytest.raises(tk.ConvergenceError, match="jumps"):
        derivative.enclosure(2, over={"a": (-0.5, 0.75)})
    bounds = derivative.enclosure(2, over={"a": (0.25, 0.75)})
    assert bounds.lower == bounds.upper == (-2 if "sign" in formula else 0)


def test_an_extreme_at_the_end_of_the_domain_and_a_narrow_bump():
    bounds = tk.Quantity("sqrt(1 - a^2)").enclosure(3, over={"a": (-1, 1)})
    assert -1e-9 < bounds.lower <= 0 and 1 <= bounds.upper < 1.001
    with mp.workdps(30):  # The bump has the area π/10^6, and its width changes the 13th digit.
        value = mp.pi * mp.npdf(1 / mp.mpf(3)) / 10**6
        assert_encloses(tk.expect("sech(10^6*(z - 1/3))").enclosure(8), value, 8, 11)


def test_too_many_ranges_are_refused():
    names = [f"a{k}" for k in range(11)]
    with pytest.raises(tk.InputError, match="limit of 10"):
        tk.Quantity("+".join(names)).enclosure(over=dict.fromkeys(names, (0, 1)))
