"""`simulate` at real sizes: beside the released code, and TE and metal beside a TM dielectric."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import isp
from experiments.bench import released
from experiments.bench.measure import Settings, digits, error, timed
from experiments.bench.report import Row
from isp.scenes import disk_coverage

SPEEDUP = 10
SETUP = """
import json, pathlib, numpy as np
from isp import Geometry, simulate
geometry = Geometry(**json.loads(pathlib.Path("geometry.json").read_text()))
chi = np.load("chi.npy")
"""


def simulator(settings: Settings) -> Iterator[Row]:
    yield from _many_antennas(settings)
    yield from _large_disk(settings)
    yield from _te_and_metal(settings)


def _many_antennas(settings: Settings) -> Iterator[Row]:
    """A digit by default, with all that a first call builds."""
    count = settings.pick(360, 3600, 3600)
    antennas = isp.ring(count, 0.68, start=0.37)
    for name in ("receivers", "sources"):
        geometry = settings.geometry.replace(**{name: antennas})
        what, chi = f"{count:,} {name} on {geometry.pixels} cells", digits(geometry, 2)[1]
        ours, fields = _simulated(settings, geometry, chi)
        yield _beside_released(settings, what, ours, fields, geometry, chi)
        yield Row(f"{what}: peak memory", ours.memory, None, "of the whole process", "B", most=7e8)


def _large_disk(settings: Settings) -> Iterator[Row]:
    """Only a thorough run waits for the released code's default, which takes many minutes."""
    radius, pixels = settings.pick((1.25, 32), (10, 256), (10, 256))
    antennas, centre = isp.ring(36, 2.7 * radius), (0.013 * radius, -0.021 * radius)
    geometry = isp.Geometry(1, 2.24 * radius, pixels, antennas, antennas)
    chi = (0.5 * disk_coverage(geometry, radius, centre)).astype(np.complex64)
    what = f"a disk of radius {radius} wavelengths and eps_r 1.5 on {pixels} cells"
    ours, fields = _simulated(settings, geometry, chi, 1)
    yield _beside_released(settings, f"{what}, as given", ours, fields, geometry, chi, 1)
    ours, fields = _simulated(settings, geometry, chi)
    if settings.scale == "thorough":
        yield _beside_released(settings, f"{what}, by default", ours, fields, geometry, chi)
    else:
        notes = f"cells split {ours.result} times; {ours.memory / 1e9:.1f} GB"
        yield Row(f"{what}, by default", ours.seconds, None, notes)


def _te_and_metal(settings: Settings) -> Iterator[Row]:
    """Disks by default. The other is the same disk with eps_r 2.2, in TM."""
    dielectric = 2.2
    for pixels, share in settings.pick([(16, 0.3)], *[[(64, 0.16), (128, 0.43)]] * 2):
        tm = settings.geometry.replace(pixels=pixels)
        radius, centre = share * tm.size, (0.03 * tm.size, 0.017 * tm.size)
        coverage = disk_coverage(tm, radius, centre).astype(np.complex64)
        other, _ = _warm(tm, (dielectric - 1) * coverage)
        what = f"a disk of radius {radius / tm.wavelengths[0]:.1f} wavelengths on {pixels} cells"
        cases = {"TE": (tm.replace(polarisation="TE"), dielectric), "metal": (tm, isp.METAL)}
        for name, (geometry, eps_r) in cases.items():
            seconds, fields = _warm(geometry, (eps_r - 1) * coverage)
            gap = error(fields.e_sca_mea, isp.disk_series(geometry, radius, eps_r, centre))
            notes = f"cells split {fields.oversample} times; {gap:.1%} from the exact series"
            yield Row(f"{name}, {what}, against a TM dielectric", seconds, other, notes)


def _warm(geometry: isp.Geometry, chi: NDArray) -> tuple[float, Any]:
    isp.simulate(geometry, np.zeros_like(chi))
    return timed(partial(isp.simulate, geometry, chi))


def _beside_released(
    settings: Settings,
    what: str,
    ours: released.Outcome,
    fields: Any,
    geometry: isp.Geometry,
    chi: NDArray,
    oversample: int | str = "auto",
) -> Row:
    """The released code is stopped soon after it has shown the target."""
    cap = settings.cap(max(12, 1.2 * SPEEDUP * ours.seconds))
    other, theirs = _simulated(settings, geometry, chi, oversample, old=True, cap=cap)
    notes = "not compared" if other.capped else f"they differ by {error(fields, theirs):.0e}"
    notes += f"; {released.RELEASED} took {other.memory / 1e9:.1f} GB"
    return Row(what, ours.seconds, other.seconds, notes, speedup=SPEEDUP, capped=other.capped)


def _simulated(
    settings: Settings,
    geometry: isp.Geometry,
    chi: NDArray,
    oversample: int | str = "auto",
    old: bool = False,
    cap: float = 900,
) -> tuple[released.Outcome, Any]:
    """A first call in a new process, whose result is the split; and its measurements, if any."""
    np.save(settings.scratch / "chi.npy", chi)
    (settings.scratch / "geometry.json").write_text(json.dumps(geometry.to_dict()))
    outcome = released.run(
        settings,
        f"fields = simulate(geometry, chi, {oversample!r})",
        setup=SETUP,
        after='np.save("fields.npy", fields.e_sca_mea); result = int(fields.oversample)',
        released=old,
        cap=cap,
    )
    return outcome, None if outcome.capped else np.load(settings.scratch / "fields.npy")
