"""A stored model's scores as detections: under thresholds, within effort, less what reviewers rejected."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from otolith.inference.events import Event, find_events
from otolith.inference.options import Threshold, resolve_thresholds
from otolith.ingest.parts import Record, Rows
from otolith.ingest.store import Store, StoredModel
from otolith.ingest.timing import stretch_at
from otolith.ingest.verdicts import Verdict


@dataclass(frozen=True)
class Detections:
    store: Store
    model: StoredModel
    thresholds: list[float]
    verdicts: dict[tuple[str, str], list[Verdict]]
    """By deployment and URL."""

    @classmethod
    def of(cls, store: Store, model: StoredModel, threshold: Threshold | None = None) -> "Detections":
        verdicts = defaultdict(list)
        for verdict in store.verdicts.read(model.records):
            if verdict.model == model.name and verdict.label in model.card.classes:
                verdicts[verdict.deployment, verdict.url].append(verdict)
        return cls(store, model, resolve_thresholds(threshold, model.card), dict(verdicts))

    @property
    def classes(self) -> list[str]:
        return self.model.card.classes

    @property
    def window_s(self) -> float:
        return self.model.card.window_s

    @property
    def band_hz(self) -> tuple[float, float]:
        """The frequencies that the model hears."""
        frontend = self.model.card.frontend
        if mel := getattr(frontend, "mel", None):
            return mel.fmin_hz, mel.fmax_hz
        return getattr(frontend, "low_hz", 0.0), frontend.sample_rate / 2

    def by_deployment(self) -> Iterator[tuple[str, "Detections"]]:
        for name, records in groupby(self.model.records, lambda record: record.deployment):
            yield name, replace(self, model=replace(self.model, records=list(records)))

    def __iter__(self) -> Iterator[tuple[Rows, np.ndarray]]:
        """Each recording's rows, and which of them are positive: bool (rows, classes)."""
        thresholds = np.array(self.thresholds)
        for rows in self.store.batches(self.model.records):
            positive = (rows.scores >= thresholds) & rows.is_effort[:, None]
            for verdict in self.verdicts_on(rows.record):
                if verdict.present is not None:
                    judged = (rows.start_s == verdict.start_s) & (rows.channel == verdict.channel)
                    positive[judged & rows.is_effort, self.classes.index(verdict.label)] &= verdict.present
            yield rows, positive

    def verdicts_on(self, record: Record) -> list[Verdict]:
        return self.verdicts.get((record.deployment, record.url), [])

    def events(self, rows: Rows, positive: np.ndarray) -> list[Event]:
        stretch = stretch_at(rows.record, rows.start_s) if len(rows.record.pieces) > 1 else None
        return find_events(
            rows.start_s, rows.end_s, rows.channel, rows.scores, positive, self.classes, stretch
        )
