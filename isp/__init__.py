"""Two-dimensional TM inverse scattering.

The public names load on first use, so that a command answers `--help` without importing torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from isp.data.measurement import Measurement as Measurement
    from isp.data.readers import read_measurement as read_measurement
    from isp.physics.forward import Fields as Fields
    from isp.physics.forward import simulate as simulate
    from isp.physics.geometry import Geometry as Geometry
    from isp.physics.geometry import ring as ring
    from isp.physics.noise import add_noise as add_noise
    from isp.physics.series import disk_series as disk_series
    from isp.solvers.reconstruct import Result as Result
    from isp.solvers.reconstruct import reconstruct as reconstruct

_HOMES = {
    "Fields": "physics.forward",
    "Geometry": "physics.geometry",
    "Measurement": "data.measurement",
    "Result": "solvers.reconstruct",
    "add_noise": "physics.noise",
    "disk_series": "physics.series",
    "read_measurement": "data.readers",
    "reconstruct": "solvers.reconstruct",
    "ring": "physics.geometry",
    "simulate": "physics.forward",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'isp' has no attribute {name!r}")
    return getattr(import_module(f"isp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
