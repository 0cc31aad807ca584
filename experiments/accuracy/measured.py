"""Every training-free solver on the Fresnel data and on Wei and Chen's benchmark."""

import time
from collections.abc import Iterator

from numpy.typing import NDArray

import isp
from experiments.accuracy.cases import (
    WEI_CHEN_SNR,
    WEI_CHEN_TEST,
    fresnel,
    rod_of,
    sides_of,
    wei_chen,
)
from experiments.accuracy.runs import Runs

METHODS = ("bp", "born", "bim", "csi", "mrcsi", "som", "cie", "gauss_newton", "auto")
type Case = tuple[isp.Geometry, NDArray, NDArray]


def solvers(runs: Runs) -> Iterator[dict[str, str]]:
    cases = {
        "FoamDielExt": fresnel(runs.public, "FoamDielExtTM", size=0.3),
        "at 3 GHz": fresnel(runs.public, "FoamDielExtTM", size=0.3, frequencies=3),
        "FoamDielInt": fresnel(runs.public, "FoamDielIntTM"),
        "Wei and Chen": _wei_chen_benchmark(runs),
    }
    for method in METHODS:
        yield {"method": method} | {name: _cell(case, method) for name, case in cases.items()}


def rod(runs: Runs) -> Iterator[dict[str, str]]:
    geometry, _, data = fresnel(runs.public, "dielTM_dec8f")
    count, (x, y), eps_r = rod_of(geometry, isp.reconstruct(geometry, data).chi[0])
    yield {
        "rods": f"{count}",
        "centre": f"({x * 1e3:.1f}, {y * 1e3:.1f}) mm",
        "eps_r": f"{eps_r:.2f}",
    }


def te_and_metal(runs: Runs) -> Iterator[dict[str, str]]:
    for name, options in {"FoamDielExtTE": {"size": 0.3}, "rectTM_cent": {}}.items():
        geometry, chi, data = fresnel(runs.public, name, **options)
        started = time.perf_counter()
        result = isp.reconstruct(geometry, data[0])
        trusted, seconds = result.trusted, time.perf_counter() - started
        if result.metal.any():
            found = "metal of {:.1f} x {:.1f} mm".format(*1e3 * sides_of(geometry, result.metal))
        else:
            found = f"relative error {isp.score(result.chi, chi[0])['relative_error'].item():.2%}"
        yield {
            "file": name,
            "found": found,
            "misfit": f"{result.misfit:.0%}",
            "trusted": "yes" if trusted else "no",
            "time": f"{seconds:.1f} s",
        }


def trained(runs: Runs) -> Iterator[dict[str, str]]:
    """Networks trained for a set-up on simulated disks alone, then applied to its data."""
    file = runs.public / "fresnel" / "FoamDielExtTM.exp"
    set_up = [f"geometry={file}", "geometry.size=0.3", "geometry.frequencies=3"]
    recipes = {
        "Wei and Chen": (_wei_chen_benchmark(runs), "wei_chen", ["experiment=wei_chen"]),
        "FoamDielExt at 3 GHz": (
            fresnel(runs.public, "FoamDielExtTM", size=0.3, frequencies=3),
            "fresnel",
            ["experiment=rods", *set_up],
        ),
    }
    for label, (case, name, options) in recipes.items():
        checkpoint = str(runs.train(name, *options, "data.volume_fields=[]"))
        methods = ("network", "hybrid")
        yield {"data": label} | {m: _cell(case, m, checkpoint=checkpoint) for m in methods}


def _wei_chen_benchmark(runs: Runs) -> Case:
    geometry, chi, clean = wei_chen(runs.public, WEI_CHEN_TEST)
    return geometry, chi, isp.add_noise(geometry, clean, WEI_CHEN_SNR, seed=0)


def _cell(case: Case, method: str, **options: str) -> str:
    """The mean relative error of eps_r, and the time a scene."""
    geometry, chi, data = case
    started = time.perf_counter()
    result = isp.reconstruct(geometry, data, method, **options)  # type: ignore[arg-type]
    seconds = (time.perf_counter() - started) / len(chi)
    errors = isp.score(result.chi, chi)["relative_error"]
    return f"{errors.mean():.2%}, {seconds:.2g} s"
