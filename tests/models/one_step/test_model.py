import pytest

import theorykit as tk
from tests.support import assert_close, reference


@pytest.mark.parametrize("case", reference("one_step"), ids=lambda c: " ".join(c["model"].values()))
def test_reference_values_to_fifty_digits(case):
    model = tk.OneStep(**case["model"])
    for name, expected in case["values"].items():
        assert_close(getattr(model, name).evalf(50), expected, 50)
    for index, expected in enumerate(case["taus"], start=1):
        assert_close(model.taus[index].evalf(50), expected, 50)


@pytest.mark.parametrize("case", reference("peer_risks"))
def test_the_risk_of_random_features_is_that_of_a_peer_code(case):
    expected = float(case.pop("risk_before"))
    assert float(tk.OneStep(**case, eta=1).risk_before) == pytest.approx(expected, abs=1e-9)
