"""One class of a results store at the labelling page: confirm days, review by score band."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from otolith.errors import OtolithError
from otolith.inference.results import SCORE_DECIMALS
from otolith.ingest.detections import Detections
from otolith.ingest.parts import Rows
from otolith.ingest.sources import file_name
from otolith.ingest.store import Store, StoredModel
from otolith.ingest.verdicts import Verdict
from otolith.progress import track
from otolith.text import printable
from otolith_training.agile.desk import Desk, Mark, to_logits
from otolith_training.agile.labels import Answer
from otolith_training.agile.schemas import Day, Mode, Wanted
from otolith_training.agile.windows import PLACE, Windows

PRESENT: dict[Answer, bool | None] = {"target": True, "other": False, "unsure": None}
ANSWERS = {present: answer for answer, present in PRESENT.items()}
DATED_PLACE = np.dtype([*PLACE.descr, ("day", "<i4")])
SHOWN_PER_DAY = 2
LEAST_TOP_HZ = 2000


class StoreReview:
    """A model's rows in a store. Its classes share one log of verdicts, and so one history to undo."""

    def __init__(
        self, store: Store, model: StoredModel, *, threshold: str | None = None, utc_offset_h: float = 0
    ) -> None:
        self.store, self.model = store, model
        self.detections = Detections.of(store, model, threshold)
        self.utc_offset = np.timedelta64(timedelta(hours=utc_offset_h))
        self.purpose = f"review of {model.card.version}"
        self.history: list[tuple[str, list[int]]] = []

    def classes(self, chosen: Sequence[str] = ()) -> list[str]:
        """The classes asked for, or all that the recordings' sample rates can carry."""
        card, bandwidth_hz = self.model.card, max(record.sample_rate for record in self.model.records) / 2
        if unknown := [name for name in chosen if name not in card.classes]:
            raise OtolithError(
                f"{self.model.name} has no class {unknown[0]!r}: it has {', '.join(card.classes)}"
            )
        heard = [
            name for name, hz in zip(card.classes, card.min_bandwidth_hz, strict=True) if hz <= bandwidth_hz
        ]
        return list(dict.fromkeys(chosen)) or heard or card.classes

    def reviewed_classes(self, names: Sequence[str]) -> list[str]:
        reviewed = {verdict.label for _, verdict in self.verdicts() if verdict.purpose == self.purpose}
        return [name for name in names if name in reviewed]

    def desk(self, name: str) -> "StoreDesk":
        return StoreDesk(self, name)

    def verdicts(self) -> Iterator[tuple[int, Verdict]]:
        """Each verdict on the model's recordings, with the number of its record."""
        numbers = {
            (each.deployment, each.url, each.model): number for number, each in enumerate(self.model.records)
        }
        for verdict in self.store.verdicts.read(self.model.records):
            if (number := numbers.get((verdict.deployment, verdict.url, verdict.model))) is not None:
                yield number, verdict


class StoreDesk(Desk):
    modes: ClassVar[list[Mode]] = ["days", "review"]

    def __init__(self, review: StoreReview, name: str) -> None:
        self.name, self._review = name, review
        card, records = review.model.card, review.model.records
        column = card.classes.index(name)
        self.fixed_threshold = review.detections.thresholds[column]
        self._day_numbers: dict[tuple[str, str], int] = {}
        self._several = len({record.deployment for record in records}) > 1
        batches = track(review.store.batches(records), f"Reading {name}", len(records))
        places, logits = zip(*(self._scored(rows, column) for rows in batches), strict=True)
        self.logits = np.concatenate(logits)
        if not len(self.logits):
            raise OtolithError(
                f"the store has no scores for {name!r}: its audio is silent or too narrow in band"
            )
        self.windows = Windows(
            [file_name(record.url) for record in records],
            [record.url for record in records],
            [len(each) for each in places],
            np.concatenate(places),
            review.detections.window_s,
        )
        self._day_names = [name for name, _ in self._day_numbers]
        top_hz = min(max(record.sample_rate for record in records) / 2, review.detections.band_hz[1])
        self.band_hz = 0, min(top_hz, max(LEAST_TOP_HZ, 4 * card.min_bandwidth_hz[column]))
        if card.embedder and card.embedder.high_hz:
            self.band_hz = card.embedder.low_hz or 0, card.embedder.high_hz
        self._read_marks()

    @property
    def review_purpose(self) -> str:
        return self._review.purpose

    def choose(self, wanted: Wanted) -> Sequence[int]:
        if wanted.source != "days":
            return super().choose(wanted)
        if wanted.day is not None:
            if not 0 <= wanted.day < len(self._day_names):
                raise OtolithError(f"there is no day {wanted.day}")
            rows = np.setdiff1d(np.flatnonzero(self.windows.places["day"] == wanted.day), wanted.skip)
            return list(rows[np.argsort(-self.logits[rows], kind="stable")[: wanted.count]].tolist())
        # Every open day gets a look before any gets a second one.
        seen = set(self._seen(wanted).tolist())
        looks = np.bincount(self.windows.places["day"][list(seen)], minlength=len(self._day_names))
        statuses = [day.status for day in self.days()]
        open_days = (day for day in np.argsort(looks, kind="stable") if statuses[day] == "waiting")
        unseen = ((row for row in map(int, self._detections[day]) if row not in seen) for day in open_days)
        return list(islice((row for rows in unseen for row in islice(rows, SHOWN_PER_DAY)), wanted.count))

    def days(self) -> list[Day]:
        """One verdict of target confirms a day. It is rejected only when all its detections are."""
        confirmed, judged, doubted = np.zeros((3, len(self._day_names)), int)
        threshold = self.threshold()
        for window, mark in self.marks.items():
            day, detected = self.windows.places["day"][window], self.logits[window] >= threshold
            confirmed[day] += mark.answer == "target"
            judged[day] += detected
            doubted[day] += detected and mark.answer == "unsure"
        counts = np.array([len(rows) for rows in self._detections])
        statuses = np.select(
            [confirmed > 0, counts == 0, judged < counts, doubted > 0],
            ["confirmed", "quiet", "waiting", "unsure"],
            "rejected",
        )
        return [
            Day(name=name, status=status, detections=count)
            for name, status, count in zip(self._day_names, statuses.tolist(), counts, strict=True)
        ]

    @cached_property
    def _detections(self) -> list[np.ndarray]:
        """Each day's, the strongest first."""
        rows = np.flatnonzero(self.logits >= self.threshold())
        days = self.windows.places["day"][rows]
        ends = np.bincount(days, minlength=len(self._day_names)).cumsum()
        return np.split(rows[np.lexsort((-self.logits[rows], days))], ends[:-1])

    def _details(self, mode: Mode) -> dict[str, Any]:
        if mode == "days":
            return {"days": self.days()}
        best = self.best_threshold()
        return {"advice": "" if best is None else f"The review suggests a threshold of {expit(best):.3g}."}

    def _note(self, window: int) -> str:
        return self._day_names[self.windows.places["day"][window]]

    def _scored(self, rows: Rows, column: int) -> tuple[np.ndarray, np.ndarray]:
        kept = rows.is_effort & ~np.isnan(rows.scores[:, column])
        places = np.empty(kept.sum(), DATED_PLACE)
        for name in PLACE.names or ():
            places[name] = getattr(rows, name)[kept]
        dates, date_of_row = np.unique(
            (rows.time[kept] + self._review.utc_offset).astype("M8[D]"), return_inverse=True
        )
        url, site = rows.record.url, f" {rows.record.deployment}" if self._several else ""
        # A recording whose time is unknown stands for a day.
        days = [
            (printable(file_name(url)), url) if np.isnat(date) else (f"{date}{site}", "") for date in dates
        ]
        numbers = [self._day_numbers.setdefault(day, len(self._day_numbers)) for day in days]
        places["day"] = np.array(numbers, int)[date_of_row]
        return places, to_logits(rows.scores[kept, column])

    def _save(self, marks: dict[int, Mark]) -> None:
        self._review.history.append((self.name, saved := []))
        for window, mark in marks.items():
            record = self._review.model.records[self.windows.recording_of(window)]
            channel, start_s, end_s, _ = self.windows.places[window].item()
            score = round(float(expit(np.float64(self.logits[window]))), SCORE_DECIMALS)
            row = record.deployment, record.url, record.model, record.model_version, channel, start_s, end_s
            self._review.store.verdicts.add(
                Verdict(*row, self.name, PRESENT[mark.answer], score, mark.purpose, record.head)
            )
            saved.append(window)

    def _withdraw(self) -> list[int]:
        if not (history := self._review.history):
            return []
        if history[-1][0] != self.name:
            raise OtolithError(f"The latest verdict is on {history[-1][0]}: choose that class to undo it")
        _, windows = history.pop()
        for _ in windows:
            self._review.store.verdicts.undo()
        self._read_marks()
        return windows

    def _read_marks(self) -> None:
        self.marks = {}
        for number, verdict in self._review.verdicts():
            if verdict.label != self.name:
                continue
            if (window := self.windows.find(number, verdict.channel, verdict.start_s)) is not None:
                self.marks[window] = Mark(ANSWERS[verdict.present], verdict.purpose)
