"""Progress on stderr: one live line on a terminal, and elsewhere a plain line now and then."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bayou.cli.terminal import is_terminal, safe, say

Reading = tuple[str, float | None]
"""What is going on, and the share that is done if that is known."""

LIVE_SECONDS = 0.1
PLAIN_SECONDS = 10.0


@contextmanager
def meter(read: Callable[[], Reading], *, live: bool = True) -> Iterator[None]:
    """Shows what `read` returns for the length of the block. It is called from another thread."""
    with (_live if live and is_terminal(sys.stderr) else _plain)(read):
        yield


@contextmanager
def _live(read: Callable[[], Reading]) -> Iterator[None]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.spinner import Spinner
    from rich.table import Table
    from rich.text import Text

    spinner = Spinner("dots", style="cyan")

    def render() -> Table:
        doing, done = read()
        line = Table.grid(padding=(0, 1))
        cells: list[Spinner | ProgressBar | Text] = [spinner]
        if done is not None:
            cells += [ProgressBar(1.0, done, width=16, complete_style="cyan"), Text(f"{done:4.0%}")]
        for _ in cells:
            line.add_column(no_wrap=True)
        line.add_row(*cells, Text(safe(doing), no_wrap=True, overflow="ellipsis"))
        return line

    with Live(
        console=Console(stderr=True),
        get_renderable=render,
        refresh_per_second=1 / LIVE_SECONDS,
        transient=True,
        redirect_stdout=False,
    ):
        yield


@contextmanager
def _plain(read: Callable[[], Reading]) -> Iterator[None]:
    ended = threading.Event()

    def report() -> None:
        last = None
        while not ended.wait(PLAIN_SECONDS):
            doing, done = reading = read()
            if reading != last:
                say(doing if done is None else f"{doing} ({done:.0%})")
            last = reading

    thread = threading.Thread(target=report, name="bayou-meter", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
