"""`reconstruct`: from measurements to a contrast map, and whether to trust it."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from isp import checks, solvers
from isp.physics.arrays import Array, as_complex, check_finite, check_shape, like
from isp.physics.geometry import Geometry
from isp.physics.noise import noise_level
from isp.solvers.base import Solution, Solver, by_frequency, data_misfit, rms
from isp.solvers.doubts import doubts_about

METHODS: dict[str, Callable[..., Solver]] = {
    "auto": solvers.Auto,
    "bp": solvers.BP,
    "born": solvers.Born,
    "bim": solvers.BIM,
    "csi": solvers.CSI,
    "mrcsi": partial(solvers.CSI, multiplicative=True),
    "som": solvers.SOM,
    "gauss_newton": solvers.GaussNewton,
    "network": solvers.Learned,
    "hybrid": solvers.Hybrid,
}
SCENES_AT_ONCE = {"cpu": 8, "cuda": 256}


class Result:
    """What `reconstruct` returns, as NumPy arrays or tensors like the measurements.

    Attributes:
        chi: the contrast, (..., N, N).
        converged: (...), whether the solver stopped by its own criterion.
        history: for each scene, in flat order, the solver's data misfit by iteration.
        solver: the solver that ran.
    """

    def __init__(
        self,
        geometry: Geometry,
        data: Tensor,
        snr: float | None,
        solver: Solver,
        parts: list[Solution],
        shaped: Callable[[Tensor], Array],
    ) -> None:
        self.geometry, self.solver, self._unit = geometry, solver, _unit_amplitude(geometry)
        self._data, self._snr, self._parts, self._shaped = data, snr, parts, shaped
        self._chi = torch.cat([part.chi for part in parts])
        self.chi = shaped(self._chi)
        self.converged = shaped(torch.tensor(self._each("converged", True), device=data.device))
        self.history = self._each("history", [])

    @property
    def eps_r(self) -> Array:
        """The relative permittivity, (..., N, N)."""
        return self.geometry.background * (1 + self.chi)

    @property
    def judged(self) -> bool:
        """Whether the solver computed `misfit`. If not, asking for it costs a forward solve."""
        return self._parts[0].misfit is not None

    @property
    def misfit(self) -> Array:
        """||simulate(chi) - E_sca_mea|| / ||E_sca_mea||, (...), as the RMS over frequencies."""
        return self._shaped(rms(self._misfit))

    @property
    def noise(self) -> Array:
        """||noise|| / ||E_sca_mea||, (...): from `snr`, or estimated; NaN if it cannot be."""
        return self._shaped(self._noise.square().nanmean(1).sqrt())

    @cached_property
    def doubts(self) -> list[list[str]]:
        """For each scene, in flat order, the reasons not to trust it."""
        scenes = zip(self._chi, self._misfit.tolist(), self._noise.tolist(), strict=True)
        general = [doubts_about(self.geometry, *scene, self._snr is None) for scene in scenes]
        return [a + b for a, b in zip(general, self._each("doubts", []), strict=True)]

    @property
    def trusted(self) -> Array:
        """(...), true where there are no `doubts`."""
        return self._shaped(torch.tensor([not d for d in self.doubts], device=self._chi.device))

    @cached_property
    def _misfit(self) -> Tensor:
        """(B, F), lowest frequency first."""
        if self.judged:
            return torch.stack(self._each("misfit", None)).to(self._chi.device)
        return data_misfit(self._unit, self._chi, self._data)

    @cached_property
    def _noise(self) -> Tensor:
        """(B, F)."""
        levels = [noise_level(*p, self._snr) for p in by_frequency(self._unit, self._data)]
        return torch.stack(levels, dim=1)

    def _each(self, name: str, default: Any) -> list[Any]:
        """A field of `Solution` for every scene."""
        values = ((getattr(part, name), len(part.chi)) for part in self._parts)
        return list(chain(*([default] * count if v is None else v for v, count in values)))


def reconstruct(
    geometry: Geometry,
    e_sca_mea: Array,
    method: str | Solver = "auto",
    snr: float | None = None,
    **options: Any,
) -> Result:
    """Recover the contrast from scattered fields (..., S, R), or (..., F, S, R).

    Args:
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
    if isinstance(solver, solvers.Auto):
        solver = solver.choose(geometry)

    # Solvers work in single precision, with sources of unit amplitude.
    data = (data / geometry.amplitude).to(torch.complex64).reshape(-1, *geometry.data_shape)
    unit = _unit_amplitude(geometry)
    with torch.no_grad():
        chunks = data.split(SCENES_AT_ONCE.get(data.device.type, 8))
        parts = [solver(unit, chunk, snr) for chunk in chunks]
    if not all(part.chi.isfinite().all() for part in parts):
        raise ValueError(
            "the solver gave NaN or infinity: check that the fields are on the scale of the "
            "geometry's amplitude"
        )

    def shaped(values: Tensor) -> Array:
        shape = given.shape[: -len(geometry.data_shape)] + values.shape[1:]
        values = values.to(given.dtype) if values.is_complex() else values
        return like(values.reshape(shape), e_sca_mea)

    return Result(geometry, data, snr, solver, parts, shaped)


def _unit_amplitude(geometry: Geometry) -> Geometry:
    return geometry if geometry.amplitude == 1 else geometry.replace(amplitude=1)


def _solver(method: str | Solver, options: dict[str, Any]) -> Solver:
    if callable(method):
        if options:
            raise ValueError(f"give {', '.join(options)} to the solver itself")
        return method
    try:
        return METHODS[checks.choice("method", method, METHODS)](**options)
    except TypeError as error:
        raise ValueError(f"method {method}: {error}") from error
