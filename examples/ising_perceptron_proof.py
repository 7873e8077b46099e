# %% [markdown]
# # The capacity of the Ising perceptron, with proof
#
# Krauth and Mézard (1989) give the capacity $\alpha$ as part of the solution of three equations.
# Here $g$ is standard normal. This notebook proves that they have a solution with
# $0.833078599 \le \alpha \le 0.833078600$, and that no other lies close to it.

# %%
import sympy

import theorykit as tk

u = "(-sqrt(q)*g/sqrt(1 - q))"
system = tk.self_consistent(
    [
        "q = E[tanh(sqrt(p)*g)^2, g]",
        f"p = alpha/(1 - q)*E[(phi({u})/Phi(-{u}))^2, g]",
        f"0 = -p*(1 - q)/2 + E[log(2*cosh(sqrt(p)*g)), g] + alpha*E[log(Phi(-{u})), g]",
    ],
    unknowns=["q", "p", "alpha"],
)
capacity = system.solve(start={"q": 0.55, "p": 2.5, "alpha": 0.8})["alpha"]
bounds = capacity.enclosure(digits=12)
assert sympy.Rational("0.833078599") <= bounds.lower <= bounds.upper <= sympy.Rational("0.8330786")
bounds

# %%
print(bounds.steps)
