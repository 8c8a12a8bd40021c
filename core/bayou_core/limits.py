"""How large a model and its inputs may grow. The manual's reference page explains each limit."""

MAGNITUDE = 1e100
"""Of a number. Its square, times any total weight, stays finite."""

WEIGHT = 1e30
"""Of an event's weight, a word's count or a pseudo-count."""

CLASSES = 16_384
FEATURES = 100_000

CELLS = 2**25
"""Classes × the numbers kept per class: 8 for a numeric feature, 1 for a category or word. 256 MiB."""

MERGED_CELLS = 2 * CELLS
"""Shards that are each within the limits may differ, so their merge has more room."""

NAME_LENGTH = 1_000
"""Characters in a label or a feature's name."""

TOKEN_LENGTH = 200
"""A longer category or word is kept as its beginning and a digest."""

CATEGORIES = 65_536
CATEGORY_BUCKETS = 4_096
WORDS = 2**20
WORD_BUCKETS = 2**18
"""A field with more distinct values than its limit is folded into that many hashed buckets."""

SECONDS = 1e11
"""Of an event's time since 1970. It reaches the year 5138, and catches milliseconds given by mistake."""
