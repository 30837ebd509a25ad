"""The design of a review: which windows to look at, so that a few verdicts describe them all.

Windows are cut into score bands that halve in size towards the top. Each band has a fixed random order, and
its sample is the start of that order, as far as every window has a verdict. Nothing but the verdicts is
stored, and a skipped window or a new recording shortens a sample without biasing it.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

SMALLEST_BAND = 12
FIRST_LOOKS = 2  # in every band, before effort follows the threshold
LARGEST_SAMPLE = 5000  # of one band
NEAR_SHARE = 0.55  # of the verdicts, at least, go to the detections and the windows just beneath them
NEAR_REACH = 1.5  # times the number of detections

Answers = Mapping[int, float]
"""Verdicts by window: 1 for the target, 0 for any other sound, NaN for unsure."""


def shuffle_keys(
    names: Sequence[str], files: np.ndarray, channels: np.ndarray, start_s: np.ndarray
) -> np.ndarray:
    """A pseudo-random number for each window, which depends only on its recording's name and its place."""
    seeds = np.array([zlib.crc32(name.encode(errors="surrogateescape")) for name in names], np.uint64)
    keys = _splitmix(seeds[files] << np.uint64(16) | channels.astype(np.uint64))
    return _splitmix(keys + np.rint(start_s * 1000).astype(np.uint64))


def _splitmix(values: np.ndarray) -> np.ndarray:
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values ^ values >> np.uint64(31)


@dataclass(frozen=True)
class Sample:
    """What a review has seen. Every window with a verdict is here, drawn at random or not."""

    scores: np.ndarray
    answers: np.ndarray
    drawn: np.ndarray


class Survey:
    """The score bands of a set of windows. Band `i` holds the scores from `edges[i]` up to the next edge."""

    def __init__(self, scores: np.ndarray, keys: np.ndarray) -> None:
        self._scores = scores
        self._sorted = np.sort(scores)
        shares = np.array([1, 3 / 4, 1 / 2, 3 / 8, *(0.5 ** np.arange(2, 40))])
        ranks = np.rint(shares * len(scores)).astype(int)
        self.edges = np.unique(self._sorted[-ranks[(ranks >= SMALLEST_BAND) | (shares == 1)]])
        self.sizes = self.sizes_between(self.edges)
        bands = self.band_of(scores).astype(np.uint8)
        self._orders = [_first_by_key(np.flatnonzero(bands == band), keys) for band in range(len(self.edges))]

    def band_of(self, scores: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges, scores, side="right") - 1

    def sizes_between(self, edges: np.ndarray) -> np.ndarray:
        """How many windows score from each edge up to the next."""
        starts = np.searchsorted(self._sorted, edges.astype(self._sorted.dtype))
        return np.diff(starts, append=len(self._sorted))

    def sample(self, reviewed: Answers, known: Answers) -> Sample:
        """`known` are verdicts on windows picked in some other way, which speak only for themselves."""
        drawn = {
            window for order in self._queues(known) for window in takewhile(reviewed.__contains__, order)
        }
        answers = {**reviewed, **known}
        return Sample(
            self._scores[np.fromiter(answers, np.int64)],
            np.fromiter(answers.values(), np.float64),
            np.array([window in drawn for window in answers], bool),
        )

    def draw(self, count: int, reviewed: Answers, known: Answers, threshold: float) -> list[int]:
        """The next windows to review. It is fewer than `count` once every window has a verdict."""
        waiting = [
            [(place, window) for place, window in enumerate(queue) if window not in reviewed][:count]
            for queue in self._queues(known)
        ]
        turns = [
            (place - FIRST_LOOKS if place < FIRST_LOOKS else place / share, window)
            for queue, share in zip(waiting, self._effort(threshold), strict=True)
            for place, window in queue
        ]
        return [window for _, window in sorted(turns)[:count]]

    def _effort(self, threshold: float) -> np.ndarray:
        """Each band's share of the verdicts: even over the windows near the top, and thinning out below."""
        detections = max(SMALLEST_BAND, self.sizes_between(np.array([threshold]))[0])
        above = np.cumsum(self.sizes[::-1])[::-1] - self.sizes
        near = above < NEAR_REACH * detections
        near_share = max(NEAR_SHARE, self.sizes[near].sum() / self.sizes.sum())
        weights = np.where(near, self.sizes, self.sizes**0.75)
        weights[near] *= near_share / weights[near].sum()
        weights[~near] *= (1 - near_share) / max(weights[~near].sum(), 1)
        return weights

    def _queues(self, known: Answers) -> list[list[int]]:
        return [[window for window in order if window not in known] for order in self._orders]


def _first_by_key(windows: np.ndarray, keys: np.ndarray) -> list[int]:
    if len(windows) > LARGEST_SAMPLE:
        windows = windows[np.argpartition(keys[windows], LARGEST_SAMPLE)[:LARGEST_SAMPLE]]
    return list(windows[np.argsort(keys[windows])].tolist())
