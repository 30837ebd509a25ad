"""Refuses work that the server has no room for, so that what it accepts is finished in good time."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from otolith.api.metrics import Metrics
from otolith.api.scheduler import Scheduler
from otolith.api.settings import Settings
from otolith.errors import OtolithError

QUEUE_PER_THREAD = 128
LONG_SHARE = 0.85  # of the memory for buffers; the rest is kept for short requests


class Admission:
    def __init__(self, settings: Settings, schedulers: Sequence[Scheduler], metrics: Metrics) -> None:
        self._settings, self._schedulers = settings, schedulers
        self._max_queue = settings.max_queue or QUEUE_PER_THREAD * schedulers[0].threads
        self.requests = self.streams = self.reserved_bytes = 0
        self.lock = threading.RLock()  # memory is also reserved by the threads that read a header
        metrics.watch("open_requests", "Requests being worked on", lambda: self.requests)
        metrics.watch("open_streams", "Open requests with an NDJSON reply", lambda: self.streams)
        metrics.watch("queue_steps", "Steps in the fuller queue", lambda: self._queued(long=True))
        metrics.watch("queue_limit_steps", "Steps in a full queue", lambda: self._max_queue)
        metrics.watch("buffer_bytes", "Memory reserved by open requests", lambda: self.reserved_bytes)
        metrics.watch("buffer_limit_bytes", "Memory that they may reserve", lambda: settings.max_buffer_bytes)

    @contextmanager
    def admit(self, *, reserve_bytes: int, long: bool = False, stream: bool = False) -> Iterator["Ticket"]:
        if self._queued(long=long) >= self._max_queue:
            raise _busy("its queue is full")
        if stream and self.streams >= self._settings.max_streams:
            raise _busy(f"it has its limit of {self._settings.max_streams} open streams")
        ticket = Ticket(self, round(self._settings.max_buffer_bytes * (LONG_SHARE if long else 1)))
        ticket.reserve(reserve_bytes)
        self.requests, self.streams = self.requests + 1, self.streams + stream
        try:
            yield ticket
        finally:
            self.requests, self.streams = self.requests - 1, self.streams - stream
            ticket.release()

    def _queued(self, *, long: bool) -> int:
        """Every request starts in the short queue, and a long one goes on in the other."""
        return max(max(len(each.short), len(each.long) if long else 0) for each in self._schedulers)


class Ticket:
    """An admitted request's share of the memory for buffers."""

    def __init__(self, admission: Admission, limit_bytes: int) -> None:
        self._admission, self._limit_bytes = admission, limit_bytes
        self.reserved_bytes = 0

    def reserve(self, size: int) -> None:
        if self.reserved_bytes + size > self._limit_bytes:
            raise OtolithError(
                f"the request needs {self.reserved_bytes + size} bytes of memory, and this server allows "
                f"{self._limit_bytes}: choose one channel with ?channel=, or raise OTOLITH_MAX_BUFFER_BYTES",
                "too_large",
            )
        with self._admission.lock:
            if self._admission.reserved_bytes + size > self._limit_bytes:
                raise _busy("open requests have reserved all its memory for buffers")
            self.take(size)

    def take(self, size: int) -> None:
        """For a request that is too far along to refuse. It leaves less for new ones."""
        with self._admission.lock:
            self.reserved_bytes += size
            self._admission.reserved_bytes += size

    def release(self) -> None:
        with self._admission.lock:
            self.take(-self.reserved_bytes)
            self._limit_bytes = 0  # a step that outlives its request can reserve no more


def _busy(reason: str) -> OtolithError:
    return OtolithError(f"the server is busy, as {reason}: try again shortly", "busy")
