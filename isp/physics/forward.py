"""`simulate`: from contrast to fields."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from isp import checks, devices, progress
from isp.physics import contrasts
from isp.physics.arrays import (
    Array,
    as_complex,
    check_finite,
    check_shape,
    contrast_of,
    divide,
    like,
    merge_cells,
)
from isp.physics.equation import SOLVERS, TOLERANCE, ConvergenceError, InducedCurrent, equations
from isp.physics.geometry import MAX_PIXELS, Geometry
from isp.physics.interfaces import is_metal, without_metal
from isp.physics.operators import Operators, operators

TARGET_ERROR = 0.03
SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
MAX_AUTO_PIXELS = 1024
SAFETY = 1.25  # on the error estimate, as grids near a resonance converge irregularly
TRUSTED_CELLS = 8  # cells a wavelength inside the object, below which two grids may agree by chance
# Times the tolerance: a conductor's currents are that much above its fields, and on TE's finer
# grids it saves a quarter of the time, at a cost far below the target.
LOOSER = 30
ESTIMATE = 1e-3  # a residual that is far below `TARGET_ERROR`
SCENES_AT_ONCE = 2**22  # cells of split scenes held together


@dataclass
class _Scene:
    """One scene's solution at one frequency. Its volume fields are those of the sources' basis."""

    ops: Operators  # on the split grid
    split: int
    e_sca_mea: Tensor  # (S, R)
    cells: Tensor | slice  # where J is kept: its support, or everywhere under autograd
    currents: Tensor  # (Q, cells)
    error: float = float("nan")

    def j(self) -> Tensor:
        j = torch.zeros_like(self.ops.sources.basis)
        j.flatten(1)[:, self.cells] = self.currents
        return j

    def e_sca_doi(self) -> Tensor:
        return self.ops.g_doi(self.j())

    def e_tot(self) -> Tensor:
        return self.e_sca_doi().add_(self.ops.sources.basis)


class Fields:
    """What `simulate` returns, as NumPy arrays or tensors like chi.

    Volume fields are computed when first asked for. Where cells were split, they are means over
    each cell of the given grid. With several wavelengths, every array has an axis F after the
    batch's. In TE, a volume field has an axis for its x and y parts: (..., S, 2, N, N).

    Attributes:
        e_sca_mea: (..., S, R), zero at the pairs that the geometry's mask leaves out.
        oversample: (...), how many times each cell's side was split.
        error: (...), estimated relative discretisation error of `e_sca_mea` under
            `oversample="auto"`; otherwise NaN.
    """

    def __init__(self, scenes: list[_Scene], shape: tuple[int, ...], given: Array) -> None:
        self._scenes, self._shape, self._given = scenes, shape, given
        self.e_sca_mea = self._shaped(torch.stack([scene.e_sca_mea for scene in scenes]))
        device = scenes[0].ops.device
        self.oversample = self._shaped(torch.tensor([s.split for s in scenes], device=device))
        self.error = self._shaped(torch.tensor([s.error for s in scenes], device=device))

    @cached_property
    def j(self) -> Array:
        """J = chi E_tot, (..., S, N, N)."""
        return self._volume(_Scene.j)

    @cached_property
    def e_sca_doi(self) -> Array:
        """E_sca_DOI = G_DOI J, (..., S, N, N)."""
        return self._volume(_Scene.e_sca_doi)

    @cached_property
    def e_tot(self) -> Array:
        """E_tot = E_inc + G_DOI J, (..., S, N, N)."""
        return self._volume(_Scene.e_tot)

    @devices.memory_errors("simulate fewer scenes at once")
    def _volume(self, field: Callable[[_Scene], Tensor]) -> Array:
        first = self._scenes[0]
        pixels = first.ops.geometry.pixels // first.split
        shape = (len(self._scenes), first.ops.components * len(first.ops.mask), pixels, pixels)
        size = torch.Size(shape).numel() * first.currents.itemsize
        devices.fits(f"a volume field of {len(self._scenes):,} scenes", size, first.ops.device)
        volume = first.currents.new_empty(shape)
        for index, scene in enumerate(self._scenes):
            volume[index] = scene.ops.sources.images(merge_cells(field(scene), scene.split))
        components = first.ops.components
        return self._shaped(volume if components == 1 else volume.unflatten(1, (-1, components)))

    def _shaped(self, values: Tensor) -> Array:
        return like(values.reshape(self._shape + values.shape[1:]), self._given)


@devices.memory_errors("simulate fewer scenes at once, or split the cells less")
@devices.full_precision()
@progress.shown("Simulating")
def simulate(
    geometry: Geometry,
    chi: Array = None,
    oversample: int | str = "auto",
    solver: str = "auto",
    tolerance: float | None = None,
    eps_r: Array | Callable[[float], Array] = None,
) -> Fields:
    """Solve the forward problem for contrast maps chi (..., N, N), differentiably in chi.

    The gradient does not move metal. Edges in TE give it kinks, where neighbours are equal.

    Args:
        chi: real or complex, NumPy or torch, and the same at every frequency. Double precision in
            gives complex128 out.
        oversample: how many times to split each cell's side. "auto" splits each scene until
            the estimated discretisation error of its measurements is under 3%. Unless it is 1, a
            cell whose value lies between its neighbours' holds the edge between them, in TE.
            Beside metal it always does. `isp.METAL` is the contrast of a perfect conductor.
        solver: "direct" on the support, "krylov" by FFT, or "auto" for the cheaper.
        tolerance: relative residual; by default 3e-5 in complex64 and 1e-10 in complex128.
            It is 30 times that with metal, and in TE under "auto".
        eps_r: in place of `chi`, maps of the permittivity, with NaN for the background. For an
            object that disperses, a `Debye` of maps, or any function from Hz to such maps.

    Raises:
        ValueError: for bad input, and for a solve that does not converge.
    """
    if (chi is None) == (eps_r is None):
        raise ValueError("give either chi or eps_r")
    if callable(chi):
        raise ValueError("chi is the same at every frequency: give an object's model as eps_r=")
    given = [eps_r(f) if callable(eps_r) else eps_r for f in geometry.frequencies]
    each = [_contrast(geometry, n, chi, values) for n, values in enumerate(given)]
    if len(shapes := {tuple(maps.shape) for maps in each}) > 1:
        raise ValueError(f"eps_r must have one shape at all frequencies, got {sorted(shapes)}")
    checks.choice("solver", solver, SOLVERS)
    if tolerance is not None:
        checks.positive("tolerance", tolerance)
    if oversample == "auto":
        checks.integer('pixels, under oversample="auto",', geometry.pixels, 1, MAX_AUTO_PIXELS)
    else:
        checks.integer('oversample, unless "auto",', oversample, 1, MAX_PIXELS // geometry.pixels)

    def solve(single: Geometry, maps: Tensor) -> list[_Scene]:
        maps = maps.reshape(-1, *maps.shape[-2:])
        metal = bool(is_metal(maps).any())
        loose = metal or (single.polarisation, oversample) == ("TE", "auto")
        residual = tolerance or TOLERANCE[maps.dtype] * (LOOSER if loose else 1)
        if oversample == "auto":
            return _solve_to_target(single, maps, solver, residual)
        as_given = oversample == 1 and not metal
        return _solve(single, maps, int(oversample), solver, residual, as_given)

    by_scene = zip(*map(solve, geometry.per_frequency, each), strict=True)
    scenes = [scene for frequencies in by_scene for scene in frequencies]
    shape = (*each[0].shape[:-2], *geometry.data_shape[:-2])
    return Fields(scenes, shape, given[0] if chi is None else chi)


def _contrast(geometry: Geometry, frequency: int, chi: Array, eps_r: Array) -> Tensor:
    """Checked maps of chi at one of the geometry's frequencies, from the user's chi or eps_r."""
    name = "eps_r" if chi is None else "chi"
    maps = as_complex(name, eps_r if chi is None else chi)
    check_shape(name, maps, (geometry.pixels, geometry.pixels))
    if chi is None:
        if (maps == 0).any():
            raise ValueError("eps_r holds 0: give the background's cells its eps_r, or NaN")
        # A map of eps_r refers to the middle frequency, so the background's value there is it too.
        empty = (
            maps.isnan() | (contrast_of(maps, geometry.eps_background) == 0) & geometry.dispersive
        )
        background = geometry.backgrounds[frequency]
        maps = contrast_of(torch.where(empty, background, maps), background)
    check_finite(name, maps)
    if geometry.polarisation == "TE" and (maps == -1).any():
        raise ValueError("chi holds -1, an eps_r of 0, in which TE has no unique field")
    if geometry.region is None:
        return maps
    region = torch.tensor(geometry.region, device=maps.device)
    if len(outside := (maps * ~region).nonzero()):
        where = outside[0].tolist()
        raise ValueError(f"{name} differs from the background outside the region, first at {where}")
    return maps * region


def _solve(
    geometry: Geometry,
    chi: Tensor,
    split: int,
    solver: str,
    tolerance: float,
    as_given: bool = False,
) -> list[_Scene]:
    fine = geometry if split == 1 else geometry.replace(pixels=geometry.pixels * split)
    ops = operators(fine, chi)
    scenes: list[_Scene] = []
    for chunk in chi.split(max(1, SCENES_AT_ONCE // fine.pixels**2)):
        maps = chunk if as_given else ops.confined(ops.polarisation.resolved(chunk, split))
        solved = {}
        for batch, equation in equations(ops, maps, solver, tolerance):
            currents = InducedCurrent.apply(maps[batch], equation, ops.sources.basis)
            e_sca_mea = ops.sources.mix(ops.received(currents)) * ops.mask
            each = zip(batch, contrasts.mean_of(equation.chi), currents, e_sca_mea, strict=True)
            for index, values, j, measured in each:
                cells = slice(None) if j.requires_grad else values.flatten().nonzero()[:, 0]
                solved[index] = _Scene(ops, split, measured, cells, j.flatten(1)[:, cells])
        scenes += [solved[index] for index in range(len(chunk))]
    return scenes


def _solve_to_target(
    geometry: Geometry, chi: Tensor, solver: str, tolerance: float
) -> list[_Scene]:
    """Split cells until Richardson's estimate, from error ~ 1 / split^2, meets the target."""
    index_of_refraction = (
        (1 + without_metal(chi.detach())[0]).abs().amax((1, 2)).clamp(min=1).sqrt()
    )
    cells = geometry.cells_per_wavelength / index_of_refraction
    splits = [s for s in SPLITS if s * geometry.pixels <= max(MAX_AUTO_PIXELS, 2 * geometry.pixels)]
    if cells.min() * splits[-1] < TRUSTED_CELLS:
        raise ValueError(
            f"the grid has {float(cells.min()):.2g} cells a wavelength inside the object, too few "
            "to refine: check the units of size and wavelength, and the scale of chi"
        )
    # The given grid only serves the estimate of the next one's error.
    scenes = _solve(geometry, chi.detach(), 1, solver, max(tolerance, ESTIMATE))
    pending = list(range(len(chi)))
    for split in splits[1:]:
        finer = _solve(geometry, chi[pending], split, solver, tolerance)
        for index, fine in zip(pending, finer, strict=True):
            coarse, scenes[index] = scenes[index], fine
            old, new = (scene.e_sca_mea.detach().to(torch.complex128) for scene in (coarse, fine))
            change = float(divide((new - old).norm(), new.norm()))
            fine.error = SAFETY * change / ((split / coarse.split) ** 2 - 1)
        pending = [
            index
            for index in pending
            if scenes[index].error >= TARGET_ERROR or cells[index] * split < TRUSTED_CELLS
        ]
        if not pending:
            return scenes
    raise ConvergenceError(
        f"scene {pending[0]} still has an estimated error of {scenes[pending[0]].error:.0%} with "
        f"cells split {splits[-1]} times; give oversample a number to accept such an error"
    )
