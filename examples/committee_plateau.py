# %% [markdown]
# # The plateau of a soft committee machine
#
# A student $\sum_i g(w_i \cdot x)$ with two units and $g(z) = \mathrm{erf}(z/\sqrt 2)$ learns
# from a teacher of the same form with orthonormal weights. It takes one step of size $\eta/d$ on
# each fresh sample in $d$ dimensions. Let $Q$ hold the inner products among the student's weights,
# and $R$ those with the teacher's. Saad and Solla (1995) give differential equations for $Q$ and
# $R$. The error stays on a plateau until each unit has chosen a teacher unit of its own.

# %%
import itertools

import numpy as np
from scipy.special import erf

import theorykit as tk

ETA, D, RUNS, END = 1, 1000, 4, 100
STUDENT, TEACHER = (1, 2), (3, 4)
SIGNS = {1: "-", 2: "-", 3: "+", 4: "+"}  # In the teacher's output less the student's.
START = {"Q11": 0.3, "Q12": 0, "Q22": 0.2, "R13": 0.05, "R14": 0, "R23": 0, "R24": 0.05}


def overlap(i, j):
    i, j = sorted((i, j))
    return str(int(i == j)) if i in TEACHER else f"{'R' if j in TEACHER else 'Q'}{i}{j}"


def call(name, *pairs):
    return f"{name}({', '.join(overlap(*pair) for pair in pairs)})"


def drift(i, j):
    """E[g′(x_i) x_j Δ], where x are the units' fields and Δ is the error of the output."""
    terms = (s + call("I3", (i, i), (i, j), (i, n), (j, n), (n, n)) for n, s in SIGNS.items())
    return f"({''.join(terms)})"


def squared(term):
    """A mean that is quadratic in Δ, from its term for each pair of units."""
    pairs = itertools.product(SIGNS, repeat=2)
    return (
        "("
        + "".join(("+" if SIGNS[n] == SIGNS[m] else "-") + term(*sorted((n, m))) for n, m in pairs)
        + ")"
    )


def noise(i, j):
    """E[g′(x_i) g′(x_j) Δ²]."""
    return squared(
        lambda n, m: call("I4", *itertools.combinations_with_replacement((i, j, n, m), 2))
    )


rates = {overlap(i, n): f"eta*{drift(i, n)}" for i in STUDENT for n in TEACHER}
for i, j in itertools.combinations_with_replacement(STUDENT, 2):
    rates[overlap(i, j)] = f"eta*({drift(i, j)} + {drift(j, i)}) + eta^2*{noise(i, j)}"
# The Gaussian means of two, three and four fields, from their covariances.
where = {
    "I2(a, b, c)": "2/pi*asin(b/sqrt((1 + a)*(1 + c)))",
    "I3(a, b, c, p, q)": "2/pi*(p*(1 + a) - b*c)/((1 + a)*sqrt((1 + a)*(1 + q) - c^2))",
    "S(a, b, c, p, q, u, v)": "((1 + c)*p*u + (1 + a)*q*v - b*(p*v + q*u))/((1 + a)*(1 + c) - b^2)",
    "I4(a, b, p, u, c, q, v, r, s, w)": "2/pi/sqrt((1 + a)*(1 + c) - b^2)*I2("
    "r - S(a, b, c, p, q, p, q), s - S(a, b, c, p, q, u, v), w - S(a, b, c, u, v, u, v))",
    "epsilon": squared(lambda n, m: call("I2", (n, n), (n, m), (m, m))) + "/2",
}
flow = tk.ode(rates, start=START, where=where, eta=ETA)
times = np.arange(0, END + 1, 2)
curve = flow.sweep(t=times)


# %%
def test_errors(rng):
    """Real SGD from weights with the overlaps of START. The teacher's are the first two axes."""
    w = np.zeros((RUNS, 2, D))
    for i in (0, 1):
        w[:, i, i] = aligned = START[overlap(i + 1, i + 3)]
        w[:, i, i + 2] = np.sqrt(START[overlap(i + 1, i + 1)] - aligned**2)
    for _ in times[:-1:10]:
        losses = np.zeros(RUNS)
        for step in range(20 * D):
            x = rng.standard_normal((RUNS, D, 1), dtype=np.float32)
            fields = w @ x
            error = (erf(x[:, :2] / np.sqrt(2)) - erf(fields / np.sqrt(2))).sum(
                axis=1, keepdims=True
            )
            w += ETA / D * error * np.sqrt(2 / np.pi) * np.exp(-(fields**2) / 2) * x.swapaxes(1, 2)
            losses += error.ravel() ** 2 / (2 * D) * (step >= 19 * D)  # Each sample is fresh.
        yield losses


runs = np.array(list(test_errors(np.random.default_rng(0))))
ax = curve.plot(y="epsilon")
ax.errorbar(times[10::10] - 0.5, runs.mean(axis=1), runs.std(axis=1) / np.sqrt(RUNS), fmt="o")
ax.set(yscale="log", xlabel="steps over $d$", ylabel="test error")

# %%
flow.at(0)["epsilon"]  # Jupyter shows it as mathematics.
