"""Quality figures from labels and scores, both (rows, classes).

A cell counts only if its label is known and it has a score. A detection is a score at or above the threshold.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from otolith.inference.card import ClassQuality, Quality
from otolith_training.data.segments import SegmentTable
from otolith_training.evaluation.ranking import (
    Interval,
    average_precisions,
    percentile_interval,
    resampled_average_precisions,
)

SECONDS_PER_HOUR = 3600

Thresholds = float | Sequence[float] | np.ndarray  # for all classes, for each class, or for each cell

# Thresholds are chosen in log-odds.
_CANDIDATES = np.linspace(-7, 7, 281)
_SCORE_BLUR = 0.2
_PULL_TO_HALF = 0.25


@dataclass(frozen=True)
class Difference:
    """The first system's mean average precision minus the second's, with its paired 95% interval."""

    estimate: float | None
    interval: Interval | None


def quality(
    table: SegmentTable,
    scores: np.ndarray,
    thresholds: Thresholds,
    *,
    method: str,
    mean_over: Sequence[str] | None = None,
    seed: int = 0,
) -> Quality:
    """Measure scores against a table. `mean_over` restricts the mean average precision to those classes."""
    labels = scored_labels(table.labels, scores)
    detected = detections(scores, thresholds)
    precisions = average_precisions(labels, scores)
    resampled = resampled_average_precisions(labels, scores, table.groups, seed=seed)
    in_mean = classes_in_mean(table, precisions, mean_over)
    accuracy, exact_match = accuracy_and_exact_match(labels, detected)
    return Quality(
        method=method,
        segments=int((~np.isnan(labels)).any(axis=1).sum()),
        accuracy=accuracy,
        exact_match=exact_match,
        mean_average_precision=float(precisions[in_mean].mean()) if in_mean.any() else None,
        mean_average_precision_interval=_interval_of_mean(resampled, in_mean),
        classes={
            name: _class_quality(table, labels[:, i], detected[:, i], precisions[i], resampled[:, i])
            for i, name in enumerate(table.classes)
        },
    )


def paired_difference(
    table: SegmentTable,
    scores: np.ndarray,
    other_scores: np.ndarray,
    *,
    mean_over: Sequence[str] | None = None,
    seed: int = 0,
) -> Difference:
    """Compare two systems on the cells that both scored, drawing the same groups for both."""
    labels = scored_labels(scored_labels(table.labels, scores), other_scores)
    gaps = average_precisions(labels, scores) - average_precisions(labels, other_scores)
    in_mean = classes_in_mean(table, gaps, mean_over)
    first, second = (
        resampled_average_precisions(labels, each, table.groups, seed=seed) for each in (scores, other_scores)
    )
    return Difference(
        estimate=float(gaps[in_mean].mean()) if in_mean.any() else None,
        interval=_interval_of_mean(first - second, in_mean),
    )


def choose_thresholds(labels: np.ndarray, scores: np.ndarray) -> list[float]:
    """For each class, the threshold t (in log-odds) that maximises n F1(t) - t^2 / 4.

    n is the number of positives or of negatives, whichever is smaller, so the threshold leaves 0.5 only as
    far as the data support. F1 is computed on blurred scores, so it does not hinge on one segment.
    """
    labels = scored_labels(labels, scores)
    return [_choose_threshold(*pair) for pair in zip(labels.T, scores.T, strict=True)]


def scored_labels(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The labels, with NaN also where there is no score."""
    if labels.shape != scores.shape:
        raise ValueError(f"scores are {scores.shape}, but labels are {labels.shape}")
    return np.where(np.isnan(scores), np.nan, labels)


def detections(scores: np.ndarray, thresholds: Thresholds) -> np.ndarray:
    return scores >= np.asarray(thresholds, dtype=scores.dtype)


def mistakes(labels: np.ndarray, detected: np.ndarray) -> np.ndarray:
    return ~np.isnan(labels) & (detected != (labels == 1))


def accuracy_and_exact_match(labels: np.ndarray, detected: np.ndarray) -> tuple[float | None, float | None]:
    """The share of known cells that are right, and of rows in which every known cell is right."""
    known, wrong = ~np.isnan(labels), mistakes(labels, detected)
    rows = known.any(axis=1)
    return _ratio((known & ~wrong).sum(), known.sum()), _ratio((rows & ~wrong.any(axis=1)).sum(), rows.sum())


def classes_in_mean(
    table: SegmentTable, precisions: np.ndarray, mean_over: Sequence[str] | None
) -> np.ndarray:
    """A mask of the classes that were asked for and have an average precision."""
    table.require_classes(mean_over or [])
    return np.isin(table.classes, mean_over or table.classes) & ~np.isnan(precisions)


def _interval_of_mean(resampled: np.ndarray, in_mean: np.ndarray) -> Interval | None:
    if not in_mean.any():
        return None
    means = resampled[:, in_mean].mean(axis=1)
    interval = percentile_interval(means)
    # If only one mix of groups holds every class, resampling shows nothing of the spread.
    return None if interval and np.isclose(*interval) and np.isnan(means).any() else interval


def _class_quality(
    table: SegmentTable, labels: np.ndarray, detected: np.ndarray, precision: float, resampled: np.ndarray
) -> ClassQuality:
    positive, negative = labels == 1, labels == 0
    hits, false_alarms = (detected & positive).sum(), (detected & negative).sum()
    # Resampling cannot show how positives vary between groups if one group holds them all.
    spread = len(np.unique(table.groups[positive])) > 1
    return ClassQuality(
        positives=int(positive.sum()),
        negatives=int(negative.sum()),
        average_precision=None if np.isnan(precision) else float(precision),
        average_precision_interval=percentile_interval(resampled) if spread else None,
        precision=_ratio(hits, hits + false_alarms),
        recall=_ratio(hits, positive.sum()),
        false_alarms_per_hour=_ratio(false_alarms, table.duration_s[negative].sum() / SECONDS_PER_HOUR),
    )


def _choose_threshold(labels: np.ndarray, scores: np.ndarray) -> float:
    log_odds = logit(np.clip(scores.astype(np.float64), 1e-7, 1 - 1e-7))
    positives, negatives = log_odds[labels == 1], log_odds[labels == 0]
    evidence = min(len(positives), len(negatives))
    if evidence == 0:
        return 0.5
    hits, false_alarms = (
        np.array([expit((side - candidate) / _SCORE_BLUR).sum() for candidate in _CANDIDATES])
        for side in (positives, negatives)
    )
    f1 = 2 * hits / (hits + false_alarms + len(positives))
    best = np.argmax(evidence * f1 - _PULL_TO_HALF * _CANDIDATES**2)
    return round(float(expit(_CANDIDATES[best])), 4)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
