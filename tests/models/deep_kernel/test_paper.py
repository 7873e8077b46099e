"""DeepKernel, against reference values and against recursions written here."""

import math
import pickle

import mpmath
import numpy as np
import pytest
import sympy
from scipy import integrate, optimize, special

import theorykit as tk
from tests.support import assert_close, reference

mp = mpmath.MPContext()
mp.dps = 120
COSINES = np.array([-1, -1 + 2**-52, -1 + 1e-9, -0.5, 0, 1e-12, 0.3, 1 - 1e-7, 1 - 2**-53, 1])
# The two means of a layer, from the variance q and the covariance k.
MEANS = {
    "relu": lambda q, k: (
        (mp.sqrt(q * q - k * k) + k * mp.acos(-k / q)) / (2 * mp.pi),
        mp.acos(-k / q) / (2 * mp.pi),
    ),
    "abs": lambda q, k: (
        2 * (mp.sqrt(q * q - k * k) + k * mp.asin(k / q)) / mp.pi,
        2 * mp.asin(k / q) / mp.pi,
    ),
    "erf": lambda q, k: (
        2 * mp.asin(2 * k / (1 + 2 * q)) / mp.pi,
        4 / mp.pi / mp.sqrt((1 + 2 * q) ** 2 - 4 * k * k),
    ),
    "sign": lambda q, k: (2 * mp.asin(k / q) / mp.pi, 0),
    "z^2": lambda q, k: (q * q + 2 * k * k, 4 * k),
}


def model(activation, depth=1, w=1, b=0):
    return tk.DeepKernel(activation=activation, depth=depth, weight_variance=w, bias_variance=b)


def by_hand(activation, depth, w, b, rho):
    w, b = mp.mpf(str(w)), mp.mpf(str(b))
    q, kernel = w + b, w * mp.mpf(rho) + b
    tangent = kernel
    for _ in range(depth):
        product, slope = MEANS[activation](q, kernel)
        q, kernel = w * MEANS[activation](q, q)[0] + b, w * product + b
        tangent = kernel + w * slope * tangent
    return {"nngp": mp.re(kernel), "ntk": mp.re(tangent)}


def normal_mean(function):
    def weighted(z):
        return (function(z) + function(-z)) * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    return integrate.quad(weighted, 0, 12, epsabs=1e-14, epsrel=1e-13)[0]


@pytest.mark.parametrize("case", reference("feature_learning")["deep_kernel"])
def test_reference_values(case):
    for name, value in case["values"].items():
        kernel = getattr(tk.DeepKernel(**case["model"]), name)
        assert_close(kernel.subs(rho=case["rho"]).evalf(20), value, case["digits"])
        assert kernel.to_numpy()(float(case["rho"])) == pytest.approx(float(value), rel=1e-10)


@pytest.mark.parametrize(
    "setting",
    [
        ("relu", 1, 2, 0),
        ("relu", 6, 1.5, 0.1),
        ("abs", 3, 1, 0),
        ("erf", 3, 2.25, 0.09),  # It changes sign.
        ("erf", 40, 4, 0),  # It is chaotic, so it falls steeply next to ±1.
        ("sign", 4, 1, 0.1),
        ("z^2", 3, 0.3, 0),
    ],
    ids=str,
)
def test_arrays_have_ten_digits_at_the_ends_and_next_to_zeros(setting):
    rho = np.append(COSINES, np.linspace(-1, 1, 40_001))
    for name in ("nngp", "ntk")[: 1 if setting[0] == "sign" else 2]:
        values = getattr(model(*setting), name).to_numpy()(rho)
        chosen = [*range(len(COSINES)), *range(20, len(rho), 1999), *np.argsort(abs(values))[:6]]
        expected = [float(by_hand(*setting, x)[name]) for x in rho[chosen]]
        assert values[chosen] == pytest.approx(expected, rel=1e-10, abs=1e-100)


@pytest.mark.parametrize(
    ("setting", "rho"),
    [(("relu", 300, 2, 0), -1), (("relu", 100, 1, 0.5), 0.25), (("erf", 80, 4, 0), 1 - 2**-50)],
    ids=str,
)
def test_many_digits_at_great_depth(setting, rho):
    value = model(*setting).ntk.subs(rho=sympy.Rational(rho)).evalf(30)
    assert_close(value, by_hand(*setting, rho)["ntk"], 30)


def test_a_kinked_activation_without_a_closed_form():
    kernel, scale = model("z/(1 + abs(z))", 1, 2, 0.25).ntk, 1.5
    square = normal_mean(lambda z: (scale * z / (1 + abs(scale * z))) ** 2)
    slope = normal_mean(lambda z: (1 + abs(scale * z)) ** -4)
    ends = kernel.to_numpy()([1, -1 / 8])
    assert ends[0] == pytest.approx(2 * square + 0.25 + 2 * slope * scale**2, rel=1e-10)
    assert ends[1] == pytest.approx(0.25, rel=1e-10)  # The first layer is uncorrelated there.


def test_closed_forms_derivatives_and_names():
    rho = sympy.Symbol("rho", real=True)
    assert model("z", 4, 1, 1).ntk.expr == 5 * rho + 15
    assert model("relu", 50, 2).ntk.subs(rho=1).expr == 102
    assert model("tanh", 9, 2).ntk.subs(rho=0).evalf() == 0
    kernel = pickle.loads(pickle.dumps(model("erf", 5, "w", 0.1).nngp))
    assert kernel.parameters == ("rho", "w")
    step = mp.mpf(10) ** -30
    above, below = (by_hand("erf", 5, 2 + side * step, 0.1, 0.5)["nngp"] for side in (1, -1))
    assert_close(kernel.diff("w").subs(w=2, rho=0.5).evalf(15), (above - below) / (2 * step), 15)


def test_the_slope_of_a_kernel_with_integrals():
    """By Price's theorem it is σw⁴ E f′(u) f′(v), which at ρ = 0 is a square."""
    slope = model("tanh", 1, 4).nngp.diff("rho").subs(rho=0)
    assert float(slope) == pytest.approx(
        16 * normal_mean(lambda z: math.cosh(2 * z) ** -2) ** 2, rel=1e-12
    )


def test_sweeps_over_depth_and_variances():
    table = model("erf").sweep("ntk", depth=[0, 4], bias_variance=[0, 0.5], rho=0.25)
    rows = zip(table["depth"], table["bias_variance"], strict=True)
    expected = [float(by_hand("erf", int(depth), 1, b, 0.25)["ntk"]) for depth, b in rows]
    assert table["ntk"] == pytest.approx(expected, rel=1e-10)


def test_the_phase_of_tanh():
    def settled(w, b=0.05):
        q = optimize.brentq(
            lambda q: w * normal_mean(lambda z: math.tanh(q**0.5 * z) ** 2) + b - q,
            b,
            9,
            xtol=1e-15,
        )
        return q, w * normal_mean(lambda z: math.cosh(q**0.5 * z) ** -4)

    network, (q, chi) = model("tanh", 1, 1.25, 0.05), settled(1.25)
    found = [float(x) for x in (network.fixed_variance, network.chi, network.depth_scale)]
    assert found == pytest.approx([q, chi, -1 / math.log(chi)], rel=1e-11)
    assert settled(float(network.critical_weight_variance))[1] == pytest.approx(1, rel=1e-11)
    slope = (settled(1.2501)[1] - settled(1.2499)[1]) / 0.0002
    assert float(network.chi.diff("weight_variance")) == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("b", [0, 0.1])
def test_the_depth_scale_of_a_chaotic_network_is_that_of_its_recursion(b):
    first, second, third = (by_hand("erf", depth, 4, b, 0.5)["nngp"] for depth in (300, 301, 302))
    expected = float(-1 / mp.log((third - second) / (second - first)))
    assert float(model("erf", 1, 4, b).depth_scale) == pytest.approx(expected, rel=1e-12)
    swept = model("erf", 1, 4, b).sweep("depth_scale", weight_variance=[4])["depth_scale"]
    assert swept == pytest.approx([expected], rel=1e-10)


@pytest.mark.parametrize(
    ("setting", "name", "value"),
    [
        (("relu", 1, 1, 1), "fixed_variance", 2),
        (("relu", 1, 2, 0), "fixed_variance", 2),
        (("relu", 1, 2, 0), "depth_scale", sympy.oo),
        (("relu", 1, 3, 1), "chi", sympy.Rational(3, 2)),
        (("leaky_relu(z, 1/2)", 1, 1, 1), "critical_weight_variance", sympy.Rational(8, 5)),
        (("tanh", 1, 1, 0), "fixed_variance", 0),
        (("tanh", 1, 0.5, 0), "chi", sympy.S.Half),
        (("min(max(z, 0), 6)", 1, 1, 0), "chi", sympy.S.Half),
        (("erf", 1, 5, 0), "critical_weight_variance", sympy.pi / 4),
        (("relu(z - 3)", 1, 1, 0), "fixed_variance", 0),  # The variance underflows on its way.
        (("sign", 1, 2, 1), "fixed_variance", 3),
    ],
)
def test_exact_phases(setting, name, value):
    assert getattr(model(*setting), name).expr == value


def test_selu_keeps_the_variance_1():
    """Klambauer et al. (2017) chose its constants for that."""
    assert_close(model("selu").fixed_variance.evalf(15), 1, 15)


@pytest.mark.slow
def test_arrays_for_an_activation_whose_slope_has_no_finite_square():
    mass = np.diff(special.ndtr(levels := np.arange(-12, 13)))
    assert model("floor(z)").nngp.to_numpy()(1) == pytest.approx(mass @ levels[:-1] ** 2, rel=1e-10)


def test_a_variance_map_that_falls_is_iterated():
    q = optimize.brentq(lambda q: (1 + math.exp(-2 * q)) / 2 - q, 0, 1, xtol=1e-15)
    assert float(model("cos").fixed_variance) == pytest.approx(q, rel=1e-13)


@pytest.mark.parametrize(
    ("ask", "error"),
    [
        (lambda: model("relu", 1, 3).fixed_variance.evalf(), tk.DivergenceError),
        (lambda: model("softplus", 1, 3).chi.evalf(), tk.DivergenceError),
        (lambda: model("sign").ntk.evalf(), tk.DivergenceError),
        (lambda: model("exp", 9, 2).nngp.subs(rho=0.5).evalf(), tk.ConvergenceError),
        (lambda: model("exp(z^2)", 2).nngp.to_numpy()(0.5), tk.DivergenceError),
        (lambda: model("relu").nngp.subs(rho=1.5), tk.InputError),
        (lambda: model("relu").nngp.to_numpy()([0, 1.5]), tk.InputError),
        (lambda: model("relu", 1.5), tk.InputError),
        (lambda: model("relu", -1), tk.InputError),
        (lambda: model("relu", 1, 0), tk.InputError),
        (lambda: model("relu", 1, "rho"), tk.InputError),
        (lambda: model("3"), tk.InputError),
    ],
)
def test_refusals(ask, error):
    with pytest.raises(error):
        ask()


@pytest.mark.slow
def test_wide_networks_agree_and_reject_a_kernel_of_another_depth():
    network = model("tanh", 3, 2.25, 0.09)
    assert all(network.check("nngp", "ntk", "chi", rng=0)["verdict"])
    other = network.subs(depth=2).ntk.subs(rho=0.5)
    assert network.ntk.subs(rho=0.5).check(claim=other, rng=0).status == "disagrees"


def test_the_expansion_of_bietti_and_bach_at_rho_1():
    """With L hidden layers, Θ/2 = L + 1 − L (L + 1) √(2 (1 − ρ))/(2π) + …."""
    series = tk.DeepKernel(activation="relu", depth=5, weight_variance=2).ntk.series("rho", 1, 1)
    assert float(series.subs(rho="1/2")) == pytest.approx(12 - 30 / math.pi, rel=1e-13)
