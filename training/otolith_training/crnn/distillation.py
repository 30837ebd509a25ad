"""Teach a network what any bundle knows: the teacher's scores stand in for labels that nobody gave."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from otolith.audio import find_recordings, probe
from otolith.errors import OtolithError
from otolith.inference.bundle import Bundle, check_destination
from otolith.inference.classifier import Classifier
from otolith.progress import warn
from otolith_training.crnn.pipeline import train_bundle
from otolith_training.crnn.recipes import LEVEL_FREE
from otolith_training.crnn.settings import TrainSettings
from otolith_training.data.segments import SegmentTable
from otolith_training.evaluation.scoring import score_table, with_model_classes

CERTAINTY = 1e-4  # keeps a teacher's score from being taken for a label, which is exactly 0 or 1


def distill_bundle(
    teacher: Classifier, table: SegmentTable | None, audio: Sequence[Path], out: Path, settings: TrainSettings
) -> Bundle:
    """Train on the table's labels, and on the teacher's scores for its blanks and for unlabelled audio."""
    check_destination(out)
    card = teacher.card
    parts = [with_model_classes(table, card.classes)] if table else []
    groups = dict(zip(table.files, table.groups, strict=True)) if table else {}
    for recording in sorted({file.resolve() for path in audio for file in _recordings(path)}):
        try:
            parts.append(_unlabelled_rows(recording, groups.get(recording, str(recording)), teacher))
        except OtolithError as error:
            warn(f"Left out {error}")
    if not parts:
        raise OtolithError("There is nothing to learn from. Give recordings, a --table, or both.")
    rows = SegmentTable.joined(parts)

    scores = score_table(teacher, rows).scores.clip(CERTAINTY, 1 - CERTAINTY)
    labels = np.where(np.isnan(rows.labels), scores, rows.labels)
    if unheard := [name for name, cells in zip(card.classes, labels.T, strict=True) if np.isnan(cells).all()]:
        warn(f"Every recording's sample rate is too low to teach {', '.join(unheard)}.")
    settings = replace(
        settings,
        holdout=settings.holdout and table is not None,
        thresholds=dict(zip(card.classes, card.thresholds, strict=True)),
        min_bandwidth_hz=dict(zip(card.classes, card.min_bandwidth_hz, strict=True)),
        description=f"Distilled from {teacher.name} {card.version}; its scores count as model-labelled data.",
    )
    return train_bundle(replace(rows, labels=labels), out, settings)


def shared_window_s(teacher: Classifier) -> float:
    """The longest row that both the teacher and its student can score."""
    return min(teacher.card.window_s, LEVEL_FREE.mel.window_s)


def _recordings(path: Path) -> Sequence[Path]:
    return find_recordings(path) if path.is_dir() else [path]


def _unlabelled_rows(recording: Path, group: str, teacher: Classifier) -> SegmentTable:
    """Whole windows of every channel; a recording shorter than a window is one row."""
    found, window_s = probe(recording), shared_window_s(teacher)
    starts_s = np.tile(np.arange(max(1, found.duration_s // window_s)) * window_s, found.channels)
    return SegmentTable(
        files=np.full(len(starts_s), recording),
        start_s=starts_s,
        end_s=np.minimum(starts_s + window_s, found.duration_s),
        channels=np.arange(1, found.channels + 1).repeat(len(starts_s) // found.channels),
        groups=np.full(len(starts_s), group),
        labels=np.full((len(starts_s), len(teacher.card.classes)), np.nan, np.float32),
        classes=teacher.card.classes,
    )
