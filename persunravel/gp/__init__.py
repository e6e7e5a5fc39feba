"""Gaussian processes on diagrams, in GPyTorch: `pip install persunravel[gp]`."""

from persunravel.gp._kernel import DiagramKernel
from persunravel.gp._probit import ProbitGP

__all__ = ["DiagramKernel", "ProbitGP"]
