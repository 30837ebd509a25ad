"""One request's recording, from upload to rows."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing
from time import perf_counter

from starlette.requests import Request

from otolith.api import limits
from otolith.api.admission import Ticket
from otolith.api.cutter import Cutter
from otolith.api.engine import Engine
from otolith.api.logs import note
from otolith.api.reception import for_client, receiving, reserve_spool
from otolith.api.schemas import ClassifyQuery
from otolith.api.upload import READ_AHEAD_BYTES, Upload
from otolith.audio.decoder import Decoder
from otolith.audio.segments import Window
from otolith.errors import OtolithError
from otolith.inference.analysis import Analysis
from otolith.inference.results import Segment

CURL_HINT = "; with curl, send a file as --data-binary @FILE, since -d alters it"
SHORT_SEGMENTS, SHORT_BYTES = 8, 8 << 20  # past either, a request counts as long
SAMPLE_BYTES = 4


class Job:
    def __init__(self, engine: Engine, request: Request, query: ClassifyQuery, *, streamed: bool) -> None:
        self.engine, self._query, self._streamed = engine, query, streamed
        self.analysis: Analysis = engine.classifier(query.model).analysis(query)
        note(model=query.model, deployment=query.deployment)
        self.upload = Upload(request, engine.settings, streamed=streamed)
        self.decoder = Decoder(size=self.upload.size)
        self.analysed_s = self.resume_s = 0.0
        self.reply_bytes = 0
        """What the response is holding for the client."""
        self._cutter = Cutter(self.analysis, self.decoder, engine.settings)
        self._read_ahead_bytes = min(self.upload.size or READ_AHEAD_BYTES, READ_AHEAD_BYTES)
        self._segments = 0
        self._is_accepted = False
        self._sent_as_form = request.headers.get("content-type") == "application/x-www-form-urlencoded"

    @property
    def filename(self) -> str:
        return self._query.filename or self.upload.filename

    @asynccontextmanager
    async def running(self) -> AsyncIterator[AsyncIterator[list[Segment]]]:
        """The rows in batches. The first batch, which may be empty, comes once the format is known."""
        long = self.upload.size is None or self.upload.size > SHORT_BYTES
        async with receiving(
            self.engine, self.upload, reserve_bytes=self._read_ahead_bytes, long=long, stream=self._streamed
        ) as ticket:
            try:
                with self.decoder, closing(self._cutter):
                    async with aclosing(self._counted_rows(ticket)) as rows:
                        yield rows
            finally:
                note(file=self.filename, audio_s=round(self.analysed_s, 3))

    def explain(self, failure: Exception) -> OtolithError:
        """Any failure, as the client should hear of it."""
        error = for_client(failure)
        name = f"{self.filename}: " if self.filename else ""
        hint = CURL_HINT if self._sent_as_form and error.cause in ("not_audio", "bad_header") else ""
        return OtolithError(f"{name}{error}{hint}", error.cause)

    @property
    def _is_long(self) -> bool:
        windows = self.analysis.tracks.duration_s / self.analysis.model.card.window_s
        return max(self._segments, windows) > SHORT_SEGMENTS or self.upload.received_bytes > SHORT_BYTES

    async def _counted_rows(self, ticket: Ticket) -> AsyncGenerator[list[Segment], None]:
        """A segment's rows are given out for all its channels or none, so that a client can resume."""
        metrics, analysis, model = self.engine.metrics, self.analysis, self.analysis.model
        source = model.name, self._query.deployment, model.card.classes
        waiting: list[Segment] = []
        async with aclosing(self._rows(ticket)) as batches:
            async for batch in batches:
                waiting += batch
                whole = len(waiting) - len(waiting) % len(analysis.tracks.by_channel)
                rows, waiting = waiting[:whole], waiting[whole:]
                if rows:
                    metrics.count_rows(*source, rows, audio_s=max(0, rows[-1].end_s - self.analysed_s))
                    self.analysed_s, self.resume_s = (
                        rows[-1].end_s,
                        rows[-1].start_s + analysis.segmenter.hop_s,
                    )
                yield rows
        self.analysed_s = analysis.tracks.duration_s
        metrics.observe_latency(model.name, analysis.latency())
        if not self._is_long:
            metrics.short_reply.labels(model.name).observe(perf_counter() - self.upload.last_arrival)

    async def _rows(self, ticket: Ticket) -> AsyncGenerator[list[Segment], None]:
        engine, upload, cutter, size = self.engine, self.upload, self._cutter, self.analysis.batch_size
        scoring: deque[asyncio.Future[list[Segment]]] = deque()
        batch: list[Window] = []
        last = False

        async def oldest() -> list[Segment]:
            rows = await scoring[0]  # a batch that fails stays first, so no rows are given out after a gap
            scoring.popleft()
            return rows

        def score_batch() -> None:
            nonlocal batch
            if batch:
                self._segments += len(batch)
                scoring.append(engine.score(self.analysis, batch, long=self._is_long))
            batch = []

        try:
            while not last:
                cutter.give(await upload.take(), last=(last := upload.ended))
                engine.admission.arrived(ticket)
                self.decoder.name = self.filename
                while cutter.has_more:
                    upload.raise_if_failed()
                    batch += await engine.run(cutter.step, size - len(batch), long=self._is_long)
                    was_accepted = self._is_accepted
                    self._account(ticket, windows=len(batch) * (len(scoring) + 1))
                    if len(batch) == size:
                        score_batch()
                    if self._is_accepted and not was_accepted:
                        yield []
                    # It runs ahead only to fill threads that would be idle.
                    while len(scoring) >= max(1, engine.cpu.threads + 1 - max(1, len(engine.cpu.long))):
                        yield await oldest()
                # Rows never wait for audio that has not arrived.
                while (batch or scoring) and (last or not upload.has_backlog):
                    score_batch()
                    yield await oldest()
                if not batch and not scoring:
                    self._account(ticket, windows=0)
        except OtolithError:
            if self._is_accepted:  # what came before the failure still counts
                score_batch()
            while scoring:
                yield await oldest()
            raise
        finally:
            while scoring:  # a failed one leads back here, and would keep the audio until a collection
                scoring.pop().cancel()

    def _account(self, ticket: Ticket, *, windows: int) -> None:
        """Claim what the request now holds. It can be refused until its format is known, and never after."""
        tracks, card = self.analysis.tracks, self.analysis.model.card
        rates = {tracks.recorded_rate, tracks.sample_rate}
        window_bytes = round(card.window_s * sum(rates) * SAMPLE_BYTES)
        held = self._read_ahead_bytes + max(windows, len(tracks.by_channel)) * window_bytes + self.reply_bytes
        held += len(tracks.by_channel) * self.analysis.shared_bytes
        if self._is_accepted:
            return ticket.memory.hold(held)
        if self.decoder.is_spooling:
            reserve_spool(self.engine, self.upload, ticket)
        elif not tracks.recorded_frames:  # a long header is kept until it is whole, and again for its clock
            held = max(held, 2 * self.upload.received_bytes)
        ticket.memory.ask(held)
        if tracks.recorded_frames:
            self._check_length()
            self._is_accepted = True

    def _check_length(self) -> None:
        tracks, analysis = self.analysis.tracks, self.analysis
        frames = max(self.decoder.expected_frames, tracks.recorded_frames)
        spare_s = frames / tracks.recorded_rate - analysis.model.card.window_s
        rows = len(tracks.by_channel) * (1 + int(max(0, spare_s) / analysis.segmenter.hop_s))
        if not self._streamed:
            limits.check_json_rows(self.engine.settings, rows)
        if rows > SHORT_SEGMENTS or (self.upload.size is None and not self.upload.ended):
            self.engine.admission.check_long()
