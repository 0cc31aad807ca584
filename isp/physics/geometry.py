"""Where the antennas and the cells are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from isp import checks
from isp.physics.media import at_frequencies
from isp.physics.region import cells_of, shape_of

SPEED_OF_LIGHT = 299_792_458.0
KERNELS = ("corrected", "richmond")
POLARISATIONS = ("TM", "TE")
MAX_PIXELS = 2048
SAME_PLACE = 1e-5  # of the domain's side: above the rounding of positions in single precision


def ring(count: int, radius: float, start: float = 0.0, span: float = 360.0) -> NDArray:
    """Positions (count, 2) in metres; antenna n is at start + span n / count degrees."""
    steps = np.arange(checks.integer("count", count, high=100_000)) / count
    angles = np.deg2rad(checks.number("start", start) + checks.number("span", span) * steps)
    return checks.positive("radius", radius) * np.stack([np.cos(angles), np.sin(angles)], axis=1)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Geometry:
    """A measurement set-up around a square domain centred on the origin.

    Args:
        wavelength: in vacuum, metres. A list of F gives all fields an axis F before S.
        size: side of the domain, metres.
        pixels: cells along a side, N.
        sources: line sources (S, 2), metres. Each radiates amplitude (i/4) H0(k r).
        receivers: (R, 2), metres.
        kernel: "corrected" (corrected trapezoidal rule) or "richmond" (pulse basis).
        mask: (S, R) or (F, S, R), true for the pairs that were measured. Default: all.
        plane_waves: in place of `sources`, directions of travel (S,) in degrees from +x.
            Each is amplitude exp(i k d.r).
        background: relative permittivity of the medium, complex if it is lossy. For a dispersive
            one, a value for each wavelength, or a `Debye` model, which is kept as those values.
        amplitude: complex factor on every incident field.
        region: the cells that may differ from the background; antennas may stand anywhere outside
            them. A mask over the square, {"radius": r, "centre": (x, y)} or a polygon's
            {"outline": corners}, in metres. It is kept as a mask (N, N). Default: the square.
        polarisation: "TM", where the fields are E_z, or "TE", where they are H_z.
        phaseless: whether the receivers record only |E_tot|. Self terms then have no value, and
            are masked.
    """

    wavelength: float | tuple[float, ...]
    size: float
    pixels: int
    sources: NDArray | None
    receivers: NDArray
    kernel: str
    mask: NDArray
    plane_waves: NDArray | None
    background: complex | tuple[complex, ...]
    amplitude: complex
    region: NDArray | None
    polarisation: str
    phaseless: bool

    def __init__(
        self,
        wavelength: ArrayLike,
        size: float,
        pixels: int,
        sources: ArrayLike | None = None,
        receivers: ArrayLike | None = None,
        kernel: str = "corrected",
        mask: ArrayLike | None = None,
        plane_waves: ArrayLike | None = None,
        background: Any = 1.0,
        amplitude: complex | str = 1.0,
        region: Any = None,
        polarisation: str = "TM",
        phaseless: bool = False,
    ) -> None:
        if (sources is None) == (plane_waves is None):
            raise ValueError("give either sources or plane_waves")
        lengths = _array("wavelength", wavelength, "a number or a list", 0, 1)
        wavelengths = tuple(checks.positive("wavelength", value) for value in lengths.flat)
        size = checks.positive("size", size)
        vars(self).update(
            wavelength=wavelengths if lengths.ndim else wavelengths[0],
            size=size,
            pixels=checks.integer("pixels", pixels, high=MAX_PIXELS),
            sources=None if sources is None else _antennas("sources", sources),
            receivers=_antennas("receivers", receivers),
            kernel=checks.choice("kernel", kernel, KERNELS),
            plane_waves=None
            if plane_waves is None
            else _array("plane_waves", plane_waves, "a list of angles", 1),
            amplitude=checks.complex_number("amplitude", amplitude),
            polarisation=checks.choice("polarisation", str(polarisation).upper(), POLARISATIONS),
            phaseless=checks.flag("phaseless", phaseless),
        )
        vars(self)["background"] = _background(background, self.frequencies)
        vars(self)["region"] = self._cells(region)
        vars(self)["mask"] = _mask(mask, self.data_shape)
        if phaseless:
            vars(self)["mask"] = _mask(self.mask & ~self.self_terms, self.data_shape)
        if (self.polarisation, kernel) == ("TE", "richmond"):
            raise ValueError('the kernel "richmond" is for TM alone: leave it out')

    @classmethod
    def paper(cls, **changes: Any) -> Geometry:
        """The paper's set-up: 36 antennas at 10 wavelengths, 5.6 wavelengths in 64 cells."""
        antennas = ring(36, 0.75)
        paper: dict[str, Any] = {"wavelength": 0.075, "size": 0.42, "pixels": 64}
        paper.update({"sources": antennas, "receivers": antennas}, **changes)
        return cls(**paper)

    def replace(self, **changes: Any) -> Geometry:
        """A copy with some arguments changed."""
        implied = self.phaseless and changes.get("phaseless", True) and self.self_terms
        if (self.mask | implied).all():  # it then fits any number of antennas
            changes.setdefault("mask", None)
        if self.dispersive and "wavelength" in changes and "background" not in changes:
            known = dict(zip(self.wavelengths, self.backgrounds, strict=True))
            wanted = np.ravel(changes["wavelength"]).tolist()
            if not known.keys() >= set(wanted):
                raise ValueError("give the dispersive background anew for other wavelengths")
            changes["background"] = [known[length] for length in wanted]
        if self.region is not None and "region" not in changes:
            changes["region"] = shape_of(self.region, self.size)  # in its place, on any square
        return replace(self, **changes)

    def at(self, frequencies: Sequence[int]) -> Geometry:
        """At some of several wavelengths, by index."""
        wavelengths = [self.wavelengths[n] for n in frequencies]
        return self.replace(wavelength=wavelengths, mask=self.mask[list(frequencies)])

    @property
    def multifrequency(self) -> bool:
        """Whether fields have a frequency axis."""
        return isinstance(self.wavelength, tuple)

    @property
    def wavelengths(self) -> tuple[float, ...]:
        """In vacuum, metres; a tuple even if there is only one."""
        return self.wavelength if isinstance(self.wavelength, tuple) else (self.wavelength,)

    @property
    def frequencies(self) -> tuple[float, ...]:
        """In Hz."""
        return tuple(SPEED_OF_LIGHT / wavelength for wavelength in self.wavelengths)

    @cached_property
    def per_frequency(self) -> tuple[Geometry, ...]:
        """One geometry without a frequency axis for each wavelength."""
        if not self.multifrequency:
            return (self,)
        pairs = zip(self.wavelengths, self.mask, strict=True)
        return tuple(self.replace(wavelength=length, mask=mask) for length, mask in pairs)

    @property
    def dispersive(self) -> bool:
        """Whether the background changes with frequency."""
        return isinstance(self.background, tuple)

    @property
    def backgrounds(self) -> tuple[complex, ...]:
        """The background's eps_r at each wavelength."""
        each = self.background
        return each if isinstance(each, tuple) else (each,) * len(self.wavelengths)

    @cached_property
    def middle(self) -> int:
        """The index of the frequency nearest the band's middle, to which a map of eps_r refers."""
        frequencies = np.array(self.frequencies)
        gaps = abs(2 * frequencies / (frequencies.min() + frequencies.max()) - 1).round(9)
        return int(np.lexsort((frequencies, gaps))[0])

    @property
    def eps_background(self) -> complex:
        """The background's eps_r at the `middle` frequency."""
        return self.backgrounds[self.middle]

    @cached_property
    def wavenumber(self) -> complex:
        """k in the background, 1/m, at the shortest wavelength."""
        shortest = int(np.argmin(self.wavelengths))
        return complex(2 * np.pi / min(self.wavelengths) * np.sqrt(self.backgrounds[shortest]))

    @property
    def cell_size(self) -> float:
        """The side of a cell, metres."""
        return self.size / self.pixels

    @property
    def cells_per_wavelength(self) -> float:
        """In the background, at the shortest wavelength."""
        return 2 * np.pi / abs(self.wavenumber) / self.cell_size

    @property
    def axis(self) -> NDArray:
        """Cell centres (N,) along x or y, metres."""
        return (np.arange(self.pixels) - (self.pixels - 1) / 2) * self.cell_size

    @property
    def directions(self) -> NDArray:
        """Unit vectors (S, 2) along which the plane waves travel."""
        assert self.plane_waves is not None
        angles = np.deg2rad(self.plane_waves)
        return np.stack([np.cos(angles), np.sin(angles)], axis=1)

    @cached_property
    def transceivers(self) -> tuple[NDArray, NDArray]:
        """The antennas that both send and receive: their indices as sources, and as receivers.

        Between any two of them, reciprocity makes E_sca_mea symmetric.
        """
        sources = np.empty((0, 2)) if self.sources is None else self.sources
        distance = np.linalg.norm(sources[:, None] - self.receivers, axis=-1)
        as_source, as_receiver = np.nonzero(distance < SAME_PLACE * self.size)
        return as_source, as_receiver

    @property
    def self_terms(self) -> NDArray:
        """(S, R), true where an antenna listens to itself."""
        pairs = np.zeros(self.data_shape[-2:], bool)
        pairs[self.transceivers] = True
        return pairs

    @property
    def data_shape(self) -> tuple[int, ...]:
        """(S, R), or (F, S, R) with several wavelengths."""
        sources = self.directions if self.sources is None else self.sources
        pairs = (len(sources), len(self.receivers))
        return (len(self.wavelengths), *pairs) if self.multifrequency else pairs

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, from which `Geometry(**values)` makes this geometry again."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values |= {"mask": None if self.mask.all() else self.mask.astype(int)}
        values |= {"amplitude": str(self.amplitude), "background": str(self.background)}
        if self.dispersive:
            values["background"] = list(map(str, self.backgrounds))
        # Stored sets and jobs are found by a hash of these values, so defaults here are left out.
        values["region"] = None if self.region is None else self.region.astype(int)
        defaults: dict[str, Any] = {"region": None, "polarisation": "TM", "phaseless": False}
        for name, default in defaults.items():
            if np.array_equal(values[name], default):
                del values[name]
        return {name: np.asarray(value).tolist() for name, value in values.items()}

    def differences(self, other: Geometry) -> list[str]:
        """How `other` differs from this geometry by more than single-precision rounding."""
        found = []
        for field in fields(self):
            ours, theirs = getattr(self, field.name), getattr(other, field.name)
            a, b = np.asarray(ours), np.asarray(theirs)
            if a.shape == b.shape and a.dtype.kind in "fc" and b.dtype.kind in "fc":
                same = np.abs(a - b).max() <= 1e-6 * np.abs(a).max()
            else:
                same = np.array_equal(a, b)
            if not same and max(a.size, b.size) <= 4:
                found.append(f"{field.name} ({ours} against {theirs})")
            elif not same:
                detail = "other values" if a.shape == b.shape else f"{a.shape} against {b.shape}"
                found.append(f"{field.name} ({detail})")
        return found

    @cached_property
    def _identity(self) -> str:
        return repr(self.to_dict())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Geometry) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        sources, receivers = self.data_shape[-2:]
        return (
            f"Geometry(wavelength={self.wavelength}, size={self.size}, pixels={self.pixels}, "
            f"{sources} sources, {receivers} receivers, kernel={self.kernel!r}"
            + ", TE" * (self.polarisation == "TE")
            + ", phaseless" * self.phaseless
            + ")"
        )

    def _cells(self, region: Any) -> NDArray | None:
        """The region's mask, once every antenna is known to be outside it."""
        named = {"sources": self.sources, "receivers": self.receivers}
        antennas = {name: xy for name, xy in named.items() if xy is not None}
        if region is None:
            for name, xy in antennas.items():
                where = f"domain, a square of side {self.size:g} m: give a smaller size or a region"
                _require_outside(name, xy, np.abs(xy).max(axis=1) <= self.size / 2, where)
            return None
        inside = region if callable(region) else shape_of(region, self.size)
        for name, xy in antennas.items():
            _require_outside(name, xy, inside(*xy.T), "region")
        return cells_of(inside, self.axis, self.cell_size, np.concatenate([*antennas.values()]))


def _array(name: str, value: Any, expected: str, *dimensions: int) -> NDArray:
    """A read-only float64 copy."""
    try:
        array = np.asarray(value).astype(float, casting="same_kind")
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} must be {expected}, got {value!r:.80}") from error
    if array.ndim not in dimensions or array.size == 0:
        raise ValueError(f"{name} must be {expected}, got shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    array.flags.writeable = False
    return array


def _antennas(name: str, value: Any) -> NDArray:
    positions = _array(name, value, "positions of shape (count, 2)", 2)
    if positions.shape[1] != 2:
        raise ValueError(f"{name} must have shape (count, 2), got {positions.shape}")
    return positions


def _require_outside(name: str, positions: NDArray, inside: NDArray, where: str) -> None:
    if inside.any():
        x, y = positions[inside.argmax()]
        raise ValueError(
            f"{name}[{inside.argmax()}], at ({x:.4g}, {y:.4g}) m, is inside the {where}"
        )


def _background(medium: Any, frequencies: tuple[float, ...]) -> complex | tuple[complex, ...]:
    """One value, unless it changes with frequency."""
    values = at_frequencies("background", medium, frequencies)
    for value in values:
        if value.real <= 0 or value.imag < 0:
            raise ValueError(
                "background needs a positive real part and, under exp(-iwt), an imaginary "
                f"part of at least 0; got {value}"
            )
    return values if len(set(values)) > 1 else values[0]


def _mask(value: ArrayLike | None, shape: tuple[int, ...]) -> NDArray:
    mask = np.ones(shape, bool) if value is None else np.asarray(value)
    if mask.shape not in (shape, shape[-2:]):
        raise ValueError(f"mask must have shape {shape}, got {mask.shape}")
    if not np.isin(mask, (0, 1)).all():
        raise ValueError("mask must hold only true and false")
    if not mask.any(axis=(-2, -1)).all():
        raise ValueError("mask leaves no measured pair")
    return np.broadcast_to(mask.astype(bool), shape)
