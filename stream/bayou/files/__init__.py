"""Files of events: CSV, TSV, JSON Lines, JSON and Parquet, gzipped or not, in bounded memory."""

from bayou.files.event_file import EventFile, Records
from bayou.files.source import BadFile

__all__ = ["BadFile", "EventFile", "Records"]
