"""One simulated session, from the example to the detector, with its learning curves."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from otolith.audio import probe
from otolith.inference.bundle import Bundle
from otolith.inference.card import TrainingData
from otolith.inference.classifier import Classifier
from otolith_training.agile.detector import write_detector
from otolith_training.agile.embedders import Embedder, hears_several_bands, load_embedder
from otolith_training.agile.experiments.corpus import draw_example, embed_table, example_band, target_labels
from otolith_training.agile.experiments.loop import Plan, Round, play
from otolith_training.agile.experiments.measures import measure
from otolith_training.agile.heads import background_rows, cross_validate
from otolith_training.data.segments import SegmentTable
from otolith_training.evaluation.metrics import choose_thresholds, quality
from otolith_training.evaluation.scoring import score_table

THRESHOLD = 0.5
VALIDATION = "validation"


@dataclass(frozen=True)
class Setup:
    embedder: str = "builtin"
    shift: bool = True
    limits_hz: tuple[float, float] | None = None
    plan: Plan = Plan()  # noqa: RUF009 - it is frozen


class Point(NamedTuple):
    """One round's detector, measured on one set."""

    tested_on: str
    labels: int
    positives: int
    looked_at: int
    figures: dict[str, float]


@dataclass(frozen=True)
class Trial:
    corpus: SegmentTable
    target: str
    setup: Setup
    seed: int
    embedder: Embedder
    embeddings: np.ndarray
    rounds: list[Round]
    cache: Path
    threads: int | None

    @property
    def labelled(self) -> SegmentTable:
        """The rows that were labelled, with the target as their only class."""
        return self.corpus.subset(self.rounds[-1].rows).with_classes([self.target])

    def curve(self, name: str, table: SegmentTable) -> list[Point]:
        labels, embeddings = target_labels(table, self.target), self._embed(table)
        return [_point(name, each, measure(labels, each.head.logits(embeddings))) for each in self.rounds]

    def validation_curve(self) -> list[Point]:
        """The paper's estimate without a test set: 5-fold validation on the labels collected so far."""
        return [
            _point(VALIDATION, each, measure(each.labels, self._out_of_fold(each))) for each in self.rounds
        ]

    def threshold(self) -> float:
        """The paper's for its head. The default head's is tuned, as it scores a rare sound low."""
        if self.setup.plan.head == "paper":
            return THRESHOLD
        last = self.rounds[-1]
        return choose_thresholds(last.labels[:, None], expit(self._out_of_fold(last))[:, None])[0]

    def write(self, out: Path, test: SegmentTable | None, files: Mapping[str, bytes]) -> Bundle:
        head, labelled, threshold = self.rounds[-1].head, self.labelled, self.threshold()
        measured = None
        if test:
            scores = expit(head.logits(self._embed(test)))[:, None]
            method = f"{len(test):,} rows that the simulation could not label, at the model's threshold."
            measured = quality(test.with_classes([self.target]), scores, threshold, method=method)
        return write_detector(
            out,
            self.embedder,
            {self.target: head},
            {self.target: threshold},
            bandwidth_hz=lowest_bandwidth_hz(labelled),
            description=f"An agile detector of {self.target}, from a simulation with seed {self.seed}.",
            training_data=training_data(labelled),
            quality=measured,
            files=files,
        )

    def _out_of_fold(self, played: Round) -> np.ndarray:
        background = self.embeddings[background_rows(len(self.embeddings), seed=self.seed)]
        embeddings, method = self.embeddings[played.rows], self.setup.plan.head
        return cross_validate(
            embeddings, played.labels, background, method=method, seed=self.seed, bands=self.embedder.bands
        )

    def _embed(self, table: SegmentTable) -> np.ndarray:
        return embed_table(table, self.embedder, self.cache, threads=self.threads)


def run_trial(
    corpus: SegmentTable, target: str, setup: Setup, *, seed: int, cache: Path, threads: int | None = None
) -> Trial:
    """The seed picks the example. The band is fitted to that row alone, as it would be for a user."""
    example, labels = draw_example(corpus, target, seed=seed), target_labels(corpus, target)
    several = hears_several_bands(setup.embedder)
    band = example_band(corpus, example, limits_hz=setup.limits_hz, shift=setup.shift, several=several)
    embedder = _recent_embedder(setup.embedder, band, cache=cache)
    embeddings = embed_table(corpus, embedder, cache, threads=threads)
    rounds = list(
        play(embeddings, example, lambda row: float(labels[row]), setup.plan, seed=seed, bands=embedder.bands)
    )
    return Trial(corpus, target, setup, seed, embedder, embeddings, rounds, cache, threads)


def score_bundle(bundle: Bundle, trial: Trial, name: str, table: SegmentTable) -> Point:
    """Measure another model that was trained on the trial's labels."""
    scores = score_table(Classifier(bundle.path, threads=trial.threads), table).scores[:, 0]
    return _point(name, trial.rounds[-1], measure(target_labels(table, trial.target), scores - THRESHOLD))


def training_data(labelled: SegmentTable) -> TrainingData:
    return TrainingData(
        description="The rows of a segment table that a simulated labelling session asked for.",
        segments=len(labelled),
        groups=len(set(labelled.groups)),
        positives={labelled.classes[0]: int(labelled.labels.sum())},
    )


def lowest_bandwidth_hz(table: SegmentTable) -> float:
    return min(probe(file).sample_rate for file in set(table.files)) / 2


_recent_embedder = lru_cache(maxsize=4)(load_embedder)


def _point(name: str, played: Round, figures: dict[str, float]) -> Point:
    return Point(name, played.total, int(played.labels.sum()), played.looked_at, figures)
