"""The part of `Spiked` on kernel ridge regression at a given dimension d."""

from __future__ import annotations

import functools

from theorykit.models.spiked.kernel_limit import KernelFit
from theorykit.models.spiked.kernels import Kernel
from theorykit.models.spiked.rbf import RbfRisk
from theorykit.models.spiked.setting import SpikedSetting, simulated_dimension
from theorykit.montecarlo.estimate import Estimate, estimate_of
from theorykit.montecarlo.running import run_trials
from theorykit.quantity.core import Quantity

# The limit of the RBF kernel with γ = 1/(2d), and the ridge of the paper's figures.
KERNEL, RIDGE = "exp(t - 1)", 0.01


class KernelsAtFiniteSize:
    _setting: SpikedSetting

    def rbf_risk(
        self, d: object, *, ridge: object = RIDGE, gamma: object = None, method: str = "spectral"
    ) -> Quantity:
        """An approximation of the risk with the kernel exp(−γ|x − x′|²), at dimension d and n = ψd.

        It starts from the kernel's exact spectrum, and its cost does not grow with d. The digits
        are those of the approximation, and a check allows for its own error.

        Parameters
        ----------
        d : int or str
            The dimension, or a name.
        ridge : number or str
            λ, which is added to the Gram matrix.
        gamma : number or str, optional
            γ, which may be a formula in d. The default is 1/(2d).
        method : {"spectral", "conditional"}
            "spectral" treats all eigenfunctions as Gaussian. It gives any number of digits, and
            runs up to about 24% below the true risk where that is small. "conditional" does so only
            given the spike coordinate. It is mostly within 5%, and gives up to 6 digits.

        Examples
        --------
        >>> s = tk.Spiked(link="h2", beta="1/2", psi=5)
        >>> s.rbf_risk(d=500, ridge=0.01).evalf(4), s.rbf_risk(d=1e12, ridge=0.01).evalf(4)
        (0.04300, 0.02706)
        >>> s.rbf_risk(d=500, ridge=0.01, method="conditional").evalf(4)
        0.04914
        """
        return Quantity(RbfRisk(self._setting, d, ridge, gamma, method))

    def simulate_kernel(
        self,
        d: int,
        *,
        kernel: object = KERNEL,
        ridge: object = RIDGE,
        noise_std: object = 0,
        trials: int = 20,
        rng: object = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Estimate:
        """The risk with the kernel g(⟨x, x′⟩/d) at dimension d, over random training sets.

        `rng`, `n_jobs` and `progress` are as in `tk.check`.

        Examples
        --------
        >>> s = tk.Spiked(link="h2", beta=0.1, psi=2)
        >>> 1.5 < s.simulate_kernel(d=50, kernel="1 + t", rng=0).mean < 2.5
        True
        """
        risk = KernelFit(self._setting, Kernel.read(kernel), ridge, noise_std)
        size = simulated_dimension(d, risk)
        return run_trials(
            functools.partial(risk.trial, d=size),
            trials,
            rng=rng,
            n_jobs=n_jobs,
            progress=progress,
            memory=risk.memory(size),
            summarize=estimate_of,
        )

    def simulate_rbf(
        self,
        d: int,
        *,
        ridge: object = RIDGE,
        gamma: object = None,
        trials: int = 20,
        rng: object = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Estimate:
        """The risk that `rbf_risk` approximates, over random training sets.

        Each set's risk is an integral, with no test sample. `rng`, `n_jobs` and `progress` are as
        in `tk.check`.

        Examples
        --------
        >>> tk.Spiked(link="h2", beta=0.8, psi=5).simulate_rbf(d=32, rng=0).mean < 0.2
        True
        """
        risk = RbfRisk(self._setting, d, ridge, gamma)
        simulated_dimension(d, risk)
        return run_trials(
            risk.trial,
            trials,
            rng=rng,
            n_jobs=n_jobs,
            progress=progress,
            memory=risk.memory(),
            summarize=estimate_of,
        )
