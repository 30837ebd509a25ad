"""Which windows to label next: similarity search, sampling strategies and class quotas."""

from typing import Literal

import numpy as np

from otolith.errors import OtolithError
from otolith_training.agile.embedders.graphs import GraphWriter
from otolith_training.agile.scan import scan

Metric = Literal["euclidean", "cosine"]
Strategy = Literal["default", "logit", "extremities", "tail-onset"]
Ratio = Literal["1:1", "1:2", "1:5"]


def distances(
    embeddings: np.ndarray,
    example: np.ndarray,
    *,
    metric: Metric = "euclidean",
    background: np.ndarray | None = None,
) -> np.ndarray:
    """Each row's distance from an example's embedding, float32 (rows,). The cosine distance is 1 - cosine."""
    example = example.astype(np.float32)

    def euclidean(node: GraphWriter, rows: str) -> str:
        return node("ReduceL2", node("Sub", rows, example), axes=[1])

    def cosine(node: GraphWriter, rows: str) -> str:
        unit = example[:, None] / np.linalg.norm(example)
        return node("Sub", 1.0, node("Div", node("MatMul", rows, unit), node("ReduceL2", rows, axes=[1])))

    return scan(embeddings, {"euclidean": euclidean, "cosine": cosine}[metric])[:, 0]


def smallest(costs: np.ndarray, n: int, *, exclude: np.ndarray | None = None) -> np.ndarray:
    """The `n` rows of least cost, best first, without the excluded rows. Fewer if the rows run out."""
    rows = np.arange(len(costs)) if exclude is None else np.delete(np.arange(len(costs)), exclude)
    if n < len(rows):
        rows = np.sort(rows[np.argpartition(costs[rows], n)[:n]])
    return rows[np.argsort(costs[rows], kind="stable")]


def tail_onset(logits: np.ndarray) -> float:
    """The logit at which the main peak of the scores gives way to their right-hand tail."""
    return float(np.quantile(logits, 0.98))


def pick(
    logits: np.ndarray,
    embeddings: np.ndarray,
    n: int,
    *,
    exclude: np.ndarray,
    strategy: Strategy = "default",
    logit: float | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Up to `n` rows to label next, best first. `exclude` holds the indices of rows already seen."""
    if strategy == "logit" and logit is None:
        raise OtolithError("Sampling around a logit needs the logit.")
    return smallest(np.abs(logits - (logit or 0)), n, exclude=exclude)


def quota(ratio: Ratio, total: int) -> tuple[int, int]:
    """How many of `total` labels are to be (positive, negative)."""
    positives = max(1, round(total / (1 + int(ratio[2:]))))
    return positives, total - positives


def within_quota(labels: np.ndarray, ratio: Ratio, total: int) -> np.ndarray:
    """A mask of the labels, in the order given, that count: those that came before their class was full."""
    positive = np.asarray(labels, bool)
    positives, negatives = quota(ratio, total)
    return np.where(positive, positive.cumsum() <= positives, (~positive).cumsum() <= negatives)
