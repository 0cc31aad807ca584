"""Block GMRES, with vectors as rows.

See Saad, Iterative Methods for Sparse Linear Systems (2003), section 6.12.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from isp import devices, progress
from isp.physics.arrays import energy

BASIS_BYTES = 3e9  # limits on one cycle's Krylov basis
BASIS_VECTORS = 4096
FIRST_BLOCKS = 8  # that the basis starts with: enough for a weak scatterer
SINGLE_PASS_STEPS = 8  # before lost orthogonality builds up, one Gram-Schmidt pass may do
SHOWN_FROM = 10**6  # numbers in a block, from which a step is slow enough to be worth showing
HOPE = 4  # how much more than the last step the next may gain
LOST = 1e-3  # of orthogonality, which costs GMRES nothing as yet
FLOOR = 10  # rounding errors, below which the eigenvalues of a Gram matrix are noise


class _Basis:
    """Orthonormal rows, at most `capacity`, in pieces that double in size so that none is moved."""

    def __init__(self, like: Tensor, capacity: int) -> None:
        self.capacity, self.size = capacity, 0
        self.pieces: list[Tensor] = []  # the filled part of each
        self.room = like[:0]

    def append(self, transform: Tensor, rows: Tensor) -> Tensor:
        """Add the block `transform @ rows`, and return it."""
        width = len(transform)
        if not self.pieces or len(self.pieces[-1]) == len(self.room):
            count = min(max(self.size, FIRST_BLOCKS * width), self.capacity - self.size)
            self.room = rows.new_empty(count, rows.shape[1])
            self.pieces.append(self.room[:0])
        filled = len(self.pieces[-1])
        self.pieces[-1] = self.room[: filled + width]
        self.size += width
        return torch.mm(transform, rows, out=self.room[filled : filled + width])

    def overlap(self, block: Tensor) -> Tensor:
        """block V^H."""
        return torch.cat([block[:, :0], *(block @ piece.mH for piece in self.pieces)], dim=1)

    def add_to(self, block: Tensor, weights: Tensor) -> Tensor:
        """block + weights V, in place."""
        for piece in self.pieces:
            block.addmm_(weights[:, : len(piece)], piece)
            weights = weights[:, len(piece) :]
        return block


def block_gmres(apply: Callable[[Tensor], Tensor], rhs: Tensor, tolerance: float) -> Tensor:
    """One cycle of block GMRES for y - K y = rhs, (S, n). It overwrites `rhs`.

    It ends at a relative residual of `tolerance`, or when the basis is full.
    """
    transform, block, weights = _strongest(rhs, tolerance / 10)
    width, length, initial = len(transform), rhs.shape[1], weights.norm()
    room = min(BASIS_BYTES, devices.memory(rhs.device) / 3)
    capacity = min(length, BASIS_VECTORS, int(room / rhs[0].nbytes))
    capacity = max(capacity // width, 1) * width
    basis = _Basis(rhs, capacity)
    # The block Hessenberg matrix of I - K is kept as rotation^H triangle.
    rotation = torch.eye(width, dtype=rhs.dtype, device=rhs.device)
    triangle, error = rhs.new_zeros(0, 0), 1.0
    for size in range(width, capacity + 1, width):
        last = slice(size - width, size)
        block = apply(basis.append(transform, block))
        transform, block, overlap, below = _orthonormal(block, basis)
        column = -overlap
        column[last].diagonal().add_(1)

        column = rotation @ column
        turn, corner = torch.linalg.qr(torch.cat([column[last], -below]), mode="complete")
        column[last] = corner[:width]
        triangle = torch.cat([torch.cat([triangle, rhs.new_zeros(width, size - width)]), column], 1)
        rotation = torch.nn.functional.pad(rotation, (0, width, 0, width))
        rotation[size:, size:].fill_diagonal_(1)
        rotation[size - width :] = turn.mH @ rotation[size - width :]

        left = rotation[size:, :width] @ weights
        before, error = error, float(left.norm() / initial)
        if rhs.numel() >= SHOWN_FROM:
            progress.step(f"residual {error:.0e} on {length:,} unknowns")
        if not error > tolerance:
            break
        # Adding the residual r to y is free, and leaves K r. Where another step is likely to be the
        # last, one mixture of the sources shows whether that will do in its place.
        if width > 1 and error**2 < HOPE * before * tolerance:
            residual = left.T @ rotation[size:].conj()
            mixed = mixture(len(rhs), rhs).conj()[None] @ residual
            probe = basis.add_to(mixed[:, size:] @ transform @ block, mixed[:, :size])
            if error**2 * energy(apply(probe), 2) <= tolerance**2 * energy(probe, 2):
                y = _solved(triangle, rotation, weights) + residual[:, :size]
                return basis.add_to(residual[:, size:] @ transform @ block, y)
    return basis.add_to(rhs.zero_(), _solved(triangle, rotation, weights))


def mixture(count: int, like: Tensor) -> Tensor:
    """Unit weights whose phases follow no pattern, so that a weighted sum is like all its terms."""
    return torch.exp(1j * torch.arange(count, device=like.device).square()).to(like.dtype)


def _solved(triangle: Tensor, rotation: Tensor, weights: Tensor) -> Tensor:
    """The solution's coordinates in the basis, (S, size)."""
    turned = rotation[: len(triangle), : len(weights)] @ weights
    return torch.linalg.solve_triangular(triangle, turned, upper=True).T


def _strongest(rows: Tensor, drop: float) -> tuple[Tensor, Tensor, Tensor]:
    """T, B and W with rows = W^T (T B) and T B orthonormal, less directions weaker than `drop`."""
    transform, block, _, weights = _orthonormal(rows, _Basis(rows, 0))
    left, strength, _ = torch.linalg.svd(weights)
    left = left[:, strength >= drop * strength[0]]
    return left.T @ transform, block, left.mH @ weights


def _orthonormal(rows: Tensor, basis: _Basis) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """T, B, H and W with rows = H^T V + W^T (T B), where T B is orthonormal and orthogonal to V.

    T comes from the eigenvectors of B's Gram matrix, at a fifth of the cost of a QR factorisation:
    Stathopoulos and Wu, SIAM J. Scientific Computing 23, 2165 (2002). It overwrites `rows`.
    """
    precision, width = torch.finfo(rows.dtype), len(rows)
    overlaps = rows.new_zeros(basis.size, width)
    weights = torch.eye(width, dtype=rows.dtype, device=rows.device)
    for again in (False, True):  # normalising a nearly dependent block undoes its orthogonality
        overlap = basis.overlap(rows)
        overlaps += overlap.T @ weights
        gram = basis.add_to(rows, -overlap) @ rows.mH
        norms = gram.diagonal().real.clamp(min=precision.tiny).sqrt()
        power, vectors = torch.linalg.eigh(gram / norms / norms[:, None])
        power = power.clamp(min=FLOOR * precision.eps * power[-1].clamp(min=1))
        transform = (vectors / norms[:, None] / power.sqrt()).mH
        weights = (vectors * norms[:, None] * power.sqrt()).T @ weights
        lost = precision.eps * (power[-1] / power[0] + (transform @ overlap).norm())
        if again or (basis.size <= SINGLE_PASS_STEPS * width and lost < LOST):
            break
        rows = transform @ rows
    return transform, rows, overlaps, weights
