"""Ctrl-C and SIGTERM, treated alike."""

import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def _handled(handle: Callable[[int], None]) -> Iterator[None]:
    before = {
        number: signal.signal(number, lambda number, _: handle(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def interruptible() -> Iterator[None]:
    """A signal raises `Interrupted`, even where a compiler or an import turns it into another error."""
    received: list[int] = []

    def interrupt(number: int) -> None:
        received.append(number)
        raise Interrupted(number)

    try:
        with _handled(interrupt):
            yield
    except Exception:
        if not received:
            raise
        raise Interrupted(received[0]) from None


def graceful(stop: Callable[[int], None]) -> AbstractContextManager[None]:
    """The first signal calls `stop` with its number, and only a second one interrupts."""
    received: list[int] = []

    def handle(number: int) -> None:
        if received:
            raise Interrupted(number)
        received.append(number)
        stop(number)

    return _handled(handle)


@contextmanager
def postponed() -> Iterator[None]:
    """The first signal waits for the end of the block."""
    received: list[int] = []
    with graceful(received.append):
        yield
    if received:
        raise Interrupted(received[0])
