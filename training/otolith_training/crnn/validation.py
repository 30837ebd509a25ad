"""Training with part of the data held out, to choose thresholds and measure quality."""

from dataclasses import dataclass, replace

import numpy as np
from torch import nn

from otolith.inference.card import Quality
from otolith_training.crnn.loop import History
from otolith_training.crnn.trainer import Trainer
from otolith_training.data.segments import SegmentTable
from otolith_training.data.splits import stratified_folds
from otolith_training.evaluation.metrics import choose_thresholds, quality

HOLDOUT_FOLDS = 5


@dataclass(frozen=True)
class Trained:
    network: nn.Module
    rows: np.ndarray  # those that the network learnt from
    thresholds: list[float]
    quality: Quality | None
    curves: dict[str, History]


def train_and_validate(trainer: Trainer) -> Trained:
    settings, table = trainer.settings, _labels_only(trainer.table)
    if settings.cross_validate:
        return _cross_validated(trainer, table, settings.cross_validate)
    held_out = holdout_rows(table, seed=settings.seed) if settings.holdout else np.arange(0)
    rows = np.setdiff1d(np.arange(len(table)), held_out)
    network, history = trainer.train(rows, held_out, title="Training")
    if not len(held_out):
        return Trained(
            network,
            rows,
            _thresholds(trainer, table.labels[:0], table.labels[:0]),
            None,
            {"Training": history},
        )
    validation, scores = table.subset(held_out), trainer.score(network, held_out)
    thresholds = _thresholds(trainer, validation.labels, scores)
    method = (
        f"Measured on {len(set(validation.groups))} held-out groups. "
        "They also chose the thresholds, which flatters precision and recall."
    )
    measured = quality(validation, scores, thresholds, method=method)
    return Trained(network, rows, thresholds, measured, {"Training": history})


def holdout_rows(table: SegmentTable, *, seed: int) -> np.ndarray:
    """The fold with a share of most classes' positives, but at most half of any; none if no fold fits."""
    k = min(HOLDOUT_FOLDS, len(set(table.groups)))
    if k < 2:
        return np.arange(0)
    folds, present = stratified_folds(table, k, seed=seed), table.labels > 0.5
    held = np.array([present[folds == fold].sum(0) for fold in range(k)])
    affordable = (2 * held <= present.sum(0)).all(1)
    best = np.argmax(affordable * (1 + np.sqrt(held / np.maximum(present.sum(0), 1)).sum(1)))
    return np.flatnonzero((folds == best) & affordable[best])


def _labels_only(table: SegmentTable) -> SegmentTable:
    """Without a teacher's scores, which are no measure of quality."""
    return replace(table, labels=np.where(np.isin(table.labels, (0, 1)), table.labels, np.nan))


def _thresholds(trainer: Trainer, labels: np.ndarray, scores: np.ndarray) -> list[float]:
    chosen = zip(trainer.table.classes, choose_thresholds(labels, scores), (labels == 1).any(0), strict=True)
    return [value if seen else trainer.settings.thresholds.get(name, value) for name, value, seen in chosen]


def _cross_validated(trainer: Trainer, table: SegmentTable, k: int) -> Trained:
    folds = stratified_folds(table, k, seed=trainer.settings.seed)
    scores, unbiased, curves = np.empty_like(table.labels), np.empty_like(table.labels), {}
    for fold in range(k):
        title, held_out = f"Fold {fold + 1} of {k}", np.flatnonzero(folds == fold)
        network, curves[title] = trainer.train(np.flatnonzero(folds != fold), held_out, title=title)
        scores[held_out] = trainer.score(network, held_out)
    for fold in range(k):
        unbiased[folds == fold] = choose_thresholds(table.labels[folds != fold], scores[folds != fold])
    method = (
        f"{k}-fold cross-validation over {len(set(table.groups))} groups, with the folds' scores pooled. "
        "Each fold's thresholds were chosen on the other folds. The model itself then trained on every row."
    )
    rows = np.arange(len(table))
    network, curves["All rows"] = trainer.train(rows, rows[:0], title="All rows")
    thresholds = _thresholds(trainer, table.labels, scores)
    return Trained(network, rows, thresholds, quality(table, scores, unbiased, method=method), curves)
