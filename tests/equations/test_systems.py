import pickle
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import theorykit as tk
from tests.support import assert_close, reference

WISHART = tk.self_consistent(["m = 1/(z + 1/(1 + g*m))"], unknowns=["m"], variable="z")
C16 = tk.self_consistent(
    [
        "1/psi1*(m1(z) - m2(z))*(mu2^2*m1 + mu1^2*m2) + mu1^2*m1*m2*(z*m1 - 1) = 0",
        "psi2/psi1*(mu1^2*m1*m2 + 1/psi1*(m2 - m1)) + mu1^2*m1*m2*(z*m1 - 1) = 0",
    ],
    unknowns=["m1", "m2"],
)
DECADES = st.floats(-4, 4).map(lambda exponent: float(f"{10**exponent:.3g}"))


def wishart_transform(g, z):
    return tk.marchenko_pastur(g).stieltjes(-z)


@pytest.mark.parametrize("case", reference("one_step"), ids=lambda c: c["model"]["student"])
def test_c16_as_printed_with_no_start(case):
    model = case["model"]
    student, z = tk.activation(model["student"]), "{ridge} * {psi1} / {psi2}".format(**model)
    solution = C16.solve(
        psi1=model["psi1"], psi2=model["psi2"], mu1=student.mu1, mu2=student.mu2, z=z
    )
    for name in ("m1", "m2"):
        assert_close(solution[name].evalf(50), case["values"][name], 50)


@given(psi1=DECADES, psi2=DECADES, mu2=DECADES, z=DECADES)
def test_c16_takes_the_branch_of_the_matrices(psi1, psi2, mu2, z):
    x, w, noise = (tk.gaussian_matrix(*s) for s in ((psi1, 1), (1, psi2), (psi1, psi2)))
    features = x @ w + mu2 * noise
    expected = tk.limit_trace((features @ features.T / psi2 + z).inv())
    m1 = C16.solve(psi1=psi1, psi2=psi2, mu1=1, mu2=mu2, z=z)["m1"]
    assert_close(m1.evalf(25), expected.evalf(30), 25)


def test_rounding_is_not_taken_for_an_ambiguous_branch():
    sizes, ridge = {"psi1": "3.15e-9", "psi2": "1.51e-3"}, "4.25e-8"
    model = tk.OneStep(
        student="5.91*h1 + 7360*h2", teacher="z", eta=1, ridge=ridge, noise_std=0, **sizes
    )
    z = "{} * {psi1} / {psi2}".format(ridge, **sizes)
    m2 = C16.solve(mu1="5.91", mu2=7360, z=z, **sizes)["m2"]
    assert_close(m2.evalf(30), model.m2.evalf(35), 30)


def test_results_depend_on_no_global_precision_and_no_thread():
    def solved(z):
        x = tk.gaussian_matrix(3, 1)
        trace = tk.limit_trace((x.T @ x / 3 + "z").inv())
        return WISHART.solve(z=z, g="1/3")["m"].evalf(40), trace.subs(z=z).evalf(40)

    points = [0.37, 1.37, 2.37, 3.37]
    with mpmath.workdps(3), ThreadPoolExecutor(4) as pool:
        results = list(pool.map(solved, points))
        assert mpmath.mp.dps == 3
    for z, pair in zip(points, results, strict=True):
        for value in pair:
            assert_close(value, wishart_transform("1/3", z).evalf(45), 40)


@pytest.mark.parametrize("z", [0.1, 1e-30, 1e30, -20, -0.5, 1 + 1j, -4 + 1e-20j, -4 - 0.1j])
def test_real_and_complex_z(z):
    solved = WISHART.solve(z=z, g=4)["m"].evalf(40)
    assert abs(solved / wishart_transform(4, z).evalf(45) - 1).evalf() < 1e-39


def test_values_may_come_later():
    m = pickle.loads(pickle.dumps(WISHART.solve()["m"]))
    assert m.parameters == ("g", "z")
    assert complex(m.subs(g=2, z=1j)) == pytest.approx(complex(wishart_transform(2, 1j)))


def test_sympy_equations():
    m, z = sympy.symbols("m z")
    for equation in (sympy.Eq(m, -1 / (z + m)), m**2 + z * m + 1):
        solved = tk.self_consistent([equation], unknowns=[m], variable=z).solve(z=-3)[m]
        assert_close(solved.evalf(30), ((3 - sympy.sqrt(5)) / 2).evalf(40), 30)


def test_derivatives_and_series():
    g, z = sympy.symbols("g z", real=True)
    closed = (sympy.sqrt((1 - g + z) ** 2 + 4 * g * z) - (1 - g + z)) / (2 * g * z)
    m = WISHART.solve()["m"]
    expected = closed.diff(z, 2, g).subs({g: 3, z: 2}).evalf(40)
    assert_close(m.diff("z", 2).diff("g").subs(g=3, z=2).evalf(30), expected, 30)
    moments = [1, 1, 1 + g, 1 + 3 * g + g**2]
    series = sum((-1) ** k * moment / z ** (k + 1) for k, moment in enumerate(moments))
    assert sympy.expand(m.series("z", "oo", 5).expr - series) == 0


def test_sweep():
    table = WISHART.sweep(g=[0.5, 1, 2], z=np.geomspace(1e-8, 1e8, 30))
    expected = [float(wishart_transform(g, z)) for g, z in zip(table["g"], table["z"], strict=True)]
    assert table["m"] == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize("kind", [list, np.array])
def test_sweep_over_complex_values(kind):
    points = [-2 + 0.1j, -2 - 1e-9j, 1 + 0j]
    table = WISHART.sweep(g=2, z=kind(points))
    values = table["m"]
    assert values == pytest.approx([complex(wishart_transform(2, z)) for z in points], rel=1e-10)
    assert values[2].imag == 0
    with pytest.raises(tk.InputError, match="complex"):
        table.plot()


def test_three_ways_to_give_a_spectrum():
    equation = "kappa - lambda = kappa/2 * E[t/(t + kappa), {}]"
    systems = [
        (equation.format("t=[1, 4, 4, 4]"), None),
        (equation.format("t=[1, 4], shares=[1/4, 3/4]"), None),
        (equation.format("t"), {"t": {1: "1/4", 4: "3/4"}}),
    ]
    with mpmath.workdps(40):
        root = mpmath.findroot(lambda k: k - 1 - k / 8 * (1 / (1 + k) + 12 / (4 + k)), 1.5)
    for text, laws in systems:
        system = tk.self_consistent(text, unknowns="kappa", variable="lambda", distributions=laws)
        assert_close(system.solve({"lambda": 1})["kappa"].evalf(30), mpmath.nstr(root, 35), 30)


def test_one_name_averaged_over_two_lists():
    system = tk.self_consistent("x = E[t, t=[1, 3]] + E[t*x, t=[0, s]]")
    solution = system.solve(start=0)["x"]
    assert_close(solution.subs(s=1).evalf(20), 4, 20)
    assert_close(solution.diff("s").subs(s=1).evalf(20), 4, 20)


@pytest.mark.parametrize(
    "text",
    ["q = E[tanh(sqrt(s*q)*g + s*q), g]", "q = E[x*tanh(sqrt(s*q)*g + s*q*x), g, x=[-1, 1]]"],
)
def test_state_evolution(text):
    q = tk.self_consistent(text).solve(s=2, start={"q": 1})["q"].evalf(20)
    with mpmath.workdps(25):
        field = 2 * mpmath.mpf(str(q))
        mean = mpmath.quad(
            lambda g: mpmath.tanh(mpmath.sqrt(field) * g + field) * mpmath.npdf(g),
            mpmath.linspace(-12, 12, 13),
        )
    assert q > 0.5
    assert_close(q, mpmath.nstr(mean, 25), 19)


@pytest.mark.slow
def test_state_evolution_finds_the_stable_point_on_each_side_of_the_threshold():
    system = tk.self_consistent("q = E[tanh(sqrt(s*q)*g + s*q), g]")
    assert float(system.solve(s="1/2", start=1)["q"]) == 0
    above = system.solve(s="1.001", start="1e-6")["q"]
    assert float(above) == pytest.approx(0.001, rel=0.01)  # To first order q = s − 1.


def test_a_gaussian_average_on_the_decaying_branch():
    m = tk.self_consistent("m = E[1/(z + g^2 + m), g]").solve(z=1)["m"].evalf(20)
    with mpmath.workdps(25):
        shift = 1 + mpmath.mpf(str(m))
        mean = mpmath.quad(lambda g: mpmath.npdf(g) / (shift + g**2), mpmath.linspace(-12, 12, 13))
    assert m > 0
    assert_close(m, mpmath.nstr(mean, 25), 19)


def test_a_start_chooses_the_branch():
    system = tk.self_consistent("x^2 = 2", unknowns="x")
    assert_close(system.solve(start=-1)["x"].evalf(100), -sympy.sqrt(2).evalf(110), 100)
    imaginary = tk.self_consistent("x^2 + 1", unknowns="x").solve(start=0.1 + 2j)["x"]
    assert complex(imaginary) == 1j


def test_a_solution_that_is_zero_is_shown_as_exact():
    assert repr(tk.self_consistent("m = tanh(m/2)").solve(start=1)).startswith("m = 0  (")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x^2 + 1e-30 = 0", {"start": 1}, "No solution"),
        ("(x - 1)*exp(-x^2/2) = 0", {"start": 5}, "No solution"),
        ("x = 1/(z + 1/(1 + 4*x))", {"z": -4}, "near z = -9"),
        ("x = 1/(z + 1/(1 + 4*x))", {"z": 0}, "near z = 0"),
        ("(x - 1)^2 = 0", {"start": 2}, "singular|No solution"),
    ],
)
def test_no_doubtful_root(text, options, message):
    with pytest.raises(tk.ConvergenceError, match=message):
        tk.self_consistent(text, unknowns="x").solve(**options)["x"].evalf(30)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tk.self_consistent("z^2*m^2 = 1", unknowns="m").solve(z=1), "ambiguous"),
        (lambda: tk.self_consistent("m = cos(m)").solve(), "start="),
        (lambda: tk.self_consistent("m = 1 = 2"), "not one equation"),
        (lambda: tk.self_consistent("m = z", unknowns=["m", "n"]), "one an equation"),
        (lambda: tk.self_consistent("m = E[m*g]"), "name what is averaged"),
        (lambda: tk.self_consistent("m = E[m, g]"), "does not hold"),
        (lambda: tk.self_consistent("m = __import__('os')"), "."),
        (lambda: WISHART.solve(z=1, h=2), "h is not a parameter"),
        (lambda: WISHART.solve(z=1, g=1, start={"n": 1}), "start must"),
        (lambda: WISHART.sweep(z=[1, 2]), "g, z"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(tk.InputError, match=message):
        call()


def test_spectra_with_an_atom_that_floats_cannot_come_close_to():
    wide = tk.self_consistent("m = 1/(1 - g - g*z*m - z)").spectrum(g=2)
    assert wide.edges == pytest.approx([3 - 8**0.5, 3 + 8**0.5], rel=1e-9)
    assert wide.atoms == {0: 0.5}
    relu = tk.self_consistent("z^2*m*(z*m - 1) = 4*(z*m - 1/2)^2", unknowns=["m"])
    spectrum = relu.spectrum(kernel="1/(z - x)")
    assert (spectrum.edges, spectrum.atoms) == ((0, 4), {0: 0.5})


@pytest.mark.parametrize("p", [0.729, 0.7305, 0.74, 0.7])
def test_a_far_start_gives_the_limit_of_the_iteration_however_slow(p):
    m = r = 0.1
    for _ in range(200_000):
        m, r = 1 - np.exp(-r), p / np.sqrt(1.0001 - m)
    system = tk.self_consistent(["m = 1 - exp(-r)", "r = p/sqrt(1.0001 - m)"])
    assert float(system.solve(p=p, start={"m": 0.1, "r": 0.1})["m"]) == pytest.approx(m, rel=1e-10)


@pytest.mark.parametrize("x", [9, 45, 1000])
@pytest.mark.parametrize("tail", ["Phi(-x)", "(1 - Phi(x))"])
def test_equations_that_divide_by_a_normal_tail(x, tail):
    from scipy.special import erfcx

    system, mills = tk.self_consistent(f"y = phi(x)/{tail}"), (2 / np.pi) ** 0.5 / erfcx(x / 2**0.5)
    assert float(system.solve(x=x, start={"y": x})["y"]) == pytest.approx(mills, rel=1e-13)
    assert system.sweep(x=[x], start={"y": x})["y"] == pytest.approx([mills], rel=1e-10)


def test_a_sweep_notices_cancellation_inside_a_function():
    table = tk.self_consistent("y = sqrt(2 - 2*cos(x))").sweep(x=[1e-7], start={"y": 1})
    assert table["y"] == pytest.approx([1e-7], rel=1e-10)


def test_a_sweep_of_a_system_without_parameters_has_one_row():
    assert "0.739085" in str(tk.self_consistent("x = cos(x)").sweep(start={"x": 1}))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_float_shares_may_miss_1_by_rounding(dtype):
    weights = np.sqrt(np.arange(1, 8)).astype(dtype)
    shares = dict(zip(range(1, 8), weights / weights.sum(), strict=True))
    system = tk.self_consistent("m = E[t, t]", distributions={"t": shares})
    expected = np.arange(1, 8) @ weights / weights.sum()
    assert float(system.solve(start={"m": 1})["m"]) == pytest.approx(expected, rel=1e-6)
    with pytest.raises(tk.InputError, match="add up to"):
        tk.self_consistent("m = E[t, t]", distributions={"t": {1: 0.333, 2: 0.666}})


def test_a_spectrum_keeps_a_parameter_that_has_no_value():
    spectrum = tk.self_consistent("m = 1/(z + 1/(1 + g*m))").spectrum()
    assert float(spectrum.edge(-1).subs(g=4)) == pytest.approx((1 + 4**0.5) ** 2)
