"""Bad input gets a short message that names the cause, and costs no simulation."""

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from isp.cli import _spelled_for_hydra
from tests.forked import DATA, GEOMETRY, TINY, contents

HUGE = "model.widths=[4096,4096,4096,4096,4096,4096,4096,4096] model.depth=16"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("trainer.epoch=3", "there is no option trainer.epoch"),
        ("loss=curent", "Available options in 'loss':\n\tcontrast"),
        ("loss=current,field", "--multirun"),
        ("snr=loud", "got 'loud'"),
        ("snr=inf", "snr (in dB) must be a finite number"),
        ("snr=[20,5]", "[lowest, highest]"),
        ("seed=-1", "seed must be at least 0"),
        ("output=null", "output must be a name or a path"),
        ("device=cuda:x", "device must be auto, cpu or"),
        ("geometry.sources.radius=0.04", "sources[0], at (0.04, 0) m, is inside the domain"),
        ("geometry.pixels=5", "geometry.pixels must be at least 6"),
        ("+geometry.amplitude=1e-20", "amplitude from 1e-12 to 1e+12"),
        ("+epochs=3", "isp.train reads no option epochs"),
        ("+data.eps_r=2", "isp.train reads no option data.eps_r"),
        ("+optimizer.lr=0.1", "isp.train reads no option optimizer.lr"),
        ("+logger.project=mine", "isp.train reads no option logger.project"),
        ("callbacks=early_stopping callbacks.early_stopping.patience=x", "must be a whole number"),
        ("model=unrolled model_input=sources", "takes the measurements, and reads no model_input"),
        ("init=missing.ckpt", "there is no checkpoint file at missing.ckpt"),
        ("init=shipped", "whose weights do not fit"),
        ("+callbacks.mine=3", "callbacks.mine must name its class under _target_"),
        ("+callbacks.mine._target_=no.Such", "cannot build callbacks.mine"),
        ("+callbacks.mine._target_=torch.nn.ReLU", "must be of pytorch_lightning.Callback"),
        ("data.scenes._target_=tests.mine.Holed", "256 non-finite values"),
        ("data.scenes._target_=tests.mine.Misshapen", "it has shape (3, 4)"),
        ("loss._target_=no.Such", "No module named 'no'"),
        ("+loss.weight=1", "unexpected keyword argument 'weight'"),
        ("model._target_=no.Such", "cannot build no.Such"),
        ("+optimizer.method.beta=1", "unexpected keyword argument 'beta'"),
        ("optimizer=sgd optimizer.schedule.every=0", "every must be at least 1"),
        ("+trainer.patience=1", "unexpected keyword argument 'patience'"),
        ("trainer.precision=7", "trainer.precision must be one of"),
        ("loss=field data.volume_fields=[]", "data.volume_fields must hold at least j"),
        ("trainer.devices=3", "a batch of 4 does not split evenly over 3 devices"),
        ("geometry.pixels=256 data.train=9000000", "GB of disk space in data"),
        (HUGE, "weights needs 611.26 GB"),
        ("geometry.pixels=512 data.train=900000 batch_size=900000", "batch_size of 900,000 needs"),
    ],
)
def test_train_refuses(fork, options, message):
    assert message in fork.fails("train", *TINY, *options.split())
    assert not list(fork.folder.rglob("*.h5"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train -m trainer.devices=2 snr=5,20", "a sweep cannot train one job on several devices"),
        ("train data=austria", "data=austria has 0 train scenes"),
        ("train data=maps", "give data.scenes.path=..."),
        ("train geometry=missing.yaml", "missing.yaml"),
        ("generate splits=[tset]", "splits must be one of train, val, test"),
        ("generate parts=2 part=2", "part must be at most 1"),
        ("generate data.train=1e9", "data.train must be a whole number"),
        ("evaluate checkpoint=missing.ckpt", "there is no checkpoint file at missing.ckpt"),
        ("evaluate solver=bp checkpoint=a.ckpt", "solver=bp uses no checkpoint"),
        ("evaluate solver=bp test_snr=[20,loud]", "got 'loud'"),
        ("evaluate solver=bp test_snr=auto", "got 'auto'"),
        ("evaluate +snr=5", "isp.evaluate reads no option snr"),
        ("evaluate solvers=[bp,magic]", "Available options in 'solver'"),
        ("evaluate solvers=[bp,a/model.pt]", "a/model.pt is neither a solver nor a .ckpt"),
        ("evaluate solvers=[hybrid,hybrid]", "solvers lists hybrid twice"),
        ("evaluate solvers=[]", "solvers must be a list"),
        ("evaluate solvers=[bp] solver=csi", "give solver or solvers, not both"),
        ("evaluate solvers=[bp] checkpoint=a.ckpt", "none of solvers uses checkpoint"),
        ("evaluate solvers=[{solver:csi,iteratons:3}]", "unexpected keyword argument 'iteratons'"),
        ("train data=measurements data.folder=nowhere", "no folder of measurements at nowhere"),
        ("train data=measurements data.folder=. geometry.pixels=8", "Give data.size, data.pixels"),
        ("generate data=measurements data.folder=.", "there is nothing to simulate"),
        ("invert input=a.npz +geometry.size=1", "isp.invert reads no option geometry.size"),
        ("invert input=missing.exp", "missing.exp"),
        ("invert input=a.npz method=magic", "Available options in 'solver'"),
    ],
)
def test_every_command_refuses(fork, command, message):
    assert message in fork.fails(*command.split())
    assert not list(fork.folder.rglob("*.h5"))


def test_bad_input_leaves_earlier_results_alone(fork, trained):
    before = contents(trained)
    for option in ("snr=loud", "geometry.sources.radius=0.01"):
        fork.fails("train", *TINY, f"output={trained}", option)
    assert contents(trained) == before


@pytest.mark.parametrize("path", [".\\runs\\", "C:\\a b\\\\", "it\\'s", "\\\\server\\é\\"])
def test_windows_paths_reach_the_job_as_typed(path):
    words = _spelled_for_hydra("evaluate", [f"output={path}", f"solvers=[bp, {path}a.ckpt]"])
    values = [option.value() for option in OverridesParser.create().parse_overrides(words)]
    assert values == [path, ["bp", f"{path}a.ckpt"]]


def test_an_added_option_that_another_refers_to_is_read(fork):
    printed = fork(
        "generate", *GEOMETRY, *DATA, "+counts.disks=3", "data.train='${counts.${data.name}}'"
    )
    assert "disks-train-3-" in printed and printed.startswith("Device: cpu")


def test_a_sweep_goes_on_after_a_failed_job_and_then_fails(fork):
    options = [option for option in TINY if option.startswith(("geometry", "data"))]
    message = fork.fails("evaluate", *options, "-m", "solver=bp", "test_snr=loud,20", "output=out")
    assert "got 'loud'" in message
    assert len(list(fork.folder.glob("out/*/metrics.json"))) == 1


def test_nothing_is_printed_after_a_trainings_results(run):
    assert run("train", *TINY, "output=run").endswith("Results: run\n")
