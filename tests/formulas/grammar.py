"""Random formulas in four notations, each with its value by Python's own arithmetic."""

import math
import random
import re
from collections.abc import Callable
from typing import NamedTuple

from scipy.optimize import brentq

SUM, PRODUCT, POWER, ATOM = range(4)
# Only the reading is tested, so on both sides a mean is a sum over these points.
POINTS = ((-0.83, 0.45), (0.61, 0.55))


class Typed(NamedTuple):
    text: str
    binding: int
    value: Callable[[dict[str, float]], float]


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def cdf(x):
    return math.erfc(-x / math.sqrt(2)) / 2


def gelu_by_tanh(x):
    return x * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


# A function, and its spellings in plain text, library code, Mathematica and LaTeX.
UNARY = [
    (math.exp, "exp(@)", "np.exp(@)", "Exp[@]", r"e^{@}|\exp\left(@\right)|\exp\{@\}"),
    (math.tanh, "tanh(@)", "torch.tanh(@)|nn.Tanh()(@)", "Tanh[@]", r"\tanh(@)|\tanh\big(@\big)"),
    (math.cos, "cos(@)", "math.cos(@)|jnp.cos(@)", "Cos[@]", r"\cos\left[@\right]"),
    (math.log, "log(@)|ln(@)", "np.log(@)", "Log[@]", r"\ln(@)|\log\left(@\right)"),
    (math.log2, "log2(@)|log(@, 2)", "np.log2(@)", "Log[2, @]", r"\log_2(@)|\log_{2}(@)"),
    (math.sqrt, "sqrt(@)|(√(@))", "np.sqrt(@)", "Sqrt[@]", r"\sqrt{@}"),
    (math.erf, "erf(@)", "scipy.special.erf(@)", "Erf[@]", r"\operatorname{erf}(@)|{\rm erf}(@)"),
    (abs, "abs(@)", "np.abs(@)", "Abs[@]", r"\mathrm{abs}(@)|(\lvert @\rvert)"),
    (math.floor, "floor(@)", "np.floor(@)", "Floor[@]", r"\lfloor @\rfloor"),
    (cdf, "Phi(@)", "stats.norm.cdf(@)|special.ndtr(@)", "", r"\Phi(@)"),
    (sigmoid, "sigmoid(@)", "special.expit(@)", "LogisticSigmoid[@]", r"\mathrm{sigmoid}(@)"),
    (lambda x: max(x, 0), "relu(@)", "F.relu(@)|torch.clamp(@, min=0)", "Ramp[@]", "((@)_+)"),
    (lambda x: float(x > 1), "indicator(@ > 1)", "np.where(@ > 1, 1, 0)", "Boole[@ > 1]",
     r"\mathbb{1}[@ > 1]|\mathbf{1}\{@ \in (1, \infty)\}"),
    (lambda x: max(x, x / 5), "leaky_relu(@, 0.2)", "tf.nn.leaky_relu(@)|nn.LeakyReLU(0.2)(@)"),
    (lambda x: min(max(x, -1), 1), "hardtanh(@)", "np.clip(@, -1, 1)|lax.clamp(-1, @, 1)",
     "Clip[@]"),
    (lambda x: math.log1p(math.exp(x)), "softplus(@)", "F.softplus(@)|np.logaddexp(0, @)"),
    (lambda x: x * cdf(x), "gelu(@)", "F.gelu(@)|jax.nn.gelu(@, approximate=False)"),
    (gelu_by_tanh, "gelu_tanh(@)", "jax.nn.gelu(@)|F.gelu(@, approximate='tanh')"),
    (lambda x: x**3 - 3 * x, "He3(@)", "", "", r"\mathrm{He}_3(@)"),
    (lambda x: math.tanh(x) ** 2, "(tanh^2(@))|(tanh(@)²)", "", "", r"(\tanh^{2}(@))"),
]  # fmt: skip
# A convex function of t, and a slope of it.
CONVEX = [
    ("t^2", lambda t: 2 * t),
    ("abs(t)", lambda t: math.copysign(1, t)),
    ("softplus(t)", sigmoid),
    ("relu(1 - t)", lambda t: -float(t < 1)),
    ("huber(t)", lambda t: min(max(t, -1), 1)),
]
NAMES = {
    "z": ("z", "z", "z", "z"),
    "a": ("a", "a", "a", "a"),
    "beta": ("β", "beta", r"\[Beta]", r"\beta "),
    "q_hat": ("q_hat", "q_hat", "", r"\hat{q}"),
    "mu_1": ("mu_1", "mu_1", "", r"\mu_{1}"),
}
NUMBERS = ["1", "2", "3", "0", "0.5", "12", "1.25"]
PLAIN, CODE, MATHEMATICA, LATEX = STYLES = range(4)


class Writer:
    """Writes formulas in one style. `parts` holds the named functions that they may call."""

    def __init__(self, draw: random.Random, style: int, parts=()):
        self.draw, self.style, self.parts = draw, style, dict(parts)

    def pick(self, *spellings):
        own = spellings[self.style] if self.style < len(spellings) else ""
        return self.draw.choice(own.split("|"))

    def within(self, typed, binding):
        if typed.binding >= binding:
            return typed.text
        return self.pick("(@)", "(@)", "(@)", r"(@)|\left(@\right)").replace("@", typed.text)

    def formula(self, depth, bound=()):
        if depth == 0 or self.draw.random() < 0.1:
            return self.leaf(bound)
        forms = [self.sum, self.product, self.call] * 3 + [self.quotient, self.power, self.cases]
        forms += [self.negative] + [self.named] * 2 * bool(self.parts)
        forms += [self.average, self.prox] * (self.style in (PLAIN, LATEX))
        return self.draw.choice(forms)(lambda *more: self.formula(depth - 1, (*bound, *more)))

    def leaf(self, bound):
        name = self.draw.choice([*NAMES, *bound, *bound, "", ""])
        if text := name if name in bound else name and self.pick(*NAMES[name]):
            return Typed(text, ATOM, lambda at: at[name])
        number = self.draw.choice(NUMBERS)
        return Typed(number, ATOM, lambda at: float(number))

    def sum(self, inner):
        x, y, sign = inner(), inner(), self.draw.choice((1, -1))
        text = f"{x.text} {'+' if sign > 0 else '-'} {self.within(y, PRODUCT)}"
        return Typed(text, SUM, lambda at: x.value(at) + sign * y.value(at))

    def negative(self, inner):
        x = inner()
        return Typed(f"-{self.within(x, PRODUCT)}", SUM, lambda at: -x.value(at))

    def product(self, inner):
        x, y, sign = inner(), inner(), self.pick("*|·| ", "*", "*| ", r" \cdot |\times |\,| ")
        left, right = self.within(x, PRODUCT), self.within(y, POWER)
        # A letter before a bracket may be a call, and E after a factor may be Euler's number.
        if sign in (" ", r"\,") and re.match(r"[(\d]|\\left", right):
            sign = "*"
        return Typed(left + sign + right, PRODUCT, lambda at: x.value(at) * y.value(at))

    def quotient(self, inner):
        x, y = inner(), inner()
        text = f"{self.within(x, PRODUCT)}/{self.within(y, POWER)}"
        if self.style == LATEX:
            text = rf"\frac{{{x.text}}}{{{y.text}}}"
        return Typed(text, PRODUCT, lambda at: x.value(at) / y.value(at))

    def power(self, inner):
        x, k = inner(), self.draw.choice([2, 3, -1, -2, 0.5])
        text = self.within(x, ATOM) + self.pick("^@|**@|^(@)", "**@", "^@", "^{@}")
        return Typed(text.replace("@", str(k)), POWER, lambda at: math.pow(x.value(at), k))

    def call(self, inner):
        function, *spellings = self.draw.choice(UNARY)
        if not (form := self.pick(*spellings)):
            return self.call(inner)
        x, binding = inner(), POWER if form.startswith("e^") else ATOM
        return Typed(form.replace("@", x.text), binding, lambda at: function(x.value(at)))

    def cases(self, inner):
        x, y, test = inner(), inner(), inner()
        form = self.pick(
            "where({2} > 0.3, {0}, {1})|Piecewise(({0}, {2} > 0.3), ({1}, True))",
            "({0} if {2} > 0.3 else {1})|np.where(0.3 >= {2}, {1}, {0})",
            "If[{2} > 0.3, {0}, {1}]|Piecewise[{{{{{0}, {2} > 0.3}}}}, {1}]",
            r"(\begin{{cases}} {0} & \text{{if }} {2} > 0.3 \\ {1} & \text{{else}} \end{{cases}})",
        )
        text = form.format(x.text, y.text, test.text)
        return Typed(text, ATOM, lambda at: (x if test.value(at) > 0.3 else y).value(at))

    def average(self, inner):
        x = inner(name := self.draw.choice("uvw"))
        form = self.pick(
            "E[@, #]|E_#[@]", "", "",
            r"\mathbb{E}_{#}\left[@\right]|\left(\int D#\, (@)\right)|(\langle @\rangle_{#})"
            r"|\mathbb{E}_{# \sim \mathcal{N}(1, 4)}[@]",
        )  # fmt: skip
        mean, spread = (1, 2) if "sim" in form else (0, 1)

        def value(at):
            points = ((mean + spread * t, share) for t, share in POINTS)
            return sum(share * (x.value(at | {name: t}) + math.sin(t)) for t, share in points)

        text = form.replace("#", name).replace("@", f"{x.text} + sin({name})")
        return Typed(text, ATOM, value)

    def prox(self, inner):
        (formula, slope), w = self.draw.choice(CONVEX), inner()

        def value(at):
            centre, step = w.value(at), at["a"] ** 2
            reach = abs(centre) + 2 * step + 2
            return brentq(lambda t: t - centre + step * slope(t), -reach, reach, xtol=1e-15)

        return Typed(f"prox({formula}, t, a^2, {w.text})", ATOM, value)

    def named(self, inner):
        name, x = self.draw.choice(list(self.parts)), inner()
        part = self.parts[name]
        return Typed(f"{name}({x.text})", ATOM, lambda at: part.value(at | {"x": x.value(at)}))


PIECES = [
    *"()[]{}|,;=<>&^_!%+-*/.'$", "oo", "-oo", "0", "1e999", "9^9^9", "sqrt(-1)", "z>0", "True",
    "None", "(1, 2)", "E", "E[", "prox", "'tanh'", "if", "t", "Dz", "dz", "\\\\", r"\frac", r"\int",
    r"\int_0^", r"\mid", r"\sim", r"\in", r"\left", r"\right", r"\over", r"\sqrt[", r"\Pr",
    r"\mathrm{Var}", r"\begin{cases}", r"\end{cases}", r"\bmod", "np.", "F(z)", "gamma", "²",
]  # fmt: skip


def mutated(draw: random.Random, text: str) -> str:
    """`text` with a few words dropped, repeated, swapped or replaced."""
    words = re.findall(r"\\?[A-Za-z_]+|[0-9.]+|\S|\s+", text)
    for _ in range(draw.choice((1, 1, 2, 3))):
        here, there = (draw.randrange(len(words)) for _ in range(2))
        values = [k for k, word in enumerate(words) if word.isalnum() and len(word) < 3]
        match draw.randrange(5):
            case 0:
                words[here] = ""
            case 1:
                words[here], words[there] = words[there], words[here]
            case 2:
                words[here:here] = words[there : there + draw.randint(1, 6)]
            case 3:
                words.insert(here, draw.choice(PIECES) + " ")
            case _:
                words[draw.choice(values or [here])] = f" {draw.choice(PIECES[24:36])} "
    return "".join(words)
