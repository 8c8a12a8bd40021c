import csv
import gzip
import io
import json
import random
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bayou.events import Reader
from bayou.files import BadFile, EventFile, delimited, source
from bayou.settings import Settings
from bayou.spans import Spans
from tests.events.reading import outcomes

ROWS = [
    {"amount": 1250.5, "age": 34, "zip": "02134", "new device": True, "country": "US", "label": 1},
    {"amount": -3.25, "zip": "94110", "new device": False, "country": "NA", "label": 0},
    {"amount": 12000, "age": 28, "zip": "10001", "new device": True, "country": "a,\né", "label": 0},
]
CLEAN = (
    "amount,age,zip,new device,country,label\n"
    "1250.5,34,02134,true,US,1\n"
    "-3.25,,94110,false,NA,0\n"
    '12000,28,10001,true,"a,\né",0\n'
)
EUROPEAN = (
    "amount;age;zip;new device;country;label\n"
    "1.250,5;34;02134;true;US;1\n"
    "-3,25;;94110;false;NA;0\n"
    '12.000;28;10001;true;"a,\né";0\n'
)
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def separated(separator):
    return CLEAN.replace(",", separator).replace(f"a{separator}\n", "a,\n")


def parquet(table):
    pq.write_table(table, sink := io.BytesIO())
    return sink.getvalue()


SAME = {
    "clean.csv": CLEAN,
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac.csv": CLEAN.replace("\n", "\r").rstrip(),
    "tabs.tsv": separated("\t"),
    "spaces.csv": separated(", "),
    "european.csv": EUROPEAN,
    "title.csv": "Payments, Q1\nRows,3\n\n" + CLEAN,
    "padded title.csv": "sep=;\nPayments;;;;;\n;;;;;\n" + EUROPEAN,
    "blank rows.csv": CLEAN.replace("US,1\n", "US,1\n\n,,,,,\n  \n") + "\n\n",
    "joined.csv": CLEAN.replace("US,1\n", "US,1\n" + CLEAN.splitlines()[0] + "\n"),
    "header case.csv": CLEAN.replace(
        "amount,age,zip,new device,country,label", "Amount, AGE ,Zip,New_Device,country,LABEL"
    ),
    "trailing separator.csv": CLEAN.replace("1\n", "1,\n").replace("0\n", "0,\n"),
    "index.csv": ","
    + CLEAN.replace("label\n", "label\n0,").replace("1\n", "1\n1,").replace("NA,0\n", "NA,0\n2,"),
    "spellings.csv": CLEAN.replace("true", "TRUE", 1).replace("false", "False").replace(",,", ",NA,"),
    "formatted.csv": CLEAN.replace("1250.5", '"$1,250.50"')
    .replace("-3.25", "(3.25)")
    .replace("12000", "1.2E4"),
    "clean.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "lines.json": LINES,
    "lines.gz": gzip.compress(LINES.encode()),
    "array.json": json.dumps(ROWS),
    "indented.json": json.dumps(ROWS, indent=2),
    "objects.json": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "table.parquet": parquet(pa.Table.from_pylist(ROWS)),
    "table.parquet.gz": gzip.compress(parquet(pa.Table.from_pylist(ROWS))),
}


@pytest.fixture(params=[None, 16], ids=["whole", "in pieces"])
def read(request, tmp_path, monkeypatch):
    """A file's rows by line, checked against those of the records that it would send."""
    if request.param:
        monkeypatch.setattr(source, "READ_BYTES", request.param)
        monkeypatch.setattr(delimited, "READ_BYTES", request.param)

    def read(content, name="events.csv", settings=None, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        file = EventFile(tmp_path / name, settings, **options)
        reader, rows, sent = Reader(file.settings), {}, []
        for events, lines in file.events(reader):
            for line, row in zip(lines.tolist(), outcomes([events]), strict=True):
                rows[line if line not in rows else (line, len(rows))] = row
        for values, _, faults in file.records():
            found = outcomes(reader.decode(Spans.of(values)))
            sent += [str(faults[at]) if at in faults else row for at, row in enumerate(found)]
        assert sent == list(rows.values())
        read.notes = file.notes
        return rows

    return read


def column(rows, name="x"):
    return [
        row if isinstance(row, str) else next((v for (n, _), v in row["features"].items() if n == name), None)
        for row in rows.values()
    ]


@pytest.mark.parametrize("name", SAME)
def test_each_form_gives_the_clean_rows(read, name):
    rows = read(SAME[name], name, known=list(ROWS[0]), labelled=True)
    assert list(rows.values()) == outcomes(Reader(Settings()).rows(ROWS))


@pytest.mark.parametrize("name", ["european.csv", "lines.gz", "indented.json", "table.parquet"])
def test_standard_input(name):
    code = (
        "from bayou.files import *; [print(v.decode()) for r in EventFile('-').records() for v in r.values]"
    )
    content = SAME[name] if isinstance(SAME[name], bytes) else SAME[name].encode()
    text = subprocess.check_output([sys.executable, "-Xutf8", "-c", code], input=content).decode()
    assert json.loads("[" + text.replace("}\n{", "},{") + "]") == ROWS


def test_bad_rows_have_their_lines_and_spoil_no_others(read):
    rows = read(
        'Title\n\nx,note,label\n1,"two\nlines",a\n2,b\n3,c,d,e\n4,ok,"open\n5,ok,a\ninf,ok,a\n6,"p\nq",a\n'
    )
    found = dict(zip(rows, column(rows), strict=True))
    assert "'x'" in found.pop(10)
    assert found == {
        4: 1,
        6: "has 2 cells, but the header has 3",
        7: "has 4 cells, but the header has 3",
        8: "opens a quote that is never closed",
        9: 5,
        11: 6,
    }


def test_one_very_wide_row_is_not_taken_for_the_table(read):
    assert column(read("x,y,label\n1,2,a\n" + "1," * 500 + "\n3,4,a\n")) == [
        1,
        "has 501 cells, but the header has 3",
        3,
    ]


def test_bad_json_has_its_line(read):
    rows = read(b'{"x": 1}\n\n{"x": \n{"x": "\xff"}\n{"x": 2}', "events.jsonl")
    assert (list(rows), column(rows)[::3]) == ([1, 3, 4, 5], [1, 2])
    assert list(read('[\n{"x": 1},\n\n7,\n{"x":\n2}]', "events.json").items())[1] == (
        4,
        "must be a JSON object, not a number",
    )


@pytest.mark.parametrize(
    ("last", "expected"),
    [("2.5", [7, 2.5]), ("NA", [7, None]), ('"1,250"', [7, 1250]), ("12%", [7, 0.12]), ("007", [7, "007"])],
)
def test_a_column_is_judged_by_all_its_rows(read, last, expected):
    rows = read("x,label\n" + "7,a\n" * 40 + f"{last},a\n")
    assert column(rows)[::40] == expected
    assert (("x", "string") in rows[2]["features"]) == (last == "007")


def test_a_late_decimal_comma_settles_the_whole_file(read):
    assert column(read("x;y;label\n" + "1.234;1;a\n" * 40 + "1.234;0,5;a\n"))[0] == 1234
    assert column(read("x;y;label\n1.234;1;a\n")) == column(read("x;y;label\n1,234;1;a\n")) == [1.234]


@pytest.mark.parametrize("more", ["", "?;2;b\n"])
def test_points_that_may_mark_thousands_are_named(read, tmp_path, more):
    def notes(text, **options):
        (path := tmp_path / "points.csv").write_text(text + more.replace(";", text[1]))
        file = EventFile(path, **options)
        list(file.records())
        return " ".join(file.notes)

    unclear = "x;y;label\n12;1;a\n77.516;2;a\n"
    assert "'77.516' on line 3, whose point was read as a decimal mark" in notes(unclear)
    assert column(read(unclear, decimal=",")) == [12, 77516]
    assert not notes(unclear, decimal=".")
    assert not notes(unclear + "3;0.5;a\n")
    assert not notes(unclear + "3;0,5;a\n")
    assert not notes(unclear.replace(";", ","))


def test_an_ambiguous_comma_is_not_guessed(read):
    with pytest.raises(BadFile, match=r"'1,234' on line 2 in column 'x'.*--decimal"):
        read("x\tlabel\n1,234\ta\n")
    assert [column(read("x\tlabel\n1,234\ta\n", decimal=mark)) for mark in ".,"] == [[1234], [1.234]]


def test_a_stray_word_among_numbers_is_noted_and_kept(read):
    assert column(read("x;label\n1,5;a\n2,5;a\nabout 3;a\n")) == [1.5, 2.5, "about 3"]
    assert "'about 3' on line 4" in read.notes[0]


def test_a_declared_kind_decides(read):
    settings = Settings().updated(kinds=["x=categorical", "y=gaussian", "typo=text"])
    rows = read("X,Y,label\n1.10,007,a\n1.1,abc,a\n", settings=settings)
    assert rows[2]["features"] == {("x", "string"): "1.10", ("y", "number"): 7}
    assert "must be a number" in rows[3]
    assert read.notes == ["has no column 'typo'"]


def test_any_date_in_a_column_settles_the_order_of_the_others(read):
    rows = read("at,label\n01/02/2024,a\n13/02/2024,a\n", settings=Settings(time="at"))
    assert rows[2]["time"] == datetime(2024, 2, 1, tzinfo=UTC).timestamp()
    assert "day or the month first" in read("at,label\n01/02/2024,a\n", settings=Settings(time="at"))[2]


def test_a_totals_row_is_no_event(read):
    assert read("shop,x,label\nA,1,1\nB,2,1\nTotal,3,2\n")[4] == "holds totals, so it is no event"


def test_a_single_column_is_not_split(read):
    assert column(read('x\n"a, b"\nc; d\ne\n', known=["x"])) == ["a, b", "c; d", "e"]


def test_parquet_types(read):
    at = datetime(2024, 1, 31, 12, tzinfo=UTC)
    table = pa.table(
        {
            "at": pa.array([at], pa.timestamp("ns", "Europe/Oslo")),
            "x": [Decimal("0.30")],
            "card": [{"n": 2, "tags": ["a"]}],
            "kind": pa.array(["red"]).dictionary_encode(),
            "__index_level_0__": [5],
        }
    )
    (row,) = read(parquet(table), "t.parquet", Settings(time="at")).values()
    assert row["time"] == at.timestamp()
    assert row["features"] == {
        ("x", "number"): 0.3,
        ("card.n", "number"): 2,
        ("card.tags", "words"): ["a"],
        ("kind", "string"): "red",
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "x,Class\n1,a\n", "no label column 'label'.*--label.*'x', 'Class'"),
        ("a.csv", "x,x,label\n1,2,a\n", "two columns are called 'x'"),
        ("a.csv", "1.5,2\n3,4\n", "line 1: has no header"),
        ("a.csv", b"x,label\n1,caf\xe9\n", "line 2: is not utf-8 text.*--encoding"),
        ("a.jsonl", LINES.encode("utf-16"), "--encoding"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        ("a.parquet", SAME["table.parquet"][:-9], "cannot be read"),
        ("a.xlsx", b"PK\x03\x04", "Excel"),
        ("a.json", '[{"x": 1},\n{"x": }]', "line 2: is not valid JSON"),
        ("a.json", '[{"x": 1},\n', "cut short"),
        ("a.json", "[" * 500_000, "nested more than"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, name, content, message):
    with pytest.raises(BadFile, match=message):
        read(content, name, labelled=True)


def test_a_missing_file(tmp_path):
    with pytest.raises(BadFile, match="No such file"):
        list(EventFile(tmp_path / "none.csv").records())


def test_a_named_encoding(read):
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == read(CLEAN)


def test_progress_only_rises_and_ends_at_one(tmp_path):
    (tmp_path / "a.csv").write_text(EUROPEAN, encoding="utf-8")
    shares = []
    list(EventFile(tmp_path / "a.csv", progress=shares.append).records())
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_what_the_csv_module_writes_comes_back_on_its_line(read):
    rng, text, expected = random.Random(0), io.StringIO(), {}
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["x", "y", "label"])
    for _ in range(80):
        cells = ["a" + "".join(rng.choices('ab ,;"\n', [9, 9, 3, 2, 1, 1, 0.3], k=5)) + "z" for _ in range(3)]
        expected[text.getvalue().count("\n") + 1] = cells[0]
        writer.writerow(cells)
    rows = read(text.getvalue())
    assert dict(zip(rows, column(rows), strict=True)) == expected
