"""Linear heads: from labelled embeddings to a detector's logits."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from otolith.errors import OtolithError
from otolith_training.agile.scan import scan

HeadName = Literal["default", "paper"]

BACKGROUND_ROWS = 1000


class Head(NamedTuple):
    """logit = embedding . weights + bias"""

    weights: np.ndarray
    bias: float

    def logits(self, embeddings: np.ndarray) -> np.ndarray:
        """Float32 (rows,). The embeddings may be a float16 memmap of any length."""
        return (
            scan(embeddings, lambda node, rows: node("MatMul", rows, self.weights[:, None]))[:, 0] + self.bias
        )


def background_rows(n_rows: int, *, seed: int = 0) -> np.ndarray:
    """The sorted rows of a corpus that stand for its background."""
    return np.sort(np.random.default_rng(seed).choice(n_rows, min(n_rows, BACKGROUND_ROWS), replace=False))


def fit_head(
    embeddings: np.ndarray,
    labels: np.ndarray,
    background: np.ndarray,
    *,
    method: HeadName = "default",
    seed: int = 0,
) -> Head:
    """A head from embeddings with labels of 1 or 0, and unlabelled `background` from the same corpus."""
    if not np.any(labels):
        raise OtolithError("A detector needs at least one window labelled as the target.")
    rows = np.vstack([embeddings, background]).astype(np.float64)
    mean, scale = rows.mean(axis=0), rows.std(axis=0) + 1e-6
    rows = (rows - mean) / scale
    signs = np.r_[2.0 * labels - 1, -np.ones(len(background))]
    weights = np.r_[np.ones(len(labels)), np.full(len(background), 0.05)]

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (rows @ w[:-1] + w[-1])
        slopes = -weights * signs * expit(-margins)
        value = weights @ np.logaddexp(0, -margins) + 5 * w[:-1] @ w[:-1]
        return value, np.r_[slopes @ rows + 10 * w[:-1], slopes.sum()]

    w = minimize(loss, np.zeros(rows.shape[1] + 1), jac=True, method="L-BFGS-B").x
    return Head((w[:-1] / scale).astype(np.float32), float(w[-1] - w[:-1] / scale @ mean))


def cross_validate(
    embeddings: np.ndarray,
    labels: np.ndarray,
    background: np.ndarray,
    *,
    method: HeadName = "default",
    seed: int = 0,
) -> np.ndarray:
    """Each labelled row's logit from a head that did not see it; NaN until each class has two labels."""
    from sklearn.model_selection import StratifiedKFold

    logits = np.full(len(labels), np.nan, np.float32)
    folds = min(5, int(np.sum(labels == 1)), int(np.sum(labels == 0)))
    if folds >= 2:
        for train, test in StratifiedKFold(folds, shuffle=True, random_state=seed).split(labels, labels):
            head = fit_head(embeddings[train], labels[train], background, method=method, seed=seed)
            logits[test] = head.logits(embeddings[test])
    return logits
