"""The output formats of `otolith classify`. Each writes a file's rows as soon as that file is done."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import TextIO

from otolith.inference.events import Event, merge_events
from otolith.inference.results import Classification, Segment

Results = Iterable[tuple[Path, Classification]]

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


def write_table(results: Results, out: TextIO) -> None:
    for path, result in results:
        audio = result.audio
        out.write(
            f"{_name(path)}: {audio.duration_s:.3f} s, {audio.sample_rate} Hz, {audio.channels} channel(s)\n"
        )
        widths = [7, 9, 9, *(max(5, len(name)) for name in result.classes)]
        out.write(_aligned(["channel", "start_s", "end_s", *result.classes], widths, "labels"))
        for row in result.segments:
            scores = ("-" if score is None else f"{score:.2f}" for score in row.scores)
            present = [name for name, label in zip(result.classes, row.labels, strict=True) if label]
            notes = " ".join([*present, *(f"({flag})" for flag in row.flags)])
            out.write(
                _aligned([str(row.channel), f"{row.start_s:.3f}", f"{row.end_s:.3f}", *scores], widths, notes)
            )
        out.write("\n")


def write_json(results: Results, out: TextIO) -> None:
    """One line for each recording: the HTTP response, with the file's name."""
    for path, result in results:
        out.write(f'{{"file":{json.dumps(_name(path))},{result.model_dump_json()[1:]}\n')


def write_csv(results: Results, out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    for index, (path, result) in enumerate(results):
        if index == 0:
            names = [as_text(name) for name in result.classes]
            scores = [f"{name}_score" for name in names]
            writer.writerow(["file", "channel", "start_s", "end_s", "time", "flags", *names, *scores])
        file = as_text(_name(path))
        for row in result.segments:
            where = [file, row.channel, row.start_s, row.end_s, _time(row)]
            writer.writerow([*where, " ".join(row.flags), *row.labels, *row.scores])


def write_raven(results: Results, out: TextIO) -> None:
    out.write(_tabbed(*RAVEN_COLUMNS))
    selections = count(1)
    for path, result, offset_s, event in _events(results):
        times = f"{offset_s + event.start_s:.9f}", f"{offset_s + event.end_s:.9f}"
        box = [next(selections), "Spectrogram 1", event.channel, *times, 0, result.audio.sample_rate / 2]
        place = [_name(path.absolute()), f"{event.start_s:.9f}"]
        out.write(_tabbed(*box, *place, as_text(event.label), f"{event.score:.6f}"))


def write_audacity(results: Results, out: TextIO) -> None:
    for _, result, offset_s, event in _events(results):
        label = f"{event.label} (channel {event.channel})" if result.audio.channels > 1 else event.label
        out.write(_tabbed(f"{offset_s + event.start_s:.6f}", f"{offset_s + event.end_s:.6f}", as_text(label)))


WRITERS: dict[str, Callable[[Results, TextIO], None]] = {
    "table": write_table,
    "json": write_json,
    "csv": write_csv,
    "raven": write_raven,
    "audacity": write_audacity,
}


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _events(results: Results) -> Iterator[tuple[Path, Classification, float, Event]]:
    """Each event, with the time at which its file starts when the files are laid end to end."""
    offset_s = 0.0
    for path, result in results:
        for event in merge_events(result.segments, result.classes):
            yield path, result, offset_s, event
        offset_s += result.audio.duration_s or 0.0


def _name(path: Path) -> str:
    """A name that is not UTF-8 is written with escapes."""
    return str(path).encode(errors="surrogateescape").decode(errors="backslashreplace")


def _time(row: Segment) -> str:
    return row.time.isoformat(timespec="microseconds").replace("+00:00", "Z") if row.time else ""


def _aligned(cells: list[str], widths: list[int], notes: str) -> str:
    return "  ".join([*map(str.rjust, cells, widths), notes]).rstrip() + "\n"


def _tabbed(*cells: object) -> str:
    """Neither Raven nor Audacity has a way to quote a tab or a line break."""
    return "\t".join(str(cell).translate({9: " ", 10: " ", 13: " "}) for cell in cells) + "\n"
