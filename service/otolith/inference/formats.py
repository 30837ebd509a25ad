"""Classifications as text, for the command line and the page. Each file is written as soon as it is done."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from otolith.inference.events import merge_events
from otolith.inference.results import Classification, Segment
from otolith.inference.selections import FileEvents, write_audacity, write_raven
from otolith.text import as_text, printable

Results = Iterable[tuple[Path | str, Classification]]
"""Each with its file on this machine, or with the name of an upload."""


def write_table(results: Results, out: TextIO) -> None:
    for path, result in results:
        audio = result.audio
        facts = f"{audio.duration_s:.3f} s, {audio.sample_rate} Hz, {audio.channels} channel(s)"
        out.write(f"{printable(path)}: {facts}\n")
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
        out.write(f'{{"file":{json.dumps(printable(path))},{result.model_dump_json()[1:]}\n')


def write_csv(results: Results, out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    for index, (path, result) in enumerate(results):
        if index == 0:
            names = [as_text(name) for name in result.classes]
            scores = [f"{name}_score" for name in names]
            writer.writerow(["file", "channel", "start_s", "end_s", "time", "flags", *names, *scores])
        file = as_text(printable(path))
        for row in result.segments:
            where = [file, row.channel, row.start_s, row.end_s, _time(row)]
            writer.writerow([*where, " ".join(row.flags), *row.labels, *row.scores])


WRITERS: dict[str, Callable[[Results, TextIO], None]] = {
    "table": write_table,
    "json": write_json,
    "csv": write_csv,
    "raven": lambda results, out: write_raven(_events(results), out),
    "audacity": lambda results, out: write_audacity(_events(results), out),
}


def _events(results: Results) -> Iterator[FileEvents]:
    for path, result in results:
        audio, events = result.audio, merge_events(result.segments, result.classes)
        name = str(path.absolute()) if isinstance(path, Path) else path
        yield FileEvents(name, audio.sample_rate, audio.channels, audio.duration_s or 0, events)


def _time(row: Segment) -> str:
    return row.time.isoformat(timespec="microseconds").replace("+00:00", "Z") if row.time else ""


def _aligned(cells: list[str], widths: list[int], notes: str) -> str:
    return "  ".join([*map(str.rjust, cells, widths), notes]).rstrip() + "\n"
