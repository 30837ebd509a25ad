"""Shares threads between requests, one short step at a time."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from otolith.inference.workers import Workers

SHORT_PER_LONG = 3  # when both kinds of request are waiting, the ratio of the time that they are given
MAX_CREDIT_S = 0.5


@dataclass(eq=False)
class Step:
    work: Callable[[list[Any]], list[Any]]
    """From items to their results. Waiting steps with the same work share one call, while they fit."""
    item: Any
    size: int = 1
    room: int = 1
    queued: float = field(default_factory=perf_counter)
    future: Future[Any] = field(default_factory=Future)


class Scheduler:
    """Short and long requests wait in separate queues, so that neither can starve the other.

    Time given to long requests earns the short ones credit, and they go first while it lasts.
    """

    def __init__(self, threads: int | None, on_wait: Callable[[float], None]) -> None:
        self._workers, self._on_wait = Workers(threads), on_wait
        self.threads = self._workers.threads
        self.short: deque[Step] = deque()
        self.long: deque[Step] = deque()
        self._credit_s = MAX_CREDIT_S
        self._lock = threading.Lock()

    def submit(self, step: Step, *, long: bool) -> asyncio.Future[Any]:
        result = asyncio.wrap_future(step.future)
        with self._lock:
            (self.long if long else self.short).append(step)
        self._workers.submit(self._take_turn)
        return result

    def _take_turn(self) -> None:
        with self._lock:
            queue = self.short if self.short and (self._credit_s > 0 or not self.long) else self.long
            steps = [step for step in self._gather(queue) if step.future.set_running_or_notify_cancel()]
        if not steps:
            return
        started = perf_counter()
        for step in steps:
            self._on_wait(started - step.queued)
        _run(steps)
        earned_s = (perf_counter() - started) * (SHORT_PER_LONG if queue is self.long else -1)
        with self._lock:
            self._credit_s = min(MAX_CREDIT_S, max(0, self._credit_s + earned_s))

    def _gather(self, queue: deque[Step]) -> list[Step]:
        """The first step, and those that can join it. None waits for company."""
        if not queue:
            return []
        first = queue.popleft()
        steps, room = [first], first.room - first.size
        for lane in (self.short, self.long):
            for step in list(lane) if room else ():
                if step.work is first.work and step.size <= room:
                    lane.remove(step)
                    steps.append(step)
                    room -= step.size
        return steps


def _run(steps: list[Step]) -> None:
    try:
        results = steps[0].work([step.item for step in steps])
    except Exception as error:
        if len(steps) == 1:
            return steps[0].future.set_exception(error)
        for step in steps:  # one request's bad audio must not fail the others
            _run([step])
    else:
        for step, result in zip(steps, results, strict=True):
            step.future.set_result(result)
