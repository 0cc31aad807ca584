"""Solvers: measurements to contrast. Each is a frozen dataclass that is a `Solver`."""

from isp.solvers.auto import Auto
from isp.solvers.base import Solution, Solver
from isp.solvers.bim import BIM
from isp.solvers.contraction import CIE
from isp.solvers.contrast_source import CSI, SOM
from isp.solvers.gauss_newton import GaussNewton
from isp.solvers.hybrid import Hybrid
from isp.solvers.learned import Learned
from isp.solvers.linear import BP, Born

__all__ = [
    "BIM",
    "BP",
    "CIE",
    "CSI",
    "SOM",
    "Auto",
    "Born",
    "GaussNewton",
    "Hybrid",
    "Learned",
    "Solution",
    "Solver",
]
