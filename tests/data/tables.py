"""Segment tables for tests that need no audio."""

from pathlib import Path

import numpy as np

from otolith_training.data.segments import SegmentTable


def make_table(labels, groups=None, classes=None):
    """Rows of 3 s. By default each is its own group, and the classes are a, b, c and so on."""
    labels = np.array(labels, dtype=np.float32)
    n_rows, n_classes = labels.shape
    start_s = 3.0 * np.arange(n_rows)
    return SegmentTable(
        files=np.full(n_rows, Path("sea.wav").resolve()),
        start_s=start_s,
        end_s=start_s + 3,
        channels=np.ones(n_rows, dtype=np.int64),
        groups=np.array(range(n_rows) if groups is None else groups).astype(str),
        labels=labels,
        classes=classes or list("abcdefgh"[:n_classes]),
    )
