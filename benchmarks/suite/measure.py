"""Time and peak memory of one side of a row, in a process of its own on one core. It needs Linux."""

import math
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from threading import Event, Thread
from time import perf_counter
from typing import Any, Self

import numpy as np
import psutil

from http_harness import CLIENT_CORE, SERVER_CORE, on_core, pinned

Job = Callable[[], Any]  # one timed call; an array that it returns is taken for scores
POLL_S = 0.005
POLLS_PER_LISTING = 20  # listing a process's children costs far more than reading its status


@dataclass(frozen=True)
class Measure:
    seconds: float
    peak_mb: float
    scores: np.ndarray | None = None
    """(rows, classes), in order of time and then channel."""
    is_scaled: bool = False

    def scaled(self, factor: float) -> Self:
        """The time that `factor` times as much work would take."""
        return replace(self, seconds=factor * self.seconds, is_scaled=self.is_scaled or factor != 1)


@dataclass(frozen=True)
class Repeats:
    """Quick calls vary the most, so they are repeated beyond `count` until they add up to `fill_s`.

    Slow ones stop at two once they add up to `enough_s`.
    """

    count: int
    fill_s: float = 0.0
    enough_s: float = math.inf

    def median_s(self, timed: Callable[[], float]) -> float:
        times_s: list[float] = []
        started = perf_counter()
        while len(times_s) < self.count or perf_counter() - started < self.fill_s:
            times_s.append(timed())
            if len(times_s) >= 2 and sum(times_s) >= self.enough_s:
                break
        return median(times_s)


def peak_mb(pid: int) -> float:
    """VmHWM starts afresh at exec, whereas ru_maxrss carries the parent's peak over. Zero once ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024 / 1e6
    return 0.0


def elapsed_s(job: Job) -> float:
    started = perf_counter()
    job()
    return perf_counter() - started


def warm_calls(repeats: Repeats, prepare: Callable[..., Job], *arguments: object) -> Measure:
    """Time the job that `prepare` returns. Imports, loading and a first call are left out of the time."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with on_core(SERVER_CORE):
            outcome = pool.submit(_call_repeatedly, repeats, prepare, arguments)
        return outcome.result()


def _call_repeatedly(repeats: Repeats, prepare: Callable[..., Job], arguments: tuple) -> Measure:
    job = prepare(*arguments)
    first = job()
    seconds = repeats.median_s(lambda: elapsed_s(job))
    return Measure(seconds, peak_mb(os.getpid()), first if isinstance(first, np.ndarray) else None)


def cold_starts(repeats: Repeats, command: Callable[[Path], Sequence[object]]) -> Measure:
    """Time a whole command, which is given an empty folder. A first run fills the page cache."""

    runs: list[Measure] = []

    def run_s() -> float:
        with tempfile.TemporaryDirectory() as folder:
            runs.append(run_command(command(Path(folder))))
        return runs[-1].seconds

    run_s()
    seconds = repeats.median_s(run_s)
    return Measure(seconds, median(each.peak_mb for each in runs[1:]))


def run_command(command: Sequence[object]) -> Measure:
    """One run, watched from the other core. Its memory includes any workers that it starts."""
    words, ended, totals_mb = [*pinned(SERVER_CORE), *map(str, command)], Event(), [0.0]

    def watch(process: psutil.Process) -> None:
        with suppress(psutil.NoSuchProcess):
            while not ended.wait(POLL_S):
                if len(totals_mb) % POLLS_PER_LISTING == 1:
                    family = [process, *process.children(recursive=True)]
                totals_mb.append(sum(peak_mb(each.pid) for each in family))

    with on_core(CLIENT_CORE):
        started = perf_counter()
        with psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            watcher = Thread(target=watch, args=(process,), daemon=True)
            watcher.start()
            _, errors = process.communicate()
            seconds = perf_counter() - started
            ended.set()
        watcher.join()
    if process.returncode:
        raise RuntimeError(f"{' '.join(words)} failed:\n{errors}")
    return Measure(seconds, max(totals_mb))


def python_calling(module: str, function: str, *arguments: object) -> list[str]:
    """The command that calls a function of the benchmarks with arguments as text."""
    code = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r}); "
        f"from {module} import {function}; {function}(*sys.argv[1:])"
    )
    return [sys.executable, "-c", code, *map(str, arguments)]
