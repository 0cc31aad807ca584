"""The fields that some unknowns give rise to."""

from functools import cached_property, partial

import torch
from torch import Tensor

from isp.physics.detector import Detector
from isp.physics.equation import ConvergenceError, InducedCurrent, equations
from isp.physics.green import VOLUME, Green
from isp.physics.operators import Operators


class Scattering:
    """The forward problem of contrasts (..., N, N) at one frequency.

    Unless `strict`, a scene whose solve does not converge gets NaN in place of an error.
    """

    def __init__(self, ops: Operators, chi: Tensor, tolerance: float | None, strict: bool) -> None:
        self.ops, self.strict, self.shape = ops, strict, chi.shape[:-2]
        self.chi = chi.reshape(-1, *chi.shape[-2:])
        self._equations = partial(equations, ops, self.chi, tolerance=tolerance)
        # One scene keeps its factors for the next illumination. Those of many would fill memory.
        self._kept = list(self._equations()) if len(self.chi) == 1 else None
        self.j = self.current(ops.e_inc)
        self.e_sca_mea = ops.g_mea(self.j)

    def current(self, incident: Tensor) -> Tensor:
        """J (..., C K, N, N) under the incident fields (C K, N, N)."""
        currents: dict[int, Tensor] = {}
        for scenes, equation in self._kept or self._equations():
            try:
                j = InducedCurrent.apply(self.chi[scenes], equation, incident)
            except ConvergenceError:
                if self.strict:
                    raise
                j = incident.new_full((len(scenes), *incident.shape), torch.nan)
            currents |= dict(zip(scenes, j, strict=True))
        ordered = [currents[scene] for scene in range(len(self.chi))]
        return (j if self._kept else torch.stack(ordered)).view(self.shape + incident.shape)

    @cached_property
    def e_tot(self) -> Tensor:
        return self.ops.g_doi(self.j).add_(self.ops.e_inc)

    def receiver_fields(self) -> tuple[Tensor, Tensor | None]:
        """The total fields V of G_mea's rows, as V = basis @ modes: (..., K, C N N) and (R, K).

        Where the receivers are the sources, V is a multiple of E_tot and needs no solve.
        """
        ops = self.ops
        if ops.reciprocal_factor is not None:
            return ops.flat(self.e_tot) * ops.reciprocal_factor, None
        basis, modes = ops.receiver_modes
        return ops.flat(ops.g_doi(self.current(ops.unflat(modes)))).add_(modes), basis


class State:
    """What `Physics.solve` returns. Its tensors are differentiable in the unknowns.

    Attributes:
        x: the unknowns, (..., N, N).
        data: what the detector records, (..., [F,] S, R).
        each: the solution at each frequency.
    """

    def __init__(self, x: Tensor, ops: Green, detector: Detector, each: list[Scattering]) -> None:
        self.x, self.each, self._ops = x, each, ops
        self.data = ops.join([detector.data(one.e_sca_mea, one.ops) for one in each])

    @cached_property
    def j(self) -> Tensor:
        """J = chi E_tot, (..., [F,] S, N, N)."""
        return self._ops.join([one.j for one in self.each], VOLUME)

    @cached_property
    def e_tot(self) -> Tensor:
        """E_tot = E_inc + G_DOI J, (..., [F,] S, N, N)."""
        return self._ops.join([one.e_tot for one in self.each], VOLUME)
