"""Fraud detection where the truth comes late, and is sometimes corrected. The payments are made up.

    python examples/late_fraud.py

It runs on the embedded log, or on Kafka if BAYOU_BROKERS is set, and each run makes its own topics and model.
"""

import random
import time
import uuid

from bayou import Producer
from bayou.learner import Learner
from bayou.settings import Settings

DAYS, PAYMENTS_A_DAY = 5, 2000


def make_payment(rng: random.Random) -> tuple[dict[str, object], str]:
    """A payment as the checkout sees it, and what it will turn out to be."""
    fraud = rng.random() < 0.05
    payment = {
        "amount": round(rng.lognormvariate(5.0 if fraud else 3.5, 0.7), 2),
        "card": {"country": rng.choices(["NO", "SE", "US"], [1, 1, 4] if fraud else [6, 3, 1])[0]},
        "device": {"new": rng.random() < (0.8 if fraud else 0.1)},
    }
    return payment, "fraud" if fraud else "fine"


def wait_for(producer: Producer, labels: int, events: int) -> None:
    """Only so that each line of the report is complete. A real producer never waits for the learner."""
    while True:
        status = producer.scorer.wait()
        if status.counts["labels"] == labels and status.events + status.pending == events:
            return
        time.sleep(0.05)


def main() -> None:
    rng, model = random.Random(1), f"fraud-{uuid.uuid4().hex[:8]}"
    topic, settings = f"{model}.payments", Settings(id="payment_id", labels_topic=f"{model}.outcomes")
    outcomes: dict[int, list[tuple[str, str]]] = {day: [] for day in range(1, DAYS + 3)}
    labels = 0

    # In production the learner is a process of its own: bayou learn --labels-topic ... --id payment_id
    with (
        Producer(topic, model=model, settings=settings) as producer,
        Learner(topic, model, settings=settings),
    ):
        for day in range(1, DAYS + 1):
            for payment_id, outcome in outcomes[day]:
                producer.label(payment_id, outcome)
            labels += len(outcomes[day])
            wait_for(producer, labels, (day - 1) * PAYMENTS_A_DAY)

            frauds = caught = false_alarms = 0
            for number in range(PAYMENTS_A_DAY):
                payment_id, (payment, truth) = f"{day}-{number}", make_payment(rng)
                flagged = producer.send(payment, id=payment_id).get("fraud", 0.0) > 0.5
                frauds += truth == "fraud"
                caught += flagged and truth == "fraud"
                false_alarms += flagged and truth == "fine"
                # Payments are settled the next day. Some fraud passes as fine, until its chargeback.
                missed = truth == "fraud" and rng.random() < 0.3
                outcomes[day + 1].append((payment_id, "fine" if missed else truth))
                if missed:
                    outcomes[day + 2].append((payment_id, "fraud"))

            wait_for(producer, labels, day * PAYMENTS_A_DAY)
            status = producer.scorer.status
            print(
                f"Day {day}: caught {caught} of {frauds} frauds, with {false_alarms} false alarms; "
                f"{status.events} learned, {status.counts['corrected']} corrected, {status.pending} pending"
            )
    print(f"See more with: bayou inspect --model {model}")


if __name__ == "__main__":
    main()
