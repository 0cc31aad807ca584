"""Image one measurement."""

import math
import sys
import time
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig

from isp.data.readers import read_measurement
from isp.files import digest, file_digest, read_json, write_json
from isp.jobs import build, solvers
from isp.jobs.output import Output
from isp.reconstruction import reconstruct
from isp.report.figures import save_figure


def run(config: DictConfig, device: torch.device) -> None:
    chosen, geometry = solvers.single(config), config.geometry.path
    if geometry is None and config.checkpoint is not None and (network := chosen.network):
        geometry = network.geometry
    measurement = read_measurement(config.input, geometry=geometry, **build.reading(config))
    geometry = measurement.geometry
    chosen = chosen.settled(geometry)
    inputs = chosen.inputs()
    inputs |= {"the input file": file_digest(config.input), "set-up": digest(geometry.to_dict())}
    # A geometry file also says how to read the field, which the set-up does not show.
    inputs |= {"the field": sha256(measurement.e_sca_mea.tobytes()).hexdigest()[:16]}
    output = Output(config, inputs, ("result.h5", "result.png", "result.json"))
    with output.claim():
        if output.already_done():
            _warn(read_json(output.path / "result.json"))
            return
        started = time.perf_counter()
        data = torch.tensor(measurement.e_sca_mea, device=device)
        result = reconstruct(geometry, data, chosen.solver, config.snr)
        seconds, result.method = time.perf_counter() - started, chosen.name
        misfit, noise, doubts = float(result.misfit), float(result.noise), result.doubts[0]
        verdict = {"misfit": misfit, "converged": bool(result.converged), "trusted": not doubts}
        title = f"{Path(config.input).name}: {result.title()}"
        result.save(output.path / "result.h5")
        save_figure(result.plot(title=title), output.path / "result.png")
        details = {
            "input": str(config.input),
            "method": chosen.name,
            **verdict,
            "doubts": doubts,
            "left_out": result.outliers[0],
            "noise": None if math.isnan(noise) else noise,
            "misfit_history": result.history[0] or [misfit],
            "frequencies": geometry.frequencies,
            "size": geometry.size,
            "pixels": geometry.pixels,
            "seconds": seconds,
        }
        write_json(output.path / "result.json", details)
    print(f"{title}\nResults: {output.path}")
    _warn(details)


def _warn(details: dict[str, Any]) -> None:
    if outliers := details.get("left_out"):
        print(f"Left out as outliers: {outliers}.", file=sys.stderr)
    for doubt in details["doubts"]:
        print(f"NOT TO BE TRUSTED: {doubt}.", file=sys.stderr)
