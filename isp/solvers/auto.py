"""The best solver that applies."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from isp.physics.geometry import Geometry
from isp.physics.physics import Physics
from isp.solvers.base import Solution, Solver
from isp.solvers.gauss_newton import GaussNewton
from isp.solvers.hybrid import Hybrid


@dataclass(frozen=True)
class Auto:
    """The hybrid, given a checkpoint or the paper's geometry; otherwise Gauss-Newton."""

    checkpoint: str | Path | None = None
    trust: Sequence[str] = ()

    def choose(self, geometry: Geometry) -> Solver:
        paper = Geometry.paper(amplitude=geometry.amplitude)
        if self.checkpoint is None and paper.differences(geometry):
            return GaussNewton()
        return Hybrid(self.checkpoint, self.trust)

    def __call__(self, physics: Physics, e_sca_mea: Tensor, snr: float | None) -> Solution:
        physics = Physics(physics, e_sca_mea)
        return self.choose(physics.geometry)(physics, e_sca_mea, snr)
