"""The network that a training job starts from: a new one, or that of `init=`."""

from pathlib import Path
from pkgutil import resolve_name

import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, open_dict

from isp import checks
from isp.data.checkpoints import load_network
from isp.jobs import build
from isp.jobs.launch import given
from isp.models import Corrector, Network
from isp.physics.geometry import Geometry
from isp.solvers.learned import SHIPPED, shipped_network

PARTS = {"model_input": "input", "model": "model"}  # config groups, and a checkpoint's keys


def init_path(config: DictConfig) -> Path:
    return SHIPPED if config.init == "shipped" else Path(config.init)


def own_classes(config: DictConfig) -> list[str]:
    """What a checkpoint of this job may name."""
    return [*checks.listed(config.trust), *(config[group]._target_ for group in PARTS)]


def adopt_init(config: DictConfig) -> Network | None:
    """The network of `init=`. Its model and input become the config's, unless others are given."""
    if config.init is None:
        return None
    initial = load_network(init_path(config), own_classes(config))
    if _is_first_guess(config, initial):
        return initial
    with open_dict(config):
        for group, key in PARTS.items():
            if not given(group):
                config[group] = initial.description[key]
    return initial


def inherited_geometry(config: DictConfig, initial: Network | None) -> Geometry | None:
    """The geometry of `init=`, unless the data are measured or an experiment has its own."""
    if initial is None or "scenes" not in config.data:
        return None
    if HydraConfig.get().runtime.choices["geometry"] != "paper":
        return None
    return initial.geometry if build.make(config.geometry) == Geometry.paper() else None


def make_network(
    config: DictConfig, geometry: Geometry, initial: Network | None, supervised: bool
) -> Network:
    torch.manual_seed(config.seed)
    network = Network(geometry, build.plain(config.model_input), build.plain(config.model))
    if network.takes_physics and given("model_input"):
        raise ValueError(
            f"{config.model._target_} takes the measurements, and reads no model_input"
        )
    if initial is not None and _is_first_guess(config, initial):
        _take_first_guess(network, initial, config.init)
    elif initial is not None:
        _take_weights(network, initial, config.init)
    elif not supervised and hasattr(network.model, "start_as_identity"):
        # A random output can lie in a wrong minimum of the misfit, from which only a truth leads.
        network.model.start_as_identity()
    return network


def _is_first_guess(config: DictConfig, initial: Network) -> bool:
    """Whether a new corrector starts from a network of another kind."""
    try:
        wanted = issubclass(resolve_name(config.model._target_), Corrector)
    except (ImportError, AttributeError, TypeError):  # a function, or a name that `Network` refuses
        return False
    return wanted and not isinstance(initial.model, Corrector)


def _take_first_guess(network: Network, initial: Network, source: str) -> None:
    shipped, ours = shipped_network().description, network.description["model"]
    same = all(initial.description[key] == shipped[key] for key in PARTS.values())
    sized = all(ours[key] == shipped["model"][key] for key in ("widths", "depth"))
    if not (same and sized) or initial.geometry.data_shape != Geometry.paper().data_shape:
        raise ValueError(
            f"a corrector cannot start from init={source}: it needs another corrector, or the "
            "default widths and a network like the shipped one. Add init=null to start afresh"
        )
    network.model.start_from(initial.model)
    print(f"Taking the first guess from the weights of {source}")


def _take_weights(network: Network, initial: Network, source: str) -> None:
    """With another count of sources or frequencies, the layers that read them start afresh."""
    ours, theirs = network.state_dict(), initial.state_dict()
    unfit = [name for name in ours if name not in theirs or ours[name].shape != theirs[name].shape]
    for key in PARTS.values():
        wanted, held = network.description[key], initial.description[key]
        if wanted["_target_"] != held["_target_"] or (
            wanted != held and (unfit or theirs.keys() - ours)
        ):
            raise ValueError(
                f"init={source} has the {key} {held}, whose weights do not fit {wanted}. "
                "Leave out the model's options to take the checkpoint's"
            )
    network.load_state_dict({k: w for k, w in theirs.items() if k not in unfit}, strict=False)
    afresh = f", but for {', '.join(unfit)}, which this geometry changes" if unfit else ""
    print(f"Starting from the weights of {source}{afresh}")
    if differences := initial.geometry.differences(network.geometry):
        print(f"Their geometry differs from this job's in {', '.join(differences)}")
