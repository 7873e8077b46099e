"""Where the printed formulas of Ba et al. (2023) need correcting. A scan of it was read."""

from __future__ import annotations

from theorykit.models.erratum import Erratum
from theorykit.models.spiked import evidence

_BY_INSPECTION = "Found by inspection; the scan may be at fault. No conclusion changes."

ERRATA: tuple[Erratum, ...] = (
    Erratum(
        "kernel-risk-factor",
        "Theorem 3",
        "R -> sum_{j>l} alpha_j^2",
        "R -> E sum_{j>l} alpha_j^2, with E = 1/(1 - psi g1^2/(psi g1 + t)^2), where t > 0 solves "
        "(lambda + g(1) - g0 - g1)/t + g1/(psi g1 + t) = 1",
        "The unlearned degrees act as label noise, which the d - 1 linear features off the spike "
        "overfit; their eigenvalue g1/d is of order 1/n, which the proof of Lemma 11 passes over. "
        "E tends to 1 as psi grows, and Corollary 4 and the thresholds stand. The factor is "
        "derived and simulated, not proved.",
        evidence.kernel_risk_factor,
    ),
    Erratum(
        "kernel-boundary",
        "Abstract",
        "beta >= 1 - 1/p is sufficient and necessary for the kernel",
        "at beta = 1 - 1/p the risk tends to E alpha_p^2 (t/(t + psi g_p))^2, which is not 0",
        "A gap rather than an error: Theorem 3 leaves the boundary out. The term vanishes as psi "
        "grows, so the abstract's claim holds in the sense of Definition 2. The term is derived, "
        "not proved. For p = 1, 2 g_p takes the place of g_p.",
        evidence.kernel_boundary,
    ),
    Erratum(
        "kernel-ridge-scale",
        "(2.4)",
        "the minimiser of (1/n) sum (y_i - f(x_i))^2 + lambda |f|^2 has coefficients "
        "(K + lambda I)^-1 y",
        "it has (K + n lambda I)^-1 y; (K + lambda I)^-1 y minimises the objective without 1/n",
        "The proofs use K + lambda I, and so does theorykit. The difference is large at a given "
        "lambda. The scan is unlikely to be at fault.",
        evidence.kernel_ridge_scale,
    ),
    Erratum(
        "kernel-sample-size",
        "Section 4.1, after Theorem 5",
        "kernel ridge regression needs n >> d_eff^k",
        "n >> d_eff^p",
        f"The remarks after Theorem 3 have it right. {_BY_INSPECTION}",
        None,
    ),
    Erratum(
        "kernel-expansion",
        "Lemma 6 and section 3.2",
        "P(t) = sum_{j=1..2p} g_j t^j",
        "P(t) = sum_{j=0..2p} g_j t^j/j!",
        "The lower limit recurs, so the scan is unlikely to be at fault for it; it may be for the "
        "factorial. The labels are centred, and the theorem is not affected.",
        evidence.kernel_expansion,
    ),
    Erratum(
        "kernel-eigenvalue-error",
        "Lemma 7, (A.8)",
        "the eigenvalue is g_j/(d^(j-m) d_eff^m), with a relative error o(1/d)",
        "it is g_j (1 + theta)^m/d^j to leading order, with a relative error larger than 1/d",
        "Products of Hermite polynomials diagonalise the kernel only approximately. The leading "
        "order, which is all that the proof needs, is right.",
        evidence.kernel_eigenvalue_error,
    ),
    Erratum(
        "bulk-constant",
        "Lemma 8",
        "K_lin = c1 Z Z^T/d + c2 I + (c3/d) 1 1^T, of norm O(1)",
        "K_lin = g1 Z Z^T/d + (g(1) - g0 - g1) I + (g0 + g2/(2d)) 1 1^T, of norm O(n) if g0 > 0",
        "The printed form is consistent with the printed Lemma 6, which also leaves g0 out.",
        evidence.bulk_constant,
    ),
    Erratum(
        "gram-normalisation",
        "Lemma 10",
        "Phi^T Phi = I + o(1)",
        "Phi^T Phi/n = I + o(1)",
        _BY_INSPECTION,
        None,
    ),
    Erratum(
        "gradient-factor-two",
        "Appendix B.1 and the proof of Proposition 21",
        "the gradient of E(f* - f)^2 in w_i is E[a_i (f - f*) sigma' x]/sqrt(N)",
        "it is twice that",
        "It only rescales eta. It recurs, so the scan is unlikely to be at fault.",
        evidence.gradient_factor_two,
    ),
    Erratum(
        "second-stage-bias",
        "Algorithm 1",
        "the second layer is fitted with biases b~_i, and the prediction uses b_i",
        "both use b_i",
        _BY_INSPECTION,
        None,
    ),
    Erratum(
        "gradient-signal-term",
        "(B.4)",
        "sum_j (j + 1)^2 A_(j+1) alpha_(j+1) m^j",
        "sum_j (j + 1) A_(j+1) alpha_(j+1) m^j",
        "A_j and alpha_j are orthonormal coefficients; with monic ones the printed factor would "
        "still lack j!. It recurs, so the scan is unlikely to be at fault. The scaling exponents, "
        "and Theorem 5, are not affected.",
        evidence.gradient_signal_term,
    ),
    Erratum(
        "gradient-weight-term",
        "(B.5)",
        "sum_j (j + 1)(j + 2) A_(j+2) alpha_j m^j",
        "sum_j sqrt((j + 1)(j + 2)) A_(j+2) alpha_j m^j",
        "The factor recurs, so the scan is unlikely to be at fault for it. It may be for the "
        "missing bias and for the index i in place of j. No conclusion changes.",
        evidence.gradient_weight_term,
    ),
    Erratum(
        "shifted-relu",
        "Lemma 15, j >= 2",
        "integral of relu(x + b) h_j(x) exp(-x^2/2) = (-1)^j exp(-b^2/2) h_(j-2)(b)",
        "the right side is to be divided by sqrt(j (j - 1))",
        "The printed form holds for monic polynomials. The scan is unlikely to be at fault. The "
        "lemma stands: the coefficient vanishes exactly at the zeros of h_(j-2).",
        evidence.shifted_relu,
    ),
    Erratum(
        "shifted-relu-slope",
        "Lemma 15, j = 1",
        "integral of relu(x + b) x exp(-x^2/2) = Phi(b)",
        "sqrt(2 pi) Phi(b)",
        "Only its sign is used. The scan is unlikely to be at fault.",
        evidence.shifted_relu_slope,
    ),
    Erratum(
        "signal-norm",
        "Proposition 16",
        "|(I)|^2 is of order A_k <mu, w>^(2(k-1)) (1 + theta)^k",
        "A_k^2 in place of A_k",
        _BY_INSPECTION,
        None,
    ),
    Erratum(
        "initial-output",
        "Lemma 18",
        "the initial output adds at most C sqrt(1 + theta)/d to a neuron's gradient",
        "sqrt((1 + theta)/N), up to logarithms",
        "This is what the lemma's argument gives, and it is derived here, not proved anew. The "
        "scan may be at fault.",
        evidence.initial_output,
    ),
    Erratum(
        "relu-representation",
        "Lemma 20",
        "F = c (f'(-c) + f'(c)) + f(0) - 2 f(c) and G = f'(0) - 2 f'(c)",
        "F = c (f'(c) - f'(-c)) + f(0) - f(c) - f(-c) and G = f'(0) - f'(c) - f'(-c)",
        "The three building blocks are right, and the representation exists as claimed. The scan "
        "is unlikely to be at fault.",
        evidence.relu_representation,
    ),
    Erratum(
        "relu-weight-bound",
        "Lemma 20",
        "sup |v| <~ exp(c)",
        "sup |v| >= |f''(z)|/phi(z) for all |z| <= c, which grows like exp(c^2/2)",
        "Differentiating the representation twice forces this, for any v. The paper takes "
        "c = log log d, where the weights grow faster than any power of log d but more slowly "
        "than any power of d.",
        evidence.relu_weight_bound,
    ),
    Erratum(
        "informative-biases",
        "(B.14)",
        "the informative biases have |h_(p-2)(b)| >= epsilon",
        "|h_(k-2)(b)| >= epsilon",
        "The gradient's leading term has the degree k, the information exponent. No conclusion "
        "changes.",
        evidence.informative_biases,
    ),
    Erratum(
        "ridge-window",
        "Proposition 26",
        "d^(epsilon - 1) <= lambda <= d^epsilon",
        "d^(epsilon - 1) <= lambda <= d^(-epsilon)",
        f"Its proof and Theorem 5 have it right. {_BY_INSPECTION}",
        None,
    ),
)
