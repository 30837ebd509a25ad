"""What the page needs of one sound: scored windows, a place for verdicts, and ways to pick a batch."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, get_args

import numpy as np
from scipy.special import expit, logit

from otolith.errors import OtolithError
from otolith.text import printable
from otolith_training.agile import estimates
from otolith_training.agile.clips import Clip
from otolith_training.agile.labels import Answer
from otolith_training.agile.sampling import smallest
from otolith_training.agile.schemas import Histogram, MapPoint, Marking, Mode, Overview, Tile, Wanted
from otolith_training.agile.survey import Answers, Sample, Survey
from otolith_training.agile.windows import Windows

ANSWER_VALUES: dict[Answer, float] = {"target": 1.0, "other": 0.0, "unsure": np.nan}
HISTOGRAM_BINS = 48
SCORE_MARGIN = 5e-7  # scores are rounded to six decimals, and 0 and 1 have no logit


def to_logits(scores: np.ndarray) -> np.ndarray:
    return np.asarray(logit(np.clip(scores, SCORE_MARGIN, 1 - SCORE_MARGIN)), np.float32)


class Mark(NamedTuple):
    answer: Answer
    purpose: str


class Desk(ABC):
    """Its methods are for one thread at a time, but for reading `windows` and `example`."""

    modes: ClassVar[list[Mode]]
    name: str
    band_hz: tuple[float, float]
    windows: Windows
    logits: np.ndarray
    marks: dict[int, Mark]
    """By window, oldest first."""
    fixed_threshold: float | None = None
    """A score. Without one, the review sets the threshold."""

    @property
    @abstractmethod
    def review_purpose(self) -> str:
        """What marks the verdicts of a review of the present scores."""

    @abstractmethod
    def _save(self, marks: dict[int, Mark]) -> None: ...

    @abstractmethod
    def _withdraw(self) -> list[int]:
        """Take back what was saved last, bring `marks` up to date, and return the windows."""

    def _details(self, mode: Mode) -> dict[str, Any]:
        """Further fields of the overview."""
        return {}

    def _note(self, window: int) -> str:
        return ""

    def example(self) -> Clip:
        raise OtolithError(f"{self.name} has no example")

    def mapper(self) -> Callable[[], list[MapPoint]]:
        """The slow work of drawing a map, which needs no more of the desk, so that labelling can go on."""
        raise OtolithError(f"{self.name} has no embeddings to map")

    def mark(self, marking: Marking) -> None:
        """A corrected verdict keeps its purpose, so that it stays in or out of the review's sample."""
        purpose = self.review_purpose if marking.review else "picked"
        marks = {
            window: Mark(marking.answer, self.marks[window].purpose if window in self.marks else purpose)
            for window in map(self.checked, marking.windows)
        }
        self._save(marks)
        self.marks |= marks

    def undo(self) -> list[Tile]:
        return self.tiles(self._withdraw())

    def choose(self, wanted: Wanted) -> Sequence[int]:
        if wanted.source == "review":
            drawn = self.survey.draw(wanted.count, *self._verdicts(), self.threshold())
            return np.random.default_rng(drawn).permutation(drawn).tolist()  # order would betray the score
        if wanted.source in get_args(Answer):
            skip = set(wanted.skip)
            given = (window for window, mark in reversed(self.marks.items()) if mark.answer == wanted.source)
            return [window for window in given if window not in skip][: wanted.count]
        if wanted.source == "strongest":
            return smallest(-self.logits, wanted.count, exclude=self._seen(wanted)).tolist()
        if wanted.source == "logit" and wanted.logit is not None:
            distances = np.abs(self.logits - wanted.logit)
            return smallest(distances, wanted.count, exclude=self._seen(wanted)).tolist()
        raise OtolithError(f"{self.name} has no batch of the kind {wanted.source!r} with these options")

    def tiles(self, windows: Sequence[int]) -> list[Tile]:
        return [
            Tile(
                window=window,
                recording=printable(clip.name),
                channel=clip.channel,
                start_s=clip.start_s,
                end_s=clip.end_s,
                score=expit(self.logits[window]),
                answer=self._answer(window),
                note=self._note(window),
            )
            for window, clip in zip(windows, map(self.windows.clip, windows), strict=True)
        ]

    def overview(self, mode: Mode | None) -> Overview:
        mode = mode if mode in self.modes else self.modes[0]
        answers = Counter(mark.answer for mark in self.marks.values())
        return Overview(
            modes=self.modes,
            band_hz=self.band_hz,
            answers={answer: answers[answer] for answer in ANSWER_VALUES},
            reviewed=self.reviewed,
            threshold=self.threshold(),
            histogram=self._histogram(),
            findings=self.findings() if mode == "review" else None,
            **self._details(mode),
        )

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.logits, self.windows.keys())

    @property
    def reviewed(self) -> int:
        return len(self._verdicts()[0])

    def threshold(self) -> float:
        """The logit from which a window is a detection."""
        if self.fixed_threshold is not None:
            return float(to_logits(np.array(self.fixed_threshold)))
        return self.best_threshold() or 0.0

    def findings(self) -> estimates.Findings:
        return estimates.findings(self.survey, self._sample(), self.threshold())

    def best_threshold(self) -> float | None:
        return estimates.best_threshold(self.survey, self._sample()) if self.reviewed else None

    def checked(self, window: int) -> int:
        if not 0 <= window < len(self.windows):
            raise OtolithError(f"there is no window {window}")
        return window

    def _answer(self, window: int) -> Answer | None:
        return self.marks[window].answer if window in self.marks else None

    def _seen(self, wanted: Wanted) -> np.ndarray:
        return np.array([*self.marks, *map(self.checked, wanted.skip)], np.int64)

    def _sample(self) -> Sample:
        return self.survey.sample(*self._verdicts())

    def _verdicts(self) -> tuple[Answers, Answers]:
        """Those of the present review, and the others."""
        reviewed: dict[int, float] = {}
        known: dict[int, float] = {}
        purpose = self.review_purpose
        for window, mark in self.marks.items():
            (reviewed if mark.purpose == purpose else known)[window] = ANSWER_VALUES[mark.answer]
        return reviewed, known

    def _histogram(self) -> Histogram:
        counts, edges = np.histogram(self.logits, HISTOGRAM_BINS)
        targets, others = (
            self.logits[[window for window, mark in self.marks.items() if mark.answer == answer]].tolist()
            for answer in ("target", "other")
        )
        return Histogram(edges=edges.tolist(), counts=counts.tolist(), targets=targets, others=others)
