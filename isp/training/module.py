"""The LightningModule: noise, network, loss."""

from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from isp.data.checkpoints import header
from isp.losses import Batch, Loss
from isp.models import Network
from isp.physics.arrays import abs2
from isp.physics.noise import noisy
from isp.physics.operators import operators
from isp.physics.symmetry import symmetries
from isp.training.datamodule import Samples


class Reconstructor(pl.LightningModule):
    """Trains `network` under `loss`.

    Args:
        optimizer: makes the optimiser from the parameters.
        schedule: makes a per-step scheduler from (optimizer, steps, epochs).
        clip: the gradient's largest norm.
    """

    def __init__(
        self,
        network: Network,
        loss: Callable[[Tensor, Batch], Loss | Tensor],
        optimizer: Callable[..., torch.optim.Optimizer],
        schedule: Callable[..., torch.optim.lr_scheduler.LRScheduler],
        clip: float | None = None,
    ) -> None:
        super().__init__()
        self.network, self.loss, self.clip = network, loss, clip
        self.make_optimizer, self.make_schedule = optimizer, schedule

    def forward(self, samples: Samples) -> Tensor:
        """chi_hat, seen from each sample's view and moved back, so the truth need not move."""
        measured = samples.arrays["e_sca_mea"]
        geometry = self.network.geometry
        if samples.snr is not None:
            mask = operators(geometry, measured).mask
            measured = noisy(measured, samples.snr, samples.seeds, mask)
        if not any(samples.views):
            return self.network(measured)
        views = [symmetries(geometry)[view] for view in samples.views]
        moved = torch.stack([v.measurements(m) for v, m in zip(views, measured, strict=True)])
        return torch.stack([v.restore(c) for v, c in zip(views, self.network(moved), strict=True)])

    def truth(self, samples: Samples) -> Batch:
        """What the loss needs, deriving the volume fields that were not read."""
        arrays, needs = samples.arrays, getattr(self.loss, "needs", ())
        chi = arrays["chi"]
        ops = operators(self.network.geometry, chi)
        batch = Batch(ops, chi, arrays.get("intensity"))
        if not {"j", "e_tot", "e_sca_doi"} & set(needs):
            return batch
        e_tot = arrays.get("e_tot")
        if e_tot is None:
            e_tot = ops.e_inc + (ops.g_doi(arrays["j"]) if "j" in arrays else arrays["e_sca_doi"])
        if "e_tot" in needs:
            batch.e_tot = e_tot
        if "j" in needs:
            batch.j = chi[:, None] * e_tot
        if "e_sca_doi" in needs:
            batch.e_sca_doi = e_tot - ops.e_inc
            if samples.snr is not None:
                batch.e_sca_doi = noisy(
                    batch.e_sca_doi, samples.snr, [s + 1 for s in samples.seeds]
                )
        return batch

    def training_step(self, samples: Samples) -> dict[str, Tensor]:
        chi_hat = self(samples)
        with torch.autocast(self.device.type, enabled=False):
            loss = self.loss(chi_hat, self.truth(samples))
        objective, terms = loss if isinstance(loss, Loss) else (loss, {})
        return {"loss": objective, **{k: v.detach() for k, v in terms.items() if k != "loss"}}

    def validation_step(self, samples: Samples) -> Tensor:
        return abs2(self(samples) - samples.arrays["chi"]).mean((1, 2))

    def configure_optimizers(self) -> Any:
        return self.optimizers_for(
            int(self.trainer.estimated_stepping_batches), self.trainer.max_epochs
        )

    def optimizers_for(self, steps: int, epochs: int | None) -> dict[str, Any]:
        try:
            optimizer = self.make_optimizer(self.network.parameters())
            schedule = self.make_schedule(optimizer, steps, epochs)
        except TypeError as error:
            raise ValueError(f"cannot build optimizer: {error}") from error
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.clip is not None:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.clip)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(header(self.network))
