"""One request's recording, from upload to rows."""

import asyncio
import errno
import io
import logging
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager
from itertools import chain

from starlette.requests import Request

from otolith.api.engine import Engine
from otolith.api.schemas import ClassifyQuery
from otolith.api.upload import Upload
from otolith.audio.blocks import Block
from otolith.audio.clocks import MAX_CHUNK_BYTES
from otolith.audio.decoder import Decoder
from otolith.audio.segments import Window
from otolith.errors import OtolithError
from otolith.inference.analysis import Analysis
from otolith.inference.results import Segment

CURL_HINT = "; with curl, send a file as --data-binary @FILE, since -d alters it"

log = logging.getLogger("otolith")


class Job:
    def __init__(self, engine: Engine, request: Request, query: ClassifyQuery, *, streamed: bool) -> None:
        self.engine, self._query = engine, query
        self.analysis: Analysis = engine.classifier(query.model).analysis(query)
        self.upload = Upload(request, engine.settings, streamed=streamed)
        self.decoder = Decoder()
        self.analysed_s = 0.0
        self._sent_as_form = request.headers.get("content-type") == "application/x-www-form-urlencoded"
        self._head: io.BytesIO | None = io.BytesIO()  # the upload's start, until its clock has been read

    @property
    def filename(self) -> str:
        return self._query.filename or self.upload.filename

    @asynccontextmanager
    async def running(self) -> AsyncIterator[AsyncIterator[list[Segment]]]:
        """The rows in batches. The first batch, which may be empty, comes once the format is known."""
        reader = asyncio.create_task(self.upload.read())
        try:
            with self.decoder, self.engine.metrics.open_requests.track_inprogress():
                async with aclosing(self._counted_rows()) as rows:
                    yield rows
        finally:
            reader.cancel()

    def explain(self, error: Exception) -> OtolithError:
        """Any failure, as the client should hear of it."""
        if isinstance(error, OtolithError):
            name = f"{self.filename}: " if self.filename else ""
            hint = CURL_HINT if self._sent_as_form and error.cause in ("not_audio", "bad_header") else ""
            return OtolithError(f"{name}{error}{hint}", error.cause)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return OtolithError("the server has no room for this upload; WAV needs none", "no_space")
        log.error("failed on file=%r", self.filename, exc_info=error)
        return OtolithError("the server failed, and its log has the details", "internal")

    async def _counted_rows(self) -> AsyncGenerator[list[Segment], None]:
        metrics, model = self.engine.metrics, self.analysis.model
        source = model.name, self._query.deployment, model.card.classes
        async with aclosing(self._rows()) as batches:
            async for rows in batches:
                if rows:
                    metrics.count_rows(*source, rows, audio_s=max(0, rows[-1].end_s - self.analysed_s))
                    self.analysed_s = rows[-1].end_s
                yield rows
        self.analysed_s = self.analysis.tracks.duration_s
        latency = self.analysis.latency()
        metrics.observe_latency(model.name, latency)
        log.info(
            "labelled model=%s deployment=%r file=%r audio_s=%.3f total_ms=%.1f",
            *(model.name, self._query.deployment, self.filename, self.analysed_s, latency.total),
        )

    async def _rows(self) -> AsyncGenerator[list[Segment], None]:
        engine, analysis, upload = self.engine, self.analysis, self.upload
        scoring: deque[asyncio.Future[list[Segment]]] = deque()
        announced = last = False

        async def oldest() -> list[Segment]:
            rows = await scoring[0]  # a batch that fails stays first, so no rows are given out after a gap
            scoring.popleft()
            return rows

        try:
            while not last:
                pieces, last = await upload.take(), upload.ended
                self.decoder.name = self.filename
                windows, more = self._windows(pieces, last=last), True
                while more:
                    upload.raise_if_failed()
                    batch = await engine.run(analysis.next_batch, windows)
                    more = len(batch) == analysis.batch_size
                    if batch:
                        scoring.append(engine.run(analysis.score, batch))
                    if not announced and analysis.tracks.recorded_frames:
                        announced = True
                        yield []
                    while len(scoring) >= engine.workers.threads:
                        yield await oldest()
                if self.decoder.is_spooling:
                    upload.check_size(upload.received_bytes)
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

    def _windows(self, pieces: list[bytes], *, last: bool) -> Iterator[Window]:
        segmenter = self.analysis.segmenter
        blocks = chain.from_iterable(map(self._decode, pieces))
        yield from segmenter.feed(self._checked(chain(blocks, self.decoder.finish() if last else ())))
        if last:
            yield from segmenter.finish()

    def _decode(self, piece: bytes) -> Iterator[Block]:
        if self._head and self._head.tell() < MAX_CHUNK_BYTES:
            self._head.write(piece)
        return self.decoder.feed(piece)

    def _checked(self, blocks: Iterable[Block]) -> Iterator[Block]:
        limit = self.engine.settings.max_channels
        for block in blocks:
            if self._query.channel is None and len(block.samples) > limit:
                raise OtolithError(
                    f"the recording has {len(block.samples)} channels, and this server labels at most "
                    f"{limit} at once: choose one with ?channel=",
                    "too_large",
                )
            if self._head:
                self.analysis.read_clock(self.filename, self._head, trailer=False)
                self._head = None
            yield block
