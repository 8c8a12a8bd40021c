"""Prometheus metrics for the learner, `score` and `serve`, read off their state at each scrape."""

import heapq
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from bayou.served import spell

if TYPE_CHECKING:
    from bayou.quality import Metrics
    from bayou.status import Status

CLASSES = 50
"""Only the commonest classes get series of their own."""

_HELP = {
    "model_loaded": "1 once a whole model has been read.",
    "model_age_seconds": "Time since the newest snapshot. It grows on a quiet stream too.",
    "model_generation": "Rises with each reset.",
    "model_records": "Records in the model, by outcome. A corrected label or a reset can lower one.",
    "class_weight": "The weight learned in each class.",
    "pending_events": "Events that are waiting for their label.",
    "log_reachable": "0 while the log is out of reach.",
    "lag_records": "Offsets still to read.",
    "records_per_second": "Records read, lately.",
    "score_records": "Records that this process has scored, by outcome.",
    "quality_events": "Events that were predicted before they were learned.",
    "accuracy": "The share of events predicted right.",
    "baseline_accuracy": "The accuracy of always predicting the majority class.",
    "log_loss": "The mean of -ln P(true class).",
    "baseline_log_loss": "The log loss of always predicting the class shares.",
    "calibration_error": "The mean gap between confidence and accuracy.",
    "class_precision": "Of the events predicted as this class, the share that were.",
    "class_recall": "Of the events of this class, the share predicted so.",
    "class_share": "The share of events in this class, which is the precision of a blind guess.",
    "confusion_events": "Events by true and predicted class.",
    "calibration_events": "Predictions whose confidence lay in the tenth that ends at `bin`.",
    "calibration_confidence": "Their mean confidence.",
    "calibration_accuracy": "Their accuracy.",
}
_OUTCOMES = ("learned", "seeded", "rejected", "unlabelled", "tombstones", "skipped", "expired", "unmatched")

Sample = tuple[str, float | None, dict[str, str]]


class Vitals(NamedTuple):
    """How a process stands. None is unknown, and is not exported."""

    status: "Status | None"
    reachable: bool
    lag: int | None
    rate: float
    scored: Mapping[str, int] = {}


class Rate:
    """How fast a total has grown over the last few seconds."""

    def __init__(self, seconds: float = 2.0) -> None:
        self._seconds = seconds
        self._totals: deque[tuple[float, int]] = deque()
        self.value = 0.0

    def note(self, total: int) -> None:
        now, totals = time.monotonic(), self._totals
        while len(totals) > 1 and totals[1][0] <= now - self._seconds:
            totals.popleft()
        if totals and now > totals[0][0]:
            self.value = max(0.0, (total - totals[0][1]) / (now - totals[0][0]))
        totals.append((now, total))


def registry(model: str, read: Callable[[], Vitals]) -> CollectorRegistry:
    metrics = CollectorRegistry()
    metrics.register(_Collector(model, read))
    ProcessCollector(registry=metrics)
    return metrics


class _Collector(Collector):
    def __init__(self, model: str, read: Callable[[], Vitals]) -> None:
        self._model, self._read = model, read

    def collect(self) -> Iterable[Metric]:
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for name, value, labels in _samples(self._read()):
            if value is not None:
                family = CounterMetricFamily if name == "score_records" else GaugeMetricFamily
                if name not in families:
                    families[name] = family(f"bayou_{name}", _HELP[name], labels=["model", *labels])
                families[name].add_metric([self._model, *labels.values()], value)
        return families.values()


def _samples(vitals: Vitals) -> Iterator[Sample]:
    yield "model_loaded", vitals.status is not None, {}
    yield "log_reachable", vitals.reachable, {}
    yield "lag_records", vitals.lag, {}
    yield "records_per_second", vitals.rate, {}
    for outcome, count in vitals.scored.items():
        yield "score_records", count, {"outcome": outcome}
    if status := vitals.status:
        yield from _of_model(status)


def _of_model(status: "Status") -> Iterator[Sample]:
    yield "model_age_seconds", status.age, {}
    yield "pending_events", status.pending, {}
    yield "model_generation", status.generation, {}
    for outcome in _OUTCOMES:
        yield "model_records", status.counts[outcome], {"outcome": outcome}
    for label, weight in heapq.nlargest(CLASSES, status.classes.items(), key=lambda item: item[1]):
        yield "class_weight", weight, {"class": spell(label)}
    for window, measured in (("overall", status.quality.overall), ("recent", status.quality.recent)):
        for name, value, labels in _of_quality(measured) if measured else ():
            yield name, value, {"window": window, **labels}


def _of_quality(measured: "Metrics") -> Iterator[Sample]:
    yield "quality_events", measured.events, {}
    for name in ("accuracy", "baseline_accuracy", "log_loss", "baseline_log_loss", "calibration_error"):
        yield name, getattr(measured, name), {}
    for label, each in heapq.nlargest(CLASSES, measured.classes.items(), key=lambda item: item[1].support):
        for name in ("precision", "recall", "share"):
            yield f"class_{name}", getattr(each, name), {"class": spell(label)}
    for true, row in (measured.confusion or {}).items():
        for guess, count in row.items():
            yield "confusion_events", count, {"class": spell(true), "predicted": spell(guess)}
    for tenth in measured.calibration:
        for name in ("events", "confidence", "accuracy"):
            yield f"calibration_{name}", getattr(tenth, name), {"bin": f"{tenth.high:.1f}"}
