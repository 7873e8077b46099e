# %% [markdown]
# # Proposition 20 from its matrix definitions
#
# Ba et al. (2022) get the traces behind the gain of one gradient step from linear pencils built
# by hand. Here `tk.limit_trace` gets $m_1$, $m_2$, $\tau_1$, $\tau_2$, $\tau_6$, $\tau_8$ and
# $\tau_{11}$ from their definitions (C.13) and (C.15) alone. `tk.OneStep` uses the paper's
# formulas and no pencil, so the two are independent.
#
# Every Gaussian matrix here has entries of variance $1/d$. So `X` and `Z` are the paper's
# $\tilde X$ and $Z$ over $\sqrt d$, and each factor $N$ of the paper leaves a $\psi_2$.

# %%
import sympy as sp

import theorykit as tk

psi1, psi2, mu1, mu2, z = sp.symbols("psi1 psi2 mu1 mu2 z")
X = tk.gaussian_matrix(psi1, 1, name="X")
W = tk.gaussian_matrix(1, psi2, name="W")
Z = tk.gaussian_matrix(psi1, psi2, name="Z")

Phi = (mu1 * X @ W + mu2 * Z) / sp.sqrt(psi2)
R = (Phi.T @ Phi + z).inv()
R_bar = (Phi @ Phi.T + z).inv()
Sigma = mu1**2 * W.T @ W + mu2**2  # N times the covariance of the features.
Phi

# %% [markdown]
# The equations for $m_2$, as the pencil gives them.

# %%
m1, m2 = tk.limit_trace(R_bar), tk.limit_trace(X @ X.T @ R_bar)
m2.steps

# %% [markdown]
# They have the same solution as (C.16). At any values, the residuals of (C.16) vanish to the
# digits used.

# %%
point = {psi1: sp.Rational(7, 3), psi2: sp.Rational(3, 5), mu1: 2, mu2: sp.Rational(1, 7), z: 3}
a, b = (m.subs(point).evalf(50) for m in (m1, m2))
shared = mu1**2 * a * b * (z * a - 1)
printed = [
    (a - b) * (mu2**2 * a + mu1**2 * b) / psi1 + shared,
    psi2 / psi1 * (mu1**2 * a * b + (b - a) / psi1) + shared,
]
assert all(abs(residual.subs(point)) < 1e-48 for residual in printed)

# %% [markdown]
# The traces $T_i^0$ of (C.15). In them $\theta_1^2$ stands for $|u|^2$, and $\mu_1^* \theta_2$ for
# $\mu_1^* \langle \beta_*, u \rangle$, where $u a^\top$ is the step.

# %%
theta1, theta2, mu1_star = sp.symbols("theta1 theta2 mu1_star")
fit = R @ Phi.T @ X  # The ridge fit to each linear target.
traces = {
    "m1": m1,
    "m2": m2,
    "tau1": tk.limit_trace(R),
    "tau2": tk.limit_trace(mu1**2 * theta1**2 / psi2 * X.T @ Phi @ fit),
    "tau6": tk.limit_trace(mu1 * mu1_star * theta2 / sp.sqrt(psi2) * W @ fit),
    "tau8": tk.limit_trace(R @ Sigma @ R / mu1**2),
    "tau11": tk.limit_trace(theta1**2 / psi2 * fit.T @ Sigma @ fit),
}

# %% [markdown]
# Compare with the paper's formulas to 30 digits: at the settings of its Figure 5(a), with fewer
# samples than features, and at the interpolation threshold with almost no ridge.

# %%
settings = [
    ("tanh", "softplus", 4, 2, "1e-4"),
    ("relu", "tanh", "1/2", 3, "1/10"),
    ("erf", "erf", 2, 2, "1e-12"),
]
rows = []
for student, teacher, samples, width, ridge in settings:
    model = tk.OneStep(
        student=student,
        teacher=teacher,
        psi1=samples,
        psi2=width,
        eta=1,
        ridge=ridge,
        noise_std=0.25,
    )
    values = {
        "psi1": samples,
        "psi2": width,
        "z": sp.Rational(ridge) * sp.Rational(samples) / width,
        "mu1": tk.activation(student).mu1.evalf(50),
        "mu2": tk.activation(student).mu2.evalf(50),
        "mu1_star": tk.activation(teacher).mu1.evalf(50),
        "theta1": model.theta1.evalf(50),
        "theta2": model.theta2.evalf(50),
    }
    papers = {"m1": model.m1, "m2": model.m2} | {f"tau{i}": model.taus[i] for i in model.taus}
    for name, trace in traces.items():
        derived = trace.subs({key: values[key] for key in trace.parameters})
        assert abs(derived.evalf(35) / papers[name].evalf(35) - 1) < 1e-30, (student, name)
        rows.append({"student": student, "trace": name, "pencil": derived, "paper": papers[name]})
tk.table(rows, digits=30)
