import numpy as np
import pytest
import torch

import isp
from isp.physics.knowledge import Knowledge

RIG = isp.Geometry(1, 1, 4, isp.ring(3, 2), isp.ring(5, 2))
FREE = np.full((4, 4), np.nan)
CENTRE = np.pad(np.ones((2, 2), bool), 1)


def projected(eps_r, background, **known):
    geometry = RIG.replace(background=background)
    physics = isp.Physics(geometry, knowledge=Knowledge.of(geometry, **known))
    return background * (1 + physics.project(np.asarray(eps_r) / background - 1).numpy())


@pytest.mark.parametrize("background", [1, 10 + 2j])
@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((2, 20), [2, 5 + 1j, 20 + 50j]),
        ((2, 20 + 0j), [2, 5, 20]),
        (("2+0.5j", "20+5j"), [2 + 0.5j, 5 + 1j, 20 + 5j]),
    ],
)
def test_bounds_are_on_eps_r_and_real_ones_leave_the_loss_free(bounds, expected, background):
    assert projected([1 - 1j, 5 + 1j, 30 + 50j], background, bounds=bounds) == pytest.approx(
        expected
    )


def test_known_cells_are_imposed_and_not_free():
    known = np.where(CENTRE, np.nan, 7 + 1j)
    assert projected(np.full((4, 4), 3.0), 2, known=known) == pytest.approx(
        np.where(CENTRE, 3, 7 + 1j)
    )
    physics = isp.Physics(RIG, knowledge=Knowledge.of(RIG, known))
    assert np.array_equal(physics.free, CENTRE) and isp.Physics(RIG).free is None
    finer = physics.changed(torch.empty(0), pixels=8)
    assert np.array_equal(finer.free, np.kron(CENTRE, np.ones((2, 2))))


def test_a_rounded_background_counts_as_the_background():
    geometry = RIG.replace(background=23.456 + 7.891j, region=CENTRE)
    known = Knowledge.of(geometry, np.where(CENTRE, np.nan, 23.5 + 7.9j)).known
    assert not known.nan_to_num().any()


def test_a_number_as_the_start_fills_the_region():
    start = Knowledge.of(RIG.replace(background=2, region=CENTRE), start=6).start
    assert np.array_equal(start, 2 * CENTRE)


def test_a_change_may_be_negative_as_far_as_its_base_allows():
    knowledge = Knowledge(1, 1, base=torch.tensor([2 + 0j, 0.5]))
    assert knowledge.project(torch.tensor([-1 + 0j, -1])).tolist() == [-1, -0.5]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"bounds": 5}, "lowest and the highest"),
        ({"bounds": (80, 1)}, "lowest and the highest"),
        ({"bounds": (1, 80 - 3j)}, "lowest and the highest"),
        ({"bounds": (1, "many")}, "each of bounds"),
        ({"known": FREE[:3]}, r"shape \(4, 4\)"),
        ({"known": np.ones((4, 4))}, "no cell free"),
        ({"known": np.where(CENTRE, np.nan, 2)}, "outside the region"),
        ({"start": 1.0 * CENTRE}, "not the contrast"),
        ({"start": 3 - 1j}, r"exp\(-iwt\)"),
    ],
)
def test_bad_input(given, cause):
    with pytest.raises(ValueError, match=cause):
        Knowledge.of(RIG.replace(region=CENTRE), **given)
