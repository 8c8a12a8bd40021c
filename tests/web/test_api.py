"""What /predict, /learn and /model answer, held against a model in this process."""

import json
import math
import socket
from contextlib import closing

import pytest

from bayou.log import open_log
from bayou.web.intake import EVENT_BYTES
from bayou.web.messages import BODY_BYTES, ROWS
from bayou.web.protocol import HEAD_BYTES
from tests.service.kit import features, oracle, stream
from tests.web.servers import lessons, scrape

MODEL = oracle(stream(600))
QUERIES = [features(event) for event in stream(3000, seed=5)]
GOOD = {"features": {"amount": 1.5}, "label": "fine"}


def stored(home):
    with closing(open_log(home=home)) as log:
        return [log.bounds(topic) for topic in ("shop", "shop.labels")]


def test_one_event(trained):
    response = trained.post("/predict", json={"features": QUERIES[0]})
    assert response.json() == {
        "label": MODEL.predict_one(QUERIES[0]),
        "probabilities": pytest.approx(MODEL.predict_proba_one(QUERIES[0]), abs=1e-9),
    }
    assert response.headers["bayou-model-version"] == trained.get("/model").json()["version"]


@pytest.mark.parametrize("size", [0, 1, 63, 64, 3000])
def test_a_list(trained, size):
    answers = trained.post("/predict", json=[{"features": x} for x in QUERIES[:size]]).json()
    for answer, x in zip(answers, QUERIES[:size], strict=True):
        assert answer["probabilities"] == pytest.approx(MODEL.predict_proba_one(x), abs=1e-9)
        assert answer["label"] == MODEL.predict_one(x)


def test_values_are_read_as_the_learner_reads_them(trained):
    typed = {"amount": "11.5", "new": "TRUE", "city": " Oslo ", "refunds": None, "label": "odd"}
    answer = trained.post("/predict", json={"features": typed}).json()
    expected = MODEL.predict_proba_one({"amount": 11.5, "new": True, "city": "Oslo"})
    assert answer["probabilities"] == pytest.approx(expected, abs=1e-9)


def test_reasons_add_up_to_the_log_odds(trained):
    (answer,) = trained.post("/predict?explain=true", json=[{"features": QUERIES[1]}]).json()
    reasons, probabilities = answer["reasons"], answer["probabilities"]
    log_odds = math.log(probabilities[answer["label"]] / probabilities[reasons["against"]])
    assert set(reasons["features"]) == set(QUERIES[1])
    assert reasons["prior"] + sum(reasons["features"].values()) == pytest.approx(log_odds)


def test_the_model(trained):
    model = trained.get("/model").json()
    assert (model["events"], model["classes"]) == (600, MODEL.class_counts)
    assert {feature["name"] for feature in model["features"]} == set(QUERIES[0])


@pytest.mark.parametrize(
    ("path", "body", "status", "field", "row"),
    [
        ("/predict", b"", 400, "body", None),
        ("/predict", b'{"features": ', 400, "body", None),
        ("/predict", b'{"features": {"a": "\xff"}}', 400, "body", None),
        ("/predict", b'{"features": {"a": NaN}}', 400, "body", None),
        ("/predict", b'{"features": ' + b'{"a":' * 100_000, 422, "body", None),
        ("/predict", b'{"features": {"amount": 1e999}}', 422, "features.amount", None),
        ("/predict", 7, 422, "body", None),
        ("/predict", {}, 422, "features", None),
        ("/predict", {"amount": 3}, 422, "amount", None),
        ("/predict", GOOD, 422, "label", None),
        ("/predict", {"features": [1]}, 422, "features", None),
        ("/predict", {"features": {"age": 200}}, 422, "features.age", None),
        ("/predict", {"features": {"amount": 10**400}}, 422, "features.amount", None),
        ("/predict", [{"features": {}}, {"features": {"age": "old"}}], 422, "features.age", 1),
        ("/predict", [{"features": {}}] * 99 + [{"features": {"age": -1}}], 422, "features.age", 99),
        ("/predict", [{"features": {}, "id": 1}, {"features": {}, "id": " "}], 422, "id", 1),
        ("/predict", {"features": {"label": "fine"}, "id": 1}, 422, "features.label", None),
        ("/predict?explain=perhaps", {"features": {}}, 422, "explain", None),
        ("/learn", {"features": {}}, 422, "label", None),
        ("/learn", {"label": "fine"}, 422, "features", None),
        ("/learn", [GOOD, GOOD | {"label": None}], 422, "label", 1),
        ("/learn", [GOOD, GOOD | {"label": ""}], 422, "label", 1),
        ("/learn", [GOOD, GOOD | {"label": ["a"]}], 422, "label", 1),
        ("/learn", [GOOD, GOOD | {"label": "x" * 501}], 422, "label", 1),
        ("/learn", [GOOD, GOOD | {"id": 1.5}], 422, "id", 1),
        ("/learn", [GOOD, GOOD | {"weight": 2}], 422, "weight", 1),
        (
            "/learn",
            [{"id": 1, "label": "a"}, GOOD | {"features": {"a": {"b": 1e101}}}],
            422,
            "features.a.b",
            1,
        ),
        ("/learn", b'{"features": {"amount": -1e999}, "label": 1}', 422, "features.amount", None),
        ("/learn", [GOOD] * 20_000 + [GOOD | {"features": {"age": 121}}], 422, "features.age", 20_000),
        ("/learn", [GOOD, GOOD | {"features": {"a": "b" * EVENT_BYTES}}], 413, "features", 1),
        ("/learn", [GOOD] * (ROWS + 1), 413, "body", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_names_its_field_and_stores_nothing(trained, home, path, body, status, field, row):
    before = stored(home)
    response = trained.post(path, content=body if isinstance(body, bytes) else json.dumps(body))
    refusal = response.json()
    assert (response.status_code, refusal["field"], refusal["row"]) == (status, field, row)
    assert field in refusal["error"]
    assert trained.post("/learn", json=[]).json() == {"accepted": 0}  # a flush
    assert stored(home) == before


@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_has_a_limit(trained, chunked):
    def post(size):
        body = b'{"features": {}}'.ljust(size)
        return trained.post("/predict", content=iter([body]) if chunked else body)

    assert post(BODY_BYTES).status_code == 200
    assert (refused := post(BODY_BYTES + 1)).status_code == 413
    assert "16 MiB" in refused.json()["error"]


def test_other_paths_and_methods(trained):
    assert trained.get("/nowhere").status_code == 404
    assert trained.get("/static/app.py").status_code == 404
    assert (wrong := trained.get("/learn")).status_code == 405
    assert wrong.headers["allow"] == "POST"
    assert trained.head("/healthz").status_code == trained.get("/readyz").status_code == 200


def test_metrics_agree_with_the_model(trained):
    trained.post("/learn", json=lessons([]))
    metrics, overall = scrape(trained), trained.get("/model").json()["quality"]["overall"]
    assert metrics["bayou_model_records", "learned"] == 600
    assert metrics["bayou_class_weight", "odd"] == MODEL.class_counts["odd"]
    for name in ("accuracy", "baseline_accuracy", "log_loss", "baseline_log_loss", "calibration_error"):
        assert metrics[f"bayou_{name}", "overall"] == overall[name]
    assert metrics["bayou_class_recall", "odd", "overall"] == overall["classes"]["odd"]["recall"]
    assert metrics["bayou_confusion_events", "odd", "fine", "overall"] == overall["confusion"]["odd"]["fine"]
    assert metrics["bayou_http_request_seconds_count", "/learn", "200"] >= 3
    assert {("bayou_lag_records",), ("bayou_records_per_second",), ("bayou_model_age_seconds",)} <= set(
        metrics
    )


def test_an_offer_of_http_2_as_javas_client_makes_is_declined(trained):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    for size in (1, 3000):
        answers = trained.post(
            "/predict", json=[{"features": x} for x in QUERIES[:size]], headers=offer
        ).json()
        assert [answer["label"] for answer in answers] == list(map(MODEL.predict_one, QUERIES[:size]))


def test_headers_have_a_limit(trained):
    assert trained.get("/healthz", headers={"Cookie": "a" * 60_000}).status_code == 200
    with socket.create_connection(("127.0.0.1", trained.base_url.port), timeout=60) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nCookie: ".ljust(HEAD_BYTES + 1, b"a"))
        assert b"over the limit of 64 KiB" in connection.recv(1000)
