"""Segment tables on disk, and the audio of their rows."""

import csv
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from otolith.atomic import replacing
from otolith.audio import probe, read_windows
from otolith.errors import OtolithError
from otolith.progress import warn
from otolith.text import as_text, printable
from otolith_training.data.folder import segment_folder
from otolith_training.data.overlap import OverlapRule
from otolith_training.data.segments import SegmentTable
from otolith_training.data.sheet import PRESENCE, Sheet, column_key, find_sheet, read_text

__all__ = [
    "SegmentTable",
    "check_recordings_exist",
    "check_replaceable",
    "check_rows_fit",
    "read_table",
    "table_windows",
    "write_table",
]

REQUIRED_COLUMNS = ("file", "start_s", "end_s")
NOTE_COLUMNS = ("note", "notes", "comment", "comments", "remark", "remarks")
RESERVED_KEYS = frozenset(map(column_key, (*REQUIRED_COLUMNS, *NOTE_COLUMNS, "group", "channel")))
ROUNDING_S = 0.0015  # Two times that were each rounded to a millisecond.


def read_table(path: Path | str, *, window_s: float = 3.0) -> SegmentTable:
    """Read a CSV, or cut a folder of audio with annotation files into segments of `window_s`."""
    path = Path(path)
    if path.is_dir():
        return segment_folder(path, OverlapRule(window_s))
    sheet = find_sheet(path, read_text(path), _is_header)
    if sheet is None:
        raise OtolithError(
            f"{path} is not a segment table: it needs the columns file, start_s, end_s and group, and one "
            "for each class. For Raven or Audacity files, give their folder or run `otolith segments`."
        )
    return _from_sheet(sheet)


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


def check_replaceable(path: Path) -> None:
    """Refuse to write a table over a file of another kind, such as the annotations that it came from."""
    if path.suffix.lower() != ".csv":
        raise OtolithError(f"{path}: a segment table's name must end in .csv.")
    if path.exists() and (text := read_text(path)):
        sheet = find_sheet(path, text, _is_header)
        if not (sheet and sheet.find("group")) or sheet.find("label"):
            raise OtolithError(f"{path} exists and is not a segment table. Choose another name.")


def check_recordings_exist(table: SegmentTable) -> None:
    if missing := sorted(file for file in set(table.files) if not file.is_file()):
        raise OtolithError(
            f"{len(missing)} of the table's recordings cannot be found, the first being {missing[0]}. "
            "Paths are relative to the table."
        )


def respell(names: Collection[str], classes: Collection[str]) -> list[str]:
    """Spell names as a model does its classes: `Burst pulses` is `burst_pulses`."""
    spellings = {column_key(name): name for name in classes if name not in names}
    return [name if name in classes else spellings.pop(column_key(name), name) for name in names]


def respell_classes(table: SegmentTable, classes: list[str]) -> SegmentTable:
    return replace(table, classes=respell(table.classes, classes))


def check_rows_fit(table: SegmentTable, window_s: float) -> None:
    """Refuse rows longer than a model's window: their labels do not say which part holds the sound."""
    long = np.flatnonzero(table.duration_s > window_s + ROUNDING_S)
    if long.size:
        row = long[0]
        raise OtolithError(
            f"{long.size} of the table's rows are longer than the model's {window_s:g} s window, the first "
            f"being {table.files[row].name} from {table.start_s[row]:g} to {table.end_s[row]:g} s. "
            f"Cut the annotations into windows with `otolith segments FOLDER --window {window_s:g}`."
        )


def table_windows(
    table: SegmentTable, *, sample_rate: int, window_s: float | None = None
) -> Iterator[tuple[int, np.ndarray, float]]:
    """Yield `(row index, mono samples, bandwidth_hz)` for every row, file by file.

    Given the model's `window_s`, longer rows are an error, and no row yields more than a window.
    """
    check_recordings_exist(table)
    if window_s is not None:
        check_rows_fit(table, window_s)
    limit = None if window_s is None else round(window_s * sample_rate)
    sources: dict[tuple[Path, int], list[int]] = defaultdict(list)
    for row in np.argsort(table.start_s, kind="stable").tolist():
        sources[table.files[row], int(table.channels[row])].append(row)
    for (file, channel), rows in sorted(sources.items()):
        spans = [(float(table.start_s[row]), float(table.end_s[row])) for row in rows]
        windows = read_windows(file, spans, sample_rate=sample_rate, channel=channel)
        bandwidth_hz = probe(file).sample_rate / 2
        for row, samples in zip(rows, windows, strict=True):
            yield row, samples[:limit], bandwidth_hz


def _is_header(keys: set[str]) -> bool:
    return keys.issuperset(map(column_key, REQUIRED_COLUMNS))


def _from_sheet(sheet: Sheet) -> SegmentTable:
    classes = [name for name in sheet.names if name and column_key(name) not in RESERVED_KEYS]
    if not classes:
        raise OtolithError(f"{sheet.path} has no class columns. Add one for each class, holding 1 or 0.")
    if not sheet.rows:
        raise OtolithError(f"{sheet.path} has a header but no rows.")
    file, start, end = (sheet.find(name) or name for name in REQUIRED_COLUMNS)
    names = sheet.column(file)
    sheet.require([bool(name) for name in names], f"{file} is blank.")
    start_s, end_s = sheet.numbers(start), sheet.numbers(end)
    sheet.require(start_s >= 0, f"{start} is negative.")
    sheet.require(end_s > start_s, f"{end} must be later than {start}.")
    if not sheet.find("group"):
        warn(f"{sheet.path} has no group column, so each recording is its own group.")
    groups = sheet.column(sheet.find("group") or file)
    sheet.require([bool(group) for group in groups], "group is blank. Name the station, day or recording.")
    folder = sheet.path.parent.resolve()
    paths = {name: Path(os.path.normpath(folder / name.replace("\\", "/"))) for name in set(names)}
    return SegmentTable(
        files=np.array([paths[name] for name in names], dtype=object),
        start_s=start_s,
        end_s=end_s,
        channels=sheet.channels(),
        groups=np.array(groups),
        labels=np.column_stack([_labels(sheet, name) for name in classes]),
        classes=classes,
    )


def _labels(sheet: Sheet, name: str) -> np.ndarray:
    cells = sheet.column(name)
    labels = [PRESENCE.get(cell.casefold()) for cell in cells]
    if None in labels:
        row = labels.index(None)
        raise sheet.error(
            row,
            f"class {name!r} is {cells[row]!r}, but must be 1, 0 or blank. "
            "If the column is not a class, remove it or name it notes.",
        )
    return np.array(labels, dtype=np.float32)
