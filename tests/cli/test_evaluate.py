import math
from pathlib import Path

import pytest
from river import datasets

from bayou import BayesianNB, evaluation
from bayou_core.adaptive import AdaptiveNB
from tests.cli.samples import payments, write_csv, write_jsonl


def one_by_one(model, events, delay=0):
    """The definition, as a plain loop."""
    right, losses, repeats, last = 0, [], 0, None
    for index, (x, y) in enumerate(events):
        probabilities = model.predict_proba_one(x)
        if y in probabilities:
            right += max(probabilities, key=probabilities.get) == y
            repeats += y == last
            losses.append(-math.log(max(probabilities[y], 1e-15)))
        if index >= delay:
            model.learn_one(*events[index - delay])
            last = events[index - delay][1]
    n = len(losses)
    expected = {"accuracy": right / n, "log_loss": sum(losses) / n, "last_label_accuracy": repeats / n}
    return pytest.approx(expected | {"scored": n, "events": len(events)}, abs=1e-9)


def figures(result):
    return {
        key: result.json[key] for key in ("accuracy", "log_loss", "last_label_accuracy", "scored", "events")
    }


@pytest.mark.parametrize(
    ("dataset", "accuracy", "log_loss"),
    [(datasets.ImageSegments, 0.801, 1.497), (datasets.Phishing, 0.884, 0.354)],
)
def test_the_published_figures_on_rivers_sets(bayou, dataset, accuracy, log_loss):
    events = list(dataset())
    result = bayou("evaluate", write_csv("set.csv", events), "--json").json
    assert result["events"] == len(events)
    assert (round(result["accuracy"], 3), round(result["log_loss"], 3)) == (accuracy, log_loss)


@pytest.mark.parametrize("delay", [0, 1, 48])
@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ([], BayesianNB),
        (["--half-life", 40], lambda: BayesianNB(half_life=40)),
        (["--inference", "map", "--class-prior", 5], lambda: BayesianNB(inference="map", class_prior=5)),
        (["--adaptive"], AdaptiveNB),
    ],
)
def test_it_equals_predicting_and_learning_one_by_one(bayou, monkeypatch, flags, model, delay):
    monkeypatch.setattr(evaluation, "CELLS", 200)  # many pieces
    events = [*payments(200), *((x, "late") for x, _ in payments(60, 1)), *payments(100, 2)]
    result = bayou("evaluate", write_csv("p.csv", events), "--json", "--delay", delay, *flags)
    assert figures(result) == one_by_one(model(), events, delay)


def test_a_quoted_number_counts_once(bayou):
    events = [({**x, "amount": round(x["amount"])}, y) for x, y in payments()]
    quoted = [({**x, "amount": str(x["amount"])}, y) for x, y in events]
    assert figures(bayou("evaluate", write_jsonl("q.jsonl", quoted), "--json")) == one_by_one(
        BayesianNB(), events
    )


def test_compare_shows_both_models_and_the_majority(bayou):
    events = payments()
    write_csv("p.csv", events)
    result = bayou("evaluate", "p.csv", "--compare", "--half-life", 99, "--json").json
    alone = bayou("evaluate", "p.csv", "--adaptive", "--json").json
    assert result["models"]["AdaptiveNB"]["log_loss"] == alone["log_loss"] != result["log_loss"]
    assert result["baseline_accuracy"] == (sum(y == "fine" for _, y in events) - 1) / (len(events) - 2)
    shown = bayou("evaluate", "p.csv", "--compare").out
    assert all(part in shown for part in ("BayesianNB", "AdaptiveNB", f"{alone['accuracy']:.1%}", "majority"))


def test_settings_come_from_toml_and_flags_override_them(bayou):
    events = payments()
    write_csv("p.csv", events, label="verdict")
    Path("b.toml").write_text('[model]\nclass_prior = 9\n[events]\nlabel = "verdict"\nignore = ["n*"]\n')
    result = bayou("evaluate", "p.csv", "--config", "b.toml", "--class-prior", 2, "--json")
    kept = [({key: x[key] for key in ("amount", "country")}, y) for x, y in events]
    assert figures(result) == one_by_one(BayesianNB(class_prior=2), kept)


@pytest.mark.parametrize("delay", [0, 2])
def test_each_bad_row_is_reported_once_with_its_line(bayou, delay):
    rows = ["x,label", "1,a", "2,b", "1,2,3", "", "-4,a", "3,", "2,a"]
    Path("r.csv").write_text("\n".join(rows))
    result = bayou("evaluate", "r.csv", "--range", "x=0:", "--delay", delay, "--json")
    assert [result.json[key] for key in ("events", "rejected", "unlabelled")] == [3, 2, 1]
    assert result.err.count("r.csv, line 4:") == result.err.count("r.csv, line 6: field 'x'") == 1
    assert "line 4" in bayou("evaluate", "r.csv", "--strict", code=1).err


def test_nothing_to_score_is_null_and_nothing_to_learn_is_a_failure(bayou):
    assert bayou("evaluate", "-", "--json", stdin='{"x": 1, "label": 1}').json["accuracy"] is None
    assert "None could be scored" in bayou("evaluate", "-", stdin='{"x": 1, "label": 1}').out
    assert "--label" in bayou("evaluate", "-", stdin='{"x": 1, "y": 1}', code=1).err
    assert "'y'" in bayou("evaluate", "-", stdin="x,y\n1,a\n", code=1).err
    assert "no rows" in bayou("evaluate", "-", stdin="x,label\n", code=1).err


def test_fields_that_look_wrong_are_pointed_out(bayou):
    write_csv("p.csv", [({"ref": f"r{row}", **x}, y) for row, (x, y) in enumerate(payments())])
    assert "--ignore ref" in bayou("evaluate", "p.csv").err
    assert "check --label" in bayou("evaluate", "p.csv", "--label", "ref").err
