"""Events as Raven selection tables and Audacity label tracks. Over several files, times add up."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple, TextIO

from otolith.inference.events import Event
from otolith.text import as_text, printable

RAVEN_COLUMNS = [
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Begin Path",
    "File Offset (s)",
    "Annotation",
    "Score",
]


class FileEvents(NamedTuple):
    path: str
    sample_rate: int
    channels: int
    duration_s: float
    events: list[Event]


def write_raven(files: Iterable[FileEvents], out: TextIO) -> None:
    out.write("\t".join(RAVEN_COLUMNS) + "\n")
    selections = count(1)
    for offset_s, file, labels in _end_to_end(files):
        band_and_path = f"0.0\t{file.sample_rate / 2}\t{_cell(printable(file.path))}"
        out.writelines(
            f"{next(selections)}\tSpectrogram 1\t{channel}\t"
            f"{offset_s + start_s:.9f}\t{offset_s + end_s:.9f}\t"
            f"{band_and_path}\t{start_s:.9f}\t{labels[label]}\t{score:.6f}\n"
            for start_s, end_s, channel, label, score in file.events
        )


def write_audacity(files: Iterable[FileEvents], out: TextIO) -> None:
    for offset_s, file, labels in _end_to_end(files):
        for start_s, end_s, channel, label, _ in file.events:
            where = f" (channel {channel})" if file.channels > 1 else ""
            out.write(f"{offset_s + start_s:.6f}\t{offset_s + end_s:.6f}\t{labels[label]}{where}\n")


def _end_to_end(files: Iterable[FileEvents]) -> Iterator[tuple[float, FileEvents, dict[str, str]]]:
    """Each file, with the time at which it starts and its labels as cells."""
    offset_s = 0.0
    for file in files:
        yield offset_s, file, {label: _cell(label) for label in {event.label for event in file.events}}
        offset_s += file.duration_s


def _cell(text: str) -> str:
    """Neither Raven nor Audacity has a way to quote a tab or a line break."""
    return as_text(text).translate({9: " ", 10: " ", 13: " "})
