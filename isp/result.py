"""What `reconstruct` returns: a map, how far to trust it, and its picture and files."""

from collections.abc import Callable
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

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
from isp.solvers.outliers import describe
from isp.solvers.uncertainty import Linearised

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".pdf", ".svg")
SOLVED_TO_PRINT = 16  # scenes, at most, so that printing takes seconds
MISFIT_TOLERANCE = 1e-3  # of the forward solve behind a misfit
T = TypeVar("T")


def _solving(method: Callable[["Result"], T]) -> Callable[["Result"], T]:
    """Run as `reconstruct` runs a solver."""
    advice = "give fewer scenes at once, or fewer pixels"
    return devices.memory_errors(advice)(devices.full_precision()(torch.no_grad()(method)))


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
        self._chi = torch.cat([solution.chi for _, solution in parts]).to(torch.complex64)
        self.chi = shaped(self._chi)
        self.converged = self._flags(self._each("converged", True))
        self.history = self._each("history", [])

    @property
    def eps_r(self) -> Array:
        """The relative permittivity, (..., N, N)."""
        return self.geometry.eps_background * (1 + self.chi)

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
        levels = torch.stack([scene.noise for scene in self._scenes])
        return self._shaped(levels.square().nanmean(1).sqrt())

    @cached_property
    def left_out(self) -> Array:
        """(..., [F,] S, R), true for the measurements that the solver found to be outliers."""
        none = torch.zeros_like(self._physics.ops.mask)
        flags = [none if pairs is None else pairs for pairs in self._each("left_out", None)]
        return self._shaped(torch.stack(flags))

    @cached_property
    @_solving
    def std(self) -> Array:
        """The uncertainty of `eps_r`, (..., N, N): each cell's RMS error, with the prior's bias.

        It holds for the minimum that was found, and so only where the result is `trusted`.
        """
        maps = [Linearised(*pair).std() for pair in zip(self._scenes, self._chi, strict=True)]
        return self._shaped(abs(self.geometry.eps_background) * torch.stack(maps))

    @cached_property
    @_solving
    def doubts(self) -> list[list[str]]:
        """For each scene, in flat order, the reasons not to trust it."""
        pairs = self.geometry.mask.sum()
        shares = [1 - scene.physics.geometry.mask.sum() / pairs for scene in self._scenes]
        findings = self._each("findings", None)
        return list(map(trust.doubts, self._scenes, self._chi, findings, shares))

    @property
    def outliers(self) -> list[str]:
        """For each scene, in flat order, `left_out` in words; empty if nothing was."""
        mask = self._physics.ops.mask
        each = self._each("left_out", None)
        return ["" if pairs is None else describe(pairs, mask) for pairs in each]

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
        if any(self.outliers):
            scenes = sum(map(bool, self.outliers))
            lines.append(
                f"left out   {self.outliers[0] if count == 1 else f'outliers of {scenes} scenes'}"
            )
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
        """A picture of Re and Im eps_r, its uncertainty, the misfit by iteration, and any doubts.

        A notebook shows it; elsewhere, use `save` or the figure's `savefig`.

        Args:
            scene: which of several, in flat order.
        """
        from isp.report.figures import inversion  # `import isp` loads no matplotlib

        arrays, title = self._scene(scene)[0], title or self.title(scene)
        history, doubts = arrays["misfit_history"], self.doubts[scene or 0]
        left_out = self.outliers[scene or 0]
        title += f"; left out: {left_out}" * bool(left_out)
        return inversion(arrays["eps_r"], arrays["std"], self.geometry, history, title, doubts)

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
        names = ("eps_r", "std", "left_out", "misfit", "converged", "trusted")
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
        for name in ("eps_r", "std"):
            arrays[name] = arrays[name].reshape(self._chi.shape)[scene]
        arrays["left_out"] = arrays["left_out"].reshape(-1, *self.geometry.data_shape)[scene]
        return arrays | {"misfit_history": self.history[scene] or [verdict["misfit"]]}, verdict

    @cached_property
    def _scenes(self) -> list[Problem]:
        """Each scene's problem, less its outliers."""
        problems = (Problem.of(self._physics, data, self._snr) for data, _ in self._parts)
        scenes = chain(*(problem.scenes() for problem in problems))
        return list(map(Problem.without, scenes, self._each("left_out", None)))

    @cached_property
    @_solving
    def _misfits(self) -> list[Tensor]:
        """(B, F) for each part; infinite for a map too strong to simulate."""
        physics, misfits = self._physics, []
        for data, solution in self._parts:
            misfit = solution.misfit
            if misfit is None:
                predicted = physics.solve(solution.chi, MISFIT_TOLERANCE, strict=False).data
                misfit = physics.misfit(predicted, data).nan_to_num(torch.inf, torch.inf)
            misfits.append(misfit.to(data.device))
        return misfits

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
