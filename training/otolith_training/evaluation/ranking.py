"""Average precision, on the data as they are and on resamples of their groups."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array

RESAMPLES = 1000
_RESAMPLES_AT_ONCE = 20
_FEWEST_RESAMPLES = 100

Interval = tuple[float, float]


class Ranking:
    """One class's rows, counted by group between the scores at which recall rises.

    Sorting is done once. A resample then only weights the groups, which is a sparse product.
    """

    def __init__(self, labels: np.ndarray, scores: np.ndarray, groups: np.ndarray, n_groups: int) -> None:
        scored = ~np.isnan(scores)
        positive, negative = scored & (labels == 1), scored & (labels == 0)
        steps = np.unique(-scores[positive])

        def counts(rows: np.ndarray) -> csr_array:
            cells = np.searchsorted(steps, -scores[rows]), groups[rows]
            return csr_array((np.ones(rows.sum()), cells), shape=(len(steps) + 1, n_groups))

        self._positives, self._negatives = counts(positive), counts(negative)

    def average_precision(self, weights: np.ndarray) -> np.ndarray:
        """The sum over thresholds of precision times the rise in recall, for each column of group weights.

        It is NaN where there are no positives or no negatives.
        """
        found = self._positives @ weights
        hits, false_alarms = found.cumsum(axis=0), (self._negatives @ weights).cumsum(axis=0)
        area = (found * hits / np.maximum(hits + false_alarms, 1)).sum(axis=0)
        return np.where((hits[-1] > 0) & (false_alarms[-1] > 0), area / np.maximum(hits[-1], 1), np.nan)


def average_precisions(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each class's average precision over its known, scored cells; NaN without positives and negatives."""
    one_group = np.zeros(len(labels), dtype=np.int64)
    rankings = [Ranking(*pair, one_group, 1) for pair in zip(labels.T, scores.T, strict=True)]
    return np.array([ranking.average_precision(np.ones((1, 1)))[0] for ranking in rankings])


def resampled_average_precisions(
    labels: np.ndarray, scores: np.ndarray, groups: np.ndarray, *, seed: int
) -> np.ndarray:
    """(resamples, classes). Equal groups and seeds give equal resamples, so two calls are paired."""
    names, group_of_row = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        return np.full((RESAMPLES, labels.shape[1]), np.nan)
    rankings = [Ranking(*pair, group_of_row, len(names)) for pair in zip(labels.T, scores.T, strict=True)]
    return np.vstack(
        [
            np.column_stack([ranking.average_precision(weights) for ranking in rankings])
            for weights in _group_weights(len(names), seed)
        ]
    )


def percentile_interval(resampled: np.ndarray | Sequence[float]) -> Interval | None:
    """The central 95% of the resamples in which the figure exists, if there are enough of them."""
    values = np.asarray(resampled)
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST_RESAMPLES:
        return None
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def _group_weights(n_groups: int, seed: int) -> Iterator[np.ndarray]:
    """Batches of (groups, resamples): how often each group is drawn, with replacement."""
    rng = np.random.default_rng(seed)
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        draws = rng.integers(n_groups, size=(_RESAMPLES_AT_ONCE, n_groups))
        yield np.column_stack([np.bincount(draw, minlength=n_groups) for draw in draws]).astype(np.float64)
