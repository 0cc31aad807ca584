"""The default solver at real sizes: on a measurement, many scenes and a dense sweep."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import isp
from experiments.bench import released
from experiments.bench.measure import SEED, Settings, digits, error, timed
from experiments.bench.report import Row
from isp.scenes import Disks, draw

COUNTING = """
import isp
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
TO_HOST = "__bool__ __float__ __int__ __index__ __complex__ item tolist numpy nonzero".split()
class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        with self:  # inference mode leaves composite operations whole
            value = function.decompose(*arguments, **options or {{}})
        if value is not NotImplemented:
            return value
        result[0] += not function.is_view
        return function(*arguments, **options or {{}})
class Transfers(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        result[1] += function.__name__ in TO_HOST
        return function(*arguments, **options or {{}})
result, measurement = [0, 0], isp.read_measurement({path!r})
"""


def foam(settings: Settings) -> Iterator[Row]:
    """FoamDielExtTM by default, beside the released code, whose command had no search or `std`."""
    path = str(settings.public_file("fresnel/FoamDielExtTM.exp"))
    options = [f"input={path}", "device=cpu", *settings.pick(["frequencies=2"], [], [])]
    ours, other = (
        released.command(settings, "invert", *options, f"output={old}", released=old, cap=300)
        for old in (False, True)
    )
    yield Row("FoamDielExtTM, the whole command", ours.seconds, other.seconds, most=0.5)
    work = "isp.reconstruct(measurement.geometry, measurement.e_sca_mea)"
    work = f"with Operations(), Transfers(): {work}"
    ours, other = (
        released.run(settings, work, setup=COUNTING.format(path=path), released=old, cap=300)
        for old in (False, True)
    )
    (operations, reads), (then, read_then) = ours.result, other.result
    yield Row("its solver's tensor operations", operations, then, "no views", "", most=0.2)
    yield Row("its reads of a tensor, for which a GPU waits", reads, read_then, "", "", most=1)


def many(settings: Settings) -> Iterator[Row]:
    """Small problems in one call and one by one; and the hybrid on digits in one call."""
    antennas, count = isp.ring(16, 0.45), settings.pick(2, 64, 256)
    geometry = isp.Geometry(0.1, 0.18, 32, antennas, antennas)
    _, data = disks(geometry, count)
    isp.reconstruct(geometry, data[0])
    alone, _ = timed(lambda: [isp.reconstruct(geometry, scene) for scene in data], 0)
    for call in ("the first call", "a later call"):
        together, _ = timed(partial(isp.reconstruct, geometry, data), 0)
        what = f"a small problem, one of {count} in {call}, against alone"
        yield Row(what, together / count, alone / count, speedup=3)
    geometry = settings.geometry
    maps = digits(geometry, count)
    data = isp.add_noise(geometry, isp.simulate(geometry, maps, 1).e_sca_mea, 20, SEED)
    seconds, result = timed(partial(isp.reconstruct, geometry, data, "hybrid"), 0)
    notes = f"mean MSE {np.mean(np.abs(result.chi - maps) ** 2):.4f}"
    yield Row(f"the hybrid, a digit of {count} in one call", seconds / count, None, notes, most=0.4)


def sweep(settings: Settings) -> Iterator[Row]:
    """90 frequencies against 9 over the same band, with the operators and the verdict."""
    antennas, found = isp.ring(20, 0.35), []
    for count in settings.pick((18, 2), (90, 9), (90, 9)):
        wavelengths = 0.3 / np.linspace(2.5, 6.5, count)
        geometry = isp.Geometry(wavelengths, 0.14, settings.pick(16, 40, 64), antennas, antennas)
        maps, data = disks(geometry, settings.pick(1, 3, 8))
        seconds, result = timed(partial(judged, geometry, data), 0)
        found.append((seconds / len(maps), error(result.chi, maps)))
    (ours, our_error), (other, other_error) = found
    yield Row("a scene at 90 frequencies, against 9", ours, other, most=2)
    yield Row("its contrast error", our_error, other_error, "", "", most=1)


def judged(geometry: isp.Geometry, data: NDArray, **options: Any) -> isp.Result:
    """`reconstruct`, with its verdict."""
    result = isp.reconstruct(geometry, data, **options)
    assert len(result.doubts)
    return result


def disks(geometry: isp.Geometry, count: int) -> tuple[NDArray, NDArray]:
    """Area-weighted maps of a few disks, and their data at 20 dB from cells half as wide."""
    fine, family = geometry.replace(pixels=2 * geometry.pixels), Disks(eps_r=(1.3, 2.5))
    maps = np.stack([draw(family, fine, "test", n, SEED) for n in range(count)])
    data = isp.add_noise(geometry, isp.simulate(fine, maps, 1).e_sca_mea, 20, SEED)
    return maps.reshape(count, *(geometry.pixels, 2) * 2).mean((2, 4)), data
