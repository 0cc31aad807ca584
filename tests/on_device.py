"""Work that must give the CPU's answer on any device. Each case maps a device to a tensor.

`python -m tests.on_device` runs them on the stand-in, and prints what went wrong as JSON.
"""

import json
import traceback
from functools import partial

import numpy as np
import torch

import isp
from isp import losses
from isp.models import Corrector, Network
from isp.reconstruction import METHODS
from isp.scenes import disk_coverage
from isp.training.datamodule import Samples
from isp.training.module import Reconstructor
from isp.training.optimizers import Muon, warmup_decay
from isp.training.own_guesses import OnOwnGuesses

MASK = np.arange(4 * 40).reshape(4, 40) % 10 > 0
RIG = isp.Geometry([1.0, 1.6], 1.0, 10, isp.ring(4, 2.0), isp.ring(40, 2.5), mask=MASK)
RING = isp.Geometry(1.0, 1.0, 10, isp.ring(12, 2.0), isp.ring(12, 2.0))
TANK = RING.replace(
    wavelength=[1.0, 1.3], background=[1 + 0.1j, 1.1 + 0.1j], region={"radius": 0.5}
)
KNOWN = np.where(disk_coverage(RING, 0.35) > 0, np.nan, 1)
BRIEFLY = {
    **{name: {"iterations": 10} for name in ("csi", "mrcsi", "som")},
    **{name: {"iterations": 2, "inner": 4} for name in ("bim", "gauss_newton")},
    "cie": {"iterations": 5},
    "born": {"regularisation": 0.3},
    "network": {"views": 2},
    "hybrid": {"views": 2, "attempts": 2},
}


def disks(geometry, contrast=0.6 + 0.1j):
    maps = [contrast * disk_coverage(geometry, geometry.size * share) for share in (0.1, 0.2)]
    return torch.tensor(np.stack(maps), dtype=torch.complex64)


def simulate(solver, oversample, device):
    chi = disks(RIG).to(device).requires_grad_()
    fields = isp.simulate(RIG, chi, oversample, solver)
    isp.add_noise(RIG, fields.e_sca_mea.detach(), 20, seed=0)
    (gradient,) = torch.autograd.grad(fields.e_sca_mea.abs().sum() + fields.e_tot.abs().sum(), chi)
    return gradient


def crowded(device):
    """Enough antennas for stand-ins, and enough cells for GMRES's preconditioner."""
    geometry = isp.Geometry(1.0, 1.0, 40, isp.ring(60, 2.0), isp.ring(90, 2.5))
    data = isp.simulate(geometry, torch.ones(40, 40, device=device), 1, "krylov").e_sca_mea
    return isp.reconstruct(geometry, data, "born", regularisation=0.3).chi


def reconstruct(method, device):
    geometry = isp.Geometry.paper() if method in ("network", "hybrid") else RIG
    geometry = RING if method == "auto" else geometry
    chi = disks(geometry)[: 1 if method in ("hybrid", "auto") else 2]
    data = isp.add_noise(geometry, isp.simulate(geometry, chi, 1).e_sca_mea, 30, seed=0)
    result = isp.reconstruct(geometry, data.to(device), method, **BRIEFLY.get(method, {}))
    assert result.misfit.device.type == device.type
    if method in ("auto", "bp"):  # the verdict is the same code for all, and slow on the stand-in
        assert "misfit" in repr(result) and result.trusted.device.type == device.type
    return result.chi * isp.score(result.chi, chi.to(device))["ssim"][:, None, None]


def lab(geometry, contrast, options, device):
    """Gauss-Newton on what a lab brings, without the verdict, whose search would take minutes."""
    before, after = isp.simulate(geometry, disks(geometry, contrast), 1).e_sca_mea
    data = isp.add_noise(geometry, after, 30, seed=0)
    data = isp.total_field(geometry, data).abs() if "phaseless" in options else data
    options = options | {"reference": before.to(device)} if "reference" in options else options
    result = isp.reconstruct(
        geometry, data.to(device), "gauss_newton", **options, iterations=3, inner=4
    )
    assert result.noise.device.type == result.spectrum.device.type == device.type
    return result.metal.float() if result.metal.any() else result.chi * (1 + result.std.mean())


def trained(loss, model, input, device, steps=1, graphed=False):
    """A network after some steps, each on other noise and views."""
    chi = disks(RIG)
    fields = isp.simulate(RIG, chi, 1)
    intensity, snr = fields.e_tot.abs().square().sum((1, 2)), torch.tensor([80.0, 90.0])
    samples = Samples([1, 2], snr, [0, 1], fields.e_sca_mea, chi, intensity, fields.j)
    torch.manual_seed(0)
    model = {"_target_": f"isp.models.{model}", "widths": [4, 4]}
    network = Network(RIG.replace(mask=None), {"_target_": f"isp.models.{input}"}, model)
    kind = OnOwnGuesses if isinstance(network.model, Corrector) else Reconstructor
    module = kind(network, loss, partial(Muon, lr=1e-2), warmup_decay, 3000).to(device)
    optimizer = module.optimizers_for(10, 1)["optimizer"]
    module.graphed = graphed
    for step in range(steps):
        batch = samples._replace(seeds=[step + 1, 9], snr=snr - 30 * step, views=[0, 1 - step % 2])
        optimizer.zero_grad()
        module.training_step(module.transfer_batch_to_device(batch, device, 0))["loss"].backward()
        module.on_before_optimizer_step(optimizer)
        optimizer.step()
    assert (module.graphs is not None) == graphed
    return network


def train(*arguments):
    """The gradient of one step."""
    return torch.cat([weight.grad.flatten() for weight in trained(*arguments).parameters()])


CASES = {
    "simulate-direct": partial(simulate, "direct", 1),
    "simulate-krylov": partial(simulate, "krylov", 1),
    "simulate-crowded": crowded,
    "simulate-auto": partial(simulate, "auto", "auto"),
    **{method: partial(reconstruct, method) for method in METHODS},
    "te": partial(lab, RING.replace(polarisation="TE"), 0.6, {"hopping": False}),
    "phaseless": partial(lab, RING.replace(receivers=isp.ring(20, 2.5)), 0.6, {"phaseless": True}),
    "metal": partial(lab, RING, isp.METAL, {}),
    "dispersion": partial(lab, TANK, 0.6, {"hopping": False}),
    "change": partial(lab, RING, 0.2, {"reference": True, "hopping": False}),
    "knowledge": partial(lab, RING, 0.6, {"known": KNOWN, "start": 1.2, "bounds": (1, 3)}),
    "train-contrast": partial(train, losses.ContrastLoss(), "Unrolled", "BackPropagation"),
    "train-current": partial(train, losses.CurrentLoss(), "ResidualUNet", "SourceImages"),
    "train-field": partial(train, losses.FieldLoss(), "UNet", "BackPropagation"),
    "train-root": partial(train, losses.RootLoss(), "Corrector", "BackPropagation"),
    "train-measurement": partial(train, losses.MeasurementLoss(1), "UNet", "DominantCurrent"),
}


def compare(case, device):
    expected, found = CASES[case](torch.device("cpu")), CASES[case](device)
    assert found.device.type == device.type
    assert (found.cpu() - expected).norm() < 0.05 * expected.norm()


def refusals(device):
    """Whether the stand-in is as strict as it claims."""
    ones = torch.ones(2, device=device)
    for mistake in (lambda: ones + torch.ones(2), ones.numpy, lambda: torch.ones(2)[ones > 0]):
        try:
            mistake()
        except (RuntimeError, TypeError):
            continue
        raise AssertionError("it accepted what CUDA refuses")


if __name__ == "__main__":
    from tests.standin import install

    device, faults = install(), {}
    for name, check in (
        {name: partial(compare, name) for name in CASES} | {"refusals": refusals}
    ).items():
        try:
            faults[name] = check(device)
        except Exception:
            faults[name] = traceback.format_exc()
    print(json.dumps(faults))
