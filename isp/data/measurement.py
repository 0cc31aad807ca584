"""A scattered field with the set-up that it was measured in."""

from dataclasses import dataclass

import numpy as np

from isp.physics.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Measurement:
    """`e_sca_mea` is complex, of shape `geometry.data_shape`, under exp(-iwt), scaled to the
    geometry's incident field, and zero at the pairs that were not measured."""

    geometry: Geometry
    e_sca_mea: np.ndarray
