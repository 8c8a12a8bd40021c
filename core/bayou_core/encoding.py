"""Events and columns to validated input for each family. A declared kind decides which, else the type."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayou_core.columns import Batch, Coded, Faults
from bayou_core.errors import BadEvent, brief
from bayou_core.families import FAMILIES, FAMILY_OF_KIND
from bayou_core.families.base import Part, Values
from bayou_core.spec import Spec
from bayou_core.values import NUMBERS, is_missing

Column = NDArray[Any] | Coded | Sequence[Any]
Event = dict[str, Values]
"""One event's validated values, by family."""

_KIND_OF_TYPE = {float: "number", int: "number", bool: "number", str: "categorical", list: "text"}


def encode_one(spec: Spec, x: Mapping[Any, Any]) -> Event:
    """Raises `BadEvent`."""
    if type(x) is not dict:
        if not hasattr(x, "items"):
            raise BadEvent(f"an event must be a dict of features, not {brief(x)}")
        x = dict(x.items())
    groups: dict[str, Any] = {}
    declared, default = spec.declared, spec.default_kind
    if default and not declared:
        groups[FAMILY_OF_KIND[default]] = x
    elif not declared and {str}.issuperset(map(type, x.values())):
        groups["categorical"] = x
    else:
        for name, value in x.items():
            family = FAMILY_OF_KIND[
                declared.get(name) or _KIND_OF_TYPE.get(type(value)) or _kind(name, value)
            ]
            if family in groups:
                groups[family][name] = value
            elif family:
                groups[family] = {name: value}
    for family, values in groups.items():
        groups[family] = FAMILIES[family].clean_event(spec, values)
    return groups


def encode(
    spec: Spec,
    size: int,
    columns: Iterable[tuple[Hashable, Column]] = (),
    matrix: tuple[Sequence[Hashable], NDArray[Any]] | None = None,
) -> Batch:
    """A batch of `size` events. A bad value raises nothing: its row is listed in the batch's faults.

    Numbers are quickest in `matrix`, as names and an array [event, feature], and strings as `Coded`.
    A name may come twice, with its numbers and with its strings.
    """
    faults: Faults = {}
    parts: dict[str, list[Part]] = {}
    if matrix is not None and len(matrix[0]):
        names, values = matrix
        for family, places in _places(spec, names).items():
            whole = len(places) == len(names)
            parts[family] = [matrix if whole else ([names[place] for place in places], values[:, places])]
    for name, column in columns:
        kind = spec.kind(name)
        if kind == "ignore":
            continue
        if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
            parts.setdefault(FAMILY_OF_KIND[kind or "number"], []).append(([name], column[:, None]))
            continue
        coded = column if isinstance(column, Coded) else Coded.of(column)
        for family, part in (
            {FAMILY_OF_KIND[kind]: coded} if kind else _by_type(name, coded, faults)
        ).items():
            parts.setdefault(family, []).append(([name], part))
    blocks = {
        family: FAMILIES[family].block(spec, size, of, faults) for family, of in parts.items() if family
    }
    return Batch(size, blocks, faults)


def _places(spec: Spec, names: Sequence[Hashable]) -> Mapping[str, Sequence[int]]:
    if not spec.declared:
        return {FAMILY_OF_KIND[spec.default_kind or "number"]: range(len(names))}
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(FAMILY_OF_KIND[spec.kind(name) or "number"], []).append(place)
    return places


def _by_type(name: Hashable, column: Coded, faults: Faults) -> dict[str, Coded]:
    kinds = {_KIND_OF_TYPE.get(found) for found in set(map(type, column.values))}
    if len(kinds) == 1 and (kind := kinds.pop()):
        return {kind: column}
    codes: dict[str, list[int]] = {}
    errors = {}
    for code, value in enumerate(column.values):
        try:
            codes.setdefault(_kind(name, value), []).append(code)
        except BadEvent as error:
            errors[code] = error
    faults.update(column.rows_of(errors))
    parts = {}
    for kind, kept in codes.items():
        table = np.full(len(column.values), -1)
        table[kept] = range(len(kept))
        parts[FAMILY_OF_KIND[kind]] = Coded([column.values[code] for code in kept], column.recode(table))
    return parts


def _kind(name: Hashable, value: Any) -> str:
    if is_missing(value):
        return "ignore"
    if isinstance(value, str):
        return "categorical"
    if isinstance(value, NUMBERS) and not isinstance(value, np.timedelta64):
        return "number"
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return "text"
    raise BadEvent(
        f"a {type(value).__name__} is not a number, flag, string or list of words; "
        "convert it, or declare the field's kind, which may be 'ignore'",
        name,
    )
