"""The one object that does a geometry's physics."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from isp import devices
from isp.physics.arrays import as_complex, check_shape, complex_type, divide
from isp.physics.backprop import backpropagate
from isp.physics.detector import Detector, Magnitude
from isp.physics.geometry import Geometry
from isp.physics.green import VOLUME, Green
from isp.physics.incident import total_field
from isp.physics.jacobian import Block, Jacobian, Slopes
from isp.physics.knowledge import Knowledge
from isp.physics.material import Material
from isp.physics.operators import Operators, operators
from isp.physics.state import Scattering, State


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Physics:
    """The forward model of a geometry, and its derivatives.

    data = detector(G_mea J), where J = chi (E_inc + G_DOI J) and chi = material(x).

    It is immutable, and works on tensors, differentiably, on the geometry's grid as given. Data
    and fields have an axis F before S if the geometry lists its wavelengths. It also has the
    geometry's attributes, and serves wherever a geometry does.

    Args:
        geometry: a geometry, or a physics whose parts to keep.
        like: a tensor whose device and precision `ops` takes. Default: complex64 on the CPU.
            The methods follow their arguments.
    """

    geometry: Geometry
    material: Material
    ops: Green
    detector: Detector
    knowledge: Knowledge

    def __init__(
        self,
        geometry: "Geometry | Physics",
        like: Tensor | None = None,
        material: Material | None = None,
        detector: Detector | None = None,
        knowledge: Knowledge | None = None,
    ) -> None:
        if isinstance(geometry, Physics):
            vars(self).update(vars(geometry))
        else:
            vars(self).update(geometry=geometry, material=Material(), ops=None)
            vars(self).update(detector=Magnitude() if geometry.phaseless else Detector())
            vars(self).update(knowledge=Knowledge.of(geometry))
        if self.ops is None or (like is not None and not self.ops.each[0].suits(like)):
            each = tuple(operators(single, like) for single in self.geometry.per_frequency)
            vars(self).update(ops=Green(each, self.geometry.multifrequency))
        vars(self).update(material=material or self.material, detector=detector or self.detector)
        vars(self).update(knowledge=knowledge or self.knowledge)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "geometry":
            raise AttributeError(name)
        return getattr(self.geometry, name)

    def __repr__(self) -> str:
        return f"Physics({self.geometry}, {self.material}, {self.detector})"

    def at(self, frequencies: Sequence[int]) -> Self:
        """The physics at some of the geometry's wavelengths, by index. It keeps its axis F."""
        if list(frequencies) == list(range(len(self.ops))):
            return self
        part = copy(self)
        vars(part).update(
            geometry=self.geometry.at(frequencies),
            ops=Green(tuple(self.ops.each[n] for n in frequencies), multifrequency=True),
        )
        return part

    def without(self, pairs: Tensor) -> Self:
        """The physics in which some more pairs, ([F,] S, R), are not measured."""
        geometry, part = self.geometry, copy(self)
        geometry = geometry.replace(mask=geometry.mask & ~pairs.numpy(force=True))
        each = tuple(map(Operators.masked, self.ops, geometry.per_frequency))
        vars(part).update(geometry=geometry, ops=Green(each, geometry.multifrequency))
        return part

    def changed(self, like: Tensor, **changes: Any) -> "Physics":
        """With the same parts, for a geometry with some arguments changed."""
        geometry = self.geometry.replace(**changes)
        knowledge = self.knowledge.on(geometry.pixels)
        return Physics(geometry, like, self.material, self.detector, knowledge)

    @property
    def free(self) -> Tensor | None:
        """The cells (N, N) that are in the region and not known; None if all are."""
        ops, known = self.ops.each[0], self.knowledge.known
        return ops.region if known is None else ops.confined(known.isnan().to(ops.mask.device))

    def contrast(self, x: Tensor) -> Tensor:
        """chi as (..., [F,] 1, N, N), ready to multiply a field."""
        each = [self._contrast(ops, x)[..., None, :, :] for ops in Physics(self, x).ops]
        return self.ops.join(each, VOLUME)

    @devices.memory_errors("solve fewer scenes at once, or use fewer pixels")
    @devices.full_precision()
    def solve(self, x: Tensor, tolerance: float | None = None, strict: bool = True) -> State:
        """The fields and data of the unknowns x, (..., N, N).

        Args:
            tolerance: relative residual; by default 3e-5 in complex64 and 1e-10 in complex128.
            strict: raise a ValueError if a solve does not converge; otherwise give that scene NaN.
        """
        x = as_complex("x", x)
        check_shape("x", x, (self.geometry.pixels,) * 2)
        green = Physics(self, x).ops
        each = [Scattering(ops, self._contrast(ops, x), tolerance, strict) for ops in green]
        return State(x, green, self.detector, each)

    def linearise(self, state: State) -> Jacobian:
        """The derivative of the data with respect to the unknowns, at `state`."""
        blocks = []
        for one in state.each:
            modes, basis = one.receiver_fields()
            u, weights = one.ops.flat(one.e_tot), one.ops.mask.to(modes.real.dtype)
            blocks.append(Block(u, modes, basis, weights, one.e_sca_mea))
        return self._jacobian(state.x, blocks)

    def born(self, e_tot: Tensor | None = None) -> Jacobian:
        """The data equation G_mea (E_tot chi), linear in chi with E_tot held, or else E_inc."""
        green, blocks = Physics(self, e_tot).ops, []
        for ops, u in green.zip(green.e_inc if e_tot is None else e_tot, VOLUME):
            basis, modes = ops.receiver_modes
            weights, nothing = ops.mask.to(u.real.dtype), u.new_zeros(ops.mask.shape)
            blocks.append(Block(ops.flat(u), modes, basis, weights, nothing))
        return self._jacobian(u.new_zeros((self.geometry.pixels,) * 2), blocks)

    def project(self, x: Tensor) -> Tensor:
        """The nearest unknowns that agree with the region and with what is known."""
        x = self.knowledge.project(as_complex("x", x))
        return x if self.geometry.region is None else Physics(self, x).ops.each[0].confined(x)

    def data(self, recorded: Tensor) -> Tensor:
        """What a solver fits, from what the rig records: E_sca_mea itself, or else |E_tot|."""
        if not self.geometry.phaseless:
            return recorded
        empty = total_field(self.geometry, torch.zeros(self.geometry.data_shape).double()).abs()
        gain = (recorded - empty.to(recorded.device)) * Physics(self, recorded).ops.mask
        return gain.to(complex_type(recorded))

    def field(self, data: Tensor, guess: State | None = None) -> Tensor:
        """E_sca_mea from data. If they lack the phase, it is that of a guess, or of E_inc."""
        green, parts = Physics(self, data).ops, []
        for n, (ops, part) in enumerate(green.zip(data)):
            known = guess.each[n].e_sca_mea if guess else torch.zeros_like(part)
            parts.append(self.detector.field(part, known, ops))
        return green.join(parts)

    def backpropagate(self, e_sca_mea: Tensor) -> Tensor:
        """BP's image at each frequency, (..., F, N, N). It has that axis for one frequency too."""
        pairs = Physics(self, e_sca_mea).ops.zip(e_sca_mea)
        return torch.stack([backpropagate(ops, data) for ops, data in pairs], dim=-3)

    def norm(self, data: Tensor) -> Tensor:
        """||data|| at each frequency, (..., F), in double precision so that none underflows."""
        norms = torch.linalg.vector_norm(data, dim=(-2, -1), dtype=torch.complex128)
        return norms if self.ops.multifrequency else norms[..., None]

    def misfit(self, predicted: Tensor, measured: Tensor) -> Tensor:
        """||predicted - measured|| / ||measured|| at each frequency, (..., F)."""
        return divide(self.norm(predicted - measured), self.norm(measured)).float()

    def _contrast(self, ops: Operators, x: Tensor) -> Tensor:
        return ops.confined(self.material.contrast(x, ops.geometry))

    def _jacobian(self, x: Tensor, blocks: Sequence[Block]) -> Jacobian:
        green = Physics(self, x).ops
        plain = type(self.material) is Material and self.geometry.region is None
        slopes = [None if plain else Slopes.of(partial(self._contrast, ops), x) for ops in green]
        return Jacobian(slopes, green, self.detector, blocks)
