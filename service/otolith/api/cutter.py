"""An upload's bytes to batches of windows, in steps short enough that other requests are not kept waiting."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain
from time import perf_counter

from otolith.api import limits
from otolith.api.settings import Settings
from otolith.audio.blocks import Block
from otolith.audio.clocks import MAX_CHUNK_BYTES
from otolith.audio.decoder import Decoder
from otolith.audio.segments import Window
from otolith.inference.analysis import Analysis

STEP_S = 0.01


class Cutter:
    """`give` it bytes, then call `step` on any thread for as long as it `has_more`."""

    def __init__(self, analysis: Analysis, decoder: Decoder, settings: Settings) -> None:
        self._analysis, self._decoder, self._settings = analysis, decoder, settings
        self._head: io.BytesIO | None = io.BytesIO()  # the upload's start, until its clock has been read
        self._windows: Iterator[Window | None] = iter(())
        self._step_end = 0.0
        self.has_more = False

    def give(self, pieces: list[bytes], *, last: bool) -> None:
        self._windows, self.has_more = self._cut(pieces, last=last), True

    def step(self, room: int) -> list[Window]:
        self._step_end = perf_counter() + STEP_S
        return self._analysis.next_batch(iter(self._windows.__next__, None), room)

    def close(self) -> None:
        """An unfinished generator refers back to this, and would keep its audio until a collection."""
        self._windows = iter(())

    def _cut(self, pieces: list[bytes], *, last: bool) -> Iterator[Window | None]:
        """None ends a step. With a long hop, hours of FLAC could lie between two windows."""
        segmenter, decoder = self._analysis.segmenter, self._decoder
        blocks = chain(chain.from_iterable(map(self._decode, pieces)), decoder.finish() if last else ())
        for windows in segmenter.rounds(self._checked(blocks)):
            yield from windows
            if perf_counter() > self._step_end:
                yield None
        if last:
            yield from segmenter.finish()
        self.has_more = False

    def _decode(self, piece: bytes) -> Iterator[Block]:
        if self._head and self._head.tell() < MAX_CHUNK_BYTES:
            self._head.write(piece)
        return self._decoder.feed(piece)

    def _checked(self, blocks: Iterable[Block]) -> Iterator[Block]:
        analysis, decoder = self._analysis, self._decoder
        for block in blocks:
            if self._head:
                limits.check_channels(self._settings, 1 if analysis.tracks.channel else len(block.samples))
                analysis.read_clock(decoder.name, self._head, trailer=False)
                self._head = None
            if decoder.is_spooling:
                frames = max(decoder.expected_frames, analysis.tracks.recorded_frames)
                limits.check_decoded(self._settings, frames * len(block.samples))
            yield block
