"""Raven selection tables, Audacity labels and CSV lists of events."""

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from otolith.errors import OtolithError
from otolith_training.data.columns import column_key
from otolith_training.data.sheet import (
    MISSING,
    PRESENCE,
    NotATableError,
    Sheet,
    find_sheet,
    read_text,
    split_lines,
)

_START = "Begin Time (s)", "Begin Time", "start_s", "Start Time (s)", "start_time", "start", "begin", "onset"
_END = "End Time (s)", "End Time", "end_s", "end", "stop", "offset"
_DURATION = "Delta Time (s)", "duration_s", "duration"
_FILE_OFFSET = "File Offset (s)"
_RAVEN_FILE = "Begin Path", "Begin File"
_CSV_FILE = "file", "filename", "path", "recording"
_LABEL = (
    "Annotation",
    "Label",
    "Species",
    "Class",
    "Category",
    "Call Type",
    "Sound Type",
    "Common Name",
    "Tag",
)
_NOT_LABELS = re.compile(
    r"selection|view|channel|group|confidence|score|notes?|comments?|remarks?|analyst|annotator"
    r"|(begin|end)(file|path|date|clock|hour|sample).*|(low|high)freq.*"
)
_MEASUREMENT = re.compile(r"\((s|k?Hz|dB.*|U|bits|samples|frames|%)\)$", re.IGNORECASE)
_ROUNDING_S = 0.01


@dataclass(frozen=True)
class Annotation:
    """A sound that someone marked. Times count from the start of the recording in which it begins."""

    start_s: float
    end_s: float
    label: str  # empty if it was given none
    channel: int = 1
    recording: str = ""  # as the table names it; empty if the table belongs to one recording
    end_recording: str = ""  # if it runs on into another recording


def read_annotations(path: Path, *, label_column: str | None = None) -> list[Annotation]:
    """Read a file in any of the three formats. A selection that Raven lists for each view comes once."""
    text = read_text(path)
    if sheet := find_sheet(path, text, _is_header):
        return _read_sheet(sheet, label_column)
    return _read_audacity(path, text)


def _is_header(keys: set[str]) -> bool:
    def has(*names: str) -> bool:
        return not keys.isdisjoint(map(column_key, names))

    return has(*_START, _FILE_OFFSET) and (has(*_END, *_DURATION) or has("Selection"))


def _read_sheet(sheet: Sheet, label_column: str | None) -> list[Annotation]:
    if _is_segment_table(sheet):
        raise NotATableError(f"{sheet.path} is a segment table, not a list of annotations.")
    if not sheet.rows:
        return []
    blank = [""] * len(sheet.rows)
    file_column = sheet.find(*_RAVEN_FILE, *_CSV_FILE)
    recordings = sheet.column(file_column) if file_column else blank
    if file_column:
        sheet.require([bool(name) for name in recordings], f"{file_column} is blank.")
    end_column = sheet.find("End Path", "End File")
    ends_in = sheet.column(end_column) if end_column else blank
    label_column = _label_column(sheet, label_column)
    labels = sheet.column(label_column) if label_column else blank
    number_column = sheet.find("Selection")
    numbers = sheet.column(number_column) if number_column else blank
    start_s, end_s = _times(sheet, recordings)
    annotations = [
        Annotation(
            start, end, _clean(label), channel, file, last if _file_name(last) != _file_name(file) else ""
        )
        for start, end, label, channel, file, last in zip(
            start_s.tolist(),
            end_s.tolist(),
            labels,
            sheet.channels().tolist(),
            recordings,
            ends_in,
            strict=True,
        )
    ]
    return [annotation for _, annotation in dict.fromkeys(zip(numbers, annotations, strict=True))]


def _times(sheet: Sheet, recordings: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Over several files, Raven's begin and end times add up; only `File Offset (s)` locates a row."""
    start, end, duration, offset = (sheet.find(*names) for names in (_START, _END, _DURATION, [_FILE_OFFSET]))
    start_s = sheet.numbers(start or offset or "")
    if start and end:
        end_s = sheet.numbers(end)
    elif duration:
        end_s = start_s + sheet.numbers(duration)
    else:
        raise _needs_measurement(sheet, "does not say when its selections end", "Delta Time")
    if offset:
        shift_s = sheet.numbers(offset) - start_s
        if any(recordings):
            start_s, end_s = sheet.numbers(offset), end_s + shift_s
        elif np.abs(shift_s).max() > _ROUNDING_S:
            raise _needs_measurement(sheet, "covers several recordings without naming them", "Begin File")
    elif sheet.find(*_RAVEN_FILE) and len(set(recordings)) > 1:
        raise _needs_measurement(sheet, "has times that add up over several recordings", "File Offset")
    return _checked(sheet, start_s, end_s)


def _checked(sheet: Sheet, start_s: np.ndarray, end_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sheet.require(start_s >= -_ROUNDING_S, "the annotation starts before the recording does.")
    sheet.require(end_s >= start_s, "the annotation ends before it starts.")
    return np.maximum(start_s, 0), np.maximum(end_s, 0)


def _needs_measurement(sheet: Sheet, problem: str, measurement: str) -> OtolithError:
    return OtolithError(
        f"{sheet.path} {problem}. In Raven, add the measurement {measurement} and save it again."
    )


def _is_segment_table(sheet: Sheet) -> bool:
    """Its columns are much like those of a list of events, but the rest hold only ones and zeros."""
    if not all(map(sheet.find, ("file", "start_s", "end_s"))) or sheet.find(*_LABEL):
        return False
    cells = {cell.casefold() for name in _free_columns(sheet) for cell in sheet.column(name)}
    return bool(cells) and cells <= PRESENCE.keys()


def _free_columns(sheet: Sheet) -> list[str]:
    """Those that do not place or measure a sound, or comment on it."""
    taken = {sheet.find(*names) for names in (_START, _END, _DURATION, _CSV_FILE)}
    return [
        name
        for name in sheet.names
        if name and name not in taken
        if not _NOT_LABELS.fullmatch(column_key(name)) and not _MEASUREMENT.search(name)
        if column_key(name) != column_key(_FILE_OFFSET)
    ]


def _label_column(sheet: Sheet, requested: str | None) -> str | None:
    """The one column in use that is named like a label or, failing that, the one free column in use."""
    free = _free_columns(sheet)
    if requested:
        if found := sheet.find(requested):
            return found
        raise OtolithError(
            f"{sheet.path} has no column {requested!r}. It has: {', '.join(free or sheet.names)}."
        )
    in_use = [name for name in free if any(map(_clean, sheet.column(name)))]
    candidates = [name for name in in_use if column_key(name) in map(column_key, _LABEL)] or in_use
    if len(candidates) > 1:
        raise OtolithError(
            f"{sheet.path}: the labels could be in any of the columns {', '.join(map(repr, candidates))}. "
            "Choose one with `otolith segments --label-column`."
        )
    return candidates[0] if candidates else None


def _read_audacity(path: Path, text: str) -> list[Annotation]:
    """Lines of start, end and label. A line that starts with a backslash gives a label's frequencies."""
    rows = [(line, cells) for line, cells in split_lines(path, text, "\t") if cells[0] != "\\"]
    timed = [len(cells) > 1 and all(re.match(r"-?[.,]?\d", cell) for cell in cells[:2]) for _, cells in rows]
    if rows and not any(timed):
        raise NotATableError(
            f"{path} is not a Raven table (no Begin Time (s) column), Audacity labels (no lines of start, "
            "end and label between tabs), or a CSV with the columns start_s, end_s and label."
        )
    padded = [(line, [cells[0], "".join(cells[1:2]), " ".join(cells[2:])]) for line, cells in rows]
    sheet = Sheet(path, ["the start", "the end", "label"], padded, "\t")
    start_s, end_s = _checked(sheet, sheet.numbers("the start"), sheet.numbers("the end"))
    return list(map(Annotation, start_s.tolist(), end_s.tolist(), map(_clean, sheet.column("label"))))


def _clean(label: str) -> str:
    """pandas writes the code 9 as 9.0 once its column has a blank."""
    label = re.sub(r"^(\d+)\.0$", r"\1", " ".join(label.split()))
    return "" if label.casefold() in MISSING else label


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name
