"""Multi-label stratified folds that keep every group whole."""

import numpy as np

from otolith.errors import OtolithError
from otolith_training.data.segments import SegmentTable

_MAX_PASSES = 5


def stratified_folds(table: SegmentTable, k: int, *, seed: int) -> np.ndarray:
    """Each row's fold, from 0 to k - 1. No fold is empty.

    Minimises the sum of squares of the folds' shares of the rows and, for each class, of the positives,
    the negatives and the groups that hold positives. A rare class therefore weighs as much as a common one.
    """
    names, group_of_row = np.unique(table.groups, return_inverse=True)
    if k < 2:
        raise OtolithError(f"A split needs at least 2 folds, not {k}.")
    if len(names) < k:
        raise OtolithError(
            f"{k} folds need at least {k} groups, because a group is never divided, but the table has "
            f"{len(names)}. Use fewer folds, or finer groups such as days or recordings."
        )
    shares = _shares(table.labels, group_of_row, len(names))
    # Groups that hold most of something are the hardest to place, so they go first.
    jitter = np.random.default_rng(seed).uniform(0.5, 1, len(names))
    order = np.argsort(-shares.max(axis=1) * jitter, kind="stable")
    folds = np.full(len(names), -1)
    loads = np.zeros((k, shares.shape[1]))
    for _ in range(_MAX_PASSES):
        before = folds.copy()
        for group in order:
            share, current = shares[group], folds[group]
            if current >= 0:
                loads[current] -= share
            costs = loads @ share
            if current < 0 or costs.min() < costs[current] * (1 - 1e-9):
                folds[group] = costs.argmin()
            loads[folds[group]] += share
        if (folds == before).all():
            break
    return folds[group_of_row]


def _shares(labels: np.ndarray, group_of_row: np.ndarray, n_groups: int) -> np.ndarray:
    """(groups, quantities): each group's part of every quantity that the folds should share equally."""

    def per_group(cells: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(group_of_row, column, n_groups) for column in cells.T])

    def share(counts: np.ndarray) -> np.ndarray:
        return counts / np.maximum(counts.sum(axis=0), 1)

    positives = per_group(labels == 1)
    rows = per_group(np.ones((len(labels), 1)))
    # Every class has negatives nearly everywhere, so together they count as one quantity.
    negatives = share(per_group(labels == 0)) / np.sqrt(labels.shape[1])
    return np.hstack([share(rows), share(positives), share(positives > 0), negatives])
