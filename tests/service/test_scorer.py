import json
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import pandas as pd
import polars as pl
import pytest

from bayou import operations, snapshot
from bayou.follower import Follower, NoModel
from bayou.learner import Learner
from bayou.log import open_log
from bayou.producer import Producer
from bayou.scorer import Scorer
from bayou.settings import Settings
from bayou_core.errors import BadEvent, NewerFormat
from tests.service.kit import features, live_records, oracle, send, stream, wait_for

EVENTS = stream(600)
QUERIES = [features(event) for event in stream(20, seed=1)]


@pytest.fixture
def scorer(name):
    with closing(open_log()) as log:
        send(log, name, EVENTS, partitions=2)
    Learner(name, name).run(until_caught_up=True)
    with Scorer(name) as scorer:
        scorer.wait()
        yield scorer


def test_every_way_to_score_agrees_with_a_model_in_this_process(scorer):
    model = oracle(EVENTS)
    expected = [pytest.approx(model.predict_proba_one(x), abs=1e-9) for x in QUERIES]
    labels = [model.predict_one(x) for x in QUERIES]
    assert [scorer.predict_proba_one(x) for x in QUERIES] == expected
    assert [scorer.predict_one(x) for x in QUERIES] == scorer.predict_many(QUERIES) == labels
    assert scorer.predict_proba_many(QUERIES) == expected
    assert scorer.explain_one(QUERIES[0]).features == pytest.approx(model.explain_one(QUERIES[0]).features)

    frame = pd.DataFrame(QUERIES, index=range(100, 120))
    assert scorer.predict_proba_many(frame).to_dict("index") == dict(enumerate(expected, 100))
    assert scorer.predict_many(frame).to_dict() == dict(enumerate(labels, 100))
    assert scorer.predict_proba_many(pl.DataFrame(QUERIES)).to_dicts() == expected
    frame["amount"] = [str(x["amount"]) if row % 2 else x["amount"] for row, x in enumerate(QUERIES)]
    assert scorer.predict_proba_many(frame).to_dict("records") == expected
    assert scorer.predict_many([]) == []


def test_a_bad_event_is_an_error_that_names_its_field_and_row(scorer):
    with pytest.raises(BadEvent, match="amount"):
        scorer.predict_proba_one({"amount": 1e308})
    with pytest.raises(BadEvent, match=r"row 1: .*amount"):
        scorer.predict_many([{}, {"amount": 1e308}])


def test_before_there_is_a_model_it_answers_as_river_does_and_then_finds_it(log, name, brokers, learner):
    with Scorer(name, brokers=brokers) as scorer:
        assert (scorer.refresh(), scorer.predict_proba_one({}), scorer.predict_one({})) == (None, {}, None)
        assert (scorer.predict_proba_many([{}]), scorer.predict_many([{}])) == ([{}], [None])
        with pytest.raises(TimeoutError, match="there is no model"):
            scorer.wait(0.3)

        send(log, name, [{"order": {"total": 2.5}, "y": 1}, {"order": {"total": 90.5}, "y": 0}], partitions=2)
        learner(settings=Settings(label="y")).run(until_caught_up=True)
        wait_for(lambda: scorer.status and scorer.status.events == 2)
        label = scorer.predict_one({"order": {"total": 3}, "y": 0})
        assert (label, type(label)) == (1, int)
        with pytest.raises(TimeoutError, match="has learned 2 events"):
            scorer.wait(2, events=3)


def test_a_model_that_lacks_a_partition_is_not_served(log, name, brokers, learner):
    send(log, name, EVENTS, partitions=2)
    learner().run(until_caught_up=True)
    topic = snapshot.model_topic(name)
    (key,) = (key for key in live_records(log, topic) if json.loads(key)[0][2] == 1)
    send(log, topic, [None], key=key)
    with pytest.raises(NoModel, match="not whole"):
        operations.read_status(log, name)
    with Scorer(name, brokers=brokers) as scorer:
        assert scorer.refresh() is None


def test_a_scorer_outlives_the_loss_of_every_snapshot_and_follows_the_relearned_model(scorer, name):
    with closing(open_log()) as log:
        for key in live_records(log, topic := snapshot.model_topic(name)):
            send(log, topic, [b"junk"], key=key)
        assert scorer.wait().events == len(EVENTS)
        send(log, name, EVENTS[:10])
    Learner(name, name).run(until_caught_up=True)
    assert scorer.wait().events == len(EVENTS) + 10


def test_threads_score_with_one_whole_version_or_the_next_while_it_is_swapped(name):
    events, x, done = stream(400), QUERIES[0], threading.Event()
    model, versions = oracle([]), {0: {}}
    for count, event in enumerate(events, 1):
        versions[count] = oracle([event], model).predict_proba_one(x)

    def score():
        seen = set()
        while not done.wait(0.001):
            served = scorer.served
            assert served.predict_proba_one(x) == pytest.approx(versions[served.status.events], abs=1e-9)
            seen.add(served.status.version)
        return seen

    with closing(open_log()) as log:
        log.ensure_topic(name)
        with Learner(name, name), Scorer(name) as scorer, ThreadPoolExecutor() as pool:
            scorer.wait()
            scoring = [pool.submit(score) for _ in range(4)]
            try:
                for stop in range(40, 401, 40):
                    send(log, name, events[stop - 40 : stop])
                    assert scorer.wait(60, events=stop).events == stop
            finally:
                done.set()
    assert all(len(each.result()) > 1 for each in scoring)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_parent_and_child_both_follow_after_a_fork(log, name, brokers, learner):
    send(log, name, EVENTS[:300])
    learner().run(until_caught_up=True)
    with Producer(name, model=name, brokers=brokers) as producer:
        scorer = producer.scorer
        if (child := os.fork()) == 0:
            try:
                assert scorer.predict_proba_one(QUERIES[0])
                for event in EVENTS[300:]:
                    producer.send(features(event), event["label"])
                producer.flush()
                wait_for(lambda: scorer.status.events == 600)
                producer.close()
                os._exit(0)
            finally:
                os._exit(1)
        with learner():
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
            producer.send(QUERIES[0], "fine")
            assert scorer.wait(60, events=601).events == 601


def test_a_snapshot_from_a_later_release_stops_learners_but_not_a_running_scorer(scorer, name):
    with closing(open_log()) as log:
        follower = Follower(log, name)
        follower.catch_up()
        part = follower.replica.whole[0]
        header = msgspec.structs.replace(part.header, format=snapshot.FORMAT + 1, rank=10**6)
        for key, value in snapshot.Snapshot(header, part.model, part.quality).records():
            send(log, snapshot.model_topic(name), [value], key=key)
    with pytest.raises(NewerFormat, match="upgrade"):
        scorer.wait()
    assert scorer.status.events == len(EVENTS)
    with pytest.raises(NewerFormat):
        Learner(name, name).run()


def test_no_first_request_compiles_or_loads_a_kernel(scorer, name):
    script = f"""
        from numba.core.dispatcher import Dispatcher
        from bayou.scorer import Scorer
        scorer = Scorer({name!r})
        scorer.wait(300)
        scorer.close()
        Dispatcher.compile = None
        queries = {QUERIES!r}
        for x in [*queries, *[{{"amount": 1.5, "refunds": 0}}] * 2, {{"a": {{"b": 1}}}}]:
            assert scorer.predict_proba_one(x) and scorer.explain_one(x) and scorer.predict_many([x])
        assert scorer.predict_many(queries)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)
