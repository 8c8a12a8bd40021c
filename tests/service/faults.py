"""Bugs to plant in the real code, to show that the simulation and the soak would catch them."""

from unittest.mock import patch

from bayou.replica import Replica, _Shards
from bayou.worker import Worker


def _seeking_off_by(error):
    join = Worker._join

    def faulty_join(worker):
        member = join(worker)
        seek = member.seek

        def faulty_seek(partition, offset):
            start, end = worker._bounds[partition]
            seek(partition, min(offset + error, end) if offset > start else offset)

        member.seek = faulty_seek
        return member

    return patch.object(Worker, "_join", faulty_join)


def _tombstoning_before_whole():
    def obsolete(replica, shards):
        held = replica._held
        older = [name for name in held if any(other[:3] == name[:3] and other > name for other in held)]
        return [key for name in older for key in held[name].keys]

    return patch.object(Replica, "obsolete", obsolete)


def _serving_a_part():
    def whole(shards):
        return [snapshot for _, snapshot in shards.best.values() if snapshot.header.shards] or None

    return patch.object(_Shards, "whole", whole)


def _trusting_the_last_writer():
    overtaken = Replica._overtaken
    return patch.object(
        Replica, "_overtaken", lambda replica, name: overtaken(replica, name._replace(rank=2**62))
    )


def _not_waiting_for_rejects():
    def commit(worker, due):
        if due:
            flush = worker._publisher.flush
            flushes = iter([lambda: None, flush])
            with patch.object(worker._publisher, "flush", lambda: next(flushes)()):
                real_commit(worker, due)

    real_commit = Worker._commit
    return patch.object(Worker, "_commit", commit)


PLANTED = {
    "seek-too-far": lambda: _seeking_off_by(+1),
    "seek-too-early": lambda: _seeking_off_by(-1),
    "tombstone-too-soon": _tombstoning_before_whole,
    "serve-a-part": _serving_a_part,
    "last-writer-wins": _trusting_the_last_writer,
    "overtake-rejects": _not_waiting_for_rejects,
}
