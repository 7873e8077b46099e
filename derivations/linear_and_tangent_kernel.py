# %% [markdown]
# # Linear ridge regression and the tangent kernel
#
# Appendix A.3 of Ba et al. (2022) gives the risk of ridge regression on the inputs, (A.2), its
# best ridge, (A.3), and the risk of the neural tangent kernel. Here (A.2) is rewritten in the
# variables of `quartic.py`, minimised, and recovered as the limit of a wide network.

# %%
import sympy as sp

import theorykit as tk

m, psi1, psi2, mu1, mu2, x, t = sp.symbols("m psi1 psi2 mu1 mu2 x t", positive=True)
star, star2, noise, ridge = sp.symbols("star star2 noise lambda", positive=True)


def same(left, right):
    return sp.cancel(sp.together(left - right)) == 0


# %% [markdown]
# ## The risk as a rational function
#
# $m = \lim \operatorname{tr}(XX^\top/n + \lambda)^{-1}$ solves the Marchenko–Pastur equation,
# which is linear in $\lambda$. So $m$ can stand in for the ridge.

# %%
(ridge_of_m,) = sp.solve(ridge * m**2 + (ridge + 1 / psi1 - 1) * m - 1, ridge)
inflation = -1 / ridge_of_m.diff(m) / m**2  # m′/m², with the paper's m′ = −dm/dλ
unlearned = noise**2 + star2**2
risk = inflation * star**2 / (1 + m) ** 2 + unlearned * (inflation - 1) + star2**2  # (A.2)

# %% [markdown]
# Take the kernel $\mu_1^2 \langle x, x' \rangle/d$ with a penalty $t = \mu_1^2 \psi_1 \lambda$,
# and put $m = \mu_1^2 x$, $s = 1/(1 + m)$, $q = 1 - s$. The equation becomes $t x + q = \psi_1$,
# and the risk is a sum of positive terms, with $H = t x + q s$.

# %%
s = 1 / (1 + mu1**2 * x)
q = 1 - s
t_of_x = (mu1**2 * psi1 * ridge_of_m).subs(m, mu1**2 * x)
assert same(t_of_x * x + q, psi1)

H = t * x + q * s
positive_form = star2**2 + star**2 * psi1 * s**2 / H + unlearned * q**2 / H
assert same(risk.subs(m, mu1**2 * x), positive_form.subs(t, t_of_x))

# %% [markdown]
# ## The best ridge
#
# The slope of the risk has the sign of $\lambda - \lambda^*$, with
# $\lambda^* = (\sigma_\varepsilon^2 + \mu_2^{*2})/(\psi_1 \mu_1^{*2})$. The least risk is (A.3).

# %%
best = unlearned / (psi1 * star**2)
slope = risk.diff(m) / ridge_of_m.diff(m)
factor = sp.factor(slope / (ridge_of_m - best))
assert sp.factor(factor.subs(psi1, t + 1 - 1 / (1 + m))).is_positive  # As ψ1 > q.

(star_at_best,) = sp.solve(sp.Eq(ridge_of_m, best).subs(star**2, t), t)
assert same(risk.subs(star**2, star_at_best), unlearned / (ridge_of_m * m) - noise**2)

# %% [markdown]
# ## A wide network
#
# The risk of random features (`risk_gain.py`) tends to this one as $\psi_2 \to \infty$. There
# $a = \lambda \psi_1 x/b \to 0$, so $\mu_2^2 x + q = \psi_1$: the penalty is $t = \mu_2^2$.

# %%
F, wide_H = mu2**2 * x + q, H.subs(t, mu2**2)
b = psi2 - F
a = ridge * psi1 * x / b
Delta = a * b + wide_H * (a + b)
missed, v = psi1 * s * (s * b + wide_H) / Delta, (q**2 * b + F * wide_H) / Delta
limits = [sp.limit(sp.cancel(part), psi2, sp.oo) for part in (missed, v)]
assert same(star2**2 + star**2 * limits[0] + unlearned * limits[1], positive_form.subs(t, mu2**2))

# %% [markdown]
# ## The tangent kernel
#
# The kernel is $\rho\, \kappa(\rho)$, with $\rho = \langle x, x' \rangle/d$ and $\kappa$ the dual
# kernel of $\sigma'$. Off the diagonal $\rho$ is small, and only the slope $\kappa(0) = \mu_1^2$
# counts. On the diagonal the kernel is $\kappa(1) = \mu_1^2 + b_1^2$. So the Gram matrix is the
# linear one plus $b_1^2 I$, and $t = \lambda + b_1^2$. For erf:

# %%
student = tk.activation("erf")
kappa = tk.dual_kernel(student.derivative())
linear_part = student.mu1.expr**2
b1_squared = kappa.subs(rho=1).expr - linear_part
assert sp.simplify(kappa.subs(rho=0).expr - linear_part) == 0

shared = {"teacher": "relu", "psi1": 2, "noise_std": "1/2"}
tangent = tk.TangentKernel(student=student, ridge=1, **shared)
equivalent = (1 + b1_squared) / (2 * linear_part)
values = {star: sp.S.Half, star2: tangent.teacher.mu2.expr, noise: sp.S.Half, psi1: 2}
root = sp.nsolve(ridge_of_m.subs(values) - equivalent, m, (0.1, 10), solver="anderson", prec=50)
for model in (tangent, tk.LinearRidge(ridge=equivalent, **shared)):
    assert abs(model.risk.evalf(50) - risk.subs(values).subs(m, root).evalf(50)) < 1e-45
tangent.risk
