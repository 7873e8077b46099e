# %% [markdown]
# # Hermite expansions and exponents
#
# Throughout, $z \sim N(0, 1)$ and $m_k = E[f(z)\,\mathrm{He}_k(z)] = \sqrt{k!}\,c_k$. Each result
# is derived with SymPy alone, and only then compared with theorykit.

# %%
import sympy
from sympy import Rational, exp, factorial, oo, pi, sqrt

import theorykit as tk

z, t, b = sympy.symbols("z t b", real=True)
DEGREES = range(8)


def phi(x):
    return exp(-(x**2) / 2) / sqrt(2 * pi)


def He(k, x):
    return sympy.hermite_prob_poly(k, z).subs(z, x)


def assert_equal(left, right):
    assert sympy.simplify(left - right) == 0, (left, right)


def general_moment(function, k):
    """m_k from theorykit's general term."""
    term = tk.hermite(function).general_term.expr
    (degree,) = (name for name in term.free_symbols if name.name == "k")
    return term.subs(degree, k) * sqrt(factorial(k))


# %% [markdown]
# ## Two tools
#
# Rodrigues' formula, $\mathrm{He}_k \varphi = (-1)^k \varphi^{(k)}$, gives both. Integrating by
# parts once is Stein's lemma, $E[f\,\mathrm{He}_k] = E[f'\,\mathrm{He}_{k-1}]$. And the Taylor
# series of $\varphi(z - t)$ in $t$ gives the generating function
# $G(t) = E f(z + t) = \sum_k m_k t^k / k!$.

# %%
for k in DEGREES:
    assert_equal((He(k, z) * phi(z)).diff(z), -He(k + 1, z) * phi(z))
    assert_equal(phi(z - t).diff(t, k).subs(t, 0), He(k, z) * phi(z))

# %% [markdown]
# ## Steps and kinks
#
# By the first identity, the step at $b$ has $m_k = \varphi(b)\,\mathrm{He}_{k-1}(b)$. It is the
# derivative of $\mathrm{ReLU}(z - b)$, which therefore has $m_k = \varphi(b)\,\mathrm{He}_{k-2}(b)$
# from $k = 2$ on. Every piecewise polynomial is a sum of such terms.

# %%
for k in DEGREES[2:]:
    antiderivative = -He(k - 1, z) * phi(z)
    assert sympy.limit(antiderivative, z, oo) == 0
    assert_equal(-antiderivative.subs(z, b), general_moment("step(z - b)", k))

    antiderivative = -((z - b) * He(k - 1, z) + He(k - 2, z)) * phi(z)
    assert_equal(antiderivative.diff(z), (z - b) * He(k, z) * phi(z))
    assert_equal(-antiderivative.subs(z, b), general_moment("relu(z - b)", k))

tk.hermite("relu(z - b)").general_term

# %% [markdown]
# ## Exponentials and waves
#
# Completing the square gives $G(t) = e^{a^2/2 + at}$ for $e^{az}$, so $m_k = a^k e^{a^2/2}$. The
# sine is the imaginary part at $a = i$.

# %%
a = sympy.Symbol("a", real=True)
generating = exp(a**2 / 2 + a * t)
assert_equal(exp(a * (z + t)) * phi(z), generating * phi(z - a))

for k in DEGREES:
    moment = generating.diff(t, k).subs(t, 0)
    assert_equal(moment, general_moment("exp(a*z)", k))
    assert_equal(sympy.im(moment.subs(a, sympy.I)), general_moment("sin(z)", k))

# %% [markdown]
# ## GELU
#
# The second derivative of $z\,\Phi(z)$ is $(2 - z^2)\,\varphi(z)$, whose generating function is
# a Gaussian integral. Stein's lemma then moves the degree up by two.

# %%
gelu = z * (1 + sympy.erf(z / sqrt(2))) / 2
curvature = (2 - z**2) * phi(z)
assert_equal(gelu.diff(z, 2), curvature)

# Centred at -t/2, the product of the two densities is free of t but for a constant factor.
integrand = sympy.expand(curvature.subs(z, z + t / 2) * phi(z - t / 2))
generating = sympy.integrate(integrand, (z, -oo, oo))
assert_equal(generating, (6 - t**2) * exp(-(t**2) / 4) / (8 * sqrt(pi)))

for k in DEGREES[2:]:
    assert_equal(generating.diff(t, k - 2).subs(t, 0), general_moment("gelu", k))

tk.hermite("gelu").general_term

# %% [markdown]
# ## Exact zeros without a closed form
#
# $\mathrm{He}_k$ has the parity of $k$, so the odd coefficients see only the odd part of $f$. That
# of SoftPlus is $z/2$: it is 0 at 0 and has the slope $1/2$.
# So $c_1 = 1/2$ and $c_3 = c_5 = \dots = 0$.

# %%
softplus = sympy.log(1 + exp(z))
odd_part = (softplus - softplus.subs(z, -z)) / 2
assert odd_part.subs(z, 0) == 0
assert_equal(odd_part.diff(z), Rational(1, 2))
assert [tk.hermite("softplus")[k].expr for k in (1, 3, 101)] == [Rational(1, 2), 0, 0]

# %% [markdown]
# ## Where an information exponent jumps
#
# For $\cos z + a z^2$ the odd moments vanish by parity, and $m_2$ is linear in $a$. At its root the
# exponent is 4, since $m_4$ does not depend on $a$.

# %%
generating = exp(-Rational(1, 2)) * sympy.cos(t) + a * (t**2 + 1)
moments = [generating.diff(t, k).subs(t, 0) for k in range(5)]
(root,) = sympy.solve(moments[2], a)
assert moments[1] == moments[3] == 0 and moments[4] == exp(-Rational(1, 2))

exponent = tk.information_exponent("cos(z) + a*z^2")
assert exponent == 2 and exponent.jumps == {sympy.Eq(a, root): 4}

exponent

# %% [markdown]
# ## The generative exponent of a polynomial
#
# Take the transformation $T = 1\{|p| > y\}$ for a large $y$. It selects two tails, $z < l$ and
# $z > r$. Their first moment is $\varphi(r) - \varphi(l)$, which vanishes for all large $y$ only if
# $l = -r$; for an even degree that makes $p$ even. For an odd degree, $1\{p > y\}$ selects one
# tail, whose first moment is never 0. If $p$ is even, so is every $T(p)$ and no odd moment is left,
# but the second is $2 r \varphi(r) > 0$.

# %%
left, right = sympy.symbols("l r", real=True)


def over_tails(k):
    antiderivative = -He(k - 1, z) * phi(z)
    assert_equal(antiderivative.diff(z), He(k, z) * phi(z))
    return antiderivative.subs(z, left) - antiderivative.subs(z, right)


assert_equal(over_tails(1), phi(right) - phi(left))
assert_equal(over_tails(2).subs(left, -right), 2 * right * phi(right))
assert [tk.generative_exponent(link) for link in ("h5", "h4 + h3", "h4 + h6")] == [1, 1, 2]

# %% [markdown]
# ## A link with generative exponent 4
#
# $f = z^2 e^{-z^2}$ is even, which rules out degrees 1 and 3. It is also $2\pi u^2$ for
# $u = z\,\varphi(z)$, and $du = -\mathrm{He}_2\,\varphi\,dz$. So $E[T(f)\,\mathrm{He}_2]$ is
# $-\int T(2\pi u^2)\,du$ along a path from $u = 0$ back to $u = 0$, which is 0 for every $T$.
# And $f$ itself has $m_4 \neq 0$.

# %%
link, u = z**2 * exp(-(z**2)), z * phi(z)
assert_equal(link, 2 * pi * u**2)
assert_equal(u.diff(z), -He(2, z) * phi(z))
assert sympy.limit(u, z, oo) == sympy.limit(u, z, -oo) == 0
assert sympy.integrate(sympy.expand(link * He(4, z) * phi(z)), (z, -oo, oo)).is_nonzero
assert tk.generative_exponent(link) == 4
