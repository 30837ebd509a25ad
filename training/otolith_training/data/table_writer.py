"""Writing a segment table. Unlike reading one, it needs no extra."""

import csv
import os
from pathlib import Path

import numpy as np

from otolith.atomic import replacing
from otolith.errors import OtolithError
from otolith.text import as_text, printable
from otolith_training.data.columns import RESERVED_KEYS, column_key
from otolith_training.data.segments import SegmentTable


def write_table(table: SegmentTable, path: Path | str) -> None:
    """Write a CSV whose paths are relative to it. It has a `channel` column only where that is needed."""
    path = Path(path)
    if reserved := [name for name in table.classes if column_key(name) in RESERVED_KEYS]:
        raise OtolithError(f"A class cannot be named {reserved[0]!r}: a segment table uses that column.")
    folder = path.parent.resolve()
    relative = {file: as_text(Path(os.path.relpath(file, folder)).as_posix()) for file in set(table.files)}
    if garbled := sorted(printable(name) for name in relative.values() if printable(name) != name):
        raise OtolithError(f"The name {garbled[0]} is not UTF-8, so a table cannot hold it. Rename it.")
    columns = {
        "file": [relative[file] for file in table.files],
        "start_s": [np.format_float_positional(time, trim="-") for time in table.start_s],
        "end_s": [np.format_float_positional(time, trim="-") for time in table.end_s],
        "group": [as_text(printable(str(group))) for group in table.groups],
    }
    if (table.channels != 1).any():
        columns["channel"] = [str(channel) for channel in table.channels]
    for name, labels in zip(table.classes, table.labels.T, strict=True):
        columns[as_text(name)] = ["" if np.isnan(label) else f"{label:g}" for label in labels]
    with replacing(path.resolve()) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
