"""Events as plain rows, so that tests can compare what different doors read."""

import json
import math

import numpy as np

from bayou.events import Reader
from bayou.settings import Settings
from bayou.spans import Spans
from bayou_core.families.scalars import Matrix


def spans(events):
    return Spans.of([e if e is None or isinstance(e, bytes) else json.dumps(e).encode() for e in events])


def features_of(batch):
    """Each row's {(name, "number", "string" or "words"): value}."""
    rows = [{} for _ in range(batch.size)]
    for block in batch.blocks.values():
        if isinstance(block, Matrix):
            for row, values in zip(rows, block.values.tolist(), strict=True):
                row |= {
                    (n, "number"): v for n, v in zip(block.names, values, strict=True) if not math.isnan(v)
                }
        else:
            for bag in block.bags:
                for entry, code in enumerate(bag.tokens.codes.tolist()):
                    if code >= 0 and bag.events is None:
                        rows[entry][bag.name, "string"] = bag.tokens.values[code]
                    elif code >= 0:
                        rows[bag.events[entry]].setdefault((bag.name, "words"), []).append(
                            bag.tokens.values[code]
                        )
    return rows


def outcomes(all_events):
    """Each row's rejection as text, or all that was read from it."""
    rows = []
    for events in all_events:
        for row, features in enumerate(features_of(events.batch)):
            code = events.labels.codes[row]
            if row in events.faults:
                assert code < 0
                rows.append(str(events.faults[row]))
                continue
            time = None if events.times is None or np.isnan(events.times[row]) else events.times[row]
            rows.append(
                {
                    "features": features,
                    "label": repr(events.labels.values[code] if code >= 0 else None),
                    "id": events.ids and events.ids[row],
                    "weight": None if events.weights is None else events.weights[row],
                    "time": time,
                }
            )
    return rows


def read(event, timestamp=None, **settings):
    timestamps = None if timestamp is None else np.array([timestamp])
    return outcomes(Reader(Settings().updated(**settings)).decode(spans([event]), timestamps))[0]


def learned(reader, all_events):
    model = reader.settings.new_model()
    for events in all_events:
        assert not model.learn_batch(events.batch, events.labels, events.weights, events.times)
    return model
