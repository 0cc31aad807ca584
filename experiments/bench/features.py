"""What each option of imaging costs, in Python and by the command, beside a plain TM scene."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import isp
from experiments.bench.measure import SEED, Settings, command, timed
from experiments.bench.report import Row
from experiments.bench.solvers import judged
from isp.scenes import disk_coverage

SMALL = isp.Geometry(0.1, 0.17, 32, isp.ring(16, 0.5), isp.ring(16, 0.5))
LARGE = isp.Geometry([0.14, 0.1], 0.3, 72, isp.ring(24, 0.7), isp.ring(48, 0.8))
PLAIN = "a dielectric in TM"
type Case = tuple[isp.Geometry, NDArray, dict[str, Any]]


def features(settings: Settings) -> Iterator[Row]:
    """Each time includes the verdict."""
    sizes = {"small": SMALL, "large": LARGE}
    for size in settings.pick(["small"], list(sizes), list(sizes)):
        cases = _cases(sizes[size])
        plain, result = timed(partial(judged, *cases.pop(PLAIN)[:2]), 0)
        yield Row(f"{size}: {PLAIN}", plain, None, _verdict(result))
        yield Row(f"{size}: its `std`", timed(partial(getattr, result, "std"), 0)[0], plain)
        for name, (geometry, data, options) in cases.items():
            seconds, result = timed(partial(judged, geometry, data, **options), 0)
            yield Row(f"{size}: {name}", seconds, plain, _verdict(result))


def lab(settings: Settings) -> Iterator[Row]:
    """`isp.invert` on the public files: Touchstone scans, their difference, TE and metal."""
    tank = {name: settings.public_file(f"tank/{name}.s16p") for name in ("object", "empty")}
    rig = [f"geometry={settings.public_file('tank/rig.yaml')}", f"empty={tank['empty']}"]
    healthy = f"reference={settings.public_file('tank/healthy.s16p')}"
    jobs = {
        "the tank's scans": [f"input={tank['object']}", *rig],
        "their change from a reference": [f"input={tank['object']}", *rig, healthy],
        "FoamDielExtTE": [f"input={settings.public_file('fresnel/FoamDielExtTE.exp')}"],
        "rectTM_cent, of metal": [f"input={settings.public_file('fresnel/rectTM_cent.exp')}"],
    }
    for number, (name, options) in enumerate(jobs.items()):
        usage = command("invert", *options, "device=cpu", f"output={settings.scratch}/{number}")
        yield Row(f"`isp.invert` on {name}", usage.seconds, None, f"{usage.memory / 1e9:.1f} GB")


def _cases(geometry: isp.Geometry) -> dict[str, Case]:
    """A body with a rod beside it, at 25 dB."""
    side = geometry.size
    body = 0.7 * disk_coverage(geometry, 0.21 * side, (0.11 * side, -0.07 * side))
    rod = disk_coverage(geometry, 0.09 * side, (-0.24 * side, 0.17 * side))

    def measured(rig: isp.Geometry, chi: NDArray, seed: int = SEED) -> NDArray:
        field = isp.simulate(rig, chi.astype(np.complex64), 2).e_sca_mea
        return isp.add_noise(rig, field, 25, seed)

    te, data = geometry.replace(polarisation="TE"), measured(geometry, body + 1.5 * rod)
    known = {"known": np.where(body > 0, 1 + body, np.nan), "bounds": (1, 4)}
    return {
        PLAIN: (geometry, data, {}),
        "TE": (te, measured(te, body + 1.5 * rod), {}),
        "no phase": (geometry, abs(isp.total_field(geometry, data)), {"phaseless": True}),
        "metal": (geometry, measured(geometry, body + (isp.METAL - 1) * rod), {}),
        "known cells and bounds": (geometry, data, known),
        "a change": (geometry, data, {"reference": measured(geometry, body, SEED + 1)}),
    }


def _verdict(result: isp.Result) -> str:
    return f"misfit {result.misfit:.1%}, {'trusted' if result.trusted else 'NOT TRUSTED'}"
