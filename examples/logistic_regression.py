# %% [markdown]
# # Maximum likelihood is biased in high dimensions
#
# Sur and Candès (2019) fit a logistic model with $\kappa$ features for each sample, and a signal of
# variance $c$. The estimate is the truth times $\alpha$, plus noise of size $\sigma$. Their
# equations (5) hold a proximal map.

# %%
import theorykit as tk

likelihood = tk.self_consistent(
    [
        "kappa^2*sigma^2 = E[2*sigmoid(Q1)*(lambda*sigmoid(p))^2, u, v]",
        "0 = E[sigmoid(Q1)*Q1*lambda*sigmoid(p), u, v]",
        "1 - kappa = E[2*sigmoid(Q1)/(1 + lambda*sigmoid(p)*sigmoid(-p)), u, v]",
    ],
    unknowns="alpha sigma lambda",
    where={
        "Q1": "sqrt(c)*u",
        "Q2": "-alpha*Q1 + sqrt(kappa)*sigma*v",
        "p": "prox(softplus(t), t, lambda, Q2)",
    },
)
likelihood

# %% [markdown]
# The bias $\alpha$ grows with $\kappa$. The dots are real fits, which `tk.ConvexFit` runs. Its
# overlap is $\sqrt{c}\,\alpha$.

# %%
start = {"alpha": 1.1, "sigma": 3, "lambda": 0.7}
kappas = [0.04, 0.06, 0.08, 0.1, 0.125, 0.16]
ax = likelihood.sweep(c=5, kappa=kappas, start=start).plot(y="alpha")
fit = tk.ConvexFit(
    loss="logistic", strength=0, psi=10, labels="sign(sqrt(5)*z + xi)", noise="logistic"
)
fits = fit.sweep("overlap", psi=[1 / k for k in kappas[1::2]], simulate=5, size=100, rng=0)
means, errors = zip(
    *((e.mean / 5**0.5, e.stderr / 5**0.5) for e in fits["overlap_simulated"]), strict=True
)
ax.errorbar(kappas[1::2], means, errors, fmt="o")

# %%
solution = likelihood.solve(kappa=0.1, c=5, start=start)
assert [f"{x.evalf(8):.4f}" for x in solution.values()] == ["1.1678", "3.3466", "0.9605"]
tk.table(dict(solution), digits=8)
