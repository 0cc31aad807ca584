"""The Institut Fresnel's files, real and made from the exact series."""

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.special import hankel1

from isp.data.readers import read_geometry, read_measurement
from isp.data.readers.measurements import read_scans
from isp.physics.geometry import SPEED_OF_LIGHT, Geometry, ring
from isp.physics.series import disk_series

LAYOUTS = {36: (72, 0.72, 0.76), 8: (360, 1.67, 1.67), 18: (360, 1.67, 1.67)}


def error(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


def synthetic(views, gigahertz=(2, 18)):
    """Rows in the institute's order, with an arbitrary gain a view, and the true field."""
    count, source_radius, receiver_radius = LAYOUTS[views]
    sources, receivers = ring(views, source_radius), ring(count, receiver_radius)
    angle = (np.arange(count) * 360 // count - np.arange(views)[:, None] * 360 // views) % 360
    mask = abs(angle - 180) <= 120
    wavelengths = SPEED_OF_LIGHT / 1e9 / np.array(gigahertz)
    geometry = Geometry(wavelengths, 0.15, 64, sources, receivers, mask=mask)
    e_sca = disk_series(geometry, 0.015, 3 + 0.2j, (0.01, 0.03))
    distance = np.linalg.norm(sources[:, None] - receivers, axis=2) + ~mask
    e_inc = 0.25j * hankel1(0, 2 * np.pi / wavelengths[:, None, None] * distance)
    rows = []
    for s, r in np.argwhere(mask):
        for f, frequency in enumerate(gigahertz):
            fields = np.conj([e_sca[f, s, r] + e_inc[f, s, r], e_inc[f, s, r]]) * (s + f + 2j)
            rows.append(
                f"{s + 1:3} {r + 1:4} {frequency:4}" + "  %.6e" * 4 % (*fields.view(float),)
            )
    return rows, e_sca


@pytest.fixture(scope="module")
def rows():
    return synthetic(8, (2,))[0]


def read(tmp_path, lines, end="\n", **options):
    path = tmp_path / "target.exp"
    path.write_text("\n".join(lines) + end, newline="")
    return read_measurement(path, **options)


@pytest.mark.parametrize(("views", "size"), [(36, 0.15), (8, 0.2), (18, 0.2)])
def test_every_layout_gives_the_true_field(tmp_path, views, size):
    lines, e_sca = synthetic(views)
    measurement = read(tmp_path, lines)
    assert (measurement.geometry.size, measurement.geometry.pixels) == (size, 64)
    assert measurement.geometry.frequencies == pytest.approx((2e9, 18e9))
    assert error(measurement.e_sca_mea, e_sca) < 1e-5


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: [row + "\r" for row in rows],
        lambda rows: ["\t".join(row.split()) for row in rows],
        lambda rows: [";".join(row.replace(".", ",").split()) for row in rows],
        lambda rows: [row.replace(".", ",") for row in rows],
        lambda rows: ["\ufeffInstitut Fresnel", "Polarization : TM (E //)", "", *rows, ""],
        lambda rows: [*rows[:5], "\t", *rows[5:]],
        lambda rows: rows[::-1],
    ],
)
def test_the_form_of_the_text_does_not_matter(tmp_path, rows, change):
    clean = read(tmp_path, rows).e_sca_mea
    np.testing.assert_array_equal(read(tmp_path, change(rows), end="").e_sca_mea, clean)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:241], "truncated"),
        (lambda rows: rows[:-241], "truncated"),
        (lambda rows: rows[:-1], "truncated"),
        (lambda rows: [*rows[:-1], rows[-1][:-1]], "line 1928 .* truncated"),
        (lambda rows: [*rows[:-1], rows[-1][:-20]], "line 1928 .* truncated"),
        (lambda rows: [*rows, rows[4]], "line 1929 duplicates .* line 5"),
        (lambda rows: ["1 61 2 nan 0 1 1", *rows[1:]], "line 1: column 4"),
        (lambda rows: [*rows[:9], "1 2 2 1 0 1 1", *rows[9:]], "line 10 is no row"),
        (lambda rows: [], "empty"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, rows, change, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, change(rows), end="")


@pytest.mark.parametrize("row", [0, 120])  # the second is opposite the source
def test_a_missing_row_is_masked(tmp_path, rows, row):
    with pytest.warns(UserWarning, match="1 rows"):
        measurement = read(tmp_path, rows[:row] + rows[row + 1 :])
    assert not measurement.geometry.mask[0, 60 + row]
    assert error(measurement.e_sca_mea, synthetic(8, (2,))[1] * measurement.geometry.mask) < 1e-5


def test_frequencies_and_geometry_choose_a_subset(tmp_path):
    lines, e_sca = synthetic(8, (2, 3, 4))
    both = read(tmp_path, lines, frequencies=[4e9, 2], size=0.3, pixels=32)
    assert error(both.e_sca_mea, e_sca[[0, 2]]) < 1e-5
    geometry = read_geometry(tmp_path / "target.exp", frequencies=3, size=0.3)
    one = read(tmp_path, lines, geometry=geometry)
    assert one.geometry == geometry
    assert error(one.e_sca_mea, e_sca[1]) < 1e-5
    with pytest.raises(ValueError, match="no frequency 5; there are 2, 3, 4 GHz"):
        read(tmp_path, lines, frequencies=5)
    with pytest.raises(ValueError, match="fixes time_convention"):
        read(tmp_path, lines, time_convention="physics")


def test_fields_equal_an_independent_conversion(shared_data, tmp_path):
    theirs = shared_data / "other/FoamDielExtTM_3_GHz_conj_1.mat"
    content = loadmat(theirs, simplify_cells=True)
    fields = read_scans(path := shared_data / "fresnel/FoamDielExtTM.exp", {}, {}).fields
    pairs = np.arange(8), (np.arange(60, 301)[:, None] + 45 * np.arange(8)) % 360
    np.testing.assert_array_equal(fields["empty"][1][pairs], content["uin"])
    np.testing.assert_array_equal(fields["object"][1][pairs], content["uM"]["GT"])

    (tmp_path / "rig.yaml").write_text(
        "{frequency: 3 GHz, size: 0.2, sources: {count: 8, radius: 1.67},"
        " receivers: {count: 241, radius: 1.67, start: 60, step: 1, relative: true}}"
    )
    converted = read_measurement(
        theirs,
        geometry=tmp_path / "rig.yaml",
        variables=["e_tot:uM.GT", "e_inc:uin"],
        time_convention="physics",
    )
    ours = read_measurement(path, frequencies=3)
    assert not ours.geometry.differences(converted.geometry)
    assert error(converted.e_sca_mea, ours.e_sca_mea) < 1e-9


def test_the_nominal_target_fits_the_calibrated_field(shared_data):
    measurement = read_measurement(shared_data / "fresnel/dielTM_dec8f.exp", frequencies=[2, 3])
    errors = [
        error(disk_series(measurement.geometry, 0.015, 3, centre), measurement.e_sca_mea)
        for centre in [(0, 0.03), (0, -0.03), (0.03, 0)]
    ]
    assert errors[0] < 0.3 < 1 < min(errors[1:])


def test_polarisation_is_recognised_without_a_header(shared_data, tmp_path):
    for path in sorted((shared_data / "fresnel").glob("*.exp")):
        lines = [line for line in path.read_text().splitlines()[10:] if float(line[8:15]) <= 4]
        assert read(tmp_path, lines).geometry.polarisation == ("TE" if "TE" in path.stem else "TM")


def test_the_header_states_the_polarisation(tmp_path, rows):
    lines = ["# Polarization : TE (H //)", *rows]
    assert read(tmp_path, lines).geometry.polarisation == "TE"
    with pytest.raises(ValueError, match="either TM or TE"):
        read(tmp_path, lines, polarisation="TM")
