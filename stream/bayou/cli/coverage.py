"""Whether a file speaks the model's language. What a model does not know, it leaves out without a fault."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from bayou_core import limits
from bayou_core.columns import Batch
from bayou_core.errors import brief
from bayou_core.families.bags import Bags
from bayou_core.model import BayesianNB

_NAMED = 5
_OFTEN = 0.1


class Coverage:
    def __init__(self, model: BayesianNB) -> None:
        features = model.features()
        self.features = dict.fromkeys(name for name, _ in features)
        self._seen: set[Hashable] = set()
        self._unknown: Counter[Hashable] = Counter()
        self._examples: dict[Hashable, str] = {}
        # A feature that is a number knows no string. Words, and a folded field, may be anything.
        self._known: dict[Hashable, Mapping[Hashable, float]] = {name: {} for name in self.features}
        for name, kind in features:
            if kind == "categorical" and not (found := model.statistics(name, kind=kind)).folded:
                self._known[name] = found.counts
            elif kind in ("categorical", "text"):
                self._known.pop(name, None)

    def add_batch(self, batch: Batch) -> None:
        self._seen.update(name for block in batch.blocks.values() for name in block.names)
        block = batch.blocks.get("categorical")
        for bag in block.bags if isinstance(block, Bags) else ():
            if bag.name in self._known:
                values = bag.tokens.values
                rows = np.bincount(bag.tokens.codes + 1, minlength=len(values) + 1)[1:].tolist()
                for value, count in zip(values, rows, strict=True):
                    self._add(bag.name, value, count)

    def add_one(self, x: Mapping[str, Any]) -> None:
        self._seen.update(x)
        for name, value in x.items():
            if name in self._known:
                self._add(name, value, 1)

    def _add(self, name: Hashable, value: object, rows: int) -> None:
        whole = isinstance(value, str) and len(value) <= limits.TOKEN_LENGTH
        if rows and whole and value not in self._known[name]:
            self._unknown[name] += rows
            self._examples.setdefault(name, brief(value))

    def findings(self, rows: int) -> Iterator[str]:
        absent = [name for name in self.features if name not in self._seen]
        names = ", ".join(map(brief, absent[:_NAMED])) + ", ..." * (len(absent) > _NAMED)
        if rows and 0 < len(absent) < len(self.features):
            yield f"no row has {len(absent):,} of the model's {len(self.features):,} features: {names}"
        elif rows and absent:
            yield f"no row has any of the model's features ({names}), so all get the class prior"
        for name, count in self._unknown.most_common(_NAMED):
            if count >= _OFTEN * rows:
                yield (
                    f"in {count / rows:.0%} of rows, field {brief(name)} was left out for a value that the "
                    f"model never learned, such as {self._examples[name]}"
                )
