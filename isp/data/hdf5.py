"""HDF5 files through Python's own file objects.

That way a full disk is an OSError, and HDF5 takes no lock, so no other holder of a file matters.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import h5py

from isp.files import FORMAT_VERSION, atomic


class HeldSignals:
    """Within this block, Python's handlers of Ctrl-C and SIGTERM wait until it ends.

    An exception from one, raised inside HDF5, would leave it to flush into a closed file.
    """

    def __enter__(self) -> "HeldSignals":
        self.holding = True
        self.pending: list[int] = []
        self.handlers: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():  # handlers run in no other
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(signal.getsignal(number)):
                    self.handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.handlers.items():
            signal.signal(number, handler)
        self._deliver()

    @contextmanager
    def released(self) -> Iterator[None]:
        """A long stretch that does not touch the file, and may be interrupted."""
        self.holding = False
        try:
            self._deliver()
            yield
        finally:
            self.holding = True

    def _receive(self, number: int, _: FrameType | None) -> None:
        self.pending.append(number)
        if not self.holding:
            self._deliver()

    def _deliver(self) -> None:
        while self.pending:
            number = self.pending.pop()
            self.handlers[number](number, None)


@contextmanager
def writing(path: Path, **attributes: Any) -> Iterator[tuple[h5py.File, HeldSignals]]:
    """A new file, which appears at `path` whole or not at all."""
    with (
        atomic(path) as partial,
        HeldSignals() as signals,
        partial.open("w+b") as stream,
        # The 1.8 format checksums its own metadata, and every MATLAB since 2009 reads it.
        h5py.File(stream, "w", libver=("v108", "v108"), rdcc_nbytes=0) as file,
    ):
        file.attrs.update(attributes, format_version=FORMAT_VERSION)
        yield file, signals
