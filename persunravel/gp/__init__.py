"""Gaussian processes on diagrams, in GPyTorch, which the extra `gp` installs."""

from persunravel.gp._kernel import DiagramKernel
from persunravel.gp._probit import ProbitGP

__all__ = ["DiagramKernel", "ProbitGP"]
