"""The rules of `fields`, `values` and `times`, applied to whole columns: once per distinct value."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayou.events.fields import CATEGORY, CODES, FEATURE, IGNORED, OUTSIDE, TEXT, Field, Fields
from bayou.events.flatten import Flat
from bayou.events.values import Ordinary, are_plain_ids, out_of_range, read_amounts, read_feature, read_id
from bayou_core.columns import Batch, Coded, Faults, Floats
from bayou_core.encoding import encode
from bayou_core.errors import BadEvent
from bayou_core.spec import Spec

Column = Floats | Coded
TWICE = "is given twice, once nested and once with dots in its name"


class _Plan(NamedTuple):
    """What becomes of each row of `Flat.numbers`."""

    rows: NDArray[np.intp]
    places: dict[str, int]
    """The features that need no rule, by name, as positions in `rows`."""
    special: list[tuple[int, Field]]
    roles: list[tuple[int, Field]]


class Columns:
    def __init__(self, spec: Spec, fields: Fields, ordinary: Ordinary) -> None:
        self._spec = spec
        self._fields = fields
        self._ordinary = ordinary
        self._plan = functools.lru_cache(maxsize=16)(self._make_plan)

    def _make_plan(self, paths: tuple[str, ...]) -> _Plan:
        plain: dict[str, int] = {}
        special, roles = [], []
        for row, field in enumerate(map(self._fields.of, paths)):
            if field.use == FEATURE:
                if field.takes_any_number and field.name not in plain:
                    plain[field.name] = row
                else:
                    special.append((row, field))
            elif field.use not in (IGNORED, OUTSIDE):
                roles.append((row, field))
        names = sorted(plain)
        rows = np.array([plain[name] for name in names], np.intp)
        return _Plan(rows, {name: at for at, name in enumerate(names)}, special, roles)

    def roles(self, flat: Flat) -> dict[str, list[tuple[Field, Column]]]:
        """The columns of each role, the best match first."""
        found: list[tuple[Field, Column]]
        found = [(field, flat.numbers[row]) for row, field in self._plan(flat.names).roles]
        found += [(self._fields.of(path), column) for path, column in flat.others]
        roles = defaultdict(list)
        for field, column in found:
            if field.use not in (FEATURE, IGNORED, OUTSIDE):
                roles[field.use].append((field, column))
        return {
            role: sorted(columns, key=lambda each: (each[0].rank, each[0].name))
            for role, columns in roles.items()
        }

    def featureless(self, flat: Flat) -> list[int]:
        """The rows that have values, but none in the features object."""
        inside, outside = np.zeros((2, flat.size), np.bool_)
        columns: list[tuple[str, Column]] = [*zip(flat.names, flat.numbers, strict=True), *flat.others]
        for path, column in columns:
            if self._fields.of(path).inside:
                inside |= _present(column)
                if inside.all():
                    return []
        for path, column in columns:
            if self._fields.of(path).use == OUTSIDE:
                outside |= _present(column)
        return list(map(int, np.flatnonzero(outside & ~inside)))

    def features(self, flat: Flat, choices: Mapping[str, str]) -> Batch:
        """The features, encoded. Of a row's faults, it keeps that of the first field by name."""
        plan = self._plan(flat.names)
        matrix = flat.numbers[plan.rows]
        groups: dict[str, list[tuple[Field, Column]]] = defaultdict(list)
        for row, field in plan.special:
            groups[field.name].append((field, flat.numbers[row]))
        for path, column in flat.others:
            if (field := self._fields.of(path)).use == FEATURE:
                groups[field.name].append((field, column))
        for name in plan.places.keys() & (groups.keys() | choices.keys()):
            row = plan.rows[plan.places[name]]
            groups[name].append((self._fields.of(flat.names[row]), flat.numbers[row]))

        faults = dict(flat.faults)
        columns: list[tuple[str, Column]] = []
        for name, group in sorted(groups.items()):
            numbers, texts = self._feature(group, choices.get(name), faults)
            if name in plan.places:
                matrix[plan.places[name]] = math.nan if numbers is None else numbers
            elif numbers is not None:
                columns.append((name, numbers))
            if texts is not None:
                columns.append((name, texts))
        batch = encode(self._spec, flat.size, columns, (tuple(plan.places), matrix.T))
        batch.faults.update(faults)
        return batch

    def _feature(
        self, group: list[tuple[Field, Column]], choice: str | None, faults: Faults
    ) -> tuple[Floats | None, Coded | None]:
        """One feature's numbers and its strings, from all the columns that bear its name."""
        if len(group) > 1:
            twice = np.sum([_present(column) for _, column in group], axis=0) > 1
            add_faults(faults, twice, lambda _: BadEvent(TWICE, group[0][0].name))
        numbers = texts = None
        for field, column in group:
            new_numbers, new_texts = self._read(
                field._replace(choice=choice) if choice else field, column, faults
            )
            if new_numbers is not None:
                numbers = new_numbers if numbers is None else np.fmax(numbers, new_numbers)
            if new_texts is not None:
                texts = new_texts if texts is None else _coalesced(texts, new_texts)
        return numbers, texts

    def _read(self, field: Field, column: Column, faults: Faults) -> tuple[Floats | None, Coded | None]:
        if isinstance(column, Coded):
            if field.takes_any_string and self._ordinary.has_all(column.values):
                return None, column
            if field.takes_any_number and (amounts := read_amounts(column.values)):
                return np.array([*amounts, math.nan])[column.codes], None
        elif not (field.fault or field.choice == CODES or field.holds in (CATEGORY, TEXT)):
            if field.range:
                outside = (column < field.range[0]) | (column > field.range[1])
                add_faults(faults, outside, lambda row: out_of_range(field, column[row]))
                return np.where(outside, math.nan, column), None
            return column, None
        read = _mapped(column, functools.partial(read_feature, field), faults)
        numbers, texts = zip(*(each or (math.nan, None) for each in (*read.values, None)), strict=True)
        if field.takes_any_string and isinstance(column, Coded):
            self._ordinary.note(column.values, read.values)
        table = np.array(numbers)
        return (
            None if np.isnan(table).all() else table[read.codes],
            distinct(Coded(texts, read.codes), unique=False) if any(texts) else None,
        )


def read_role(columns: Iterable[tuple[Field, Column]], read: Callable[..., Any], faults: Faults) -> Coded:
    """Each row's value from the first column that has one. A value may be listed more than once."""
    parts = []
    for field, column in columns:
        rule = functools.partial(_refuse, field) if field.fault else functools.partial(read, name=field.name)
        parts.append(distinct(_mapped(column, rule, faults), unique=False))
    return functools.reduce(_coalesced, parts)


def read_ids(columns: list[tuple[Field, Column]], faults: Faults) -> list[str | None]:
    """Ids are all distinct, so the usual ones are spared the rule for each value."""
    (field, column), *others = columns
    alone = not others and not field.fault
    if (
        alone
        and not isinstance(column, Coded)
        and ((np.abs(column) < 2**53) & (column == np.floor(column))).all()
    ):
        return list(map(repr, column.astype(np.int64).tolist()))
    if not (alone and isinstance(column, Coded) and are_plain_ids(column.values)):
        column = read_role(columns, read_id, faults)
    return list(map([*column.values, None].__getitem__, column.codes.tolist()))


def read_numeric_role(
    columns: Iterable[tuple[Field, Column]],
    read: Callable[[Any, str], float | None],
    read_numbers: Callable[[Floats], Floats],
    faults: Faults,
    result: Floats,
) -> Floats:
    """`result`, overlaid with the value of each row that has one."""
    parts = []
    for field, column in columns:
        if isinstance(column, Coded) or field.fault:
            coded = read_role([(field, column)], read, faults)
            parts.append(np.array([*coded.values, math.nan], np.float64)[coded.codes])
        else:
            parts.append(read_numbers(column))
    for part in reversed(parts):
        result = np.where(np.isnan(part), result, part)
    return result


def distinct(column: Coded, *, unique: bool = True) -> Coded:
    """Without None among its values and, if `unique`, with each of them once."""
    if not unique and None not in column.values:
        return column
    index: dict[Any, int] = {}
    values: list[Any] = []
    table = []
    for at, value in enumerate(column.values):
        code = -1 if value is None else index.setdefault((type(value), value) if unique else at, len(index))
        if code == len(values):
            values.append(value)
        table.append(code)
    return Coded(values, column.recode(table))


def add_faults(faults: Faults, rows: NDArray[np.bool_], fault: Callable[[int], BadEvent]) -> None:
    for row in np.flatnonzero(rows).tolist():
        if row not in faults:
            faults[row] = fault(row)


def _mapped(column: Column, rule: Callable[[Any], Any], faults: Faults) -> Coded:
    """The rule's result for each distinct value, or None where it raised."""
    if not isinstance(column, Coded):
        column = Coded.of_floats(column)
    results: list[Any] = []
    errors = {}
    remaining = iter(column.values)
    while len(results) < len(column.values):
        try:
            results.extend(map(rule, remaining))
        except BadEvent as error:
            errors[len(results)] = BadEvent(error.cause, error.field)
            results.append(None)
    for row, fault in column.rows_of(errors).items():
        faults.setdefault(row, fault)
    return Coded(results, column.codes)


def _refuse(field: Field, _: object) -> None:
    raise BadEvent(str(field.fault), field.name)


def _present(column: Column) -> NDArray[np.bool_]:
    return column.codes >= 0 if isinstance(column, Coded) else ~np.isnan(column)


def _coalesced(first: Coded, second: Coded) -> Coded:
    codes = np.where((first.codes < 0) & (second.codes >= 0), second.codes + len(first.values), first.codes)
    return Coded([*first.values, *second.values], codes)
