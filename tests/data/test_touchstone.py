"""Touchstone files, written here from the specification."""

import pickle

import numpy as np
import pytest

from isp.data.readers import read_measurement
from isp.data.readers.measurements import read_scans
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
    stated = {"size": 0.1, "self_terms": True} | stated
    return read_scans(path, given_setup(geometry, stated), stated)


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
    scans = read(save(tmp_path / name, S[[0, 0, 1]], [0, *HERTZ], form, unit, version))
    assert scans.total and "empty" not in scans.fields
    np.testing.assert_allclose(scans.fields["object"], FIELD)
    np.testing.assert_allclose(scans.geometry.wavelengths, SPEED_OF_LIGHT / HERTZ)


def test_sources_come_before_receivers(tmp_path):
    rig = "{sources: [[1, 0]], receivers: [[0, 1], [-1, 0]]}"
    np.testing.assert_allclose(
        read(save(tmp_path / "a.s3p", S), rig).fields["object"], FIELD[:, :1, 1:]
    )


@pytest.mark.parametrize("first", [0, 1])
def test_a_folder_takes_s12_where_a_pair_has_no_file(tmp_path, first):
    (folder := tmp_path / "scan").mkdir()
    for pair in ([0, 1], [0, 2], [2, 1], [1, 2]):
        s = S[:, pair][:, :, pair]
        s[:, 0, 1] += 0 if 0 in pair else 99
        save(folder / PAIRING.format(source=pair[0] + first, receiver=pair[1] + first), s)
    measured = ~np.eye(3, dtype=bool)
    for scans in (read(folder, pairing=PAIRING), read(folder, f"{RING}pairing: {PAIRING}")):
        np.testing.assert_allclose(scans.fields["object"], FIELD * measured)
        assert (scans.geometry.mask == measured).all()
    with pytest.raises(ValueError, match="pairing: tx"):
        read(folder)
    save(folder / PAIRING.format(source=2, receiver=first), s, 2 * HERTZ)
    with pytest.raises(ValueError, match="the frequencies of"):
        read(folder, pairing=PAIRING)


def test_a_comment_may_state_a_setting(tmp_path):
    path = save(tmp_path / "a.s3p", S)
    path.write_text("! background: 25-3j\n" + path.read_text())
    np.testing.assert_array_equal(read(path).geometry.backgrounds, [25 + 3j] * 2)


@pytest.mark.parametrize(
    "header",
    [
        "!Keysight Technologies,N5242B,MY123,A.13.95\n!Date: Monday, January 04, 2021 10:11:12",
        "!Correction: S11(Full 3 Port(1,2,3)) \n!S3P File: Measurements: <S11,S12,S13>,",
        "! Rohde & Schwarz Vector Network Analyzer\n! freq[Hz]  re:S11  im:S11  re:S12  im:S12",
        "! Source power: -10 dBm\n! IF bandwidth: 1 kHz\n! Points: 2\n! Sweep mode: linear",
    ],
)
def test_an_analysers_comments_do_no_harm(tmp_path, header):
    path = save(tmp_path / "a.s3p", S)
    path.write_text(f"{header}\n{path.read_text()}")
    np.testing.assert_allclose(read(path).fields["object"], FIELD)


def test_self_terms_are_left_out_unless_they_are_wanted_or_all_there_is(tmp_path):
    path = save(tmp_path / "a.s3p", S)
    assert (read(path, self_terms=None).geometry.mask == 1 - np.eye(3)).all()
    assert read(path, self_terms=True).geometry.mask.all()
    assert (read(save(path, S * np.eye(3)), self_terms=None).geometry.mask == np.eye(3)).all()


def test_the_tank_needs_only_its_empty_scan_and_its_rig(shared_data):
    path, empty, rig = (shared_data / "tank" / n for n in ("object.s16p", "empty.s16p", "rig.yaml"))
    measurement = read_measurement(path, empty=empty, geometry=rig)
    assert (measurement.geometry.mask == 1 - np.eye(16)).all()
    assert measurement.calibration.misfit.max() < 0.1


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
