"""Refuses work that the server has no room for, so that what it accepts is finished in good time.

Only the event loop uses it.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

from otolith.api.metrics import Metrics
from otolith.api.scheduler import Scheduler
from otolith.api.settings import Settings
from otolith.errors import OtolithError

QUEUE_PER_THREAD = 128
DOOR_WIDTH = 2
ARRIVAL_S = 1.0  # how long a place in the queue is kept for an upload; a slow link should not hold one
LONG_SHARE = 0.85  # of the memory for buffers; the rest is kept for short requests


@dataclass
class Budget:
    what: str
    remedy: str
    limit_bytes: int
    held_bytes: int = 0


@dataclass
class Claim:
    """One request's part of a budget."""

    budget: Budget
    share: float = 1
    held_bytes: int = 0

    def ask(self, size: int) -> None:
        budget, limit = self.budget, round(self.share * self.budget.limit_bytes)
        if size > limit:
            raise OtolithError(
                f"the request needs {size} bytes of {budget.what}, and this server allows {limit}: "
                f"{budget.remedy}",
                "too_large",
            )
        if size > self.held_bytes and budget.held_bytes - self.held_bytes + size > limit:
            raise _busy(f"open requests have reserved all its {budget.what}")
        self.hold(size)

    def hold(self, size: int) -> None:
        """For a request that is too far along to refuse. It leaves less for new ones."""
        self.budget.held_bytes += size - self.held_bytes
        self.held_bytes = size


@dataclass(frozen=True, eq=False)
class Ticket:
    memory: Claim
    disk: Claim


class Admission:
    def __init__(self, settings: Settings, schedulers: Sequence[Scheduler], metrics: Metrics) -> None:
        self._schedulers, self._max_streams = schedulers, settings.max_streams
        self._max_queue = settings.max_queue or QUEUE_PER_THREAD * schedulers[0].threads
        self._requests = self._streams = self._at_door = 0
        self._door = asyncio.Semaphore(DOOR_WIDTH)
        self._arriving: dict[Ticket, float] = {}
        self._memory = memory = Budget(
            "memory", "choose one channel, or raise OTOLITH_MAX_BUFFER_BYTES", settings.max_buffer_bytes
        )
        self._disk = Budget("disk", "send WAV, or raise OTOLITH_MAX_SPOOL_BYTES", settings.max_spool_bytes)
        metrics.watch("open_requests", "Requests being worked on", lambda: self._requests)
        metrics.watch("open_streams", "Open requests with an NDJSON reply", lambda: self._streams)
        metrics.watch("queue_steps", "Steps in the fuller queue", lambda: self._queued(long=True))
        metrics.watch("queue_limit_steps", "Steps in a full queue", lambda: self._max_queue)
        metrics.watch("buffer_bytes", "Memory reserved by open requests", lambda: memory.held_bytes)
        metrics.watch("buffer_limit_bytes", "Memory that they may reserve", lambda: memory.limit_bytes)
        metrics.watch("spool_bytes", "Disk reserved by open requests", lambda: self._disk.held_bytes)

    @contextmanager
    def admit(self, *, reserve_bytes: int, long: bool = False, stream: bool = False) -> Iterator[Ticket]:
        if stream and self._streams >= self._max_streams:
            raise _busy(f"it has its limit of {self._max_streams} open streams")
        ticket = Ticket(Claim(self._memory, LONG_SHARE if long else 1), Claim(self._disk))
        ticket.memory.ask(reserve_bytes)
        self._requests, self._streams = self._requests + 1, self._streams + stream
        self._arriving[ticket] = monotonic() + ARRIVAL_S
        try:
            yield ticket
        finally:
            self.arrived(ticket)
            self._requests, self._streams = self._requests - 1, self._streams - stream
            ticket.memory.hold(0)
            ticket.disk.hold(0)

    def arrived(self, ticket: Ticket) -> None:
        self._arriving.pop(ticket, None)

    async def let_in(self) -> None:
        """Those that have not queued yet count too, or a burst would all get in at once."""
        while self._arriving and self._arriving[oldest := next(iter(self._arriving))] < monotonic():
            self.arrived(oldest)
        self._check_queue(self._queued(long=False) + len(self._arriving) + self._at_door)
        self._at_door += 1
        try:
            async with self._door:  # a few in each turn of the event loop, which then stays quick to answer
                await asyncio.sleep(0)
        finally:
            self._at_door -= 1

    def check_long(self) -> None:
        self._check_queue(max(len(each.long) for each in self._schedulers))

    def _check_queue(self, steps: int) -> None:
        if steps >= self._max_queue:
            raise _busy("its queue is full")

    def _queued(self, *, long: bool) -> int:
        """Every request starts in the short queue, and a long one goes on in the other."""
        return max(max(len(each.short), len(each.long) if long else 0) for each in self._schedulers)


def _busy(reason: str) -> OtolithError:
    return OtolithError(f"the server is busy, as {reason}: try again shortly", "busy")
