"""Past each stated limit an InputError comes at once, in a process with little memory and time."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("resource")

PAST_A_LIMIT = [
    "tk.activation('z+' * 5001 + 'z')",
    "tk.activation('(' * 41 + 'z' + ')' * 41)",
    "tk.activation('exp(' * 2000 + 'z' + ')' * 2000)",
    "tk.activation('z^10001')",
    "tk.activation('9^9^9')",
    "tk.activation('pow(9, pow(9, 9))')",
    "tk.activation('((z^999)^999)^999')",
    "tk.activation('1e999999999')",
    "tk.activation('gamma(10^9)')",
    "tk.Quantity('a^b').subs(a=10, b=10**12).expr",
    "tk.Quantity('pi').evalf(2001)",
    "tk.Quantity('pi').evalf(10**12)",
    "tk.activation('He1001')",
    "tk.hermite('tanh').coefficients(3001)",
    "tk.hermite('relu')[10**9]",
    "model.sweep('delta', psi1=range(1, 10**4), eta=range(10**4))",
    "model.sweep('delta', psi1=range(1, 10**12))",
    "tk.self_consistent([f'm{i} = 1/(z + m{i})' for i in range(13)])",
    "tk.limit_trace(((X.T @ X) ** 200 + 1).inv()).evalf()",
    "tk.limit_trace((X.T @ X) ** 10**9)",
    "tk.TwoLayer(**network, d=10**5, n=10**7, width=10**6).simulate()",
    "model.delta.check(sizes=[10**5, 2 * 10**5, 4 * 10**5])",
    "tk.check(1, lambda rng, d: rng.standard_normal((d, d)).mean(), sizes=[8, 16, 10**6])",
    "tk.Quantity('a*b').diff('a', 101)",
    "tk.Quantity('+'.join(names[:11])).enclosure(over=dict.fromkeys(names[:11], (0, 1)))",
    "tk.table({'a': range(10**12)})",
    "tk.expect('z0', variable=[f'z{k}' for k in range(13)])",
    "tk.distribution('normal').sample(0, 10**12)",
    "tk.distribution(range(10**12))",
    "tk.distribution(dict.fromkeys(range(1001), '1/1001'))",
    "tk.hermite('tanh(z1 + z2)')[10**6, 10**6]",
    "tk.self_consistent('x = cos(x)').iterate(steps=100_001, start=1)",
    "tk.self_consistent('m = tanh(2*m + h)').solve(start=1)['m'].diff('h', 31).expr",
    "tk.ode(dict.fromkeys(names, '1'), start=dict.fromkeys(names, 0))",
    "tk.DeepKernel(activation='relu', depth=10_001)",
    "tk.diagonal_matrix(1, range(1, 10**12))",
    "tk.SpectralRidge(eigenvalues=range(1, 10**9), signal=[1], n=10)",
    "tk.SpectralRidge(eigenvalues='k^(-2)', signal=[1], n=1e51)",
    "tk.semicircle().moment(1001)",
    "tk.limit_spectrum(X.T @ X * 'a').edge(-1).diff('a', 7).subs(a=1).evalf()",
    "tk.semicircle().plot(size=10**6)",
]
PROGRAM = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
import theorykit as tk

network = dict(student="erf", teacher="erf", eta=1, ridge=0.1, noise_std=0)
model = tk.OneStep(**network, psi1=1, psi2=2)
X = tk.gaussian_matrix(rows=2, cols=1)
names = [f"y{k}" for k in range(61)]
"""
ATTEMPT = """
try:
    {}
except tk.InputError as error:
    print(str(error).splitlines()[0], flush=True)
else:
    print("accepted", flush=True)
"""


def under_a_cap(program):
    # Each BLAS thread reserves address space.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-X", "utf8", "-c", PROGRAM + program]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)


@pytest.fixture(scope="module")
def outcome():
    return under_a_cap("".join(map(ATTEMPT.format, PAST_A_LIMIT)))


@pytest.mark.parametrize("code", PAST_A_LIMIT)
def test_refused_under_a_cap(code, outcome):
    messages = dict(zip(PAST_A_LIMIT, outcome.stdout.splitlines(), strict=False))
    assert code in messages, outcome.stderr
    assert "limit" in messages[code] or "memory" in messages[code]


ONCE_ENDLESS = [
    "tk.expect('abs(z)^p').subs(p=10**7).evalf()",
    "tk.expect('(z + 1)^p').subs(p=10**6).evalf()",
    "tk.expect('gelu(a*z + b)^2').diff('a', 10).subs(a=1, b=1).evalf()",
    "tk.expect('gelu(a*z + b)^2').diff('a', 40).expr",
    "tk.Quantity('floor(exp(10^7))').evalf()",
    "tk.Quantity('sin(exp(a))').subs(a=10**7).evalf()",
    "int(tk.Quantity('exp(10^7)'))",
    "tk.verify('abs((a + 1)^9000 - 2)', 'abs(2 - (1 + a)^9000)', over={'a': (0, 1)})",
]


@pytest.mark.slow
@pytest.mark.parametrize("code", ONCE_ENDLESS)
def test_a_huge_job_ends_with_a_value_or_a_reason(code):
    ended = under_a_cap(ATTEMPT.format(code).replace("InputError", "TheoryError"))
    assert ended.returncode == 0, ended.stderr


# These sizes show only as the work goes on. Each call has the words that name its limit.
MET_ON_THE_WAY = {
    "tk.expect('abs(sin(2000*z))').evalf()": "4,000",
    "tk.expect('tanh(cos(10^6*z))^2').evalf()": "8,192",
    "tk.expect('tanh(cos(10^5*u*v))^2', variable='u v').evalf(20)": "6,000",
    "tk.Quantity('sum(1/k^2 + exp(-(k - 10^7)^2), k, 1, oo)').evalf(5)": "limit of 100,000",
    "tk.Quantity('sum(E[tanh(z + k)], k, 1, 3000)').evalf(5)": "limit of 2,000",
    "tk.expect('sum(tanh(z/k)^2, k, 1, 2000)').evalf(5)": "1,000 terms",
    "tk.hermite('(z1*z2*z3)^200')": "50,000 terms",
    "tk.Quantity('sin(l)').argmin('l', within=(0, 2000)).evalf()": "limit of 200",
    "tk.self_consistent('x = x + sin(x)').fixed_points()": "20,000 points",
    "tk.self_consistent('sin(x) = a', unknowns='x', domain={'x': (0, 400)})"
    ".branches('a', (-0.5, 0.5))": "branches is past the limit of 100",
    "tk.self_consistent('x = sin(a)').branches('a', (0, 600))": "2,000 steps",
    "tk.ode({'x': 'v', 'v': '-x'}, start={'x': 0, 'v': 1}).at(10**9)['x'].evalf()": "2,000 steps",
    "tk.ode({'y': '1'}, start=0).hitting_time('y = -1').evalf()": "1e+100",
}


@pytest.mark.slow
@pytest.mark.parametrize("code", MET_ON_THE_WAY)
def test_work_stops_at_its_limit_under_a_cap(code):
    ended = under_a_cap(ATTEMPT.format(code).replace("InputError", "TheoryError"))
    assert MET_ON_THE_WAY[code] in ended.stdout, ended.stderr
