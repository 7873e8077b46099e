import pytest

import theorykit as tk
from tests.gaussian.integration.bare import by_quadrature
from tests.support import assert_close, reference

SLOW = {"sin50_z", "tanh_nishimori"}


def cases(is_wanted):
    for case in reference("gaussian") + reference("known_traps"):
        name = case.get("id") or case["trap"]
        if is_wanted(case):
            yield pytest.param(case, id=name, marks=[pytest.mark.slow] if name in SLOW else [])


def digits_of(case):
    return 50 if "id" in case and case["rho"] is None else 30


def public(case, digits):
    return tk.expect(case["expr"], rho=case["rho"]).subs(case.get("params", {})).evalf(digits)


def bare(case, digits):
    return by_quadrature(case["expr"], digits, case.get("params"), rho=case["rho"])


@pytest.mark.parametrize("case", list(cases(lambda c: c["value"] not in ("0", "diverges"))))
def test_quadrature_alone_gives_the_reference(case):
    assert_close(bare(case, digits_of(case)), case["value"], digits_of(case))


@pytest.mark.parametrize("case", list(cases(lambda c: c["value"] != "diverges")))
def test_expect_gives_the_reference(case):
    digits = 50 if case.get("closed_form") else digits_of(case)
    assert_close(public(case, digits), case["value"], digits)


@pytest.mark.parametrize("case", list(cases(lambda c: c["value"] == "0" and c["rho"] is None)))
def test_quadrature_gives_no_digit_of_a_zero(case):
    with pytest.raises(tk.ConvergenceError, match="cannot be told from 0"):
        bare(case, 15)


@pytest.mark.parametrize("route", [public, bare])
@pytest.mark.parametrize("case", list(cases(lambda c: c["value"] == "diverges")))
def test_divergence_is_refused_with_its_reason(case, route):
    reason = "grows too fast" if "exp" in case["expr"] else "pole at"
    with pytest.raises(tk.DivergenceError, match=reason):
        route(case, 15)
