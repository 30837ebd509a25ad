"""The rule that turns annotations of any length into labels for fixed windows."""

from dataclasses import dataclass

import numpy as np

from otolith.errors import OtolithError

_SLACK_S = 1e-6  # Keeps floating-point error from deciding a tie.
SHORTEST_TAIL = 1 / 3  # of a window


@dataclass(frozen=True)
class OverlapRule:
    """A class is present in a window that holds at least `min_event_share` of one of its annotations, or
    of which its annotations together cover more than `min_window_share`.

    In a window that they overlap less, it is unknown, or absent if `edges_absent`. The two shares default
    to those of the agile fish-detection paper.
    """

    window_s: float = 3.0
    min_event_share: float = 0.5
    min_window_share: float = 0.2
    edges_absent: bool = False

    def __post_init__(self) -> None:
        if not 0.01 <= self.window_s < np.inf:
            raise OtolithError(f"The window must be at least 0.01 s, not {self.window_s:g}.")
        if not (0 < self.min_event_share <= 1 and 0 <= self.min_window_share < 1):
            raise OtolithError(
                "The event share must be above 0 and at most 1; the window share, from 0 to below 1."
            )

    def edges(self, duration_s: float) -> np.ndarray:
        """The bounds of a recording's windows. A tail under a third of a window is dropped."""
        whole = int((duration_s + _SLACK_S) / self.window_s)
        edges = np.round(np.arange(whole + 1) * self.window_s, 6)
        if whole == 0 or duration_s - edges[-1] >= SHORTEST_TAIL * self.window_s - _SLACK_S:
            edges = np.append(edges, round(duration_s, 6))
        return edges

    def label(self, edges: np.ndarray, present: np.ndarray, possible: np.ndarray) -> np.ndarray:
        """One class's label for each window, from (n, 2) spans where it is present and where it may be."""
        lengths_s = np.diff(edges)
        labels = np.zeros(len(lengths_s), dtype=np.float32)
        for span in possible if self.edges_absent else np.vstack([possible, present]):
            labels[_touched(edges, *span)] = np.nan
        for start_s, end_s in present:
            windows, overlap_s = _overlaps(edges, start_s, end_s)
            labels[windows[overlap_s >= self.min_event_share * (end_s - start_s) - _SLACK_S]] = 1
        covered_s = np.zeros(len(lengths_s))
        for span in _merged(present):
            windows, overlap_s = _overlaps(edges, *span)
            covered_s[windows] += overlap_s
        labels[covered_s > self.min_window_share * lengths_s + _SLACK_S] = 1
        return labels


def _touched(edges: np.ndarray, start_s: float, end_s: float) -> np.ndarray:
    """The windows that a span overlaps. A point on a boundary belongs to the later window."""
    first, last = np.searchsorted(edges, [start_s + _SLACK_S, end_s - _SLACK_S], side="right") - 1
    return np.arange(max(first, 0), min(max(first, last) + 1, len(edges) - 1))


def _overlaps(edges: np.ndarray, start_s: float, end_s: float) -> tuple[np.ndarray, np.ndarray]:
    windows = _touched(edges, start_s, end_s)
    return windows, np.minimum(edges[windows + 1], end_s) - np.maximum(edges[windows], start_s)


def _merged(spans: np.ndarray) -> list[list[float]]:
    merged: list[list[float]] = []
    for start_s, end_s in sorted(spans.tolist()):
        if merged and start_s <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end_s)
        else:
            merged.append([start_s, end_s])
    return merged
