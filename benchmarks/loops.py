"""The peers as whole programs. Each imports only what it uses, so that its start-up can be timed too.

python -m benchmarks.loops FUNCTION ARGUMENT...
"""

import csv
import json
import sys
import uuid
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from operator import itemgetter
from typing import Any

_BATCH = 2000
"""Records a call. No size from 500 to 50,000 makes the scikit-learn loop quicker."""
BATCHING = {"linger_ms": 10, "batch_size": 256 << 10}


def confluent_batches(brokers: str, topic: str, count: int) -> Iterator[Iterator[bytes]]:
    from confluent_kafka import Consumer, Message

    settings = {
        "bootstrap.servers": brokers,
        "group.id": uuid.uuid4().hex,
        "auto.offset.reset": "earliest",
        "fetch.queue.backoff.ms": 10,
    }
    with closing(Consumer(settings)) as consumer:
        consumer.subscribe([topic])
        while count:
            if messages := consumer.consume(min(_BATCH, count), 1.0):
                count -= len(messages)
                yield map(Message.value, messages)


def sklearn_learner(brokers: str, topic: str, count: int, features: int, classes: int) -> Any:
    """It knows the fields and the classes in advance, scores nothing, and stores nothing."""
    import numpy as np
    import orjson
    from sklearn.naive_bayes import GaussianNB

    model, untold = GaussianNB(var_smoothing=0), np.arange(classes)
    row = itemgetter(*(f"f{column}" for column in range(features)), "label")
    for values in confluent_batches(brokers, topic, count):
        cells = np.fromiter(chain.from_iterable(map(row, map(orjson.loads, values))), float)
        table = cells.reshape(-1, features + 1)
        model.partial_fit(table[:, :-1], table[:, -1].astype(int), classes=untold)
        untold = None
    return model


def kafka_python_records(brokers: str, topic: str, count: int) -> Iterator[Any]:
    from kafka import KafkaConsumer

    settings = {"group_id": uuid.uuid4().hex, "auto_offset_reset": "earliest", "max_poll_records": _BATCH}
    with closing(KafkaConsumer(topic, bootstrap_servers=brokers, **settings)) as consumer:
        polls = (batch for _ in iter(int, 1) for batch in consumer.poll(1000).values())
        yield from islice(chain.from_iterable(polls), count)


def river_learner(brokers: str, topic: str, count: int, model: Any) -> Any:
    """Predicts, then learns. It stores nothing, and passes over a bad record."""
    for record in kafka_python_records(brokers, topic, count):
        try:
            x = json.loads(record.value)
            y = x.pop("label")
        except (ValueError, TypeError):
            continue
        model.predict_proba_one(x)
        model.learn_one(x, y)
    return model


def river_scorer(brokers: str, topic: str, count: int, model: Any, to: str) -> None:
    from kafka import KafkaProducer

    with closing(KafkaProducer(bootstrap_servers=brokers, **BATCHING)) as producer:
        for record in kafka_python_records(brokers, topic, count):
            x = json.loads(record.value)
            x.pop("label", None)
            chances = model.predict_proba_one(x)
            prediction = {"label": max(chances, key=chances.get), "probabilities": chances}
            producer.send(to, json.dumps(prediction).encode(), record.key, partition=record.partition)
        producer.flush()


def river_evaluator(path: str, features: int) -> None:
    from river import evaluate, metrics, naive_bayes, stream

    converters = {f"f{column}": float for column in range(features)} | {"label": int}
    events = stream.iter_csv(path, target="label", converters=converters)
    scores = metrics.Accuracy() + metrics.CrossEntropy()
    accuracy, log_loss = evaluate.progressive_val_score(events, naive_bayes.GaussianNB(), scores).get()
    print(json.dumps({"accuracy": accuracy, "log_loss": log_loss}))


def kafka_python_sender(brokers: str, topic: str, events: Any) -> None:
    import orjson
    from kafka import KafkaProducer

    with closing(KafkaProducer(bootstrap_servers=brokers, **BATCHING)) as producer:
        for event in _events(events):
            producer.send(topic, orjson.dumps(event))
        producer.flush()


def _confluent_producer(brokers: str) -> Any:
    from confluent_kafka import Producer

    settings = {"linger.ms": 10, "enable.idempotence": True, "queue.buffering.max.messages": 0}
    return Producer({"bootstrap.servers": brokers, **settings})


def confluent_sender(brokers: str, topic: str, events: Any) -> None:
    import orjson

    producer = _confluent_producer(brokers)
    for event in _events(events):
        producer.produce(topic, orjson.dumps(event))
    producer.flush()


def confluent_scoring_sender(brokers: str, topic: str, events: Any, model: Any) -> None:
    """As `Producer.send` does with a model, it puts each event's probabilities in a header."""
    import orjson

    producer = _confluent_producer(brokers)
    for x, y in events:
        header = orjson.dumps(model.predict_proba_one(x), option=orjson.OPT_NON_STR_KEYS)
        producer.produce(topic, orjson.dumps({**x, "label": y}), headers={"prediction": header})
    producer.flush()


def _events(source: Any) -> Iterator[dict[str, Any]]:
    """Events as they are given, or the rows of the CSV file of numbers at this path."""
    if not isinstance(source, str):
        yield from source
        return
    with open(source, newline="") as file:
        names = next(csv.reader(file))
        for row in csv.reader(file, quoting=csv.QUOTE_NONNUMERIC):
            yield dict(zip(names, row, strict=True))


if __name__ == "__main__":
    globals()[sys.argv[1]](*(int(each) if each.isdigit() else each for each in sys.argv[2:]))
