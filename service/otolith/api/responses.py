"""A job's rows as one JSON document or as NDJSON."""

import asyncio
from collections.abc import AsyncIterator

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from otolith.api.job import Job
from otolith.api.limits import check_json_rows
from otolith.api.logs import note
from otolith.api.problems import report
from otolith.api.schemas import NDJSON, EndLine, HeaderLine
from otolith.errors import OtolithError
from otolith.inference.results import Segment

SEND_BYTES = 1 << 16
REPLY_COPIES = 3  # of a JSON reply, while it is put together


async def json_response(job: Job) -> Response:
    rows: list[str] = []  # as text they take a tenth of the memory, and the event loop is never held long
    try:
        async with job.running() as batches:
            async for batch in batches:
                rows += (texts := [row.model_dump_json() for row in batch])
                job.reply_bytes += REPLY_COPIES * sum(map(len, texts))
                check_json_rows(job.engine.settings, len(rows))
    except Exception as error:
        raise job.explain(error) from None
    result = job.analysis.result([], job.decoder.warnings)
    body = result.model_dump_json().replace('"segments":[]', f'"segments":[{",".join(rows)}]', 1)
    stages = ", ".join(f"{stage};dur={ms}" for stage, ms in result.latency_ms if stage != "total")
    return Response(body, headers={"server-timing": stages}, media_type="application/json")


class NdjsonResponse(Response):
    """Sends rows while the upload is still arriving. Starlette's StreamingResponse would swallow the upload.

    Many clients read nothing until they have sent everything, so lines wait in a buffer rather than hold
    up the analysis, which would leave both sides waiting.
    """

    media_type = NDJSON

    def __init__(self, job: Job, *, held: bool) -> None:
        self.status_code, self.background = 200, None
        self.init_headers({"cache-control": "no-store", "x-accel-buffering": "no"})
        self._job, self._engine, self._held = job, job.engine, held
        self._unsent = bytearray()
        self._written = asyncio.Event()
        self._ended = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        job = self._job
        async with job.running() as batches:
            try:
                first = await anext(batches)
            except Exception as error:  # nothing has been sent, so it can still have its own status
                raise job.explain(error) from None
            self._write(HeaderLine(**dict(job.analysis.header())).model_dump_json())
            self._write_rows(first)
            sender = asyncio.create_task(self._send(send))
            try:
                self._write((await self._analyse(batches)).model_dump_json(exclude_none=True))
                self._ended = True
                with self._engine.ending_on_stop(sender.cancel, stream=False):
                    await self._flush(sender)
            finally:
                sender.cancel()

    async def _analyse(self, batches: AsyncIterator[list[Segment]]) -> EndLine:
        job, failure = self._job, None
        limit = self._engine.settings.max_unread_bytes
        try:
            async for rows in batches:
                self._write_rows(rows)
                job.reply_bytes = len(self._unsent)
                if len(self._unsent) > limit:
                    raise OtolithError(
                        f"over {limit} bytes of rows are unread: read while sending", "too_large"
                    )
        except Exception as error:
            job.upload.abandon(error)
            failure = job.explain(error)
        is_shutdown = failure is not None and failure.cause == "shutdown"
        end = EndLine(
            status="complete" if failure is None else "shutdown" if is_shutdown else "error",
            analysed_s=job.analysed_s,
            resume_s=round(job.resume_s, 9) if failure else None,
            latency_ms=job.analysis.latency(),
            warnings=job.decoder.warnings + job.analysis.warnings(),
            error=None if failure is None or is_shutdown else report(self._engine, failure),
        )
        note(end=end.status)
        return end

    def _write_rows(self, rows: list[Segment]) -> None:
        for row in rows:
            self._write('{"type":"segment",' + row.model_dump_json()[1:])

    def _write(self, line: str) -> None:
        self._unsent += f"{line}\n".encode()
        self._written.set()

    async def _send(self, send: Send) -> None:
        if self._held:
            await self._job.upload.over.wait()
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        while self._unsent or not self._ended:
            if not self._unsent:
                self._written.clear()
                await self._written.wait()
            body = bytes(self._unsent[:SEND_BYTES])
            del self._unsent[:SEND_BYTES]
            await send({"type": "http.response.body", "body": body, "more_body": True})
        await send({"type": "http.response.body", "body": b""})

    async def _flush(self, sender: asyncio.Task[None]) -> None:
        """Wait for the last lines to be sent, unless the client reads none of them for the idle time."""
        unsent = None
        while not sender.done() and unsent != (unsent := len(self._unsent)):
            await asyncio.wait([sender], timeout=self._engine.settings.idle_timeout_s)
