"""One of a project's sounds at the labelling page: search, train, pick, review."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, cast, get_args

import numpy as np
from scipy.special import expit

from otolith.audio import probe
from otolith.errors import OtolithError
from otolith.ingest.store import digest
from otolith.text import printable
from otolith_training.agile import heads, sampling
from otolith_training.agile.choices import Strategy
from otolith_training.agile.clips import Clip
from otolith_training.agile.desk import ANSWER_VALUES, Desk, Mark
from otolith_training.agile.examples import embed_example, view_of
from otolith_training.agile.indexing import open_index
from otolith_training.agile.labels import Label, Round
from otolith_training.agile.layout import lay_out
from otolith_training.agile.project import Project
from otolith_training.agile.recordings import recording_url
from otolith_training.agile.schemas import CurvePoint, MapPoint, Mode, Training, Wanted
from otolith_training.agile.windows import Windows
from otolith_training.evaluation.ranking import average_precisions

MAPPED_STRONGEST = 200
MAPPED_LABELS = 1000


class ProjectDesk(Desk):
    modes: ClassVar[list[Mode]] = ["train", "review"]
    round: Round
    _unvalidated: tuple[np.ndarray, np.ndarray] | None
    """The rows and labels of this round, until they have been cross-validated."""

    def __init__(self, project: Project, name: str) -> None:
        self.name, self._project, self._sound = name, project, project.sound(name)
        self.embedder, self.index = open_index(project, self._sound)
        entries = self.index.entries
        if not len(self.index.places):
            raise OtolithError(f"no audio has been embedded for {name!r}: let `otolith agile start` finish")
        self.windows = Windows(
            [entry.name for entry in entries],
            [recording_url(project.manifest.audio, entry.name) for entry in entries],
            [entry.windows for entry in entries],
            self.index.places,
            self.embedder.window_s,
        )
        self.bandwidth_hz = min(entry.sample_rate for entry in entries) / 2
        band = self._sound.band
        top_hz = min(max(entry.sample_rate for entry in entries), self.embedder.frontend.sample_rate) / 2
        self.band_hz = view_of(self.example(), band.low_hz or 0, band.high_hz or top_hz)
        self._recordings = {printable(entry.name): number for number, entry in enumerate(entries)}
        self._example = embed_example(project.example_path(self._sound.example), self.embedder)
        self._background_rows = heads.background_rows(len(self.windows))
        self._background = self.index.take(self._background_rows)
        self._basis = f"{self.embedder.key} {self._sound.origin}"
        self._read_marks()
        if rounds := project.labels.rounds(name, self._basis):
            self._use(rounds[-1])
        else:
            self._use(self._fit(Training()))

    @property
    def review_purpose(self) -> str:
        return f"review of round {self.round.number}"

    @property
    def head(self) -> heads.Head:
        return heads.Head(np.frombuffer(self.round.weights, "<f4"), self.round.bias)

    @property
    def training(self) -> Training:
        return Training.model_validate({"head": self.round.method, "ratio": self.round.ratio})

    @property
    def is_trained(self) -> bool:
        """Whether the present head has seen the present labels."""
        return self.round.digest == self._digest(*self._training_set(self.training))

    def train(self, training: Training) -> None:
        """A new round, unless nothing has changed. It ends the review, whose verdicts it learns from."""
        if training != self.training or not self.is_trained:
            self._use(self._fit(training))

    def catch_up(self) -> None:
        """Learn from the latest labels, unless a review of the present head has begun."""
        if not self.reviewed:
            self.train(self.training)

    def choose(self, wanted: Wanted) -> Sequence[int]:
        if wanted.train:
            self.train(wanted.train)
        elif wanted.source == "review":
            self.catch_up()
        vectors, seen = self.index.vectors, self._seen(wanted)
        if wanted.source == "similar":
            like = (
                self._example if wanted.window is None else self.index.take([self.checked(wanted.window)])[0]
            )
            # Euclidean distance is the paper's, on embeddings as they come.
            background = self._background if wanted.metric == "cosine" else None
            distances = sampling.distances(vectors, like, metric=wanted.metric, background=background)
            return sampling.smallest(distances, wanted.count, exclude=seen).tolist()
        if wanted.source != "logit" and wanted.source in get_args(Strategy):
            strategy = cast(Strategy, wanted.source)
            return sampling.pick(self.logits, vectors, wanted.count, exclude=seen, strategy=strategy).tolist()
        return super().choose(wanted)

    def example(self) -> Clip:
        path = self._project.example_path(self._sound.example)
        return Clip("example", str(path), 1, 0, probe(path).duration_s)

    def mapper(self) -> Callable[[], list[MapPoint]]:
        """The map holds the background, the strongest windows and the latest labels."""
        strongest = sampling.smallest(-self.logits, MAPPED_STRONGEST)
        rows = np.unique([*self._background_rows, *strongest, *list(self.marks)[-MAPPED_LABELS:]]).tolist()
        points = [
            MapPoint(window=row, x=0, y=0, score=expit(self.logits[row]), answer=self._answer(row))
            for row in rows
        ]
        return partial(lay_out, points, self.index.take(rows) / (self._background.std(axis=0) + 1e-3))

    def _details(self, mode: Mode) -> dict[str, Any]:
        notice = f"{self.set_aside} label(s) are set aside: their audio is gone or has changed."
        return {
            "training": self.training,
            "trained_on": f"Last trained on {self.round.targets} target and {self.round.others} other.",
            "curve": self._curve(),
            "notice": notice if self.set_aside else "",
        }

    def _curve(self) -> list[CurvePoint]:
        """Cross-validation waits until it is shown, so that it does not hold up the next batch."""
        if self.round.average_precision is None and self._unvalidated:
            (rows, labels), self._unvalidated = self._unvalidated, None
            logits = heads.cross_validate(
                self.index.take(rows),
                labels,
                self._background,
                method=self.training.head,
                bands=self.embedder.bands,
            )
            if np.isfinite(value := average_precisions(labels[:, None], logits[:, None])[0]):
                self._project.labels.set_average_precision(self.round.number, float(value))
        return [
            CurvePoint(labels=each.targets + each.others, average_precision=each.average_precision)
            for each in self._project.labels.rounds(self.name, self._basis)
            if each.average_precision is not None
        ]

    def _fit(self, training: Training) -> Round:
        rows, labels = self._training_set(training)
        embeddings = np.vstack([self._example, self.index.take(rows)])
        head = heads.fit_head(
            embeddings, np.r_[1, labels], self._background, method=training.head, bands=self.embedder.bands
        )
        counts = int(labels.sum()), int((labels == 0).sum())
        weights = head.weights.astype("<f4").tobytes()
        new = Round(
            training.head, training.ratio, self._digest(rows, labels), *counts, weights, float(head.bias)
        )
        return self._project.labels.add_round(self.name, self._basis, new)

    def _use(self, latest: Round) -> None:
        self.round = latest
        self.logits = self.head.logits(self.index.vectors)
        rows, labels = self._training_set(self.training)
        self._unvalidated = (rows, labels) if len(rows) and self.is_trained else None
        vars(self).pop("survey", None)

    def _training_set(self, training: Training) -> tuple[np.ndarray, np.ndarray]:
        rows = np.array([window for window, mark in self.marks.items() if mark.answer != "unsure"], np.int64)
        labels = np.array([ANSWER_VALUES[self.marks[row].answer] for row in rows.tolist()])
        if not training.ratio:
            return rows, labels
        per_target = sampling.labels_per_positive(training.ratio)
        targets = max(1, min(int(labels.sum()), int((labels == 0).sum()) // (per_target - 1)))
        kept = sampling.within_quota(labels, training.ratio, targets * per_target)
        return rows[kept], labels[kept]

    def _digest(self, rows: np.ndarray, labels: np.ndarray) -> str:
        return digest(self.windows.places["checksum"][rows].tolist(), labels.tolist())

    def _save(self, marks: dict[int, Mark]) -> None:
        self._project.labels.add(self.name, [self._label(window, mark) for window, mark in marks.items()])

    def _withdraw(self) -> list[int]:
        withdrawn = self._project.labels.undo(self.name)
        self._read_marks()
        return [window for window in map(self._window_of, withdrawn) if window is not None]

    def _read_marks(self) -> None:
        found = [(self._window_of(label), label) for label in self._project.labels.read(self.name)]
        self.marks = {row: Mark(label.answer, label.purpose) for row, label in found if row is not None}
        self.set_aside = len(found) - len(self.marks)

    def _label(self, window: int, mark: Mark) -> Label:
        channel, start_s, end_s, checksum = self.windows.places[window].item()
        return Label(printable(self.windows.clip(window).name), channel, start_s, end_s, checksum, *mark)

    def _window_of(self, label: Label) -> int | None:
        if label.recording not in self._recordings:
            return None
        window = self.windows.find(self._recordings[label.recording], label.channel, label.start_s)
        return (
            window
            if window is not None and self.windows.places[window]["checksum"] == label.checksum
            else None
        )
