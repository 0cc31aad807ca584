"""Trained networks on disk. Opening one runs no code from the file."""

import io
import json
import pickle
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from isp import checks, models
from isp.files import FORMAT_VERSION, check_version, write_bytes
from isp.models import Network
from isp.physics.geometry import Geometry

OWN_CLASSES = {f"isp.models.{name}" for name in models.__all__ if name != "Network"}
PREFIX = "network."  # of the weights' names, as in Lightning's checkpoints


def header(network: Network) -> dict[str, Any]:
    """What a checkpoint holds beside the weights."""
    return {
        "format_version": FORMAT_VERSION,
        **network.description,
        "trained": network.training_record,
    }


def save_network(network: Network, path: str | Path) -> None:
    """Write a torch checkpoint or, to a .safetensors path, half-precision weights."""
    path = Path(path)
    weights = {name: value.cpu() for name, value in network.state_dict(prefix=PREFIX).items()}
    if path.suffix == ".safetensors":
        small = {n: (w.half() if w.ndim == 4 else w).contiguous() for n, w in weights.items()}
        write_bytes(path, safetensors.torch.save(small, {"isp": json.dumps(header(network))}))
    else:
        write_checkpoint(header(network) | {"state_dict": weights}, path)


def write_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    buffer = io.BytesIO()
    torch.save(checkpoint, buffer)
    write_bytes(path, buffer.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ValueError(f"there is no checkpoint file at {path}")
    try:
        if path.suffix == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                checkpoint = json.loads((file.metadata() or {}).get("isp", "{}"))
            checkpoint["state_dict"] = safetensors.torch.load_file(path)
        else:
            with zipfile.ZipFile(path) as archive:  # torch.load skips the checksums
                checks.fits_memory("it", sum(entry.file_size for entry in archive.infolist()))
                if archive.testzip():
                    raise ValueError("a checksum does not match")
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError(f"{path} holds more than weights, and was not opened") from error
    except PermissionError:
        raise
    except Exception as error:  # a damaged archive can fail in any way
        raise ValueError(f"the checkpoint {path} is damaged: {error}") from error
    check_version(path, checkpoint.get("format_version") if isinstance(checkpoint, dict) else None)
    return checkpoint


def weights_of(checkpoint: dict[str, Any]) -> dict[str, torch.Tensor]:
    """The network's; last.ckpt may hold a loss's weights too."""
    state = checkpoint["state_dict"].items()
    return {name.removeprefix(PREFIX): w for name, w in state if name.startswith(PREFIX)}


def load_network(path: str | Path, trust: Collection[str] = ()) -> Network:
    """The network in a checkpoint, on the CPU, ready to evaluate.

    Args:
        trust: dotted names of your own model or input classes. The file may name no others.
    """
    checkpoint = read_checkpoint(Path(path))
    try:
        for part in ("input", "model"):
            if (target := checkpoint[part]["_target_"]) not in {
                *OWN_CLASSES,
                *checks.listed(trust),
            }:
                raise ValueError(
                    f"{path} would run {target}, which is not part of isp. "
                    f"If that class is yours, pass trust=[{target}]"
                )
        parts = Geometry(**checkpoint["geometry"]), checkpoint["input"], checkpoint["model"]
        weights = weights_of(checkpoint)
        checks.fits_memory(f"the network in {path}", 4 * sum(w.numel() for w in weights.values()))
        with torch.device("meta"):  # no memory is spent until the shapes are known to match
            Network(*parts).load_state_dict(weights, assign=True)
        with torch.random.fork_rng(devices=[]):
            network = Network(*parts)
        network.load_state_dict(weights)
        network.training_record = dict(checkpoint.get("trained", {}))
    except (KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise ValueError(f"the checkpoint {path} is damaged: {error!r:.200}") from error
    return network.eval().requires_grad_(False)
