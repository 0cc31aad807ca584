"""`reconstruct`: from measurements to a contrast map, and whether to trust it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from isp import checks, devices, progress, solvers
from isp.difference import Difference
from isp.physics.arrays import Array, as_complex, check_finite, check_shape, like
from isp.physics.geometry import Geometry
from isp.physics.knowledge import Knowledge
from isp.physics.physics import Physics
from isp.result import Result
from isp.solvers.base import Solution, Solver
from isp.solvers.change import about, solve_change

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
@progress.shown("Imaging")
def reconstruct(
    geometry: Geometry | Physics,
    e_sca_mea: Array,
    method: str | Solver = "auto",
    snr: float | None = None,
    *,
    start: Array = None,
    known: Array = None,
    bounds: Sequence[complex] | None = None,
    reference: Array = None,
    phaseless: bool = False,
    **options: Any,
) -> Result:
    """Recover the contrast from scattered fields (..., S, R), or (..., F, S, R).

    Args:
        geometry: a geometry, or a `Physics` made from one.
        e_sca_mea: NumPy or torch; a CUDA tensor is solved on its device. Pairs that the
            geometry's mask leaves out are ignored, and may hold NaN.
        method: a name in `METHODS`, or a solver.
        snr: in dB, if known. Otherwise solvers that need the noise estimate it.
        start: a guess of eps_r (N, N), from which `auto` and `gauss_newton` also start.
        known: eps_r (N, N) in the cells where it is known, and NaN in the others.
        bounds: the lowest and the highest eps_r. Complex ones bound the loss too.
        reference: an earlier scan of the same object. The result is then a `Difference`: `method`
            images the reference, and Gauss-Newton the change from it.
        phaseless: the data are |E_tot| at the receivers, as they are if the geometry says so.
        options: arguments of the named method's class in `isp.solvers`.
    """
    snr = checks.snr("snr", snr)
    if checks.flag("phaseless", phaseless) and not geometry.phaseless:
        theirs = Physics(geometry)
        changed = geometry.replace(phaseless=True)
        geometry = Physics(changed, material=theirs.material, knowledge=theirs.knowledge)
    given, data = _measured("e_sca_mea", e_sca_mea, geometry)
    solver = _solver(method, options)
    name = method if isinstance(method, str) else method_name(solver)
    if start is not None and not getattr(solver, "takes_start", False):
        raise ValueError(f"method {name} takes no start: use auto or gauss_newton")
    physics = Physics(geometry, data)
    own = physics.geometry
    if any(values is not None for values in (known, start, bounds)):
        physics = Physics(physics, knowledge=Knowledge.of(own, known, start, bounds))

    result: Callable[..., Result] = Result
    solve = solver
    if reference is not None:
        earlier = _measured("reference", reference, geometry)[1].to(data.device)
        if len(earlier) > 1:
            raise ValueError(f"reference must be one scan, of shape {own.data_shape}")
        before = reconstruct(physics, reference, solver, snr)
        physics, data = about(before._scenes[0].physics, before._chi[0].to(data)), data - earlier
        # The noise of a difference is another share of it, and is estimated.
        result, solve, snr = partial(Difference, before), solve_change, None
        data = data * physics.ops.mask
    elif own.amplitude != 1:
        physics = physics.changed(data, amplitude=1)
    with torch.no_grad():
        # A solver that takes scenes one by one needs no limit, and spreads them over the cores.
        alone = getattr(solve, "scene_by_scene", False)
        chunks = data.split(len(data) if alone else SCENES_AT_ONCE.get(data.device.type, 8))
        parts = [(chunk, _obeying(physics, solve(physics, chunk, snr))) for chunk in chunks]
    if not all(solution.chi.isfinite().all() for _, solution in parts):
        raise ValueError(
            "the solver gave NaN or infinity: check that the fields are on the scale of the "
            "geometry's amplitude"
        )

    def shaped(values: Tensor) -> Array:
        shape = given.shape[: -len(geometry.data_shape)] + values.shape[1:]
        values = values.to(given.dtype) if values.is_complex() else values
        return like(values.reshape(shape), e_sca_mea)

    return result(own, physics, snr, solver, name, parts, shaped)


def method_name(solver: Solver) -> str:
    """Its name in `METHODS`, or else its own."""
    names = [name for name, kind in METHODS.items() if kind is type(solver)]
    return names[0] if names else getattr(solver, "__name__", type(solver).__name__)


def _measured(name: str, values: Array, geometry: Geometry | Physics) -> tuple[Tensor, Tensor]:
    """As given; and as solvers take them, (B, [F,] S, R) in single precision at unit amplitude."""
    given = as_complex(name, values).detach()
    check_shape(name, given, geometry.data_shape)
    data = torch.where(torch.tensor(geometry.mask, device=given.device), given, 0)
    check_finite(name, data)
    if geometry.phaseless:
        if data.imag.any() or (data.real < 0).any():
            raise ValueError(f"without phase, {name} must be |E_tot|: real, and not in dB")
        data = Physics(geometry).data(data) / abs(geometry.amplitude)
    else:
        data = data / geometry.amplitude
    return given, data.to(torch.complex64).reshape(-1, *geometry.data_shape)


def _obeying(physics: Physics, solution: Solution) -> Solution:
    """With the region, the known cells and the bounds imposed, if the solver did not heed them."""
    chi = solution.chi.to(torch.complex64)
    if not physics.knowledge.only_passive:
        chi = physics.project(chi)
    elif physics.geometry.region is not None:
        chi = Physics(physics, chi).ops.each[0].confined(chi)
    else:
        return solution
    heeded = torch.allclose(chi, solution.chi.to(chi), atol=1e-4)
    return replace(solution, chi=chi, misfit=solution.misfit if heeded else None)


def _solver(method: str | Solver, options: dict[str, Any]) -> Solver:
    if callable(method):
        if options:
            raise ValueError(f"give {', '.join(options)} to the solver itself")
        return method
    try:
        return METHODS[checks.choice("method", method, METHODS)](**options)
    except TypeError as error:
        raise ValueError(f"method {method}: {error}") from error
