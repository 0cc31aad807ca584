import pytest
import torch

import isp
from isp.models import Network, SourceImages, UNet
from isp.physics.operators import operators


def test_the_papers_unet_has_about_two_million_weights_and_adds_its_input():
    model = UNet(2, 1)
    assert 1.9e6 < sum(weights.numel() for weights in model.parameters()) < 2.3e6
    for weights in model.head.parameters():
        torch.nn.init.zeros_(weights)
    images = torch.randn(2, 2, 8, 8)
    assert torch.equal(model(images), images)


@pytest.mark.parametrize("pixels", [16, 21, 30])
@pytest.mark.parametrize("model", ["UNet", "ResidualUNet"])
@pytest.mark.parametrize("input", ["BackPropagation", "SourceImages"])
def test_any_input_fits_any_model_on_any_grid(pixels, model, input):
    geometry = isp.Geometry(1, 2, pixels, plane_waves=[0], receivers=isp.ring(7, 3))
    network = Network(
        geometry,
        {"_target_": f"isp.models.{input}"},
        {"_target_": f"isp.models.{model}", "widths": [4, 4, 4]},
    )
    data = torch.randn(2, 1, 7, dtype=torch.complex64) * torch.tensor([1, 0])[:, None, None]
    chi = network(data)
    assert chi.shape == (2, pixels, pixels) and chi.isfinite().all()


def test_source_images_focus_on_the_scatterer_whatever_the_amplitude():
    def images(geometry):
        data = torch.tensor(isp.disk_series(geometry, 0.005, 2, (0.0853, -0.0459))).cfloat()
        return SourceImages()(operators(geometry), data[None])[0]

    plain = images(isp.Geometry.paper())
    focus = torch.complex(plain[:-2:2], plain[1:-2:2]).sum(0).abs()
    assert divmod(int(focus.argmax()), 32) == (12, 22)
    assert torch.allclose(images(isp.Geometry.paper(amplitude=3e4j)), plain, atol=1e-3)
