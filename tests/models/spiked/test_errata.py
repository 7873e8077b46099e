import pytest

from theorykit.models.spiked.errata import ERRATA


@pytest.mark.parametrize("erratum", [e for e in ERRATA if e.evidence], ids=lambda e: e.key)
def test_the_evidence_supports_the_correction(erratum):
    evidence = erratum.evidence()
    assert evidence.supports_correction, evidence
