"""Two-dimensional inverse scattering.

Describe a set-up with a `Geometry`. `simulate` then gives the fields that an object scatters, and
`reconstruct` recovers an object from measured fields, as a `Result`. `read_measurement` reads
those fields from a lab's files.

An object is a map of the relative permittivity eps_r, or of the contrast
chi = eps_r / eps_background - 1. Maps are indexed [y, x], with both ascending. Units are SI, and
fields follow exp(-iwt), so a positive imaginary part of eps_r is loss.

In shapes, B counts scenes, F frequencies, S sources, R receivers, and N the cells along a side of
the domain. [F,] marks an axis that is there only if the geometry lists its wavelengths.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from isp.data.measurement import Measurement as Measurement
    from isp.data.readers import read_measurement as read_measurement
    from isp.data.scene_set import SceneSet as SceneSet
    from isp.difference import Difference as Difference
    from isp.metrics import score as score
    from isp.physics.forward import Fields as Fields
    from isp.physics.forward import simulate as simulate
    from isp.physics.geometry import Geometry as Geometry
    from isp.physics.geometry import ring as ring
    from isp.physics.incident import total_field as total_field
    from isp.physics.media import Debye as Debye
    from isp.physics.noise import add_noise as add_noise
    from isp.physics.physics import Physics as Physics
    from isp.physics.series import disk_series as disk_series
    from isp.reconstruction import reconstruct as reconstruct
    from isp.result import Result as Result

__version__ = "0.2.0"

METAL: complex
"""A contrast, or an eps_r, that stands for a perfect conductor."""

# The names load on first use, so that a command answers `--help` without importing torch.
_HOMES = {
    "METAL": "physics.interfaces",
    "Debye": "physics.media",
    "Difference": "difference",
    "Fields": "physics.forward",
    "Geometry": "physics.geometry",
    "Measurement": "data.measurement",
    "Physics": "physics.physics",
    "Result": "result",
    "SceneSet": "data.scene_set",
    "add_noise": "physics.noise",
    "disk_series": "physics.series",
    "read_measurement": "data.readers",
    "reconstruct": "reconstruction",
    "ring": "physics.geometry",
    "score": "metrics",
    "simulate": "physics.forward",
    "total_field": "physics.incident",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'isp' has no attribute {name!r}")
    return getattr(import_module(f"isp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
