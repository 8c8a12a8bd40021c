"""Predicting and learning."""

import asyncio
from collections.abc import Hashable
from contextlib import nullcontext
from typing import Any

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from bayou.report import reasons
from bayou.scorer import Scorer
from bayou.served import Served, prediction
from bayou.web.guard import Refusal
from bayou.web.intake import Intake
from bayou.web.messages import BODY_BYTES, PROBABILITIES, Body, Item, Lesson, Question, refusal
from bayou_core.errors import BadEvent, brief

VERSION_HEADER = "bayou-model-version"
_INLINE_BYTES = 1 << 15
"""A longer body is worked on in a thread, so that it holds up no other request."""
_INLINE_PROBABILITIES = 20_000
_HEAVY_BYTES = 1 << 20
"""Longer bodies take turns, since they are many times this size once they are decoded."""
_BATCH = 64
"""From this many events on, columns are quicker than one event at a time."""

Answer = dict[str, Any]


class Api:
    def __init__(self, scorer: Scorer, intake: Intake) -> None:
        self._scorer, self._intake = scorer, intake
        self._questions, self._lessons = Body(Question), Body(Lesson)
        self._heavy_questions, self._heavy_lessons = asyncio.Semaphore(2), asyncio.Semaphore(2)

    async def predict(self, request: Request) -> Response:
        explain = _explain(request) if request.scope["query_string"] else False
        body = await _body(request)
        if len(body) <= _HEAVY_BYTES:
            return await self._predict(body, explain)
        async with self._heavy_questions:
            return await self._predict(body, explain)

    async def learn(self, request: Request) -> Response:
        body = await _body(request)
        async with self._heavy_lessons if len(body) > _HEAVY_BYTES else nullcontext():
            rows = _rows(await _read(self._lessons, body))
            await self._intake.store(rows, len(body))
        return json({"accepted": len(rows)})

    async def _predict(self, body: bytes, explain: bool) -> Response:
        asked, served = await _read(self._questions, body), self._scorer.served
        rows = _rows(asked)
        cells = len(rows) * len(served.model.classes) if served and len(rows) > 1 else 0
        if cells > PROBABILITIES:
            cause = f"asks for {cells:,} probabilities (events × classes); the limit is {PROBABILITIES:,}"
            raise Refusal(413, cause, "body")
        if len(body) > _INLINE_BYTES or cells > _INLINE_PROBABILITIES or (explain and cells):
            response = await run_in_threadpool(_respond, served, asked, explain)
        else:
            response = _respond(served, asked, explain)
        if (kept := [each for each in rows if each[1].id is not None]) and self._intake.settings.labels_topic:
            await self._intake.store(kept, len(body))
        if served:
            response.raw_headers.append((VERSION_HEADER.encode(), served.status.version.encode()))
        return response


def json(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(_encode(content), status, headers, "application/json")


async def _body(request: Request) -> bytes:
    chunks, size = [], 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > BODY_BYTES:
            raise too_large()
        chunks.append(chunk)
    return b"".join(chunks)


def too_large() -> Refusal:
    return Refusal(413, f"is over the limit of {BODY_BYTES >> 20} MiB: send it in parts", "body")


async def _read(reader: Body[Any], body: bytes) -> Any:
    return reader.read(body) if len(body) <= _INLINE_BYTES else await run_in_threadpool(reader.read, body)


def _explain(request: Request) -> bool:
    value = request.query_params.get("explain", "false")
    if value.lower() not in ("true", "1", "false", "0"):
        raise Refusal(422, f"must be true or false, not {brief(value)}", "explain")
    return value.lower() in ("true", "1")


def _rows(found: Item | list[Item]) -> list[tuple[int | None, Item]]:
    return list(enumerate(found)) if isinstance(found, list) else [(None, found)]


def _respond(served: Served | None, asked: Question | list[Question], explain: bool) -> Response:
    return json(
        _answers(served, asked, explain) if isinstance(asked, list) else _answer(served, asked, explain)
    )


def _answer(served: Served | None, question: Question, explain: bool, row: int | None = None) -> Answer:
    try:
        answer = _shape(served.predict_proba_one(question.features) if served else {}, question)
        if explain:
            answer["reasons"] = None
            if served and answer["label"] is not None:
                answer["reasons"] = reasons(served.explain_one(question.features, answer["label"]))
    except BadEvent as fault:
        raise refusal(fault, row) from None
    return answer


def _answers(served: Served | None, questions: list[Question], explain: bool) -> list[Answer]:
    if explain or served is None or len(questions) < _BATCH:
        return [_answer(served, question, explain, row) for row, question in enumerate(questions)]
    try:
        scores = served.predict_proba_many([question.features for question in questions])
    except BadEvent as fault:
        raise refusal(fault, fault.row) from None
    return list(map(_shape, scores, questions))


def _shape(probabilities: dict[Hashable, float], question: Question) -> Answer:
    answer = prediction(probabilities)
    return answer if question.id is None else answer | {"id": question.id}


_encode = msgspec.json.Encoder().encode
