"""CSV files of segments, events, hours and days."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from otolith.ingest.detections import Detections
from otolith.ingest.parts import FLAG_NAMES, Record, Rows
from otolith.ingest.presence import PresenceRule, summarise_all
from otolith.ingest.timing import iso_time, times_at
from otolith.text import as_text

BATCH_ROWS = 50_000
FLAG_TEXT = pa.array([" ".join(names) for names in FLAG_NAMES])


def write_segments(detections: Detections, path: Path) -> None:
    """A label is blank where the row is not effort, or its class cannot be heard."""

    def columns(batch: list[tuple[Rows, np.ndarray]]) -> list[pa.Array | np.ndarray]:
        channel, start_s, end_s, time, flags, scores, is_effort = (
            np.concatenate([getattr(rows, name) for rows, _ in batch])
            for name in ("channel", "start_s", "end_s", "time", "flags", "scores", "is_effort")
        )
        labels, unheard = np.concatenate([positive for _, positive in batch]).view(np.int8), np.isnan(scores)
        return [
            *_places([(rows.record, len(rows)) for rows, _ in batch]),
            *(channel, start_s, end_s, _iso_times(time), FLAG_TEXT.take(flags)),
            *(pa.array(it, mask=mask | ~is_effort) for it, mask in zip(labels.T, unheard.T, strict=True)),
            *(pa.array(it, mask=mask) for it, mask in zip(scores.T, unheard.T, strict=True)),
        ]

    names = [as_text(name) for name in detections.classes]
    header = ["deployment", "file", "channel", "start_s", "end_s", "time", "flags", *names]
    _write(path, [*header, *(f"{name}_score" for name in names)], map(columns, _batches(detections)))


def write_events(detections: Detections, path: Path) -> None:
    def tables() -> Iterator[list[pa.Array | np.ndarray]]:
        for batch in _batches(detections):
            found = [(rows.record, detections.events(rows, positive)) for rows, positive in batch]
            if events := [event for _, events in found for event in events]:
                start_s, end_s, channel, label, score = zip(*events, strict=True)
                times = [_times(record, [event.start_s for event in events]) for record, events in found]
                yield [
                    *_places([(record, len(events)) for record, events in found]),
                    *map(np.array, (channel, start_s, end_s)),
                    _iso_times(np.concatenate(times)),
                    pa.array(map(text.__getitem__, label)),
                    np.array(score),
                ]

    text = {name: as_text(name) for name in detections.classes}
    _write(path, ["deployment", "file", "channel", "start_s", "end_s", "time", "class", "score"], tables())


def write_periods(
    detections: Detections, rule: PresenceRule, period: Literal["hours", "days"], path: Path
) -> None:
    measures = ["effort_s", "effort_minutes", "positive_minutes", "positive_hours", "confirmed", "present"]
    stated = {"min_segments": rule.min_segments, "min_minutes": rule.min_minutes}
    if period == "hours":
        measures.remove("positive_hours")
        del stated["min_minutes"]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["deployment", "start", "class", *measures, "model", "threshold", *stated])
        model = as_text(detections.model.label)
        for presence in summarise_all(detections, rule):
            periods, deployment = getattr(presence, period), as_text(presence.deployment.name)
            values = np.stack([getattr(periods, measure) for measure in measures], axis=-1)
            for start, by_class in zip(map(iso_time, periods.edges), values, strict=False):
                for name, threshold, row in zip(
                    detections.classes, detections.thresholds, by_class.tolist(), strict=True
                ):
                    cells = ("" if np.isnan(value) else f"{value:.9g}" for value in row)
                    writer.writerow(
                        [deployment, start, as_text(name), *cells, model, threshold, *stated.values()]
                    )


def _batches(detections: Detections) -> Iterator[list[tuple[Rows, np.ndarray]]]:
    batch, size = [], 0
    for rows, positive in detections:
        batch.append((rows, positive))
        if (size := size + len(rows)) >= BATCH_ROWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _places(counts: list[tuple[Record, int]]) -> list[pa.Array]:
    """The deployment and file columns."""
    index = np.repeat(np.arange(len(counts)), [count for _, count in counts])
    return [
        pa.array([as_text(getattr(record, name)) for record, _ in counts]).take(index)
        for name in ("deployment", "file")
    ]


def _times(record: Record, offsets_s: list[float]) -> np.ndarray:
    if not record.pieces:
        return np.full(len(offsets_s), "NaT", "M8[us]")
    return times_at(record, np.array(offsets_s)).view("M8[us]")


def _iso_times(times: np.ndarray) -> pa.Array:
    """A cast is many times quicker than strftime."""
    text = pc.binary_replace_slice(pa.array(times, from_pandas=True).cast(pa.string()), 10, 11, "T")
    return pc.binary_join_element_wise(text, "Z", "")


def _write(path: Path, header: list[str], tables: Iterable[list[pa.Array | np.ndarray]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(header)
        file.flush()
        options = pyarrow.csv.WriteOptions(include_header=False)
        for columns in tables:
            pyarrow.csv.write_csv(pa.table(columns, names=header), file.buffer, options)
