"""The life of anything that holds a connection: open, then closed, or left behind by a fork."""

import os
import weakref
from contextlib import ExitStack
from typing import TypeVar

from bayou.log.protocol import LogError

R = TypeVar("R", bound="Resource")

_open: weakref.WeakSet["Resource"] = weakref.WeakSet()
_inherited: list["Resource"] = []


class Resource:
    def __init__(self) -> None:
        self._gone: str | None = None
        self._children: set[Resource] = set()
        _open.add(self)

    def close(self) -> None:
        if self._gone:
            return
        with ExitStack() as closing:
            closing.callback(self._release)
            closing.callback(setattr, self, "_gone", "is closed")
            for child in list(self._children):
                closing.callback(child.close)

    def _release(self) -> None:
        """Give up the connection. Called once, and only in the process that made it."""

    def _adopt(self, child: R) -> R:
        self._children.difference_update([each for each in list(self._children) if each._gone])
        self._children.add(child)
        return child

    def _check_open(self) -> None:
        if self._gone:
            raise LogError(f"this connection to the log {self._gone}")


def _abandon_all() -> None:
    """The parent still uses these sockets and locks, so the child must neither close nor collect them."""
    _inherited.extend(_open)
    _open.clear()
    for resource in _inherited:
        resource._gone = "belongs to the parent process; open a new log after a fork"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)
