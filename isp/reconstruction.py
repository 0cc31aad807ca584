"""`reconstruct`: from measurements to a contrast map, and whether to trust it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from isp import checks, devices, solvers
from isp.physics.arrays import Array, as_complex, check_finite, check_shape, like
from isp.physics.geometry import Geometry
from isp.physics.physics import Physics
from isp.result import Result
from isp.solvers.base import Solver

METHODS: dict[str, Callable[..., Solver]] = {
    "auto": solvers.Auto,
    "bp": solvers.BP,
    "born": solvers.Born,
    "bim": solvers.BIM,
    "cie": solvers.CIE,
    "csi": solvers.CSI,
    "mrcsi": partial(solvers.CSI, multiplicative=True),
    "som": solvers.SOM,
    "gauss_newton": solvers.GaussNewton,
    "network": solvers.Learned,
    "hybrid": solvers.Hybrid,
}
SCENES_AT_ONCE = {"cpu": 8, "cuda": 256}


@devices.memory_errors("give fewer scenes at once, or fewer pixels")
@devices.full_precision()
def reconstruct(
    geometry: Geometry | Physics,
    e_sca_mea: Array,
    method: str | Solver = "auto",
    snr: float | None = None,
    **options: Any,
) -> Result:
    """Recover the contrast from scattered fields (..., S, R), or (..., F, S, R).

    Args:
        geometry: a geometry, or a `Physics` made from one.
        e_sca_mea: NumPy or torch; a CUDA tensor is solved on its device. Pairs that the
            geometry's mask leaves out are ignored, and may hold NaN.
        method: a name in `METHODS`, or a solver.
        snr: in dB, if known. Otherwise solvers that need the noise estimate it.
        options: arguments of the named method's class in `isp.solvers`.
    """
    snr = checks.snr("snr", snr)
    given = as_complex("e_sca_mea", e_sca_mea).detach()
    check_shape("e_sca_mea", given, geometry.data_shape)
    data = torch.where(torch.tensor(geometry.mask, device=given.device), given, 0)
    check_finite("e_sca_mea", data)
    solver = _solver(method, options)

    # Solvers work in single precision, with sources of unit amplitude.
    data = (data / geometry.amplitude).to(torch.complex64).reshape(-1, *geometry.data_shape)
    physics = _at_unit_amplitude(geometry, data)
    with torch.no_grad():
        chunks = data.split(SCENES_AT_ONCE.get(data.device.type, 8))
        parts = [(chunk, solver(physics, chunk, snr)) for chunk in chunks]
    if not all(solution.chi.isfinite().all() for _, solution in parts):
        raise ValueError(
            "the solver gave NaN or infinity: check that the fields are on the scale of the "
            "geometry's amplitude"
        )

    def shaped(values: torch.Tensor) -> Array:
        shape = given.shape[: -len(geometry.data_shape)] + values.shape[1:]
        values = values.to(given.dtype) if values.is_complex() else values
        return like(values.reshape(shape), e_sca_mea)

    own = geometry.geometry if isinstance(geometry, Physics) else geometry
    name = method if isinstance(method, str) else method_name(solver)
    return Result(own, physics, snr, solver, name, parts, shaped)


def method_name(solver: Solver) -> str:
    """Its name in `METHODS`, or else its own."""
    names = [name for name, kind in METHODS.items() if kind is type(solver)]
    return names[0] if names else getattr(solver, "__name__", type(solver).__name__)


def _at_unit_amplitude(given: Geometry | Physics, data: torch.Tensor) -> Physics:
    if given.amplitude == 1:
        return Physics(given, data)
    parts = (given.material, given.detector) if isinstance(given, Physics) else ()
    return Physics(given.replace(amplitude=1), data, *parts)


def _solver(method: str | Solver, options: dict[str, Any]) -> Solver:
    if callable(method):
        if options:
            raise ValueError(f"give {', '.join(options)} to the solver itself")
        return method
    try:
        return METHODS[checks.choice("method", method, METHODS)](**options)
    except TypeError as error:
        raise ValueError(f"method {method}: {error}") from error
