"""Formulas are read for real names. A complex value gives the right result, or an error."""

import cmath

import numpy as np
import pytest
import sympy

import theorykit as tk

Z = 1 + 1j
# The transform of the semicircle law, which solves m = 1/(−z − m).
M = (-Z + cmath.sqrt(Z - 2) * cmath.sqrt(Z + 2)) / 2
PARTS = {"a": "|m|^2", "b": "sqrt(m^2)", "f(x)": "|1 + x^2|", "c": "f(m)", "d": "2*a", "k": "m^2"}
SEMICIRCLE = tk.self_consistent("m = 1/(-z - m)", where=PARTS)
m = SEMICIRCLE.solve()["m"]
W = tk.wigner_matrix(1)
g, z = sympy.symbols("g z")


@pytest.mark.parametrize(
    "use",
    [
        *(lambda name=name: SEMICIRCLE.solve(z=Z)[name] for name in "abcd"),
        lambda: SEMICIRCLE.solve()["a"].subs(z=Z),
        lambda: SEMICIRCLE.solve()["a"].diff("z").subs(z=Z),
        lambda: SEMICIRCLE.solve()["a"].sweep(z=[Z]),
        lambda: SEMICIRCLE.solve(z=1, start=0.8j)["a"],
        lambda: SEMICIRCLE.sweep(z=[Z]),
        lambda: tk.self_consistent("g = 1/(g + |z|^2)").solve(z=Z, start=1),
        lambda: tk.self_consistent(sympy.Eq(g, abs(z) ** 2)).solve(z=Z, start=1),
        lambda: (m * "|z|^2").subs(z=Z),
        lambda: (m * "|z|^2").to_numpy()(np.array([Z])),
        lambda: tk.Quantity("|m|^2").subs(m=m.subs(z=Z)),
        lambda: tk.Quantity("|m|^2").subs(m="sqrt(a)").subs(a=-1),
        lambda: m.subs(z="-3 - |w|^2").subs(w=Z),
        lambda: SEMICIRCLE.solve(z="-3 - |w|^2")["m"].subs(w=Z),
        lambda: tk.semicircle().stieltjes("-3 - |w|^2").subs(w=Z),
        lambda: tk.limit_trace((W @ W + "|z|^2").inv()).subs(z=Z),
        lambda: tk.limit_trace(W @ (W.T / "|z|^2")).to_numpy()(np.array([Z])),
        lambda: abs(m).diff("z").subs(z=Z).evalf(5),
    ],
)
def test_a_modulus_that_would_be_wrong_is_refused(use):
    with pytest.raises(tk.InputError, match="modulus"):
        use()


def test_what_needs_no_real_value_is_still_given():
    assert complex(SEMICIRCLE.solve(z=Z)["k"]) == pytest.approx(M**2)
    assert float((abs(m) ** 2).subs(z=Z)) == pytest.approx(abs(M) ** 2)
    assert float(SEMICIRCLE.solve(z=-2.5)["a"]) == pytest.approx(1 / 4)
    assert float(m.subs(z="-3/2 - |w|^2").subs(w=-1)) == pytest.approx(1 / 2)
    assert complex(tk.limit_trace((W * "|c|" - "z").inv()).subs(c=-1, z=Z)) == pytest.approx(M)
    scaled = tk.self_consistent("m = 1/(-z - |c|*m)").solve(c=-1, z=Z)
    assert complex(scaled["m"]) == pytest.approx(M)


@pytest.mark.parametrize("x", [0.25, 1, 2.5])
@pytest.mark.parametrize("side", [1, -1])
def test_a_limit_onto_the_support_comes_from_the_right_side(x, side):
    # Marchenko–Pastur: c x m² − (1 − c − x) m + 1 = 0, and Im m has the sign of Im z.
    c = 0.5
    expected = max(np.roots([c * x, c + x - 1, 1]), key=lambda root: side * root.imag)
    X = tk.gaussian_matrix(2, 1)
    for law in (tk.marchenko_pastur(c), tk.limit_spectrum(X.T @ X / 2)):
        boundary = law.stieltjes("x + sqrt(-1)*eta").limit("eta", 0, dir="+" if side > 0 else "-")
        assert complex(boundary.subs(x=x)) == pytest.approx(expected)
        assert abs(boundary + 1j).to_numpy()(x) == pytest.approx(abs(expected + 1j))


def test_a_limit_onto_a_branch_cut_waits_for_the_signs():
    logarithm = tk.Quantity("log(x + sqrt(-1)*y*t)").limit("t", 0, dir="+")
    assert complex(logarithm.subs(x=-1, y=-1)) == pytest.approx(-1j * cmath.pi)
    assert complex(logarithm.subs(x=-1, y=1)) == pytest.approx(1j * cmath.pi)
