"""A store's verdicts as a segment table, for fine-tuning and evaluation."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from otolith.errors import OtolithError
from otolith.ingest.parts import Record
from otolith.ingest.sources import is_remote
from otolith_training.agile.store_desk import StoreReview
from otolith_training.agile.windows import heard_span
from otolith_training.data.segments import SegmentTable


def verdict_table(review: StoreReview, classes: list[str]) -> SegmentTable:
    """A row for each segment with a verdict. A class that was not judged on it, or was unsure, is unknown."""
    records = review.model.records
    cells: dict[tuple[int, float, float, int], np.ndarray] = {}
    for number, verdict in review.verdicts():
        if verdict.label in classes and verdict.present is not None:
            key = (
                number,
                *heard_span(verdict.start_s, verdict.end_s, review.detections.window_s),
                verdict.channel,
            )
            cells.setdefault(key, np.full(len(classes), np.nan))[classes.index(verdict.label)] = (
                verdict.present
            )
    if not cells:
        raise OtolithError(
            f"there are no verdicts on {review.model.name} yet: give some with `otolith review`"
        )
    keys = sorted(cells)
    numbers, start_s, end_s, channels = map(np.array, zip(*keys, strict=True))
    if remote := [records[number].url for number in numbers if is_remote(records[number].url)]:
        raise OtolithError(f"a segment table needs local files, and {remote[0]} is not one")
    return SegmentTable(
        files=np.array([Path(records[number].url) for number in numbers], object),
        start_s=start_s,
        end_s=end_s,
        channels=channels,
        groups=np.array([_group(records[number]) for number in numbers]),
        labels=np.array([cells[key] for key in keys], np.float32),
        classes=classes,
    )


def _group(record: Record) -> str:
    """Recordings of one day are too alike to be on both sides of a split."""
    if not record.pieces:
        return record.file
    return f"{record.deployment} {datetime.fromtimestamp(record.pieces[0][1] / 1e6, UTC):%Y-%m-%d}"
