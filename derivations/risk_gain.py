# %% [markdown]
# # The gain from one step: from the twelve traces to a sum of positive terms
#
# Theorem 21 of Ba et al. (2022) gives $\delta = R_0 - R_1$ through the $\tau_i$ of Proposition 20.
# Here (C.19) is reduced to a short form, and then to a sum of positive terms. That proves
# $\delta \ge 0$ and $R_1 \ge \mu_2^{*2}$, and it is what `OneStep` evaluates.
#
# Every identity is one of rational functions, so SymPy's field of fractions decides it exactly.

# %%
import sympy as sp

import theorykit as tk

field, x, mu1, mu2, psi1, psi2 = sp.field("x mu1 mu2 psi1 psi2", sp.QQ)

# %% [markdown]
# ## The traces along the curve of solutions
#
# By `quartic.py`, each $x$ solves (C.16) for one ridge. So $x$ can stand in for the ridge, and a
# derivative in $z$ is a quotient of derivatives in $x$.

# %%
r = psi1 / psi2
s = 1 / (1 + mu1**2 * x)
q = 1 - s
F = mu2**2 * x + q
a, b = psi1 - F, psi2 - F
ridge = a * b / (psi1 * x)
z = ridge * r
m1 = a / (psi1 * z)
m2 = s * m1

common = mu1**2 * m1 * m2 * (z * m1 - 1)
assert (m1 - m2) * (mu2**2 * m1 + mu1**2 * m2) / psi1 + common == 0
assert (mu1**2 * m1 * m2 + (m2 - m1) / psi1) / r + common == 0

dm1, dm2 = m1.diff(x) / z.diff(x), m2.diff(x) / z.diff(x)

# %% [markdown]
# With $H = x\,dF/dx$ and $\Delta = ab + H(a + b)$, they enter through three positive numbers:
# the variance per unit of noise $v$, and two shares $p_1, p_2$ of the linear part that is missed.

# %%
H = mu2**2 * x + q * s
Delta = a * b + H * (a + b)
v = (q**2 * b + F * H) / Delta
p1, p2 = psi1 * s**2 * b / Delta, psi1 * s * H / Delta
g = q / psi2

assert x * F.diff(x) == H
assert -dm1 / m1**2 - 1 == v
assert -dm2 / m1**2 == p1 + p2
assert (mu1 * r * s) ** 2 * (m1 + z * dm1) == g * p2

# %% [markdown]
# ## The products in (C.19)
#
# The $\tau_i$ carry $\theta_1$ and $\theta_2$ only as factors. Without those factors:

# %%
k = 1 - 2 * s - dm2 / m1**2
tau1 = r * m1 + (1 / r - 1) / ridge
tau8 = (m1 + z * dm1) / (mu1 * z * m1) ** 2
gap = -(mu1**2) * r * z * m2  # (τ2 − τ3)/θ1², and (τ7 − τ5)/(μ1* θ2)
missed = 1 + k - 2 * q  # (τ4 + τ12 − 2τ6)/(μ1* θ2)

assert tau1 * gap == -g
assert missed == p1 + p2
assert gap**2 * tau8 == g * p2

# %% [markdown]
# The forms without a subtraction, which theorykit uses for the $\tau_i$ themselves:

# %%
fitted = q + s * F / psi1
assert 1 - z * m2 == fitted
assert k == q**2 + s * (s * b * q**2 + H * psi1 * fitted) / Delta
assert tau1 == x / a
assert tau8 == psi2 * x * p2 / (s * (mu1 * a) ** 2)

# %% [markdown]
# ## The short form, and δ ≥ 0
#
# From here $g$, $p_1$, $p_2$ and $v$ are positive symbols. With $E = -D = 1 + \theta_1^2 g$,
# (C.19) is $\delta = \mu_1^{*2} \theta_2^2\, g\, \big((p_1 + p_2)/E + p_1/E^2\big)$.

# %%
g, p1, p2, v, scatter = sp.symbols("g p1 p2 v scatter", positive=True)
mu1, star, star2, eta, noise = sp.symbols("mu1 star star2 eta noise", positive=True)
theta1_squared, theta2 = (eta * mu1) ** 2 * (star**2 + scatter), eta * mu1 * star

D = -theta1_squared * g - 1
P = (star * theta2) ** 2 * -g * (p1 + p2)
delta = P / D - (P + (star * theta2) ** 2 * g * p2) / D**2

E = -D
short_form = (star * theta2) ** 2 * g * ((p1 + p2) / E + p1 / E**2)
assert sp.cancel(delta - short_form) == 0
assert short_form.is_positive

# %% [markdown]
# ## The risk after the step
#
# $R_1 = R_0 - \delta$ cancels when the step removes most of the risk. It too is a positive sum,
# and what is left after taking $\mu_2^{*2}$ away is still positive (Fact 4).

# %%
risk_before = star**2 * (p1 + p2) + (star2**2 + noise**2) * (1 + v) - noise**2
stray = (eta * mu1) ** 2 * scatter * g / E
kept = 1 / E + stray
excess = star**2 * (p1 * (kept / E + stray) + p2 * kept) + (star2**2 + noise**2) * v
assert sp.cancel(sp.together(risk_before - short_form - star2**2 - excess)) == 0
assert excess.is_positive

# %% [markdown]
# A very large step removes the share $\theta_2^2/\theta_1^2$ of the linear part of the bias.

# %%
largest_gain = star**2 * (p1 + p2) * theta2**2 / theta1_squared
assert sp.cancel(sp.limit(sp.factor(short_form), eta, sp.oo) - largest_gain) == 0

# %% [markdown]
# ## theorykit's δ is (C.19) of its own τ's

# %%
model = tk.OneStep(student="relu", teacher="relu", psi1=4, psi2=2, eta=3, ridge=0.1, noise_std=1)
t = {index: tau.evalf(60) for index, tau in model.taus.items()}
D = t[1] * (t[2] - t[3]) - 1
P = t[1] * (t[7] - t[5]) * (t[4] + t[12] - 2 * t[6])
assert abs(P / D - (P + (t[7] - t[5]) ** 2 * t[8]) / D**2 - model.delta.evalf(60)) < 1e-55
model.delta
