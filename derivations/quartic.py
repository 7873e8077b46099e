# %% [markdown]
# # From (C.16) to one equation with one physical root
#
# Ba et al. (2022) define the traces $m_1$ and $m_2$ by the two equations (C.16). A general root
# finder often fails on them, or lands on another branch. Here they become one quartic, and then a
# monotone equation in which nothing cancels. `OneStep` solves that last form.

# %%
import sympy as sp

import theorykit as tk

m1, m2, s, x = sp.symbols("m1 m2 s x", positive=True)
mu1, mu2, psi1, psi2, ridge = sp.symbols("mu1 mu2 psi1 psi2 lambda", positive=True)
r = psi1 / psi2
z = ridge * r


def same(left, right):
    return sp.cancel(sp.together(left - right)) == 0


common = mu1**2 * m1 * m2 * (z * m1 - 1)
first = (m1 - m2) * (mu2**2 * m1 + mu1**2 * m2) / psi1 + common
second = (mu1**2 * m1 * m2 + (m2 - m1) / psi1) / r + common

# %% [markdown]
# ## The quartic
#
# With $s = m_2/m_1$ the first equation is linear in $m_1$, and gives $z m_1 = 1 - A(s)$.

# %%
(m1_of_s,) = sp.solve(sp.cancel(first.subs(m2, s * m1) / m1**2), m1, simplify=False)
A = (1 - s) * (mu2**2 + mu1**2 * s) / (psi1 * mu1**2 * s)
assert same(z * m1_of_s, 1 - A)

# %% [markdown]
# The second then becomes $\mu_1^2 \psi_1 s (1 - A)(1 - rA) = z (1 - s)$, of degree 4 in $s$.

# %%
quartic = mu1**2 * psi1 * s * (1 - A) * (1 - r * A) - z * (1 - s)
assert same(sp.cancel(second.subs(m2, s * m1) / m1).subs(m1, m1_of_s), quartic / (z * r * psi1))
assert sp.degree(sp.numer(sp.cancel(quartic)), s) == 4

# %% [markdown]
# ## Variables that do not cancel
#
# $1 - A$ loses its digits for a small ridge, and $1 - s$ for a large one. Put
# $s = 1/(1 + \mu_1^2 x)$ and $F = \psi_1 A = \mu_2^2 x + 1 - s$. With $a = \psi_1 - F$ and
# $b = \psi_2 - F$, the quartic is $a b = \lambda \psi_1 x$.

# %%
s_of_x = 1 / (1 + mu1**2 * x)
F = mu2**2 * x + 1 - s_of_x
a, b = psi1 - F, psi2 - F
assert same(psi1 * A.subs(s, s_of_x), F)
assert same(quartic.subs(s, s_of_x), mu1**2 * s_of_x / psi2 * (a * b - ridge * psi1 * x))

# %% [markdown]
# $a = \psi_1 z m_1$ and $b = \psi_2 z \tau_1$ are traces of positive matrices, so both are
# positive, and $0 < m_2 < m_1$ makes $x$ positive. As $x$ grows from 0, $F$ rises, so $ab$ falls
# from $\psi_1 \psi_2$ to 0 while $\lambda \psi_1 x$ rises from 0. They meet exactly once.

# %%
tau1 = r * m1_of_s + (1 / r - 1) / ridge
assert same(a, (psi1 * z * m1_of_s).subs(s, s_of_x))
assert same(b, (psi2 * z * tau1).subs(s, s_of_x))
assert F.subs(x, 0) == 0 and F.diff(x).is_positive

# %% [markdown]
# ## A ratio whose slope is bounded
#
# Let $\psi = \min(\psi_1, \psi_2)$ and $h = |\psi_1 - \psi_2|/2$. The smaller of $a$ and $b$ is
# $c = \sqrt{h^2 + \lambda \psi_1 x} - h$, and the equation is $F + c = \psi$. The slope of
# $\log c$ in $\log x$ lies between 1/2 and 1, and so does that of $R = \mu_2^2 x + c$.

# %%
h, c, distance, R = sp.symbols("h c distance R", positive=True)
x_of_c = c * (c + 2 * h) / (ridge * psi1)
slope_of_c = x_of_c / (c * x_of_c.diff(c))
assert sp.factor(slope_of_c - sp.S.Half).is_positive and sp.factor(1 - slope_of_c).is_positive

# %% [markdown]
# On each side of $\psi = 1$ the equation says that a ratio of positive sums is 1. Whatever the
# slope of $R$ is in its range, that of the ratio lies between 1/2 and 2. So one value $\rho$ of
# the ratio puts the root between $x/\sqrt\rho$ and $x/\rho^2$, and a rounding error in the ratio
# moves the root by at most twice as much.

# %%
odds = mu1**2 * x
ratios = {
    1 + distance: R / (distance + s_of_x),
    1 - distance: (R * (1 + odds) + distance * odds) / (1 - distance),
}
for psi, ratio in ratios.items():
    assert same(ratio.subs(R, psi - (1 - s_of_x)), 1)
    for slope_of_R in (sp.S.Half, 1):
        slope = (x * ratio.diff(x) + slope_of_R * R * ratio.diff(R)) / ratio
        assert sp.factor(slope - sp.S.Half).is_positive and sp.factor(2 - slope).is_positive

# %% [markdown]
# ## theorykit's solution satisfies (C.16)

# %%
model = tk.OneStep(student="relu", teacher="z", psi1=4, psi2=2, eta=1, ridge=1e-4, noise_std=0)
values = {m1: model.m1, m2: model.m2, mu1: model.student.mu1, mu2: model.student.mu2}
values = {symbol: quantity.evalf(60) for symbol, quantity in values.items()}
values |= {psi1: model.psi1, psi2: model.psi2, ridge: model.ridge}
assert all(abs((equation / common).subs(values)) < 1e-55 for equation in (first, second))
model.m1
