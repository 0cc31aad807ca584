"""What the server in forked.py imports once, for all the commands that it starts."""

import gc

import hydra.core.plugins
import matplotlib.backends.backend_agg  # noqa: F401
import skrf.io.touchstone  # noqa: F401
import torch._dynamo
import torch._meta_registrations

import isp.cli
import isp.jobs.evaluate
import isp.jobs.generate
import isp.jobs.invert
import isp.jobs.train  # noqa: F401

torch.set_num_threads(1)
hydra.core.plugins.Plugins.instance()
gc.freeze()
