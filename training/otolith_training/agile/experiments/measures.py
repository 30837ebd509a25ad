"""The paper's measures of one detector, and average precision."""

import numpy as np
from sklearn.metrics import auc, precision_recall_curve, roc_auc_score

from otolith_training.evaluation.ranking import average_precisions

MEASURES = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "false_positive_rate": "FPR",
    "auc_roc": "AUC-ROC",
    "auc_pr": "AUC-PR",
    "average_precision": "AP",
}


def measure(labels: np.ndarray, logits: np.ndarray) -> dict[str, float]:
    """Over the rows with a label and a logit; all NaN without both classes. A detection is a logit from 0 up.

    AUC-PR joins the curve's points with straight lines, as the paper does. Average precision takes steps.
    """
    known = ~np.isnan(labels) & ~np.isnan(logits)
    positive, logits = labels[known] == 1, logits[known]
    if positive.all() or not positive.any():
        return dict.fromkeys(MEASURES, np.nan)
    detected = logits >= 0
    hits = (detected & positive).sum()
    precisions, recalls, _ = precision_recall_curve(positive, logits)
    figures = (
        hits / detected.sum() if detected.any() else np.nan,
        hits / positive.sum(),
        2 * hits / (detected.sum() + positive.sum()),
        detected[~positive].mean(),
        roc_auc_score(positive, logits),
        auc(recalls, precisions),
        average_precisions(positive[:, None].astype(np.float32), logits[:, None])[0],
    )
    return dict(zip(MEASURES, map(float, figures), strict=True))
