"""The corrector as a source of guesses, on any rig that it was trained for."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from torch import Tensor

from isp.data.checkpoints import load_network
from isp.models import Corrector, Network
from isp.physics.geometry import Geometry
from isp.physics.physics import Physics
from isp.solvers.base import Problem
from isp.solvers.measures import least_side, resized

SHIPPED_CORRECTOR = Path(__file__).parent.parent / "weights" / "corrector.safetensors"
FEWEST_CELLS = 10  # a side, on its own grid: its smallest domain in training
FEWEST_ANTENNAS = 8  # that send, and that receive: the fewest in training


@cache
def shipped_corrector() -> Network:
    return load_network(SHIPPED_CORRECTOR)


def for_any_rig(network: Network) -> bool:
    return isinstance(network.model, Corrector) and network.model.rigs > 0


def unsuited(trained: Geometry, geometry: Geometry) -> list[str]:
    """Why a corrector that met many rigs on the domain of `trained` cannot serve this one."""
    reasons = []
    if geometry.polarisation != "TM" or geometry.phaseless:
        reasons.append("it serves only TM polarisation, with phase")
    if not FEWEST_CELLS <= (cells := _cells(trained, geometry)) <= trained.pixels:
        sides = np.array([cells, FEWEST_CELLS, trained.pixels]) / trained.cells_per_wavelength
        reasons.append("the domain is {:.1f} wavelengths wide, not {:.1f} to {:.1f}".format(*sides))
    if min(geometry.data_shape[-2:]) < FEWEST_ANTENNAS:
        reasons.append(f"it needs at least {FEWEST_ANTENNAS} sources and as many receivers")
    return reasons


def require_suited(name: object, network: Network, geometry: Geometry) -> None:
    if reasons := unsuited(network.geometry, geometry):
        raise ValueError(f"{name} cannot serve this rig: {'; '.join(reasons)}")


def corrected(network: Network, scene: Problem) -> Tensor:
    """The map (N, N) after the corrector's own number of rounds."""
    chi, _ = next(islice(corrections(network, scene), network.model.rounds - 1, None))
    return chi * scene.data.any()  # no field, no scatterer


def corrections(
    network: Network, scene: Problem, start: Tensor | None = None, view: int = 0
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each round's map (N, N) and its misfit (1,), without end.

    A corrector for any rig sees the lowest frequency, on cells of the size that it knows, as only
    sizes in wavelengths of the background matter.
    """
    pixels = scene.physics.geometry.pixels
    if for_any_rig(network):
        scene = scene.lowest(1).on(_cells(network.geometry, scene.physics.geometry))
    physics = Physics(scene.physics.geometry, scene.data)
    start = None if start is None else resized(start, physics.geometry.pixels)[None]
    model = network.to(scene.data.device).model
    for guess, misfit in model.guesses(scene.data[None], physics, start, view):
        yield resized(guess[0], pixels), misfit


def _cells(trained: Geometry, geometry: Geometry) -> int:
    """A side of the geometry's domain at its lowest frequency, in cells of the trained size."""
    return round(least_side(geometry) * trained.cells_per_wavelength)
