"""Kills, full disks, damaged files and rivals: nothing finished is lost, nothing else looks so."""

import shutil
import signal
import sys

import h5py
import numpy as np
import pytest

from tests.forked import DATA, GEOMETRY, TINY, contents, same_training

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and signals")
SIGNALS = pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["KILL", "TERM"])
GENERATE = ("generate", *GEOMETRY, *DATA, "splits=train", "data.train=301")
TRAIN = ("train", *TINY, "loss=current")
STALLING = (*TRAIN, "loss._target_=tests.mine.Stalling", "trainer.epochs=4", "optimizer=muon")


@pytest.fixture(scope="module")
def whole(module_fork):
    """Results of runs that nothing disturbed."""
    module_fork(*GENERATE, "data_dir=scenes")
    module_fork(*STALLING, "output=run")
    return module_fork.folder


@pytest.fixture
def copy(fork, trained):
    """A finished run and its cache, free to damage."""
    shutil.copytree(trained.parent, fork.folder, dirs_exist_ok=True)
    return fork.folder


def same_shards(ours, theirs):
    names = [sorted(p.relative_to(f) for p in f.glob("*/*") if p.is_file()) for f in (ours, theirs)]
    assert names[0] == names[1] and len(names[0]) == 6
    for name in (name for name in names[0] if name.suffix == ".h5"):
        with h5py.File(ours / name) as a, h5py.File(theirs / name) as b:
            assert all(np.array_equal(a[array][()], b[array][()]) for array in b)


@SIGNALS
def test_interrupted_generation(fork, whole, number):
    job = fork.start(*GENERATE, "output=run")
    job.interrupt(number, lambda: any(fork.folder.glob("data/*/.shard-00001.h5.*.partial")))
    assert not any(fork.folder.rglob("manifest.json")) and not any(fork.folder.rglob("sets.json"))
    first = next(fork.folder.rglob("shard-00000.h5"))
    written = first.stat().st_mtime_ns
    fork(*GENERATE, "output=run")
    assert first.stat().st_mtime_ns == written
    same_shards(fork.folder / "data", whole / "scenes")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_interrupted_training(fork, whole, number):
    (fork.folder / "stall").touch()
    fork.start(*STALLING, "output=run").interrupt(number, (fork.folder / "stalled").exists)
    assert {p.name for p in fork.folder.glob("run/[!.]*")} == {
        "run.json",
        "last.ckpt",
        "history.csv",
    }
    (fork.folder / "stall").unlink()
    assert "| 0/8" not in fork(*STALLING, "output=run")
    same_training(fork.folder / "run", whole / "run")


@SIGNALS
def test_interrupted_sweep(fork, whole, number):
    """Its first job is too short to stall, and its third never starts."""
    sweep = (*STALLING, "trainer.epochs=1,4,2", "name=${trainer.epochs}", "output=sweep", "-m")
    (fork.folder / "stall").touch()
    fork.start(*sweep).interrupt(number, (fork.folder / "stalled").exists)
    assert [path.parent.name for path in fork.folder.glob("sweep/*/metrics.json")] == ["1"]
    first = contents(fork.folder / "sweep/1")
    (fork.folder / "stall").unlink()
    fork(*sweep)
    assert contents(fork.folder / "sweep/1") == first
    assert (fork.folder / "sweep/2/metrics.json").exists()
    same_training(fork.folder / "sweep/4", whole / "run")


def test_a_loss_that_turns_nan_keeps_the_last_good_checkpoint(fork):
    message = fork.fails(*TRAIN, "loss._target_=tests.mine.Failing", "output=run")
    assert "the loss turned NaN or infinite by step 3" in message
    assert not (fork.folder / "run/metrics.json").exists()
    fork("evaluate", *DATA, "checkpoint=run/last.ckpt")


@pytest.mark.parametrize("limit", [4000, 50_000])
def test_a_full_disk_while_simulating(fork, trained, limit):
    assert "shard-00000.h5: File too large" in fork.fails(*TRAIN, "output=run", file_size=limit)
    assert not any(fork.folder.rglob("*.h5*"))
    fork(*TRAIN, "output=run")
    same_training(fork.folder / "run", trained)


def test_a_full_disk_while_training(fork, copy, trained):
    assert "last.ckpt: File too large" in fork.fails(*TRAIN, "output=new", file_size=20_000)
    assert {path.name for path in (copy / "new").iterdir()} <= {".lock", "run.json", "history.csv"}
    fork(*TRAIN, "output=new")
    same_training(copy / "new", trained)


def test_read_only_folders(fork, copy):
    for folder in (copy / "data", copy / "run"):
        for path in (folder, *folder.rglob("*")):
            path.chmod(0o555)
    assert "Already done" in fork(*TRAIN, "output=run", unprivileged=True)
    fork(*TRAIN, "output=new", unprivileged=True)  # a complete cache is only read
    for option, place in [("output=run/more", "run/more"), ("data.seed=1", "data/disks-train")]:
        assert f"Permission denied: '{place}" in fork.fails(*TRAIN, option, unprivileged=True)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_damaged_shard(fork, copy, trained, workers):
    shard = next(copy.glob("data/*-train-*/shard-00000.h5"))
    with h5py.File(shard) as file:
        chunk = file["intensity"].id.get_chunk_info(5)
    with shard.open("r+b") as file:
        file.seek(chunk.byte_offset)
        file.write(bytes(chunk.size))
    options = *TRAIN, "output=new", f"trainer.workers={workers}"
    assert f"error: the shard {shard.relative_to(copy)} is damaged" in fork.fails(*options)
    shard.unlink()
    fork(*options)
    same_training(copy / "new", trained)


def test_a_damaged_checkpoint(fork, copy, trained):
    model, last = copy / "run/model.ckpt", copy / "run/last.ckpt"
    weights = model.read_bytes()
    model.write_bytes(weights[:-100])
    assert "run/model.ckpt is damaged" in fork.fails("evaluate", "checkpoint=run/model.ckpt")

    (copy / "run/metrics.json").unlink()  # as if killed while testing
    fork(*TRAIN, "output=run")
    same_training(copy / "run", trained)

    (copy / "run/metrics.json").unlink()
    for content, cause in [(last.read_bytes()[:-100], "damaged"), (weights, "not this run's own")]:
        last.write_bytes(content)
        message = fork.fails(*TRAIN, "output=run")
        assert f"run/last.ckpt is {cause}" in message and "Delete it" in message
    last.unlink()
    fork(*TRAIN, "output=run")
    same_training(copy / "run", trained)


def test_four_jobs_on_one_cache(fork, whole):
    for job in [fork.start(*GENERATE, f"output=job{n}") for n in range(4)]:
        job.succeeds()
    same_shards(fork.folder / "data", whole / "scenes")


def test_generation_split_over_jobs(fork, whole):
    fork(*GENERATE, "parts=3", "part=0")
    shards = sorted(path.name for path in fork.folder.glob("data/*/[!.]*"))
    assert shards == ["shard-00000.h5", "shard-00003.h5"]
    fork(*GENERATE, "parts=3", "part=2,1", "-m")
    same_shards(fork.folder / "data", whole / "scenes")


def test_two_jobs_on_one_output_train_once(fork, trained):
    printed = [job.succeeds() for job in [fork.start(*TRAIN, "output=run") for _ in range(2)]]
    assert sorted("Already done" in text for text in printed) == [False, True]
    same_training(fork.folder / "run", trained)


def test_an_output_that_holds_results(fork, copy):
    before = contents(copy / "run")
    assert "Already done" in fork(*TRAIN, "output=run", "trainer.workers=1", "data_dir=elsewhere")
    assert "snr was 20, and is now 5" in fork.fails(*TRAIN, "output=run", "snr=5")
    assert "scenes and geometry was" in fork.fails(*TRAIN, "output=run", "geometry.size=0.11")
    assert "another job" in fork.fails("evaluate", *DATA, "checkpoint=run/model.ckpt", "output=run")
    assert "another job" in fork.fails(*GENERATE, "output=run")
    assert contents(copy / "run") == before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("run.json", '{"identity": "mine"}'),
        ("run.json", "not JSON"),
        *(
            (name, "mine")
            for name in ("training_time.json", "metrics.json", "last.ckpt", "best.ckpt")
        ),
    ],
)
def test_a_users_file_is_never_replaced_and_no_message_says_to_delete_it(fork, copy, name, text):
    (copy / name).write_text(text)
    message = fork.fails(*TRAIN, "output=.")
    assert (
        f"holds a {name} that is not from this job" in message and "delete" not in message.lower()
    )
    assert (copy / name).read_text() == text


def test_a_job_beside_a_users_files_leaves_them_and_never_advises_deleting_them(fork, copy):
    for name in ("notes.txt", ".notes.txt.1.partial"):
        (copy / "mine").mkdir(exist_ok=True)
        (copy / "mine" / name).write_text("mine")
    before = contents(copy / "mine")
    fork(*TRAIN, "output=mine")
    assert "delete" not in fork.fails(*TRAIN, "output=mine", "snr=5").lower()
    assert before.items() <= contents(copy / "mine").items()


def test_a_history_that_a_spreadsheet_has_locked_ends_no_run(fork, copy, trained):
    printed = fork(*TRAIN, "+callbacks.excel._target_=tests.mine.LockHistory", "output=new")
    assert "the whole history is in history-final.csv" in printed
    assert (copy / "new/history-final.csv").read_text() == (trained / "history.csv").read_text()
    same_training(copy / "new", trained, tolerance=1e-30)


def test_a_shard_that_another_process_holds_open_is_read(fork, copy, trained):
    with h5py.File(next(copy.glob("data/*-train-*/shard-00000.h5")), "r+"):
        fork(*TRAIN, "output=new")
    same_training(copy / "new", trained)


def test_a_shard_that_may_not_be_read_is_not_called_damaged(fork, copy):
    next(copy.glob("data/*-train-*/shard-00000.h5")).chmod(0)
    message = fork.fails(*TRAIN, "output=new", unprivileged=True)
    assert "Permission denied" in message and "damaged" not in message


def test_a_signal_that_lands_in_a_finaliser_still_ends_the_job(fork):
    status, printed = fork.start(*TRAIN, "loss._target_=tests.mine.SignalledInFinaliser").wait()
    assert status == 128 + signal.SIGTERM and "Traceback" not in printed
