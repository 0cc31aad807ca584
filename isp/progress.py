"""One line on standard error that shows what a long computation is doing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event, Thread

from tqdm.auto import tqdm

DELAY = 2.0  # seconds before anything shows
INTERVAL = 1.0  # seconds between updates
_bar: ContextVar[tqdm | None] = ContextVar("bar", default=None)
_muted = ContextVar("muted", default=False)


@contextmanager
def shown(task: str) -> Iterator[None]:
    """Show the block's time and steps, unless an outer block shows them already."""
    if _bar.get() is not None:
        yield
        return
    layout, done = "{desc}: {elapsed}{postfix}", Event()
    with tqdm(
        desc=task, delay=DELAY, mininterval=INTERVAL, miniters=0, leave=False, bar_format=layout
    ) as bar:

        def tick() -> None:  # so that one long step, or a block that has none, shows too
            while not done.wait(INTERVAL):
                bar.update(0)

        clock = Thread(target=tick, daemon=True)
        clock.start()
        token = _bar.set(bar)
        try:
            yield
        finally:
            done.set()
            _bar.reset(token)
            clock.join()


def step(state: str) -> None:
    if (bar := _bar.get()) is not None and not _muted.get():
        bar.set_postfix_str(f"step {bar.n + 1}, {state}", refresh=False)
        bar.update()


@contextmanager
def part(state: str) -> Iterator[None]:
    """Show the block as one step, and none of its own."""
    step(state)
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)
