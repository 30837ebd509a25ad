"""Shares threads between requests, one short step at a time."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from otolith.inference.workers import Workers

SHORT_PER_LONG = 3  # when both kinds of request are waiting, the ratio of the time that they are given
MAX_CREDIT_S = 0.5
TURNS_PER_THREAD = 2  # one to take, and one in hand while the event loop hears of the first


@dataclass(eq=False)
class Step:
    work: Callable[[list[Any]], list[Any]]
    """From items to their results. Waiting steps with the same work share one call, while they fit."""
    item: Any
    size: int = 1
    room: int = 1
    is_next: bool = False
    """Whether it goes to the front of its queue."""
    queued: float = field(default_factory=perf_counter)
    future: asyncio.Future[Any] = field(default_factory=asyncio.Future)


Outcomes = list[tuple[Step, Any]]  # a result, or the exception in its place


class Scheduler:
    """Short and long requests wait in separate queues, so that neither can starve the other.

    Time given to long requests earns the short ones credit, and they go first while it lasts. Only the
    event loop hands out turns, so when it falls behind, the threads stop and leave it the cores.
    """

    def __init__(self, threads: int | None, on_wait: Callable[[float], None]) -> None:
        self._workers, self._on_wait = Workers(threads), on_wait
        self.threads = self._workers.threads
        self.short: deque[Step] = deque()
        self.long: deque[Step] = deque()
        self._credit_s = MAX_CREDIT_S
        self._lock = threading.Lock()
        self._turns_out = 0

    def submit(self, step: Step, *, long: bool) -> asyncio.Future[Any]:
        queue = self.long if long else self.short
        with self._lock:
            (queue.appendleft if step.is_next else queue.append)(step)
        self._offer_turn()
        return step.future

    def _offer_turn(self) -> None:
        if (self.short or self.long) and self._turns_out < TURNS_PER_THREAD * self.threads:
            self._turns_out += 1
            loop = asyncio.get_running_loop()
            self._workers.submit(lambda: loop.call_soon_threadsafe(self._end_turn, self._take_turn()))

    def _take_turn(self) -> Outcomes:
        with self._lock:
            queue = self.short if self.short and (self._credit_s > 0 or not self.long) else self.long
            steps = [step for step in self._gather(queue) if not step.future.cancelled()]
        if not steps:
            return []
        started = perf_counter()
        for step in steps:
            self._on_wait(started - step.queued)
        outcomes = _run(steps)
        earned_s = (perf_counter() - started) * (SHORT_PER_LONG if queue is self.long else -1)
        with self._lock:
            self._credit_s = min(MAX_CREDIT_S, max(0, self._credit_s + earned_s))
        return outcomes

    def _end_turn(self, outcomes: Outcomes) -> None:
        """A traceback leads to its step and to `outcomes`, so neither may lead back, or audio would stay."""
        while outcomes:
            step, outcome = outcomes.pop(0)
            future = step.future
            del step.future
            if not future.cancelled():
                (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)
        self._turns_out -= 1
        self._offer_turn()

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


def _run(steps: list[Step]) -> Outcomes:
    try:
        return list(zip(steps, steps[0].work([step.item for step in steps]), strict=True))
    except BaseException as error:  # whatever happens, the turn has to end
        if len(steps) == 1:
            return [(steps[0], _awaitable(error))]
    return [outcome for step in steps for outcome in _run([step])]  # bad audio must not fail the others


def _awaitable(error: BaseException) -> Exception:
    """A future refuses StopIteration, and the likes of SystemExit would stop the event loop."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    failure = RuntimeError(f"a step raised {error!r}")
    failure.__cause__ = error
    return failure
