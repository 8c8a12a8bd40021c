"""How far event time has come, and so what counts as expired and what the join may let go of.

The two are kept apart. An event *counts* as expired as soon as the stream has moved a window past it, but is
*held* until no label is likely to come for it, so a guess that proves wrong loses nothing. The wall clock can
only delay that. Times are in microseconds.
"""

from collections.abc import Collection, Iterable

import msgspec

from bayou.join.kernels import LABELS, Integers

NEVER = -(1 << 62)
SECOND = 1_000_000
TICK = 5 * SECOND
"""Records that were sent together, to different partitions, arrive within this time."""
PATIENCE = 600 * SECOND
"""A silent topic is waited for as long as the window, or this long if that is more."""
BLOCK = 1000
"""A partition has passed a time once this many records in a row are later. A shuffled one hardly moves."""
STEPS = 16
"""Letting go takes a pass over all that is held, so it is done only this often in a window."""
_TAIL = 3


class Trail(msgspec.Struct):
    """The latest times of one partition."""

    tail: list[int] = []
    """Of its last few records."""
    floor: int = NEVER
    """The least of its last whole block of records, and of those since."""
    since: list[int] = []
    """The least of those since, and their number."""
    fresh: bool = False
    """Whether it was read since the last tick."""

    def note(self, times: Integers) -> None:
        self.tail, self.fresh = [*self.tail, *times[-_TAIL:].tolist()][-_TAIL:], True
        low, count = int(times[-BLOCK:].min()), len(times)
        if self.since and count < BLOCK:
            low, count = min(low, self.since[0]), count + self.since[1]
        self.floor, self.since = (low, []) if count >= BLOCK else (min(low, self.floor), [low, count])


class Clock(msgspec.Struct):
    """Partitions go by the place of their offset 0. One is `lagging` while it has a backlog to read."""

    trails: dict[int, Trail] = {}
    ticked: int = NEVER
    passed: int = NEVER
    reached: int = NEVER
    """The times that both topics had passed at the last tick, and that either had surely reached."""
    marks: list[tuple[int, int]] = []
    """Earlier values of `ticked` and `reached`."""

    @property
    def standing(self) -> object:
        """What a tick leaves for later ones."""
        return self.passed, self.reached, self.marks[-1:]

    def note(self, partition: int, times: Integers) -> None:
        if len(times):
            self.trails.setdefault(partition, Trail()).note(times)

    def time(self, lagging: Collection[int]) -> int:
        """The stream's time: the latest that two of the newest records reach, since one may be wild."""
        latest = sorted(time for trail in self.trails.values() for time in trail.tail)
        return min([latest[-2] if len(latest) > 1 else NEVER, *self._floors(lagging)])

    def ahead(self, lagging: Collection[int], margin: int) -> set[int]:
        """Those that should wait for the others, so that a backlog is read in about the order of time."""
        tails = {key: sorted(self.trails[key].tail) for key in lagging if key in self.trails}
        times = {key: tail[len(tail) // 2] for key, tail in tails.items()}
        limit = min(times.values(), default=NEVER) + margin
        return {key for key, time in times.items() if time > limit}

    def tick(self, now: int, lagging: Collection[int], window: int) -> int:
        """The time before which events may be let go."""
        # Only the last tick's times count: all that was in the log by then has been read, or is lagging.
        passed, reached = self.passed, self.reached
        self.passed = min(self._passed(labels, lagging) for labels in (False, True))
        tails = [trail.tail for trail in self.trails.values() if len(trail.tail) == _TAIL]
        self.reached, self.ticked = max(map(min, tails), default=NEVER), now
        for trail in self.trails.values():
            trail.fresh = False
        waited = self._waited(now, max(window, PATIENCE))
        settled = max(min(passed, self.passed), min(reached, self.reached, waited + window))
        horizon = min(settled, now - TICK, *self._floors(lagging)) - window
        return max(NEVER, horizon - horizon % -(-window // STEPS))

    def _floors(self, partitions: Iterable[int]) -> list[int]:
        return [self.trails[key].floor if key in self.trails else NEVER for key in partitions]

    def _passed(self, labels: bool, lagging: Collection[int]) -> int:
        """An idle or empty partition holds nothing back, unless its whole topic is."""
        topic = [key for key in {*self.trails, *lagging} if (key >= LABELS) == labels]
        busy = [key for key in topic if key in lagging or self.trails[key].fresh]
        return min(self._floors(busy)) if busy else max(self._floors(topic), default=NEVER)

    def _waited(self, now: int, patience: int) -> int:
        """The time that the stream had reached `patience` ago."""
        if not self.marks or (
            now - self.marks[-1][0] >= patience // STEPS and self.marks[-1][1] != self.reached
        ):
            self.marks.append((now, self.reached))
        while len(self.marks) > 1 and now - self.marks[1][0] >= patience:
            del self.marks[0]
        then, time = self.marks[0]
        return time if now - then >= patience else NEVER
