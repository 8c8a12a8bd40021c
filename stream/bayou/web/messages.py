"""The bodies of requests, and how a wrong one is refused."""

import re
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import UNSET, Meta, UnsetType

from bayou.events.limits import NAME_CHARACTERS
from bayou.web.guard import Refusal
from bayou_core.errors import BadEvent

BODY_BYTES = 16 << 20
ROWS = 100_000
PROBABILITIES = 2_000_000
"""In one answer: its events × the model's classes."""

Features = Annotated[dict[str, Any], Meta(description="The event, as it would be on the topic.")]
Name = Annotated[str, Meta(min_length=1, max_length=NAME_CHARACTERS)]
Id = Annotated[Name | int, Meta(description="Ties an event to the label that comes later.")]
Label = Annotated[Name | int | float | bool, Meta(description="The event's true class.")]

_LOCATED = re.compile(r"(?P<cause>.*?)(?: - at `\$(?:\[(?P<row>\d+)\])?\.?(?P<field>[^`]*)`)?", re.DOTALL)
_NAMED = re.compile(r"Object (?P<fault>missing required|contains unknown) field `(?P<field>.*)`", re.DOTALL)


class Question(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """An event to predict. With an id it is also kept, until its label comes."""

    features: Features
    id: Id | None = None


class Lesson(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A labelled event, or the label of an event that was predicted with this id."""

    label: Label
    features: Features | UnsetType = UNSET
    id: Id | None = None


Item = TypeVar("Item", Question, Lesson)


class Body(Generic[Item]):
    """Reads one item or a list of them."""

    def __init__(self, item: type[Item]) -> None:
        either = item | list[item]  # type: ignore[valid-type]
        self._fields: tuple[str, ...] = item.__struct_fields__
        self._decoder = msgspec.json.Decoder(either)
        self._wide_decoder = msgspec.json.Decoder(either, float_hook=float)

    def read(self, body: bytes) -> Item | list[Item]:
        try:
            try:
                found: Item | list[Item] = self._decoder.decode(body)
            except msgspec.ValidationError:
                found = self._wide_decoder.decode(body)  # 1e999 gets through, to be refused by its name
        except msgspec.ValidationError as error:
            raise self._invalid(str(error)) from None
        except RecursionError:
            raise Refusal(422, "is nested too deeply", "body") from None
        except (msgspec.DecodeError, UnicodeError) as error:
            cause = str(error).removeprefix("JSON is malformed: ") if body.strip() else "it is empty"
            raise Refusal(400, f"is not valid JSON: {cause}", "body") from None
        if isinstance(found, list) and len(found) > ROWS:
            raise Refusal(413, f"has {len(found):,} events, and the limit is {ROWS:,}", "body")
        return found

    def _invalid(self, message: str) -> Refusal:
        located = _LOCATED.fullmatch(message)
        assert located
        cause, field = located["cause"], located["field"] or "body"
        if named := _NAMED.fullmatch(cause):
            known = f"is no field of this request, which takes {', '.join(self._fields)}"
            cause, field = "is missing" if "missing" in named["fault"] else known, named["field"][:200]
        row = int(located["row"][:9]) if located["row"] else None
        return Refusal(422, cause[:1].lower() + cause[1:], field.removesuffix("[...]"), row)


def refusal(fault: BadEvent, row: int | None) -> Refusal:
    """A bad event, under its field's name in the request."""
    field = "features" if fault.field is None else f"features.{str(fault.field)[:200]}"
    return Refusal(422, fault.cause, field, row)
