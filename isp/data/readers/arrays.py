"""The fields of any file, and their axes where they are stored as arrays."""

import re
from itertools import permutations

import numpy as np

from isp import checks
from isp.data.readers import names
from isp.data.readers.contents import Contents
from isp.data.readers.stated import Recording, Setup, data_shape, merge, read_setup, spread

AXES = ("scene", "frequency", "source", "receiver")


def read_arrays(contents: Contents, given: Setup) -> Recording:
    fields = read_fields(contents)
    setup = merge(read_setup(contents, given.get("time_convention")), given)
    counts = dict(zip(AXES[1:], data_shape(setup), strict=True))
    counts["receiver"] = setup["slots"].shape[1] if "slots" in setup else counts["receiver"]
    name, first = next(iter(fields.items()))
    axes, scene = _axes(contents, name, first.shape, counts), contents.stated.get("scene")
    scenes = counts["scene"] = max(1, first.size // int(np.prod(list(counts.values()))))
    if "mask" in contents:
        fields["mask"] = contents["mask"].flags()
    for key, values in fields.items():
        # An incident field may lack the axis of scenes, and a mask that of frequencies too.
        lacking = 0 if key == name else 2 if key == "mask" else 1
        options = [[a for a in axes if a in AXES[n:] and counts[a] > 1] for n in range(lacking + 1)]
        fits = [own for own in options if [counts[a] for a in own] == [*values.squeeze().shape]]
        if not fits or ("frequency" not in axes and counts["frequency"] > 1):
            wanted = f"axes=[{','.join(axes)}] and the geometry has {counts}"
            raise ValueError(f"{contents[key].key} has shape {values.shape}, but {wanted}")
        if scenes > 1 and scene is None:
            raise ValueError(f"{contents[key].key} holds {scenes} scenes: state scene=0 or another")
        stack = arrange(values.squeeze(), fits[0], AXES)
        chosen = checks.integer("scene", scene or 0, 0, scenes - 1) % len(stack)
        fields[key] = spread(setup, stack[chosen])
    setup["mask"] &= fields.pop("mask", True)
    return setup, fields


def read_fields(contents: Contents) -> dict[str, np.ndarray]:
    """The scattered or the total field, then the incident one if there is any."""
    if (amplitude := contents.get("amplitude")) and not any(n in contents for n in names.FIELDS):
        amplitude.name, amplitude.part = "e_sca", "mag"  # as in the columns amplitude, phase
    lone = contents.get("e_sca", "mag")  # a column such as power_db does not say which field it is
    if contents.stated.get("phaseless") and lone and not re.search("sca|e_?s", lone.key.lower()):
        lone.name = "e_sca" if "e_tot" in contents else "e_tot"
    scattered = "e_sca" in contents and any(contents.get("e_sca", p) for p in ("", "re", "phase"))
    total = "e_tot" in contents and (not scattered or contents["e_tot"].renamed)
    name = "e_tot" if total else "e_sca"
    fields = {name: (field := contents.numbers(name, finite=False))}
    if "e_inc" in contents:
        needed = total or contents["e_inc"].renamed
        if needed or contents["e_inc"].load().shape == field.shape:  # else it is one on the cells
            fields["e_inc"] = contents.numbers("e_inc", finite=False)
    phaseless = total and not np.iscomplexobj(field)
    for key, values in fields.items():
        if not np.iscomplexobj(values) and (not phaseless or (values < 0).any()):
            ask = f"store complex values, or state variables=[{key}_re:NAME,{key}_im:NAME]"
            other = "Name a total field's magnitude e_tot_mag or e_tot_db, or state phaseless=true"
            raise ValueError(f"{contents[key].key} is real, with no phase: {ask}. {other}")
    return {key: abs(v).astype(float) for key, v in fields.items()} if phaseless else fields


def arrange(values: np.ndarray, axes: list[str], order: tuple[str, ...]) -> np.ndarray:
    """Transpose from `axes` to `order`, where an axis that is missing has length 1."""
    axes = [*axes, *(axis for axis in order if axis not in axes)]
    values = values.reshape(values.shape + (1,) * (len(axes) - values.ndim))
    return values.transpose([axes.index(axis) for axis in order])


def _axes(contents: Contents, name: str, shape: tuple, counts: dict[str, int]) -> list[str]:
    """The axes as stated, or else the one order that fits their lengths."""
    if stated := contents.axes(name):
        return names.axis_names(stated, AXES)
    lengths, long = [n for n in shape if n != 1], [axis for axis in counts if counts[axis] > 1]
    orders = [
        [*order, *(axis for axis in AXES[2:] if axis not in order)]
        for order in permutations(long + ["scene"] * (len(lengths) > len(long)))
        if [counts.get(axis, n) for axis, n in zip(order, lengths, strict=False)] == lengths
    ]
    if len(orders) > 1:
        ask = " or ".join(f"axes=[{','.join(order)}]" for order in orders[:6])
        raise ValueError(f"{contents[name].key} has shape {shape}, which is unclear: state {ask}")
    return orders[0] if orders else list(AXES[1:])
