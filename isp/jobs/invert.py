"""Image one measurement."""

import math
import sys
import time
from hashlib import sha256
from pathlib import Path

import torch
from omegaconf import DictConfig

from isp.data.checkpoints import load_network
from isp.data.readers import read_measurement
from isp.data.results import write_arrays
from isp.files import digest, file_digest, read_json, write_json
from isp.jobs import build
from isp.jobs.output import Output
from isp.report.figures import inversion, save_figure
from isp.solvers.reconstruct import reconstruct

READING = (
    "size",
    "pixels",
    "frequencies",
    "variables",
    "axes",
    "time_convention",
    "length_unit",
    "frequency_unit",
    "scene",
)


def run(config: DictConfig) -> None:
    options = {name: value for name, value in build.plain(config).items() if name in READING}
    options["geometry"] = config.geometry.path
    if config.checkpoint is not None and config.geometry.path is None:
        options["geometry"] = load_network(config.checkpoint, config.trust).geometry
    measurement = read_measurement(config.input, **options)
    geometry, device = measurement.geometry, build.device(config.device)
    name, solver, inputs = build.solver(config, geometry)
    inputs |= {"the input file": file_digest(config.input), "set-up": digest(geometry.to_dict())}
    # A geometry file also says how to read the field, which the set-up does not show.
    inputs |= {"the field": sha256(measurement.e_sca_mea.tobytes()).hexdigest()[:16]}
    output = Output(config, inputs, ("result.h5", "result.png", "result.json"))
    with output.claim():
        if output.already_done():
            _warn(read_json(output.path / "result.json")["doubts"])
            return
        started = time.perf_counter()
        data = torch.tensor(measurement.e_sca_mea, device=device)
        result = reconstruct(geometry, data, solver, config.snr)
        seconds = time.perf_counter() - started
        misfit, noise, doubts = float(result.misfit), float(result.noise), result.doubts[0]
        eps_r, history = result.eps_r.cpu().numpy(), result.history[0] or [misfit]

        verdict = {"misfit": misfit, "converged": bool(result.converged), "trusted": not doubts}
        arrays = {"eps_r": eps_r, "x": geometry.axis, "y": geometry.axis, "misfit_history": history}
        write_arrays(output.path / "result.h5", arrays, method=name, **verdict)
        status = "converged" if verdict["converged"] else "not converged"
        title = f"{Path(config.input).name}: {name}, misfit {misfit:.1%}, {status}"
        save_figure(inversion(eps_r, geometry, history, title, doubts), output.path / "result.png")
        details = {
            "input": str(config.input),
            "method": name,
            **verdict,
            "doubts": doubts,
            "noise": None if math.isnan(noise) else noise,
            "misfit_history": history,
            "frequencies": geometry.frequencies,
            "size": geometry.size,
            "pixels": geometry.pixels,
            "seconds": seconds,
        }
        write_json(output.path / "result.json", details)
    print(f"{title}\nResults: {output.path}")
    _warn(doubts)


def _warn(doubts: list[str]) -> None:
    for doubt in doubts:
        print(f"NOT TO BE TRUSTED: {doubt}.", file=sys.stderr)
