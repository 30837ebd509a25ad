"""Adjacent positive segments, merged into the events that an analyst would box."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from otolith.inference.results import Segment


class Event(NamedTuple):
    start_s: float
    end_s: float
    channel: int
    label: str
    score: float
    """The highest of its segments."""


def find_events(
    start_s: np.ndarray,
    end_s: np.ndarray,
    channel: np.ndarray,
    scores: np.ndarray,
    positive: np.ndarray,
    classes: Sequence[str],
    stretch: np.ndarray | None = None,
) -> list[Event]:
    """Join a class's positive rows that touch or overlap in one channel. Rows come in time order.

    `scores` and `positive` are (rows, classes). Rows with different numbers in `stretch` are never joined.
    """
    by_channel = np.argsort(channel, kind="stable")
    column, row = np.nonzero(positive[by_channel].T)
    if not len(row):
        return []
    row = by_channel[row]
    before, after = row[:-1], row[1:]
    apart = (start_s[after] > end_s[before]) | (channel[after] != channel[before]) | (np.diff(column) != 0)
    if stretch is not None:
        apart |= stretch[after] != stretch[before]
    breaks = np.flatnonzero(apart)
    first, last = np.append(0, breaks + 1), np.append(breaks, len(row) - 1)
    fields = (
        start_s[row[first]].tolist(),
        end_s[row[last]].tolist(),
        channel[row[first]].tolist(),
        [classes[index] for index in column[first].tolist()],
        np.maximum.reduceat(scores[row, column], first).tolist(),
    )
    return sorted(map(Event, *fields))


def merge_events(segments: Sequence[Segment], classes: Sequence[str]) -> list[Event]:
    """The events in a classification."""
    start_s, end_s, channel = (
        np.array([getattr(segment, name) for segment in segments]) for name in ("start_s", "end_s", "channel")
    )
    scores = np.array([segment.scores for segment in segments], float)
    labels = np.array([segment.labels for segment in segments], bool).reshape(-1, len(classes))
    return find_events(start_s, end_s, channel, scores, labels, classes)
