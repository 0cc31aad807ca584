import numpy as np
import pytest

from isp.data.measurement import Scans
from tests.lab import LIGHT, LIQUID, direct, error, gains, noisy, recorded, tank


def swept(gigahertz, dead=(0, 0), thinned=True, pixels=16):
    """A measurement and its frequencies in GHz. Within `dead`, the analyser sees only noise."""
    rig = tank(gigahertz, mask=~np.eye(8, dtype=bool)).replace(pixels=pixels)
    silent = ((dead[0] < gigahertz) & (gigahertz < dead[1]))[:, None, None]
    empty = np.where(silent, noisy(np.ones(rig.data_shape), 1) - 1, recorded(rig))
    fields = {"object": empty + 0.1j * gains(rig) * direct(rig), "empty": empty}
    found = Scans(rig, fields, total=True).measurement(thinned)
    return found, np.array(found.geometry.frequencies) / 1e9


def test_a_long_sweep_keeps_a_few_frequencies_that_suit_the_grid():
    found, kept = swept(np.linspace(0.01, 8, 401))
    wavelengths = LIGHT / (kept * 1e9) / abs(LIQUID) ** 0.5
    assert 5 <= len(kept) <= 12 and np.ptp(np.diff(kept)) < 0.1
    assert 3.5 < wavelengths.max() / 0.1 <= 4 and 6 <= wavelengths.min() / (0.1 / 16) < 6.2
    assert error(found.e_sca_mea, 0.1j * direct(found.geometry)) < 1e-6
    assert f"Of 401 frequencies, these are used: {kept[0]:.6g}, {kept[1]:.6g}" in found.notes[0]


@pytest.mark.parametrize(("highest", "count"), [(1.1, 5), (4.5, 9), (9, 12)])
def test_a_wider_band_keeps_more(highest, count):
    """From 1 to 4.5 GHz, the phase across the domain changes by 7.5 half turns."""
    assert len(swept(np.linspace(1, highest, 20), pixels=64)[1]) == count


def test_a_dead_band_is_skipped():
    found, kept = swept(np.linspace(1, 2, 21), dead=(1.32, 1.68))
    assert len(kept) == 5 and not ((kept > 1.32) & (kept < 1.68)).any()
    assert "Of 21 that were tried, 7 calibrate poorly" in found.notes[0]
    assert error(found.e_sca_mea, 0.1j * direct(found.geometry)) < 1e-6


@pytest.mark.parametrize(("count", "thinned"), [(18, True), (19, False)])
def test_a_short_or_a_chosen_sweep_is_kept_whole(count, thinned):
    found, kept = swept(np.linspace(1, 2, count), thinned=thinned)
    assert len(kept) == count and "are used" not in found.notes[0]


def test_a_sweep_that_nowhere_suits_the_grid_is_still_thinned():
    assert len(swept(np.linspace(5, 6, 20))[1]) == 5
