"""Gives rows their times, and flags those that the deployment says are not the sea."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import IO

import numpy as np

from otolith.audio.clocks import Clock, read_clock
from otolith.audio.name_times import parse_zone
from otolith.ingest.deployment import Deployment
from otolith.ingest.parts import Flags, Record, Rows
from otolith.ingest.sources import Recording, open_url
from otolith.ingest.store import digest

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SECOND = 1_000_000  # times are whole microseconds since 1970
DEPLOYMENT_FLAGS = np.uint8(Flags.out_of_water | Flags.skipped | Flags.spliced)


def microseconds(time: datetime) -> int:
    return (time - EPOCH) // timedelta(microseconds=1)


def iso_time(time: int) -> str:
    """To the second, with Z."""
    return f"{np.datetime64(int(time) // SECOND, 's')}Z"


def timing_digest(deployment: Deployment) -> str:
    return digest(deployment.model_dump(exclude={"site", "latitude", "longitude"}))


def recording_clock(recording: Recording, file: IO[bytes], deployment: Deployment) -> Clock:
    log = None
    if recording.log_fingerprint:
        with open_url(recording.log_url) as log_file:
            log = log_file.read()
    zone = parse_zone(deployment.zone) if deployment.zone else None
    path = recording.url.partition("::")[0]
    return read_clock(path, file, log=log, zone=zone, name_pattern=deployment.name_pattern)


def stretch_at(record: Record, offset_s: np.ndarray) -> np.ndarray:
    """Which of the clock's pieces each offset lies in."""
    return np.searchsorted([start_s for start_s, _ in record.pieces[1:]], offset_s, side="right")


def times_at(record: Record, offset_s: np.ndarray) -> np.ndarray:
    """Microseconds since 1970, in a recording whose start is known."""
    starts_s, starts = map(np.array, zip(*record.pieces, strict=True))
    piece = stretch_at(record, offset_s)
    return starts[piece] + np.rint((offset_s - starts_s[piece]) * SECOND).astype(np.int64)


def span(record: Record) -> tuple[int, int]:
    """When a recording with a known start begins and ends."""
    start_s, start = record.pieces[-1]
    return record.pieces[0][1], start + round((record.duration_s - start_s) * SECOND)


def heard_from_s(rows: Rows) -> np.ndarray:
    """Where each row's window starts: a partial row is scored on the recording's last full window."""
    window_s = rows.end_s[0] - rows.start_s[0]
    return np.where(rows.flags & int(Flags.partial), np.maximum(0, rows.end_s - window_s), rows.start_s)


def place(rows: Rows, recording: Recording, clock: Clock, deployment: Deployment) -> Rows:
    """The same scores, as this recording's in this deployment."""
    record, was = rows.record, (rows.record.deployment, rows.record.url)
    here = deployment.name, recording.url
    record = replace(
        record,
        deployment=deployment.name,
        url=recording.url,
        timing=timing_digest(deployment) + recording.log_fingerprint,
        pieces=[(offset_s, microseconds(time)) for offset_s, time in clock.pieces],
        clock_note=clock.note,
        former=[pair for pair in [*record.former, was] if pair != here],
    )
    first_s, last_s = heard_from_s(rows), rows.end_s - 1 / SECOND
    flags = rows.flags & ~DEPLOYMENT_FLAGS
    flags[first_s < deployment.skip_s] |= int(Flags.skipped)
    time = np.full(len(rows), "NaT", "M8[us]")
    if record.pieces:
        time = times_at(record, rows.start_s).view("M8[us]")
        flags[stretch_at(record, first_s) != stretch_at(record, last_s)] |= int(Flags.spliced)
        if deployment.in_water:
            flags[times_at(record, first_s) < microseconds(deployment.in_water)] |= int(Flags.out_of_water)
        if deployment.out_of_water:
            flags[times_at(record, last_s) > microseconds(deployment.out_of_water)] |= int(Flags.out_of_water)
    return replace(rows, record=record, time=time, flags=flags)
