"""Every error that Bayou raises on purpose."""

from collections.abc import Hashable


class BayouError(Exception):
    """A failure whose message gives the cause and, where there is one, the remedy."""


class BadSetting(BayouError, ValueError):
    """The call itself is wrong: an invalid prior, kind, flag or combination of them."""


class BadModelFile(BayouError, ValueError):
    """A model file or snapshot is damaged, or is no model at all."""


class NewerFormat(BadModelFile):
    """A later release of Bayou wrote this file or snapshot."""


class BadEvent(BayouError, ValueError):
    """An event that cannot be learned or scored. The model is exactly as it was before.

    >>> str(BadEvent("must be finite", field="amount", row=3))
    "row 3: field 'amount': must be finite"
    """

    def __init__(self, cause: str, field: Hashable | None = None, row: int | None = None) -> None:
        super().__init__(cause, field, row)
        self.cause = cause
        self.field = field
        self.row = row

    def __str__(self) -> str:
        row = "" if self.row is None else f"row {self.row}: "
        field = "" if self.field is None else f"field {brief(self.field)}: "
        return row + field + self.cause


class LimitExceeded(BadEvent):
    """Learning this would take the model past one of the limits in `bayou_core.limits`."""


def brief(value: object) -> str:
    """A user's value, short enough for a message."""
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an integer of {value.bit_length()} bits"
    text = repr(value[:80] if isinstance(value, str | bytes) else value)
    return text if len(text) <= 60 else text[:57] + "..."
