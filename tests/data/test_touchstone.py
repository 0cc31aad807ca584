"""Touchstone files, written here from the specification."""

import pickle

import numpy as np
import pytest

from isp.data.readers import read_recording
from isp.data.readers.stated import given_setup
from isp.physics.geometry import SPEED_OF_LIGHT

HERTZ = np.array([1e9, 2e9])
S = np.random.default_rng(0).normal(size=(2, 3, 3, 2)) @ [1, 1j]  # not reciprocal
FIELD = S.transpose(0, 2, 1).conj()
RING = "antennas: {count: 3, radius: 0.1}\n"
PAIRING = "tx{source}_rx{receiver}.s2p"
FORMS = {
    "RI": lambda s: (s.real, s.imag),
    "MA": lambda s: (abs(s), np.angle(s, deg=True)),
    "DB": lambda s: (20 * np.log10(abs(s)), np.angle(s, deg=True)),
}


def save(path, s, hertz=HERTZ, form="RI", unit=("GHz", 1e9), version=1, kind="S"):
    ports, lines = s.shape[1], [f"# {unit[0]} {kind} {form} R 50"]
    if version == 2:
        lines = ["[Version] 2.0", *lines, f"[Number of Ports] {ports}"]
        lines += [f"[Number of Frequencies] {len(hertz)}", "[Network Data]"]
    for frequency, matrix in zip(hertz, s, strict=True):
        rows = [matrix.T.ravel()] if ports == 2 else matrix
        text = [" ".join(str(part) for value in row for part in FORMS[form](value)) for row in rows]
        lines += [f"{frequency / unit[1]} {text[0]}", *text[1:]]
    path.write_text("\n".join(["! Frequency sweep: 2 points", *lines, ""]))
    return path


def read(path, rig=RING, **stated):
    (geometry := path.parent / "rig.yaml").write_text(rig)
    return read_recording(path, given_setup(geometry, stated), stated)


@pytest.mark.parametrize(
    ("name", "form", "unit", "version"),
    [
        ("a.s3p", "RI", ("GHz", 1e9), 1),
        ("a.S3P", "MA", ("hz", 1), 1),
        ("a.ts", "DB", ("MHz", 1e6), 2),
    ],
)
def test_every_form_gives_source_by_receiver_under_our_convention(
    tmp_path, name, form, unit, version
):
    recording = read(save(tmp_path / name, S[[0, 0, 1]], [0, *HERTZ], form, unit, version))
    assert recording.total and recording.e_inc is None
    np.testing.assert_allclose(recording.field, FIELD)
    np.testing.assert_allclose(recording.setup["wavelength"], SPEED_OF_LIGHT / HERTZ)


def test_sources_come_before_receivers(tmp_path):
    rig = "{sources: [[1, 0]], receivers: [[0, 1], [-1, 0]]}"
    np.testing.assert_allclose(read(save(tmp_path / "a.s3p", S), rig).field, FIELD[:, :1, 1:])


@pytest.mark.parametrize("first", [0, 1])
def test_a_folder_takes_s12_where_a_pair_has_no_file(tmp_path, first):
    (folder := tmp_path / "scan").mkdir()
    for pair in ([0, 1], [0, 2], [2, 1], [1, 2]):
        s = S[:, pair][:, :, pair]
        s[:, 0, 1] += 0 if 0 in pair else 99
        save(folder / PAIRING.format(source=pair[0] + first, receiver=pair[1] + first), s)
    measured = ~np.eye(3, dtype=bool)
    for recording in (read(folder, pairing=PAIRING), read(folder, f"{RING}pairing: {PAIRING}")):
        np.testing.assert_allclose(recording.field, FIELD * measured)
        assert (recording.setup["mask"] == measured).all()
    with pytest.raises(ValueError, match="pairing: tx"):
        read(folder)
    save(folder / PAIRING.format(source=2, receiver=first), s, 2 * HERTZ)
    with pytest.raises(ValueError, match="the frequencies of"):
        read(folder, pairing=PAIRING)


def test_a_comment_may_state_a_setting(tmp_path):
    path = save(tmp_path / "a.s3p", S)
    path.write_text("! background: 25-3j\n" + path.read_text())
    np.testing.assert_array_equal(read(path).setup["background"], [25 + 3j] * 2)


def test_what_does_not_fit_stops(tmp_path):
    path = save(tmp_path / "a.s3p", S)
    with pytest.raises(ValueError, match="3 ports do not fit 4 sources"):
        read(path, RING.replace("3", "4"))
    with pytest.raises(ValueError, match="fixes time_convention"):
        read(path, time_convention="physics")
    with pytest.raises(ValueError, match="Z-parameters"):
        read(save(path, S, kind="Z"))
    path.write_text(save(path, S).read_text()[:-60])
    with pytest.raises(ValueError, match="truncated"):
        read(path)


class MakesFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_is_not_run(tmp_path):
    (tmp_path / "a.s3p").write_bytes(pickle.dumps(MakesFile(tmp_path / "made"), protocol=0))
    with pytest.raises(ValueError, match="cannot read"):
        read(tmp_path / "a.s3p")
    assert not (tmp_path / "made").exists()
