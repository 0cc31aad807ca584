"""What `reconstruct` returns: a map, how far to trust it, and its picture and files."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from isp import checks, devices, progress
from isp.data.results import WRITERS
from isp.physics.arrays import Array, abs2, as_numpy, rms
from isp.physics.geometry import Geometry
from isp.physics.media import conductivity
from isp.physics.physics import Physics
from isp.report import profile
from isp.solvers import trust
from isp.solvers.base import Problem, Solution, Solver
from isp.solvers.outliers import describe
from isp.solvers.parallel import for_each
from isp.solvers.residual_noise import with_noise
from isp.solvers.uncertainty import Linearised

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".pdf", ".svg")
VERDICT = ("misfit", "converged", "trusted")
SOLVED_TO_PRINT = 16  # scenes, at most, so that printing takes seconds
MISFIT_TOLERANCE = 1e-3  # of the forward solve behind a misfit


def _solving[T](method: Callable[..., T]) -> Callable[..., T]:
    """Run as `reconstruct` runs a solver."""
    advice = "give fewer scenes at once, or fewer pixels"
    method = progress.shown("Judging the image")(torch.no_grad()(method))
    return devices.memory_errors(advice)(devices.full_precision()(method))


class Result:
    """The image that `reconstruct` found, and how far to trust it. It prints as a summary.

    Its arrays are NumPy arrays or tensors, like the measurements. In shapes, `...` stands for the
    measurements' leading axes, which count scenes.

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
        self._materials = [kind or physics.material for kind in self._each("materials", None)]
        each = zip(self._materials, self._chi, strict=True)
        self.chi = shaped(torch.stack([material.reported(x, geometry) for material, x in each]))
        self.converged = self._flags(self._each("converged", True))
        self.history = self._each("history", [])
        self._doubts: dict[int, list[str]] = {}  # of the scenes that have been judged

    @property
    def frequency(self) -> float:
        """The frequency of the maps, in Hz. Of several, it is the nearest to the band's middle."""
        return self.geometry.frequencies[self.geometry.middle]

    @property
    def eps_r(self) -> Array:
        """The relative permittivity, (..., N, N)."""
        return self.geometry.eps_background * (1 + self.chi)

    @property
    def conductivity(self) -> Array:
        """The conductivity w eps_0 Im eps_r, in S/m, (..., N, N)."""
        return conductivity(self.eps_r, self.frequency)

    @property
    def metal(self) -> Array:
        """(..., N, N), true for the cells that are metal. Their `eps_r` is `isp.METAL`."""
        each = zip(self._materials, self._chi, strict=True)
        return self._shaped(torch.stack([material.metal(x) for material, x in each]))

    @property
    def spectrum(self) -> Array:
        """eps_r at each of the geometry's frequencies, (..., F, N, N), by the fitted dispersion."""
        pairs = zip(self._scenes, self._chi, strict=True)
        chi = torch.stack([scene.physics.contrast(x) for scene, x in pairs])
        backgrounds = torch.tensor(self.geometry.backgrounds).to(chi)[:, None, None]
        eps_r = backgrounds * (1 + chi.view(len(chi), -1, *chi.shape[-2:]))
        return self._shaped(eps_r)

    def profile(self, cut: Any = None, scene: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Points (K, 2) on a straight line, in metres, and eps_r there, which is NaN in metal.

        Args:
            cut: the line's ends, [x0, y0, x1, y1]. By default it crosses the square through the
                centre and the strongest part.
            scene: which of several, in flat order.
        """
        index, geometry = self._index(scene), self.geometry
        strength, shown = as_numpy(abs2(self._chi[index])), as_numpy(self._shown)
        image = np.where(as_numpy(self.metal), np.nan, shown).reshape(self._chi.shape)[index]
        ends = (
            profile.through_peak(strength, geometry)
            if cut is None
            else profile.ends_of(cut, geometry)
        )
        return profile.along(ends, image, geometry)

    @property
    def _shown(self) -> Array:
        return self.eps_r

    @property
    def judged(self) -> bool:
        """Whether the solver computed `misfit`. If not, asking for it costs a forward solve."""
        return self._parts[0][1].misfit is not None

    @property
    def misfit(self) -> Array:
        """||simulate(chi) - E_sca_mea|| / ||E_sca_mea||, (...), as the RMS over frequencies."""
        return self._shaped(rms(self._misfits))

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

    @property
    def doubts(self) -> list[list[str]]:
        """For each scene, in flat order, the reasons not to trust it."""
        return self._doubts_of(range(len(self._chi)))

    @property
    def outliers(self) -> list[str]:
        """For each scene, in flat order, `left_out` in words; empty if nothing was."""
        mask = self._physics.ops.mask
        each = self._each("left_out", None)
        return ["" if pairs is None else describe(pairs, mask) for pairs in each]

    @property
    def trusted(self) -> Array:
        """Whether each scene is free of `doubts`, (...)."""
        hopeful = [n for n, hopeless in enumerate(self._hopeless) if not hopeless]
        doubts = dict(zip(hopeful, self._doubts_of(hopeful), strict=True))
        return self._flags([doubts.get(n) == [] for n in range(len(self._chi))])

    @property
    def _hopeless(self) -> list[bool]:
        return list(map(trust.hopeless, self._scenes, self._misfits))

    @_solving
    def _doubts_of(self, indices: Sequence[int]) -> list[list[str]]:
        new, pairs = [n for n in indices if n not in self._doubts], self.geometry.mask.sum()
        shares = [1 - scene.physics.geometry.mask.sum() / pairs for scene in self._scenes]
        columns = self._chi, self._misfits, self._each("findings", None), shares
        others = ([column[n] for n in new] for column in columns)
        found = for_each(trust.doubts, [self._scenes[n] for n in new], *others)
        self._doubts.update(zip(new, found, strict=True))
        return [self._doubts[n] for n in indices]

    def __repr__(self) -> str:
        count, pixels = len(self._chi), self.geometry.pixels
        metal, noise = as_numpy(self.metal), as_numpy(self.noise)
        eps_r = as_numpy(self.eps_r)[~metal]

        def tally(flags: Array) -> str:
            return (
                f"{int(flags.sum())} of {count}" if count > 1 else ("no", "yes")[int(flags.sum())]
            )

        lines = [
            f"{self.method}: {count} scene{'s' * (count > 1)} on {pixels} x {pixels} cells"
            + f", at {self.frequency / 1e9:.4g} GHz" * self.geometry.multifrequency,
            f"eps_r      {_span(eps_r.real, '.3g')}, imaginary part {_span(eps_r.imag, '.3g')}",
            f"noise      {'unknown' if np.isnan(noise).any() else _span(noise, '.1%')}",
            f"converged  {tally(self.converged)}",
        ]
        if metal.any():
            lines.append(f"metal      {metal.sum():,} cells")
        if any(self.outliers):
            scenes = sum(map(bool, self.outliers))
            lines.append(
                f"left out   {self.outliers[0] if count == 1 else f'outliers of {scenes} scenes'}"
            )
        if self.judged or count <= SOLVED_TO_PRINT or "_misfits" in vars(self):
            lines.append(f"misfit     {_span(as_numpy(self.misfit), '.1%')}")
            lines.append(f"trusted    {tally(self.trusted)}")
            lines += [f"doubt      {doubt}" for doubt in self.doubts[0]] if count == 1 else []
        else:
            lines.append("misfit and trusted take a forward solve a scene: ask for them by name")
        return "\n  ".join(lines)

    def title(self, scene: int | None = None) -> str:
        """A scene's method, misfit and convergence, in one line."""
        index = self._index(scene)
        status = "converged" if as_numpy(self.converged).flat[index] else "not converged"
        return f"{self.method}, misfit {as_numpy(self.misfit).flat[index]:.1%}, {status}"

    def plot(self, scene: int | None = None, title: str | None = None, cut: Any = None) -> "Figure":
        """A picture of the permittivity, conductivity and uncertainty, a `profile`, and any doubts.

        A notebook shows it; elsewhere, use `save` or the figure's `savefig`.

        Args:
            scene, cut: as for `profile`.
        """
        from isp.report.inversion import inversion  # `import isp` loads no matplotlib

        index, title = self._index(scene), title or self.title(scene)
        title += f"; left out: {self.outliers[index]}" * bool(self.outliers[index])
        return inversion(self._scene(index, cut)[0], self.geometry, title, self.doubts[index])

    def save(self, path: str | Path, scene: int | None = None, cut: Any = None) -> None:
        """Write arrays to .h5, .mat or .npz, or the picture to .png, .pdf or .svg.

        Args:
            scene, cut: as for `profile`. Without `scene`, arrays hold every scene.
        """
        path = Path(path).expanduser()
        suffix = checks.choice("the file's suffix", path.suffix.lower(), (*WRITERS, *PICTURES))
        if suffix in PICTURES:
            from isp.report.figures import save_figure

            save_figure(self.plot(scene, cut=cut), path)
        elif scene is None and len(self._chi) > 1:
            verdicts = {name: as_numpy(getattr(self, name)) for name in (*VERDICT, "left_out")}
            WRITERS[suffix](path, self._maps() | verdicts | self._axes, method=self.method)
        else:
            arrays, verdict = self._scene(self._index(scene), cut)
            WRITERS[suffix](path, arrays, method=self.method, **verdict)

    def _maps(self) -> dict[str, Any]:
        return {
            name: as_numpy(getattr(self, name))
            for name in ("eps_r", "conductivity", "metal", "std")
        }

    @property
    def _axes(self) -> dict[str, Any]:
        return {"x": self.geometry.axis, "y": self.geometry.axis, "frequency": self.frequency}

    def _index(self, scene: int | None) -> int:
        count = len(self._chi)
        if scene is None and count > 1:
            raise ValueError(f"there are {count} scenes: give scene=0 or another")
        return checks.integer("scene", scene or 0, 0, count - 1)

    def _scene(self, index: int, cut: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """One scene's arrays, and its verdict."""
        verdict = {name: as_numpy(getattr(self, name)).flat[index].item() for name in VERDICT}
        arrays = {name: v.reshape(self._chi.shape)[index] for name, v in self._maps().items()}
        arrays["left_out"] = as_numpy(self.left_out).reshape(-1, *self.geometry.data_shape)[index]
        arrays["profile_points"], arrays["profile"] = self.profile(cut, index)
        arrays["misfit_history"] = self.history[index] or [verdict["misfit"]]
        return arrays | self._axes, verdict

    @cached_property
    @_solving
    def _scenes(self) -> list[Problem]:
        """Each scene's problem, with its fitted material and without its outliers."""
        problems = (Problem.of(self._physics, data, self._snr) for data, _ in self._parts)
        scenes = chain(*(problem.scenes() for problem in problems))
        fitted = map(Problem.made_of, scenes, self._materials)
        screened = map(Problem.without, fitted, self._each("left_out", None))
        return list(map(with_noise, screened, self._chi))

    @cached_property
    @_solving
    def _misfits(self) -> Tensor:
        """(B, F); infinite for a map too strong to simulate."""
        physics, misfits = self._physics, []
        for data, solution in self._parts:
            misfit = solution.misfit
            if misfit is None:
                predicted = physics.solve(solution.chi, MISFIT_TOLERANCE, strict=False).data
                misfit = physics.misfit(predicted, data).nan_to_num(torch.inf, torch.inf)
            misfits.append(misfit.to(data.device))
        return torch.cat(misfits)

    def _each(self, name: str, default: Any) -> list[Any]:
        """A field of `Solution` for every scene."""
        values = ((getattr(solution, name), len(data)) for data, solution in self._parts)
        return list(chain(*([default] * count if v is None else v for v, count in values)))

    def _flags(self, values: list[Any]) -> Array:
        return self._shaped(torch.tensor(list(map(bool, values))).to(self._chi.device))


def _span(values: np.ndarray, style: str) -> str:
    return " to ".join(dict.fromkeys(format(end, style) for end in (values.min(), values.max())))
