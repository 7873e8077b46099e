"""Whatever a call leaves behind lies in a bounded cache, so memory levels off."""

import gc

import pytest
import sympy

import theorykit as tk
from theorykit.caching import clear_caches
from theorykit.numerics import precision

X = tk.gaussian_matrix(2, 1)
CALLS = {
    "closed form": lambda k: tk.expect(f"relu(z + {k}/9)^2"),
    "integral": lambda k: tk.expect(f"tanh(z + {k}/9)^2"),
    "function": lambda k: tk.expect(lambda z: abs(z - k), breakpoints=[k]),
    "density": lambda k: tk.distribution(density=f"exp(-{k}*t^4)", support=(0, 1)).expect("t"),
    "prox": lambda k: tk.Quantity(f"prox(softplus(t + {k}), t, 1, 1)"),
    "root": lambda k: tk.self_consistent(f"q = E[tanh({k} + q*g), g]").solve(start=0.5)["q"],
    "flow": lambda k: tk.ode({"m": f"{k} - m^2"}, start={"m": 0}).at(0.1)["m"],
    "trace": lambda k: tk.limit_trace((X.T @ X + k).inv()),
}


def objects_outside_caches():
    clear_caches()
    vars(precision._local).clear()  # The mpmath contexts, of which a thread keeps 64.
    sympy.core.cache.clear_cache()
    # A class that was made for one formula is freed only in a second pass.
    gc.collect()
    gc.collect()
    return len(gc.get_objects())


@pytest.mark.slow
@pytest.mark.parametrize("kind", CALLS)
def test_distinct_calls_leave_nothing_outside_the_caches(kind):
    def count_after(numbers):
        for k in numbers:
            CALLS[kind](k).evalf(8)
        return objects_outside_caches()

    count_after(range(1, 6))  # These import modules, and meet new types.
    before = count_after([6])
    assert count_after(range(12, 24)) - before < 12
