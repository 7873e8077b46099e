# %% [markdown]
# # The capacity of the Ising perceptron
#
# A perceptron with $N$ weights $\pm 1$ must classify $\alpha N$ random points. Krauth and Mézard
# (1989) give the overlap $q$ of two solutions, its conjugate $p$, and the entropy of the solutions.

# %%
import numpy as np

import theorykit as tk

equations = ["q = E[tanh(sqrt(p)*g)^2, g]", "p = alpha/(1 - q)*E[(phi(u)/H(u))^2, g]"]
entropy = "-p*(1 - q)/2 + E[log(2*cosh(sqrt(p)*g)), g] + alpha*E[log(H(u)), g]"
options = {
    "where": {"u": "-sqrt(q/(1 - q))*g", "H(x)": "Phi(-x)"},
    "domain": {"q": (0, 1), "p": (0, "oo")},
}
perceptron = tk.self_consistent(equations, potential=entropy, **options)
perceptron

# %% [markdown]
# The entropy falls from $\log 2$ as points are added.

# %%
solution = perceptron.solve(start={"q": 0.3})
ax = solution.potential.sweep(alpha=np.linspace(0.02, 1, 50)).plot()
ax.axhline(0, color="gray", linewidth=0.5)
ax.set_ylabel("entropy")

# %% [markdown]
# No solution is left where it reaches 0. With that as a third equation, $\alpha$ is an unknown too.

# %%
at_capacity = tk.self_consistent([*equations, entropy], unknowns="q p alpha", **options)
capacity = at_capacity.solve(start={"q": 0.5, "alpha": 0.8})["alpha"]
assert str(capacity.evalf(30)).startswith("0.833078599")
capacity
