"""`--adaptive` from events in a log to a scorer, on both back ends."""

from contextlib import closing

import numpy as np

from bayou import AdaptiveNB, Scorer
from bayou.learner import Learner
from bayou.log import open_log
from bayou.settings import Settings
from tests.adaptive.helpers import learned
from tests.service.kit import features, send, stream


def pairs(events):
    return [(features(event), event["label"]) for event in events]


def accuracy(model, events):
    return np.mean([model.predict_one(x) == y for x, y in pairs(events)])


def teach(brokers, name, events, partitions, **options):
    with closing(open_log(brokers)) as log:
        send(log, name, events, partitions)
    Learner(name, name, settings=Settings(adaptive=True), brokers=brokers, **options).run(
        until_caught_up=True
    )


def test_twelve_partitions_and_a_restart_are_within_a_point_of_one_learner(brokers, name):
    events, held_out = stream(9600), stream(4000, seed=1)
    teach(brokers, name, events[:4800], 12)
    teach(brokers, name, events[4800:], 12)
    single = learned(pairs(events), AdaptiveNB())
    with Scorer(name, brokers=brokers) as scorer:
        status = scorer.wait(timeout=120, events=len(events))
        assert type(status.model) is AdaptiveNB
        assert status.model.class_counts == single.class_counts
        assert accuracy(scorer, held_out) > accuracy(single, held_out) - 0.01
        assert scorer.explain_one(features(events[0])).label == scorer.predict_one(features(events[0]))


def test_scorers_follow_a_flip_though_the_starting_model_never_saw_it(brokers, name):
    events = [{"x": x + 4 * (row % 2), "label": row % 2} for row, x in enumerate(np.sin(np.arange(12_000)))]
    flipped = [event | {"label": 1 - event["label"]} for event in events]
    teach(brokers, name, events[:3000] + flipped[:3000], 3, seed=learned(pairs(events), AdaptiveNB()))
    with Scorer(name, brokers=brokers) as scorer:
        scorer.wait(timeout=120, events=6000)
        assert accuracy(scorer, flipped[:200]) == 1
