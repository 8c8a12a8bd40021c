from datetime import UTC, datetime, timedelta
from random import Random

import pandas as pd
import pytest

from bayou import BadEvent, BadSetting, BayesianNB
from tests.model.helpers import MIXED_KINDS, assert_same_predictions, learned, mixed, two_gaussians

HOUR = timedelta(hours=1)
START = 1.8e9


@pytest.mark.parametrize("half_life", [3, 50])
def test_a_half_life_in_events_is_a_weight_on_each(half_life):
    events = mixed()
    weighted = [(x, y, 0.5 ** ((len(events) - 1 - i) / half_life)) for i, (x, y) in enumerate(events)]
    model = learned(events, kinds=MIXED_KINDS, half_life=half_life)
    assert_same_predictions(model, learned(weighted, kinds=MIXED_KINDS), events)


def test_a_duration_ignores_order_and_merges_and_fades_an_idle_part():
    random = Random(0)
    timed = [(x, y, 1.0, START + i * 500) for i, (x, y) in enumerate(mixed())]
    reference = learned(
        [(x, y, 0.5 ** ((timed[-1][3] - t) / 3600)) for x, y, _, t in timed], kinds=MIXED_KINDS
    )
    idle, busy = (
        learned(random.sample(part, len(part)), kinds=MIXED_KINDS, half_life=HOUR)
        for part in (timed[:280], timed[280:])
    )
    for merged in (idle.merge(busy), busy.merge(idle)):
        assert_same_predictions(merged, reference, timed)


def test_times_may_be_datetimes_of_any_library():
    times = [datetime(2027, 1, 1, hour, tzinfo=UTC) for hour in range(3)]
    naive = pd.Series(times).dt.tz_localize(None)
    for column in (times, pd.Series(times), naive, naive.to_numpy(), [time.timestamp() for time in times]):
        model = BayesianNB(half_life=HOUR)
        model.learn_many([{"x": 1.0}] * 3, ["a"] * 3, t=column)
        model.learn_one({"x": 1.0}, "a", t=datetime(2027, 1, 1, 3))
        assert model.class_counts == pytest.approx({"a": 1.875})


def test_a_model_that_forgets_follows_a_flip():
    events = two_gaussians()
    model = learned(events + [(x, "ba"["ab".index(y)]) for x, y in events[:300]], half_life=30)
    assert model.predict_proba_one({"x": 3})["a"] > 0.95


def test_a_gap_of_any_length_leaves_a_sound_model():
    model = learned([({"x": 1e100, "s": "old"}, "a", 1, 0.0)], half_life=timedelta(seconds=1), class_prior=0)
    learned([({"x": 1.0}, "b", 1, START), ({"x": 3.0}, "b", 1, START), ({"x": 5.0}, "c", 1, 5.0)], model)
    assert model.predict_proba_one({"x": 2.0, "s": "old"}) == {"a": 0, "b": 1, "c": 0}
    assert model.statistics("x").mean == 2


@pytest.mark.parametrize(
    ("t", "cause"), [(None, "needs each event's time"), (START * 1000, "seconds since 1970")]
)
def test_a_duration_needs_sound_times(t, cause):
    model = BayesianNB(half_life=HOUR)
    with pytest.raises(BadEvent, match=cause):
        model.learn_one({"x": 1.0}, "a", t=t)
    with pytest.raises(BadEvent, match=cause):
        model.learn_many([{"x": 1.0}], ["a"], t=t and [t])
    assert not model.classes


def test_what_decay_makes_meaningless_is_refused():
    with pytest.raises(BadSetting, match="cannot merge"):
        BayesianNB(half_life=10).merge(BayesianNB(half_life=10))
    for half_life in (10, HOUR):
        with pytest.raises(BadSetting, match="cannot unlearn"):
            BayesianNB(half_life=half_life).unlearn_one({"x": 1.0}, "a")
