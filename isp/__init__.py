"""Two-dimensional inverse scattering.

The public names load on first use, so that a command answers `--help` without importing torch.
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
    from isp.physics.interfaces import METAL as METAL
    from isp.physics.media import Debye as Debye
    from isp.physics.noise import add_noise as add_noise
    from isp.physics.physics import Physics as Physics
    from isp.physics.series import disk_series as disk_series
    from isp.reconstruction import reconstruct as reconstruct
    from isp.result import Result as Result

__version__ = "0.2.0"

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
