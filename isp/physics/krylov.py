"""Iterative solve of the state equation: block GMRES over all sources, G_DOI by FFT."""

from collections.abc import Callable

import torch
from torch import Tensor

from isp.physics.operators import Convolution, Operators

BASIS_BYTES = 3e9  # limits on one cycle's Krylov basis
BASIS_VECTORS = 4096
SINGLE_PASS_STEPS = 8  # before lost orthogonality builds up, one Gram-Schmidt pass may do


class KrylovSolver:
    """Solves (I - s G_DOI s) y = s E_inc on the support of one scene; s^2 = chi and J = s y.

    Sources share one Krylov space, so a resonance found for one is found for all.
    """

    def __init__(self, ops: Operators, chi: Tensor, tolerance: float) -> None:
        rows, columns = chi[0].nonzero(as_tuple=True)
        self.cells = rows * chi.shape[-1] + columns
        self.root = chi[0, rows, columns].sqrt()
        self.tolerance = tolerance
        rows, columns = rows - rows.min(), columns - columns.min()
        self.green = Convolution(ops.kernel, int(rows.max()) + 1, int(columns.max()) + 1)
        self.box_cells = rows * self.green.width + columns

    def __call__(self, incident: Tensor) -> Tensor:
        """J for the incident fields (1, S, N, N), in that shape."""
        rhs = incident[0].flatten(1)[:, self.cells] * self.root
        j = incident.new_zeros(incident.shape)
        j[0].flatten(1)[:, self.cells] = block_gmres(self._scatter, rhs, self.tolerance) * self.root
        return j

    def _scatter(self, y: Tensor) -> Tensor:
        """s G_DOI s y, on the support's bounding box."""
        cells = self.box_cells.expand(len(y), -1)
        box = y.new_zeros(len(y), self.green.height, self.green.width)
        box.flatten(1).scatter_(1, cells, y * self.root)
        return self.green(box).flatten(1).gather(1, cells).mul_(self.root)


def block_gmres(apply: Callable[[Tensor], Tensor], rhs: Tensor, tolerance: float) -> Tensor:
    """One cycle of block GMRES for y - K y = rhs, with vectors as rows (S, n).

    It ends at a relative residual of `tolerance`, or when the basis is full.
    """
    length, target = rhs.shape[1], tolerance * rhs.norm()
    block, weights = _orthonormal(rhs, drop=tolerance / 10)
    width = len(block)
    capacity = min(length, BASIS_VECTORS, int(BASIS_BYTES / rhs[0].nbytes))
    capacity = max(capacity // width, 1) * width
    basis = rhs.new_empty(capacity + width, length)  # untouched pages cost no memory
    basis[:width] = block
    # The block Hessenberg matrix of I - K is kept as rotation^H triangle.
    rotation = torch.eye(width, dtype=rhs.dtype, device=rhs.device)
    triangle = rhs.new_zeros(0, 0)
    for size in range(width, capacity + 1, width):
        known, last = basis[:size], slice(size - width, size)
        block = apply(basis[last])
        column = rhs.new_zeros(size, width)
        below = torch.eye(width, dtype=rhs.dtype, device=rhs.device)
        for _ in range(2):  # normalising a nearly dependent block undoes its orthogonality
            overlap = block @ known.mH
            column -= overlap.T @ below
            block, factor = _orthonormal(block.addmm_(overlap, known, alpha=-1))
            below = factor @ below
            lost = torch.finfo(rhs.dtype).eps * overlap.norm() / torch.linalg.svdvals(factor)[-1]
            if size <= SINGLE_PASS_STEPS * width and lost < 10 * tolerance:
                break
        basis[size : size + width] = block
        column[last].diagonal().add_(1)

        column = rotation @ column
        turn, corner = torch.linalg.qr(torch.cat([column[last], -below]), mode="complete")
        column[last] = corner[:width]
        triangle = torch.cat([torch.nn.functional.pad(triangle, (0, 0, 0, width)), column], dim=1)
        rotation = torch.nn.functional.pad(rotation, (0, width, 0, width))
        rotation[size:, size:].fill_diagonal_(1)
        rotation[size - width :] = turn.mH @ rotation[size - width :]
        if (rotation[size:, :width] @ weights).norm() <= target:
            break
    y = torch.linalg.solve_triangular(triangle, rotation[:size, :width] @ weights, upper=True)
    return y.T @ known


def _orthonormal(rows: Tensor, drop: float = 0.0) -> tuple[Tensor, Tensor]:
    """Orthonormal rows Q and weights W with rows = W^T Q, less directions weaker than `drop`."""
    q, weights = torch.linalg.qr(rows.T)
    if not drop:
        return q.T, weights
    left, strength, _ = torch.linalg.svd(weights, full_matrices=False)
    left = left[:, strength >= drop * strength[0]]
    return (q @ left).T, left.mH @ weights
