"""The network's output, refined against the measurements."""

from dataclasses import dataclass

from isp.solvers.learned import Learned


@dataclass
class Hybrid(Learned):
    pass
