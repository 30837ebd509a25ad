"""An HTTP/1.1 connection, with safeguards that uvicorn lacks, and a shorter way for large bodies.

It builds on h11, since httptools refuses an upload that offers to upgrade to HTTP/2, as Java's client does.
"""

import asyncio
from collections.abc import Callable
from typing import Any, cast

import h11
from h11._readers import ContentLengthReader
from uvicorn.protocols.http.h11_impl import H11Protocol

LINGER_S, LINGER_QUIET_S = 10, 4


class Connection(H11Protocol):
    """It is closed if it falls silent outside a request, such as in the middle of its headers.

    And it lingers when it is closed during an upload: to close a socket with unread data resets it, and
    the client would lose the reply, such as a 429 or the line that says where to resume.
    """

    _timer: asyncio.TimerHandle | None = None
    _linger_until: float | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._socket = transport
        super().connection_made(cast(asyncio.Transport, ClosedBy(transport, self._close)))
        self._abort_in(self.timeout_keep_alive)

    def data_received(self, data: bytes) -> None:
        if self._linger_until is not None:
            return self._abort_in(min(LINGER_QUIET_S, self._linger_until - self.loop.time()))
        if not self._pass_on(data):
            super().data_received(data)
        if self._linger_until is None and not self._socket.is_closing():
            in_request = self.cycle is not None and not self.cycle.response_complete
            self._abort_in(None if in_request else self.timeout_keep_alive)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self.cycle:  # it refers back to this, so its bytes would wait for a collection
            self.cycle.body = bytearray()
        self._abort_in(None)

    def on_response_complete(self) -> None:
        self.cycle.body = bytearray()  # what a refused request had sent would stay until the next one
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        """Bad framing can come after a reply has begun, when it is too late for another."""
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            super().send_400_response(msg)
        else:
            self._socket.abort()

    def _pass_on(self, data: bytes) -> bool:
        """The middle of a body of known length needs no parsing. h11 and uvicorn would copy it four times."""
        reader, cycle = self.conn._reader, self.cycle
        if (
            not isinstance(reader, ContentLengthReader)
            or reader._remaining <= len(data)
            or self.conn._receive_buffer
        ):
            return False
        reader._remaining -= len(data)
        self._unset_keepalive_if_required()
        if not cycle.response_complete:
            cycle.body = cycle.body + data if cycle.body else data  # type: ignore[assignment]
            self.flow.pause_reading()  # until the application asks for more
            cycle.message_event.set()
        return True

    def _close(self) -> None:
        if self._socket.is_closing() or self._linger_until is not None:
            return
        if self.conn.their_state is h11.SEND_BODY and not self._socket.get_write_buffer_size():
            self._linger_until = self.loop.time() + LINGER_S
            self._socket.write_eof()
            self.flow.resume_reading()
            self._abort_in(LINGER_QUIET_S)
        else:
            self._socket.close()
            self._abort_in(self.timeout_keep_alive)  # closing waits for the client to read

    def _abort_in(self, delay_s: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if delay_s is not None:
            self._timer = self.loop.call_later(delay_s, self._expire, self._socket.get_write_buffer_size())

    def _expire(self, unread_before: int) -> None:
        if self._socket.get_write_buffer_size() < unread_before:  # a slow reader is not a silent one
            self._abort_in(self.timeout_keep_alive)
        else:
            self._socket.abort()


class ClosedBy:
    """A transport with another `close`."""

    def __init__(self, transport: asyncio.Transport, close: Callable[[], None]) -> None:
        self._transport, self.close = transport, close

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
