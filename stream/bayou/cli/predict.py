"""`bayou predict`: one line of JSON for each row of a file."""

import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from bayou.cli.meter import meter
from bayou.cli.options import Connection, ModelOrFile, model_file, option
from bayou.cli.rows import FileFlags, Input
from bayou.cli.terminal import count, say, to_json, write_bytes
from bayou.settings import Settings
from bayou_core.errors import BadEvent

if TYPE_CHECKING:
    from bayou_core.columns import Floats
    from bayou_core.model import BayesianNB


def predict(
    file: FileFlags,
    model: ModelOrFile,
    connection: Connection,
    explain: Annotated[bool, option("--explain", None, "Add each feature's share of the log odds.")] = False,
) -> None:
    """Predict each row of a file, as one line of JSON.

    Lines come in the order of the rows. A bad row's line has a null label, its cause and its line number.

    Examples:
      bayou predict new.csv --model fraud > predictions.jsonl
      bayou predict new.csv --model fraud.bayou --explain
      echo '{"amount": 950}' | bayou predict - --model fraud
    """
    scoring = _Scoring(file, *_load(model, connection))
    if not scoring.model.classes:
        say("the model has learned nothing yet, so every label is null", "warning")
    source = scoring.source
    with meter(
        lambda: (f"Predicted {count(scoring.rows, 'row')}", source.done), live=not sys.stdout.isatty()
    ):
        for lines in scoring.explained() if explain else scoring.predicted():
            write_bytes(lines)
    source.finish(scoring.rows - source.bad)
    if source.bad:
        say(f"{source.bad:,} of {count(scoring.rows, 'row')} could not be predicted", "warning")
    for finding in scoring.coverage.findings(scoring.rows):
        say(finding, "note")


def _load(model: str, connection: Connection) -> tuple["BayesianNB", Settings]:
    if stored := model_file(model):
        return stored.model, stored.settings
    from bayou.operations import read_status

    with connection.open() as log:
        status = read_status(log, model)
    return status.model, status.settings


class _Scoring:
    def __init__(self, file: FileFlags, model: "BayesianNB", settings: Settings) -> None:
        from bayou.cli.coverage import Coverage
        from bayou.events import Reader

        self.model, self.rows = model, 0
        self.coverage = Coverage(model)
        self._reader = Reader(settings)
        known = [name for name in self.coverage.features if isinstance(name, str)]
        self.source = Input(file, settings, known=known)

    def predicted(self) -> Iterator[bytes]:
        from bayou.evaluation import pieces

        classes = self.model.classes
        template = _Template(classes)
        for events, lines in self.source.file.events(self._reader):
            batch = self._reader.scoring_batch(self.model, events)
            self.coverage.add_batch(batch)
            faults = batch.faults | events.batch.faults
            for rows, part in pieces(batch, len(classes)):
                output = template.fill(self.model.score_batch(part))
                if bad := sorted(row for row in faults if rows.start <= row < rows.stop):
                    each = output.split(b"\n")
                    for row in bad:
                        each[row - rows.start] = self._refusal(int(lines[row]), faults[row])
                    output = b"\n".join(each)
                self.rows += part.size
                yield output

    def explained(self) -> Iterator[bytes]:
        from bayou.events.records import parse
        from bayou.report import reasons
        from bayou.served import prediction

        for values, lines, faults in self.source.file.records():
            for row, value in enumerate(values):
                try:
                    if row in faults:
                        raise faults[row]
                    x = self._reader.features(parse(value), self.model)
                    answer = prediction(self.model.predict_proba_one(x))
                    output = to_json(
                        answer | {"reasons": reasons(self.model.explain_one(x, answer["label"]))}
                    )
                    self.coverage.add_one(x)
                except BadEvent as fault:
                    output = self._refusal(int(lines[row]), fault)
                self.rows += 1
                yield output + b"\n"

    def _refusal(self, line: int, fault: BadEvent) -> bytes:
        self.source.reject(line, fault)
        cause = str(BadEvent(fault.cause, fault.field))
        return to_json({"label": None, "probabilities": {}, "error": cause, "line": line})


class _Template:
    """Writes a whole batch of predictions with one format operation, and no object per row."""

    def __init__(self, classes: Sequence[Hashable]) -> None:
        from bayou.served import spell

        def literal(value: object) -> bytes:
            return to_json(value).replace(b"%", b"%%")

        self._heads = [b'{"label":' + literal(label) for label in classes or [None]]
        slots = (literal(spell(label)) + b":%b" for label in classes)
        self._tail = b',"probabilities":{' + b",".join(slots) + b"}}\n"

    def fill(self, probabilities: "Floats") -> bytes:
        import msgspec

        if not probabilities.size:
            return (self._heads[0] + self._tail) * len(probabilities)
        heads = map(self._heads.__getitem__, probabilities.argmax(axis=1).tolist())
        numbers = msgspec.json.encode(probabilities.ravel().tolist())[1:-1].split(b",")
        return (self._tail.join(heads) + self._tail) % tuple(numbers)
