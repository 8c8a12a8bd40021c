"""Predicting and learning."""

from collections.abc import Hashable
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
from bayou.web.messages import BODY_BYTES, PROBABILITIES, Body, Lesson, Question, refusal
from bayou_core.errors import BadEvent, brief

VERSION_HEADER = "bayou-model-version"
_INLINE_BYTES = 1 << 15
"""A longer body is worked on in a thread, so that it holds up no other request."""
_INLINE_PROBABILITIES = 20_000
_BATCH = 64
"""From this many events on, columns are quicker than one event at a time."""

Answer = dict[str, Any]


class Api:
    def __init__(self, scorer: Scorer, intake: Intake) -> None:
        self._scorer, self._intake = scorer, intake
        self._questions, self._lessons = Body(Question), Body(Lesson)

    async def predict(self, request: Request) -> Response:
        explain = _explain(request) if request.scope["query_string"] else False
        body, served = await _body(request), self._scorer.served
        asked = await _read(self._questions, body)
        if isinstance(asked, list):
            rows: list[tuple[int | None, Question]] = list(enumerate(asked))
            cells = len(asked) * len(served.model.classes) if served else 0
            if cells > PROBABILITIES:
                cause = f"asks for {cells:,} probabilities (events × classes); the limit is {PROBABILITIES:,}"
                raise Refusal(413, cause, "body")
            if explain or len(body) > _INLINE_BYTES or cells > _INLINE_PROBABILITIES:
                response = await run_in_threadpool(lambda: json(_answers(served, asked, explain)))
            else:
                response = json(_answers(served, asked, explain))
        elif len(body) > _INLINE_BYTES:
            rows, response = [(None, asked)], json(await run_in_threadpool(_answer, served, asked, explain))
        else:
            rows, response = [(None, asked)], json(_answer(served, asked, explain))
        if (kept := [each for each in rows if each[1].id is not None]) and self._intake.settings.labels_topic:
            await self._intake.store(kept, len(body))
        if served:
            response.raw_headers.append((VERSION_HEADER.encode(), served.status.version.encode()))
        return response

    async def learn(self, request: Request) -> Response:
        body = await _body(request)
        taught = await _read(self._lessons, body)
        rows: list[tuple[int | None, Lesson]] = (
            list(enumerate(taught)) if isinstance(taught, list) else [(None, taught)]
        )
        await self._intake.store(rows, len(body))
        return json({"accepted": len(rows)})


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
