"""Public benchmarks with their truths. `folder` is laid out as docs/measured-data.md says."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat
from scipy.ndimage import label

import isp
from isp.scenes import disk_coverage

WEI_CHEN_TEST = range(475, 500)
WEI_CHEN_SNR = 26
FOAM, ROD = (0.040, 1.45), (0.0155, 3.0)  # radius in metres, and eps_r


def wei_chen(folder: Path, scenes: Sequence[int]) -> tuple[isp.Geometry, NDArray, NDArray]:
    """Wei and Chen's geometry, with chi and the noise-free E_sca_mea of some of their scenes."""
    geometry = isp.Geometry(
        wavelength=0.75,
        size=128 / 63,
        pixels=64,
        sources=isp.ring(16, 3),
        receivers=isp.ring(32, 3),
        kernel="richmond",
        amplitude=1j * (2 * np.pi / 0.75) * 120 * np.pi,
    )
    file = loadmat(folder / "wei-chen" / "Forward_Circ1.mat")
    chi = np.zeros((len(scenes), 64, 64), np.complex64)
    for image, scene in zip(chi, scenes, strict=True):
        for _, radius, x, y, eps_r in file["Pro_Para"][0, scene]:
            image[np.hypot(geometry.axis - x, geometry.axis[:, None] - y) <= radius] = eps_r - 1
    return geometry, chi, file["E_s"].T[list(scenes)].astype(np.complex64)


def fresnel(folder: Path, name: str, **options: float) -> tuple[isp.Geometry, NDArray, NDArray]:
    """A Fresnel file's geometry, nominal chi with area-weighted edge cells, and E_sca_mea."""
    measurement = isp.read_measurement(folder / "fresnel" / f"{name}.exp", **options)  # type: ignore[arg-type]
    geometry = measurement.geometry
    foam = (FOAM[1] - 1) * disk_coverage(geometry, FOAM[0])
    if name.startswith("FoamDielExt"):
        chi = foam + (ROD[1] - 1) * disk_coverage(geometry, ROD[0], (-0.0555, 0))
    elif name == "FoamDielIntTM":
        chi = foam + (ROD[1] - FOAM[1]) * disk_coverage(geometry, ROD[0], (-0.005, 0))
    else:
        chi = 2 * disk_coverage(geometry, 0.015, (0, 0.03))
    return geometry, chi[None].astype(np.complex64), measurement.e_sca_mea[None]


def rod_of(geometry: isp.Geometry, chi: NDArray) -> tuple[int, tuple[float, float], float]:
    """Of the cells above half the largest contrast: connected parts, centre (x, y), mean eps_r."""
    inside = chi.real > chi.real.max() / 2
    rows, columns = inside.nonzero()
    centre = float(geometry.axis[columns].mean()), float(geometry.axis[rows].mean())
    return label(inside)[1], centre, float(1 + chi.real[inside].mean())


def sides_of(geometry: isp.Geometry, cells: NDArray) -> NDArray:
    """In metres, along x and y: the median width of a rectangle's rows, and of its columns."""
    counts = (cells.sum(axis) for axis in (1, 0))
    return geometry.cell_size * np.array([np.median(count[count > 0]) for count in counts])
