import pytest

from theorykit.models.one_step.errata import ERRATA


@pytest.mark.slow
@pytest.mark.parametrize("erratum", ERRATA, ids=lambda erratum: erratum.key)
def test_an_independent_route_sides_with_the_correction(erratum):
    evidence = erratum.evidence()
    assert evidence.supports_correction, evidence
    assert float(evidence.independent) == pytest.approx(float(evidence.corrected), rel=0.05)
