"""Which windows to label next: similarity search, sampling strategies and class quotas."""

from typing import get_args

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from otolith.errors import OtolithError
from otolith_training.agile.choices import Metric, Ratio, Strategy
from otolith_training.agile.graphs import GraphWriter
from otolith_training.agile.heads import standardisation
from otolith_training.agile.scan import scan

CANDIDATES_PER_PICK = 4
COMPARED_LABELS = 1000
DENSITY_BINS = 256
TAIL_DENSITY = 0.05  # of the peak's. A normal curve falls to this 2.45 standard deviations out.
TINY = 1e-12


def distances(
    embeddings: np.ndarray,
    example: np.ndarray,
    *,
    metric: Metric = "euclidean",
    background: np.ndarray | None = None,
) -> np.ndarray:
    """Each row's distance from an example's embedding, float32 (rows,). The cosine distance is 1 - cosine.

    With `background` embeddings, all are first standardised, so that what sets the example apart counts.
    """
    if metric not in get_args(Metric):
        raise OtolithError(f"The metric must be one of {', '.join(get_args(Metric))}, not {metric!r}.")
    if not len(embeddings):
        return np.empty(0, np.float32)
    mean, scale = (0.0, 1.0) if background is None else standardisation(background)
    centre = example.astype(np.float32) if metric == "euclidean" else np.asarray(mean, np.float32)
    inverse = np.ones(len(example)) / scale
    direction = _unit((example.astype(np.float64) - mean) / scale)

    def columns(node: GraphWriter, rows: str) -> str:
        offsets = node("Sub", rows, centre)
        lengths = node("Sqrt", node("MatMul", node("Mul", offsets, offsets), inverse[:, None] ** 2))
        if metric == "euclidean":
            return lengths
        products = node("MatMul", offsets, (direction * inverse)[:, None])
        return node("Sub", 1.0, node("Div", products, node("Max", lengths, TINY)))

    return scan(embeddings, columns)[:, 0]


def smallest(costs: np.ndarray, n: int, *, exclude: np.ndarray | None = None) -> np.ndarray:
    """The `n` rows of least cost, best first, without the excluded rows. Fewer if the rows run out."""
    rows = np.arange(len(costs))
    if exclude is not None:
        rows = np.delete(rows, np.asarray(exclude, int))
    if n < len(rows):
        rows = np.sort(rows[np.argpartition(costs[rows], max(n, 0))[: max(n, 0)]])
    return rows[np.argsort(costs[rows], kind="stable")]


def tail_onset(logits: np.ndarray) -> float:
    """The logit at which the main peak of the scores gives way to their right-hand tail.

    Walking right from the peak, it is where their density has all but gone, or the valley before a second
    hump. When the target is so common that the main peak is its own, the walk starts from the negatives'.
    """
    low, lower, upper, high = np.quantile(logits, [0.001, 0.25, 0.75, 0.9999]).astype(np.float64)
    if high - low < 1e-4 * max(1, abs(high)):
        return float(high)
    counts, edges = np.histogram(logits, DENSITY_BINS, (low, high))
    centres = (edges[:-1] + edges[1:]) / 2
    width = 0.9 * min(logits.std(), (upper - lower) / 1.34) * len(logits) ** -0.2  # Silverman's rule
    density = gaussian_filter1d(counts.astype(float), max(1, width / (edges[1] - edges[0])), mode="constant")
    peak = int(np.argmax(density * (centres < 0 if low < 0 else 1)))
    beyond = density[peak:] / max(density[peak], TINY)
    lowest = np.minimum.accumulate(beyond)
    ended = (beyond < TAIL_DENSITY) | (beyond > 1.5 * lowest + TAIL_DENSITY)
    return float(centres[peak + np.argmin(beyond[: np.argmax(ended) + 1] if ended.any() else beyond)])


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
    if strategy == "default":
        return _uncertain_and_diverse(logits, embeddings, n, np.asarray(exclude, int), seed)
    if strategy == "extremities":
        ends = np.column_stack([smallest(side * logits, n, exclude=exclude) for side in (-1, 1)])
        return np.array(list(dict.fromkeys(ends.ravel().tolist()))[:n], int)
    if strategy == "tail-onset":
        logit = tail_onset(logits)
    elif strategy != "logit":
        raise OtolithError(f"The strategy must be one of {', '.join(get_args(Strategy))}, not {strategy!r}.")
    if logit is None or not np.isfinite(logit):
        raise OtolithError("Sampling around a logit needs the logit, as a finite number.")
    return smallest(np.abs(logits - logit), n, exclude=exclude)


def labels_per_positive(ratio: Ratio) -> int:
    return sum(map(int, ratio.split(":")))


def quota(ratio: Ratio, total: int) -> tuple[int, int]:
    """How many of `total` labels are to be (positive, negative)."""
    positives = max(1, round(total / (labels_per_positive(ratio))))
    return positives, total - positives


def within_quota(labels: np.ndarray, ratio: Ratio, total: int) -> np.ndarray:
    """A mask of the labels, in the order given, that count: those that came before their class was full."""
    positive = np.asarray(labels, bool)
    positives, negatives = quota(ratio, total)
    return np.where(positive, positive.cumsum() <= positives, (~positive).cumsum() <= negatives)


def _uncertain_and_diverse(
    logits: np.ndarray, embeddings: np.ndarray, n: int, seen: np.ndarray, seed: int
) -> np.ndarray:
    """Of the rows nearest the boundary, take in turn the one whose doubt times novelty is greatest.

    Novelty is the cosine distance to the nearest row seen or taken, so one passing boat cannot fill a batch.
    """
    candidates = smallest(np.abs(logits), CANDIDATES_PER_PICK * n, exclude=seen)
    if not len(candidates):
        return candidates
    seen = np.random.default_rng(seed).permutation(seen)[:COMPARED_LABELS]
    vectors = embeddings[np.r_[candidates, seen]].astype(np.float32)
    mean, scale = standardisation(vectors)
    offered, known = np.split(_unit((vectors - mean) / scale), [len(candidates)])
    likeness = (offered @ known.T).max(axis=1, initial=0)
    chances = expit(-np.abs(logits[candidates].astype(np.float64)))
    doubt = np.sqrt(chances * (1 - chances))
    taken: list[int] = []
    for _ in range(min(n, len(candidates))):
        worth = doubt * (1 - likeness)
        worth[taken] = -np.inf
        taken.append(int(worth.argmax()))
        likeness = np.maximum(likeness, offered @ offered[taken[-1]])
    return candidates[taken]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), TINY)
