import numpy as np
import pytest
import torch

import isp
from isp.physics.symmetry import symmetries
from isp.scenes import disk_coverage
from tests.physics.test_forward import error

# The antennas on the diagonals stand in the square's corners.
ANTENNAS = isp.ring(8, 0.6)
ROUND = isp.Geometry(1, 1, 20, ANTENNAS, ANTENNAS, region={"radius": 0.45})
X, Y = np.meshgrid(ROUND.axis, ROUND.axis)


@pytest.mark.parametrize("polarisation", ["TM", "TE"])
def test_antennas_in_the_corners_against_the_exact_series(polarisation):
    geometry = ROUND.replace(polarisation=polarisation)
    fields = isp.simulate(geometry, disk_coverage(geometry, 0.3, (0.1, 0)))
    assert error(fields.e_sca_mea, isp.disk_series(geometry, 0.3, 2, (0.1, 0))) < 0.02


@pytest.mark.parametrize("polarisation", ["TM", "TE"])
def test_an_antenna_may_stand_on_a_cells_centre(polarisation):
    geometry = ROUND.replace(sources=[ROUND.axis[[1, 1]]], polarisation=polarisation)
    fields = isp.simulate(geometry, disk_coverage(geometry, 0.3), 1)
    assert np.isfinite(fields.e_tot).all()
    assert error(fields.e_sca_mea, isp.disk_series(geometry, 0.3, 2)) < 0.05


def test_each_form_gives_its_cells():
    disk = ROUND.replace(region={"radius": 0.2, "centre": (0.1, -0.2)}).region
    distance = np.hypot(X - 0.1, Y + 0.2)
    assert disk[distance < 0.2].all() and not disk[distance > 0.23].any()
    corners = [(-0.3, -0.2), (0.3, -0.2), (0.3, 0), (0, 0), (0, 0.3), (-0.3, 0.3)]
    ell = (abs(X) < 0.3) & (Y > -0.2) & (np.where(X < 0, 0.3, 0) > Y)
    assert np.array_equal(ROUND.replace(region={"outline": corners}).region, ell)
    assert np.array_equal(ROUND.replace(region=ell[::2, ::2]).region, ell)


def test_it_stays_in_place_on_another_grid():
    assert np.array_equal(ROUND.replace(pixels=60).region, np.kron(ROUND.region, np.ones((3, 3))))
    assert np.array_equal(ROUND.replace(size=1.2, pixels=24).region, np.pad(ROUND.region, 2))


def test_a_cell_that_holds_an_antenna_is_left_out():
    geometry = ROUND.replace(sources=[[0.44, 0.01]], region={"radius": 0.43})
    assert geometry.region[9, 18] and not geometry.region[10, 18]
    between = ROUND.replace(sources=[[0.4, 0.01]], region={"radius": 0.395})
    assert between.region[9, 17] and not between.region[10, 17]


def test_the_physics_sees_nothing_outside_it():
    physics, inside = isp.Physics(ROUND), torch.tensor(ROUND.region)
    x = torch.full((20, 20), 0.3 + 0j)
    state = physics.solve(x)
    assert torch.equal(physics.free, inside) and torch.equal(physics.project(x), x * inside)
    torch.testing.assert_close(state.data, physics.solve(x * inside).data)
    assert not physics.linearise(state)(x * ~inside).any()


def test_only_symmetries_that_keep_it_count():
    assert len(symmetries(ROUND)) == 8
    _, mirror = symmetries(ROUND.replace(region={"radius": 0.2, "centre": (0.1, 0)}))
    assert (mirror.swap, mirror.flips) == (False, (-2,))


def test_an_object_outside_it_is_refused():
    with pytest.raises(ValueError, match=r"outside the region, first at \[0, 0\]"):
        isp.simulate(ROUND, np.eye(20))


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        (None, "inside the domain.*or a region"),
        ({"radius": 0.65}, r"sources\[0\].*inside the region"),
        ({"radius": -1}, "radius must be positive"),
        ({"radius": 0.1, "centre": (5, 5)}, "holds no cell"),
        ({"radius": 0.1, "centre": 0}, "centre takes"),
        ({"diameter": 0.1, 2: 1}, "radius and centre, or outline"),
        ({"outline": [(0, 0), (0.1, 0.1)]}, "3 or more"),
        (np.ones((3, 4)), "square array"),
        (np.full((4, 4), 0.5), "true and false"),
        ([[1, 0], [1]], "square array"),
    ],
)
def test_bad_input(region, cause):
    with pytest.raises(ValueError, match=cause):
        ROUND.replace(region=region)
