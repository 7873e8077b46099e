# %% [markdown]
# # Learning a perceptron with binary weights
#
# A teacher with $N$ weights $\pm 1$ labels $\alpha N$ random points. The best possible student has
# the overlap $q$ with it (Györgyi 1990; Barbier et al. 2019).

# %%
import theorykit as tk

equations = [
    "q = E[tanh(p + sqrt(p)*g), g]",
    "p = alpha/(pi*sqrt(1 - q))*E[exp(-q*g^2/2)/Phi(sqrt(q)*g), g]",
]
domain = {"q": (0, 1), "p": (0, 10)}
learning = tk.self_consistent(equations, domain=domain)
learning

# %% [markdown]
# Message passing follows the stable branch, which ends in a fold. Past the fold it finds the
# teacher exactly.

# %%
diagram = learning.branches("alpha", (0.5, 1.6))
ax = diagram.plot()
algorithmic = diagram.folds[0]["alpha"]

# %% [markdown]
# An unlimited search finds the teacher earlier, where the entropy of the other students vanishes.

# %%
entropy = "-p*(1 + q)/2 + E[log(2*cosh(p + sqrt(p)*g)), g] + 2*alpha*E[Phi(c*g)*log(Phi(c*g)), g]"
identified = tk.self_consistent(
    [*equations, entropy], unknowns="q p alpha", where={"c": "sqrt(q/(1 - q))"}, domain=domain
)
possible = identified.solve(start={"q": 0.7, "alpha": 1.25})["alpha"]
ax.axvspan(float(possible), float(algorithmic), color="0.9")
assert (f"{possible:.4f}", f"{algorithmic:.4f}") == ("1.2447", "1.4926")
tk.table({"possible from": possible, "efficient from": algorithmic}, digits=12)
