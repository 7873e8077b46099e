"""The formulas as Ba et al. (2022) write them, in plain mpmath with digits to spare.

Nothing here comes from theorykit: the moments are known in closed form, the quartic in s = m2/m1
is bisected, and the derivatives in z come from differentiating (C.16).
"""

import mpmath

MP = mpmath.MPContext()
MP.dps = 400

# μ1 and μ2².
MOMENTS = {
    "relu": (MP.mpf(1) / 2, MP.mpf(1) / 4 - 1 / (2 * MP.pi)),
    "erf": (2 / MP.sqrt(3 * MP.pi), 2 / MP.pi * MP.asin(MP.mpf(2) / 3) - 4 / (3 * MP.pi)),
    "z": (MP.one, MP.zero),
    "z^2 - 3*z": (MP.mpf(-3), MP.mpf(2)),
    "z/10^5 + z^2": (MP.mpf(10) ** -5, MP.mpf(2)),
    "z + z^2/10^6": (MP.one, 2 * MP.mpf(10) ** -12),
}
SETTING = {
    "student": "erf",
    "teacher": "relu",
    "psi1": 4,
    "psi2": 2,
    "eta": 1,
    "ridge": "0.1",
    "noise_std": "0.25",
}


def resolvent(mu1, mu2_squared, psi1, r, z):
    """m1, m2 and their derivatives in z."""
    linear = mu1**2

    def A(s):
        return (1 - s) * (mu2_squared + linear * s) / (psi1 * linear * s)

    def quartic(s, a=None):
        a = A(s) if a is None else a
        return linear * psi1 * s * (1 - a) * (1 - r * a) - z * (1 - s)

    low, high, most = MP.mpf(10) ** -130, MP.one, min(1, 1 / r)
    for _ in range(300):
        s = MP.sqrt(low * high) if high > 2 * low else (low + high) / 2
        is_below = (a := A(s)) >= most or quartic(s, a) < 0
        low, high = (s, high) if is_below else (low, s)
    step = s * (1 - s) * MP.mpf(10) ** -170
    for _ in range(5):
        s -= quartic(s) * step / (quartic(s + step) - quartic(s))
    m1 = (1 - A(s)) / z
    m2 = s * m1

    by_m1, by_m2 = linear * m2 * (2 * z * m1 - 1), linear * m1 * (z * m1 - 1)
    a = by_m1 + (2 * mu2_squared * m1 + (linear - mu2_squared) * m2) / psi1
    b = by_m2 + ((linear - mu2_squared) * m1 - 2 * linear * m2) / psi1
    c, d = by_m1 + (linear * m2 - 1 / psi1) / r, by_m2 + (linear * m1 + 1 / psi1) / r
    scale = -linear * m1**2 * m2 / (a * d - b * c)
    return m1, m2, scale * (d - b), scale * (a - c)


def one_step(student, teacher, psi1, psi2, eta, ridge, noise_std):
    """Each result by its name, for finite positive psi1, psi2 and ridge."""
    (mu1, mu2_squared), (star, star2_squared) = MOMENTS[student], MOMENTS[teacher]
    psi1, psi2, eta, ridge, noise = (MP.mpf(str(x)) for x in (psi1, psi2, eta, ridge, noise_std))
    r, z = psi1 / psi2, ridge * psi1 / psi2
    m1, m2, dm1, dm2 = resolvent(mu1, mu2_squared, psi1, r, z)
    t1 = eta**2 * mu1**2 * (star**2 + (star**2 + star2_squared + noise**2) / psi1)
    t2, s = eta * mu1 * star, m2 / m1
    k = 1 - 2 * s - dm2 / m1**2
    tau = {
        1: r * m1 + (1 / r - 1) / ridge,
        2: mu1**2 * t1 * r * (1 - z * m2),
        3: mu1**2 * t1 * r,
        4: star * t2,
        5: mu1**2 * star * t2 * r,
        6: star * t2 * (1 - s),
        7: mu1**2 * star * t2 * r * (1 - z * m2),
        8: (m1 + z * dm1) / (mu1 * z * m1) ** 2,
        9: t1 * (1 - s),
        10: t1,
        11: t1 * k,
        12: star * t2 * k,
    }
    D = tau[1] * (tau[2] - tau[3]) - 1
    P = tau[1] * (tau[7] - tau[5]) * (tau[4] + tau[12] - 2 * tau[6])
    delta = P / D - (P + (tau[7] - tau[5]) ** 2 * tau[8]) / D**2
    slopes = star**2 * dm2 + (star2_squared + noise**2) * dm1
    before, variance = -slopes / m1**2 - noise**2, noise**2 * (-dm1 / m1**2 - 1)
    has_spike = t1**2 > psi2
    return {
        "risk_before": before,
        "risk_after": before - delta,
        "delta": delta,
        "bias_before": before - variance,
        "bias_after": before - variance - delta,
        "variance": variance,
        "training_error_before": -(z**2) * slopes,
        "m1": m1,
        "m2": m2,
        "theta1": MP.sqrt(t1),
        "theta2": t2,
        "spike": MP.sqrt((1 + t1) * (psi2 + t1) / t1) if has_spike else 1 + MP.sqrt(psi2),
        "overlap": t2**2 / t1 * (1 - (psi2 + t1) / (t1 * (t1 + 1))) if has_spike else MP.zero,
        **{f"tau{index}": value for index, value in tau.items()},
    }


def linear_risk(teacher, psi1, ridge, noise_std):
    """(A.2)."""
    star, star2_squared = MOMENTS[teacher]
    psi1, ridge, noise = (MP.mpf(str(x)) for x in (psi1, ridge, noise_std))
    middle = ridge + 1 / psi1 - 1
    m = (MP.sqrt(middle**2 + 4 * ridge) - middle) / (2 * ridge)
    excess = (m + 1) / (m * (2 * ridge * m + middle))
    unlearned = noise**2 + star2_squared
    return excess * star**2 / (1 + m) ** 2 + unlearned * (excess - 1) + star2_squared


def result(model, name):
    return model.taus[int(name[3:])] if name.startswith("tau") else getattr(model, name)
