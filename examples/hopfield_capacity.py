# %% [markdown]
# # The capacity of the Hopfield network
#
# A network of $N$ neurons stores $\alpha N$ random patterns. At zero temperature, the
# replica-symmetric theory of Amit, Gutfreund and Sompolinsky (1985) reduces to one equation. A
# pattern is recalled with the overlap $m = \operatorname{erf} y$.

# %%
import theorykit as tk

hopfield = tk.self_consistent(
    "y*(sqrt(2*alpha) + 2/sqrt(pi)*exp(-y^2)) = erf(y)",
    unknowns="y",
    where={"m": "erf(y)"},
    domain={"y": ("1/10", 10)},
)
hopfield

# %% [markdown]
# Two solutions meet in a fold. Past it no pattern can be recalled, so the fold is the capacity.

# %%
diagram = hopfield.branches("alpha", (0.02, 0.2))
diagram.plot()
(capacity,) = diagram.folds
print("overlap at the capacity:", capacity["m"].evalf(6))
assert f"{capacity['alpha']:.9f}" == "0.137905566"
capacity["alpha"]
