"""Where a system goes wrong: precision against recall in each fold, and errors by what a segment holds."""

import numpy as np
from pydantic import BaseModel
from sklearn.metrics import precision_recall_curve

from otolith_training.evaluation.metrics import accuracy_and_exact_match, mistakes
from otolith_training.evaluation.ranking import average_precisions

RECALLS = np.linspace(0, 1, 101).round(2)


class FoldCurves(BaseModel):
    """One class, over the folds that hold both positives and negatives. Precisions are at `RECALLS`."""

    folds: int
    mean_average_precision: float
    mean_precision: list[float]
    min_precision: list[float]
    max_precision: list[float]


class Errors(BaseModel):
    """A set of segments, of which `wrong_segments` have at least one missed class or false alarm."""

    segments: int
    wrong_segments: int
    missed: int
    false_alarms: int
    accuracy: float | None


class OverlapErrors(Errors):
    classes_present: int


class CombinationErrors(Errors):
    present: list[str]


def fold_curves(labels: np.ndarray, scores: np.ndarray, folds: np.ndarray) -> FoldCurves | None:
    """From one class's `scored_labels` and scores."""
    curves, areas = [], []
    for fold in np.unique(folds):
        rows = (folds == fold) & ~np.isnan(labels)
        [area] = average_precisions(labels[rows, None], scores[rows, None])
        if not np.isnan(area):
            curves.append(_precision_at_recalls(labels[rows], scores[rows]))
            areas.append(area)
    if not curves:
        return None
    return FoldCurves(
        folds=len(curves),
        mean_average_precision=float(np.mean(areas)),
        mean_precision=np.mean(curves, axis=0).round(4).tolist(),
        min_precision=np.min(curves, axis=0).round(4).tolist(),
        max_precision=np.max(curves, axis=0).round(4).tolist(),
    )


def errors_by_overlap(labels: np.ndarray, detected: np.ndarray) -> list[OverlapErrors]:
    """By the number of classes known to be present."""
    labels, detected = _known_rows(labels, detected)
    counts = (labels == 1).sum(axis=1)
    return [
        OverlapErrors(classes_present=n, **_errors(labels[counts == n], detected[counts == n]).model_dump())
        for n in np.unique(counts).tolist()
    ]


def errors_by_combination(
    labels: np.ndarray, detected: np.ndarray, classes: list[str]
) -> list[CombinationErrors]:
    """By the set of classes known to be present, the most common first."""
    labels, detected = _known_rows(labels, detected)
    combinations, which = np.unique(labels == 1, axis=0, return_inverse=True)
    found = []
    for index, combination in enumerate(combinations):
        rows = which.ravel() == index
        present = np.array(classes)[combination].tolist()
        found.append(CombinationErrors(present=present, **_errors(labels[rows], detected[rows]).model_dump()))
    return sorted(found, key=lambda errors: -errors.segments)


def _precision_at_recalls(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The precision at the highest threshold that reaches each recall: the steps whose area is the AP."""
    precision, recall, _ = precision_recall_curve(labels, scores)
    precision, recall = precision[-2::-1], recall[-2::-1]  # The last point has no threshold.
    return precision[np.searchsorted(recall, np.maximum(RECALLS - 1e-9, 1e-9))]


def _known_rows(labels: np.ndarray, detected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = ~np.isnan(labels).all(axis=1)
    return labels[rows], detected[rows]


def _errors(labels: np.ndarray, detected: np.ndarray) -> Errors:
    wrong = mistakes(labels, detected)
    return Errors(
        segments=len(labels),
        wrong_segments=int(wrong.any(axis=1).sum()),
        missed=int((wrong & ~detected).sum()),
        false_alarms=int((wrong & detected).sum()),
        accuracy=accuracy_and_exact_match(labels, detected)[0],
    )
