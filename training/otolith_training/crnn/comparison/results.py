"""Cross-validated systems side by side: everything that the report shows, and its JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from pydantic import BaseModel

from otolith.inference.card import Quality
from otolith_training.crnn.comparison import breakdown
from otolith_training.data.segments import SegmentTable
from otolith_training.evaluation import metrics
from otolith_training.evaluation.ranking import Interval, average_precisions

PAPER_THRESHOLD = 0.5


class FoldRun(BaseModel):
    """One trained model. Inference time runs from samples to scores, without reading the audio."""

    thresholds: list[float]
    parameters: int
    precision: str
    training_s: float | None  # unknown if the run was interrupted and resumed
    inference_s: float


@dataclass(frozen=True)
class HeldOut:
    """A system's score for every row, each from the model that did not train on the row's fold."""

    scores: np.ndarray
    runs: list[FoldRun]
    settings: dict[str, Any]


class Fold(BaseModel):
    segments: int
    groups: list[str]
    positives: dict[str, int]


class SystemResult(BaseModel):
    """`quality` and the errors use each fold's own thresholds; the figures `at_half` are the paper's."""

    settings: dict[str, Any]
    quality: Quality
    classes_in_mean: list[str]
    accuracy_at_half: float | None
    exact_match_at_half: float | None
    curves: dict[str, breakdown.FoldCurves | None]
    errors_by_overlap: list[breakdown.OverlapErrors]
    errors_by_combination: list[breakdown.CombinationErrors]
    parameters: int
    training_s_per_fold: float | None
    inference_ms_per_segment: float
    runs: list[FoldRun]


class PairedDifference(BaseModel):
    """The mean average precision of `first` minus that of `second`."""

    first: str
    second: str
    estimate: float | None
    interval: Interval | None


class Comparison(BaseModel):
    table: str
    machine: str
    classes: list[str]
    folds: list[Fold]
    recalls: list[float]
    systems: dict[str, SystemResult]
    differences: list[PairedDifference]


def compare_systems(
    table: SegmentTable,
    folds: np.ndarray,
    systems: Mapping[str, HeldOut],
    *,
    name: str,
    machine: str,
    mean_over: Sequence[str] | None = None,
    seed: int = 0,
) -> Comparison:
    differences = []
    for first, second in combinations(systems, 2):
        found = metrics.paired_difference(
            table, systems[first].scores, systems[second].scores, mean_over=mean_over, seed=seed
        )
        differences.append(PairedDifference(first=first, second=second, **vars(found)))
    return Comparison(
        table=name,
        machine=machine,
        classes=table.classes,
        folds=[_describe_fold(table.subset(folds == fold)) for fold in np.unique(folds)],
        recalls=breakdown.RECALLS.tolist(),
        systems={key: _result(table, folds, held_out, mean_over, seed) for key, held_out in systems.items()},
        differences=differences,
    )


def _describe_fold(table: SegmentTable) -> Fold:
    positives = dict(zip(table.classes, (table.labels == 1).sum(axis=0).tolist(), strict=True))
    return Fold(segments=len(table), groups=np.unique(table.groups).astype(str).tolist(), positives=positives)


def _result(
    table: SegmentTable, folds: np.ndarray, held_out: HeldOut, mean_over: Sequence[str] | None, seed: int
) -> SystemResult:
    scores, runs = held_out.scores, held_out.runs
    thresholds = np.array([run.thresholds for run in runs])[folds]
    labels, detected = metrics.scored_labels(table.labels, scores), metrics.detections(scores, thresholds)
    accuracy, exact_match = metrics.accuracy_and_exact_match(
        labels, metrics.detections(scores, PAPER_THRESHOLD)
    )
    in_mean = metrics.classes_in_mean(table, average_precisions(labels, scores), mean_over)
    # The median, because the first fold also fills the caches that later folds read.
    times_s = [run.training_s for run in runs if run.training_s is not None]
    method = f"{len(runs)}-fold cross-validation by group"
    return SystemResult(
        settings=held_out.settings,
        quality=metrics.quality(table, scores, thresholds, method=method, mean_over=mean_over, seed=seed),
        classes_in_mean=np.array(table.classes)[in_mean].tolist(),
        accuracy_at_half=accuracy,
        exact_match_at_half=exact_match,
        curves={
            name: breakdown.fold_curves(labels[:, i], scores[:, i], folds)
            for i, name in enumerate(table.classes)
        },
        errors_by_overlap=breakdown.errors_by_overlap(labels, detected),
        errors_by_combination=breakdown.errors_by_combination(labels, detected, table.classes),
        parameters=max(run.parameters for run in runs),
        training_s_per_fold=float(np.median(times_s)) if times_s else None,
        inference_ms_per_segment=1000 * sum(run.inference_s for run in runs) / len(table),
        runs=runs,
    )
