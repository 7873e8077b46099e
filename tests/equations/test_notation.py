"""Named parts and functions, domains, outputs without a start, and averages over any law."""

import math
import pickle

import mpmath
import pytest
import scipy.stats
import sympy

import theorykit as tk
from tests.support import assert_close, compiled, reference

SLOW = pytest.mark.slow


def system_of(case):
    options = {key: case.get(key) for key in ("unknowns", "where", "domain", "potential")}
    return tk.self_consistent(case["equations"], **options)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case["what"][:30], marks=[SLOW] * ("Candes" in case["what"]))
        for case in reference("equations")["solve"]
    ],
)
def test_published_solutions(case):
    solution, digits = (
        system_of(case).solve(case["parameters"], start=case["start"]),
        case.get("digits", 30),
    )
    for name, value in case["values"].items():
        assert_close(solution[name].evalf(digits), value, digits)


def test_parts_may_use_each_other_in_any_order_and_are_shown_as_typed(tmp_path):
    where = {"H(x)": "Phi(-x)", "w": "2*u", "u": "sqrt(q)*g + h"}
    system = tk.self_consistent("q = E[H(w)^2, g]", where=where, domain={"q": (0, 1)})
    assert str(system).splitlines()[0] == "q = E[H(w)**2, g]"
    assert "where u = g*sqrt(q) + h" in str(system) and system.parameters == ("h",)
    compiled(tmp_path, system._repr_latex_(), packages="amsmath,amssymb")

    def mean(q):
        return mpmath.quad(
            lambda g: mpmath.ncdf(-2 * (mpmath.sqrt(q) * g + 1)) ** 2 * mpmath.npdf(g), [-9, -2, 9]
        )

    expected = mpmath.findroot(lambda q: q - mean(q), 0.001)
    assert_close(system.solve(h=1, start=0.5)["q"].evalf(12), expected, 11)


def test_an_argument_is_not_captured_by_an_average_inside_the_function():
    system = tk.self_consistent("x = E[F(g), g]", where={"F(a)": "E[(a + g)^2, g]"})
    assert system.solve()["x"].evalf(5) == sympy.Float(2, 5)


def test_a_part_or_a_function_may_be_an_object():
    where = {"f(x)": tk.activation("relu"), "c": tk.expect("z^2") / 4}
    assert (
        float(tk.self_consistent("q = c + E[f(sqrt(q)*g)^2, g]", where=where).solve(start=1)["q"])
        == 0.5
    )


def test_outputs_need_no_start():
    system = tk.self_consistent(
        ["x = cos(y)", "y = x", "R = E[tanh(x + g), g]"], where={"s": "x^2"}
    )
    solution = pickle.loads(pickle.dumps(system.solve(start={"x": 1})))
    x = mpmath.findroot(lambda x: x - mpmath.cos(x), 1)
    mean = mpmath.quad(lambda g: mpmath.tanh(x + g) * mpmath.npdf(g), [-10, 0, 10])
    assert_close(solution["R"].evalf(13), mean, 13)
    assert_close(solution["s"].evalf(13), x**2, 13)
    assert list(solution) == ["x", "y", "R"] and solution.is_stable


def test_the_potential_has_derivatives_in_a_parameter():
    """It is stationary in q, so its slope in the field is the magnetisation."""
    system = tk.self_consistent(
        "q = E[tanh(u)^2, g]",
        where={"u": "sqrt(q)*g + h", "m": "E[tanh(u), g]"},
        potential="(1 - q)^2/4 + E[log(2*cosh(u)), g]",
    )
    solution = system.solve(start=0.3)
    slope, m = solution.potential.diff("h").subs(h=1), solution["m"].subs(h=1)
    assert_close(slope.evalf(15), m.evalf(15), 15)


@pytest.mark.parametrize(
    ("law", "density", "ends"),
    [
        (scipy.stats.uniform(1, 2), lambda t: 0.5, [1, 3]),
        (scipy.stats.expon(), lambda t: mpmath.exp(-t), [0, 5, mpmath.inf]),
        (tk.distribution(density="t", support=(0, 2)), lambda t: t / 2, [0, 2]),
    ],
)
def test_an_average_over_a_density(law, density, ends):
    system = tk.self_consistent("m = E[1/(z + t/(1 + m)), t]", distributions={"t": law})
    expected = mpmath.findroot(
        lambda m: m - mpmath.quad(lambda t: density(t) / (1 + t / (1 + m)), ends), 0.5
    )
    assert_close(system.solve(z=1)["m"].evalf(14), expected, 13)
    assert_close(system.solve(z=1, start=1)["m"].evalf(14), expected, 13)


def test_a_mixture_and_a_joint_law():
    laws = {"x": {0: "1 - r", "normal": "r"}, ("a", "b"): {(1, 2): "1/2", (3, -1): "1/2"}}
    system = tk.self_consistent("q = q/2 + E[(x + g)^2, x, g] + E[a*b, a, b]", distributions=laws)
    assert float(system.solve(r="1/10", start=1)["q"]) == pytest.approx(2 * (1.1 - 0.5), rel=1e-14)
    with pytest.raises(tk.InputError, match="negative"):
        system.solve(r=2, start=1)
    with pytest.raises(tk.InputError, match="drawn together"):
        tk.self_consistent("q = E[a*b, a]", distributions=laws)


def test_a_domain_keeps_the_search_inside():
    system = tk.self_consistent("sin(x) = 1/2", unknowns="x", domain={"x": (0, 1.55)})
    assert float(system.solve(start=1.5)["x"]) == pytest.approx(math.pi / 6)
    assert float(system.solve()["x"]) == pytest.approx(math.pi / 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"a": "b", "b": "a"}}, "a → b → a"),
        ({"where": {"a(x)": "x"}}, "is a function"),
        ({"where": {"a(x, x)": "x"}}, "key of where"),
        ({"where": {"x": "1"}, "unknowns": "x"}, "another meaning"),
        ({"where": ["a"]}, "must be a dict"),
        ({"domain": {"x": (1, 0)}}, "is empty"),
        ({"domain": {"x": 1}}, "must be a pair"),
        ({"domain": {"y": (0, 1)}}, "none of the equations"),
        ({"domain": {"a": (0, "x")}}, "cannot depend on the unknown"),
        (
            {
                "where": {"a": "a1"}
                | {f"a{k}": f"sin(a{k + 1})*cos(a{k + 1})" for k in range(1, 30)}
            },
            "limit",
        ),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tk.InputError, match=message):
        tk.self_consistent("x = cos(x) + a", **options)


def test_values_outside_the_domain():
    system = tk.self_consistent("x = x/2 + a", domain={"x": (0, "b"), "a": (0, "oo")})
    with pytest.raises(tk.InputError, match="start x = 2 lies outside"):
        system.solve(a=1, b=1, start=2)
    with pytest.raises(tk.ConvergenceError, match="in the domain"):
        system.solve(a=1, b=1, start=0.5)
    for attempt in (
        lambda: system.solve(a=-1, b=1, start=0.5),
        lambda: system.solve(b=1, start=0.5)["x"].subs(a=-1),
        lambda: system.sweep(a=[0.1, -1], b=1, start=0.5),
        lambda: system.fixed_points(a=-1, b=1),
        lambda: system.branches("a", (-1, 1), b=1),
    ):
        with pytest.raises(tk.InputError, match="a must be at least 0"):
            attempt()


def test_few_digits_from_floats_allow_for_the_rounding_of_a_parameter():
    system = tk.self_consistent("x = (b - 1)*E[tanh(g + 1), g]*1e14")
    mean = mpmath.quad(lambda g: mpmath.tanh(g + 1) * mpmath.npdf(g), [-10, 0, 10])
    assert_close(system.solve(b="1 + 1e-14")["x"].evalf(8), mean, 8)


def test_a_start_leads_to_exactly_zero_below_the_threshold():
    system = tk.self_consistent("q = E[tanh(s*q + sqrt(s*q)*g), g]")
    assert system.solve(s=0.5, start=0.9)["q"].evalf(20) == 0


def test_a_prox_whose_step_is_an_unknown():
    """The state evolution of the lasso, which ConvexFit's reference values also cover."""
    system = tk.self_consistent(
        ["u = 2/25 + 2*E[(w - x)^2, g, x]", "b = 2/5 + 2*b*E[g*w, g, x]/sqrt(u)"],
        where={"w": "prox(abs(t), t, b, x + sqrt(u)*g)", "R": "(u - 2/25)/2"},
        distributions={"x": {-1: "1/20", 0: "9/10", 1: "1/20"}},
    )
    expected = reference("equations")["convex_fit"][2]["values"]["estimation_error"]
    assert_close(system.solve(start=[1, 1])["R"].evalf(25), expected, 25)


def test_a_search_that_leaves_the_domain_of_a_mean_says_that_it_found_nothing():
    """Past alpha = 4/pi the Ising perceptron has no replica-symmetric solution."""
    (case,) = (c for c in reference("equations")["solve"] if "Krauth" in c["what"])
    system = tk.self_consistent(case["equations"][:2], where=case["where"], domain={"q": (0, 1)})
    with pytest.raises(tk.ConvergenceError, match="No solution was found"):
        system.solve(alpha=2, k=0, start={"q": 0.5, "p": 1})


@pytest.mark.parametrize(
    ("slope", "expected"),
    [
        (r"\partial_{h} (h^3)", 15),
        (r"2 ∂_h ∂_h (h^4)", 120),
        (r"\partial_h v", 2 * scipy.stats.norm.cdf(0.5) - 1),
        (r"\partial_h sign(h)", scipy.stats.norm.pdf(0.5)),
        (r"\partial_g (h*v)", 4 * scipy.stats.foldnorm(0.5, scale=2).mean()),
    ],
)
def test_a_typed_derivative(slope, expected):
    system = tk.self_consistent(f"x = E[{slope}, g]", where={"h": "1 + 2*g", "v": "abs(h)"})
    assert float(system.solve(start=1)["x"]) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("slope", "reason"),
    [(r"\partial_x x^2", "ambiguous"), (r"\partial_x x a", "ambiguous"), (r"\partial_x a", "hold")],
)
def test_a_doubtful_derivative_is_refused(slope, reason):
    with pytest.raises(tk.InputError, match=reason):
        tk.self_consistent(f"x = {slope}")


def test_a_slope_in_floats_is_nan_at_a_kink():
    def slopes(ramp):
        root = tk.self_consistent(f"m = 1/(1 + {ramp} + m)").solve(start=1)["m"]
        return root.diff("x").to_numpy()([0.5, 1, 2])

    # At x = 2 both are m² + a m = 1 with a = 2, and dm/da = −m/(2m + a).
    slope = (1 - math.sqrt(2)) / math.sqrt(8)
    assert slopes("relu(x - 1)") == pytest.approx([0, math.nan, slope], nan_ok=True)
    assert slopes("relu(x - 1)^2") == pytest.approx([0, 0, 2 * slope])
