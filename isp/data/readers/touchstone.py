"""A network analyser's S-parameters: one N-port file, or a folder of two-port files."""

import re
from io import StringIO
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from isp.data.readers.arrays import record
from isp.data.readers.containers import decoding, read_text
from isp.data.readers.contents import Contents, naming, statements
from isp.data.readers.fresnel import fixed_setup
from isp.data.readers.longform import numbered, place
from isp.data.readers.recording import Recording, Setup, data_shape, merge, same_place
from isp.physics.geometry import SPEED_OF_LIGHT

SUFFIX = re.compile(r"\.([syzgh]\d+p|ts)", re.IGNORECASE)


def read_touchstone(path: Path, given: Setup, stated: dict[str, Any]) -> Recording:
    pairs = _paired(path, stated.get("pairing") or given.get("pairing")) if path.is_dir() else {}
    hertz, s, comments = _network(path) if not pairs else _two_ports(list(pairs))
    found = fixed_setup(Contents(statements(comments), stated), given)
    setup = merge(found | {"wavelength": SPEED_OF_LIGHT / hertz}, given)
    _, sources, receivers = data_shape(setup)
    if pairs:
        places = np.array([file.name for file in pairs])
        numbers = dict(zip(("sources", "receivers"), np.array([*pairs.values()]).T, strict=True))
        index = tuple(numbered(setup, numbers, places, {}).values())
        files = place((sources, receivers), index, places)
        # S12 is the pair in reverse, if both of its antennas send and receive.
        both, reverse = np.ix_(*np.nonzero(same_place(setup))), np.full_like(files, -1)
        reverse[both] = files[both].T
        field = np.where(files >= 0, s[:, files, 1, 0], s[:, reverse, 0, 1])
        setup["mask"] &= (files >= 0) | (reverse >= 0)
    elif s.shape[1] == sources + receivers and not same_place(setup).any():
        field = s[:, sources:, :sources].transpose(0, 2, 1)  # S[i, j] is received at i from j
    elif s.shape[1] == sources == receivers and same_place(setup).diagonal().all():
        field = s.transpose(0, 2, 1)
    else:
        raise ValueError(
            f"{s.shape[1]} ports do not fit {sources} sources and {receivers} receivers: give as "
            "many `antennas` as ports, or `sources` for the first and `receivers` for the others"
        )
    setup["mask"] &= field != 0  # as an analyser writes the pairs that it did not measure
    return record(setup, {"e_tot": field})


def _network(path: Path) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Frequencies in Hz, S (F, ports, ports) and comments. `skrf.Network` would unpickle."""
    from skrf.io.touchstone import Touchstone

    stream = StringIO(text := read_text(path))
    stream.name = path.name  # the suffix gives the number of ports
    with decoding():
        file = Touchstone(stream)
    if file.parameter != "s" or set(file.port_modes) - {"S"}:
        kind = "mixed-mode " if file.parameter == "s" else file.parameter.upper()
        raise ValueError(f"holds {kind}-parameters: export single-ended S-parameters")
    if (
        file.frequency_nb not in (None, len(file.f))
        or file.noise is not None
        or not any(file.f > 0)
    ):
        raise ValueError("the sweep is empty, truncated or not ascending, or has noise data")
    if file.s_flat.shape[1] == 3:  # scikit-rf misplaces a two-port's triangle in the order 21_12
        file.s = file.s_flat[:, [[0, 1], [1, 2]]]
    return file.f[file.f > 0], file.s[file.f > 0], list(dict.fromkeys(re.findall("!(.*)", text)))


def _two_ports(paths: list[Path]) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """As `_network`, with S (F, files, 2, 2)."""
    networks = []
    for path in paths:
        with naming(path):
            networks.append(_network(path))
            first, (hertz, s, _) = networks[0][0], networks[-1]
            if s.shape != (len(first), 2, 2) or not np.allclose(hertz, first):
                raise ValueError(f"it must have two ports, and the frequencies of {paths[0].name}")
    sweeps, matrices, comments = zip(*networks, strict=True)
    return sweeps[0], np.stack(matrices, axis=1), list(dict.fromkeys(chain(*comments)))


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
