"""What an operator does to a live model: look at it, export it, list its rejects, start it again."""

import os
import time

from bayou import rejects
from bayou.follower import Follower
from bayou.log.protocol import Log
from bayou.plan import origin
from bayou.publisher import Publisher
from bayou.settings import Settings
from bayou.status import Status
from bayou_core import storage


def read_status(log: Log, model: str) -> Status:
    """The newest whole model, read once. Raises `NoModel` if there is none."""
    follower = _caught_up(log, model)
    if status := follower.status():
        return status
    raise follower.absence()


def export(status: Status, path: str | os.PathLike[str]) -> None:
    """Write a model file for `bayou.load`, which can also seed a learner."""
    extra = {"settings": status.settings.plain(), "events": status.events, "version": status.version}
    storage.save(status.model, path, extra)


def read_rejects(log: Log, model: str, last: int = 100_000) -> list[rejects.Reject]:
    """The rejects of the model's newest generation, among the `last` written, each once."""
    follower = _caught_up(log, model)
    if (generation := follower.replica.generation) is None:
        raise follower.absence()
    return [each for each in rejects.read(log, model, last) if each.generation == generation.number]


def reset(log: Log, model: str) -> None:
    """Start the model again. Scorers keep the old one until the new has a snapshot of every partition.

    The first learner to notice, running or new, opens the next generation with its own topic and settings.
    """
    follower = _caught_up(log, model)
    if newer := follower.replica.newer:
        raise newer
    if follower.topic is None:
        raise follower.absence()
    publisher = Publisher(log, model)
    # A generation with no topics. It has a number of its own, so the learners that answer never race with it.
    publisher.snapshot(origin(follower.replica.next_generation, {}, Settings(), None, time.time()))
    publisher.flush()


def _caught_up(log: Log, model: str) -> Follower:
    follower = Follower(log, model)
    follower.catch_up()
    return follower
