import numpy as np
import pytest

import isp
from isp.data.measurement import Scans
from tests.lab import direct, error, gains, noisy, recorded, tank

RIG = tank(ports=12, mask=~np.eye(12, dtype=bool))
ROD = isp.disk_series(RIG, 0.015, 14 + 4j, (0.02, -0.01))
CYLINDER = 0.02, 3
KNOWN = isp.disk_series(RIG, *CYLINDER)


def measured(geometry=RIG, cylinder_is=None, total=True, **fields):
    return Scans(geometry, fields, total, cylinder_is).measurement(thinned=True)


def beam(geometry, power):
    """(S, R): 1 between antennas that face each other, and less to the sides."""
    sources, receivers = geometry.sources @ [1, 1j], geometry.receivers @ [1, 1j]
    return 0.1 + 0.9 * abs(np.sin(np.angle(receivers / sources[:, None]) / 2)) ** power


def horns(sources=4, receivers=72):
    """A turntable: each source has a gain, and all repeat one empty scan."""
    antennas = isp.ring(sources, 0.7), isp.ring(receivers, 0.8)
    geometry = isp.Geometry([0.1, 0.05], 0.3, 8, *antennas)
    return geometry, gains(geometry)[..., :1], direct(geometry) * beam(geometry, 8)


@pytest.mark.parametrize("scans", [["empty"], ["cylinder"], ["empty", "cylinder"]])
def test_every_antennas_gain_is_recovered(scans):
    fields = {"empty": recorded(RIG), "cylinder": recorded(RIG, KNOWN)}
    fields = {name: fields[name] for name in scans}
    cylinder = CYLINDER if "cylinder" in scans else None
    found = measured(RIG, cylinder, object=recorded(RIG, ROD), **fields)
    assert error(found.calibration.factors * RIG.mask, gains(RIG) * RIG.mask) < 1e-6
    assert error(found.e_sca_mea, ROD) < 1e-5
    assert found.notes[0].startswith("Calibrated with a gain for each antenna; the " + scans[-1])


def test_a_cylinder_calibrates_scattered_fields_and_the_reference():
    fields = {"object": ROD, "cylinder": KNOWN, "reference": ROD / 2}
    found = measured(RIG, CYLINDER, False, **{k: gains(RIG) * v for k, v in fields.items()})
    assert error(found.e_sca_mea, ROD) < 1e-6 and error(found.reference, ROD / 2) < 1e-6


def test_a_cylinder_is_not_misled_by_coupling():
    leak = 0.3 * (noisy(np.ones(RIG.data_shape), 1) - 1) * abs(direct(RIG))
    fields = {"object": ROD, "cylinder": KNOWN, "empty": 0}
    found = measured(RIG, CYLINDER, **{k: recorded(RIG, v + leak) for k, v in fields.items()})
    assert error(found.e_sca_mea, ROD) < 1e-6


@pytest.mark.parametrize("ports", [5, 16])
@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_the_misfit_is_the_noise(ports, noise):
    """With five ports, the gains take up nearly half of the noise's power."""
    rig = tank(np.linspace(1, 1.5, 12), ports, mask=~np.eye(ports, dtype=bool))
    found = measured(rig, object=recorded(rig), empty=noisy(recorded(rig), noise))
    misfit = found.calibration.misfit
    assert np.sqrt(np.mean(misfit**2)) == pytest.approx(noise, rel=0.15)
    assert found.notes[0].endswith(f"{misfit.min():.1%} to {misfit.max():.1%}, by frequency.")


def test_swapped_ports_fit_poorly():
    order = np.random.default_rng(0).permutation(12)
    empty = recorded(RIG)[:, order][:, :, order]
    assert "That is poor: check the antennas'" in measured(object=empty, empty=empty).notes[0]


def test_a_wrong_medium_or_cylinder_does_not_hide_in_the_pattern():
    fields = {"object": recorded(RIG, ROD), "empty": recorded(RIG)}
    note = measured(RIG.replace(background=14 + 2j), **fields).notes[0]
    assert "Gains alone leave" in note and "the background" in note
    note = measured(RIG, (0.03, 3), cylinder=recorded(RIG, KNOWN), **fields).notes[0]
    assert "Gains alone leave" in note and "the cylinder's radius" in note


def test_the_direct_fields_pattern_is_not_taken_for_gains():
    empty = gains(RIG) * direct(RIG) * beam(RIG, 4)
    found = measured(object=empty + gains(RIG) * ROD, empty=empty)
    assert "and their pattern" in found.notes[0] and error(found.e_sca_mea, ROD) < 0.01


def test_horns_are_calibrated_at_the_opposite_receiver_and_judged_at_the_others():
    geometry, gain, empty = horns()
    rod = isp.disk_series(geometry, 0.02, 2, (0.03, 0))
    found = measured(geometry, object=gain * (empty + rod), empty=gain * empty)
    assert error(found.e_sca_mea, rod) < 1e-9
    # The paths to the receivers within 20 degrees of the opposite one pass within 0.15 m.
    others = [32, 33, 34, 35, 37, 38, 39, 40]
    expected = error(direct(geometry)[0, 0, others], empty[0, 0, others])
    assert found.calibration.misfit[0] == pytest.approx(expected)
    assert found.notes[0].endswith(f"the beam differs from the model's by {expected:.1%}.")


def test_a_fit_that_cannot_be_checked_says_so():
    geometry, gain, empty = horns(1, 4)
    found = measured(geometry, object=gain * empty, empty=gain * empty)
    assert found.notes[0].endswith("the empty scan has too few pairs to check that.")


def test_magnitudes_are_calibrated():
    fields = {"object": abs(recorded(RIG, ROD)), "empty": abs(recorded(RIG))}
    found = measured(RIG.replace(phaseless=True), **fields)
    assert error(found.e_sca_mea, abs(direct(RIG) + ROD)) < 1e-6


def test_magnitudes_lose_the_direct_fields_pattern():
    geometry, gain, empty = horns()
    rod, line = isp.disk_series(geometry, 0.005, 1.5), direct(geometry)
    fields = {"object": abs(gain * (empty + rod)), "empty": abs(gain * empty)}
    found = measured(geometry.replace(phaseless=True), **fields)
    assert error(found.e_sca_mea - abs(line), abs(line + rod) - abs(line)) < 0.05


def test_an_antenna_that_the_empty_scan_lacks_is_masked():
    empty = recorded(RIG)
    empty[:, :, 3] = 0
    found = measured(object=recorded(RIG, ROD), empty=empty)
    assert np.array_equal(found.geometry.mask, RIG.mask & (np.arange(12) != 3))
    assert error(found.e_sca_mea, ROD * found.geometry.mask) < 1e-5
    with pytest.raises(ValueError, match="cannot calibrate at 1 GHz"):
        measured(object=recorded(RIG, ROD), empty=0 * empty)


def test_self_terms_that_are_left_out_are_mentioned():
    assert "self_terms=true" in measured(total=False, object=ROD + np.eye(12)).notes[0]
    assert not measured(total=False, object=ROD).notes
    assert not measured(tank(ports=12), total=False, object=ROD + np.eye(12)).notes


def test_the_gland_of_the_file_with_gains_is_found(shared_data):
    found = isp.read_measurement(shared_data / "files/gains.npz", pixels=24)
    result = isp.reconstruct(found.geometry, found.e_sca_mea)
    x, y = np.meshgrid(found.geometry.axis, found.geometry.axis)
    gland = np.hypot(x + 0.01, y + 0.005)
    fat = (np.hypot(x, y) < 0.03) & (gland > 0.018)
    assert result.eps_r[gland < 0.009].mean() == pytest.approx(35 + 12j, rel=0.15)
    assert result.eps_r[fat].mean() == pytest.approx(10 + 2j, rel=0.2)
    assert result.misfit < 0.05 and result.trusted


def test_a_fresnel_file_reports_its_beam(shared_data):
    found = isp.read_measurement(shared_data / "fresnel/FoamDielExtTM.exp")
    assert "from the receiver opposite" in found.notes[0] and "poor" not in found.notes[0]
    assert 0.01 < found.calibration.misfit.min() < found.calibration.misfit.max() < 0.2
