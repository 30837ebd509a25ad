"""Reading a segment table, and the audio that its rows name."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from otolith.audio import probe, read_windows
from otolith.errors import OtolithError
from otolith.progress import warn
from otolith_training.data.columns import REQUIRED_COLUMNS, RESERVED_KEYS, column_key
from otolith_training.data.folder import segment_folder
from otolith_training.data.overlap import OverlapRule
from otolith_training.data.segments import SegmentTable
from otolith_training.data.sheet import PRESENCE, Sheet, find_sheet, read_text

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
