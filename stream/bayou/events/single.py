"""One event by the same rules as a batch, skipping what is known to need none."""

from collections.abc import Mapping
from typing import Any

from bayou.events import limits
from bayou.events.columns import TWICE
from bayou.events.fields import FEATURE, OUTSIDE, Field, Fields
from bayou.events.flatten import flatten_one
from bayou.events.records import plain_event
from bayou.events.values import Ordinary, read_feature
from bayou_core.errors import BadEvent

_NUMBERS = frozenset({float, int, bool})
_SCALARS = _NUMBERS | {str}


class Single:
    """What it remembers are facts about the settings, so threads may race to add them."""

    def __init__(self, fields: Fields, ordinary: Ordinary) -> None:
        self._fields = fields
        self._ordinary = ordinary
        # Keys that pass as they are with a number, those that do with an ordinary string, and non-features.
        self._numeric: set[str] = set()
        self._textual: set[str] = set()
        self._dropped: frozenset[str] = frozenset()

    def features(self, choices: Mapping[str, str], event: Mapping[Any, Any]) -> dict[str, Any]:
        if type(event) is not dict or self._fields.prefix or len(event) > limits.FIELDS:
            return self._read(event, choices, {})
        features, numeric = event, self._numeric
        for name in self._dropped:
            if type(features.get(name)) in _SCALARS:
                features = features.copy()
                del features[name]
        try:
            if not choices and numeric.issuperset(features) and type(sum(features.values(), 0.0)) is float:
                return features
        except (TypeError, ArithmeticError, ValueError):
            pass
        ordinary, textual = self._ordinary, self._textual
        rest = {
            name: value
            for name, value in features.items()
            if not (
                (value in ordinary and name in textual)
                if type(value) is str
                else (type(value) in _NUMBERS and name in numeric and name not in choices)
            )
        }
        if not rest:
            return features
        features = features.copy()
        for name in rest:
            del features[name]
        return self._read(rest, choices, features)

    def _read(
        self, event: Mapping[Any, Any], choices: Mapping[str, str], features: dict[str, Any]
    ) -> dict[str, Any]:
        """`features`, with those of the event added."""
        resolve = self._fields.of
        inside = outside = False
        blank = set()
        for path, value in flatten_one(plain_event(event)):
            field = resolve(path)
            name = field.name
            inside = inside or field.inside
            if name not in self._numeric:
                self._remember(field)
            if field.use != FEATURE:
                outside = outside or field.use == OUTSIDE
            elif name in features or name in blank:
                raise BadEvent(TWICE, name)
            elif type(value) is float and field.takes_any_number and name not in choices:
                features[name] = value
            elif (read := self._value(field, value, choices.get(name))) is None:
                blank.add(name)
            else:
                features[name] = read
        if outside and not inside:
            raise self._fields.featureless()
        return features

    def _value(self, field: Field, value: Any, choice: str | None) -> Any:
        number, text = reading = read_feature(field._replace(choice=choice) if choice else field, value)
        if number == number:
            return number
        if type(value) is str and field.takes_any_string and value not in self._ordinary:
            self._ordinary.note([value], [reading])
        return text

    def _remember(self, field: Field) -> None:
        if len(self._numeric) + len(self._textual) < 2 * limits.FIELDS:
            if field.takes_any_number:
                self._numeric.add(field.name)
            if field.takes_any_string:
                self._textual.add(field.name)
        if field.use != FEATURE and len(self._dropped) < 4 and field.name not in self._dropped:
            self._dropped |= {field.name}
