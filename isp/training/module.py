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
from isp.physics.green import DATA, VOLUME
from isp.physics.incident import total_field
from isp.physics.noise import noisy
from isp.physics.physics import Physics
from isp.physics.symmetry import symmetries
from isp.training.datamodule import Samples
from isp.training.graphs import Graphs


class Reconstructor(pl.LightningModule):
    """Trains `network` under `loss`.

    Args:
        optimizer: makes the optimiser from the parameters.
        schedule: makes a per-step scheduler from (optimizer, steps, epochs).
        clip: the gradient's largest norm.

    Attributes:
        graphed: whether training steps are replayed as CUDA graphs.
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
        self.physics: Physics | None = None  # made on the first batch's device
        self.graphed = False
        self.graphs: Graphs | None = None  # made from the first batch, if `graphed`

    def on_train_end(self) -> None:
        self.graphs = None

    def observe(self, samples: Samples) -> Batch:
        """What the loss may read: noise is added, and volume fields that were not read derived."""
        self.physics = physics = Physics(self.physics or self.network.geometry, samples.e_sca_mea)
        ops, snr, measured = physics.ops, samples.snr, samples.e_sca_mea
        if snr is not None:
            measured = noisy(measured, DATA, snr, samples.seeds, ops.mask)
        if samples.chi is not None and physics.geometry.phaseless:  # shards keep the phase
            measured = total_field(physics.geometry, measured).abs().to(measured.dtype)
        batch = Batch(physics, physics.data(measured), samples.chi, samples.intensity)
        shape = (len(measured), *ops.e_inc.shape)
        if samples.e_tot is not None:
            e_tot = samples.e_tot.view(shape)
        elif samples.e_sca_doi is not None:
            e_tot = ops.e_inc + samples.e_sca_doi.view(shape)
        elif samples.j is not None:
            e_tot = ops.e_tot(samples.j.view(shape))
        else:
            return batch
        needs = getattr(self.loss, "needs", ())
        if "e_tot" in needs:
            batch.e_tot = e_tot
        if "j" in needs:
            batch.j = physics.contrast(batch.chi) * e_tot
        if "e_sca_doi" in needs:
            batch.e_sca_doi = e_tot - ops.e_inc
            if snr is not None:
                seeds = [seed + 1 for seed in samples.seeds]
                batch.e_sca_doi = noisy(batch.e_sca_doi, VOLUME, snr, seeds)
        return batch

    def forward(self, samples: Samples) -> tuple[Tensor, Batch]:
        """chi_hat, seen from each sample's view and moved back, so that the batch need not move."""
        batch = self.observe(samples)
        if not any(samples.views):
            return self._image(batch.e_sca_mea, batch), batch
        views = [symmetries(self.network.geometry)[view] for view in samples.views]
        moved = [view.measurements(m) for view, m in zip(views, batch.e_sca_mea, strict=True)]
        chi = self._image(torch.stack(moved), batch)
        return torch.stack([view.restore(c) for view, c in zip(views, chi, strict=True)]), batch

    def _image(self, e_sca_mea: Tensor, batch: Batch) -> Tensor:
        if not (self.graphed and self.training):
            return self.network(e_sca_mea, batch.physics)
        self.graphs = self.graphs or Graphs(self.network, self._loss, batch)
        return self.graphs.network(e_sca_mea)

    def predict(self, samples: Samples) -> tuple[Tensor, Batch]:
        """What a training step scores."""
        return self(samples)

    def training_step(self, samples: Samples) -> dict[str, Tensor]:
        chi_hat, batch = self.predict(samples)
        objective, terms = (self.graphs.loss if self.graphs else self._loss)(chi_hat, batch)
        return {"loss": objective, **{k: v.detach() for k, v in terms.items() if k != "loss"}}

    def validation_step(self, samples: Samples) -> None:
        """Logs the MSE or, without a truth, the loss."""
        # Compiling for these few batches would take longer than they do.
        with torch.compiler.set_stance("force_eager"):
            chi_hat, batch = self(samples)
        if batch.truth is None:
            score = {"val/loss": self._loss(chi_hat, batch).objective}
        else:
            score = {"val/mse": abs2(chi_hat - batch.truth).mean()}
        self.log_dict(score, logger=False, batch_size=len(chi_hat), sync_dist=True)

    def _loss(self, chi_hat: Tensor, batch: Batch) -> Loss:
        with torch.autocast(chi_hat.device.type, enabled=False):
            loss = self.loss(chi_hat, batch)
        return loss if isinstance(loss, Loss) else Loss(loss, {})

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
