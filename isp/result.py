"""What `reconstruct` returns: a map, how far to trust it, and its picture and files."""

from collections.abc import Callable
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from isp import checks, devices
from isp.data.results import WRITERS
from isp.physics.arrays import Array, rms
from isp.physics.geometry import Geometry
from isp.physics.physics import Physics
from isp.solvers import trust
from isp.solvers.base import Problem, Solution, Solver

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".pdf", ".svg")
SOLVED_TO_PRINT = 16  # scenes, at most, so that printing takes seconds
MISFIT_TOLERANCE = 1e-3  # of the forward solve behind a misfit


class Result:
    """Its arrays are NumPy arrays or tensors, like the measurements. It prints as a summary.

    Attributes:
        chi: the contrast, (..., N, N).
        converged: (...), whether the solver stopped by its own criterion.
        history: for each scene, in flat order, the solver's data misfit by iteration.
        solver: the solver that ran.
        method: its name.
    """

    def __init__(
        self,
        geometry: Geometry,
        physics: Physics,
        snr: float | None,
        solver: Solver,
        method: str,
        parts: list[tuple[Tensor, Solution]],
        shaped: Callable[[Tensor], Array],
    ) -> None:
        self.geometry, self.solver, self.method = geometry, solver, method
        self._physics, self._snr, self._parts, self._shaped = physics, snr, parts, shaped
        self._chi = torch.cat([solution.chi for _, solution in parts])
        self.chi = shaped(self._chi)
        self.converged = self._flags(self._each("converged", True))
        self.history = self._each("history", [])

    @property
    def eps_r(self) -> Array:
        """The relative permittivity, (..., N, N)."""
        return self.geometry.background * (1 + self.chi)

    @property
    def judged(self) -> bool:
        """Whether the solver computed `misfit`. If not, asking for it costs a forward solve."""
        return self._parts[0][1].misfit is not None

    @property
    def misfit(self) -> Array:
        """||simulate(chi) - E_sca_mea|| / ||E_sca_mea||, (...), as the RMS over frequencies."""
        return self._shaped(rms(torch.cat(self._misfits)))

    @property
    def noise(self) -> Array:
        """||noise|| / ||E_sca_mea||, (...): from `snr`, or estimated; NaN if it cannot be."""
        levels = torch.cat([problem.noise for problem in self._problems])
        return self._shaped(levels.square().nanmean(1).sqrt())

    @cached_property
    def doubts(self) -> list[list[str]]:
        """For each scene, in flat order, the reasons not to trust it."""
        parts = zip(self._problems, self._parts, self._misfits, strict=True)
        estimated = self._snr is None
        return [
            reasons
            for problem, (_, solution), misfit in parts
            for reasons in trust.doubts(problem, solution, misfit, estimated)
        ]

    @property
    def trusted(self) -> Array:
        """(...), true where there are no `doubts`."""
        return self._flags([not reasons for reasons in self.doubts])

    def __repr__(self) -> str:
        count, pixels = len(self._chi), self.geometry.pixels
        eps_r, noise = _numpy(self.eps_r), _numpy(self.noise)

        def tally(flags: Array) -> str:
            return (
                f"{int(flags.sum())} of {count}" if count > 1 else ("no", "yes")[int(flags.sum())]
            )

        lines = [
            f"{self.method}: {count} scene{'s' * (count > 1)} on {pixels} x {pixels} cells",
            f"eps_r      {_span(eps_r.real, '.3g')}, imaginary part {_span(eps_r.imag, '.3g')}",
            f"noise      {'unknown' if np.isnan(noise).any() else _span(noise, '.1%')}",
            f"converged  {tally(self.converged)}",
        ]
        if self.judged or count <= SOLVED_TO_PRINT or "_misfits" in vars(self):
            lines.append(f"misfit     {_span(_numpy(self.misfit), '.1%')}")
            lines.append(f"trusted    {tally(self.trusted)}")
            lines += [f"doubt      {doubt}" for doubt in self.doubts[0] if count == 1]
        else:
            lines.append("misfit and trusted take a forward solve a scene: ask for them by name")
        return "\n  ".join(lines)

    def title(self, scene: int | None = None) -> str:
        """A scene's method, misfit and convergence, in one line."""
        verdict = self._scene(scene)[1]
        status = "converged" if verdict["converged"] else "not converged"
        return f"{self.method}, misfit {verdict['misfit']:.1%}, {status}"

    def plot(self, scene: int | None = None, title: str | None = None) -> "Figure":
        """A picture of Re and Im eps_r, the misfit by iteration, and any doubts.

        A notebook shows it; elsewhere, use `save` or the figure's `savefig`.

        Args:
            scene: which of several, in flat order.
        """
        from isp.report.figures import inversion  # `import isp` loads no matplotlib

        arrays, title = self._scene(scene)[0], title or self.title(scene)
        history, doubts = arrays["misfit_history"], self.doubts[scene or 0]
        return inversion(arrays["eps_r"], self.geometry, history, title, doubts)

    def save(self, path: str | Path, scene: int | None = None) -> None:
        """Write arrays to .h5, .mat or .npz, or the picture to .png, .pdf or .svg.

        Args:
            scene: which of several, in flat order. Without it, arrays hold every scene.
        """
        path = Path(path).expanduser()
        suffix = checks.choice("the file's suffix", path.suffix.lower(), (*WRITERS, *PICTURES))
        if suffix in PICTURES:
            from isp.report.figures import save_figure

            save_figure(self.plot(scene), path)
        else:
            whole = scene is None and len(self._chi) > 1
            arrays, verdict = self._all_scenes() if whole else self._scene(scene)
            WRITERS[suffix](path, arrays, method=self.method, **verdict)

    def _all_scenes(self) -> tuple[dict[str, Any], dict[str, Any]]:
        names = ("eps_r", "misfit", "converged", "trusted")
        arrays = {name: _numpy(getattr(self, name)) for name in names}
        return arrays | {"x": self.geometry.axis, "y": self.geometry.axis}, {}

    def _scene(self, scene: int | None) -> tuple[dict[str, Any], dict[str, Any]]:
        """One scene's arrays, and its verdict."""
        count = len(self._chi)
        if scene is None and count > 1:
            raise ValueError(f"there are {count} scenes: give scene=0 or another")
        scene = checks.integer("scene", scene or 0, 0, count - 1)
        arrays = self._all_scenes()[0]
        verdict = {n: arrays.pop(n).flat[scene].item() for n in ("misfit", "converged", "trusted")}
        arrays["eps_r"] = arrays["eps_r"].reshape(self._chi.shape)[scene]
        return arrays | {"misfit_history": self.history[scene] or [verdict["misfit"]]}, verdict

    @cached_property
    def _problems(self) -> list[Problem]:
        return [Problem.of(self._physics, data, self._snr) for data, _ in self._parts]

    @cached_property
    @devices.memory_errors("give fewer scenes at once, or fewer pixels")
    def _misfits(self) -> list[Tensor]:
        """(B, F) for each part."""
        physics = self._physics
        return [
            physics.misfit(physics.solve(solution.chi, MISFIT_TOLERANCE).data, data)
            if solution.misfit is None
            else solution.misfit.to(data.device)
            for data, solution in self._parts
        ]

    def _each(self, name: str, default: Any) -> list[Any]:
        """A field of `Solution` for every scene."""
        values = ((getattr(solution, name), len(data)) for data, solution in self._parts)
        return list(chain(*([default] * count if v is None else v for v, count in values)))

    def _flags(self, values: list[Any]) -> Array:
        return self._shaped(torch.tensor(list(map(bool, values))).to(self._chi.device))


def _numpy(values: Array) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, Tensor) else values


def _span(values: np.ndarray, style: str) -> str:
    return " to ".join(dict.fromkeys(format(end, style) for end in (values.min(), values.max())))
