"""A project's heads as a detector bundle, with what their reviews found."""

import json
from collections.abc import Sequence
from pathlib import Path

from scipy.special import expit

from otolith.errors import OtolithError
from otolith.inference.bundle import Bundle
from otolith.inference.card import ClassQuality, Quality, TrainingData
from otolith_training.agile.detector import write_detector
from otolith_training.agile.estimates import Findings, summary
from otolith_training.agile.project_desk import ProjectDesk

REVIEW_FILE = "review.json"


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
