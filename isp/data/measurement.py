"""From a rig's scans to the field that a solver takes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from isp.data import sweep
from isp.data.calibration import GAINS, Calibration, calibrate
from isp.physics.geometry import Geometry
from isp.physics.incident import direct_field
from isp.physics.series import disk_series


@dataclass(frozen=True, eq=False)
class Measurement:
    """What `read_measurement` returns: a geometry, and calibrated fields for `reconstruct`.

    The fields have the shape `geometry.data_shape`, follow exp(-iwt), are on the scale of the
    geometry's incident field, and are zero at the pairs that were not measured.

    Attributes:
        e_sca_mea: the scattered field; or, if the geometry is `phaseless`, |E_tot|.
        reference: the same of an earlier scan, if one was given.
        calibration: the rig's factors and how well they fit, if a known scan was given.
        notes: what was done to the file's values, in sentences.
    """

    geometry: Geometry
    e_sca_mea: NDArray
    reference: NDArray | None = None
    calibration: Calibration | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Scans:
    """What a rig recorded.

    Attributes:
        fields: each (F, S, R), by name: "object" and perhaps "empty", "cylinder" and "reference".
        total: whether they are total fields. The empty scan's always is.
        cylinder: the radius and eps_r of that centred, known object.
    """

    geometry: Geometry
    fields: dict[str, NDArray]
    total: bool
    cylinder: tuple[float, Any] | None = None

    def at(self, frequencies: NDArray) -> Self:
        fields = {name: field[frequencies] for name, field in self.fields.items()}
        return replace(self, geometry=self.geometry.at(frequencies.tolist()), fields=fields)

    def measurement(self, thinned: bool) -> Measurement:
        """Calibrated; if `thinned`, a long sweep is cut down to the frequencies that help."""
        scans, count, notes = self, len(self.geometry.wavelengths), []
        if thinned and count > sweep.LONGEST_KEPT:
            scans = self.at(sweep.candidates(self.geometry))
            trial = scans.calibration()
            misfit = trial.misfit if trial else np.zeros(len(scans.geometry.wavelengths))
            scans = scans.at(sweep.helpful(scans.geometry, misfit))
            notes.append(sweep.report(count, scans.geometry, misfit))
        geometry, calibration = scans.geometry, scans.calibration()
        # A raw scan's self terms are reflections, which nobody expects to be used.
        if not self.total and (scans.fields["object"] * geometry.self_terms * ~geometry.mask).any():
            notes.append("Self terms are left out; self_terms=true keeps them.")
        if calibration:
            notes.append(calibration.report(self.cylinder is not None))
            heard = calibration.factors.reshape(geometry.data_shape) != 0
            geometry = geometry.replace(mask=geometry.mask & heard)
        field, reference = (
            scans.calibrated(name, calibration).reshape(geometry.data_shape) * geometry.mask
            if name in scans.fields
            else None
            for name in ("object", "reference")
        )
        assert field is not None
        return Measurement(geometry, field, reference, calibration, tuple(notes))

    def calibration(self) -> Calibration | None:
        """From the cylinder if there is one, as its field is the more like an object's."""
        geometry, fields = self.geometry, self.fields
        if self.cylinder is None and "empty" not in fields:
            return None
        name, modelled = "empty", direct_field(geometry)
        if self.cylinder:
            name, known = "cylinder", disk_series(geometry, *self.cylinder).reshape(modelled.shape)
            if not (self._keeps_direct or geometry.phaseless):
                return calibrate(geometry, self._less_empty(name), known, scattered=True)
            modelled = modelled + known
        return calibrate(geometry, fields[name], abs(modelled) if geometry.phaseless else modelled)

    def calibrated(self, name: str, calibration: Calibration | None) -> NDArray:
        factors = np.where(calibration.factors == 0, 1, calibration.factors) if calibration else 1
        if self.geometry.phaseless:
            if calibration and calibration.model != GAINS and "empty" in self.fields:
                # The model's direct field has no pattern, so it takes the recorded one's place.
                direct = abs(np.nan_to_num(direct_field(self.geometry)))
                return (self._less_empty(name) / abs(factors) + direct).clip(0)
            return self.fields[name] / abs(factors)
        field = self._less_empty(name).astype(complex) / factors
        return field - np.nan_to_num(direct_field(self.geometry)) if self._keeps_direct else field

    @property
    def _keeps_direct(self) -> bool:
        """Whether there is a direct field that only the model can take away."""
        return self.total and "empty" not in self.fields

    def _less_empty(self, name: str) -> NDArray:
        return self.fields[name] - (self.fields.get("empty", 0) if self.total else 0)
