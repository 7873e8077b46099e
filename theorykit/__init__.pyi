# The public names. Type checkers read this file, and so does __init__.py.
from theorykit.display.text import Latex as Latex
from theorykit.errors import ConvergenceError as ConvergenceError
from theorykit.errors import DivergenceError as DivergenceError
from theorykit.errors import InputError as InputError
from theorykit.errors import TheoryError as TheoryError
from theorykit.formulas.special import bvn_cdf as bvn_cdf
from theorykit.formulas.special import owens_t as owens_t
from theorykit.gaussian.activation import Activation as Activation
from theorykit.gaussian.activation import activation as activation
from theorykit.gaussian.expectation import expect as expect
from theorykit.gaussian.exponents import generative_exponent as generative_exponent
from theorykit.gaussian.exponents import information_exponent as information_exponent
from theorykit.gaussian.hermite import hermite as hermite
from theorykit.gaussian.kernels import dual_kernel as dual_kernel
from theorykit.gaussian.tau.curve import tau as tau
from theorykit.gaussian.tau.infimum import tau_star as tau_star
from theorykit.matrices.expressions import diagonal_matrix as diagonal_matrix
from theorykit.matrices.expressions import gaussian_matrix as gaussian_matrix
from theorykit.matrices.laws import marchenko_pastur as marchenko_pastur
from theorykit.matrices.laws import semicircle as semicircle
from theorykit.matrices.systems import self_consistent as self_consistent
from theorykit.matrices.traces import limit_spectrum as limit_spectrum
from theorykit.matrices.traces import limit_trace as limit_trace
from theorykit.models.one_step.baselines import LinearRidge as LinearRidge
from theorykit.models.one_step.baselines import TangentKernel as TangentKernel
from theorykit.models.one_step.model import OneStep as OneStep
from theorykit.models.one_step.two_layer import TwoLayer as TwoLayer
from theorykit.models.spiked.model import Spiked as Spiked
from theorykit.montecarlo.checking import check as check
from theorykit.montecarlo.estimate import Estimate as Estimate
from theorykit.montecarlo.verdict import Verdict as Verdict
from theorykit.quantity.core import Quantity as Quantity
from theorykit.quantity.verification import verify as verify
from theorykit.tables.table import Table as Table
from theorykit.tables.table import table as table

__version__: str
