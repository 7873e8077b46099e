# %% [markdown]
# # The thresholds of the spiked model, and the factor in Theorem 3
#
# With $\theta = d^\beta$ and $n = \psi d$, Ba et al. (2023) show that a kernel learns a link of
# degree $p$ once $\beta > 1 - 1/p$, and that a network learns one of information exponent $k$ once
# $\beta > 1 - 1/k$. This derives both by counting powers of $d$, and then the kernel's risk. The
# algebra is asserted; the formula for the risk that it starts from is taken on trust.

# %%
import sympy
from sympy import Rational, oo

import theorykit as tk

d, psi, c, t, ridge, g1, gl = sympy.symbols("d psi c t lambda_eff g1 g_l", positive=True)
beta, j, k = sympy.symbols("beta j k", positive=True)
theta, n = d**beta, psi * d


def power_of_d(monomial):
    return sympy.simplify(d * monomial.diff(d) / monomial)


# %% [markdown]
# ## The kernel
#
# The term $g_j \langle x, x'\rangle^j/(j!\,d^j)$ holds $g_j \theta^j (zz')^j/(j!\,d^j)$ along the
# spike. As $z^j = \sqrt{j!}\,h_j(z) + \dots$, the eigenvalue of $h_j(z)$ is about
# $\zeta_j = g_j \theta^j/d^j$ (Lemma 7). A ridge of order 1 lets it be learned if $n\zeta_j$ grows.

# %%
z = sympy.Symbol("z")
for degree in range(1, 7):
    h = sympy.hermite_prob(degree, z) / sympy.sqrt(sympy.factorial(degree))
    assert sympy.LC(h, z) ** -2 == sympy.factorial(degree)

(kernel_threshold,) = sympy.solve(power_of_d(n * theta**j / d**j), beta)
assert sympy.simplify(kernel_threshold - (1 - 1 / j)) == 0

# %% [markdown]
# ## The network
#
# At initialisation $\langle w, \mu\rangle \sim d^{-1/2}$, so $m \sim \sqrt{\theta/d}$. The
# gradient along the spike is $\sqrt\theta\,U$, where $U \sim m^{k-1}$ (see
# `population_gradient.py`). It outweighs the neuron's norm of 1 above the threshold.

# %%
signal = sympy.sqrt(theta) * sympy.sqrt(theta / d) ** (k - 1)
(network_threshold,) = sympy.solve(power_of_d(signal), beta)
assert sympy.simplify(network_threshold - (1 - 1 / k)) == 0

model = tk.Spiked("h2 + h5")
assert model.kernel_threshold.expr == kernel_threshold.subs(j, 5)
assert model.network_threshold.expr == network_threshold.subs(k, 2)

# %% [markdown]
# That is more than a neuron needs. Its preactivation weighs the spike by another $\sqrt\theta$, so
# it aligns from $\beta = (k - 1)/(k + 1)$ on. Sampling noise alone, of size $\sqrt{\theta/n}$,
# aligns it from $1/2$ on. This is a heuristic, and the reason why the network is "not guaranteed",
# rather than unable, to learn below its threshold.

# %%
(by_signal,) = sympy.solve(power_of_d(sympy.sqrt(theta) * signal), beta)
(by_noise,) = sympy.solve(power_of_d(sympy.sqrt(theta) * sympy.sqrt(theta / n)), beta)
assert sympy.simplify(by_signal - (k - 1) / (k + 1)) == 0 and by_noise == Rational(1, 2)
assert sympy.factor(network_threshold - by_signal) == (k - 1) / (k * (k + 1))

# %% [markdown]
# ## The kernel's risk
#
# For eigenvalues $L$ of multiplicity $M$, on which the target has the energies $e$, Gaussian
# eigenfunctions give
#
# $$n = \frac\lambda\kappa + \sum \frac{ML}{L + \kappa}, \qquad
# \frac1E = 1 - \frac1n \sum \frac{ML^2}{(L + \kappa)^2}, \qquad
# R = E \sum \frac{e\,\kappa^2}{(L + \kappa)^2}.$$
#
# Put $\kappa = t/n$. The spike has too few eigenfunctions to count in the first two sums. The
# higher degrees of the bulk lie far below $\kappa$, and add their trace $g(1) - g_0 - g_1$ to the
# ridge. That leaves the $d - 1$ linear features of the bulk, with $L = g_1/d$.

# %%
kappa, L, M = t / n, g1 / d, d - 1
equation = sympy.limit((ridge / kappa + M * L / (L + kappa)) / n, d, oo)
E = 1 / sympy.limit(1 - M * L**2 / (L + kappa) ** 2 / n, d, oo)
assert sympy.simplify(equation - ridge / t - g1 / (psi * g1 + t)) == 0
assert sympy.simplify(1 / E - 1 + psi * g1**2 / (psi * g1 + t) ** 2) == 0
sympy.Tuple(sympy.Eq(sympy.apart(equation, t), 1), sympy.Eq(sympy.Symbol("E"), sympy.factor(E)))

# %% [markdown]
# Of degree $l$ along the spike, all is left below $\beta = 1 - 1/l$, nothing above, and a share on
# that boundary.


# %%
def share_left(degree, exponent):
    eigenvalue = gl * (c * d**exponent / d) ** degree
    return sympy.limit(sympy.cancel(kappa / (eigenvalue + kappa)), d, oo) ** 2


assert share_left(2, Rational(2, 5)) == 1 and share_left(2, Rational(3, 5)) == 0
on_boundary = share_left(2, Rational(1, 2))
assert sympy.simplify(on_boundary - (t / (t + psi * gl * c**2)) ** 2) == 0

# %% [markdown]
# Theorem 3 prints the unlearned energy alone, which is $E = 1$. That is reached only as $\psi$
# grows. For $g = 1 + t$ and $\psi = 2$ the factor is nearly 2.

# %%
root = next(
    candidate
    for candidate in sympy.solve(equation - 1, t)
    if candidate.subs({ridge: 1, g1: 1, psi: 1}) > 0
)
assert sympy.limit(E.subs(t, root).subs({g1: 1, ridge: 1}), psi, oo) == 1

linear = E.subs(t, root).subs({g1: 1, ridge: Rational(1, 100), psi: 2})
computed = tk.Spiked("h2", beta="1/10", psi=2).kernel_risk("1 + t", ridge="1/100")
assert abs(linear.evalf(40) - computed.evalf(40)) < 1e-38

exponential = {g1: 1, gl: 1, c: 1, psi: 5, ridge: Rational(1, 100) + sympy.E - 2}
risk = (E * (on_boundary + 1)).subs(t, root).subs(exponential)
computed = tk.Spiked("h2 + h3", beta="1/2", psi=5).kernel_risk("exp(t)", ridge="1/100")
assert abs(risk.evalf(40) - computed.evalf(40)) < 1e-38
sympy.Matrix([linear, risk]).evalf(10)
