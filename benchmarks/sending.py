"""Writing events to Kafka, until all are acknowledged."""

import sys
from collections.abc import Iterator
from itertools import chain

import orjson
from river.naive_bayes import GaussianNB

from bayou import Producer
from benchmarks import agreement, loops, streams, timing, topics
from benchmarks.bench import Bench
from benchmarks.duels import learn_each
from benchmarks.results import Comparison, Result

PEERS = {"kafka-python, orjson": loops.kafka_python_sender, "confluent-kafka, orjson": loops.confluent_sender}
SCORING = "confluent-kafka, orjson, river"


def sending(bench: Bench) -> Iterator[Result]:
    """Sending"""
    table = streams.numbers(bench.size(50_000))
    events = table.events()
    labelled = [{**x, "label": y} for x, y in events]
    learning = topics.Learning(bench, topics.filled(bench, streams.records(events), 1000))
    learning()
    names = "Producer.send", "Producer.send, scoring too", *PEERS
    written = {name: topics.create(bench) for name in names}

    def ours(name: str, model: str | None) -> int:
        with Producer(written[name], model=model, brokers=bench.brokers) as producer:
            for x, y in events:
                producer.send(x, y)
        return len(events)

    def theirs(name: str) -> int:
        PEERS[name](bench.brokers, written[name], labelled)
        return len(events)

    learn_each(model := GaussianNB(), events[:1000])
    scored, few = topics.create(bench), events[: bench.size(5000)]

    def river() -> int:
        loops.confluent_scoring_sender(bench.brokers, scored, few, model)
        return len(few)

    contenders = {names[0]: lambda: ours(names[0], None), names[1]: lambda: ours(names[1], learning.name)}
    contenders |= {name: lambda name=name: theirs(name) for name in PEERS}
    costs = bench.race(contenders | {SCORING: river}, 3)
    _same_contents(bench, list(written.values()))
    yield from (Comparison(work, costs[work], peer, costs[peer]) for work in names[:2] for peer in PEERS)
    yield Comparison(names[1], costs[names[1]], SCORING, costs[SCORING])

    rows = bench.size(200_000)
    path, written = streams.numbers(rows).save(bench.folder / "send.csv"), [topics.create(bench)]
    own = timing.run(*timing.BAYOU, "send", path, "--topic", written[0], "--brokers", bench.brokers)
    for peer, sender in PEERS.items():
        written.append(topics.create(bench))
        other = timing.run(
            sys.executable, "-m", loops.__name__, sender.__name__, bench.brokers, written[-1], path
        )
        yield Comparison(
            f"bayou send, {rows:,} rows with start-up", own.cpu, f"csv, {peer}", other.cpu, unit="s"
        )
    _same_contents(bench, written)


def _same_contents(bench: Bench, written: list[str]) -> None:
    """Each topic has as many records as the first, with the same total."""
    totals = []
    for topic in written:
        values = list(chain.from_iterable(records.values for records in topics.read(bench, topic)))
        totals.append([len(values), sum(sum(orjson.loads(value).values()) for value in values)])
    agreement.same_numbers("records sent", totals, totals[:1] * len(totals), 1e-3)
