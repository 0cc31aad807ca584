"""`isp.invert` on the files of a simulated network analyser."""

import json
from itertools import combinations

import numpy as np
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from scipy.io import loadmat

import isp
from isp.cli import _spelled_for_hydra
from isp.data.results import read_arrays
from tests.forked import contents
from tests.lab import LIQUID, PORTS, YAML, direct, error, recorded, tank, touchstone

RIG = tank(mask=~np.eye(PORTS, dtype=bool))
X, Y = np.meshgrid(RIG.axis, RIG.axis)
FROM_ROD = np.hypot(X - 0.02, Y + 0.01)
ROD, BEFORE = (isp.disk_series(RIG, 0.015, eps_r, (0.02, -0.01)) for eps_r in (14 + 4j, 12 + 3j))
GUESS = 12 + 20 * X + 10 * Y + 2j
SCANS = ("invert", "input=object.s8p", "empty=empty.s8p", "geometry=rig.yaml")
BP = (*SCANS, "method=bp")


@pytest.fixture(scope="module")
def lab(module_fork):
    folder, cylinder = module_fork.folder, isp.disk_series(RIG, 0.02, 3 + 1j)
    (folder / "rig.yaml").write_text(YAML)
    for name, field in {"empty": 0, "object": ROD, "before": BEFORE, "cylinder": cylinder}.items():
        touchstone(folder / f"{name}.s8p", RIG, recorded(RIG, field))
    np.save(folder / "outline.npy", FROM_ROD < 0.03)
    np.save(folder / "known.npy", np.where(FROM_ROD < 0.008, 14 - 4j, np.nan))  # exp(+jwt)
    return module_fork


@pytest.fixture(scope="module")
def plain(lab):
    """What the command printed as it wrote the folder `plain`."""
    return lab(*BP, "output=plain")


def image(lab, output, name="eps_r"):
    return read_arrays(lab.folder / output / "result.h5")[name]


def details(lab, output):
    return json.loads((lab.folder / output / "result.json").read_text())


def is_bp(eps_r, geometry=RIG, field=ROD):
    """Whether it is the image of a field that no file or calibration has touched."""
    return error(eps_r - LIQUID, isp.reconstruct(geometry, field, "bp").eps_r - LIQUID) < 1e-3


def test_three_files_give_permittivity_conductivity_and_a_profile(lab):
    printed = lab(*SCANS, "output=whole", "mat=true", "cut=[-0.04,-0.01,0.04,-0.01]")
    assert "the empty scan fits within 0.1%" in printed and ", trusted" in printed
    arrays = read_arrays(lab.folder / "whole/result.h5")
    assert arrays["eps_r"][FROM_ROD < 0.01].mean() == pytest.approx(14 + 4j, rel=0.05)
    assert arrays["frequency"] == pytest.approx(1e9) and not arrays["metal"].any()
    np.testing.assert_allclose(arrays["conductivity"], 0.0556325 * arrays["eps_r"].imag, rtol=1e-4)
    (x, y), profile = arrays["profile_points"].T, arrays["profile"]
    assert np.allclose(y, -0.01) and np.interp([-0.03, 0.02], x, profile) == pytest.approx(
        [LIQUID, 14 + 4j], rel=0.05
    )
    mat, summary = loadmat(lab.folder / "whole/result.mat", squeeze_me=True), details(lab, "whole")
    assert all(np.array_equal(mat[name], values) for name, values in arrays.items())
    assert mat["misfit"] == summary["misfit"] and summary["notes"][0] in printed
    assert len(summary["calibration_misfit"]) == 2


def test_the_empty_scan_or_a_cylinder_calibrates(lab, plain):
    cylinder = "cylinder=cylinder.s8p", "cylinder_radius=0.02", "cylinder_eps_r=3+1j"
    assert "the cylinder fits within" in lab(*BP, "empty=null", *cylinder, "output=cylinder")
    assert is_bp(image(lab, "plain")) and is_bp(image(lab, "cylinder"))


def test_a_reference_gives_the_change(lab):
    printed = lab(*SCANS, "reference=before.s8p", "frequencies=1.5", "method=born", "output=change")
    change = image(lab, "change", "change")
    assert change[FROM_ROD < 0.01].mean() == pytest.approx(2 + 1j, rel=0.3)
    assert abs(change[FROM_ROD > 0.03]).mean() < 0.1
    assert details(lab, "change")["peak"] == pytest.approx([0.02, -0.01], abs=0.003)
    assert "against before.s8p" in printed and "The change is strongest at x = " in printed


def test_a_mask_known_cells_and_bounds_are_obeyed(lab):
    knowledge = "region=outline.npy", "known=known.npy", "bounds=[9,10.5]"
    lab(*BP, *knowledge, "time_convention=engineering", "output=known")
    eps_r = image(lab, "known")
    np.testing.assert_allclose(eps_r[FROM_ROD >= 0.03], LIQUID, rtol=1e-6)
    np.testing.assert_allclose(eps_r[FROM_ROD < 0.008], 14 + 4j, rtol=1e-6)
    assert eps_r[FROM_ROD >= 0.008].real.max() == pytest.approx(10.5)


@pytest.mark.parametrize(("start", "expected"), [("12+3j", 12 + 3j), ("my guess.npz", GUESS)])
def test_a_start_and_a_radius_reach_the_solver(lab, start, expected):
    (lab.folder / "idle.py").write_text(
        "from isp.solvers.base import Solution\n"
        "class Idle:\n"
        "    takes_start = True\n"
        "    def __call__(self, physics, data, snr):\n"
        "        return Solution(physics.knowledge.start[None])\n"
    )
    np.savez(lab.folder / "my guess.npz", eps_r=GUESS)
    output = f"start{start[:2]}"
    lab(*BP, "solver._target_=idle.Idle", f"start={start}", "region=0.03", f"output={output}")
    inside, outside = np.hypot(X, Y) < 0.03, np.hypot(X, Y) > 0.035
    assert abs(image(lab, output) - expected)[inside].max() < 1e-4
    assert abs(image(lab, output) - LIQUID)[outside].max() < 1e-4


def test_folders_of_two_port_files(lab):
    def write(folder, field):
        for a, b in combinations(range(PORTS), 2):
            path = lab.folder / folder / f"tx{a + 1} rx{b + 1}.s2p"
            touchstone(path, RIG, recorded(RIG, field)[:, [a, b]][:, :, [a, b]])

    write("rod (1)", ROD)
    write("no rod", 0)
    folders = "input=rod (1)", "empty=no rod/", "pairing=tx{source} rx{receiver}.s2p"
    lab(*BP, *folders, "output=pairs")
    assert is_bp(image(lab, "pairs"))
    write("rod (1)", BEFORE)
    assert "another job (the input file was" in lab.fails(*BP, *folders, "output=pairs")


def test_a_long_sweep_is_thinned_unless_all_of_it_is_wanted(lab):
    def sweep(count):
        rig = tank(np.linspace(1, 1.8, count))
        touchstone(lab.folder / "a.s8p", rig, recorded(rig, 0.1 * direct(rig)))
        touchstone(lab.folder / "b.s8p", rig, recorded(rig))

    sweep(1601)
    printed = lab(*BP, "input=a.s8p", "empty=b.s8p", "pixels=12", "output=sweep")
    used = np.array(details(lab, "sweep")["frequencies"]) / 1e9
    assert used == pytest.approx(np.linspace(1, 1.8, 5), abs=0.01)
    assert "Of 1,601 frequencies, these are used: 1, " in printed
    sweep(19)
    files = {"empty": lab.folder / "b.s8p", "geometry": lab.folder / "rig.yaml"}
    whole = isp.read_measurement(lab.folder / "a.s8p", frequencies="all", **files)
    assert len(whole.geometry.frequencies) == 19


def test_te_without_phase(lab):
    rig = RIG.replace(polarisation="TE", phaseless=True)
    rod = isp.disk_series(rig, 0.015, 14 + 4j, (0.02, -0.01))
    touchstone(lab.folder / "te.s8p", rig, recorded(rig, rod))
    lab(*BP, "input=te.s8p", "polarisation=TE", "phaseless=true", "output=te")
    assert is_bp(image(lab, "te"), rig, abs(direct(rig) + rod))


def test_a_calibration_that_cannot_be_checked_is_recorded_so(lab):
    rig = RIG.replace(sources=[[-0.1, 0]], receivers=[[0.1, 0], [0, 0.1]], mask=None)
    rig = rig.replace(size=0.06, pixels=8)
    setup = {"sources_m": rig.sources, "receivers_m": rig.receivers, "background": LIQUID}
    setup |= {"frequency_ghz": 1, "size_m": 0.06, "pixels": 8, "time_convention": "physics"}
    np.savez(lab.folder / "few.npz", e_inc=direct(rig)[0], e_tot=0.9 * direct(rig)[0], **setup)
    assert "too few pairs" in lab("invert", "input=few.npz", "method=bp", "output=few")
    assert details(lab, "few")["calibration_misfit"] == [None]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("empty=before.s8p", "the field"),
        ("cylinder=cylinder.s8p cylinder_radius=0.02 cylinder_eps_r=4", "the field"),
        ("reference=before.s8p", "the reference"),
        ("start=11 bounds=[1,20] cut=[0,0,0,0.01]", "bounds; only one of the two has the cut; "),
        ("known=known.npy time_convention=engineering", "the known"),
        ("frequencies=all", "frequencies was None, and is now all"),
        ("region=0.04", "set-up"),
        ("self_terms=true", "set-up"),
    ],
)
def test_a_changed_option_never_returns_the_old_result(lab, plain, options, named):
    before = contents(lab.folder / "plain")
    message = lab.fails(*BP, "output=plain", *options.split())
    assert "another job" in message and named in message
    assert contents(lab.folder / "plain") == before


def test_a_mat_file_is_added_to_a_finished_job(lab, plain):
    assert "Already done" not in lab(*BP, "output=plain", "mat=true")
    assert (lab.folder / "plain/result.mat").exists()
    assert "Already done" in lab(*BP, "output=plain")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("empty=object.s8p", "input and empty are the same scan"),
        ("reference=object.s8p", "input and reference are the same scan"),
        ("cylinder_eps_r=nylon", "cylinder_eps_r must be a number"),
        ("region=30mm", "in metres, without a unit"),
        ("region=-1", "radius must be positive"),
        ("start=guess.npy", "no such file: guess.npy"),
        ("bounds=80", "bounds must be a list such as [1,80]"),
        ("cut=0.01", "cut must be a list"),
        ("mat=yes", "mat must be true or false"),
    ],
)
def test_bad_input_is_named(lab, option, message):
    assert message in lab.fails(*BP, option, "output=bad")
    assert not (lab.folder / "bad").exists()


@pytest.mark.parametrize(
    ("option", "values"),
    [
        ("region=0.03,4e-2", [0.03, 0.04]),
        ("region=[a] (1).npy", ["[a] (1).npy"]),
        ("data.region=é.npy", ["é.npy"]),
        ("geometry.sources.start=0,5", [0, 5]),
        ("+loss.reference=true", [True]),
    ],
)
def test_only_paths_are_quoted(option, values):
    (parsed,) = OverridesParser.create().parse_overrides(
        _spelled_for_hydra("train", ["-m", option])[1:]
    )
    assert (parsed.value().list if parsed.is_sweep_override() else [parsed.value()]) == values
