"""A job's rows as one JSON document or as NDJSON, and failures as problem details."""

import asyncio
import logging
from collections.abc import AsyncIterator

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from otolith.api.engine import Engine
from otolith.api.job import Job
from otolith.api.schemas import NDJSON, PROBLEM_JSON, EndLine, HeaderLine, Problem
from otolith.errors import OtolithError
from otolith.inference.results import Segment

SEND_BYTES = 1 << 16

log = logging.getLogger("otolith")


def report(engine: Engine, problem: Problem) -> Problem:
    engine.metrics.errors.labels(problem.cause).inc()
    log.warning("refused cause=%s detail=%r", problem.cause, problem.detail)
    return problem


def problem_response(engine: Engine, problem: Problem) -> Response:
    headers = {"connection": "close"} if problem.cause == "idle" else None
    return Response(report(engine, problem).model_dump_json(), problem.status, headers, PROBLEM_JSON)


async def json_response(job: Job) -> Response:
    limit = job.engine.settings.max_json_segments
    segments: list[Segment] = []
    try:
        async with job.running() as batches:
            async for rows in batches:
                segments += rows
                if len(segments) > limit:
                    raise OtolithError(f"more than {limit} rows need Accept: {NDJSON}", "too_large")
    except Exception as error:
        raise job.explain(error) from None
    result = job.analysis.result(segments, job.decoder.warnings)
    return Response(result.model_dump_json(), media_type="application/json")


class NdjsonResponse(Response):
    """Sends rows while the upload is still arriving. Starlette's StreamingResponse would swallow the upload.

    Many clients read nothing until they have sent everything, so lines wait in a buffer rather than hold
    up the analysis, which would leave both sides waiting.
    """

    media_type = NDJSON

    def __init__(self, job: Job) -> None:
        self.status_code, self.background = 200, None
        self.init_headers({"cache-control": "no-store", "x-accel-buffering": "no"})
        self._job, self._engine = job, job.engine
        self._unsent = bytearray()
        self._written = asyncio.Event()
        self._ended = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        job = self._job
        self._engine.on_stop.add(self._stop)
        if self._engine.stopping:
            self._stop()
        try:
            async with job.running() as batches:
                try:
                    first = await anext(batches)
                except Exception as error:  # nothing has been sent, so it can still have its own status
                    raise job.explain(error) from None
                await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
                self._write(HeaderLine(**dict(job.analysis.header())).model_dump_json())
                self._write_rows(first)
                sender = asyncio.create_task(self._send(send))
                try:
                    self._write((await self._analyse(batches)).model_dump_json(exclude_none=True))
                    self._ended = True
                    await self._flush(sender)
                finally:
                    sender.cancel()
        finally:
            self._engine.on_stop.discard(self._stop)

    async def _analyse(self, batches: AsyncIterator[list[Segment]]) -> EndLine:
        job, problem = self._job, None
        limit = self._engine.settings.max_unread_bytes
        try:
            async for rows in batches:
                self._write_rows(rows)
                if len(self._unsent) > limit:
                    raise OtolithError(
                        f"over {limit} bytes of rows are unread: read while sending", "too_large"
                    )
        except Exception as error:
            job.upload.abandon(error)
            problem = Problem.from_error(job.explain(error))
        is_shutdown = problem is not None and problem.cause == "shutdown"
        return EndLine(
            status="complete" if problem is None else "shutdown" if is_shutdown else "error",
            analysed_s=job.analysed_s,
            latency_ms=job.analysis.latency(),
            warnings=job.decoder.warnings + job.analysis.warnings(),
            error=None if problem is None or is_shutdown else report(self._engine, problem),
        )

    def _stop(self) -> None:
        self._job.upload.abandon(OtolithError("the server is shutting down", "shutdown"))

    def _write_rows(self, rows: list[Segment]) -> None:
        for row in rows:
            self._write('{"type":"segment",' + row.model_dump_json()[1:])

    def _write(self, line: str) -> None:
        self._unsent += f"{line}\n".encode()
        self._written.set()

    async def _send(self, send: Send) -> None:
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
