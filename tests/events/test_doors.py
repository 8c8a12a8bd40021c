"""Records, dicts, tables and single events are read alike, whatever came before or beside them."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayou.events import Reader
from bayou.events.flatten import flatten, flatten_one
from bayou.events.records import pack_dicts
from bayou.settings import Settings
from bayou_core.errors import BadEvent
from tests.events.reading import learned, outcomes, spans

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
KEYS = st.sampled_from(["a", "b", "a.b", "c", "label", "Label", "id", "at", "w", "", 'q"', "é"])
STRINGS = st.sampled_from(
    ["", "red", " red", "NA", "yes", "null", "1", "01", "2.50", "TRUE", "2024-01-31", "1e400"]
)
NUMBERS = st.sampled_from([0, 1, -7, 1.0, 2.5, 300, 2**60, 1e200])
LEAVES = st.none() | st.booleans() | NUMBERS | STRINGS
VALUES = st.recursive(
    LEAVES, lambda v: st.lists(v, max_size=2) | st.dictionaries(KEYS, v, max_size=3), max_leaves=4
)
EVENTS = st.lists(st.dictionaries(KEYS, VALUES, max_size=5), min_size=1, max_size=12)
SETTINGS = st.sampled_from(
    [
        Settings(),
        Settings(id="id", time="at", weight="w", ignore=["c.*"]),
        Settings(features="a", label="c.label"),
        Settings().updated(kinds=["a=categorical", "b=text", "c=bernoulli"], ranges=["a.b=0:5", "w=0:"]),
    ]
)


@quick
@given(EVENTS, SETTINGS)
def test_results_depend_on_neither_the_door_nor_the_batch_nor_the_past(events, chosen):
    alone = [outcomes(Reader(chosen).decode(spans([event])))[0] for event in events]
    reader = Reader(chosen)
    assert outcomes(reader.rows(events)) == alone
    list(reader.decode(spans(events[::2] * 130)))  # enough for the decoder to adopt their shape
    assert outcomes(reader.decode(spans(events))) == alone


@quick
@given(EVENTS, EVENTS, SETTINGS)
def test_one_event_scores_as_it_does_in_a_batch(history, events, chosen):
    reader = Reader(chosen)
    examples = [
        reader.labelled(event, f"class {i % 2}") for i, event in enumerate([{}, {}, *history, *events])
    ]
    model = learned(reader, reader.rows(examples))
    (batch,) = reader.rows(events)
    scores = reader.score(model, batch)
    for row, event in [*enumerate(events)] * 2:  # the second time, the reader's shortcuts apply
        if row in batch.batch.faults:
            with pytest.raises(BadEvent):
                model.predict_proba_one(reader.features(event, model))
        else:
            one = model.predict_proba_one(reader.features(event, model))
            np.testing.assert_allclose([one[label] for label in model.classes], scores[row], atol=1e-12)


@quick
@given(st.data(), SETTINGS)
def test_a_table_reads_as_its_rows_do(data, chosen):
    cells = [st.booleans(), STRINGS, st.sampled_from([0, 3, 2**60]), st.sampled_from([0.5, 1.0, 1e200])]
    cells += [
        st.fixed_dictionaries({"b": STRINGS, "label": st.integers(0, 2)}),
        st.lists(STRINGS, max_size=2),
    ]
    names = data.draw(st.sets(KEYS, min_size=1, max_size=5))
    shape = {name: st.none() | data.draw(st.sampled_from(cells)) for name in sorted(names)}
    rows = data.draw(st.lists(st.fixed_dictionaries(shape), min_size=1, max_size=6))
    assert outcomes(Reader(chosen).table(pa.Table.from_pylist(rows))) == outcomes(Reader(chosen).rows(rows))


WIDTHS = [0, 1, 7, 8, 9, 15, 16, 31, 32, 255, 256, 65535, 65536]
EDGES = [
    sign * 2**bits + step
    for sign in (1, -1)
    for bits in (5, 7, 8, 15, 16, 31, 32, 53, 63, 64, 120)
    for step in (-1, 0, 1)
]


@pytest.mark.parametrize(
    "event",
    [
        {f"n{i}": value for i, value in enumerate([*EDGES, 2**4000, -0.0, 5e-324, False])},
        {"k" * min(width, 400) + end: "v" * width + end for width in WIDTHS for end in "ab"},
        {f"l{width}": ["w"] * width for width in WIDTHS},
        {f"m{width}": {str(i): [i, None][:: i % 2 or -1] for i in range(width)} for width in WIDTHS[:-2]},
        {"map": dict.fromkeys(map(str, range(65536)), 1)},
    ],
    ids=["numbers", "strings", "words", "containers", "long map"],
)
def test_the_kernels_read_every_messagepack_width(event):
    found = []
    for flat in flatten(pack_dicts([event, event])):
        for row in range(flat.size):
            values = dict(zip(flat.names, flat.numbers[:, row].tolist(), strict=True))
            found.append(values | {name: column.values[column.codes[row]] for name, column in flat.others})
    assert found == [dict(flatten_one(json.loads(json.dumps(event))))] * 2
