import math
from pathlib import Path

import pytest

from bayou import BayesianNB, evaluation
from tests.cli.samples import payments, taught, write_csv


@pytest.fixture
def model(bayou):
    model = taught(BayesianNB(kinds={"amount": "gaussian"}), payments())
    model.save("m.bayou")
    return model


@pytest.mark.parametrize("flags", [[], ["--explain"]])
def test_one_line_for_each_row_bad_ones_too(bayou, model, monkeypatch, flags):
    monkeypatch.setattr(evaluation, "CELLS", 4)
    Path("r.csv").write_text("Amount,country\n10,NO\n1,2,3\n\n95,ZZ\nlots,SE\n,ZZ\n")
    result = bayou("predict", "r.csv", "--model", "m.bayou", *flags)
    good = [{"amount": 10, "country": "NO"}, {"amount": 95, "country": "ZZ"}, {"country": "ZZ"}]
    assert [line.get("line") for line in result.lines] == [None, 3, None, 6, None]
    assert [line["probabilities"] for line in result.lines[::2]] == [
        pytest.approx(model.predict_proba_one(x)) for x in good
    ]
    assert all(line["label"] is None and line["error"] for line in result.lines[1::2])
    assert all(part in result.err for part in ("r.csv, line 3:", "line 6: field 'amount'", "2 of 5 rows"))
    bayou("predict", "r.csv", "--model", "m.bayou", "--strict", *flags, code=1)


def test_the_reasons_add_up_to_the_log_odds(bayou, model):
    for line in bayou(
        "predict", write_csv("p.csv", payments(20, 1)), "--model", "m.bayou", "--explain"
    ).lines:
        reasons, probabilities = line["reasons"], line["probabilities"]
        odds = math.log(probabilities[line["label"]] / probabilities[reasons["against"]])
        assert reasons["prior"] + sum(reasons["features"].values()) == pytest.approx(odds)
        assert reasons["log_odds"] == pytest.approx(odds)


def test_infinite_odds_are_null(bayou):
    taught(BayesianNB(inference="mle"), [({"c": "a"}, 1), ({"c": "b"}, 2)]).save("m.bayou")
    (line,) = bayou("predict", "-", "--model", "m.bayou", "--explain", stdin='{"c": "a"}').lines
    assert (line["label"], line["reasons"]["log_odds"]) == (1, None)


@pytest.mark.parametrize("flags", [[], ["--explain"]])
def test_a_label_keeps_its_type_and_its_text(bayou, flags):
    labels = {"7": 7, "true": True, "2.5": 2.5, '100%s "é"\n\x9b': '100%s "é"\n\x9b'}
    model = taught(BayesianNB(), [({"c": f"v{at}"}, y) for at, y in enumerate(labels.values())] * 3)
    model.save("m.bayou")
    result = bayou("predict", "-", "--model", "m.bayou", *flags, stdin="c\nv0\nv1\nv2\nv3\n")
    assert [repr(line["label"]) for line in result.lines] == list(map(repr, labels.values()))
    assert list(result.lines[0]["probabilities"]) == list(labels)
    assert "\x9b" not in result.out


def test_columns_that_the_model_misses_are_pointed_out(bayou, model):
    assert "class prior" in bayou("predict", "-", "--model", "m.bayou", stdin="a,b\n1,x\n").err
    assert "'country'" in bayou("predict", "-", "--model", "m.bayou", stdin="amount,land\n1,NO\n").err
    assert "no row" not in bayou("predict", write_csv("p.csv", payments(9)), "--model", "m.bayou").err


def test_a_pipe_is_answered_line_by_line(model, start):
    process = start("predict", "-", "--model", "m.bayou")
    for amount, label in [(20, "fine"), (120, "fraud")]:
        process.stdin.write(f'{{"amount": {amount}}}\n')
        process.stdin.flush()
        assert process.stdout.readline().startswith(f'{{"label":"{label}"')


def test_a_closed_pipe_ends_it_quietly(model, start):
    process = start("predict", write_csv("p.csv", payments(20_000)), "--model", "m.bayou")
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(120) == 141
    assert "rror" not in process.stderr.read()


@pytest.mark.parametrize("flags", [[], ["--explain"]])
def test_values_that_the_model_never_learned_are_pointed_out(bayou, model, flags):
    err = bayou("predict", "-", "--model", "m.bayou", *flags, stdin="country\nNO\nse\nse\nZZ\n").err
    assert "in 50% of rows, field 'country' was left out" in err
    assert "such as 'se'" in err
