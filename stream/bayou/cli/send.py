"""`bayou send`: a file's rows to a topic, with an exact account of what arrived."""

import itertools
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from bayou.cli import signals
from bayou.cli.meter import Reading, meter
from bayou.cli.options import Brokers, ConfigFile, Label, Partitions, Time, Topic, connect, option
from bayou.cli.rows import FileFlags, Input
from bayou.cli.terminal import count, say, write
from bayou.settings import load_config
from bayou_core.errors import BadEvent

if TYPE_CHECKING:
    from bayou.log.protocol import Log, Writer

Rows = list[tuple[int, int, bytes]]
"""Each row's number from 1, its line, and its JSON."""
_LARGE = 100_000
"""A record of this many bytes may be more than the log takes."""


def send(
    file: FileFlags,
    topic: Topic,
    partitions: Partitions = None,
    skip: Annotated[
        int, option("--skip", "N", "Pass over the first N rows, to finish a send that stopped.", min=0)
    ] = 0,
    brokers: Brokers = None,
    config: ConfigFile = None,
    label: Label = None,
    time: Time = None,
) -> None:
    """Publish a file's rows as events.

    Creates the topic if it is missing. A file is read to its end before anything is sent, and JSON Lines
    from a pipe go as they come. Bad rows are reported and left out; with --strict, one bad row means that
    nothing is sent. A row that is sent twice is learned twice.

    Examples:
      bayou send payments.csv --topic payments
      bayou send big.jsonl.gz --topic payments --partitions 6
      tail -f events.jsonl | bayou send - --topic payments
    """
    from bayou.log.protocol import check_partition_count

    check_partition_count(1 if partitions is None else partitions)
    settings, kafka = load_config(config, label=label, time=time)
    source = Input(file, settings, labelled=label is not None)
    with connect(brokers, kafka) as log:
        if (found := log.topic(topic)) and partitions not in (None, found.partitions):
            say(f"the topic exists, and keeps its {count(found.partitions, 'partition')}", "note")
        shipment = _Shipment(source, topic, skip)
        try:
            with meter(shipment.reading):
                blocks = shipment.read()
                whole = file.strict or (file.file != "-" and os.path.isfile(file.file))
                shipment.deliver(_read_ahead(blocks) if whole else blocks, log, partitions or 1)
            source.finish(shipment.sent)
            log.ensure_topic(topic, partitions or 1)  # even a file with no rows makes it
        except BaseException:
            say(shipment.account())
            raise
    write(f"Sent {count(shipment.sent, 'event')} to the topic {topic!r}.")
    if source.bad:
        say(
            f"left out {count(source.bad, 'bad row')}. Send only {'that' if source.bad == 1 else 'those'}, "
            "once mended: sending the whole file again would count the rest twice",
            "warning",
        )


class _Shipment:
    def __init__(self, source: Input, topic: str, skip: int) -> None:
        self.sent = 0
        self._source, self._topic = source, topic
        self._good = 0
        self._settled = skip
        """So many of the file's rows need no sending. Lines would not do: a JSON array may have only one."""
        self._in_doubt: Rows = []

    def read(self) -> Iterator[Rows]:
        skip, before = self._settled, 0
        for values, lines, faults in self._source.file.records():
            rows = list(zip(itertools.count(before + 1), lines.tolist(), values))
            first, before = max(0, skip - before), before + len(rows)
            for row in sorted(faults):
                if row >= first:
                    self._source.reject(rows[row][1], faults[row])
            if rows := [each for row, each in enumerate(rows[first:], first) if row not in faults]:
                self._good += len(rows)
                yield rows

    def deliver(self, blocks: Iterable[Rows], log: "Log", partitions: int) -> None:
        with closing(log.writer(in_order=True)) as writer:
            for rows in blocks:
                if not self.sent:
                    log.ensure_topic(self._topic, partitions)
                with signals.postponed():
                    self._send(writer, rows)

    def _send(self, writer: "Writer", rows: Rows) -> None:
        from bayou.log.protocol import DeliveryFailed

        self._in_doubt, refused = rows, []
        for _, line, value in rows:
            if len(value) < _LARGE:
                writer.send(self._topic, value)
                continue
            writer.flush()  # so that an error from the next call is about this row alone
            try:
                writer.send(self._topic, value)
            except DeliveryFailed as error:
                refused.append((line, BadEvent(str(error))))
        writer.flush()
        self.sent += len(rows) - len(refused)
        self._in_doubt, self._settled = [], rows[-1][0]
        for line, fault in refused:
            self._source.reject(line, fault)

    def reading(self) -> Reading:
        if not self.sent:
            return f"Reading {self._source.file.name}", self._source.done
        return f"Sent {count(self.sent, 'event')}", self._source.done and self.sent / self._good

    def account(self) -> str:
        """What to do after a send that did not finish."""
        account = f"Sent {count(self.sent, 'event')}."
        if doubt := self._in_doubt:
            return (
                f"{account} Any of the next {len(doubt):,} may have arrived too.\n"
                f"Go on with --skip {self._settled} to lose none, "
                f"or with --skip {doubt[-1][0]} to repeat none."
            )
        if self.sent:
            return f"{account} To send the rest and repeat none, run it again with --skip {self._settled}."
        return "Nothing was sent."


def _read_ahead(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """The same blocks, once all have been read, so that a file that breaks off sends nothing."""
    with tempfile.TemporaryFile() as spool:
        for rows in blocks:
            pickle.dump(rows, spool)
        end = spool.tell()
        spool.seek(0)
        while spool.tell() < end:
            yield pickle.load(spool)
