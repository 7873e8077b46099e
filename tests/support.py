"""Reference values, and a comparison of digits that uses nothing of theorykit."""

import json
from decimal import Decimal, localcontext
from pathlib import Path


def reference(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text("utf-8"))


def assert_close(actual, expected, digits):
    """Within one unit of significant digit number `digits`. An expected 0 must be exact."""
    with localcontext() as context:
        context.prec = digits + 50
        got, wanted = Decimal(str(actual)), Decimal(str(expected))
        allowed = Decimal(1).scaleb(wanted.adjusted() - digits + 1) if wanted else 0
        assert abs(got - wanted) <= allowed, f"{got} differs from {wanted} within {digits} digits"
