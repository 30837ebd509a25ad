"""One request's recording, from upload to rows."""

import asyncio
import errno
import io
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager
from itertools import chain
from time import perf_counter

from starlette.requests import Request

from otolith.api import limits
from otolith.api.admission import Ticket
from otolith.api.engine import Engine
from otolith.api.logs import log, note
from otolith.api.schemas import ClassifyQuery
from otolith.api.upload import READ_AHEAD_BYTES, Upload
from otolith.audio.blocks import Block
from otolith.audio.clocks import MAX_CHUNK_BYTES
from otolith.audio.decoder import Decoder
from otolith.audio.segments import Window
from otolith.errors import OtolithError
from otolith.inference.analysis import Analysis
from otolith.inference.results import Segment

CURL_HINT = "; with curl, send a file as --data-binary @FILE, since -d alters it"
SHORT_SEGMENTS, SHORT_BYTES = 8, 8 << 20  # past either, a request counts as long


class Job:
    def __init__(self, engine: Engine, request: Request, query: ClassifyQuery, *, streamed: bool) -> None:
        self.engine, self._query, self._streamed = engine, query, streamed
        self.analysis: Analysis = engine.classifier(query.model).analysis(query)
        note(model=query.model, deployment=query.deployment)
        self.upload = Upload(request, engine.settings, streamed=streamed)
        self.decoder = Decoder(size=self.upload.size)
        self.analysed_s = 0.0
        self._segments = 0
        self._sent_as_form = request.headers.get("content-type") == "application/x-www-form-urlencoded"
        self._head: io.BytesIO | None = io.BytesIO()  # the upload's start, until its clock has been read

    @property
    def filename(self) -> str:
        return self._query.filename or self.upload.filename

    @asynccontextmanager
    async def running(self) -> AsyncIterator[AsyncIterator[list[Segment]]]:
        """The rows in batches. The first batch, which may be empty, comes once the format is known."""
        size = self.upload.size
        with self.engine.admission.admit(
            reserve_bytes=min(size or READ_AHEAD_BYTES, READ_AHEAD_BYTES),
            long=size is None or size > SHORT_BYTES,
            stream=self._streamed,
        ) as ticket:
            reader = asyncio.create_task(self.upload.read())
            try:
                with self.decoder, self.engine.ending_on_stop(self._end, stream=self._streamed):
                    async with aclosing(self._counted_rows(ticket)) as rows:
                        yield rows
            finally:
                reader.cancel()
                note(file=self.filename, audio_s=round(self.analysed_s, 3))

    def explain(self, error: Exception) -> OtolithError:
        """Any failure, as the client should hear of it."""
        if isinstance(error, OtolithError):
            name = f"{self.filename}: " if self.filename else ""
            hint = CURL_HINT if self._sent_as_form and error.cause in ("not_audio", "bad_header") else ""
            return OtolithError(f"{name}{error}{hint}", error.cause)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return OtolithError("the server has no room for this upload; WAV needs none", "no_space")
        log.error("failed", exc_info=error)
        return OtolithError("the server failed, and its log has the details", "internal")

    def _end(self) -> None:
        self.upload.abandon(OtolithError("the server is shutting down", "shutdown"))

    @property
    def _is_long(self) -> bool:
        return self._segments > SHORT_SEGMENTS or self.upload.received_bytes > SHORT_BYTES

    async def _counted_rows(self, ticket: Ticket) -> AsyncGenerator[list[Segment], None]:
        metrics, model = self.engine.metrics, self.analysis.model
        source = model.name, self._query.deployment, model.card.classes
        async with aclosing(self._rows(ticket)) as batches:
            async for rows in batches:
                if rows:
                    metrics.count_rows(*source, rows, audio_s=max(0, rows[-1].end_s - self.analysed_s))
                    self.analysed_s = rows[-1].end_s
                yield rows
        self.analysed_s = self.analysis.tracks.duration_s
        metrics.observe_latency(model.name, self.analysis.latency())
        if not self._is_long:
            metrics.short_reply.labels(model.name).observe(perf_counter() - self.upload.last_arrival)

    async def _rows(self, ticket: Ticket) -> AsyncGenerator[list[Segment], None]:
        engine, analysis, upload = self.engine, self.analysis, self.upload
        scoring: deque[asyncio.Future[list[Segment]]] = deque()
        announced = last = False
        largest_batch = 1

        async def oldest() -> list[Segment]:
            rows = await scoring[0]  # a batch that fails stays first, so no rows are given out after a gap
            scoring.popleft()
            return rows

        try:
            while not last:
                pieces, last = await upload.take(), upload.ended
                self.decoder.name = self.filename
                windows, more = self._windows(pieces, ticket, last=last), True
                while more:
                    upload.raise_if_failed()
                    batch = await engine.run(analysis.next_batch, windows, long=self._is_long)
                    more = len(batch) == analysis.batch_size
                    if len(batch) > largest_batch:  # audio comes faster than it is scored, and piles up
                        ticket.take(2 * (len(batch) - largest_batch) * batch[0].samples.nbytes)
                        largest_batch = len(batch)
                    if batch:
                        self._segments += len(batch)
                        scoring.append(engine.score(analysis, batch, long=self._is_long))
                    del batch
                    if not announced and analysis.tracks.recorded_frames:
                        announced = True
                        yield []
                    # It runs ahead only to fill threads that would be idle.
                    while len(scoring) >= max(1, engine.cpu.threads + 1 - max(1, len(engine.cpu.long))):
                        yield await oldest()
                if self.decoder.is_spooling:
                    limits.check_upload(engine.settings, upload.received_bytes)
                # Rows never wait for audio that has not arrived.
                while scoring and (last or not upload.ready):
                    yield await oldest()
        except OtolithError:
            while scoring:  # what came before the failure still counts
                yield await oldest()
            raise
        finally:
            for future in scoring:
                future.cancel()

    def _windows(self, pieces: list[bytes], ticket: Ticket, *, last: bool) -> Iterator[Window]:
        segmenter = self.analysis.segmenter
        blocks = chain(chain.from_iterable(map(self._decode, pieces)), self.decoder.finish() if last else ())
        yield from segmenter.feed(self._checked(blocks, ticket))
        if last:
            yield from segmenter.finish()

    def _decode(self, piece: bytes) -> Iterator[Block]:
        if self._head and self._head.tell() < MAX_CHUNK_BYTES:
            self._head.write(piece)
        return self.decoder.feed(piece)

    def _checked(self, blocks: Iterable[Block], ticket: Ticket) -> Iterator[Block]:
        for block in blocks:
            if self._head:
                self._check_format(block, ticket)
                self.analysis.read_clock(self.filename, self._head, trailer=False)
                self._head = None
            if self.decoder.is_spooling:
                frames = max(self.decoder.expected_frames, self.analysis.tracks.recorded_frames)
                limits.check_decoded(self.engine.settings, frames * len(block.samples))
            yield block

    def _check_format(self, first: Block, ticket: Ticket) -> None:
        settings, card = self.engine.settings, self.analysis.model.card
        channels = 1 if self._query.channel else len(first.samples)
        limits.check_channels(settings, channels)
        if not self._streamed:
            spare_s = self.decoder.expected_frames / first.sample_rate - card.window_s
            limits.check_json_rows(settings, channels * int(spare_s / (self._query.hop_s or card.window_s)))
        rates = {first.sample_rate, card.frontend.sample_rate}
        ticket.reserve(round(channels * card.window_s * sum(rates) * first.samples.itemsize))
