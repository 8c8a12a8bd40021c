"""Small streams, and files of them."""

import csv
import json
import random
from pathlib import Path


def payments(size=300, seed=0):
    rng, events = random.Random(seed), []
    for _ in range(size):
        fraud = rng.random() < 0.3
        x = {
            "amount": round(rng.gauss(90 if fraud else 50, 15), 2),
            "country": rng.choices(["NO", "SE", "ZZ"], [1, 1, 4] if fraud else [5, 4, 1])[0],
            "new_device": rng.random() < (0.7 if fraud else 0.2),
            "noise": round(rng.random(), 4),
        }
        events.append((x, "fraud" if fraud else "fine"))
    return events


def write_csv(path, events, label="label"):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, [*events[0][0], label])
        writer.writeheader()
        writer.writerows({**x, label: y} for x, y in events)
    return path


def write_jsonl(path, events, label="label"):
    Path(path).write_text("".join(json.dumps({**x, label: y}) + "\n" for x, y in events))
    return path


def taught(model, events):
    for x, y in events:
        model.learn_one(x, y)
    return model
