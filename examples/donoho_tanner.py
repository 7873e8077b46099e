# %% [markdown]
# # The Donoho–Tanner curve
#
# From $n = \delta N$ random measurements, minimising the $\ell_1$ norm recovers a signal with $rn$
# nonzero entries if soft thresholding at some level $t$ can keep up with it (Donoho, Maleki and
# Montanari 2009). That is so as long as this equation has a solution.

# %%
import numpy as np

import theorykit as tk

recovery = tk.self_consistent(
    "r*(1 + t^2 - 2*G) = 1 - 2*G/delta",
    unknowns="t",
    where={"G": "(1 + t^2)*Phi(-t) - t*phi(t)"},
    domain={"t": ("1/100", 5)},
)
recovery


# %% [markdown]
# The largest $r$ with a solution is a fold.


# %%
def sparsity(delta):
    return recovery.branches("r", (0.05, 1), delta=delta).folds[0]["r"]


deltas = np.arange(1, 20, 2) / 20
tk.table({"delta": deltas, "r": [sparsity(delta) for delta in deltas]}).plot()
assert f"{sparsity(0.5):.4f}" == "0.3857"
sparsity(0.5)
