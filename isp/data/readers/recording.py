"""What a reader finds in a file, and how that becomes a Measurement."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isp import checks
from isp.data.measurement import Measurement
from isp.data.readers.calibration import calibrate
from isp.physics.geometry import SPEED_OF_LIGHT, Geometry

# Arguments of Geometry in SI units, `wavelength` always an array (F,). Any may be missing.
# Receivers that turn with the source add `slots`, their indices (S, count) among `receivers`.
Setup = dict[str, Any]


@dataclass
class Recording:
    """Fields (F, S, R) under exp(-iwt), before calibration."""

    setup: Setup
    e_sca: NDArray
    e_inc: NDArray | None = None

    def measurement(self, frequencies: Any) -> Measurement:
        geometry, chosen = build_geometry(self.setup, frequencies)
        e_sca = np.where(geometry.mask, self.e_sca[chosen], 0).astype(complex)
        if self.e_inc is not None:
            parts = zip(geometry.per_frequency, e_sca, self.e_inc[chosen], strict=True)
            e_sca = np.stack([calibrate(*part) for part in parts])
        return Measurement(geometry, e_sca.reshape(geometry.data_shape))


def build_geometry(setup: Setup, frequencies: Any) -> tuple[Geometry, NDArray]:
    """The geometry at the chosen frequencies, ascending, and their indices in the set-up."""
    if "size" not in setup:
        raise ValueError("state the side of the square to image, in metres, as in size=0.2")
    chosen = choose(setup["wavelength"], frequencies)
    values = {field.name: setup[field.name] for field in fields(Geometry) if field.name in setup}
    values.setdefault("pixels", 64)
    values["wavelength"] = setup["wavelength"][chosen].squeeze()
    values["mask"] = setup["mask"][chosen if len(chosen) > 1 else chosen[0]]
    geometry = Geometry(**values)
    across = geometry.size * abs(geometry.wavenumber) / (2 * np.pi)
    if not 0.01 <= across <= 500:
        raise ValueError(
            f"a domain of {geometry.size:g} m is {across:.2g} wavelengths across: "
            "check size, length_unit and frequency_unit"
        )
    return geometry, chosen


def choose(wavelengths: NDArray, frequencies: Any) -> NDArray:
    """Indices of `frequencies` (None for all) among `wavelengths`, ascending in frequency."""
    if len(np.unique(wavelengths)) < len(wavelengths):
        raise ValueError(f"a frequency is repeated among {_gigahertz(wavelengths)}")
    if frequencies is None:
        return np.argsort(-wavelengths)
    chosen = {match(wavelengths, value) for value in checks.listed(frequencies)}
    if not chosen:
        raise ValueError(f"frequencies is empty; there are {_gigahertz(wavelengths)}")
    return np.array(sorted(chosen, key=lambda n: -wavelengths[n]))


def match(wavelengths: NDArray, frequency: Any) -> int:
    """The index among `wavelengths` of a frequency in GHz or Hz."""
    hertz = checks.positive("frequencies", frequency) * np.array([[1], [1e9]])
    error = np.abs(wavelengths * hertz / SPEED_OF_LIGHT - 1).min(axis=0)
    if error.min() > 1e-3:  # lets c = 3e8 m/s pass
        raise ValueError(f"no frequency {frequency:g}; there are {_gigahertz(wavelengths)}")
    return int(error.argmin())


def _gigahertz(wavelengths: NDArray) -> str:
    frequencies = SPEED_OF_LIGHT / wavelengths
    return ", ".join(f"{value / 1e9:.6g}" for value in np.sort(frequencies)) + " GHz"
