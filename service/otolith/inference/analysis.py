"""One recording on its way through one model: blocks, then windows, then rows."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from time import perf_counter
from typing import IO

from otolith.audio.clocks import NO_TIME, Clock, read_clock
from otolith.audio.flags import Flag
from otolith.audio.segments import Segmenter, Tracks, Window
from otolith.frontends.mel import FrameSums
from otolith.frontends.overlap import SharedFrames, shared_bytes
from otolith.frontends.pcen import MelFrontEnd
from otolith.inference.card import Card
from otolith.inference.model import Model, Scored
from otolith.inference.options import Options, resolve_thresholds
from otolith.inference.results import SCORE_DECIMALS, Audio, Classification, Header, Latency, ModelId, Segment


def bandwidth_warnings(card: Card, sample_rate: int) -> list[str]:
    limits = zip(card.classes, card.min_bandwidth_hz, strict=True)
    if not (names := [name for name, needed_hz in limits if sample_rate / 2 < needed_hz]):
        return []
    return [
        f"audio at {sample_rate} Hz holds nothing above {sample_rate / 2:g} Hz, "
        f"so there are no scores for {', '.join(names)}"
    ]


class Analysis:
    """Feed blocks to `segmenter`, take its windows with `next_batch`, and `score` each batch on any thread.

    It owns no thread and waits for nothing, so the Python API and the service can each drive it their way.
    """

    def __init__(self, model: Model, options: Options, batch_size: int) -> None:
        frontend = model.card.frontend
        self.model, self.batch_size = model, batch_size
        self.tracks = Tracks(frontend.sample_rate, options.channel)
        hop_samples = max(1, round((options.hop_s or model.card.window_s) * frontend.sample_rate))
        self.segmenter = Segmenter(
            self.tracks, window_samples=frontend.window_samples, hop_samples=hop_samples
        )
        self.shared_bytes = (
            shared_bytes(frontend.mel, hop_samples) if isinstance(frontend, MelFrontEnd) else 0
        )
        self._frames: defaultdict[int, SharedFrames] = defaultdict(SharedFrames)
        self._thresholds = resolve_thresholds(options.threshold, model.card)
        self._given_start = options.start_time
        self.set_clock(Clock())
        self._clock_note = ""
        self._started = perf_counter()
        self._decode_s = self._frontend_s = self._inference_s = 0.0
        self._lock = threading.Lock()

    def set_clock(self, clock: Clock) -> None:
        """Take the times from the recording's own clock. A start that the caller gave overrides its start."""
        if start := self._given_start:
            clock = Clock() if start.utcoffset() is None else clock.moved_to(start)
        self.clock = clock

    def read_clock(self, name: str, file: IO[bytes], *, trailer: bool = True) -> None:
        """Set the clock from a file's name and header. Only a named file's is warned about."""
        self.set_clock(read_clock(name, file, trailer=trailer))
        if name and self.clock.note != NO_TIME:
            self._clock_note = self.clock.note

    def next_batch(self, windows: Iterator[Window], room: int | None = None) -> list[Window]:
        """Decoding is lazy, so this is where it happens. A batch that is not full is the last."""
        started = perf_counter()
        batch = list(islice(windows, room or self.batch_size))
        self._decode_s += perf_counter() - started
        return batch

    def score(self, batch: list[Window]) -> list[Segment]:
        return score_together([(self, batch)])[0]

    def sharing(self, window: Window) -> FrameSums | None:
        return partial(self._frames[window.channel].sums, window.position) if self.shared_bytes else None

    def rows(self, batch: list[Window], scored: Scored) -> list[Segment]:
        with self._lock:
            self._frontend_s += scored.frontend_s
            self._inference_s += scored.inference_s
        return [self._row(*pair) for pair in zip(batch, scored.scores.tolist(), strict=True)]

    def header(self, *, ended: bool = False) -> Header:
        return Header(
            model=ModelId(name=self.model.name, version=self.model.card.version),
            classes=self.model.card.classes,
            audio=Audio(
                sample_rate=self.tracks.recorded_rate,
                channels=self.tracks.recorded_channels,
                duration_s=self.tracks.duration_s if ended else None,
                start_time=self.clock.time_at(0),
            ),
        )

    def latency(self) -> Latency:
        seconds = self._decode_s, self._frontend_s, self._inference_s, perf_counter() - self._started
        decode, frontend, inference, total = (round(1000 * value, 3) for value in seconds)
        return Latency(decode=decode, frontend=frontend, inference=inference, total=total)

    def warnings(self) -> list[str]:
        found = bandwidth_warnings(self.model.card, self.tracks.recorded_rate)
        if self._given_start and not self.clock.pieces:
            found.append("start_time has no zone, so no times are given: add Z or an offset such as -08:00")
        if self._clock_note:
            found.append(f"{self._clock_note}: start_time, with a zone, sets the times")
        return found

    def result(self, segments: list[Segment], decoder_warnings: list[str]) -> Classification:
        return Classification(
            **dict(self.header(ended=True)),
            segments=segments,
            latency_ms=self.latency(),
            warnings=decoder_warnings + self.warnings(),
        )

    @property
    def bandwidth_hz(self) -> float:
        return self.tracks.recorded_rate / 2

    def _row(self, window: Window, raw_scores: list[float]) -> Segment:
        scores = [None if math.isnan(score) else round(score, SCORE_DECIMALS) for score in raw_scores]
        flags: list[Flag] = ["partial"] if window.partial else []
        return Segment(
            channel=window.channel,
            start_s=window.start_s,
            end_s=window.end_s,
            time=self.clock.time_at(window.start_s),
            scores=scores,
            labels=[
                None if score is None else 1 if score >= threshold else 0
                for score, threshold in zip(scores, self._thresholds, strict=True)
            ],
            flags=flags + window.flags,
        )


def score_together(parts: Sequence[tuple[Analysis, list[Window]]]) -> list[list[Segment]]:
    """The rows of several recordings' windows, from one run of their model. They share its time by size."""
    windows = [(window.samples, analysis.bandwidth_hz) for analysis, batch in parts for window in batch]
    sharing = [analysis.sharing(window) for analysis, batch in parts for window in batch]
    scores, frontend_s, inference_s = parts[0][0].model.score(windows, sharing)
    rows = []
    for analysis, batch in parts:
        share, own, scores = len(batch) / len(windows), scores[: len(batch)], scores[len(batch) :]
        rows.append(analysis.rows(batch, Scored(own, share * frontend_s, share * inference_s)))
    return rows
