"""The API's OpenAPI document. The requests' schemas come from the types that read them."""

from importlib.metadata import version
from typing import Any

import msgspec

from bayou.web.api import VERSION_HEADER
from bayou.web.intake import EVENT_BYTES
from bayou.web.messages import BODY_BYTES, ROWS, Lesson, Question

Schema = dict[str, Any]

_NUMBER, _SHARE, _TEXT = {"type": "number"}, {"type": ["number", "null"]}, {"type": "string"}
_COUNT = {"type": "integer", "minimum": 0}
_LABEL = {"type": ["string", "number", "boolean", "null"]}
_REFUSALS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The request comes from another site's page, or under a name that is not local.",
    404: "There is no model yet.",
    409: "The model does not join labels by id.",
    413: f"Over {BODY_BYTES >> 20} MiB, {ROWS:,} events, or {EVENT_BYTES:,} bytes an event stored.",
    422: "A field is wrong. Nothing of the request was stored.",
    503: "The log is out of reach, or for /readyz no model is loaded.",
}
_EVENT = {"amount": 950.0, "country": "NO", "new_device": True}


def document(secured: bool) -> Schema:
    _, requests = msgspec.json.schema_components([Question, Lesson], ref_template=_named("{name}")["$ref"])
    explain = {"name": "explain", "in": "query", "description": "Add reasons.", "schema": {"type": "boolean"}}
    predict = _operation("Predict an event, or a list", _one_or_list("Prediction"), 400, 413, 422, 503)
    predict |= {"parameters": [explain], "requestBody": _body("Question", {"features": _EVENT})}
    predict["responses"]["200"]["headers"] = {VERSION_HEADER: {"schema": _TEXT}}
    learn = _operation("Store labels durably", _object(accepted=_COUNT), 400, 409, 413, 422, 503)
    learn["requestBody"] = _body("Lesson", {"features": _EVENT, "label": "fraud"})
    scrape = _operation("Prometheus metrics", _TEXT)
    scrape["responses"]["200"]["content"] = {"text/plain": {"schema": _TEXT}}
    public: Schema = {"security": []}
    paths = {
        "/predict": {"post": predict},
        "/learn": {"post": learn},
        "/model": {"get": _operation("What the model has learned", _named("Model"), 404)},
        "/healthz": {"get": _operation("Whether the server runs", _object(status=_TEXT)) | public},
        "/readyz": {"get": _operation("Whether a model is loaded", _object(status=_TEXT), 503) | public},
        "/metrics": {"get": scrape},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Bayou", "version": version("bayou")},
        "paths": {
            path: {method: operation | {"operationId": path[1:]} for method, operation in methods.items()}
            for path, methods in paths.items()
        },
        "components": {
            "schemas": requests | _answers(),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if secured else [],
    }


def _answers() -> Schema:
    reasons = _object(against=_LABEL, log_odds=_SHARE, prior=_SHARE, features=_mapping(_SHARE))
    prediction = _object(label=_LABEL, probabilities=_mapping(_NUMBER))
    prediction["properties"] |= {
        "id": {"type": ["string", "integer"]},
        "reasons": reasons | {"type": ["object", "null"]},
    }
    model = _object(
        model=_TEXT,
        version=_TEXT,
        age=_NUMBER,
        events=_COUNT,
        rejected=_COUNT,
        unlabelled=_COUNT,
        classes=_mapping(_NUMBER),
        quality={"type": "object"},
        features={"type": "array", "items": {"type": "object"}},
    )
    return {
        "Prediction": prediction | {"description": "Until the model has learned, the label is null."},
        "Model": model | {"description": "As `bayou inspect --json` prints it."},
        "Refusal": _object(
            error=_TEXT, field={"type": ["string", "null"]}, row={"type": ["integer", "null"]}
        ),
    }


def _operation(summary: str, answer: Schema, *refusals: int) -> Schema:
    responses = {"200": {"description": "Done.", "content": _json(answer)}}
    for status in sorted((401, 403, *refusals)):
        responses[str(status)] = {"description": _REFUSALS[status], "content": _json(_named("Refusal"))}
    return {"summary": summary, "responses": responses}


def _body(name: str, example: Schema) -> Schema:
    return {
        "required": True,
        "content": {"application/json": {"schema": _one_or_list(name), "example": example}},
    }


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _one_or_list(name: str) -> Schema:
    return {"oneOf": [_named(name), {"type": "array", "items": _named(name), "maxItems": ROWS}]}


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _mapping(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}
