"""A request's audio bytes, read a little ahead of the threads that decode them."""

import asyncio
from time import perf_counter

from starlette.requests import Request

from otolith.api.limits import check_upload
from otolith.api.multipart import AudioField
from otolith.api.settings import Settings
from otolith.errors import OtolithError

READ_AHEAD_BYTES = 2 << 20
BACKLOG_BYTES = READ_AHEAD_BYTES // 8


class Upload:
    """`read` runs as a task for the whole request, and `take` hands over whatever it has gathered."""

    def __init__(self, request: Request, settings: Settings, *, streamed: bool) -> None:
        self._request, self._settings = request, settings
        length = request.headers.get("content-length")
        self.size = None if length is None or "transfer-encoding" in request.headers else int(length)
        check_upload(settings, self.size or 0)
        self._endless = streamed and self.size is None
        # Nothing can be said before its end, so a small upload is taken in one step.
        self._is_taken_whole = not streamed and self.size is not None and self.size < READ_AHEAD_BYTES
        content_type = request.headers.get("content-type", "")
        self._form = (
            AudioField(content_type) if content_type.lower().startswith("multipart/form-data") else None
        )
        self._pieces: list[bytes] = []
        self._waiting_bytes = self.received_bytes = 0
        self._error: Exception | None = None
        self._arrived, self._taken, self.over = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.ended = False
        self.last_arrival = perf_counter()

    @property
    def filename(self) -> str:
        return self._form.filename if self._form else ""

    @property
    def ready(self) -> bool:
        """Whether `take` has audio, or the end of it, to give at once."""
        return (self.ended or (bool(self._pieces) and not self._is_taken_whole)) and not self._error

    @property
    def has_backlog(self) -> bool:
        """Whether audio comes faster than it is taken, as a live stream's does only while it catches up."""
        return self._waiting_bytes >= BACKLOG_BYTES

    async def take(self) -> list[bytes]:
        """The bytes that have arrived, or none at the end."""
        if not self.ready and not self._error:
            self._arrived.clear()
            await self._arrived.wait()
        self.raise_if_failed()
        pieces, self._pieces, self._waiting_bytes = self._pieces, [], 0
        self._taken.set()
        return [b"".join(pieces)] if self._is_taken_whole else pieces

    def raise_if_failed(self) -> None:
        if self._error:
            raise self._error

    def abandon(self, error: Exception) -> None:
        """Fail `take`, and discard the rest, so that a client that reads only after sending is not stuck."""
        self._error = self._error or error
        self._pieces, self._waiting_bytes = [], 0
        self._arrived.set()
        self._taken.set()
        self.over.set()

    def close(self) -> None:
        """The error's traceback leads back here, and would keep the request's audio until a collection."""
        self._pieces, self._error = [], None

    async def read(self) -> None:
        more_body = True
        while True:
            try:
                idle_s = self._settings.idle_timeout_s if more_body else None
                data, more_body = await _receive(self._request, idle_s)
            except OtolithError as error:
                return self.abandon(error)
            try:
                self._accept(data, last=not more_body)
            except Exception as error:  # raised again by take()
                self.abandon(error)
            if self._waiting_bytes >= READ_AHEAD_BYTES:
                self._taken.clear()
                await self._taken.wait()

    def _accept(self, data: bytes, *, last: bool) -> None:
        if self._error:
            return
        self.received_bytes, self.last_arrival = self.received_bytes + len(data), perf_counter()
        if not self._endless:
            check_upload(self._settings, self.received_bytes)
        for piece in filter(None, self._form.feed(data) if self._form else [data]):
            self._pieces.append(piece)
            self._waiting_bytes += len(piece)
        if last and self._form:
            self._form.finish()
        self.ended = last
        if last:
            self.over.set()
        if self.ready:
            self._arrived.set()


async def read_body(request: Request, limit_bytes: int) -> bytes:
    """A whole body, for a route that does not stream."""
    body, more_body = bytearray(), True
    while max(len(body), int(request.headers.get("content-length", 0))) <= limit_bytes:
        if not more_body:
            return bytes(body)
        data, more_body = await _receive(request, request.app.state.engine.settings.idle_timeout_s)
        body += data
    raise OtolithError(f"the body is over this route's limit of {limit_bytes} bytes", "too_large")


async def _receive(request: Request, idle_s: float | None) -> tuple[bytes, bool]:
    """The body's next bytes, and whether more follow."""
    try:
        async with asyncio.timeout(idle_s):
            message = await request.receive()
    except TimeoutError:
        raise OtolithError(f"the upload sent nothing for {idle_s:g} s", "idle") from None
    if message["type"] == "http.disconnect":
        raise OtolithError("the client closed the connection", "disconnected")
    return message["body"], message.get("more_body", False)
