"""A user's own package: a loss, a model and a scene family, named by `_target_`."""

import signal
import time
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch

from isp.losses import CurrentLoss
from isp.models import Corrector


class AbsoluteCurrent:
    needs = ("j", "e_tot")

    def __call__(self, chi_hat, batch):
        return (batch.j - chi_hat[:, None] * batch.e_tot).abs().sum()


class Stalling(CurrentLoss):
    """Waits in its fifth step for as long as a file called `stall` exists."""

    steps = 0

    def __call__(self, chi_hat, batch):
        self.steps += 1
        while self.steps == 5 and Path("stall").exists():
            Path("stalled").touch()
            time.sleep(0.01)
        return super().__call__(chi_hat, batch)


class Failing(CurrentLoss):
    """Turns NaN in its third step."""

    steps = 0

    def __call__(self, chi_hat, batch):
        self.steps += 1
        return super().__call__(chi_hat, batch).objective * (torch.nan if self.steps > 2 else 1)


class Greedy:
    def __call__(self, chi_hat, batch):
        return torch.empty(2**60, dtype=torch.uint8)


class SignalledInFinaliser(CurrentLoss):
    class Doomed:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def __call__(self, chi_hat, batch):
        self.Doomed()
        time.sleep(5)
        return super().__call__(chi_hat, batch)


class LockHistory(pl.Callback):
    """From the second epoch on, history.csv cannot be replaced, as on Windows while it is open."""

    def on_train_epoch_start(self, trainer, module):
        def replace(source, target, replace=Path.replace):
            if target.name == "history.csv":
                raise PermissionError(13, "Access is denied")
            return replace(source, target)

        if trainer.current_epoch == 1:
            Path.replace = replace


class Shallow(torch.nn.Sequential):
    def __init__(self, channels, stride, widths, depth):
        super().__init__(
            torch.nn.Conv2d(channels, widths[0], 3, padding=1),
            torch.nn.Dropout(0.3),
            torch.nn.Conv2d(widths[0], 2, 1),
        )


class OwnCorrector(Corrector):
    pass


class Bars:
    def __init__(self, eps_r=2.0, **_):
        self.eps_r = float(np.max(np.array(eps_r, float)))

    def __call__(self, geometry, split, index, rng):
        ratio = np.ones((geometry.pixels, geometry.pixels))
        ratio[rng.integers(geometry.pixels), 2:-2] = self.eps_r
        return ratio


class Air(Bars):
    def __call__(self, geometry, split, index, rng):
        return np.ones((geometry.pixels, geometry.pixels))


class Holed(Bars):
    def __call__(self, geometry, split, index, rng):
        return np.full((geometry.pixels, geometry.pixels), np.nan)


class Misshapen(Bars):
    def __call__(self, geometry, split, index, rng):
        return np.ones((3, 4))
