"""The threads that score windows: one for each core, with no further threads beneath them."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from otolith.audio.blocks import keep_freed_memory
from otolith.errors import OtolithError

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    """The cores that this process may use, given its CPU affinity and its container's quota."""
    from joblib import cpu_count  # slow to import, and not needed when the caller gives a number

    return int(cpu_count())


class Workers(ThreadPoolExecutor):
    """A pool with as many threads as usable cores, unless told otherwise. Threads start on first use."""

    def __init__(self, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise OtolithError(f"threads must be at least 1, not {threads}")
        self.threads = threads or usable_cores()
        super().__init__(self.threads, thread_name_prefix="otolith")
        keep_freed_memory()

    def in_order(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Like `map`, but takes only a few items ahead of the results, so that memory stays bounded."""
        if self.threads == 1:
            yield from map(function, items)
            return
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(self.submit(function, item))
                if len(pending) > self.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


class SingleThreadedBlas:
    """Keeps BLAS to one thread while any thread is inside this context.

    The limit holds for the whole process, so the last thread to leave gives the host program its own back.
    threadpoolctl lets only the thread that set a limit lift it, so one keeper thread does both.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._limit = ExitStack()

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside and any(each.num_threads != 1 for each in self._libraries.lib_controllers):
                keeper = self._limit.enter_context(ThreadPoolExecutor(1, "otolith-blas"))
                limit = ExitStack()
                self._limit.callback(keeper.submit, limit.close)
                keeper.submit(lambda: limit.enter_context(self._libraries.limit(limits=1))).result()
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.close()


single_threaded_blas = SingleThreadedBlas()
