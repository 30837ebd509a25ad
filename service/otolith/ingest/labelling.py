"""The work on one file, which is the same in this process, on another core and on a Dask worker."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import nan
from pathlib import Path
from typing import IO, NamedTuple, Protocol

import numpy as np

from otolith.inference.card import Card
from otolith.inference.options import Options
from otolith.inference.results import Audio, Segment
from otolith.ingest.deployment import Deployment
from otolith.ingest.parts import Flags, Record, Rows, encode_part, read_rows
from otolith.ingest.runner import Failure
from otolith.ingest.sources import Recording, head_digest, open_url
from otolith.ingest.store import digest, part_name
from otolith.ingest.timing import place, recording_clock


@dataclass(frozen=True)
class ModelChoice:
    name: str
    card: Card
    location: str = ""
    """A shipped model's name or a bundle's path. A server knows its models by name."""

    def scoring_digest(self, options: Options) -> str:
        """Thresholds are left out: they change no score."""
        fields = {"version", "classes", "min_bandwidth_hz", "frontend", "graphs", "sha256"}
        hop_s = options.hop_s or self.card.window_s
        return digest(self.card.model_dump(mode="json", include=fields), hop_s, options.channel)


@dataclass(frozen=True)
class Task(Recording):
    models: tuple[str, ...] = ()
    former: tuple[tuple[str, str], ...] = ()
    """Where it has been stored, so that verdicts follow it through a new labelling too."""


@dataclass
class Scores:
    """One model's rows as they arrive, packed so that a long file with a short hop stays small."""

    audio: Audio | None = None
    damage: list[str] = field(default_factory=list)
    _values: "array[float]" = field(default_factory=lambda: array("d"))

    def extend(self, segments: Iterable[Segment]) -> None:
        for row in segments:
            flags = sum(Flags[name] for name in row.flags)
            self._values.extend([row.channel, row.start_s, row.end_s, flags])
            self._values.extend(nan if score is None else score for score in row.scores)

    def rows(self, record: Record, classes: int) -> Rows:
        table = np.frombuffer(self._values).reshape(-1, 4 + classes)
        channel, start_s, end_s, flags = table[:, :4].T
        time = np.full(len(table), "NaT", "M8[us]")
        return Rows(
            record, channel.astype(np.int32), start_s, end_s, time, flags.astype(np.uint8), table[:, 4:]
        )


class Scorer(Protocol):
    def __call__(
        self, task: Task, file: IO[bytes], models: Sequence[ModelChoice], options: Options, /
    ) -> list[Scores]: ...


class Part(NamedTuple):
    record: Record
    content: bytes


@dataclass(frozen=True)
class Labeller:
    """Returns its parts rather than writing them, so that workers need no access to the store."""

    deployment: Deployment
    models: tuple[ModelChoice, ...]
    options: Options
    scorer: Scorer
    whole_files_only: bool = False

    def __call__(self, task: Task) -> list[Part] | Failure:
        models = [model for model in self.models if model.name in task.models]
        with open_url(task.url) as file:
            head, clock = head_digest(file), recording_clock(task, file, self.deployment)
            scored = self.scorer(task, file, models, self.options)
        if self.whole_files_only and (damage := scored[0].damage):
            return Failure(
                "incomplete",
                f"it may still be being copied; a run without --watch takes it as it is ({damage[0]})",
            )
        return [
            _part(place(self._rows(task, model, scores, head), task, clock, self.deployment))
            for model, scores in zip(models, scored, strict=True)
        ]

    def _rows(self, task: Task, model: ModelChoice, scores: Scores, head: str) -> Rows:
        assert scores.audio and scores.audio.duration_s
        record = Record(
            deployment=self.deployment.name,
            url=task.url,
            model=model.name,
            model_version=model.card.version,
            fingerprint=task.fingerprint,
            scoring=model.scoring_digest(self.options),
            sample_rate=scores.audio.sample_rate,
            channels=scores.audio.channels,
            duration_s=scores.audio.duration_s,
            warnings=scores.damage,
            former=list(task.former),
            head=head,
        )
        return scores.rows(record, len(model.card.classes))


@dataclass(frozen=True)
class Retimer:
    """Keeps the stored scores, when only the deployment, the log or the file's place has changed."""

    deployment: Deployment
    segments: Path

    def __call__(self, task: Task) -> list[Part] | Failure:
        with open_url(task.url) as file:
            clock = recording_clock(task, file, self.deployment)
        paths = [self.segments / part_name(self.deployment.name, task.url, model) for model in task.models]
        return [_part(place(read_rows(path), task, clock, self.deployment)) for path in paths]


def _part(rows: Rows) -> Part:
    record = rows.record
    record.part = part_name(record.deployment, record.url, record.model)
    return Part(record, encode_part(rows))
