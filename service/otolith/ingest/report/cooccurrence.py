"""How often one class is heard in the minutes when another is, and when it is not."""

from functools import reduce
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from otolith.ingest.exports.pars import DOLPHIN_CALLS
from otolith.ingest.presence import Presence

DOLPHINS = "any dolphin sound"
MAX_PAIRS = 45


class Pair(NamedTuple):
    """Counts of minutes in which both could have been heard."""

    sound: str
    other: str
    both: int
    with_other: int
    alone: int
    without_other: int


def cooccurrence(presence: Presence, classes: list[str]) -> list[Pair]:
    """Dolphin sounds against the other classes, or else every pair. The commonest pairs are kept."""
    watched = dict(zip(classes, presence.watched, strict=True))
    positive = dict(zip(classes, presence.positive, strict=True))
    pairs = list(combinations(classes, 2))
    calls = [name for name in classes if name in DOLPHIN_CALLS]
    if calls and (others := [name for name in classes if name not in calls]):
        for minutes in (watched, positive):
            minutes[DOLPHINS] = reduce(np.union1d, [minutes[name] for name in calls])
        pairs = [(sound, other) for other, sound in product(others, [DOLPHINS, *calls])]
    pairs.sort(key=lambda pair: -min(len(positive[name]) for name in pair) if len(pairs) > MAX_PAIRS else 0)

    counted = []
    for sound, other in pairs[:MAX_PAIRS]:
        minutes_of_both = np.intersect1d(watched[sound], watched[other], assume_unique=True)
        heard, beside = (np.isin(minutes_of_both, positive[name]) for name in (sound, other))
        masks = heard & beside, beside, heard & ~beside, ~beside
        counted.append(Pair(sound, other, *(int(mask.sum()) for mask in masks)))
    return counted
