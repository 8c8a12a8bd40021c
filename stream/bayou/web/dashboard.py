"""What the page asks for, and /model. Whatever the model's size, the page's answers stay small."""

import heapq
import time
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from bayou import report
from bayou.quality import Metrics
from bayou.rejects import Reject
from bayou.report import Report
from bayou.served import spell
from bayou.status import Status
from bayou.web import posteriors
from bayou.web.api import json
from bayou.web.guard import Refusal
from bayou.web.watch import Cached, Watch

CLASSES = 12
PAGE = 6
FORM_FIELDS = 24
_EXCERPT = 200


class Dashboard:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._described = Cached(lambda status: report.describe(status.model, status.settings))
        self._gallery = Cached(_Gallery)
        self._summary = Cached(_summary)

    async def model(self, request: Request) -> Response:
        return await run_in_threadpool(self._model, self._status())

    async def live(self, request: Request) -> Response:
        return await run_in_threadpool(self._live)

    async def features(self, request: Request) -> Response:
        page = request.query_params.get("page", "0")
        if not (page.isascii() and page.isdigit() and len(page) < 10):
            raise Refusal(422, "must be a whole number from 0", "page")
        search = request.query_params.get("search", "").strip().casefold()
        return await run_in_threadpool(self._features, self._status(), search, int(page))

    async def form(self, request: Request) -> Response:
        return await run_in_threadpool(self._form, self._status())

    def _status(self) -> Status:
        if status := self._watch.scorer.status:
            return status
        cause = f"there is no whole model {self._watch.model!r} yet: run `bayou learn`, or add --learn"
        raise Refusal(404, cause)

    def _model(self, status: Status) -> Response:
        standing = report.standing(self._watch.model, status, self._watch.vitals().lag)
        classes = sorted(status.classes.items(), key=lambda item: -item[1])
        weights = {spell(label): weight for label, weight in classes}
        return json(standing | self._described.of(status) | {"classes": weights})

    def _live(self) -> Response:
        watch = self._watch
        watch.attend()
        status, _, lag, rate, _ = watch.vitals()
        problem = watch.outage or watch.scorer.problem
        return json(
            {
                "model": watch.model,
                "topic": watch.topic,
                "log": watch.log,
                "time": time.time(),
                "problem": problem and str(problem),
                "lag": lag,
                "rate": rate,
                "traffic": watch.traffic,
                "history": watch.history.points,
                "rejects": list(map(_reject, watch.rejects)),
                "status": status and self._summary.of(status) | {"age": status.age},
            }
        )

    def _features(self, status: Status, search: str, page: int) -> Response:
        gallery = self._gallery.of(status)
        found = [place for place, each in enumerate(gallery.ranked) if search in str(each.name).casefold()]
        pages = max(1, -(-len(found) // PAGE))
        page = min(page, pages - 1)
        features = list(map(gallery.drawing, found[page * PAGE :][:PAGE]))
        return json({"version": gallery.status.version, "features": features, "page": page, "pages": pages})

    def _form(self, status: Status) -> Response:
        gallery, fields = self._gallery.of(status), dict[str, Report]()
        status, features = gallery.status, len(gallery.ranked)
        prefix = f"{status.settings.features}." if status.settings.features else ""
        for drawing in map(gallery.drawing, range(min(FORM_FIELDS, features))):
            field = {key: drawing[key] for key in ("name", "kind", "typical")}
            fields.setdefault(drawing["name"], field | {"path": prefix + drawing["name"]})
        return json({"version": status.version, "fields": list(fields.values()), "features": features})


class _Gallery:
    """One version's features, the most telling first. Each is drawn when it is first asked for."""

    def __init__(self, status: Status) -> None:
        self.status, self.ranked = status, report.rank(status.model)
        self._drawn: dict[int, Report] = {}

    def drawing(self, place: int) -> Report:
        if place not in self._drawn:
            self._drawn[place] = posteriors.drawing(self.status.model, self.ranked[place], len(self.ranked))
        return self._drawn[place]


def _summary(status: Status) -> Report:
    classes = status.classes
    return {
        "type": type(status.model).__name__,
        "version": status.version,
        "events": status.events,
        "rejected": status.rejected,
        "unlabelled": status.unlabelled,
        "pending": status.pending,
        "class_count": len(classes),
        "classes": [spell(label) for label in heapq.nlargest(CLASSES, classes, key=classes.__getitem__)],
        "overall": _quality(status.quality.overall),
        "recent": _quality(status.quality.recent),
    }


def _quality(measured: Metrics | None) -> Report | None:
    if measured is None:
        return None
    each, confusion = measured.classes, measured.confusion
    shown: list[Any] = sorted(heapq.nlargest(CLASSES, each, key=lambda label: each[label].support), key=spell)
    return vars(measured) | {
        "calibration": [tenth._asdict() for tenth in measured.calibration],
        "class_count": len(each),
        "classes": [{"label": spell(label), **each[label]._asdict()} for label in shown],
        "confusion": confusion and [[confusion[true][guess] for guess in shown] for true in shown],
    }


def _reject(reject: Reject) -> Report:
    return {
        "time": reject.time,
        "where": f"{reject.topic}/{reject.partition}/{reject.offset}",
        "field": reject.field and reject.field[:_EXCERPT],
        "cause": reject.cause[:_EXCERPT],
        "value": reject.value[:_EXCERPT].decode(errors="replace") + "…" * (reject.size > _EXCERPT),
    }
