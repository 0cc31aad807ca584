"""Measurements stored as arrays, in .mat, .npz and HDF5 files."""

import math
from collections.abc import Sequence
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from isp import checks
from isp.data.readers import names
from isp.data.readers.contents import Contents
from isp.data.readers.recording import Recording, Setup
from isp.data.readers.setup import data_shape, flags, merge, read_setup, spread

AXES = ("scene", "frequency", "source", "receiver")


def read_arrays(contents: Contents, given: Setup) -> Recording:
    fields = read_fields(contents)
    setup = merge(read_setup(contents), given)
    counts = dict(zip(AXES[1:], data_shape(setup), strict=True))
    if "slots" in setup:
        counts["receiver"] = setup["slots"].shape[1]
    name, first = next(iter(fields.items()))
    axes, scene = _axes(contents, name, first.shape, counts), contents.stated.get("scene")

    def ordered(name: str, values: NDArray) -> NDArray:
        """As (F, S, R). A mask or an incident field may lack the first field's outer axes."""
        options = [axes, *([a for a in axes if a in AXES[n:]] for n in (1, 2))]
        for option in options[: 1 if values is first else 3 if name == "mask" else 2]:
            shape = tuple(counts.get(axis, scenes) for axis in option)
            if _squeezed(shape) == values.squeeze().shape:
                values = arrange(values.reshape(shape), option, AXES)
                values = values[scene or 0] if "scene" in option else values[0]
                return spread(setup, values) if "slots" in setup else values
        wanted = ", ".join(f"{counts.get(axis, scenes)} {axis}" for axis in axes)
        raise ValueError(
            f"{contents.spelled(name)} has shape {values.shape}, but the axes and the geometry "
            f"call for ({wanted})"
        )

    if "frequency" not in axes and counts["frequency"] > 1:
        raise ValueError(f"there are {counts['frequency']} frequencies, but no frequency in axes")
    per_scene = math.prod(counts.get(axis, 1) for axis in axes)
    scenes = max(1, first.size // per_scene) if "scene" in axes else 1
    if scenes > 1 and scene is None:
        raise ValueError(
            f"{contents.spelled(name)} holds {scenes} scenes: state scene=0 or another"
        )
    checks.integer("scene", scene or 0, 0, scenes - 1)
    fields = {name: ordered(name, values) for name, values in fields.items()}
    if "mask" in contents:
        setup["mask"] &= ordered("mask", flags("mask", contents.numbers("mask")))
    for name, values in fields.items():
        if (bad := np.argwhere(setup["mask"] & ~np.isfinite(values))).size:
            where = ", ".join(f"{axis} {n}" for axis, n in zip(AXES[1:], bad[0], strict=True))
            raise ValueError(
                f"{contents.spelled(name)} is not finite at {where} (from 0); "
                "leave out the pairs that were not measured with a mask"
            )
    return record(contents, setup, fields)


def read_fields(contents: Contents) -> dict[str, NDArray]:
    """The scattered or the total field, then the incident one if there is any."""
    total = "e_sca" not in contents or contents.spelled("e_tot") in contents.renamed
    if total and not ("e_tot" in contents and "e_inc" in contents):
        raise ValueError(
            "found no scattered field, nor a total and an incident one: state "
            f"variables=[e_sca:NAME] or variables=[e_tot:NAME,e_inc:NAME], among {contents.listing}"
        )
    wanted = ("e_tot" if total else "e_sca", "e_inc")
    fields = {name: contents.numbers(name) for name in wanted if name in contents}
    optional = not total and contents.spelled("e_inc") not in contents.renamed
    if optional and np.shape(fields.get("e_inc", 0)) != fields["e_sca"].shape:
        fields.pop("e_inc", None)  # a simulation's, on the cells
    for name, values in fields.items():
        if not np.iscomplexobj(values):
            raise ValueError(
                f"{contents.spelled(name)} is real, but imaging needs the phase: store complex "
                f"values, or state variables=[{name}_re:NAME,{name}_im:NAME]"
            )
    return fields


def record(contents: Contents, setup: Setup, fields: dict[str, NDArray]) -> Recording:
    """From the fields (F, S, R) under the file's time convention."""
    convention = contents.setting("time_convention") or setup.get("time_convention")
    if convention is None:
        raise ValueError(
            "the sign of time is not stated: state time_convention=physics for exp(-iwt), or "
            "time_convention=engineering for exp(+jwt), which network analysers use"
        )
    convert = np.conj if names.is_engineering(convention) else np.asarray
    fields = {name: convert(np.where(setup["mask"], e, 0)) for name, e in fields.items()}
    e_sca = fields["e_tot"] - fields["e_inc"] if "e_tot" in fields else fields["e_sca"]
    return Recording(setup, e_sca, fields.get("e_inc"))


def arrange(values: NDArray, axes: Sequence[str], order: Sequence[str]) -> NDArray:
    """Transpose from `axes` to `order`, where an axis that is missing has length 1."""
    axes = [*axes, *(axis for axis in order if axis not in axes)]
    values = values.reshape(values.shape + (1,) * (len(axes) - values.ndim))
    return values.transpose([axes.index(axis) for axis in order])


def _axes(
    contents: Contents, name: str, shape: tuple[int, ...], counts: dict[str, int]
) -> list[str]:
    if stated := contents.axes(name):
        return names.axis_names(stated, AXES)
    lengths = _squeezed(shape)
    long = [axis for axis, count in counts.items() if count > 1]
    if len(lengths) == len(long) + 1:
        long.append("scene")
    fitting = [
        order
        for order in permutations(long)
        if len(order) == len(lengths)
        and all(counts.get(axis, n) == n for axis, n in zip(order, lengths, strict=True))
    ]
    start = f"{contents.spelled(name)} has shape {shape}"
    if not fitting:
        wanted = ", ".join(f"{count} {axis}" for axis, count in counts.items())
        raise ValueError(f"{start}, but the geometry calls for axes of {wanted}")
    options = [[*order, *(axis for axis in AXES[2:] if axis not in order)] for order in fitting]
    if len(options) > 1:
        choices = " or ".join(f"axes=[{','.join(option)}]" for option in options[:6])
        raise ValueError(f"{start}, which does not tell its axes apart: state {choices}")
    return options[0]


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)
