"""What a row is, and how it is printed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from suite.measure import Measure

Side = Callable[[], Measure]

COLUMNS = (
    *("Row", "Case", "Time", "Peak MB", "Peer or baseline", "Its time", "Its peak MB"),
    *("Times faster", "Scores differ by", "Target", "Met"),
)
MEAN_SCORE_TOLERANCE = 0.02  # a mean, as int8 or OpenVINO's bfloat16 may move the odd score much further
LEGEND = (
    "Times are medians after a warm-up, on one core; unless `--repeats` is given, slow sides run only twice. "
    "Times faster is the peer's time over Otolith's. "
    "A time marked * was measured on part of the work (the first segments, or one file) and scaled; its "
    "memory is that of the part. Scores differ by is the largest difference on the same weights."
)


class Target(NamedTuple):
    text: str
    is_met: Callable[[Measure, Measure], bool]


def times_faster(ratio: float) -> Target:
    return Target(f"{ratio:g} times faster", lambda ours, theirs: theirs.seconds >= ratio * ours.seconds)


def at_most_times(ratio: float) -> Target:
    return Target(f"at most {ratio:g} times as long", times_faster(1 / ratio).is_met)


def within(limit_s: float) -> Target:
    return Target(f"within {limit_s:g} s", lambda ours, _: ours.seconds <= limit_s)


@dataclass(frozen=True)
class Peer:
    name: str
    side: Side
    target: Target | None = None
    same_weights: bool = False


@dataclass(frozen=True)
class Row:
    name: str
    case: str
    side: Side
    peers: Sequence[Peer]
    note: str = ""
    by_default: bool = True


class Line(NamedTuple):
    cells: Sequence[str]
    scores_agree: bool = True

    def __str__(self) -> str:
        return f"| {' | '.join(self.cells)} |"


HEADING = f"{Line(COLUMNS)}\n{Line(['---'] * len(COLUMNS))}"


def measure_row(row: Row, *, with_peers: bool = True) -> Iterator[Line]:
    """One line for each peer."""
    ours = row.side()
    first = [row.name, row.case, *_figures(ours)]
    if not with_peers:
        yield Line(first + [""] * (len(COLUMNS) - len(first)))
        return
    for peer in row.peers:
        theirs = peer.side()
        gaps = _score_gaps(ours, theirs) if peer.same_weights else None
        cells = [*first, peer.name, *_figures(theirs), f"{theirs.seconds / ours.seconds:.2f}"]
        cells.append("" if gaps is None else f"{gaps.max():.0e}")
        cells += (
            [peer.target.text, "yes" if peer.target.is_met(ours, theirs) else "**no**"]
            if peer.target
            else ["", ""]
        )
        yield Line(cells, gaps is None or gaps.mean() <= MEAN_SCORE_TOLERANCE)
        first = [""] * len(first)


def _figures(measure: Measure) -> list[str]:
    value, unit = (measure.seconds, "s") if measure.seconds >= 1 else (1000 * measure.seconds, "ms")
    decimals = (value < 10) + (value < 100)
    return [f"{value:.{decimals}f} {unit}{'*' * measure.is_scaled}", f"{measure.peak_mb:.0f}"]


def _score_gaps(ours: Measure, theirs: Measure) -> np.ndarray:
    """Over the rows that the peer scored, and the classes that the recording's bandwidth can carry."""
    assert ours.scores is not None and theirs.scores is not None
    mine = ours.scores[: len(theirs.scores)]
    return np.abs(mine - theirs.scores)[~np.isnan(mine)]
