"""Image one measurement."""

import math
import sys
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig

from isp import progress
from isp.data.calibration import FACING
from isp.data.measurement import Measurement
from isp.data.readers import read_map, read_measurement
from isp.difference import Difference
from isp.files import digest, file_digest, read_json, write_json
from isp.jobs import build, solvers
from isp.jobs.output import Output
from isp.physics.geometry import Geometry
from isp.reconstruction import reconstruct
from isp.report import profile
from isp.report.figures import save_figure


def run(config: DictConfig, device: torch.device) -> None:
    chosen = solvers.single(config)
    measurement = _read(config, chosen)
    geometry = measurement.geometry
    chosen, given = chosen.settled(geometry), _given(config, measurement)
    cut = build.plain(config)["cut"]
    cut = None if cut is None else profile.ends_of(cut, geometry)
    files = ["result.h5", *["result.mat"] * config.mat]
    output = _output(config, chosen, measurement, given | {"cut": cut}, files)
    print(*measurement.notes, sep="\n", end="\n" * bool(measurement.notes), flush=True)
    with output.claim():
        if output.already_done():
            _warn(read_json(output.path / "result.json"))
            return
        started = time.perf_counter()
        data = torch.tensor(measurement.e_sca_mea, device=device)
        result = reconstruct(geometry, data, chosen.solver, config.snr, **given)
        seconds, result.method = time.perf_counter() - started, chosen.name
        misfit, noise, doubts = float(result.misfit), float(result.noise), result.doubts[0]
        verdict = {"misfit": misfit, "converged": bool(result.converged), "trusted": not doubts}
        against = f" against {Path(config.reference).name}" if config.reference else ""
        title = f"{Path(config.input).name}{against}: {result.title()}"
        for name in files:
            result.save(output.path / name, cut=cut)
        save_figure(result.plot(title=title, cut=cut), output.path / "result.png")
        calibration = measurement.calibration
        fits = calibration and [None if math.isinf(m) else m for m in calibration.misfit.tolist()]
        details: dict[str, Any] = {
            "input": str(config.input),
            "method": chosen.name,
            **verdict,
            "doubts": doubts,
            "left_out": result.outliers[0],
            "noise": None if math.isnan(noise) else noise,
            "misfit_history": result.history[0] or [misfit],
            "notes": measurement.notes,
            "calibration_misfit": fits,
            "frequency": result.frequency,
            "frequencies": geometry.frequencies,
            "size": geometry.size,
            "pixels": geometry.pixels,
            "seconds": seconds,
        }
        if isinstance(result, Difference):
            details["peak"] = result.peak.tolist() if result.peak.isfinite().all() else None
        write_json(output.path / "result.json", details)
    print(f"{title}{', trusted' * (not doubts)}")
    if peak := details.get("peak"):
        print(f"The change is strongest at x = {peak[0] * 1e3:.1f} mm, y = {peak[1] * 1e3:.1f} mm.")
    print(f"Results: {output.path}")
    _warn(details)


def _output(
    config: DictConfig,
    chosen: solvers.Chosen,
    measurement: Measurement,
    given: dict[str, Any],
    files: list[str],
) -> Output:
    inputs = chosen.inputs() | {"the input file": file_digest(config.input)}
    for name in ("empty", "reference"):
        if config[name] and file_digest(config[name]) == inputs["the input file"]:
            raise ValueError(f"input and {name} are the same scan, which leaves nothing to image")
    inputs["set-up"] = digest(measurement.geometry.to_dict())
    # Other files and options also decide the field, which the set-up does not show.
    arrays = {"field": measurement.e_sca_mea} | given
    inputs |= {f"the {name}": _summary(v) for name, v in arrays.items() if v is not None}
    facing = measurement.calibration and measurement.calibration.model == FACING
    alone = not (config.empty or config.cylinder or config.geometry.path)
    rounded = ["the field"] if facing and alone else []  # 0.1.0 differs in the last digits
    return Output(config, inputs, (*files, "result.png", "result.json"), excused=rounded)


@progress.shown("Reading")
def _read(config: DictConfig, chosen: solvers.Chosen) -> Measurement:
    options, geometry = build.reading(config), config.geometry.path
    if config.checkpoint is not None and (own := chosen.rig):
        geometry = geometry or own
        # A network expects the self terms that it was trained on, but a raw scan's are reflections.
        if (own.mask & own.self_terms).any() and config.empty is None:
            options.setdefault("self_terms", True)
    return read_measurement(config.input, geometry=geometry, **options)


def _given(config: DictConfig, measurement: Measurement) -> dict[str, Any]:
    """What the user knows, as arguments of `reconstruct`."""
    options, geometry = build.plain(config), measurement.geometry
    maps = {
        name: _map(options[name], geometry, config.time_convention) for name in ("start", "known")
    }
    return maps | {"bounds": options["bounds"], "reference": measurement.reference}


def _map(value: Any, geometry: Geometry, time_convention: str | None) -> Any:
    """From a file; a number, such as 20+5j, stands for itself."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return complex(value)
    # The measurement's sign of time is a map's only if that needs one: a result's is the other.
    with suppress(ValueError):
        return read_map(value, geometry)
    return read_map(value, geometry, time_convention)


def _summary(values: Any) -> str:
    """A few numbers as they are, and more as a hash."""
    array = np.asarray(values)
    if array.size <= 4 and not np.iscomplexobj(array):
        return str(array.ravel().tolist())
    return sha256(array.tobytes()).hexdigest()[:16]


def _warn(details: dict[str, Any]) -> None:
    if outliers := details.get("left_out"):
        print(f"Left out as outliers: {outliers}.", file=sys.stderr)
    for doubt in details["doubts"]:
        print(f"NOT TO BE TRUSTED: {doubt}.", file=sys.stderr)
