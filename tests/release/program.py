"""A program written against release 3ac5992, which records the types and values that it gets.

recorded.json is its output with that release: `python program.py > recorded.json`. To add a
call, run it with that release again, never with a later one.
"""

import contextlib
import dataclasses
import io
import json
import shlex
import sys
from collections.abc import Mapping

import numpy as np
import sympy

import theorykit as tk
from theorykit.cli.main import main

# Values for the names that a result still has.
POINT = [sympy.Rational(k, 17) for k in (5, 11, 3, 7, 13)]
SETTING = {"teacher": "softplus", "psi1": 4, "ridge": 0.01, "noise_std": 0.25}


def members(owner, names):
    return {name: getattr(owner, name) for name in names.split()}


def means():
    q = tk.expect("erf(a*z + b)^2")
    return [
        q,
        q.diff("a"),
        tk.expect("relu(z + b)").series("b", 0, 3),
        tk.expect("erf(a*z)^2").limit("a", "oo"),
        tk.expect("tanh(s*z)^2").to_numpy()(np.array([1.0, 2.0])),
        tk.expect("relu(u)*relu(v)", rho="rho"),
        tk.expect("abs(x*y)", variable=["x", "y"], covariance=[[2, 1], [1, 3]]),
        tk.expect(lambda z: abs(z - 1), breakpoints=[1]),
        float(tk.expect("gelu(z)")),
        tk.expect("sigmoid(z + 1)").evalf(30),
        members(tk.activation("softplus"), "name parameters expr mu0 mu1 mu2"),
        members(tk.verify(tk.expect("z^4*a"), "3*a", over={"a": (0, 1)}), "status proved"),
    ]


def series():
    h = tk.hermite("relu")
    return [
        [h[3], h.monic[2], h.physicists[2], h.coefficients(4), h.above(1).squared_norm, h.norm],
        members(tk.information_exponent("z^3 - 3*z"), "degree proved"),
        int(tk.generative_exponent("z^2")),
        tk.dual_kernel("gelu", derivative=True),
        tk.tau("erf", "erf"),
        members(tk.tau_star("tanh", "tanh"), "tau kappa"),
    ]


def matrices():
    X, S = tk.gaussian_matrix("psi", 1), tk.diagonal_matrix(1, {1: "1/4", 4: "3/4"})
    system = tk.self_consistent("m = 1/(z + 1/(1 + g*m))")
    law = tk.marchenko_pastur("1/2")
    return [
        tk.limit_trace((S @ X.T @ X @ S + "l").inv()),
        members(tk.limit_spectrum(X.T @ X, psi="1/2"), "edges atoms"),
        members(system, "unknowns parameters variable"),
        system.solve(z=1, g=2),
        system.sweep(z=[1, 2], g=1),
        system.spectrum(g=2).density(np.array([1.0, 2.0])),
        tk.self_consistent("q = E[tanh(2*sqrt(q)*g)^2, g]").solve(start={"q": 0.5})["q"],
        [law.edges, law.moment(3), law.stieltjes(5), law.spike_location(3), law.spike_overlap(3)],
        tk.semicircle().pdf(),
    ]


def one_step():
    m = tk.OneStep(student="tanh", psi2=2, eta=1, **SETTING)
    network = tk.TwoLayer(student="erf", teacher="erf", d=32, n=96, width=64, eta=1, ridge=0.1)
    return [
        members(m, "delta risk_before risk_after bias_after variance m1 m2 theta1 theta2 spike"),
        members(m, "overlap critical_eta lower_bound optimal_ridge_after training_error_after"),
        [m.taus, m.spectrum.edges, m.subs(psi1="oo").delta, m.subs(eta="eta").delta],
        m.sweep(psi1=[1, 2], ridge=[0, 1]),
        members(tk.LinearRidge(**SETTING), "risk bias variance lower_bound optimal_ridge"),
        tk.TangentKernel(student="relu", **SETTING).sweep("risk", psi1=[1, 2]),
        members(network, "d n width eta ridge noise_std steps weight_decay data"),
        network.simulate(trials=3, rng=0),
        network.predict(trials=2, rng=0),
        network.history(trials=2, rng=0).columns,
    ]


def spiked():
    m = tk.Spiked("h2 + h3", beta="3/5", psi=5)
    return [
        members(m, "beta psi spike_scale degree information_exponent learned_degrees"),
        members(m, "kernel_threshold network_threshold kernel_outcome network_outcome"),
        [m.unlearned_energy, m.kernel_risk(), m.rbf_risk(500), m.blind_biases()],
        m.simulate_kernel(8, trials=2, rng=0),
    ]


def tables_and_checks():
    table = tk.table([{"f": "a_b", "mean": tk.expect("abs(z)")}], digits=8)
    verdict = tk.check(0.5, lambda rng: rng.random(1000), rng=0)
    return [
        [table, table.to_csv(), table.to_macros(), table["mean"], len(table)],
        members(verdict, "status claim tolerance"),
        [type(getattr(verdict, name)).__name__ for name in ("estimate", "interval", "trials")],
    ]


COMMANDS = [
    "expect relu(u)*relu(v) --rho 3/10",
    "expect abs(z) --check --seed 0 --jobs 1",
    "expect exp(z^2)",
    "hermite tanh --terms 4",
    "information-exponent z^3-3*z",
    "dual-kernel gelu --rho 0.3",
    "tau --student erf --teacher erf --kappa 1",
    "tau-star --student erf --teacher erf",
    "one-step --student erf --teacher relu --psi1 4 --psi2 2 --eta 1 --ridge 1 --noise-std 0",
    "one-step --student erf --teacher erf --psi1 2,inf --psi2 2 --eta 1 --ridge 1 --noise-std 0",
    "conjugate-kernel --student relu --psi1 2 --psi2 3",
    "linear-ridge --teacher relu --psi1 2 --ridge 0.1 --noise-std 0.5 --show risk optimal_ridge",
    "tangent-kernel --student relu --teacher relu --psi1 2 --ridge 0.1 --noise-std 0.5",
    "solve m=1/(z+1/(1+m)) --set z=0.1 --diff z",
    "spiked --link h2+h3 --beta 0.6 --psi 5 --d 500",
]


def commands():
    def run(line, form):
        with (
            contextlib.redirect_stdout(io.StringIO()) as out,
            contextlib.redirect_stderr(io.StringIO()),
        ):
            return main([*shlex.split(line), "--format", form]), out.getvalue()

    def without_varying_text(pairs):
        """A formula may be printed better, and a simulation may draw differently."""
        return {key: "…" if key in ("formula", "estimate", "stderr") else x for key, x in pairs}

    found = {}
    for line in COMMANDS:
        (code, text), (_, csv) = run(line, "json"), run(line, "csv")
        document = text and json.loads(text, object_pairs_hook=without_varying_text)
        found[line] = [code, document, csv.partition("\n")[0]]
    return found


def value_of(expr):
    names = sorted(expr.free_symbols, key=str)
    return str(expr.subs(dict(zip(names, POINT, strict=False))).evalf(12))


def described(x):
    """Its type and its value, as JSON."""
    if isinstance(x, tk.Quantity):
        value = x.subs(dict(zip(x.parameters, POINT, strict=False))).evalf(10)
        found = {"Quantity": str(value), "parameters": list(x.parameters)}
        if x.is_closed_form:
            found["expr"] = value_of(x.expr)
        return found
    if isinstance(x, tk.Table):
        return {"Table": json.loads(x.to_json(digits=8)), "columns": list(x.columns)}
    if isinstance(x, tk.Estimate):
        return {"Estimate": [type(field).__name__ for field in dataclasses.astuple(x)]}
    if isinstance(x, sympy.Expr):
        return {"sympy": value_of(x.removeO())}
    if isinstance(x, np.ndarray):
        return {f"array of {x.dtype}": described(x.tolist())}
    if isinstance(x, Mapping):
        return {str(key): described(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return {"list" if isinstance(x, list) else "tuple": [described(item) for item in x]}
    return f"{type(x).__name__} {x:.9g}" if isinstance(x, float) else f"{type(x).__name__} {x}"


PARTS = (means, series, matrices, one_step, spiked, tables_and_checks, commands)

if __name__ == "__main__":
    json.dump({part.__name__: described(part()) for part in PARTS}, sys.stdout, indent=0)
