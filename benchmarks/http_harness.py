"""Recordings, a server and a client for the benchmarks of the service. They need Linux and curl."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from threading import Thread
from typing import NamedTuple

import numpy as np
import psutil
import soundfile

OTOLITH = [sys.executable, "-m", "otolith"]
CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE, CLIENT_CORE = CORES[0], CORES[-1]


@contextmanager
def on_core(core: int) -> Iterator[None]:
    os.sched_setaffinity(0, [core])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)


class Server(NamedTuple):
    process: psutil.Process
    address: str

    def cpu_s(self) -> float:
        return sum(self.process.cpu_times()[:2])


def write_recording(
    path: Path, seconds: int, rate: int = 96_000, subtype: str = "PCM_16", seed: int = 0
) -> Path:
    """Noise and a whistle, written a second at a time. What is in it matters only to FLAC's size."""
    rng = np.random.default_rng(seed)
    t = np.arange(rate) / rate
    whistle = 0.02 * np.sin(2 * np.pi * (6000 * t + 4000 * t**2))
    with soundfile.SoundFile(path, "w", rate, 1, subtype) as file:
        for _ in range(seconds):
            file.write(0.01 * rng.standard_normal(rate, np.float32) + whistle)
    return path


def pinned(core: int | None) -> list[str]:
    """What to put before a command."""
    return [] if core is None else ["taskset", "--cpu-list", str(core)]


@contextmanager
def serving(core: int | None = None, **env: str) -> Iterator[Server]:
    with listening([*OTOLITH, "serve", "--port=0", "--device=cpu"], core, **env) as server:
        get(server.address, "/readyz")  # it gives its address just before its start-up ends
        yield server


@contextmanager
def listening(command: list[str], core: int | None = None, **env: str) -> Iterator[Server]:
    """Run a server that gives its address on standard error."""
    with psutil.Popen(
        [*pinned(core), *command],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | env,
    ) as process:
        try:
            while " at http://" not in (line := process.stderr.readline()):
                print(line or sys.exit("The server did not start."), end="", file=sys.stderr)
            log_reader = Thread(target=process.stderr.read)
            log_reader.start()
            yield Server(process, line.split("http://")[1].strip())
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        log_reader.join()


def get(address: str, path: str) -> str:
    connection = HTTPConnection(address)
    connection.request("GET", path, headers={"connection": "close"})
    reply = connection.getresponse()
    assert reply.status == 200
    return reply.read().decode()


def upload(server: Server, path: Path, *, multipart: bool = False, query: str = "") -> tuple[dict, float]:
    """The result, and the seconds from connecting to its last byte."""
    body = ["--form", f"audio=@{path}"] if multipart else ["--request", "POST", "--upload-file", str(path)]
    options = ["--silent", "--show-error", "--fail", "--noproxy", "*", "--write-out", r"\n%{time_total}"]
    reply, seconds = subprocess.check_output(
        ["curl", *options, *body, f"http://{server.address}/v1/classify?{query}"]
    ).splitlines()
    return json.loads(reply), float(seconds)
