"""Commands in processes of their own, forked from a server that has done the slow imports."""

import ctypes
import multiprocessing
import os
import resource
import runpy
import sys
import time
from tempfile import NamedTemporaryFile

import torch

import isp

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["tests.warm"])

# A set-up in which a whole run takes about a second.
GEOMETRY = (
    "geometry.pixels=16",
    "geometry.size=0.1",
    "geometry.sources.count=4",
    "geometry.receivers.count=8",
)
RIG = isp.Geometry(0.075, 0.1, 16, isp.ring(4, 0.75), isp.ring(8, 0.75))  # the same
AS_READ = RIG.replace(mask=~RIG.self_terms)  # from a file
DATA = ("data=disks", "data.train=8", "data.val=2", "data.test=3", "data.scenes.eps_r=[1.2,2]")
TINY = (*GEOMETRY, *DATA, "model.widths=[4,8]", "batch_size=4", "trainer.epochs=2")


def _child(folder, log, name, options, file_size, unprivileged):
    os.setsid()
    os.chdir(folder)
    multiprocessing.set_start_method(None, force=True)
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    if file_size:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
    if unprivileged and os.geteuid() == 0:  # without its capabilities, root obeys permissions
        header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, none) == 0
    sys.path.insert(0, str(folder))
    sys.argv[1:] = options
    runpy.run_module(f"isp.{name}", run_name="__main__", alter_sys=True)


class Job:
    """`python -m isp.NAME OPTIONS`, started in `folder`."""

    def __init__(self, folder, name, options, file_size=None, unprivileged=False):
        self.log = NamedTemporaryFile("r", encoding="utf-8")  # noqa: SIM115
        arguments = folder, self.log.name, name, list(map(str, options)), file_size, unprivileged
        self.process = CONTEXT.Process(target=_child, args=arguments)
        self.process.start()

    def wait(self):
        """The exit status and what was printed."""
        self.process.join(300)
        self.process.kill()
        with self.log:
            return self.process.exitcode, self.log.read()

    def succeeds(self):
        status, printed = self.wait()
        assert status == 0, printed
        return printed

    def interrupt(self, number, when):
        """Send a signal as soon as `when()` holds, and expect the job to die of it."""
        while not when():
            assert self.process.is_alive(), self.wait()
            time.sleep(0.005)
        os.kill(self.process.pid, number)
        status, printed = self.wait()
        assert status in (-number, 128 + number) and "Traceback" not in printed, (status, printed)


class Forked:
    """Like conftest's `Commands`, without the seconds that each takes to import torch."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, name, *options, **limits):
        return Job(self.folder, name, options, **limits)

    def __call__(self, name, *options, **limits):
        return self.start(name, *options, **limits).succeeds()

    def fails(self, name, *options, **limits):
        """Expect a short message with no traceback, and return it."""
        status, printed = self.start(name, *options, **limits).wait()
        assert status == 1 and "Traceback" not in printed, (status, printed)
        message = printed[printed.rindex("error: ") :]
        assert len(message) < 600, message
        return message


def contents(folder):
    """Every file under a folder, with the time at which it was written."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def same_training(ours, theirs, tolerance=0):
    """Require two output folders to hold the same weights and the same scores."""
    weights = [torch.load(folder / "model.ckpt")["state_dict"] for folder in (ours, theirs)]
    torch.testing.assert_close(*weights, rtol=tolerance, atol=tolerance)
    for name in () if tolerance else ("history.csv", "scenes.csv", "metrics.json"):
        assert (ours / name).read_text() == (theirs / name).read_text()
