"""Records, dicts and tables to columns, by one set of rules.

`decoder` and `records` decode bytes, `flatten` turns nested events into named columns, `fields` says what
each name is for, `values` and `times` what each value means, and `reader` puts them together.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayou.events.reader import Events, Reader

__all__ = ["Events", "Reader"]


def __getattr__(name: str) -> Any:
    # Lazy, so that the rules can be imported without numba.
    if name not in __all__:
        raise AttributeError(name)
    from bayou.events import reader

    return getattr(reader, name)
