"""The benchmark's checks and plumbing, at a small size. No timing is asserted."""

import re
import shutil

import msgspec
import pytest
from river import naive_bayes as river

from bayou import naive_bayes
from benchmarks import agreement, duels, page, report, streams
from benchmarks.bench import Bench
from benchmarks.results import Comparison, Figure, Run
from benchmarks.suites import SUITES


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, broker=None, scale=0.001)


def test_a_suite_agrees_with_its_peers(bench):
    results = list(SUITES["numbers"](bench))
    assert {each.target for each in results} == {2, 25, 15, 5}
    assert all(each.ratio > 0 for each in results)


@pytest.mark.parametrize(
    ("suite", "targets"), [("learner", {2, 30}), ("events", {0.7, 0.25}), ("score", {4})]
)
def test_a_suite_on_kafka_agrees_with_its_peers(suite, targets, kafka_brokers, tmp_path):
    results = list(SUITES[suite](Bench(tmp_path, lambda: kafka_brokers, scale=0.001)))
    assert {getattr(each, "target", None) for each in results} - {None} == targets


def test_a_peer_with_other_answers_gives_no_figure(bench):
    events, peer = streams.flags(400).events(), ("river", lambda: river.BernoulliNB(alpha=2))
    targets = duels.Targets(2, 5)
    with pytest.raises(agreement.Disagreement, match="flags: the probabilities are"):
        next(
            duels.one_by_one(bench, "flags", events, naive_bayes.BernoulliNB, peer, targets, agreement.EXACT)
        )


@pytest.mark.parametrize("theirs", [[[float("nan"), 0.5]], [[1.0]], [[0.4, 0.6]]])
def test_answers_that_are_missing_misshapen_or_apart_disagree(theirs):
    with pytest.raises(agreement.Disagreement):
        agreement.same_probabilities("work", [[0.5, 0.5]], theirs, agreement.CLOSE)


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        (Comparison("work", 1, "peer", 2, target=2), "met"),
        (Comparison("work", 1, "peer", 1.9, target=2), "SHORT"),
        (Comparison("work", 2, "peer", 1, target=2), "LOSS"),
        (Comparison("work", 2, "peer", 1), "LOSS"),
        (Comparison("work", 2, "flat events", 1, target=0.25), "met"),
        (Comparison("work", 2, "flat events", 1, target=0.7), "SHORT"),
        (Comparison("work", 900, "peer", 300, target=3, unit="requests/s"), "met"),
        (Figure("work", 401, "MB", limit=400), "SHORT"),
        (Figure("work", 401, "MB"), ""),
    ],
)
def test_each_shortfall_and_loss_is_marked(result, verdict):
    assert result.verdict == verdict
    assert (report.line(result) in report.summary(Run("", {"suite": [result]}))) == verdict.isupper()


def test_saved_results_rewrite_only_their_own_tables(tmp_path):
    copy = tmp_path / "page.md"
    shutil.copy(page.PAGE, copy)
    run = Run(
        "A machine",
        {"flags": [Comparison("Flags: learn", 0.5, "river", 0.75, 2), Figure("Size", 1234.5, "MB")]},
    )
    page.publish(msgspec.json.decode(msgspec.json.encode(run), type=Run), copy)
    text = copy.read_text()
    assert text.count("| Flags: learn | 0.500 µs | river | 0.750 µs | 1.50× | ≥ 2× | **short** |") == 2
    assert "A machine.\n\n0 of 1 targets met." in text
    assert "| Size | 1,234 MB |" in text
    assert text.partition("### Categories")[2] == page.PAGE.read_text().partition("### Categories")[2]


def test_the_page_has_a_table_for_every_suite():
    named = " ".join(re.findall(r"<!-- ([\w -]+) -->", page.PAGE.read_text())).split()
    assert set(named) - {"summary", "end"} == set(SUITES) - {"quality"}
