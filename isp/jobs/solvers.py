"""The solvers that a config names."""

from pathlib import Path
from typing import Any, NamedTuple

from hydra import compose
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict

from isp import checks
from isp.files import digest, file_digest
from isp.jobs import build
from isp.jobs.code import own_code
from isp.jobs.launch import given
from isp.models import Network
from isp.physics.geometry import Geometry
from isp.solvers import Auto, Hybrid, Learned, Solver
from isp.solvers.correction import for_any_rig
from isp.solvers.learned import SHIPPED

CHECKPOINTS = (".ckpt", ".safetensors")


class Chosen(NamedTuple):
    """A solver, its name in the results, and the config that it was made from."""

    name: str
    solver: Solver
    config: dict[str, Any]
    geometry: Geometry | None = None

    @property
    def network(self) -> Network | None:
        return None if (learned := self._learned) is None else learned.network

    @property
    def rig(self) -> Geometry | None:
        """The one geometry that it serves, if it serves only one."""
        network = self.network
        shipped_hybrid = isinstance(self.solver, Hybrid) and self.solver.checkpoint is None
        return None if not network or shipped_hybrid or for_any_rig(network) else network.geometry

    @property
    def _learned(self) -> Learned | None:
        solver = self.solver.hybrid(self.geometry) if isinstance(self.solver, Auto) else self.solver
        return solver if isinstance(solver, Learned) else None

    def settled(self, geometry: Geometry) -> "Chosen":
        """For that geometry, which a network must suit."""
        chosen = self._replace(geometry=geometry)
        if learned := chosen._learned:
            learned.require(geometry)
        return chosen

    def inputs(self) -> dict[str, str]:
        """Hashes of the weights and the user's code that it runs."""
        weights, code = self.config.get("checkpoint"), own_code(self.config)
        if learned := self._learned:
            weights = learned.checkpoint or SHIPPED
            code |= own_code(learned.network.description)
        return code if weights is None else {"the checkpoint": file_digest(weights)} | code

    def key(self) -> str:
        """A hash of all that decides its results."""
        options = {k: v for k, v in self.config.items() if k not in ("checkpoint", "trust")}
        return digest([options, self.inputs()])


def single(config: DictConfig) -> Chosen:
    """The choice of `solver=`."""
    name = HydraConfig.get().runtime.choices["solver"]
    chosen = Chosen(name, build.make(config.solver), build.plain(config.solver))
    if config.checkpoint is not None and chosen.config.get("checkpoint") != config.checkpoint:
        raise ValueError(f"solver={name} uses no checkpoint: give solver=network or solver=hybrid")
    return chosen


def several(config: DictConfig) -> list[Chosen]:
    """The entries of `solvers=`."""
    if given("solver"):
        raise ValueError(
            "give solver or solvers, not both. In solvers, options go with their solver: "
            '"solvers=[bp,{solver:csi,iterations:50}]"'
        )
    entries = checks.listed(build.plain(config)["solvers"])
    if not entries or isinstance(config.solvers, DictConfig):
        raise ValueError('solvers must be a list, such as "solvers=[bp,run/model.ckpt]"')
    chosen = [_entry(config, entry) for entry in entries]
    if config.checkpoint not in (None, *(one.config.get("checkpoint") for one in chosen)):
        raise ValueError("none of solvers uses checkpoint: list its path among them")
    return chosen


def _entry(config: DictConfig, entry: Any) -> Chosen:
    """A choice of `solver`, a checkpoint, or {solver: CHOICE, name: LABEL, OPTION: VALUE}."""
    if isinstance(entry, dict):
        options = dict(entry)
        choice = checks.text("solver, in an entry of solvers,", options.pop("solver", None))
        label = " ".join([choice, *(f"{key}={value}" for key, value in options.items())])
        name = str(options.pop("name", label))
    elif Path(checks.text("an entry of solvers", entry)).suffix in CHECKPOINTS:
        choice, name, options = "network", entry, {"checkpoint": entry}
    else:
        choice, name, options = entry, entry, {}
    if not choice.replace("-", "_").isidentifier():
        raise ValueError(f"{choice} is neither a solver nor a {' or '.join(CHECKPOINTS)} file")
    own = config.copy()
    with open_dict(own):
        own.solver = compose(overrides=[f"+solver={choice}"]).solver
        for key, value in options.items():
            OmegaConf.update(own, f"solver.{key}", value, merge=False, force_add=True)
    return Chosen(name, build.make(own.solver), build.plain(own.solver))
