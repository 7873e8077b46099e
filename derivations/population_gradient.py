# %% [markdown]
# # The population gradient on spiked inputs
#
# This derives (B.3) to (B.5) and Lemmas 15 and 20 of Ba et al. (2023), with corrected factors.
#
# The inputs are $x \sim N(0, \Sigma)$ with $\Sigma = I + \theta\mu\mu^\top$, and the label is
# $y = f(z)$ for $z = \langle x, \mu\rangle/\sqrt{1 + \theta}$. The gradient
# $G = E[y\,\sigma'(\langle x, w\rangle + b)\,x]$ lies in the plane of $\mu$ and $w$, so two
# dimensions suffice: $\mu = (1, 0)$, $x = (\tau z, \xi)$ with $\tau = \sqrt{1 + \theta}$, and
# $w = (m/\tau, r)$. The preactivation is then $mz + r\xi + b$, of variance $s^2 = m^2 + r^2$.

# %%
import sympy
from sympy import Rational, erf, exp, factorial, pi, sqrt

import theorykit as tk

z, xi, u, m, b = sympy.symbols("z xi u m b", real=True)
r, s, tau = sympy.symbols("r s tau", positive=True)


def mean(polynomial, *variables):
    """Over independent standard normal variables, by E z^n = (n − 1)!! for even n."""
    return sympy.expand(
        sum(
            coefficient * sympy.prod(sympy.factorial2(n - 1) for n in powers)
            for powers, coefficient in sympy.Poly(polynomial, *variables).terms()
            if not any(n % 2 for n in powers)
        )
    )


def h(j, x):
    return sympy.hermite_prob(j, x) / sqrt(factorial(j))


# %% [markdown]
# ## Stein's lemma gives (B.3)
#
# $E[x F(x)] = \Sigma\,E[\nabla F]$ turns $G$ into $\tau U \mu + V \Sigma w$, with
# $U = E[f'\sigma']$ and $V = E[f\sigma'']$. Both sides are linear in $f$ and in $\sigma$. We
# expand them for the general cubic link and the general quintic activation.

# %%
alpha = dict(enumerate(sympy.symbols("alpha1:4"), start=1))
f = sum(alpha[j] * h(j, z) for j in alpha)
sigma = sum(a * u**i for i, a in enumerate(sympy.symbols("a0:6")))
first, second = (sigma.diff(u, order).subs(u, m * z + r * xi + b) for order in (1, 2))

G = sympy.Matrix([mean(f * first * x, z, xi) for x in (tau * z, xi)])
U, V = mean(f.diff(z) * first, z, xi), mean(f * second, z, xi)
mu, w, Sigma = sympy.Matrix([1, 0]), sympy.Matrix([m / tau, r]), sympy.diag(tau**2, 1)
assert sympy.expand(G - tau * U * mu - V * Sigma * w).is_zero_matrix

# %% [markdown]
# ## The factors of (B.4) and (B.5)
#
# Integrating by parts $j$ times in $z$ gives
# $E[h_j(z)\,\sigma^{(i)}] = m^j c_{i+j}/\sqrt{j!}$, where $c_j = E\,\sigma^{(j)}(s\xi + b)$. The
# same step in $\xi$ relates $c_j$ to the Hermite coefficient $A_j = E[\sigma(s\xi + b) h_j(\xi)]$.


# %%
def c(j):
    return mean(sigma.diff(u, j).subs(u, s * xi + b), xi)


def A(j):
    return mean(sigma.subs(u, s * xi + b) * h(j, xi), xi)


def equal(left, right):
    return sympy.expand((left - right).subs(s, sqrt(m**2 + r**2))) == 0


assert all(equal(A(j), s**j * c(j) / sqrt(factorial(j))) for j in range(6))
assert equal(U, sum(j * alpha[j] * m ** (j - 1) * c(j) / sqrt(factorial(j)) for j in alpha))
assert equal(V, sum(alpha[j] * m**j * c(j + 2) / sqrt(factorial(j)) for j in alpha))

# %% [markdown]
# The paper works at $s = 1$. There the sums have the factors $j + 1$ and
# $\sqrt{(j + 1)(j + 2)}$. It prints their squares, which do not give $U$ and $V$.


# %%
def gaps(power):
    signal = sum((j + 1) ** power * A(j + 1) * alpha[j + 1] * m**j for j in range(3))
    weight = sum(sqrt((j + 1) * (j + 2)) ** power * A(j + 2) * alpha[j] * m**j for j in alpha)
    return [sympy.expand(gap.subs({s: 1, r: sqrt(1 - m**2)})) for gap in (U - signal, V - weight)]


assert gaps(power=1) == [0, 0]
assert 0 not in gaps(power=2)

# %% [markdown]
# ## The shifted ReLU (Lemma 15)
#
# A derivative of $\sigma$ is one in $b$, so $c_j$ is derivative $j$ of
# $c_0 = E\,\mathrm{relu}(s\xi + b)$. From $j = 2$ on these are derivatives of the normal density,
# and $A_j$ vanishes just where $He_{j-2}(b/s)$ does.


# %%
def phi(x):
    return exp(-(x**2) / 2) / sqrt(2 * pi)


def Phi(x):
    return (1 + erf(x / sqrt(2))) / 2


antiderivative = b * Phi(xi) - s * phi(xi)
assert sympy.expand(antiderivative.diff(xi) - (s * xi + b) * phi(xi)) == 0
c0 = sympy.limit(antiderivative, xi, sympy.oo) - antiderivative.subs(xi, -b / s)

assert sympy.expand(c0.diff(b) - Phi(b / s)) == 0
for j in range(2, 8):
    closed = (-1) ** j * sympy.hermite_prob(j - 2, b / s) * phi(b / s) / s ** (j - 1)
    assert sympy.expand(c0.diff(b, j) - closed) == 0
sympy.Eq(sympy.Symbol("c_0"), sympy.simplify(c0))

# %% [markdown]
# Together they give the gradient of a ReLU neuron for the link $h_3$, as `tk.Spiked` does.

# %%
U3, V3 = 3 * m**2 * c0.diff(b, 3) / sqrt(6), m**3 * c0.diff(b, 5) / sqrt(6)
point = {tau: 2, m: Rational(3, 5), r: Rational(4, 5), s: 1, b: Rational(2, 5)}
derived = (tau * U3 * mu + V3 * Sigma * w).subs(point)
computed = tk.Spiked("h3").population_gradient(["3/10", "4/5"], theta=3, bias="2/5")
assert all(abs(x.evalf(40) - y.evalf(40)) < 1e-38 for x, y in zip(derived, computed, strict=True))
sympy.simplify(derived)

# %% [markdown]
# ## Any smooth function from random ReLUs (Lemma 20)
#
# We want $E[v\,\mathrm{relu}(\pm z + b)] = f(z)$ on $|z| \le R$, for a uniform sign and
# $b \sim N(0, 1)$. The weight $v = 2 f''(\mp b)/\varphi(b)$ on $0 \le b < R$ supplies the
# curvature, and leaves a line $F + Gz$ too much. By symmetry, take $z \ge 0$.

# %%
R = sympy.Symbol("R", positive=True)
sextic = sympy.Lambda(u, sum(a * u**i for i, a in enumerate(sympy.symbols("f0:7"))))
slope, curvature = (sympy.Lambda(u, sextic(u).diff(u, order)) for order in (1, 2))

rising = sympy.integrate(sympy.expand(curvature(-b) * (z + b)), (b, 0, R))
falling = sympy.integrate(sympy.expand(curvature(b) * (b - z)), (b, z, R))
excess = sympy.expand(rising + falling - sextic(z))

offset = R * (slope(R) - slope(-R)) + sextic(0) - sextic(R) - sextic(-R)
tilt = slope(0) - slope(R) - slope(-R)
assert sympy.expand(excess - offset - tilt * z) == 0

printed_offset = R * (slope(R) + slope(-R)) + sextic(0) - 2 * sextic(R)
printed_tilt = slope(0) - 2 * slope(R)
assert sympy.expand(printed_offset - offset) != 0 and sympy.expand(printed_tilt - tilt) != 0

# %% [markdown]
# Neurons with $R \le b \le 2R$ are always on, so they can take that line away.

# %%
F, G = sympy.symbols("F G")
line = 0
for sign in (1, -1):
    v = -F / (phi(R) - phi(2 * R)) - sign * G / (Phi(2 * R) - Phi(R))
    primitive = antiderivative.subs({b: sign * z, s: 1})
    line += v * (primitive.subs(xi, 2 * R) - primitive.subs(xi, R)) / 2
assert sympy.simplify(line + F + G * z) == 0
