"""A network analyser's S-parameters: one N-port file, or a folder of two-port files."""

import re
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from isp.data.readers.containers import decoding, read_text
from isp.data.readers.contents import Contents, statements
from isp.data.readers.longform import numbered, place
from isp.data.readers.stated import Recording, Setup, data_shape, fixed_setup, merge
from isp.physics.geometry import SPEED_OF_LIGHT

SUFFIX = re.compile(r"\.([syzgh]\d+p|ts)", re.IGNORECASE)


def read_touchstone(path: Path, given: Setup, stated: dict[str, Any]) -> Recording:
    pairs = _paired(path, given.get("pairing")) if path.is_dir() else {}
    sweeps, matrices, texts = zip(*map(_network, pairs or [path]), strict=True)
    for file, hertz, s in zip(pairs, sweeps, matrices, strict=False):
        if s.shape != (len(sweeps[0]), 2, 2) or not np.allclose(hertz, sweeps[0]):
            raise ValueError(f"{file.name} must have two ports, and the frequencies of the first")
    s = np.stack(matrices, axis=1) if pairs else matrices[0]
    comments = list(dict.fromkeys(re.findall("!(.*)", "\n".join(texts))))
    found = fixed_setup(Contents(statements(comments), stated), given)
    setup = merge(found | {"wavelength": SPEED_OF_LIGHT / sweeps[0]}, given)
    _, sources, receivers = data_shape(setup)
    same = sources == receivers and np.allclose(setup.get("sources", np.nan), setup["receivers"])
    if pairs:
        places = np.array([file.name for file in pairs])
        numbers = dict(zip(("sources", "receivers"), np.array([*pairs.values()]).T, strict=True))
        index = tuple(numbered(setup, numbers, places, {}).values())
        files = place((sources, receivers), index, places)
        reverse = files.T if same else np.full_like(files, -1)  # S12 is the pair in reverse
        field = np.where(files >= 0, s[:, files, 1, 0], s[:, reverse, 0, 1])
        setup["mask"] &= (files >= 0) | (reverse >= 0)
    elif s.shape[1] == (sources if same else sources + receivers):
        field = s[:, -receivers:, :sources].transpose(0, 2, 1)  # S[i, j] is received at i from j
    else:
        raise ValueError(
            f"{s.shape[1]} ports do not fit {sources} sources and {receivers} receivers: give as "
            "many `antennas` as ports, or `sources` for the first and `receivers` for the others"
        )
    setup["mask"] &= field != 0  # as an analyser writes the pairs that it did not measure
    return setup, {"e_tot": field}


def _network(path: Path) -> tuple[np.ndarray, np.ndarray, str]:
    """Frequencies in Hz, S (F, ports, ports) and the text. `skrf.Network` would unpickle."""
    from skrf.io.touchstone import Touchstone

    with decoding(f"{path.name}, which may be truncated or damaged"):
        stream = StringIO(text := read_text(path))
        stream.name = path.name  # the suffix gives the number of ports
        file = Touchstone(stream)
    if file.parameter != "s" or set(file.port_modes) - {"S"}:
        kind = "mixed-mode " if file.parameter == "s" else file.parameter.upper()
        raise ValueError(f"{path.name} holds {kind}-parameters: export single-ended S-parameters")
    kept = file.f > 0
    if file.frequency_nb not in (None, len(kept)) or file.noise is not None or not kept.any():
        raise ValueError(f"{path.name} is empty, truncated or not ascending, or has noise data")
    if file.s_flat.shape[1] == 3:  # scikit-rf misplaces a two-port's triangle in the order 21_12
        file.s = file.s_flat[:, [[0, 1], [1, 2]]]
    return file.f[kept], file.s[kept], text


def _paired(folder: Path, pairing: Any) -> dict[Path, tuple[int, int]]:
    """The source and receiver in the name of each file that fits the pattern."""
    if any(str(pairing).count(mark) != 1 for mark in ("{source}", "{receiver}")):
        example = "`pairing: tx{source}_rx{receiver}.s2p` in the geometry, or as an option"
        raise ValueError(f"a folder needs the pattern of its files' names, as in {example}")
    pattern = re.sub(r"\\{(source|receiver)\\}", r"(?P<\1>\\d+)", re.escape(pairing))
    named = re.compile(pattern.replace(r"\*", ".*?"), re.IGNORECASE)
    found = {file: named.fullmatch(file.name) for file in sorted(folder.glob("[!.]*"))}
    if not any(found.values()):
        raise ValueError(f"no file in this folder is named like pairing={pairing}")
    return {file: (int(m["source"]), int(m["receiver"])) for file, m in found.items() if m}
