import numpy as np
import pytest
import torch

import isp
from isp.models import DominantCurrent, Network, SourceImages, UNet
from isp.models.unrolled import weighted_current
from isp.scenes import disk_coverage


def test_the_papers_unet_has_about_two_million_weights_and_adds_its_input():
    model = UNet(2, 1)
    assert 1.9e6 < sum(weights.numel() for weights in model.parameters()) < 2.3e6
    for weights in model.head.parameters():
        torch.nn.init.zeros_(weights)
    images = torch.randn(2, 2, 8, 8)
    assert torch.equal(model(images), images)


@pytest.mark.parametrize("pixels", [16, 21])
@pytest.mark.parametrize("model", ["UNet", "ResidualUNet", "Unrolled"])
@pytest.mark.parametrize("input", ["BackPropagation", "SourceImages", "DominantCurrent"])
def test_any_input_fits_any_model_on_any_grid(pixels, model, input):
    geometry = isp.Geometry([1, 1.5], 2, pixels, plane_waves=[0], receivers=isp.ring(7, 3))
    network = Network(
        geometry,
        {"_target_": f"isp.models.{input}"},
        {"_target_": f"isp.models.{model}", "widths": [4, 4, 4]},
    )
    data = torch.randn(2, 2, 1, 7, dtype=torch.complex64) * torch.tensor([1, 0]).view(2, 1, 1, 1)
    chi = network(data)
    assert chi.shape == (2, pixels, pixels) and chi.isfinite().all()


def test_source_images_focus_on_the_scatterer_whatever_the_amplitude():
    def images(geometry):
        data = torch.tensor(isp.disk_series(geometry, 0.005, 2, (0.0853, -0.0459))).cfloat()
        return SourceImages()(data[None], isp.Physics(geometry))[0]

    plain = images(isp.Geometry.paper())
    focus = torch.complex(plain[:-2:2], plain[1:-2:2]).sum(0).abs()
    assert divmod(int(focus.argmax()), 32) == (12, 22)
    assert torch.allclose(images(isp.Geometry.paper(amplitude=3e4j)), plain, atol=1e-3)


RIG = isp.Geometry(1, 2, 24, isp.ring(8, 3), isp.ring(24, 3.5))
MASKED = RIG.replace(mask=(np.arange(24) - 3 * np.arange(8)[:, None]) % 24 > 3)
BP_INPUT = {"_target_": "isp.models.BackPropagation"}


def disk(geometry):
    chi = torch.tensor(0.5 * disk_coverage(geometry, 0.45, (0.2, 0)), dtype=torch.complex64)[None]
    return chi, isp.simulate(geometry, chi, 1), isp.Physics(geometry).ops.each[0]


def gap(ours, true):
    return float((ours - true).norm() / true.norm())


@pytest.mark.parametrize("geometry", [RIG, MASKED])
def test_the_dominant_current_fits_the_data_and_its_smooth_part_brings_it_nearer(geometry):
    _, fields, ops = disk(geometry)
    (bare, _), (j, e_tot) = (DominantCurrent(0.1, m).fields(ops, fields.e_sca_mea) for m in (0, 3))
    assert gap(ops.g_mea(j), fields.e_sca_mea) < 0.05
    assert gap(e_tot, ops.e_inc + ops.g_doi(j)) < 1e-4
    assert gap(j, fields.j) < 0.9 * gap(bare, fields.j)


@pytest.mark.parametrize("geometry", [RIG, MASKED])
def test_a_right_guess_of_the_support_sharpens_the_unrolled_models_current(geometry):
    chi, fields, ops = disk(geometry)
    weights = torch.ones(1, 24 * 24), chi.abs().flatten(1) + 1e-3
    blind, guided = (weighted_current(ops, fields.e_sca_mea, weight) for weight in weights)
    assert max(gap(ops.g_mea(j), fields.e_sca_mea) for j in (blind, guided)) < 0.05
    assert gap(guided, fields.j) < 0.4 * gap(blind, fields.j)


@pytest.mark.parametrize(
    ("input", "model"), [("DominantCurrent", "UNet"), ("BackPropagation", "Unrolled")]
)
def test_the_amplitude_does_not_matter(input, model):
    def output(amplitude):
        torch.manual_seed(0)
        parts = ({"_target_": f"isp.models.{name}"} for name in (input, model))
        network = Network(geometry := RIG.replace(amplitude=amplitude), *parts).eval()
        for weight in network.parameters():  # some start at zero
            weight.data += torch.randn_like(weight) / 100
        return network(disk(geometry)[1].e_sca_mea).detach()

    assert gap(output(1e12j), output(1)) < 1e-2 and gap(output(1e-12), output(1)) < 1e-2


def test_a_plain_module_gets_only_its_own_arguments():
    plain = {"_target_": "torch.nn.Conv2d", "in_channels": 2, "out_channels": 2, "kernel_size": 1}
    data = disk(RIG)[1].e_sca_mea
    network = Network(RIG, BP_INPUT, plain | {"kernel_size": 3, "padding": 1})
    network.model.register_forward_hook(lambda _, given, output: output.view(-1).view_as(output))
    assert network(data).shape == (1, 24, 24)
    with pytest.raises(ValueError, match=r"must return Re and Im .* \(1, 3, 24, 24\)"):
        Network(RIG, BP_INPUT, plain | {"out_channels": 3})(data)
