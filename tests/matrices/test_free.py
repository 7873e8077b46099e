"""Wigner and Haar matrices, complex shifts and the names of traces."""

import mpmath
import numpy as np
import pytest
import sympy

import theorykit as tk
from tests.support import assert_close

ROTATION, OTHER = tk.haar_matrix(1), tk.haar_matrix(1)
TALL, LEVELS = tk.gaussian_matrix(2, 1), tk.diagonal_matrix(1, [4, 1, 0.25, 2])
GRAM = TALL.T @ TALL


def test_wigner_moments_are_catalan_numbers_times_the_size():
    wigner = tk.wigner_matrix("p")
    assert tk.limit_trace(wigner**6) == tk.Quantity("5*p^3")
    assert tk.limit_trace((wigner - wigner.T) ** 2).expr == 0
    assert tk.limit_trace(wigner @ tk.wigner_matrix("p")).expr == 0


def test_haar_moments_count_closed_walks_on_a_tree():
    assert tk.limit_trace((ROTATION + ROTATION.T) ** 6).expr == sympy.binomial(6, 3)
    both = ROTATION + ROTATION.T + OTHER + OTHER.T
    assert [tk.limit_trace(both**k).expr for k in (2, 4, 6)] == [4, 28, 232]


@pytest.mark.parametrize("is_wide", [True, False])
def test_a_rectangular_haar_matrix_is_part_of_a_square_one(is_wide):
    part = tk.haar_matrix(("xi", 1)) if is_wide else tk.haar_matrix((1, "xi")).T
    mask = tk.diagonal_matrix(1, [1, 0, 0, 0])
    found = tk.limit_trace((part.T @ part + LEVELS).inv()).subs(xi="1/4")
    expected = tk.limit_trace((ROTATION.T @ mask @ ROTATION + LEVELS).inv())
    assert_close(found.evalf(25), expected.evalf(30), 25)
    assert tk.limit_trace((part @ part.T) ** 3).subs(xi=3) == tk.Quantity("1/3")


def test_the_variance_of_least_squares_after_a_haar_sketch():
    """(1 − γ)/(ξ − γ), from Dobriban and Liu (2019). With ξ > 1 nothing is lost."""
    data, sketch = tk.gaussian_matrix(1, "1/10"), tk.haar_matrix(("xi", 1))
    full, sketched = (tk.limit_trace((x.T @ x).inv()) for x in (data, sketch @ data))
    ratio = sketched / full
    np.testing.assert_allclose(ratio.to_numpy()([0.05, 0.4, 2]), [np.nan, 3, 1], rtol=1e-10)
    np.testing.assert_allclose(ratio.diff("xi").to_numpy()([0.4, 1]), [-10, np.nan], rtol=1e-9)
    assert sketched.subs(xi=0.4).check(rng=0).status == "agrees"
    with pytest.raises(tk.InputError, match="one side or a pair"):
        tk.haar_matrix((1, 2, 3))


def test_mixed_moment_of_free_matrices():
    a, b = tk.diagonal_matrix(1, [1, "a"]), ROTATION @ tk.diagonal_matrix(1, [0, "b"]) @ ROTATION.T
    expected = "(1 + a^2)/2*(b/2)^2 + ((1 + a)/2)^2*b^2/2 - ((1 + a)/2)^2*(b/2)^2"
    assert sympy.expand((tk.limit_trace(a @ b @ a @ b) - expected).expr) == 0


def test_a_rotation_leaves_a_wishart_matrix_as_it_is():
    def traced(matrix):
        resolvent = (matrix + LEVELS + "1/10").inv()
        return tk.limit_trace(resolvent @ LEVELS @ resolvent @ matrix)

    assert_close(traced(ROTATION @ GRAM @ ROTATION.T).evalf(40), traced(GRAM).evalf(45), 40)


def test_free_product_against_the_s_transform():
    """Two free projections of rank p have S(w) = ((1 + w)/(p + w))², where w = z m − 1."""
    mask = tk.diagonal_matrix(1, [0, 1, 1])
    jacobian = mask @ ROTATION @ mask @ OTHER
    with mpmath.workdps(50):
        p, z = mpmath.mpf(2) / 3, mpmath.mpf(1) / 5
        w = mpmath.findroot(lambda w: w * (1 + w) / (p + w) ** 2 + 1 / z, -0.45)
        expected = mpmath.nstr((1 + w) / z, 45)
    assert_close(tk.limit_trace((jacobian @ jacobian.T + 0.2).inv()).evalf(40), expected, 40)


@pytest.mark.slow
def test_spectrum_of_two_free_projections():
    mask = tk.diagonal_matrix(1, [0, 1, 1])
    spectrum = tk.limit_spectrum(mask @ ROTATION @ mask @ ROTATION.T @ mask)
    assert spectrum.edges == pytest.approx((0, 8 / 9))
    assert spectrum.atoms == pytest.approx({0: 1 / 3, 1: 1 / 3})


def test_inverses_of_rotations_need_no_shift():
    assert tk.limit_trace((2 * ROTATION @ LEVELS @ ROTATION.T).inv()) == tk.Quantity("23/32")
    assert tk.limit_trace((ROTATION @ GRAM @ ROTATION.T + 0).inv()).expr == 1
    assert tk.limit_trace(ROTATION.inv() @ ROTATION).expr == 1
    assert tk.limit_trace((ROTATION + 2).inv() @ (ROTATION + 2).inv().T) == tk.Quantity("1/3")
    with pytest.raises(tk.InputError, match=r"O \+ 1 has no inverse"):
        tk.limit_trace((ROTATION + 1).inv())


def test_the_sampled_matrices_agree():
    mixed = (tk.wigner_matrix(1) + ROTATION @ LEVELS @ ROTATION.T + LEVELS + 3).inv()
    assert tk.limit_trace(mixed).check(rng=0).status == "agrees"


def test_complex_shifts_on_either_side_of_the_spectrum():
    z = np.array([1j, -1j, -1 + 1e-6j, -1 - 1e-6j, 3 - 2j])
    expected = (z - np.sqrt(z - 2) * np.sqrt(z + 2)) / 2
    wigner = tk.wigner_matrix(1)
    trace = tk.limit_trace((wigner + "z").inv())
    np.testing.assert_allclose(trace.to_numpy()(z), expected, rtol=1e-10)
    np.testing.assert_allclose([complex(trace.subs(z=x)) for x in z], expected, rtol=1e-14)
    np.testing.assert_allclose(complex(tk.limit_trace((2 * (1j - wigner)).inv())), expected[0] / 2)
    along = tk.limit_trace((wigner + "x" + 1e-6j).inv()).to_numpy()(-1)
    np.testing.assert_allclose(along, expected[2], rtol=1e-10)
    both = tk.limit_trace((wigner + 1j).inv() @ (wigner - 1j).inv())
    assert complex(both) == pytest.approx(-expected[0].imag, rel=1e-14)
    assert complex(tk.limit_trace((LEVELS + 1j).inv())) == pytest.approx(
        np.mean(1 / (np.array([4, 1, 0.25, 2]) + 1j))
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda: tk.limit_trace((tk.gaussian_matrix(1, 1) + 2j).inv()),
        lambda: tk.limit_trace((GRAM + 1j * LEVELS).inv()),
        lambda: tk.limit_trace(((GRAM + 1j).inv() + LEVELS).inv()),
        lambda: tk.limit_trace((GRAM + "z" * LEVELS).inv()).to_numpy()([1j]),
        lambda: tk.limit_trace(tk.wigner_matrix("p") ** 2).subs(p=1j),
        lambda: tk.limit_spectrum(GRAM + 1j),
        lambda: tk.limit_trace((GRAM + 1j).apply("exp(x)")),
    ],
)
def test_other_complex_scalars_are_refused(call):
    with pytest.raises(tk.InputError, match="real"):
        call()


def test_two_traces_have_two_names():
    first, second = (tk.limit_trace((GRAM + LEVELS + z).inv()) for z in (1, 2))
    assert repr(first - second).startswith("m1 - m2 ≈ ")
    shown = (first - second)._repr_latex_()
    for text in (shown, (first - second).steps.latex()):
        assert [text.replace("&", "").count(f"m_{{{k}}} =") for k in (1, 2)] == [1, 1]


def test_a_chosen_name():
    bias = tk.limit_trace((GRAM + LEVELS + "z").inv(), name="B")
    other = tk.limit_trace((GRAM + LEVELS + "2*z").inv())
    assert repr(bias.subs(z=1)).startswith("B ≈ ")
    assert "B(z)" in repr(bias - other) and "m(z)" in repr(bias - other)
    assert list(bias.sweep(z=[1]).columns) == ["z", "B"]
    for name in ("z", "a b"):
        with pytest.raises(tk.InputError, match="name"):
            tk.limit_trace((GRAM + "z").inv(), name=name)
