from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest.kit import calls, fill, judge, read_csv, record
from otolith.ingest.deployment import Deployment
from otolith.ingest.intervals import Intervals
from otolith.ingest.parts import Flags
from otolith.ingest.presence import MINUTE, positive_minutes
from otolith.ingest.verdicts import Verdict

THREE_MINUTES = 0, 1, 60, 70, 130, 179


@pytest.fixture
def days(export):
    def read(*options, name="low", measures=("effort_s", "positive_minutes", "present")):
        rows = [row for row in read_csv(export("csv", "--rows=days", *options)) if row["class"] == name]
        return [tuple(row[measure] for measure in measures) for row in rows]

    return read


@given(st.lists(st.tuples(st.integers(-50, 50), st.integers(1, 20))), st.integers(1, 9))
def test_intervals_agree_with_sets_of_points(spans, width):
    points = {point for start, length in spans for point in range(start, start + length)}
    starts, lengths = np.array(spans, np.int64).reshape(-1, 2).T
    union, lows = Intervals.union(starts, starts + lengths), np.arange(-60, 80, 7)
    assert union.within(lows, lows + width).tolist() == [
        len(points & {*range(it, it + width)}) for it in lows
    ]


@given(st.lists(st.integers(0, 200), max_size=40), st.integers(1, 20), st.integers(1, 4))
def test_positive_minutes_agree_with_counting_one_by_one(seconds, window_s, needed):
    counts, free_from = Counter(), {}
    for second in sorted(seconds):
        if second >= free_from.get(second // 60, 0):
            counts[second // 60] += 1
            free_from[second // 60] = second + window_s
    found = positive_minutes(np.array(seconds, np.int64) * MINUTE // 60, window_s * MINUTE // 60, needed)
    assert found.tolist() == [minute for minute, count in counts.items() if count >= needed]


def test_only_time_that_was_heard_can_be_absence(store, bundle, days):
    fill(store, bundle, "2024-05-01T00:00Z", calls(180, *THREE_MINUTES))
    fill(store, bundle, "2024-05-02T00:00Z", calls(180))
    fill(store, bundle, "2024-05-04T00:00Z", calls(180, *THREE_MINUTES), flags=Flags.silent)
    fill(store, bundle, "2024-05-05T00:00Z", calls(180) * [np.nan, 1])
    fill(store, bundle, "2024-05-06T00:00Z", calls(30))
    nothing = "0", "", ""
    assert days() == [("180", "3", "1"), ("180", "0", "0"), nothing, nothing, nothing, ("30", "0", "")]
    assert days(name="high")[4] == ("180", "0", "0")


def test_scattered_false_alarms_make_no_day_present_unless_the_rule_is_relaxed(store, bundle, days):
    fill(store, bundle, "2024-05-01T00:00Z", calls(1200, *range(0, 1200, 100)))
    assert days() == [("1200", "0", "0")]
    assert days("--min-segments=1") == [("1200", "12", "1")]
    assert days("--min-segments=1", "--min-minutes=13") == [("1200", "12", "0")]
    assert days("--min-segments=1", "--threshold=low=0.900001") == [("1200", "0", "0")]
    assert days("--min-segments=1", "--threshold=low=0.9") == [("1200", "12", "1")]


def test_overlapping_hops_channels_and_files_count_time_and_sounds_once(store, bundle, days):
    for channel in (1, 2):
        fill(store, bundle, "2024-05-01T00:00Z", calls(237, 8, 9, 10, 11), hop_s=0.25, channel=channel)
    assert days() == [("60", "0", "")]


def test_a_hop_longer_than_the_window_is_less_effort(store, bundle, days):
    fill(store, bundle, "2024-05-01T00:00Z", calls(20), hop_s=60)
    assert days() == [("20", "", "")]
    assert days("--min-segments=1") == [("20", "0", "0")]


def test_a_clip_too_short_for_the_rule_is_not_absence(ingest, source, days):
    record(source / "20240501T000000Z.wav", "ll", seconds=1.7)
    ingest()
    assert days("--min-minutes=1") == [("1.7", "", "")]


def test_a_file_is_split_at_midnight_in_the_chosen_zone(store, bundle, days):
    fill(store, bundle, "2024-05-01T23:59:00Z", calls(180, *THREE_MINUTES))
    measures = "start", "effort_s", "positive_minutes", "positive_hours"
    assert days(measures=measures) == [
        ("2024-05-01T00:00:00Z", "60", "1", "1"),
        ("2024-05-02T00:00:00Z", "120", "2", "1"),
    ]
    assert days("--utc-offset-h=-3.5", measures=measures) == [("2024-05-01T03:30:00Z", "180", "3", "1")]


def test_the_days_are_those_in_the_water_even_if_the_battery_died(store, bundle, days):
    start = datetime.fromisoformat("2024-05-01T00:00Z")
    deployment = Deployment(name="sea", in_water=start, out_of_water=start + timedelta(days=3))
    fill(store, bundle, "2000-01-01T00:00Z", calls(180), deployment=deployment)
    fill(store, bundle, "2024-05-01T00:00Z", calls(180), deployment=deployment)
    assert [day[-1] for day in days()] == ["0", "", ""]


def test_verdicts_confirm_a_day_or_take_detections_away(store, bundle, days):
    busy = fill(store, bundle, "2024-05-01T00:00Z", calls(180, *THREE_MINUTES))
    quiet = fill(store, bundle, "2024-05-02T00:00Z", calls(180, 5))
    judge(store, busy, 0.0, "low", None)
    judge(store, quiet, 5.0, "low", True)
    judge(store, busy, 60.0, "low", False)
    measures = "positive_minutes", "confirmed", "present"
    assert days(measures=measures) == [("2", "0", "0"), ("0", "1", "1")]
    store.verdicts.undo()
    assert days(measures=measures)[0] == ("3", "0", "1")


def test_the_verdict_log_survives_a_torn_line_and_undo_restores_the_verdict_before(store):
    first, second = (Verdict("d", "u", "m", "1", 1, 0, 1, "low", present, 0.9) for present in (True, False))
    store.verdicts.add(first)
    with store.verdicts.path.open("a") as file:
        file.write('{"deployment": "d", "ur')
    store.verdicts.add(second)
    assert (store.verdicts.read(), store.verdicts.undo(), store.verdicts.read()) == (
        [second],
        second,
        [first],
    )
    assert (store.verdicts.undo(), store.verdicts.undo(), store.verdicts.read()) == (first, None, [])
