"""Learn a long stream on a real Kafka through one fault after another, then compare with one local model.

python -m tests.soak --events 5000000 --faults 200 [--plant seek-too-far]
"""

import argparse
import logging
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing

import confluent_kafka
import msgspec
import psutil
from kafka import KafkaAdminClient

from bayou.broker import LocalKafka
from bayou.log import open_log
from bayou.log.protocol import Partition
from bayou.scorer import Scorer
from bayou.snapshot import model_topic
from bayou_core.model import BayesianNB
from tests.service.faults import PLANTED
from tests.service.kit import LearnerProcess, features, stream, wait_for

NAME = "soak"
LEARNERS, PARTITIONS = 3, 6
SESSION = {"session_timeout_ms": 2000, "heartbeat_interval_ms": 400}
BROKER = {"group.min.session.timeout.ms": 1000, "log.cleaner.backoff.ms": 2000}
SLICES, PAUSE = 12, 0.1
"""The events between two faults go out in this many slices, this many seconds apart."""
STALL = 45
"""Seconds without a snapshot after which the model is judged as it stands."""
MEMORY_LIMIT, MEMORY_GROWTH = 400, 40
"""In MB: the most for any learner, and for the elder's growth over the second half."""


class Soak:
    """Learner 0, the elder, is frozen but never ended, so that a leak has the whole run in which to show."""

    def __init__(self, cleanup, seed, plant):
        self.random, self.plant = random.Random(seed), plant
        self.folder = cleanup.enter_context(tempfile.TemporaryDirectory())
        self.kafka = cleanup.enter_context(LocalKafka(properties=BROKER))
        self.log = cleanup.enter_context(closing(open_log(self.kafka.brokers)))
        self.partitions = self.log.ensure_topic(NAME, PARTITIONS).partitions
        self.producer = self.connect({"enable.idempotence": True, "message.timeout.ms": 0})
        self.learners = [self.spawn() for _ in range(LEARNERS)]
        cleanup.callback(lambda: [learner.kill() for learner in self.learners])
        self.scorer = cleanup.enter_context(Scorer(NAME, brokers=self.kafka.brokers))
        self.served = wait_for(
            lambda: all(each.partitions for each in self.learners) and self.scorer.status, 300
        )
        self.expected = BayesianNB()
        self.sent = self.junk = 0
        self.frozen = {}
        self.faults = Counter()
        self.memory = []

    def connect(self, settings):
        common = {"bootstrap.servers": self.kafka.brokers, "log_level": 0, "reconnect.backoff.max.ms": 500}
        return confluent_kafka.Producer(common | {"topic.metadata.refresh.interval.ms": 1000} | settings)

    def spawn(self):
        return LearnerProcess(self.folder, NAME, self.kafka.brokers, plant=self.plant, options=SESSION)

    def run(self, events, faults):
        rounds = SLICES * (faults + 1)
        for number in range(1, rounds + 1):
            self.feed(events * number // rounds - self.sent)
            self.watch()
            if number % SLICES == 0 and number < rounds:
                fault = self.strike()
                print(
                    f"{self.faults.total():4} {fault:18}{self.sent:11,} sent{self.served.events:11,} served"
                )
            time.sleep(PAUSE)
        assert not self.producer.flush(120), "the broker did not take all the events"
        ends = {Partition(NAME, number): end for number, (_, end) in enumerate(self.log.bounds(NAME))}
        finished = time.monotonic()

        def over():
            self.watch()
            return self.served.positions == ends or min(self.served.age, time.monotonic() - finished) > STALL

        wait_for(over, 600)

    def feed(self, count):
        if not count:
            return
        events = stream(count, self.random.getrandbits(32))
        self.expected.learn_many(list(map(features, events)), [event["label"] for event in events])
        for event in events:
            while len(self.producer) > 90_000:
                self.producer.poll(0.1)
            self.producer.produce(NAME, msgspec.json.encode(event))
        self.producer.poll(0)
        self.sent += count

    def watch(self):
        """Wake those whose time has come, and hold what is served now against what was served before."""
        for learner, until in list(self.frozen.items()):
            if time.monotonic() > until:
                learner.wake()
                del self.frozen[learner]
        before, self.served = self.served, self.scorer.status
        assert all(self.served.positions[key] >= offset for key, offset in before.positions.items())
        assert self.served.events == sum(self.served.classes.values())
        assert all(learner.process.poll() is None for learner in self.learners), "a learner has failed"
        self.memory.append(
            [psutil.Process(each.process.pid).memory_info().rss / 1e6 for each in self.learners]
        )

    def strike(self):
        odds = {
            self.kill_learner: 40,
            self.freeze_learner: 25,
            self.stop_learner: 12,
            self.abort_transaction: 7,
            self.send_junk: 7,
            self.add_partition: 5,
            self.kill_broker: 3,
        }
        (fault,) = self.random.choices(list(odds), list(odds.values()))
        fault()
        self.faults[fault.__name__] += 1
        return fault.__name__

    def victim(self, first):
        """The place of a learner that is at work. Others may still be frozen or starting."""

        def working():
            self.watch()
            places = range(first, LEARNERS)
            return [n for n in places if self.learners[n].partitions and self.learners[n] not in self.frozen]

        return self.random.choice(wait_for(working))

    def kill_learner(self):
        place = self.victim(1)
        self.learners[place].kill()
        self.learners[place] = self.spawn()

    def stop_learner(self):
        place = self.victim(1)
        self.learners[place].stop()
        self.learners[place] = self.spawn()

    def freeze_learner(self):
        learner = self.learners[self.victim(0)]
        learner.freeze()
        self.frozen[learner] = (
            time.monotonic() + SESSION["session_timeout_ms"] / 1000 + self.random.uniform(1, 5)
        )

    def abort_transaction(self):
        producer = self.connect({"transactional.id": NAME})
        producer.init_transactions(120)
        producer.begin_transaction()
        for event in stream(500):
            producer.produce(NAME, msgspec.json.encode(event))
        producer.flush(120)
        producer.abort_transaction(120)

    def send_junk(self):
        for _ in range(50):
            self.producer.produce(NAME, b"\xff" + self.random.randbytes(100))
        self.producer.produce(model_topic(NAME), self.random.randbytes(100), self.random.randbytes(10))
        self.junk += 50

    def add_partition(self):
        self.partitions += 1
        with closing(KafkaAdminClient(bootstrap_servers=self.kafka.brokers)) as admin:
            admin.create_partitions({NAME: self.partitions})

    def kill_broker(self):
        # A learner that is only starting takes a dead broker for a wrong address, and says so and ends.
        wait_for(lambda: self.watch() or all(each.started for each in self.learners))
        self.kafka.nodes[0].kill()
        self.kafka.nodes[0].start()

    def verdict(self):
        queries = list(map(features, stream(1000, seed=1)))
        answers = [(self.scorer.predict_proba_one(x), self.expected.predict_proba_one(x)) for x in queries]
        gap = max(abs(ours[label] - theirs[label]) for ours, theirs in answers for label in theirs)
        elder, peak = [sample[0] for sample in self.memory], max(map(max, self.memory))
        quarters = [max(elder[len(elder) * n // 4 : len(elder) * (n + 1) // 4]) for n in range(4)]
        served, counts = self.served, self.expected.class_counts
        checks = {
            f"events: {served.events:,} learned of {self.sent:,} sent": served.events == self.sent,
            f"classes: {served.classes} against {counts}": served.classes == counts,
            f"rejects: {served.rejected:,} of {self.junk:,} bad records": served.rejected == self.junk,
            f"probabilities: at most {gap:.1e} apart": gap <= 1e-9,
            f"memory: at most {peak:.0f} MB in any learner": peak < MEMORY_LIMIT,
            f"memory of the elder, by quarter: {', '.join(f'{each:.0f}' for each in quarters)} MB": (
                quarters[3] < quarters[1] + MEMORY_GROWTH
            ),
        }
        print(f"{self.faults.total()} faults: {dict(self.faults)}")
        for text, holds in checks.items():
            print("ok    " if holds else "FAILED", text)
        return all(checks.values())


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plant", choices=PLANTED, help="a bug to give the learners, which should be caught")
    asked, began = parser.parse_args(arguments), time.monotonic()
    with ExitStack() as cleanup:
        soak = Soak(cleanup, asked.seed, asked.plant)
        soak.run(asked.events, asked.faults)
        holds = soak.verdict()
    print(f"{'Passed' if holds else 'Failed'} in {time.monotonic() - began:.0f} s.")
    return 0 if holds else 1


if __name__ == "__main__":
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main())
