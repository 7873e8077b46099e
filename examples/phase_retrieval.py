# %% [markdown]
# # Phase retrieval
#
# A Gaussian signal in $N$ dimensions is seen through the absolute values of $\alpha N$ random
# projections. The state evolution of message passing has these fixed points $q$, the overlap with
# the signal (Barbier et al. 2019).

# %%
import theorykit as tk

retrieval = tk.self_consistent(
    "q*(1 - q) = alpha*E[(x*tanh(x*w/(1 - q)) - w)^2, u, v]",
    unknowns="q",
    where={"w": "sqrt(q)*u", "x": "w + sqrt(1 - q)*v"},
    domain={"q": ("1/100", "99/100")},
)
retrieval

# %% [markdown]
# The branch leaves $q = 0$ at $\alpha = 1/2$. It ends in a fold, past which the signal is recovered
# exactly.

# %%
diagram = retrieval.branches("alpha", (0.55, 1.2), start=0.1)
diagram.plot()
threshold = diagram.folds[0]["alpha"].evalf(10)
assert f"{threshold:.5f}" == "1.12847"
threshold
