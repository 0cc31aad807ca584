"""The Institut Fresnel's 2-D measurements.

Belkebir and Saillard, Inverse Problems 17, 1565 (2001); Geffrin, Sabouroux and Eyraud, Inverse
Problems 21, S117 (2005). Columns: source, receiver, GHz, then Re and Im of the total and of the
incident field, under exp(+iwt). Receivers run from 60 to 300 degrees from the source.
"""

import warnings

import numpy as np

from isp import checks
from isp.data.readers import names
from isp.data.readers.contents import Contents
from isp.data.readers.longform import place
from isp.data.readers.stated import Recording, Setup, fixed_setup, merge
from isp.data.readers.table import Table
from isp.physics.geometry import SPEED_OF_LIGHT, ring

# (sources, receivers on the full circle): their radii and the default size, in metres.
LAYOUTS = {(36, 72): (0.72, 0.76, 0.15), (8, 360): (1.67, 1.67, 0.2), (18, 360): (1.67, 1.67, 0.2)}
# GHz: range of the incident field 60-75 degrees from the source, over that opposite it, in the
# horn's E-plane, which TE files see. Its H-plane gives 0.4-0.55, 0.08-0.1 and 0.02.
E_PLANE = {2: (0.03, 0.2), 3: (0.25, 0.5), 4: (0.1, 0.3)}


def read_fresnel(contents: Contents, table: Table, given: Setup) -> Recording | None:
    """None unless the columns are unnamed, and most rows are pairs of one of the layouts."""
    named = sum(map(contents.is_column, set(names.NAMES.values())))
    columns = [column for column in contents.variables if column.table and any(column.load())]
    if named > 2 or len(columns) != 7:
        return None
    table.cells = table.cells[table.cells.ne("").any(axis=1)]
    values = np.array([column.numbers().real for column in columns])
    source, receiver, gigahertz = values[0] - 1, values[1] - 1, values[2]
    fitting = {
        (views, count): np.isin(source, range(views))
        & np.isin(receiver, range(count))
        & (abs((receiver * 360 / count - source * 360 / views) % 360 - 180) <= 120)
        & (gigahertz > 0)
        for views, count in LAYOUTS
    }
    views, count = layout = max(fitting, key=lambda layout: fitting[layout].sum())
    if fitting[layout].mean() < 0.5:
        return None
    places = table.cells.index
    for odd in places[~fitting[layout]][:1]:
        raise ValueError(f"{odd} is no row of the Institut Fresnel's; other tables need a header")
    found, unit = fixed_setup(contents, given), contents.setting("frequency_unit") or "GHz"
    checks.choice("frequency_unit of a Fresnel file", unit.lower(), ["ghz"])
    frequencies, frequency = np.unique(gigahertz, return_inverse=True)
    index = frequency, source.astype(int), receiver.astype(int)
    rows = place((len(frequencies), views, count), index, places)
    angle = (np.arange(count) * 360 // count - np.arange(views)[:, None] * 360 // views) % 360
    if (rows[:, -1, angle[-1] == 300] < 0).any():
        raise ValueError(f"truncated: the rows end at {places[-1]}, before the last view does")
    if missing := np.sum((rows < 0) & (abs(angle - 180) <= 120)):
        warnings.warn(f"{missing} rows of this Fresnel file are missing: masked", stacklevel=2)
    total, incident = np.where(rows >= 0, (values[3::2] + 1j * values[4::2])[:, rows], 0)
    seen = None if "polarisation" in contents else _polarisation(frequencies, incident, angle)
    if seen and found.setdefault("polarisation", seen) != seen:
        raise ValueError(f"the pattern of the incident field shows polarisation {seen}")
    source_radius, receiver_radius, size = LAYOUTS[layout]
    found |= {"wavelength": SPEED_OF_LIGHT / (frequencies * 1e9), "mask": rows >= 0}
    found |= {"sources": ring(views, source_radius), "receivers": ring(count, receiver_radius)}
    fields = {"e_tot": total, "e_inc": incident}
    return merge({"size": size, "background": 1.0} | found, given), fields


def _polarisation(frequencies: np.ndarray, incident: np.ndarray, angle: np.ndarray) -> str | None:
    sides, votes = (abs(angle - 180) >= 105) & (abs(angle - 180) <= 120), set()
    for frequency, field in zip(frequencies, np.abs(incident), strict=True):
        if frequency in E_PLANE:
            low, high = np.multiply(E_PLANE[frequency], field[angle == 180].mean())
            votes.add("TE" if low < field[sides].mean() < high else "TM")
    return votes.pop() if len(votes) == 1 else None
