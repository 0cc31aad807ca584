"""What the corrector sees: the same in training as in use, in any units and from any side."""

import pytest
import torch

import isp
from isp.models import Corrector
from isp.models.corrector import DIRECTIONS, NOTES, Rig
from isp.physics.symmetry import symmetries
from isp.scenes import disk_coverage
from isp.solvers.learned import shipped_network
from isp.training.rigs import RandomRigs

PAPER = isp.Geometry.paper()
DENSE = PAPER.replace(sources=isp.ring(56, 0.75), receivers=isp.ring(56, 0.75))


def disk(geometry, value, radius=0.03, centre=(0.02, -0.01)):
    return torch.tensor(value * disk_coverage(geometry, radius, centre)).to(torch.complex64)[None]


def evidence(geometry, rig=None):
    physics = isp.Physics(geometry)
    data = physics.solve(disk(geometry, 2)).data
    data = data if rig is None else rig.measure(data)
    guess = disk(geometry, 1.5) + disk(geometry, 0.1, 0.02, (-0.04, 0.04))
    return Corrector(PAPER, [8]).evidence(guess, data, physics, rig)


def close(a, b, share):
    return (a - b).norm() < share * b.norm()


def test_a_mixed_rig_gives_the_evidence_of_the_rig_itself():
    rigs = RandomRigs(DENSE, 2)
    paper = Rig(*(part[:1] for part in rigs.all))
    assert close(evidence(DENSE, paper).images, evidence(PAPER).images, 0.01)

    sources, receivers = isp.ring(11, 0.25, start=7), isp.ring(20, 0.6)
    mask = torch.rand(11, 20, generator=torch.Generator().manual_seed(0)) < 0.8
    own = PAPER.replace(
        size=0.21, pixels=32, sources=sources, receivers=receivers, mask=mask.numpy()
    )
    rig = Rig(*(part[None] for part in rigs.rig(32, sources, receivers, own.mask)))
    mixed, itself = evidence(DENSE, rig), evidence(own)
    assert close(mixed.images[..., 16:48, 16:48], itself.images, 0.02)
    assert not mixed.images[..., :16, :].any()
    assert close(mixed.misfit, itself.misfit, 0.01)


def test_the_evidence_does_not_depend_on_units_or_on_the_background():
    antennas = isp.ring(36, 0.75)
    other = PAPER.replace(wavelength=0.15, background=4, amplitude=3e4j, sources=antennas)
    assert close(evidence(other).images, evidence(PAPER).images, 1e-3)


def test_the_true_map_leaves_no_misfit_though_its_faint_part_scatters_once():
    physics, chi = isp.Physics(PAPER), disk(PAPER, 3) + disk(PAPER, 0.1, 0.02, (-0.08, 0.08))
    data = physics.solve(chi).data
    without = physics.misfit(physics.solve(disk(PAPER, 3)).data, data)
    assert Corrector(PAPER, [8]).evidence(chi, data, physics).misfit < without / 5


@pytest.mark.parametrize("view", range(1, 8))
def test_a_view_is_the_correction_of_the_moved_scene(view):
    torch.manual_seed(0)
    model, physics, moved = (
        Corrector(PAPER, [8]).eval(),
        isp.Physics(PAPER),
        symmetries(PAPER)[view],
    )
    torch.nn.init.normal_(model.net.unet.head.weight)

    def corrected(chi, guess, view):
        images = model.evidence(guess, physics.solve(chi).data, physics).images
        assert images.shape[2] == DIRECTIONS + NOTES
        return model.correct(guess, model.overview(images), images, view)

    chi, guess = disk(PAPER, 2), disk(PAPER, 1)
    expected = moved.restore(corrected(moved.image(chi), moved.image(guess), 0))
    assert close(corrected(chi, guess, view), expected, 1e-3)


def test_a_corrector_takes_its_first_guess_from_the_shipped_network():
    network, model = shipped_network(), Corrector(PAPER, rounds=1).eval()
    model.start_from(network.model)
    data = isp.Physics(PAPER).solve(disk(PAPER, 2, 0.06)).data
    assert close(model(data, isp.Physics(PAPER)), network(data), 0.2)
