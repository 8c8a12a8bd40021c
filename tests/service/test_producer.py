import json
import math
from contextlib import closing
from datetime import date

import numpy as np
import pandas as pd
import pytest
from kafka import KafkaAdminClient

from bayou import operations
from bayou.log import open_log
from bayou.log.protocol import DeliveryFailed
from bayou.producer import PREDICTION_HEADER, Producer, to_json
from bayou.settings import Settings
from bayou_core.errors import BadEvent
from tests.service.kit import assert_learned, features, oracle, read_all, stream


def test_the_prediction_rides_in_a_header_and_the_event_is_unchanged(log, name, brokers, learner):
    events = stream(300)
    with Producer(name, model=name, partitions=2, brokers=brokers) as producer:
        assert [producer.send(features(event), label=event["label"]) for event in events] == [{}] * 300
    learner().run(until_caught_up=True)
    status = assert_learned(log, name, events)

    x = features(events[0])
    with Producer(name, model=name, brokers=brokers) as producer:
        probabilities = producer.send(x, key="order-1")
    assert probabilities == pytest.approx(oracle(events).predict_proba_one(x), abs=1e-9)
    ((value, headers),) = (record[1:] for record in read_all(log, name) if record[0] == b"order-1")
    assert json.loads(value) == x == features(events[0])
    label = max(probabilities, key=probabilities.get)
    expected = {"label": label, "probabilities": probabilities, "version": status.version}
    assert json.loads(headers[PREDICTION_HEADER]) == expected
    assert learner().run(until_caught_up=True).unlabelled == 1


def test_the_very_first_label_goes_where_the_model_expects_it(log, name, brokers, learner):
    settings = Settings(label="outcome.fraud")
    with Producer(name, model=name, settings=settings, brokers=brokers) as producer:
        producer.send({"amount": 1.5}, label=np.False_)
    learner(settings=settings).run(until_caught_up=True)
    with Producer(name, model=name, brokers=brokers) as producer:
        producer.send({"amount": 2.5, "outcome": {"by": "bank"}}, label=True, key=7)
    key, value, _ = read_all(log, name)[-1]
    assert (key, json.loads(value)) == (b"7", {"amount": 2.5, "outcome": {"by": "bank", "fraud": True}})
    learner().run(until_caught_up=True)
    assert operations.read_status(log, name).classes == {False: 1, True: 1}


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (np.uint8(200), 200),
        (np.float32(0.5), 0.5),
        (np.float64(0.1), 0.1),
        (np.True_, True),
        (np.str_("a"), "a"),
        (np.array(["a", "b"]), ["a", "b"]),
        ({"inner": np.int64(2**62 + 1)}, {"inner": 2**62 + 1}),
        (date(2027, 1, 2), "2027-01-02"),
        (pd.Timestamp("2027-01-02T03:04:05"), "2027-01-02T03:04:05"),
        (np.datetime64("2027-01-02T03:04:05", "ns"), "2027-01-02T03:04:05"),
        *((missing, None) for missing in [None, math.nan, np.float32("nan"), pd.NA, pd.NaT]),
    ],
)
def test_values_are_sent_as_plain_json(value, plain):
    assert json.loads(to_json({"field": value})) == {"field": plain}


@pytest.mark.parametrize(
    ("x", "label", "words"),
    [
        ({"a": math.inf}, None, "'a'.*finite"),
        ({"a": {"b": np.float32("-inf")}}, None, "'a.b'.*finite"),
        ({"a": object()}, None, "object"),
        ({"a": 1}, math.nan, "label"),
        ({"a": 1}, ["x", "y"], "label"),
        ([1, 2], None, "mapping"),
    ],
)
def test_what_json_would_lose_is_refused_and_not_sent(x, label, words):
    with Producer("events") as producer, pytest.raises(BadEvent, match=words):
        producer.send(x, label)
    with closing(open_log()) as log:
        assert read_all(log, "events") == []


def test_a_send_that_the_broker_refuses_is_an_error_by_the_end_of_the_block(kafka_brokers, name):
    with closing(KafkaAdminClient(bootstrap_servers=kafka_brokers)) as admin:
        admin.create_topics({name: {"num_partitions": 1, "configs": {"max.message.bytes": "200"}}})
    with pytest.raises(DeliveryFailed), Producer(name, brokers=kafka_brokers) as producer:
        producer.send({"text": np.random.default_rng(0).bytes(2000).hex()})
