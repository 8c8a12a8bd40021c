import re
import subprocess
import sys

from tests.service.kit import ROOT


def test_the_fraud_example_learns_from_late_labels(brokers, monkeypatch):
    if brokers:
        monkeypatch.setenv("BAYOU_BROKERS", brokers)
    output = subprocess.check_output([sys.executable, ROOT / "examples/late_fraud.py"], text=True)
    first, *_, last = (list(map(int, re.findall(r"\d+", line))) for line in output.splitlines()[:-1])
    _, caught, _, _, learned, corrected, pending = first
    assert (caught, learned, corrected, pending) == (0, 0, 0, 2000)
    _, caught, frauds, false_alarms, learned, corrected, pending = last
    assert (learned, pending) == (8000, 2000)
    assert corrected > 50
    assert caught > frauds / 2 > false_alarms
