"""Image one measurement."""

import math
import sys
import time
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from omegaconf import DictConfig

from isp.data.measurement import Measurement
from isp.data.readers import read_map, read_measurement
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
    cut = None if config.cut is None else profile.ends_of(list(config.cut), geometry)
    inputs = chosen.inputs()
    inputs |= {"the input file": file_digest(config.input), "set-up": digest(geometry.to_dict())}
    # Other files and options also decide the field, which the set-up does not show.
    arrays = {"field": measurement.e_sca_mea, "cut": cut} | given
    inputs |= {f"the {name}": _hashed(v) for name, v in arrays.items() if v is not None}
    files = ["result.h5", *["result.mat"] * config.mat]
    output = Output(config, inputs, (*files, "result.png", "result.json"))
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
        details = {
            "input": str(config.input),
            "method": chosen.name,
            **verdict,
            "doubts": doubts,
            "left_out": result.outliers[0],
            "noise": None if math.isnan(noise) else noise,
            "misfit_history": result.history[0] or [misfit],
            "notes": measurement.notes,
            "calibration_misfit": calibration and calibration.misfit.tolist(),
            "frequency": result.frequency,
            "frequencies": geometry.frequencies,
            "size": geometry.size,
            "pixels": geometry.pixels,
            "seconds": seconds,
        }
        write_json(output.path / "result.json", details)
    print(f"{title}{', trusted' * (not doubts)}\nResults: {output.path}")
    _warn(details)


def _read(config: DictConfig, chosen: solvers.Chosen) -> Measurement:
    options, geometry = build.reading(config), config.geometry.path
    if config.checkpoint is not None and (network := chosen.network):
        geometry, own = geometry or network.geometry, network.geometry
        # A network expects the self terms that it was trained on, but a raw scan's are reflections.
        if (own.mask & own.self_terms).any() and config.empty is None:
            options.setdefault("self_terms", True)
    return read_measurement(config.input, geometry=geometry, **options)


def _given(config: DictConfig, measurement: Measurement) -> dict[str, Any]:
    """What the user knows, as arguments of `reconstruct`."""
    maps = {name: _map(config[name], measurement.geometry) for name in ("start", "known")}
    return maps | {"bounds": build.plain(config)["bounds"], "reference": measurement.reference}


def _map(value: Any, geometry: Geometry) -> Any:
    """From a file; a number stands for itself."""
    return read_map(value, geometry) if isinstance(value, str) else value


def _hashed(values: Any) -> str:
    return sha256(np.asarray(values).tobytes()).hexdigest()[:16]


def _warn(details: dict[str, Any]) -> None:
    if outliers := details.get("left_out"):
        print(f"Left out as outliers: {outliers}.", file=sys.stderr)
    for doubt in details["doubts"]:
        print(f"NOT TO BE TRUSTED: {doubt}.", file=sys.stderr)
