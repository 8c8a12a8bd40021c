"""The process behind `kit.LearnerProcess`."""

import json
import logging
import signal
import sys
import threading
import time
from contextlib import nullcontext
from pathlib import Path

from bayou.learner import Learner
from tests.service.faults import PLANTED


def keep_note(learner, note):
    while not learner.progress.lags:
        time.sleep(0.1)
    while True:
        draft = note.with_suffix(".draft")
        draft.write_text(json.dumps(sorted(each.number for each in learner.progress.partitions)))
        draft.replace(note)
        time.sleep(0.1)


def main(name, brokers, options, note, until_caught_up, plant):
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    learner = Learner(name, name, brokers=brokers, options=options)
    signal.signal(signal.SIGTERM, lambda *_: learner.stop())
    threading.Thread(target=keep_note, args=[learner, Path(note)], daemon=True).start()
    with PLANTED[plant]() if plant else nullcontext():
        learner.run(until_caught_up)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
