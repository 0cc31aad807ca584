"""GPUs: a stand-in device and a pretended driver everywhere, and CUDA itself where there is one."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from omegaconf import OmegaConf
from pytorch_lightning.callbacks import BackboneFinetuning, EarlyStopping

import isp
from isp import devices, jobs, losses
from isp.models import Network
from isp.physics.equation import _choose
from isp.physics.operators import operators
from isp.training.callbacks import Record
from isp.training.fit import make_trainer
from isp.training.graphs import is_steady
from isp.training.module import Reconstructor
from isp.training.optimizers import Muon, warmup_decay
from tests import on_device
from tests.forked import RIG, TINY

GPU = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


def on_a_gpu(test):
    return GPU[0](GPU[1](test))


@pytest.fixture
def tf32():
    """The switches of matrix products and of convolutions, both on."""
    torch.set_float32_matmul_precision("high")
    yield torch.backends.cuda.matmul, torch.backends.cudnn.conv
    assert torch.get_float32_matmul_precision() == "high"
    torch.set_float32_matmul_precision("highest")


@pytest.fixture(scope="module")
def standin():
    if torch.__version__ < "2.13":
        pytest.skip("the stand-in device uses private calls of torch 2.13 and later")
    call = [sys.executable, "-m", "tests.on_device"]
    done = subprocess.run(call, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("case", [*on_device.CASES, "refusals"])
def test_the_stand_in_device_agrees_with_the_cpu(standin, case):
    assert standin[case] is None, standin[case]


@on_a_gpu
@pytest.mark.parametrize("case", on_device.CASES)
def test_cuda_agrees_with_the_cpu(case):
    on_device.compare(case, torch.device("cuda", 0))


@on_a_gpu
def test_tf32_moves_no_score_on_cuda(tf32):
    geometry = isp.Geometry.paper()
    chi = on_device.disks(geometry, 2)

    def scores(chi):
        data = isp.simulate(geometry, chi, 1).e_sca_mea
        return isp.score(isp.reconstruct(geometry, data, "network").chi, chi)

    torch.testing.assert_close(
        scores(chi.cuda()), scores(chi), atol=5e-4, rtol=0, check_device=False
    )


def try_out(parts, examples):
    """What capturing graphs does, less the graphs."""
    for part, arguments in zip(parts, examples, strict=True):
        part(*arguments)
    return parts


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])
@pytest.mark.parametrize(
    "parts",
    [
        (losses.ContrastLoss(), "UNet", "SourceImages"),
        (losses.RootLoss(), "ResidualUNet", "BackPropagation"),
        (losses.CurrentLoss(), "ResidualUNet", "SourceImages"),
        (losses.FieldLoss(), "UNet", "BackPropagation"),
    ],
)
def test_cuda_graphs_train_as_plain_steps_do(parts, device, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "make_graphed_callables", try_out)
    with devices.full_precision():
        plain, graphed = (
            on_device.trained(*parts, torch.device(device), 3, graphed).state_dict()
            for graphed in (False, True)
        )
    torch.testing.assert_close(graphed, plain, atol=1e-3, rtol=1e-3)


class Annealed(losses.ContrastLoss):
    """It might count its calls, which a graph would not."""


@pytest.mark.parametrize(
    ("change", "steady"),
    [
        ({}, True),
        ({"callbacks": [EarlyStopping("val/mse")]}, True),
        ({"loss": Annealed()}, False),
        ({"loss": losses.MeasurementLoss()}, False),
        ({"callbacks": [BackboneFinetuning()]}, False),
        ({"method": torch.optim.LBFGS}, False),
        ({"accumulate_grad_batches": 2}, False),
    ],
)
def test_only_a_step_that_cannot_change_is_replayed_as_a_graph(change, steady, tmp_path):
    parts = {"_target_": "isp.models.BackPropagation"}, {"_target_": "isp.models.UNet"}
    network = Network(RIG, *parts)
    options = {"epochs": 1, "precision": "32-true", "devices": 1, "num_nodes": 1} | change
    loss, method = options.pop("loss", losses.ContrastLoss()), options.pop("method", Muon)
    callbacks, cpu = options.pop("callbacks", []), torch.device("cpu")
    module = Reconstructor(network, loss, method, warmup_decay)
    trainer = make_trainer(module, Record(), tmp_path, cpu, 0, options, callbacks)
    assert is_steady(trainer, network, loss, method(network.parameters(), lr=1e-3)) == steady


@on_a_gpu
@pytest.mark.parametrize(
    "options",
    [
        "loss=field",  # as CUDA graphs
        "model_input=dominant_current",  # compiled
        "loss=measurement model=unrolled trainer.compile=false",
    ],
)
def test_a_whole_run_on_cuda(run, options):
    assert "Device: cuda" in run("train", *TINY, "trainer=gpu", *options.split())


@pytest.fixture
def cards(monkeypatch):
    """Pretends that there are cards of some compute capabilities, with 1 GB each."""

    def pretend(*capabilities, builds=("sm_75", "sm_80", "sm_90", "compute_90")):
        for name, answer in {
            "is_available": lambda: True,
            "device_count": lambda: len(capabilities),
            "get_device_capability": capabilities.__getitem__,
            "get_arch_list": lambda: list(builds),
            "get_device_name": lambda index: "Old Card",
            "get_device_properties": lambda index: SimpleNamespace(total_memory=10**9),
            "set_device": lambda device: None,
        }.items():
            monkeypatch.setattr(torch.cuda, name, answer)

    return pretend


def job_device(monkeypatch, folder, name="auto", sweep=False):
    monkeypatch.setattr(jobs, "in_sweep", lambda: sweep)
    return jobs._device(OmegaConf.create({"device": name, "output": str(folder)}))


def test_auto_passes_over_a_card_without_kernels_and_says_so(cards, capsys, monkeypatch, tmp_path):
    cards((6, 1), (7, 0), (8, 6), (12, 0))
    assert [gpu.index for gpu in devices.usable_gpus()] == [2, 3]  # by a binary, and by PTX
    assert "no kernels for cuda:0, Old Card (sm_61)" in capsys.readouterr().err
    cards((6, 1))
    with job_device(monkeypatch, tmp_path) as device:
        assert device.type == "cpu"
    with pytest.raises(ValueError, match="no kernels for cuda:0"):
        job_device(monkeypatch, tmp_path, "cuda").__enter__()
    cards((9, 4), builds=["gfx942"])
    assert devices.usable_gpus()


def test_a_sweeps_jobs_spread_over_the_gpus_and_take_a_freed_one(cards, monkeypatch, tmp_path):
    cards((9, 0), (9, 0))
    running = [job_device(monkeypatch, tmp_path, sweep=True) for _ in range(4)]
    assert [job.__enter__().index for job in running[:3]] == [0, 1, 0]
    running[1].__exit__(None, None, None)
    assert running[3].__enter__().index == 1
    with job_device(monkeypatch, tmp_path, "cuda:0", sweep=True) as named:
        assert named.index == 0


def test_memory_is_that_of_the_device(cards, monkeypatch):
    cards((9, 0))
    with pytest.raises(ValueError, match=r"2.00 GB of memory on cuda:0, and only 1.00 GB"):
        devices.fits("it", 2e9, torch.device("cuda", 0))
    ops, chi = operators(RIG), torch.ones(1, 16, 16)
    assert _choose(ops, chi, [256], "auto")[0] == [True]
    monkeypatch.setattr(devices, "memory", lambda device: 1e5)
    assert _choose(ops, chi, [256], "auto")[0] == [False]
    for work in (RIG.replace(pixels=17), RIG):
        with pytest.raises(ValueError, match=r"only 0.10 MB"):
            _ = isp.simulate(work, torch.zeros(40, work.pixels, work.pixels), 1).e_tot


def exhaust_the_gpu(*_):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


def exhaust_the_host(*_):
    return torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.parametrize(
    ("exhaust", "place"), [(exhaust_the_gpu, "GPU"), (exhaust_the_host, "machine")]
)
def test_running_out_of_memory_is_a_clear_error(monkeypatch, exhaust, place):
    with pytest.raises(ValueError, match=f"the {place} ran out of memory: give fewer scenes"):
        isp.reconstruct(RIG, torch.ones(4, 8), exhaust)
    monkeypatch.setattr("isp.physics.equation.DirectSolver", exhaust)
    with pytest.raises(ValueError, match=f"the {place} ran out of memory: simulate fewer"):
        isp.simulate(RIG, torch.ones(16, 16))
    with pytest.raises(ValueError, match=f"the {place} ran out of memory"):
        isp.Physics(RIG).solve(torch.ones(16, 16))


def test_running_out_of_memory_in_training_names_the_batch(fork):
    message = fork.fails("train", *TINY, "loss._target_=tests.mine.Greedy")
    assert message == "error: the machine ran out of memory: lower batch_size\n"


def test_tf32_is_off_while_solving_and_scoring_and_on_again_after(tf32):
    switches, seen = tf32, []

    class Spy(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("conv2d", "matmul", "baddbmm_"):
                seen.extend(switch.fp32_precision for switch in switches)
                assert (
                    not torch.backends.cudnn.allow_tf32
                )  # the older switch, as the compiler reads it
            return function(*args, **(kwargs or {}))

    geometry = isp.Geometry.paper()
    chi = on_device.disks(geometry)[:1]
    with Spy():
        result = isp.reconstruct(
            geometry, isp.simulate(geometry, chi, 1).e_sca_mea, "network", views=1
        )
        isp.score(result.chi, chi)
    assert set(seen) == {"ieee"} and {switch.fp32_precision for switch in switches} == {"tf32"}


def test_without_a_compiler_the_gpu_trainer_stops_before_simulating(run, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(run.folder / "cache"))
    assert "trainer.compile=false" in run.fails("train", *TINY, "trainer=gpu", "device=cpu")
    assert not (run.folder / "data").exists()


def test_fewer_processes_than_were_asked_for_are_an_error(run, monkeypatch):
    for name, value in {
        "NTASKS": 1,
        "PROCID": 0,
        "LOCALID": 0,
        "NODEID": 0,
        "JOB_NAME": "a",
    }.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    message = run.fails("train", *TINY, "trainer.devices=2", "device=cpu")
    assert "ask for 2 processes, but the launcher started 1" in message
    assert not (run.folder / "data").exists()
