"""Where the formulas of Ba et al. (2022) need correcting. A scan of its appendix was read."""

from __future__ import annotations

from theorykit.models.erratum import Erratum
from theorykit.models.one_step import evidence

ERRATA: tuple[Erratum, ...] = (
    Erratum(
        "theta1-label-noise",
        "(B.17)",
        "theta1^2 = eta^2 mu1^2 (mu1*^2 + (mu1*^2 + mu2*^2)/psi1)",
        "theta1^2 = eta^2 mu1^2 (mu1*^2 + (mu1*^2 + mu2*^2 + noise^2)/psi1)",
        "Lemma 12 builds u from the noisy labels, so their noise adds to its norm. Without label "
        "noise the two agree. With it the printed theta1 is too small, and delta too large. "
        "Theorem 21 holds as stated with the corrected theta1, and theta2 is not affected.",
        evidence.theta1_label_noise,
    ),
    Erratum(
        "tau-star-normalisation",
        "Appendix D, the examples of tau*",
        "for centred activations, tau* = 0.03 (SoftPlus), 0.09 (ReLU, SoftPlus), 3e-4 (tanh)",
        "these are the values for centred activations of unit variance, 0.0337, 0.0899 and 2.4e-4; "
        "centring alone gives 0.00915, 0.0213 and 9.45e-5",
        "For ReLU and SoftPlus the printed kappa* = 0.94 also belongs to unit variance; centring "
        "alone gives 0.855. The values for centring alone are smaller, so the paper's point, that "
        "tau* is small, stands.",
        evidence.tau_star_normalisation,
    ),
    Erratum(
        "resolvent-slope-sign",
        "The end of the proof of Theorem 21",
        "m1, m2, m1', m2' and tau1 are all positive",
        "m1' and m2' are negative",
        "The same proof has the signs right where it derives (C.22), and its last step needs only "
        "that m1' and m2' are not 0. No conclusion changes.",
        evidence.resolvent_slope_sign,
    ),
    Erratum(
        "tau6-identity",
        "(C.18)",
        "y/(1 + y) = y = 1 - m2/m1, with y = z mu1^2 psi1 m1 tau1",
        "y/(1 + y) = z mu1^2 psi1 m2 tau1 = 1 - m2/m1",
        "The middle expression needs m2 in place of m1; the scan may be at fault. The two ends of "
        "the line are equal, so no tau_i changes. The proof of Theorem 21 uses the middle one for "
        "delta >= 0, which also follows from writing delta as a sum of positive terms.",
        evidence.tau6_identity,
    ),
)
