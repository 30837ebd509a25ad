"""A segment table's column names, and when two spellings are one name."""

import re
from collections.abc import Collection
from dataclasses import replace

from otolith_training.data.segments import SegmentTable


def column_key(name: str) -> str:
    """`Begin Time (s)`, `begin_time_s` and `BeginTime[s]` are one column."""
    return re.sub(r"[\W_]+", "", name.casefold())


REQUIRED_COLUMNS = ("file", "start_s", "end_s")
NOTE_COLUMNS = ("note", "notes", "comment", "comments", "remark", "remarks")
RESERVED_KEYS = frozenset(map(column_key, (*REQUIRED_COLUMNS, *NOTE_COLUMNS, "group", "channel")))


def respell(names: Collection[str], classes: Collection[str]) -> list[str]:
    """Spell names as a model does its classes: `Burst pulses` is `burst_pulses`."""
    spellings = {column_key(name): name for name in classes if name not in names}
    return [name if name in classes else spellings.pop(column_key(name), name) for name in names]


def respell_classes(table: SegmentTable, classes: list[str]) -> SegmentTable:
    return replace(table, classes=respell(table.classes, classes))
