"""One line on standard error that shows what a long computation is doing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm.auto import tqdm

DELAY = 2.0  # seconds before anything shows
_bar: ContextVar[tqdm | None] = ContextVar("bar", default=None)


@contextmanager
def shown(task: str) -> Iterator[None]:
    """Show the steps made in the block, unless an outer block shows them already."""
    if _bar.get() is not None:
        yield
        return
    layout = "{desc}: {elapsed}, step {n}{postfix}"
    with tqdm(
        desc=task, delay=DELAY, mininterval=1, miniters=1, leave=False, bar_format=layout
    ) as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def step(state: str) -> None:
    if (bar := _bar.get()) is not None:
        bar.set_postfix_str(state, refresh=False)
        bar.update()
