import os
import time
import traceback

from bayou.log.protocol import Partition

PATIENCE = 60


def until(condition):
    """The first true result of `condition`."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return result


def rows(runs):
    """Offset, timestamp, key, value and headers of each record."""
    return [
        (int(offset), int(timestamp), key, value, list(headers))
        for run in runs
        for offset, timestamp, key, value, headers in zip(
            run.offsets, run.timestamps, run.keys, run.values, run.headers, strict=True
        )
    ]


def values(runs):
    return [value for run in runs for value in run.values]


def read_to(cursor, ends):
    """Poll until each partition's position has reached its end."""
    runs, behind = [], dict(ends)

    def caught_up():
        for run in cursor.poll(0.1):
            runs.append(run)
            if run.next_offset >= behind.get(run.partition, 0):
                behind.pop(run.partition, None)
        return not behind

    until(caught_up)
    return runs


def read_all(log, topic):
    cursor, ends = log.cursor(), {}
    for number, (start, end) in enumerate(log.bounds(topic)):
        cursor.seek(Partition(topic, number), start)
        if end > start:
            ends[Partition(topic, number)] = end
    runs = read_to(cursor, ends)
    cursor.close()
    return runs


def write(log, topic, items, **arguments):
    writer = log.writer()
    for item in items:
        writer.send(topic, item, **arguments)
    writer.close()


def numbers(*span):
    return [b"%d" % number for number in range(*span)]


def assigned(member):
    def news():
        member.poll(0.05)
        return None if (partitions := member.assignment()) is None else [partitions]

    return until(news)[0]


def in_child(work):
    """Run `work` in a fork, and return its process id."""
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
