"""The Institut Fresnel's 2-D measurements.

Belkebir and Saillard, Inverse Problems 17, 1565 (2001); Geffrin, Sabouroux and Eyraud, Inverse
Problems 21, S117 (2005). Columns: source, receiver, GHz, then Re and Im of the total and of the
incident field, under exp(+iwt). Receivers run from 60 to 300 degrees from the source.
"""

import re
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isp.data.readers import names
from isp.data.readers.contents import Contents
from isp.data.readers.recording import Recording
from isp.data.readers.table import Table
from isp.physics.geometry import SPEED_OF_LIGHT, ring


class Layout(NamedTuple):
    views: int
    receivers: int  # positions on the full circle
    source_radius: float
    receiver_radius: float
    size: float

    def angle(self, source: NDArray, receiver: NDArray) -> NDArray:
        """Degrees from source to receiver, both counted from 0."""
        return (receiver * (360 // self.receivers) - source * (360 // self.views)) % 360

    def holds(self, source: NDArray, receiver: NDArray) -> NDArray:
        listed = np.isin(source, range(self.views)) & np.isin(receiver, range(self.receivers))
        return listed & (abs(self.angle(source, receiver) - 180) <= 120)


LAYOUTS = (
    Layout(36, 72, 0.72, 0.76, 0.15),
    Layout(8, 360, 1.67, 1.67, 0.2),
    Layout(18, 360, 1.67, 1.67, 0.2),
)
# GHz: range of the incident field 60-75 degrees from the source, over that opposite it, in the
# horn's E-plane. TM files see its H-plane, which gives 0.4-0.55, 0.08-0.1 and 0.02.
E_PLANE = {2: (0.03, 0.2), 3: (0.25, 0.5), 4: (0.1, 0.3)}
TE = "holds TE polarisation ({}), and isp solves only TM: use the target's TM file"


def is_fresnel(contents: Contents) -> bool:
    """Whether a table has seven columns without names of ours. Any other needs a header."""
    assert contents.table is not None
    table = contents.table
    if any(contents.is_column(name) for name in names.ALIASES):
        return False
    if len(table.rows[0]) != 7:
        if table.header:
            return False
        raise ValueError(f"no header above line {table.lines[0]} names the columns")
    fixed = {"time_convention": "engineering", "length_unit": "m", "frequency_unit": "ghz"}
    for option, value in contents.stated.items():
        if value and str(value).lower() != fixed.get(option):
            raise ValueError(f"the Institut Fresnel's format fixes {option}: leave it out")
    return True


def read_fresnel(table: Table) -> Recording:
    stated = re.search(r"polari[sz]ation\W*(T[EM])\b", "\n".join(table.title), re.IGNORECASE)
    if stated and stated[1].upper() == "TE":
        raise ValueError(TE.format("as its header says"))
    source, receiver, gigahertz, *parts = (table.numbers(column) for column in range(7))
    source, receiver = source - 1, receiver - 1
    layout = _layout(table, source, receiver)
    if gigahertz.min() <= 0:
        raise ValueError(f"line {table.lines[gigahertz.argmin()]}: the frequency must be positive")
    frequencies, frequency = np.unique(gigahertz, return_inverse=True)
    rows = table.place(
        (len(frequencies), layout.views, layout.receivers),
        (frequency, source.astype(int), receiver.astype(int)),
        "source, receiver and frequency",
    )
    mask, angle = rows >= 0, layout.angle(*np.indices(rows.shape[1:]))
    _check_complete(table, frequencies, mask, angle)
    total, incident = (np.where(mask, (a - 1j * b)[rows], 0) for a, b in (parts[:2], parts[2:]))
    if not stated and _is_e_plane(frequencies, incident, angle):
        raise ValueError(TE.format("as the pattern of its incident field shows"))
    setup = {
        "wavelength": SPEED_OF_LIGHT / (frequencies * 1e9),
        "size": layout.size,
        "sources": ring(layout.views, layout.source_radius),
        "receivers": ring(layout.receivers, layout.receiver_radius),
        "mask": mask,
        "background": 1.0,
    }
    return Recording(setup, total - incident, incident)


def _layout(table: Table, source: NDArray, receiver: NDArray) -> Layout:
    layout = max(LAYOUTS, key=lambda layout: layout.holds(source, receiver).sum())
    if (odd := np.flatnonzero(~layout.holds(source, receiver))).size:
        raise ValueError(
            f"line {table.lines[odd[0]]}: source {source[odd[0]] + 1:g} and receiver "
            f"{receiver[odd[0]] + 1:g} are no pair of the Institut Fresnel's; "
            "any other table needs a header that names its columns"
        )
    return layout


def _check_complete(table: Table, frequencies: NDArray, mask: NDArray, angle: NDArray) -> None:
    if not mask[:, -1, angle[-1] == 300].all():
        raise ValueError(
            f"truncated: the rows end at line {table.lines[-1]}, before the last view is complete"
        )
    lacking = np.argwhere(mask.any(axis=2) & ~mask[:, angle == 180])
    if lacking.size:
        frequency, view = lacking[0]
        raise ValueError(
            f"no row for source {view + 1}, receiver {np.argmax(angle[view] == 180) + 1} at "
            f"{frequencies[frequency]:g} GHz, which calibration needs"
        )
    if missing := np.sum(~mask & (abs(angle - 180) <= 120)):
        warnings.warn(f"{missing} rows of this Fresnel file are missing: masked", stacklevel=2)


def _is_e_plane(frequencies: NDArray, incident: NDArray, angle: NDArray) -> bool:
    votes = []
    for frequency, field in zip(frequencies, np.abs(incident), strict=True):
        if frequency in E_PLANE:
            low, high = E_PLANE[frequency]
            side = field[(abs(angle - 180) >= 105) & (abs(angle - 180) <= 120)].mean()
            ahead = field[angle == 180].mean()
            votes.append(low * ahead < side < high * ahead)
    return bool(votes) and all(votes)
