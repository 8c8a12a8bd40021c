"""Categories and words, counted at each time scale."""

from collections.abc import Collection, Hashable

import numpy as np

from bayou_core.adaptive.marginals import KNOWN
from bayou_core.adaptive.state import SCALES
from bayou_core.columns import Rows
from bayou_core.families import token_kernels
from bayou_core.families.base import Table
from bayou_core.families.categorical import Categorical
from bayou_core.families.text import Text
from bayou_core.families.token_kernels import DISTINCT
from bayou_core.families.tokens import Tokens


class Fading(Tokens):
    planes = SCALES

    def reserve(self, name: Hashable, tokens: Collection[Hashable]) -> list[int]:
        """Each token's row, made if need be. It adds to the vocabulary's size only once learned."""
        known = self.fields.get(name)
        if known and None not in (found := list(map(known.tokens.get, tokens))):
            return found  # type: ignore[return-value]
        size, plain = (len(known.rows), known.buckets is None) if known else (0, True)
        rows = self.admit(name, tokens)
        if known := self.fields.get(name):
            if (plain and known.buckets is not None) or (not size and self.support(self.spec, name)):
                held = np.array(list(known.rows.values()))
                held = held[self.cells[held].any(axis=(1, 2)) | bool(self.support(self.spec, name))]
                self.meta[held, KNOWN], size = 1.0, len(held)
            self.meta[known.head, DISTINCT] = size
        return rows

    def absorb(self, table: Table, columns: Rows) -> None:
        """To the kernel that adds counts, each class at each scale is one more class."""
        rows = [row for name, folded, tokens in table.keys for row in self.admit(name, tokens, folded)]
        self.meta[rows, KNOWN] = 1.0
        token_kernels.combine(
            self.cells.reshape(len(self.cells), self.cells.shape[1] * SCALES, 1),
            self.meta,
            np.array(rows, np.intp),
            (columns[:, None] * SCALES + np.arange(SCALES)).ravel(),
            np.array(table.cells, order="C").reshape(len(rows), len(columns) * SCALES, 1),
        )


class FadingCategories(Fading, Categorical):
    pass


class FadingText(Fading, Text):
    pseudo_count = 0.1
    """Less than the exact model's, which would drown the few words that a short memory holds."""
