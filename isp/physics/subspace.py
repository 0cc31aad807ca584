"""The part of the current that the data determine, from the SVD of G_mea.

X. Chen, "Subspace-based optimization method for solving inverse-scattering problems", IEEE Trans.
Geoscience and Remote Sensing 48, 42 (2010).
"""

import torch
from torch import Tensor

from isp.physics.arrays import divide, energy
from isp.physics.operators import Operators, derived


class SignalSubspace:
    """For each source, the currents that G_mea's measured rows radiate most strongly.

    Args:
        cut: singular values above this share of the largest belong to it.
    """

    def __init__(self, ops: Operators, cut: float) -> None:
        basis, modes = ops.receiver_modes
        strength = energy(modes, 1).sqrt()
        left, values, right = torch.linalg.svd(ops.mask[..., None] * basis * strength, False)
        kept = values > cut * values[:, :1]
        # Orthonormal currents (K, C N N), in which each source's right singular vectors are given.
        self.currents = modes.conj_physical() / strength[:, None]
        self.rank = int((strength > cut * strength[0]).sum())  # with every receiver
        right = right.mH * kept[:, None]
        self.inverse = right * divide(kept, values)[:, None] @ left.mH
        self.projector = right @ right.mH
        self.ops = ops

    def coordinates(self, e_sca_mea: Tensor) -> Tensor:
        """J_det in terms of `currents`: (..., S, R) to (..., S, K)."""
        return _each_source(self.inverse, e_sca_mea)

    def deterministic(self, e_sca_mea: Tensor) -> Tensor:
        """J_det, by the truncated pseudo-inverse of G_mea: (..., S, R) to (..., S, N, N)."""
        return self._image(self.coordinates(e_sca_mea))

    def part_of(self, j: Tensor) -> Tensor:
        """The orthogonal projection of currents (..., S, N, N) onto the subspace."""
        return self._image(_each_source(self.projector, self.ops.flat(j) @ self.currents.mH))

    def _image(self, coordinates: Tensor) -> Tensor:
        return self.ops.unflat(coordinates @ self.currents)


def _each_source(matrices: Tensor, vectors: Tensor) -> Tensor:
    return torch.einsum("skl,...sl->...sk", matrices, vectors)


signal_subspace = derived(SignalSubspace)
