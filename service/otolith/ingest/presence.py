"""Effort, and detection-positive minutes, hours and days.

Time is counted once, however many channels, overlapping segments or overlapping files cover it.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from otolith.errors import OtolithError
from otolith.ingest.deployment import Deployment
from otolith.ingest.detections import Detections
from otolith.ingest.intervals import Intervals
from otolith.ingest.parts import FLAG_NAMES, Rows
from otolith.ingest.timing import SECOND, heard_from_s, microseconds, times_at

MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
TOUCHING = 1000  # microseconds of overlap that are only rounding
NO_TIMES = np.empty(0, np.int64)


@dataclass(frozen=True)
class PresenceRule:
    min_segments: int = 2
    min_minutes: int = 3
    utc_offset_h: float = 0

    @property
    def zone(self) -> str:
        return f"UTC{self.utc_offset_h:+g}" if self.utc_offset_h else "UTC"

    def __str__(self) -> str:
        return (
            f"A minute is positive if at least {self.min_segments} positive segment(s) that do not overlap "
            "start in it, and an hour if it holds a positive minute. A class is present on a day with at "
            f"least {self.min_minutes} positive minute(s), or with a detection that a reviewer confirmed. "
            f"Days and hours are in {self.zone}."
        )


@dataclass(frozen=True)
class Periods:
    """Consecutive hours or days. Arrays are (periods, classes), and NaN where effort cannot tell."""

    edges: np.ndarray
    """Microseconds since 1970 in UTC; one more than the periods."""
    effort_s: np.ndarray
    effort_minutes: np.ndarray
    """Minutes that would be positive if all their effort were."""
    positive_minutes: np.ndarray
    positive_hours: np.ndarray
    confirmed: np.ndarray
    """Detections that a reviewer confirmed."""
    present: np.ndarray


@dataclass(frozen=True)
class Presence:
    deployment: Deployment
    hours: Periods
    days: Periods
    watched: list[np.ndarray]
    """For each class, the numbers of the minutes with enough effort, counted from 1970 in the rule's zone."""
    positive: list[np.ndarray]
    """Likewise, the positive minutes."""
    flagged: Counter[str]
    """Segments by flag."""


def summarise(
    detections: Detections,
    deployment: Deployment,
    rule: PresenceRule,
    visit: Callable[[Rows, np.ndarray], None] | None = None,
) -> Presence | None:
    """One pass over a deployment's rows, which `visit` also sees. None if no recording has a time."""
    window, shift = round(detections.window_s * SECOND), round(rule.utc_offset_h * 60) * MINUTE
    if (rule.min_segments - 1) * window >= MINUTE:
        raise OtolithError(
            f"{rule.min_segments} segments of {detections.window_s:g} s cannot start within a minute: "
            "lower --min-segments"
        )
    tally = _Tally(detections)
    for rows, positive in detections:
        if visit:
            visit(rows, positive)
        if rows.record.pieces:
            tally.add(rows, positive)
    if not tally.extent:
        return None

    first, last = min(tally.extent), max(tally.extent)
    first = microseconds(deployment.in_water) if deployment.in_water else first
    last = microseconds(deployment.out_of_water) if deployment.out_of_water else last
    first_day = (first + shift) // DAY
    days = max(1, (last - 1 + shift) // DAY + 1 - first_day)
    edges = first_day * DAY + HOUR * np.arange(24 * days + 1)

    watched, positives, hourly = [], [], []
    last_heard_in = None  # most classes share their effort
    for index in range(len(detections.classes)):
        if (heard_in := tally.recordings_that_carry(index)) != last_heard_in:
            effort, starts = tally.effort(last_heard_in := heard_in, shift)
            enough = positive_minutes(starts, window, rule.min_segments)
        watched.append(enough)
        positives.append(positive_minutes(tally.take_positives(index) + shift, window, rule.min_segments))
        confirmed = np.sort(np.array(tally.confirmed[index], np.int64)) + shift
        counted = watched[-1] * MINUTE, positives[-1] * MINUTE, confirmed
        counts = [np.diff(np.searchsorted(times, edges)) for times in counted]
        hourly.append([effort.within(edges[:-1], edges[1:]) / SECOND, *counts])
    by_hour = np.array(hourly).transpose(1, 2, 0)
    by_hour = np.concatenate([by_hour, by_hour[2:3] > 0])
    by_day = by_hour.reshape(len(by_hour), days, 24, -1).sum(axis=2)
    return Presence(
        deployment,
        _periods(edges - shift, by_hour, min_minutes=1),
        _periods(edges[::24] - shift, by_day, min_minutes=rule.min_minutes),
        watched,
        positives,
        tally.flagged(),
    )


def positive_minutes(starts: np.ndarray, window: int, min_segments: int) -> np.ndarray:
    """The minutes in which enough windows start, none of them overlapping another."""
    starts = np.append(np.sort(starts), np.iinfo(np.int64).max // 2)
    chosen = np.flatnonzero(np.diff(starts[:-1] // MINUTE, prepend=np.iinfo(np.int32).min))
    for _ in range(min_segments - 1):
        following = np.searchsorted(starts, starts[chosen] + window - TOUCHING)
        chosen = following[starts[following] // MINUTE == starts[chosen] // MINUTE]
    return starts[chosen] // MINUTE


def _periods(edges: np.ndarray, sums: np.ndarray, *, min_minutes: int) -> Periods:
    effort_s, watched, minutes, confirmed, hours = sums
    is_present = (minutes >= min_minutes) | (confirmed > 0)
    present = np.where(is_present, 1, np.where(watched >= min_minutes, 0, np.nan))
    minutes, hours = (np.where(watched > 0, counts, np.nan) for counts in (minutes, hours))
    return Periods(edges, effort_s, watched, minutes, hours, confirmed, present)


class _Tally:
    """What presence needs of each recording: its effort, and the times of its positive rows."""

    def __init__(self, detections: Detections) -> None:
        self._detections = detections
        self._effort: list[tuple[Intervals, np.ndarray]] = []
        self._is_audible: list[np.ndarray] = []
        self._positives: list[list[np.ndarray]] = [[NO_TIMES] for _ in detections.classes]
        self._flags = np.zeros(len(FLAG_NAMES), np.int64)
        self.confirmed: list[list[int]] = [[] for _ in detections.classes]
        self.extent: list[int] = []

    def add(self, rows: Rows, positive: np.ndarray) -> None:
        starts, is_effort = rows.time.view(np.int64), rows.is_effort
        ends = starts + np.rint((rows.end_s - rows.start_s) * SECOND).astype(np.int64)
        self.extent += int(starts.min()), int(ends.max())
        self._flags += np.bincount(rows.flags, minlength=len(self._flags))
        # A partial row hears again what the row before it heard, and so counts as overlapping it.
        heard = starts - np.rint((rows.start_s - heard_from_s(rows)) * SECOND).astype(np.int64)
        self._is_audible.append(~np.isnan(rows.scores[0]))
        self._effort.append((Intervals.union(starts[is_effort], ends[is_effort]), heard[is_effort]))
        for times, column in zip(self._positives, positive.T, strict=True):
            times.append(heard[column])
        for verdict in self._detections.verdicts_on(rows.record):
            within = (rows.start_s <= verdict.start_s) & (verdict.start_s < rows.end_s)
            if verdict.present and (within & is_effort & (rows.channel == verdict.channel)).any():
                time = times_at(rows.record, np.array([verdict.start_s]))[0]
                self.confirmed[self._detections.classes.index(verdict.label)].append(time)

    def recordings_that_carry(self, index: int) -> list[int]:
        return [recording for recording, is_audible in enumerate(self._is_audible) if is_audible[index]]

    def effort(self, recordings: list[int], shift: int) -> tuple[Intervals, np.ndarray]:
        """The time that they cover, and the starts of the windows that cover it."""
        parts = [(*self._effort[recording][0], self._effort[recording][1]) for recording in recordings]
        starts, ends, windows = (
            np.concatenate(it) + shift for it in zip([NO_TIMES] * 3, *parts, strict=True)
        )
        return Intervals.union(starts, ends), windows

    def take_positives(self, index: int) -> np.ndarray:
        times, self._positives[index] = np.concatenate(self._positives[index]), []
        return times

    def flagged(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for names, count in zip(FLAG_NAMES, self._flags.tolist(), strict=True):
            counts.update(dict.fromkeys(names, count))
        return +counts


def summarise_all(detections: Detections, rule: PresenceRule) -> list[Presence]:
    """Each deployment that has times."""
    store = detections.store
    found = (summarise(part, store.deployment(name), rule) for name, part in detections.by_deployment())
    if not (presences := [presence for presence in found if presence]):
        raise OtolithError("no recording has a known start time, so there are no days or hours to give")
    return presences
