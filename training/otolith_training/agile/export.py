"""What leaves a project: the detector as a bundle, and the labels as Raven tables and clips."""

import json
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from scipy.special import expit

from otolith.errors import OtolithError
from otolith.inference.bundle import Bundle
from otolith.inference.card import ClassQuality, Quality, TrainingData
from otolith.inference.events import Event
from otolith.inference.selections import FileEvents, write_raven
from otolith.progress import track
from otolith.text import printable
from otolith_training.agile.detector import write_detector
from otolith_training.agile.estimates import Findings, summary
from otolith_training.agile.page.desk import ANSWER_VALUES
from otolith_training.agile.page.media import wav_bytes
from otolith_training.agile.project_desk import ProjectDesk
from otolith_training.data.table import SegmentTable, write_table

REVIEW_FILE = "review.json"
ANNOTATIONS = {"target": "{}", "other": "not {}", "unsure": "perhaps {}"}


def export_detector(
    desks: Sequence[ProjectDesk], out: Path, threshold: float | None = None
) -> tuple[Bundle, dict[str, Findings]]:
    """A reviewed head goes out as it was reviewed. Any other first learns from the latest labels."""
    if len({desk.embedder.key for desk in desks}) > 1:
        raise OtolithError(
            f"{', '.join(desk.name for desk in desks)} do not all share one embedder and band, "
            "as a bundle's classes must: export each with --sound"
        )
    for desk in desks:
        if not any(mark.answer == "other" for mark in desk.marks.values()):
            raise OtolithError(
                f"no window is labelled as other than {desk.name!r}: label some with `otolith agile label`"
                + (", or leave it out with --sound" if len(desks) > 1 else "")
            )
        desk.catch_up()
        desk.fixed_threshold = threshold
    reviews = {desk.name: desk.findings() for desk in desks if desk.reviewed}
    clips = {desk.windows.clip(window) for desk in desks for window in desk.marks}
    figures = {name: found.model_dump() for name, found in reviews.items()}
    bundle = write_detector(
        out,
        desks[0].embedder,
        {desk.name: desk.head for desk in desks},
        {desk.name: threshold or float(expit(desk.threshold())) for desk in desks},
        bandwidth_hz=desks[0].bandwidth_hz,
        description=f"An agile detector of {', '.join(desk.name for desk in desks)}.",
        training_data=TrainingData(
            description="One example of each sound, and windows that were labelled in an agile project.",
            segments=sum(desk.round.targets + desk.round.others for desk in desks),
            groups=len({clip.name for clip in clips}),
            positives={desk.name: desk.round.targets for desk in desks},
        ),
        quality=_quality(reviews, desks[0].windows.window_s),
        files={REVIEW_FILE: json.dumps(figures, indent=2).encode() + b"\n"} if reviews else None,
    )
    return bundle, reviews


def _quality(reviews: dict[str, Findings], window_s: float) -> Quality | None:
    if not (complete := {name: found for name, found in reviews.items() if found.recall}):
        return None
    sentences = (f"{name}: {' '.join(summary(found))}" for name, found in complete.items())
    return Quality(
        method=" ".join(
            ["A review by score band of the project's own recordings, with 95% intervals.", *sentences]
        ),
        segments=sum(found.reviewed for found in complete.values()),
        accuracy=None,
        exact_match=None,
        mean_average_precision=None,
        mean_average_precision_interval=None,
        classes={name: _class_quality(found, window_s) for name, found in complete.items()},
    )


def _class_quality(found: Findings, window_s: float) -> ClassQuality:
    assert found.recall and found.positives
    precision = found.precision.value if found.precision else None
    quiet_hours = (found.windows - (found.positives.value or found.positives.low)) * window_s / 3600
    targets = sum(band.targets for band in found.bands)
    return ClassQuality(
        positives=targets,
        negatives=found.reviewed - targets,
        average_precision=None,
        average_precision_interval=None,
        precision=precision,
        recall=found.recall.value,
        false_alarms_per_hour=(1 - precision) * found.detections / quiet_hours
        if precision is not None and quiet_hours
        else None,
    )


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
