"""Users' measurement files and geometry YAML, against the exact series."""

import struct
from io import BytesIO

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from scipy.io import loadmat, savemat
from scipy.special import hankel1

from isp.data.readers import read_geometry, read_measurement
from isp.data.readers.measurements import read_scans
from isp.physics.geometry import SPEED_OF_LIGHT, Geometry, ring
from isp.physics.media import Debye
from isp.physics.series import disk_series

HERTZ = np.array([2e9, 3e9])
GEOMETRY = Geometry(SPEED_OF_LIGHT / HERTZ, 0.2, 64, ring(3, 0.7, 10), ring(4, 0.8))
FIELD = disk_series(GEOMETRY, 0.02, 2 + 0.3j, (0.01, 0.03))
WHOLE = {
    "e_sca": FIELD,
    "frequency_hz": HERTZ,
    "sources_m": GEOMETRY.sources,
    "receivers_m": GEOMETRY.receivers,
    "size_m": 0.2,
    "time_convention": "physics",
}
RIG = """\
frequency: [2e9, 3 GHz]
size_mm: 200
sources: {count: 3, radius: 0.7, start: 10}
receivers: [[0.8, 0], [0, 0.8], [-0.8, 0], [0, -0.8]]
time_convention: physics
"""


def save_v73(path, content):
    """As MATLAB does: axes reversed, complex numbers as a compound, text as uint16."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in content.items():
            text = isinstance(value, str)
            array = np.atleast_2d(np.array(list(map(ord, value)), "u2") if text else value).T
            if np.iscomplexobj(array):
                array = np.rec.fromarrays([array.real, array.imag], names="real,imag")
            file[name] = array
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if text else "double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_hdf5(path, content):
    with h5py.File(path, "w") as file:
        for name, value in content.items():
            (file.attrs if isinstance(value, str) else file)[name] = value


SAVERS = {
    "a.npz": lambda path, content: np.savez(path, **content),
    "a.h5": save_hdf5,
    "v5.mat": savemat,
    "v73.mat": save_v73,
}


def save(folder, name="a.npz", **changes):
    content = {key: value for key, value in (WHOLE | changes).items() if value is not None}
    SAVERS[name](folder / name, content)
    return folder / name


def write(folder, name, text):
    (folder / name).write_text(text if isinstance(text, str) else "\n".join(text) + "\n")
    return folder / name


def check(measurement, geometry=GEOMETRY, field=FIELD):
    assert not geometry.differences(measurement.geometry)
    np.testing.assert_allclose(measurement.e_sca_mea, field, rtol=1e-6)


def numbered_rows(first=1):
    return ["source,receiver,frequency_ghz,re,im"] + [
        f"{s + first},{r + first},{HERTZ[f] / 1e9},{e.real},{e.imag}"
        for (f, s, r), e in np.ndenumerate(FIELD)
    ]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    name=st.sampled_from(list(SAVERS)),
    order=st.permutations(range(3)),
    engineering=st.booleans(),
    descending=st.booleans(),
    state_axes=st.booleans(),
    unit=st.sampled_from([("m", 1), ("cm", 100), ("mm", 1000)]),
)
def test_any_container_and_conventions_give_the_same_field(
    tmp_path_factory, name, order, engineering, descending, state_axes, unit
):
    step = -1 if descending else 1
    axes = ",".join(["frequency", "source", "receiver"][n] for n in order)
    content = {
        "Es": (FIELD.conj() if engineering else FIELD)[::step].transpose(order),
        "Freq_MHz": HERTZ[::step] / 1e6,
        "tx": GEOMETRY.sources.T * unit[1],
        "rx": GEOMETRY.receivers * unit[1],
        "size": 0.2 * unit[1],
        "length_unit": unit[0],
        "time_convention": "exp(+jwt)" if engineering else "exp(-iwt)",
    }
    path = tmp_path_factory.mktemp("any") / name
    SAVERS[name](path, content | ({"axes": axes} if state_axes else {}))
    check(read_measurement(path))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"time_convention": None}, "state time_convention=physics"),
        ({"sources_m": None, "sources": GEOMETRY.sources}, "sources has no unit: state length_u"),
        ({"frequency_hz": None, "frequency": [2, 3]}, "state frequency_unit="),
        ({"frequency_hz": None}, "found no frequency"),
        ({"size_m": None}, "size=0.2"),
        ({"size_m": 2e-4}, "wavelengths across"),
        ({"e_sca": None, "data": FIELD}, r"variables=\[e_sca:NAME\].* data"),
        ({"e_sca": FIELD.real}, "e_sca is real"),
        ({"e_sca": FIELD[:, :2]}, r"e_sca has shape \(2, 2, 4\)"),
        ({"axes": "frequency receiver source"}, r"e_sca has shape \(2, 3, 4\)"),
        ({"e_sca": FIELD * [1, 1, np.nan, 1]}, "e_sca is not finite .* receiver 2"),
        ({"e_sca": np.stack([FIELD] * 5)}, "5 scenes: state scene="),
        ({"e_sca": FIELD[..., :3], "receivers_m": ring(3, 1)}, r"axes=\[frequency,source,receiver"),
        ({"e_sca": np.array([{}])}, "cannot read e_sca"),
    ],
)
def test_what_is_unclear_or_wrong_stops(tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        read_measurement(save(tmp_path, **changes))


def test_options_state_what_the_file_does_not(tmp_path):
    stack = np.stack([0 * FIELD[1].T, FIELD[1].T.conj()], axis=2)
    savemat(tmp_path / "a.mat", {"out": {"A": stack, "nu": 3, "p": GEOMETRY.sources * 1e3}})
    measurement = read_measurement(
        tmp_path / "a.mat",
        size=0.2,
        geometry=write(tmp_path, "a.yaml", "receivers: {count: 4, radius: 800}"),
        variables={"e_sca": "out.A", "frequency": "out.nu", "sources": "out.p"},
        axes=["receiver", "source", "scene"],
        time_convention="engineering",
        length_unit="mm",
        frequency_unit="ghz",
        scene=1,
    )
    check(measurement, GEOMETRY.per_frequency[1], FIELD[1])


def test_a_mask_excuses_nan(tmp_path):
    mask = ~np.eye(3, 4, dtype=bool)
    path = save(tmp_path, "v73.mat", e_sca=np.where(mask, FIELD, np.nan), mask=mask.astype("u1"))
    check(read_measurement(path), GEOMETRY.replace(mask=mask), FIELD * mask)


@pytest.mark.parametrize("plane", [False, True])
def test_total_and_incident_fields_are_calibrated(tmp_path, plane):
    geometry = GEOMETRY.per_frequency[0].replace(background=4 + 0.1j)
    k, lighting = geometry.wavenumber, {}
    e_inc = 0.25j * hankel1(0, k * np.linalg.norm(ring(3, 0.7, 10)[:, None] - ring(4, 0.8), axis=2))
    if plane:
        geometry = geometry.replace(sources=None, plane_waves=[0, 90, 200])
        e_inc = np.exp(1j * k * geometry.directions @ geometry.receivers.T)
        lighting = {"sources_m": None, "plane_waves_rad": np.deg2rad([0, 90, 200])}
    e_sca, gain = disk_series(geometry, 0.02, 8), np.array([[2j], [-3], [1e-4]])
    fields = {"e_tot": np.conj(gain * (e_sca + e_inc)), "e_inc": np.conj(gain * e_inc)}
    changes = {"frequency_hz": 2e9, "time_convention": "engineering", "background": 4 - 0.1j}
    path = save(tmp_path, e_sca=None, **fields, **changes, **lighting)
    check(read_measurement(path), geometry, e_sca)


@pytest.mark.parametrize("name", SAVERS)
def test_a_truncated_container_is_refused(tmp_path, name):
    path = save(tmp_path, name)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="truncated"):
        read_measurement(path)


def test_hdf5_reads_no_other_file_and_nothing_too_large(tmp_path):
    other = save(tmp_path, "a.h5").rename(tmp_path / "other.h5")
    (tmp_path / "raw").write_bytes(FIELD.tobytes())
    layout = h5py.VirtualLayout(FIELD.shape, complex)
    layout[:] = h5py.VirtualSource(other, "e_sca", FIELD.shape)
    with h5py.File(save(tmp_path, "a.h5", e_sca=None), "a") as file:
        file["link"] = h5py.ExternalLink(other, "e_sca")
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("raw", FIELD.shape, complex, external=tmp_path / "raw")
        file.create_dataset("huge", (10**7, 10**7), complex, chunks=(8, 8))
    messages = {"link": "no variable", "virtual": "another file", "raw": "another f", "huge": "GB"}
    for name, message in messages.items():
        with pytest.raises(ValueError, match=message):
            read_measurement(tmp_path / "a.h5", variables={"e_sca": name})


def test_geometry_from_yaml_and_from_a_measurement(tmp_path):
    assert not GEOMETRY.differences(read_geometry(write(tmp_path, "a.yaml", RIG)))
    assert not GEOMETRY.differences(read_geometry(save(tmp_path)))
    tank = """
        wavelength: 30 cm
        plane_waves: {count: 2, start: 045}
        receivers: {count: 3, radius: 1, start: -30, span: 90}
        background: 78+12j
        amplitude: 2i
        kernel: richmond
        mask: [[1, 1, 0], [true, false, true]]
    """
    mask = [[1, 1, 0], [1, 0, 1]]
    expected = Geometry(
        0.3, 0.1, 9, None, ring(3, 1, -30, 90), "richmond", mask, [45, 225], 78 + 12j, 2j
    )
    assert not expected.differences(
        read_geometry(write(tmp_path, "a.yml", tank), size=0.1, pixels=9)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RIG + "backgrund: 2", "unknown key backgrund; expected background"),
        (RIG + "kernel: !!python/object/apply:print [1]", "kernel must be one of"),
        (RIG.replace("count: 3", "count: 5"), "the file has 3 sources, but the geometry has 5"),
        (RIG.replace("start: 10", "start: 11"), "disagree on sources"),
        (RIG.replace("3 GHz", "4 GHz"), "there are 2, 3 GHz"),
        (RIG + "mask: [[1, 0]]", "mask has shape"),
        (RIG + "size_mm: 100", "size_mm is given twice"),
        (RIG + "polarization: circular", "either TM or TE"),
        (RIG + "antennas: {count: 3, radius: 1}", "either antennas, or"),
        (RIG + "region: {radus: 0.1}", "unknown key region.radus; expected radius"),
        (RIG + "background: [2, 3, 4]", "3 values for 2 frequencies"),
        (RIG + "background: {eps_inf: 7, delta_eps: 30, tau: 102}", "tau, in seconds"),
        (RIG.replace("physics", "engineering"), "disagree on time_convention"),
        ("[1, 2]", "name: value"),
    ],
)
def test_a_wrong_geometry_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_measurement(save(tmp_path), geometry=write(tmp_path, "a.yaml", text))


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows,
        lambda rows: numbered_rows(first=0),
        lambda rows: ["Source: lab", "source,receiver,freq,re,im", "-,-,GHz,V/m,V/m", *rows[1:]],
        lambda rows: [rows[0].upper(), *rows[:0:-1]],
        lambda rows: [row.replace(",", ";").replace(".", ",") for row in rows],
        lambda rows: [row.replace(",", "\t") for row in rows],
        lambda rows: ["# " + rows[0].replace(",", " "), *(r.replace(",", " ") for r in rows[1:])],
        lambda rows: ["\ufeffRun 3,,,,", ",,,,", *rows[:5], "", *rows[5:], ",,,,"],
        lambda rows: ['"' + row.replace(",", '","') + '",' for row in rows],
    ],
)
def test_a_table_as_users_save_it(tmp_path, change):
    path = write(tmp_path, "a.csv", change(numbered_rows()))
    check(read_measurement(path, geometry=write(tmp_path, "a.yaml", RIG)))


def test_a_table_with_positions_needs_no_options(tmp_path):
    mask = ~np.eye(3, 4, dtype=bool)
    rows = ["# time_convention: engineering", "# size = 20 cm"]
    rows += ["f (GHz),Tx x (mm),Tx y (mm),Rx x (mm),Rx y (mm),Scattered field"]
    for (f, s, r), e in np.ndenumerate(FIELD.conj()):
        positions = np.r_[GEOMETRY.sources[s], GEOMETRY.receivers[r]] * 1e3
        rows += [",".join(map(str, [HERTZ[f] / 1e9, *positions, e]))] * int(mask[s, r])
    path = write(tmp_path, "a.csv", rows)
    check(read_measurement(path), GEOMETRY.replace(mask=mask), FIELD * mask)
    check(read_measurement(path, geometry=GEOMETRY), GEOMETRY.replace(mask=mask), FIELD * mask)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:-1], "line 24: the file is truncated"),
        (lambda rows: rows[:-4], "truncated"),
        (lambda rows: [*rows, rows[2]], "line 26 duplicates .* line 3"),
        (lambda rows: [rows[0], "1,1,2,inf,0", *rows[2:]], "line 2"),
        (lambda rows: [rows[0], "1,1,2,,", *rows[2:]], "line 2"),
        (lambda rows: [rows[0], "n/a,n/a,2,n/a,n/a", *rows[2:]], "line 2"),
        (lambda rows: [*rows, "1,9,2,1,1"], "line 26: receiver 9"),
        (lambda rows: [*rows[:3], "#N/A,3,2,1,1", *rows[4:]], "line 4: source"),
        (lambda rows: [rows[0], "1,1,2,(0.1),1", *rows[2:]], "line 2"),
        (lambda rows: [rows[0], '"1,001",1,2,1,1', *rows[2:]], "line 2: .* thousands"),
        (lambda rows: rows[1:], "no header"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, message):
    path = write(tmp_path, "a.csv", change(numbered_rows()))
    with pytest.raises(ValueError, match=message):
        read_measurement(path, geometry=write(tmp_path, "a.yaml", RIG))


def test_wei_and_chens_scene_fits_the_exact_series(shared_data, tmp_path):
    path = shared_data / "wei-chen/Forward_Circ1.mat"
    rig = f"""
        wavelength: 0.75
        size: {128 / 63}
        sources: {{count: 16, radius: 3}}
        receivers: {{count: 32, radius: 3}}
        amplitude: {2 * np.pi / 0.75 * 120 * np.pi}j
    """
    disks = loadmat(path)["Pro_Para"][0]
    scene = max((n for n in range(500) if len(disks[n]) == 1), key=lambda n: disks[n][0, 1])
    measurement = read_measurement(
        path,
        geometry=write(tmp_path, "a.yaml", rig),
        variables={"e_sca": "E_s"},
        axes=["receiver", "source", "scene"],
        time_convention="physics",
        scene=scene,
    )
    _, radius, x, y, eps_r = disks[scene][0]
    exact = disk_series(measurement.geometry, radius, eps_r, (x, y))
    assert np.linalg.norm(measurement.e_sca_mea - exact) < 0.05 * np.linalg.norm(exact)


def read_rows(tmp_path, rows, rig=RIG, **options):
    path, rig = write(tmp_path, "a.csv", rows), write(tmp_path, "a.yaml", rig)
    return read_measurement(path, geometry=rig, **options)


def with_column(name, value):
    header, *rows = numbered_rows()
    return [f"{header},{name}", *(f"{row},{value}" for row in rows)]


PLACES = {
    "column": with_column,
    "above": lambda name, value: [f"# {name}: {value}", *numbered_rows()],
    "cells": lambda name, value: [f"{name},{value},,,", *numbered_rows()],
    "bare": lambda name, value: [f"% {name} {value}", *numbered_rows()],
    "second": lambda name, value: [f"# operator: me, {name} = {value}", *numbered_rows()],
    "in the header": lambda name, value: with_column(f"{name}={value}", ""),
    "below": lambda name, value: [numbered_rows()[0], f"# {name}: {value}", *numbered_rows()[1:]],
    "footer": lambda name, value: [*numbered_rows(), f"{name},{value}"],
}


@pytest.mark.parametrize("place", PLACES)
def test_a_setting_is_used_or_named_wherever_it_stands(tmp_path, place):
    for name, value in {"background": 78, "amplitude": 5, "polarisation": "TE"}.items():
        geometry = read_rows(tmp_path, PLACES[place](name, value)).geometry
        assert getattr(geometry, name) == value
    for name in ("backgound", "liquid permittivity", "conductivity", "amplitud"):
        with pytest.raises(ValueError, match=f"{name} may state"):
            read_rows(tmp_path, PLACES[place](name, 78))


def test_a_near_miss_can_be_used_or_set_aside(tmp_path):
    path = save(tmp_path, "v5.mat", medium=4, eps_r=3, model="test", row=2, notes=[{"a": 1}, "b"])
    assert read_geometry(path, variables=["background:medium"]).background == 4
    check(read_measurement(path, variables=["unused:medium"]))


def test_a_setting_stated_twice_must_agree(tmp_path):
    assert (
        read_rows(tmp_path, ["eps_b: 4.0", *with_column("background", 4)]).geometry.background == 4
    )
    with pytest.raises(ValueError, match="background and eps_b differ"):
        read_rows(tmp_path, ["eps_b: 5", *with_column("background", 4)])
    with pytest.raises(ValueError, match="disagree on background"):
        read_rows(tmp_path, with_column("background", 4), RIG + "background: 5")


def test_a_background_follows_its_frequencies(tmp_path):
    header, *rows = numbered_rows()
    rows = [f"{header},background", *(f"{row},{row.split(',')[2]}+1i" for row in rows[::-1])]
    assert read_rows(tmp_path, rows).geometry.background == (2 + 1j, 3 + 1j)
    path = save(tmp_path, e_sca=FIELD[::-1], frequency_hz=HERTZ[::-1], background=[3, 2])
    assert read_geometry(path).background == (2, 3)
    assert read_geometry(path, frequencies=3).background == 3
    path = save(tmp_path, e_sca=FIELD[::-1], frequency_hz=HERTZ[::-1])
    for rig in ("background: [2, 3]", "{frequency_ghz: [3, 2], background: [3, 2]}"):
        assert read_geometry(path, geometry=write(tmp_path, "a.yaml", rig)).background == (2, 3)


@pytest.mark.parametrize(
    ("text", "region"),
    [
        ("{radius: 4 cm, center: [10 mm, 0]}", {"radius": 0.04, "centre": (0.01, 0)}),
        ("{outline_cm: [[0, 0], [4, 0], [0, 4]]}", {"outline": [[0, 0], [0.04, 0], [0, 0.04]]}),
        ("40 mm", {"radius": 0.04}),
        ("[[1, 0], [0, 0]]", np.array([[True, False], [False, False]])),
    ],
)
def test_a_tank_from_yaml(tmp_path, text, region):
    rig = f"""
        frequency: [1 GHz, 2 GHz]
        antennas: {{count: 5, radius: 90 mm}}
        size: 120 mm
        region: {text}
        background: {{eps_inf: 7, delta_eps: 30, tau: 100 ps, conductivity: 200 mS/m}}
        polarisation: te
    """
    antennas, medium = ring(5, 0.09), Debye(7, 30, 1e-10, 0.2)
    more = {"background": medium, "region": region, "polarisation": "TE", "mask": 1 - np.eye(5)}
    expected = Geometry(SPEED_OF_LIGHT / np.array([1e9, 2e9]), 0.12, 64, antennas, antennas, **more)
    assert not expected.differences(read_geometry(write(tmp_path, "a.yaml", rig)))


FORMS = {
    "e_sca": lambda e: [str(e)],
    "Scattered": lambda e: [f"{e.real}{e.imag:+}i"],
    "magnitude,phase (°)": lambda e: [abs(e), np.angle(e, deg=True)],
    "amplitude,phase_rad": lambda e: [abs(e), np.angle(e)],
    "Es (dB),Es phase (deg)": lambda e: [20 * np.log10(abs(e)), np.angle(e, deg=True)],
}


@settings(max_examples=30)
@given(
    form=st.sampled_from(list(FORMS)),
    separator=st.sampled_from([",", ";", "\t", "xlsx"]),
    order=st.permutations(range(FIELD.size)),
    unit=st.sampled_from([("m", 1), ("mm", 1e3), ("µm", 1e6)]),
)
def test_any_form_of_a_table_gives_the_same_field(tmp_path_factory, form, separator, order, unit):
    places = [f"{antenna} {axis} ({unit[0]})" for antenna in ("Tx", "Rx") for axis in "xy"]
    rows = [["f (GHz)", *places, *form.split(",")]]
    for f, s, r in np.transpose(np.unravel_index(order, FIELD.shape)):
        positions = np.r_[GEOMETRY.sources[s], GEOMETRY.receivers[r]] * unit[1]
        rows.append([HERTZ[f] / 1e9, *positions, *FORMS[form](FIELD[f, s, r])])
    path = tmp_path_factory.mktemp("table") / ("a.xlsx" if separator == "xlsx" else "a.csv")
    if separator == "xlsx":
        book = Workbook()  # the settings are on a sheet of their own
        book.active.append(["time_convention", "physics"])
        list(map(book.create_sheet().append, rows))
        book.save(path)
    else:
        lines = [separator.join(map(str, row)) for row in [*rows, ["time_convention", "physics"]]]
        path.write_text("\n".join(lines), encoding="utf-8-sig")
    check(read_measurement(path, size=0.2))


@pytest.mark.parametrize(
    ("header", "message"),
    [("mag,phase", "phase needs _deg or _rad"), ("mag,phase_deg", "end its name in _db")],
)
def test_unclear_units_of_magnitude_and_phase_stop(tmp_path, header, message):
    value = -40 if "deg" in header else 1
    rows = [f"{row.rsplit(',', 2)[0]},{value},3" for row in numbered_rows()[1:]]
    with pytest.raises(ValueError, match=message):
        read_rows(tmp_path, [f"source,receiver,frequency_ghz,{header}", *rows])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("name", ["a.csv", "a.yaml", "a.s2p"])
def test_text_must_be_utf_8(tmp_path, name, encoding):
    (tmp_path / name).write_text("size: 5 µm\n", encoding=encoding)
    with pytest.raises(ValueError, match="save it as UTF-8"):
        read_geometry(tmp_path / name)


def test_a_total_field_alone_is_read_but_not_imaged(tmp_path):
    path = save(tmp_path, e_sca=None, e_tot=FIELD.conj(), time_convention="engineering")
    scans = read_scans(path, {}, {})
    assert scans.total and not scans.geometry.phaseless
    np.testing.assert_array_equal([*scans.fields.values()], [FIELD])
    with pytest.raises(ValueError, match="empty="):
        read_measurement(path)


def test_magnitudes_are_read_as_linear_amplitudes(tmp_path):
    fields = {"total_power_db": 20 * np.log10(abs(FIELD)), "e_inc": 2 * abs(FIELD)}
    scans = read_scans(save(tmp_path, e_sca=None, time_convention=None, **fields), {}, {})
    assert scans.geometry.phaseless
    np.testing.assert_allclose(
        [scans.fields["object"], scans.fields["empty"] / 2], [abs(FIELD)] * 2
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("S21 (dB)", {}),
        ("power_db", {"phaseless": True}),
        ("Power (dBm)", {"phaseless": True}),
        ("amplitude", {"phaseless": True}),
        ("level_db", {"variables": ["e_tot:level_db"]}),
    ],
)
def test_a_column_of_power_or_amplitude(tmp_path, name, options):
    total = 1 + abs(FIELD)  # above 0 dB, so that no sign gives it away
    values = total if name == "amplitude" else 20 * np.log10(total)
    rows = [f"{s},{r},{HERTZ[f]},{value}" for (f, s, r), value in np.ndenumerate(values)]
    rows = [f"tx,rx,frequency,{name}", *rows]
    check(read_rows(tmp_path, rows, **options), GEOMETRY.replace(phaseless=True), total)
    if "phaseless" in options:
        with pytest.raises(ValueError, match="phaseless=true"):
            read_rows(tmp_path, rows)


def test_a_phaseless_geometry_drops_the_phase(tmp_path):
    path, geometry = save(tmp_path, e_sca=None, e_tot=FIELD), GEOMETRY.replace(phaseless=True)
    check(read_measurement(path, geometry=geometry), geometry, abs(FIELD))


def test_the_scattered_fields_magnitude_is_not_taken_for_the_total(tmp_path):
    with pytest.raises(ValueError, match="e_sca_mag is real"):
        read_measurement(save(tmp_path, e_sca=None, e_sca_mag=abs(FIELD)), phaseless=True)


def test_a_region_is_a_radius_or_a_file(tmp_path):
    path, cells = save(tmp_path), np.tri(8, dtype=bool)
    np.save(tmp_path / "region.npy", np.where(cells, 1, np.nan))
    assert read_geometry(path, region=0.05) == read_geometry(path).replace(region={"radius": 0.05})
    region = read_geometry(path, pixels=8, region=tmp_path / "region.npy").region
    np.testing.assert_array_equal(region, cells)


def test_other_scans_must_be_of_the_same_rig(tmp_path):
    empty = save(tmp_path, "a.h5", receivers_m=ring(4, 0.9))
    with pytest.raises(ValueError, match=r"a\.h5 differs from the input in receivers"):
        read_measurement(save(tmp_path), empty=empty)


def test_self_terms_need_not_be_finite(tmp_path):
    rows = [f"{s},{r},{'NaN' if s == r else s},{r}" for s in (1, 2, 3) for r in (1, 2, 3)]
    rig = "{antennas: {count: 3, radius: 1}, wavelength: 1, size: 1, time_convention: physics}"
    measurement = read_rows(tmp_path, ["tx,rx,re,im", *rows], rig)
    np.testing.assert_array_equal(measurement.geometry.mask, ~np.eye(3, dtype=bool))
    np.testing.assert_array_equal(measurement.e_sca_mea[0], [0, 1 + 2j, 1 + 3j])


def test_a_table_of_seven_columns_is_no_fresnel_file(tmp_path):
    """As numpy.savetxt writes it: blanks between values, and commas in the header."""
    header = "frequency_hz,source_x_m,source_y_m,receiver_x_m,receiver_y_m,re,im"
    rows = [
        [HERTZ[f], *GEOMETRY.sources[s], *GEOMETRY.receivers[r], e.real, e.imag]
        for (f, s, r), e in np.ndenumerate(FIELD)
    ]
    options = {"size": 0.2, "time_convention": "physics"}
    np.savetxt(path := tmp_path / "a.txt", rows, header=header)
    check(read_measurement(path, **options))
    np.savetxt(path, rows, delimiter=",", header=f"{header}\n# background: 78", comments="")
    check(read_measurement(path, **options), GEOMETRY.replace(background=78))
    np.savetxt(path, rows)
    with pytest.raises(ValueError, match="no header"):
        read_measurement(path, **options)


@pytest.mark.parametrize("form", [" ({0.real:.18e}{0.imag:+.18e}j)", "{0.real}{0.imag:+}i"])
def test_every_cell_may_be_complex(tmp_path, form):
    """As numpy.savetxt and MATLAB's writematrix write a complex matrix."""
    rows = [[s, r, HERTZ[f], e] for (f, s, r), e in np.ndenumerate(FIELD)]
    lines = [",".join(form.format(complex(cell)) for cell in row) for row in rows]
    check(read_rows(tmp_path, ["source,receiver,frequency,e_sca", *lines]))


def test_other_names_for_the_background_are_used_or_named(tmp_path):
    assert read_geometry(save(tmp_path, "v5.mat", eps_bg=78)).background == 78
    rows = ["# background permittivity: 78", *numbered_rows()]
    assert read_rows(tmp_path, rows).geometry.background == 78


def test_a_background_may_only_conduct(tmp_path):
    rig = write(tmp_path, "a.yaml", RIG + "background: {eps_inf: 78, conductivity: 0.5}")
    assert not GEOMETRY.replace(background=Debye(78, conductivity=0.5)).differences(
        read_geometry(rig)
    )


def matlab_object(name):
    """The bytes of a datetime in a v5 .mat file: class 17, three names and a matrix of numbers."""

    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    savemat(numbers := BytesIO(), {"n": np.uint32([[0xDD000000], [2], [1], [1], [1], [1]])})
    texts = b"".join(element(1, text) for text in (name.encode(), b"MCOS", b"datetime"))
    return element(14, element(6, struct.pack("<II", 17, 0)) + texts + numbers.getvalue()[128:])


def test_matlab_objects_matter_only_if_needed(tmp_path):
    path = save(tmp_path, "v5.mat")
    path.write_bytes(path.read_bytes() + matlab_object("measured_on") + matlab_object("saved_on"))
    check(read_measurement(path))
    with pytest.raises(ValueError, match="MATLAB object"):
        read_measurement(path, variables=["background:measured_on"])


def test_octaves_text_format_is_named(tmp_path):
    with pytest.raises(ValueError, match="save -v7"):
        read_measurement(write(tmp_path, "a.mat", "# Created by Octave 8.4.0\n"))


def test_the_shared_files_give_their_right_results(shared_data):
    def read(name):
        return read_measurement(shared_data / "files" / name, size=0.2, time_convention="physics")

    clean = read("scan.csv")
    same = "um_utf8.csv st_complex.csv writematrix.csv scan.xlsx st_commahead.txt"
    stated = {name: {} for name in same.split()} | {"amp_column.csv": {"amplitude": 5}}
    stated["pol_column.csv"] = {"polarisation": "TE"}
    for place in ("column", "cells", "footer", "perm", "below_header"):
        stated[f"bg_{place}.csv"] = {"background": 78}
    for name, changes in stated.items():
        check(read(name), clean.geometry.replace(**changes), clean.e_sca_mea)
    assert read("epsbg.mat").geometry.background == 78
    assert read("datetime_extra.mat").e_sca_mea.shape == (8, 60)
    stops = {"bg_typo.csv": "backgound", "um_cp1252.csv": "UTF-8", "utf16.txt": "UTF-8"}
    for name, message in (stops | {"octave_text.mat": "save -v7"}).items():
        with pytest.raises(ValueError, match=message):
            read(name)
