"""Iterative solve of the state equation: block GMRES over all sources, G_DOI by FFT."""

from collections.abc import Callable

import torch
from torch import Tensor

from isp import devices
from isp.physics import contrasts
from isp.physics.operators import Operators

BASIS_BYTES = 3e9  # limits on one cycle's Krylov basis
BASIS_VECTORS = 4096
FIRST_BLOCKS = 8  # that the basis starts with: enough for a weak scatterer
SINGLE_PASS_STEPS = 8  # before lost orthogonality builds up, one Gram-Schmidt pass may do


class KrylovSolver:
    """Solves (I - s G_DOI chi / s) y = s E_inc on one scene's support; s^2 is the mean chi.

    Sources share one Krylov space, so a resonance found for one is found for all.
    """

    def __init__(self, ops: Operators, chi: Tensor, tolerance: float) -> None:
        mean = contrasts.mean_of(chi)[0]
        rows, columns = mean.nonzero(as_tuple=True)
        self.cells = rows * chi.shape[-1] + columns
        self.root = mean[rows, columns].sqrt()
        self.factor = (chi[..., rows, columns] / self.root)[..., None, :]  # cells as one row
        self.tolerance = tolerance
        rows, columns = rows - rows.min(), columns - columns.min()
        self.box = int(rows.max()) + 1, int(columns.max()) + 1
        self.green, self.box_cells = ops.polarisation.g_doi(*self.box), rows * self.box[1] + columns
        self.length = ops.components * len(self.cells)  # of one source's vector

    def __call__(self, incident: Tensor) -> Tensor:
        """J for the incident fields (1, S, N, N), in that shape."""
        rhs = incident[0].flatten(1)[:, self.cells] * self.root
        j = incident.new_zeros(incident.shape)
        y = block_gmres(self._scatter, rhs.reshape(-1, self.length), self.tolerance)
        j[0].flatten(1)[:, self.cells] = self._current(y)
        return j

    def _current(self, y: Tensor) -> Tensor:
        """J = chi y / s on the support."""
        return contrasts.times(self.factor, y.reshape(1, -1, 1, len(self.cells)))[0, :, 0]

    def _scatter(self, y: Tensor) -> Tensor:
        """s G_DOI J, on the support's bounding box."""
        j = self._current(y)
        cells, box = self.box_cells.expand(len(j), -1), j.new_zeros(len(j), *self.box)
        box.flatten(1).scatter_(1, cells, j)
        return self.green(box).flatten(1).gather(1, cells).mul_(self.root).view(-1, self.length)


class _Basis:
    """Orthonormal rows, at most `capacity`, in pieces that double in size so that none is moved."""

    def __init__(self, block: Tensor, capacity: int) -> None:
        self.capacity, self.size = capacity, 0
        self.pieces: list[Tensor] = []  # the filled part of each
        self.room = block[:0]
        self.append(block)

    def append(self, block: Tensor) -> None:
        if not self.pieces or len(self.pieces[-1]) == len(self.room):
            rows = min(max(self.size, FIRST_BLOCKS * len(block)), self.capacity - self.size)
            self.room = block.new_empty(rows, block.shape[1])
            self.pieces.append(self.room[:0])
        filled = len(self.pieces[-1])
        self.room[filled : filled + len(block)] = block
        self.pieces[-1] = self.room[: filled + len(block)]
        self.size += len(block)

    def overlap(self, block: Tensor) -> Tensor:
        """block V^H."""
        return torch.cat([block @ piece.mH for piece in self.pieces], dim=1)

    def add_to(self, block: Tensor, weights: Tensor) -> Tensor:
        """block + weights V, in place."""
        parts = weights.split([len(piece) for piece in self.pieces], dim=1)
        for part, piece in zip(parts, self.pieces, strict=True):
            block.addmm_(part, piece)
        return block


def block_gmres(apply: Callable[[Tensor], Tensor], rhs: Tensor, tolerance: float) -> Tensor:
    """One cycle of block GMRES for y - K y = rhs, with vectors as rows (S, n).

    It ends at a relative residual of `tolerance`, or when the basis is full. See Saad,
    Iterative Methods for Sparse Linear Systems (2003), section 6.12.
    """
    length, target = rhs.shape[1], tolerance * rhs.norm()
    block, weights = _orthonormal(rhs, drop=tolerance / 10)
    width = len(block)
    room = min(BASIS_BYTES, devices.memory(rhs.device) / 3)
    capacity = min(length, BASIS_VECTORS, int(room / rhs[0].nbytes))
    capacity = max(capacity // width, 1) * width
    basis = _Basis(block, capacity)
    # The block Hessenberg matrix of I - K is kept as rotation^H triangle.
    rotation = torch.eye(width, dtype=rhs.dtype, device=rhs.device)
    triangle = rhs.new_zeros(0, 0)
    for size in range(width, capacity + 1, width):
        last = slice(size - width, size)
        block = apply(block)
        column = rhs.new_zeros(size, width)
        below = torch.eye(width, dtype=rhs.dtype, device=rhs.device)
        for _ in range(2):  # normalising a nearly dependent block undoes its orthogonality
            overlap = basis.overlap(block)
            column -= overlap.T @ below
            block, factor = _orthonormal(basis.add_to(block, -overlap))
            below = factor @ below
            lost = torch.finfo(rhs.dtype).eps * overlap.norm() / torch.linalg.svdvals(factor)[-1]
            if size <= SINGLE_PASS_STEPS * width and lost < 10 * tolerance:
                break
        column[last].diagonal().add_(1)

        column = rotation @ column
        turn, corner = torch.linalg.qr(torch.cat([column[last], -below]), mode="complete")
        column[last] = corner[:width]
        triangle = torch.cat([torch.cat([triangle, rhs.new_zeros(width, size - width)]), column], 1)
        rotation = torch.nn.functional.pad(rotation, (0, width, 0, width))
        rotation[size:, size:].fill_diagonal_(1)
        rotation[size - width :] = turn.mH @ rotation[size - width :]
        if size == capacity or (rotation[size:, :width] @ weights).norm() <= target:
            break
        basis.append(block)
    y = torch.linalg.solve_triangular(triangle, rotation[:size, :width] @ weights, upper=True)
    return basis.add_to(rhs.new_zeros(rhs.shape), y.T)


def _orthonormal(rows: Tensor, drop: float = 0.0) -> tuple[Tensor, Tensor]:
    """Orthonormal rows Q and weights W with rows = W^T Q, less directions weaker than `drop`."""
    q, weights = torch.linalg.qr(rows.T)
    if not drop:
        return q.T, weights
    left, strength, _ = torch.linalg.svd(weights, full_matrices=False)
    left = left[:, strength >= drop * strength[0]]
    return (q @ left).T, left.mH @ weights
