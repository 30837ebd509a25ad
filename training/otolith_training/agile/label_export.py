"""A project's labels as Raven tables, clips and a segment table."""

import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from scipy.special import expit

from otolith.errors import OtolithError
from otolith.inference.events import Event
from otolith.inference.selections import FileEvents, write_raven
from otolith.progress import track
from otolith.text import printable
from otolith_training.agile.clips import wav_bytes
from otolith_training.agile.desk import ANSWER_VALUES
from otolith_training.agile.project_desk import ProjectDesk
from otolith_training.data.segments import SegmentTable
from otolith_training.data.table_writer import write_table

ANNOTATIONS = {"target": "{}", "other": "not {}", "unsure": "perhaps {}"}


def check_empty(out: Path) -> None:
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise OtolithError(f"{out} exists and is not empty: choose a new folder for the labels")


def export_labels(desks: Sequence[ProjectDesk], out: Path) -> None:
    """A folder for each sound, with a Raven table for each recording, the clips and their segment table."""
    check_empty(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".labels-") as staging:
        (new := Path(staging, "new")).mkdir()
        for desk in desks:
            folder = new / re.sub(r"[^\w-]", "_", desk.name)
            while folder.exists():
                folder = folder.with_name(f"{folder.name}_")
            folder.mkdir()
            _write_raven_tables(desk, folder / "raven")
            _write_clips(desk, folder)
        if out.exists():
            out.rmdir()
        shutil.move(new, out)


def _write_raven_tables(desk: ProjectDesk, folder: Path) -> None:
    events: dict[int, list[Event]] = defaultdict(list)
    for window, mark in desk.marks.items():
        clip, label = desk.windows.clip(window), ANNOTATIONS[mark.answer].format(desk.name)
        event = Event(clip.start_s, clip.end_s, clip.channel, label, float(expit(desk.logits[window])))
        events[desk.windows.recording_of(window)].append(event)
    for recording, found in events.items():
        entry, url = desk.index.entries[recording], desk.windows.urls[recording]
        with _path_below(folder, f"{entry.name}.selections.txt").open("w", encoding="utf-8") as file:
            write_raven([FileEvents(url, entry.sample_rate, 1, 0.0, sorted(found))], file)


def _write_clips(desk: ProjectDesk, folder: Path) -> None:
    rows = []
    for window in track(sorted(desk.marks), "Cutting clips"):
        clip, answer = desk.windows.clip(window), desk.marks[window].answer
        samples, rate = clip.read()
        path = _path_below(
            folder / "clips" / answer, f"{clip.name}_ch{clip.channel}_{clip.start_s:010.3f}s.wav"
        )
        path.write_bytes(wav_bytes(samples, rate, "FLOAT"))
        rows.append(
            (path.resolve(), 0.0, len(samples) / rate, 1, printable(clip.name), [ANSWER_VALUES[answer]])
        )
    if rows:
        files, start_s, end_s, channels, groups, labels = map(np.array, zip(*rows, strict=True))
        write_table(
            SegmentTable(files, start_s, end_s, channels, groups, labels, [desk.name]),
            folder / "segments.csv",
        )


def _path_below(folder: Path, name: str) -> Path:
    """A place for a file that is named after a recording, whose name may be any path or object key."""
    path = folder.joinpath(*(part for part in PurePosixPath(printable(name)).parts if part.strip("/.")))
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
