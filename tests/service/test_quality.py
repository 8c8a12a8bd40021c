import itertools

import msgspec
import numpy as np
import pytest
from scipy.stats import entropy
from sklearn import metrics

from bayou.quality import CONFUSION_CLASSES, RECENT_EVENTS, RECENT_SECONDS, Quality
from bayou_core.columns import Coded

CLASSES = ["a", "b", "c"]


def predictions(size, classes=CLASSES, seed=0):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.linspace(0.3, 1, len(classes)), size)
    return probabilities, [classes[rng.choice(len(classes), p=row)] for row in probabilities]


def quality_of(probabilities, labels, classes=CLASSES, now=0.0):
    quality = Quality()
    quality.update(np.asarray(probabilities, float), classes, Coded.of(labels), now)
    return quality


def test_agrees_with_scikit_learn():
    probabilities, labels = predictions(3000)
    guesses = np.array(CLASSES)[probabilities.argmax(1)]
    overall = quality_of(probabilities, labels).overall

    assert overall.events == 3000
    assert overall.accuracy == pytest.approx(metrics.accuracy_score(labels, guesses))
    assert overall.log_loss == pytest.approx(metrics.log_loss(labels, probabilities))
    precision, recall, _, support = metrics.precision_recall_fscore_support(labels, guesses)
    assert [overall.classes[label].precision for label in CLASSES] == pytest.approx(precision)
    assert [overall.classes[label].recall for label in CLASSES] == pytest.approx(recall)
    assert overall.baseline_accuracy == pytest.approx(support.max() / 3000)
    assert overall.baseline_log_loss == pytest.approx(entropy(support))
    cells = [[overall.confusion[true][guess] for guess in CLASSES] for true in CLASSES]
    assert cells == metrics.confusion_matrix(labels, guesses).tolist()


def test_calibration_error_weighs_each_bin_by_its_events():
    probabilities = [[0.95, 0.05]] * 6 + [[0.35, 0.65]] * 2
    overall = quality_of(probabilities, list("aaabbbbb"), ["a", "b"]).overall
    assert overall.calibration == [
        pytest.approx((0.6, 0.7, 2, 0.65, 1.0)),
        pytest.approx((0.9, 1.0, 6, 0.95, 0.5)),
    ]
    assert overall.calibration_error == pytest.approx((2 * 0.35 + 6 * 0.45) / 8)


def test_unknown_and_missing_labels_are_not_scored_and_the_loss_is_clipped():
    overall = quality_of([[1, 0]] * 3, ["b", "new", None], ["a", "b"]).overall
    assert (overall.events, overall.log_loss) == (1, pytest.approx(-np.log(1e-15)))
    assert quality_of(np.empty((1, 0)), ["a"], []).overall is None


def test_recent_weighs_events_by_age_whatever_the_batches():
    probabilities, labels = predictions(5000)
    quality = Quality()
    for start, stop in itertools.pairwise([0, 1, 700, 701, 4000, 5000]):
        quality.update(probabilities[start:stop], CLASSES, Coded.of(labels[start:stop]))
    weights = 0.5 ** (np.arange(5000)[::-1] / RECENT_EVENTS)
    assert quality.recent.log_loss == pytest.approx(
        metrics.log_loss(labels, probabilities, sample_weight=weights)
    )


def test_parts_with_classes_in_another_order_merge_to_the_whole_after_storage():
    probabilities, labels = predictions(900)
    parts = [
        quality_of(probabilities[:400], labels[:400]),
        Quality(),
        quality_of(probabilities[400:, ::-1], labels[400:], CLASSES[::-1]),
    ]
    stored = [Quality.from_plain(msgspec.json.decode(msgspec.json.encode(part.plain()))) for part in parts]
    merged, whole = Quality.merged(stored).overall, quality_of(probabilities, labels).overall
    assert (merged.classes, merged.confusion) == (whole.classes, whole.confusion)
    assert merged.log_loss == pytest.approx(whole.log_loss)
    assert merged.calibration_error == pytest.approx(whole.calibration_error)


def test_an_idle_partition_fades_from_recent_but_not_from_overall():
    wrong = quality_of([[1, 0, 0]], ["b"], now=100.0)
    right = quality_of([[1, 0, 0]], ["a"], now=100.0 + 2 * RECENT_SECONDS)
    for parts in ([wrong, right], [right, wrong]):
        merged = Quality.merged(parts)
        assert (merged.overall.accuracy, merged.recent.accuracy) == (0.5, pytest.approx(0.8))


def test_many_classes_cost_linear_space():
    classes = list(range(CONFUSION_CLASSES * 30))
    many = quality_of(*predictions(200, classes), classes)
    merged = Quality.merged([quality_of(*predictions(50)), many, quality_of(*predictions(50))])
    assert merged.overall.confusion is None
    assert sum(each.support for each in merged.overall.classes.values()) == 300
    assert len(msgspec.msgpack.encode(merged.plain())) < 70 * len(classes)
