"""A model's scores for the rows of a segment table, through the same Classifier that serves it."""

from itertools import islice
from time import perf_counter
from typing import NamedTuple

import numpy as np

from otolith.errors import OtolithError
from otolith.inference.card import Quality
from otolith.inference.classifier import Classifier
from otolith.progress import track, warn
from otolith_training.data.columns import respell, respell_classes
from otolith_training.data.segments import SegmentTable
from otolith_training.data.table import table_windows
from otolith_training.evaluation.metrics import quality

_BATCHES_PER_THREAD = 4


class TableScores(NamedTuple):
    scores: np.ndarray  # (rows, the model's classes)
    inference_s: float  # without reading the audio


def score_table(classifier: Classifier, table: SegmentTable) -> TableScores:
    card = classifier.card
    windows = table_windows(table, sample_rate=card.frontend.sample_rate, window_s=card.window_s)
    remaining = track(windows, "Scoring", total=len(table))
    scores = np.full((len(table), len(card.classes)), np.nan, dtype=np.float32)
    inference_s = 0.0
    while chunk := list(islice(remaining, _BATCHES_PER_THREAD * classifier.batch_size * classifier.threads)):
        started = perf_counter()
        scores[[row for row, _, _ in chunk]] = classifier.score_windows(window[1:] for window in chunk)
        inference_s += perf_counter() - started
    return TableScores(scores, inference_s)


def evaluate_model(
    classifier: Classifier,
    table: SegmentTable,
    *,
    threshold: float | None = None,
    mean_over: list[str] | None = None,
    seed: int = 0,
) -> Quality:
    """Measure a model at its own thresholds, or at one for all classes. What cannot count gets a warning."""
    table = with_model_classes(table, classifier.card.classes)
    mean_over = respell(mean_over or [], table.classes)
    table.require_classes(mean_over)
    table = table.subset(~np.isnan(table.labels).all(axis=1))
    if not len(table):
        raise OtolithError("Every cell of the model's classes is blank, so there is nothing to measure.")
    scores = score_table(classifier, table).scores
    unheard = (np.isnan(scores) & ~np.isnan(table.labels)).sum(axis=0)
    if unheard.any():
        counts = ", ".join(
            f"{name} {count}" for name, count in zip(table.classes, unheard, strict=True) if count
        )
        warn(f"Left out cells whose recording's sample rate is too low for the class: {counts}.")
    at = "the model's thresholds" if threshold is None else f"a threshold of {threshold:g}"
    return quality(
        table,
        scores,
        classifier.card.thresholds if threshold is None else threshold,
        method=f"{classifier.name} on {len(set(table.groups))} groups, at {at}."
        + (f" The mean is over {', '.join(mean_over)}." if mean_over else ""),
        mean_over=mean_over,
        seed=seed,
    )


def with_model_classes(table: SegmentTable, classes: list[str]) -> SegmentTable:
    """Order the columns as the model does. `Burst pulses` is the model's `burst_pulses`."""
    table = respell_classes(table, classes)
    foreign = [name for name in table.classes if name not in classes]
    if foreign == table.classes:
        raise OtolithError(
            f"The table's classes ({', '.join(foreign)}) are not the model's ({', '.join(classes)}). "
            "Rename its columns, or map labels with `otolith segments --map LABEL=CLASS`."
        )
    if foreign:
        warn(f"Left out classes that the model does not have: {', '.join(foreign)}.")
    return table.with_classes(classes)
