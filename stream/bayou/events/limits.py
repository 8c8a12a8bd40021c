"""The largest event that Bayou reads. One past any of these is rejected, and reading goes on."""

RECORD_BYTES = 8 * 1024 * 1024
DEPTH = 32
FIELDS = 100_000
"""Keys and list items in one event, at every level. A list of words counts once."""
NAME_CHARACTERS = 500
"""For a dotted name, a label and an id."""
TEXT_CHARACTERS = 1_000_000

TOO_DEEP = f"is nested more than {DEPTH} levels deep"
TOO_WIDE = f"has more than {FIELDS:,} fields"
TOO_LARGE = f"is larger than {RECORD_BYTES >> 20} MiB"
