"""A request's audio bytes, read a little ahead of the threads that decode them."""

import asyncio

from starlette.requests import Request

from otolith.api.multipart import AudioField
from otolith.api.settings import Settings
from otolith.errors import OtolithError

READ_AHEAD_BYTES = 2 << 20


class Upload:
    """`read` runs as a task for the whole request, and `take` hands over whatever it has gathered."""

    def __init__(self, request: Request, settings: Settings, *, streamed: bool) -> None:
        self._request, self._settings = request, settings
        length = request.headers.get("content-length")
        self._endless = streamed and length is None
        self.check_size(int(length or 0))
        content_type = request.headers.get("content-type", "")
        self._form = (
            AudioField(content_type) if content_type.lower().startswith("multipart/form-data") else None
        )
        self._pieces: list[bytes] = []
        self._waiting_bytes = self.received_bytes = 0
        self._error: Exception | None = None
        self._arrived, self._taken = asyncio.Event(), asyncio.Event()
        self.ended = False

    @property
    def filename(self) -> str:
        return self._form.filename if self._form else ""

    @property
    def ready(self) -> bool:
        """Whether `take` has audio, or the end of it, to give at once."""
        return bool(self._pieces or self.ended) and not self._error

    def check_size(self, size: int) -> None:
        if size > (limit := self._settings.max_upload_bytes):
            raise OtolithError(f"the upload is over this server's limit of {limit} bytes", "too_large")

    async def take(self) -> list[bytes]:
        """The bytes that have arrived, or none at the end."""
        if not self.ready and not self._error:
            self._arrived.clear()
            await self._arrived.wait()
        self.raise_if_failed()
        pieces, self._pieces, self._waiting_bytes = self._pieces, [], 0
        self._taken.set()
        return pieces

    def raise_if_failed(self) -> None:
        if self._error:
            raise self._error

    def abandon(self, error: Exception) -> None:
        """Fail `take`, and discard the rest, so that a client that reads only after sending is not stuck."""
        self._error = self._error or error
        self._pieces, self._waiting_bytes = [], 0
        self._arrived.set()
        self._taken.set()

    async def read(self) -> None:
        idle_s = self._settings.idle_timeout_s
        more_body = True
        while True:
            try:
                async with asyncio.timeout(idle_s if more_body else None):
                    message = await self._request.receive()
            except TimeoutError:
                return self.abandon(OtolithError(f"the upload sent nothing for {idle_s:g} s", "idle"))
            if message["type"] == "http.disconnect":
                return self.abandon(OtolithError("the client closed the connection", "disconnected"))
            more_body = message.get("more_body", False)
            try:
                self._accept(message["body"], last=not more_body)
            except Exception as error:  # raised again by take()
                self.abandon(error)
            if self._waiting_bytes >= READ_AHEAD_BYTES:
                self._taken.clear()
                await self._taken.wait()

    def _accept(self, data: bytes, *, last: bool) -> None:
        if self._error:
            return
        self.received_bytes += len(data)
        if not self._endless:
            self.check_size(self.received_bytes)
        for piece in filter(None, self._form.feed(data) if self._form else [data]):
            self._pieces.append(piece)
            self._waiting_bytes += len(piece)
        if last and self._form:
            self._form.finish()
        self.ended = last
        if self.ready:
            self._arrived.set()
