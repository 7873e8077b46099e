"""Reading text, the catalogue of functions, and numerical forms of an expression."""

import sympy


def _repair_factor_cache() -> None:
    """SymPy 1.14 raises an error on some long square roots, when it caches a composite factor."""
    if (cache := getattr(sympy, "factor_cache", None)) is not None:
        add = cache.add
        cache.add = lambda n, factors: add(n, factors) if all(map(sympy.isprime, factors)) else None


_repair_factor_cache()
