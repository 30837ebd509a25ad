"""Linear heads: from labelled embeddings to a detector's logits."""

from typing import NamedTuple, get_args

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from otolith.errors import OtolithError
from otolith.inference.workers import single_threaded_blas
from otolith_training.agile.choices import HeadName
from otolith_training.agile.scan import scan

BACKGROUND_ROWS = 1000
BACKGROUND_WEIGHT = 20.0  # in labels, of all the background together
PENALTY = 0.15  # on the squared weights, for standardised embeddings with a total variance of 1
SUSPICION = 2.0  # a background row this far below the boundary, in logits, keeps half its weight
TINY = 1e-9
SHARPNESS = 4.0  # a band's scale is the best band's loss over its own, to this power
FULL_SAY = 8  # the positive labels from which bands are told apart that sharply
LEAST_SCALE = 0.2  # below which a band is left out
PAPER_LEARNING_RATE, PAPER_BATCH, PAPER_EPOCHS, PAPER_FOLDS = 0.001, 12, 128, 5


class Head(NamedTuple):
    """logit = embedding . weights + bias"""

    weights: np.ndarray
    bias: float

    def logits(self, embeddings: np.ndarray) -> np.ndarray:
        """Float32 (rows,). The embeddings may be a float16 memmap of any length."""
        if not len(embeddings):
            return np.empty(0, np.float32)
        products = scan(embeddings, lambda node, rows: node("MatMul", rows, self.weights[:, None]))
        return products[:, 0] + np.float32(self.bias)


def background_rows(n_rows: int, *, seed: int = 0) -> np.ndarray:
    """The sorted rows of a corpus that stand for its background."""
    return np.sort(np.random.default_rng(seed).choice(n_rows, min(n_rows, BACKGROUND_ROWS), replace=False))


def standardisation(embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and scale. A scale includes the mean spread, so a still column is not blown up."""
    rows = np.asarray(embeddings, np.float32)
    spreads = rows.std(axis=0)
    return rows.mean(axis=0), spreads + (spreads.mean() or 1)


def fit_head(
    embeddings: np.ndarray,
    labels: np.ndarray,
    background: np.ndarray,
    *,
    method: HeadName = "default",
    seed: int = 0,
    bands: int = 1,
) -> Head:
    """A head from embeddings with labels of 1 or 0, and unlabelled `background` from the same corpus.

    An embedding is `bands` equal parts. The default head leans on those that explain the labels best.
    """
    embeddings, labels = np.asarray(embeddings, np.float32), np.asarray(labels, np.float32)
    if method not in get_args(HeadName):
        raise OtolithError(f"The head must be one of {', '.join(get_args(HeadName))}, not {method!r}.")
    if labels.shape != (len(embeddings),) or not np.isin(labels, (0, 1)).all():
        raise OtolithError("A head needs a label of 1 or 0 for each embedding.")
    if not labels.any():
        raise OtolithError("A detector needs at least one window labelled as the target.")
    if labels.all() and (method == "paper" or not len(background)):
        raise OtolithError(f"The {method} head needs at least one window labelled as another sound.")
    with single_threaded_blas:
        return (
            _adam(embeddings, labels, seed)
            if method == "paper"
            else _regularised(embeddings, labels, background, bands)
        )


def cross_validate(
    embeddings: np.ndarray,
    labels: np.ndarray,
    background: np.ndarray,
    *,
    method: HeadName = "default",
    seed: int = 0,
    bands: int = 1,
) -> np.ndarray:
    """Each labelled row's logit from a head that did not see it; NaN until each class has two labels."""
    from sklearn.model_selection import StratifiedKFold

    labels, logits = np.asarray(labels), np.full(len(labels), np.nan, np.float32)
    folds = min(PAPER_FOLDS, int(np.sum(labels == 1)), int(np.sum(labels == 0)))
    if folds >= 2:
        for train, test in StratifiedKFold(folds, shuffle=True, random_state=seed).split(labels, labels):
            head = fit_head(
                embeddings[train], labels[train], background, method=method, seed=seed, bands=bands
            )
            logits[test] = head.logits(embeddings[test])
    return logits


def _regularised(embeddings: np.ndarray, labels: np.ndarray, background: np.ndarray, bands: int) -> Head:
    """Logistic regression in which the background counts as weak negatives.

    Labels cluster at the boundary, and the background shows the head the rest of the sea. Some of it is the
    target, so a second fit lets go of the rows that the first one suspects.
    """
    rows = np.vstack([embeddings, background], dtype=np.float32)
    mean, scale = standardisation(rows)
    rows = (rows - mean) / scale
    targets = np.pad(labels, (0, len(background)))
    trust = np.ones_like(targets)
    trust[len(labels) :] = BACKGROUND_WEIGHT / max(len(background), 2 * BACKGROUND_WEIGHT)
    factors = np.ones(rows.shape[1], np.float32)
    if bands > 1:
        factors = _band_scales(np.split(rows, bands, axis=1), targets, trust).repeat(rows.shape[1] // bands)
    factors /= _spread(rows * factors)
    rows *= factors
    first = logistic_regression(rows, targets, trust, penalty=PENALTY)
    trust[len(labels) :] *= expit(-SUSPICION - rows[len(labels) :] @ first.weights - first.bias)
    second = logistic_regression(rows, targets, trust, penalty=PENALTY)
    weights = second.weights * factors / scale
    return Head(weights, second.bias - float(weights.astype(np.float64) @ mean))


def _band_scales(bands: list[np.ndarray], targets: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """From 0 to 1 for each band's columns, by the loss of a head that hears that band alone.

    At equal scales, a band without the sound would drown a faint one in chance likenesses.
    """
    losses = np.empty(len(bands), np.float32)
    for band, columns in enumerate(bands):
        rows = columns / _spread(columns)
        head = logistic_regression(rows, targets, trust, penalty=PENALTY)
        losses[band] = _loss(rows @ head.weights + head.bias, head.weights, targets, trust, PENALTY)
    scales = ((losses.min() + TINY) / (losses + TINY)) ** (
        SHARPNESS * min(1, float(targets.sum()) / FULL_SAY)
    )
    return scales * (scales >= LEAST_SCALE)


def _spread(rows: np.ndarray) -> float:
    return float(np.sqrt(np.square(rows).sum() / len(rows))) or 1.0


def _loss(
    logits: np.ndarray, weights: np.ndarray, targets: np.ndarray, trust: np.ndarray, penalty: float
) -> float:
    return trust @ (np.logaddexp(0, logits) - targets * logits) + penalty / 2 * weights @ weights


def logistic_regression(rows: np.ndarray, targets: np.ndarray, trust: np.ndarray, *, penalty: float) -> Head:
    """Minimise the trust-weighted cross-entropy plus penalty |weights|^2 / 2.

    This is scikit-learn's model, without the second that its import would add to the page's first round.
    """

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = values[:-1]
        logits = rows @ weights.astype(np.float32) + values[-1]
        errors = trust * (expit(logits) - targets)
        value = _loss(logits, weights, targets, trust, penalty)
        return value, np.r_[errors.astype(np.float32) @ rows + penalty * weights, errors.sum()]

    best = minimize(loss, np.zeros(rows.shape[1] + 1), jac=True, method="L-BFGS-B", options={"ftol": 1e-7}).x
    return Head(best[:-1].astype(np.float32), float(best[-1]))


def _adam(embeddings: np.ndarray, labels: np.ndarray, seed: int) -> Head:
    """The paper's head: one layer on the raw embeddings, with Keras's initial weights and Adam constants."""
    rng = np.random.default_rng(seed)
    rows = np.column_stack([embeddings, np.ones(len(labels), np.float32)])
    limit = np.sqrt(6 / rows.shape[1])
    values = np.r_[rng.uniform(-limit, limit, embeddings.shape[1]), 0].astype(np.float32)
    first, second, step = np.zeros_like(values), np.zeros_like(values), 0
    for _ in range(PAPER_EPOCHS):
        for batch in np.split(rng.permutation(len(rows)), range(PAPER_BATCH, len(rows), PAPER_BATCH)):
            inputs = rows[batch]
            gradient = (expit(inputs @ values) - labels[batch]) @ inputs / len(batch)
            step += 1
            first += 0.1 * (gradient - first)
            second += 0.001 * (gradient**2 - second)
            rate = PAPER_LEARNING_RATE * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
            values -= rate * first / (np.sqrt(second) + 1e-7)
    return Head(values[:-1], float(values[-1]))
