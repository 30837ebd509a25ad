"""Runs one function over many recordings, on this machine's cores or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic
from typing import Any, Self, TypeVar

from otolith.errors import OtolithError
from otolith.inference.workers import single_threaded_blas, usable_cores
from otolith.ingest.sources import Recording, current_fingerprint
from otolith.progress import console, progress_bar

QUEUED_PER_WORKER = 2
LOG_INTERVAL_S = 30
CRASHED = "the process that was reading it died, perhaps for lack of memory"

Item = TypeVar("Item", bound=Recording)
Result = TypeVar("Result")


class Stop(OtolithError):
    """A failure that is no fault of the file, such as a lost server. It ends the run."""


@dataclass(frozen=True)
class Failure:
    cause: str
    """An error's cause, or `changed` for a file that changed while it was read, or `crashed`."""
    message: str


class Runner:
    """Worker processes, which last until the end of the `with` block.

    `jobs` defaults to the usable cores; with one job or one file, the work is done in this process.
    `scheduler` is the address of a Dask scheduler, whose workers are used instead.
    """

    def __init__(self, jobs: int | None = None, scheduler: str | None = None) -> None:
        self.jobs, self.scheduler = jobs or usable_cores(), scheduler
        self._pool: ProcessPoolExecutor | None = None
        self._client: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_pool()
        if self._client:
            self._client.close()

    def run(
        self, function: Callable[[Item], Result], recordings: Sequence[Item], description: str = "Reading"
    ) -> Iterator[tuple[Item, Result | Failure]]:
        """Each recording with its result or failure, as they finish. Only a `Stop` is raised.

        The function is pickled for every file, so it should load its model through a cache.
        """
        if not recordings:
            return
        outcomes: Iterable[tuple[Item, Result | Failure]]
        if self.scheduler:
            outcomes = self._on_cluster(function, deque(recordings))
        elif self.jobs == 1 or len(recordings) == 1:
            outcomes = ((recording, attempt(function, recording)) for recording in recordings)
        else:
            outcomes = self._on_cores(function, deque(recordings), QUEUED_PER_WORKER * self.jobs)
        with single_threaded_blas:  # once, rather than for each file
            yield from _with_progress(outcomes, recordings, description)

    def _on_cores(
        self, function: Callable[[Item], Result], waiting: deque[Item], limit: int
    ) -> Iterator[tuple[Item, Result | Failure]]:
        running: dict[Future[Result | Failure], Item] = {}
        while waiting or running:
            self._pool = self._pool or ProcessPoolExecutor(
                self.jobs, multiprocessing.get_context("spawn"), _start_worker
            )
            try:
                while waiting and len(running) < limit:
                    future = self._pool.submit(attempt, function, waiting[0])
                    running[future] = waiting.popleft()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    outcome = future.result()
                    yield running.pop(future), outcome
            except BrokenProcessPool:
                self._close_pool()
                # Any file in hand may be the cause, so each gets a try by itself.
                for suspect in running.values():
                    if limit == 1:
                        yield suspect, Failure("crashed", CRASHED)
                    else:
                        yield from self._on_cores(function, deque([suspect]), 1)
                running.clear()

    def _close_pool(self) -> None:
        if pool := self._pool:
            self._pool = None
            for process in list(pool._processes.values()):  # `terminate_workers` needs Python 3.14
                process.terminate()
            pool.shutdown(cancel_futures=True)

    def _on_cluster(
        self, function: Callable[[Item], Result], waiting: deque[Item]
    ) -> Iterator[tuple[Item, Result | Failure]]:
        from distributed import Client, KilledWorker, as_completed

        try:
            client = self._client = self._client or Client(self.scheduler, set_as_default=False)
        except (OSError, ValueError) as error:
            raise Stop(f"cannot reach the Dask scheduler at {self.scheduler}: {error}") from None
        running: dict[Any, Item] = {}
        finished = as_completed(loop=client.loop)
        while waiting or running:
            try:
                threads = sum(client.nthreads().values())
                if not threads and not running:
                    console.print("Waiting for the Dask cluster to have a worker")
                while waiting and len(running) < QUEUED_PER_WORKER * max(threads, self.jobs):
                    future = client.submit(attempt, function, waiting[0], pure=False)
                    running[future] = waiting.popleft()
                    finished.add(future)
                future = next(finished)
                outcome = future.result()
            except KilledWorker:
                outcome = Failure("crashed", CRASHED)
            except Stop:
                raise
            except Exception as error:  # `attempt` raises nothing else, so the cluster is at fault
                raise Stop(f"the Dask cluster at {self.scheduler} failed: {error!r}") from None
            yield running.pop(future), outcome


def attempt(function: Callable[[Item], Result], recording: Item) -> Result | Failure:
    """The function's result, provided that the file is still the one that was listed."""
    outcome: Result | Failure
    try:
        outcome = function(recording)
    except Stop:
        raise
    except (ImportError, SyntaxError) as error:
        raise Stop(f"a worker's installation is broken: {error}") from None
    except OtolithError as error:
        outcome = Failure(error.cause, str(error))
    except Exception as error:
        outcome = Failure("internal", f"{type(error).__name__}: {error}")
    try:
        fingerprint = current_fingerprint(recording.url)
    except OtolithError as error:
        return Failure(error.cause, str(error))
    if fingerprint not in (None, recording.fingerprint):
        return Failure("changed", "it changed while it was being read")
    return outcome


def _start_worker() -> None:
    """A worker limits NumPy's BLAS once, leaves Ctrl-C to its parent, and exits if the parent is killed."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    single_threaded_blas.__enter__()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def _with_progress(
    outcomes: Iterable[tuple[Item, Result]], recordings: Sequence[Item], description: str
) -> Iterator[tuple[Item, Result]]:
    """A bar on a terminal, and a line now and then in a log."""
    total_bytes, done_bytes = sum(recording.size for recording in recordings), 0
    started = logged = monotonic()
    with progress_bar() as bar:
        task = bar.add_task(f"{description} 0/{len(recordings)}", total=total_bytes)
        for done, (recording, outcome) in enumerate(outcomes, 1):
            yield recording, outcome
            done_bytes += recording.size
            status = f"{description} {done}/{len(recordings)}"
            bar.update(task, completed=done_bytes, description=status)
            if bar.disable and done_bytes and (now := monotonic()) - logged >= LOG_INTERVAL_S:
                logged, left_s = now, (now - started) * (total_bytes / done_bytes - 1)
                console.print(f"{status}, {timedelta(seconds=round(left_s))} left")
