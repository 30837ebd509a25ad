"""Load the service on loopback. The clients share the machine with it, and check every answer.

python benchmarks/load.py [steady capacity overload in-step uploads sigterm drops] [--minutes 10]
"""

import argparse
import asyncio
import os
import resource
import socket
import struct
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from time import perf_counter

import numpy as np
import uvloop
from prometheus_client.parser import text_string_to_metric_families

from http_harness import CLIENT_CORE, SERVER_CORE, Server, get, on_core, serving, upload, write_recording
from moorings import PERIOD_S, Posts, Recording, post_from_moorings
from otolith import Classifier

MOORINGS = 200
HELD_P99_MS = 50
HELD_S = 75  # long enough to include one of the server's full garbage collections


class Load:
    def __init__(self, folder: Path, minutes: float, capacity: int | None) -> None:
        self._folder, self._minutes, self._capacity = folder, minutes, capacity
        paths = [write_recording(folder / f"{seed}.wav", 3, seed=seed) for seed in range(8)]
        results = [Classifier(threads=1).classify(path).model_dump(mode="json") for path in paths]
        self._recordings = [
            Recording(path.read_bytes(), result["segments"])
            for path, result in zip(paths, results, strict=True)
        ]

    def steady(self) -> None:
        with serving() as server, sampling_memory(server) as megabytes:
            before_s, posts = server.cpu_s(), self._post(server, MOORINGS, 60 * self._minutes)
            print(f"{MOORINGS} moorings for {self._minutes:g} minutes: {posts}")
            print(f"  server CPU {1000 * (server.cpu_s() - before_s) / len(posts.all):.2f} ms a request")
            print("  MB by tenth of the run:", *(round(max(part)) for part in np.array_split(megabytes, 10)))

    def capacity(self) -> None:
        with on_core(CLIENT_CORE):
            print(f"One core, with the clients on another, holds {self._most_held(SERVER_CORE)} moorings")
        self._capacity = self._most_held(None)
        print(f"All cores, shared with the clients, hold {self._capacity} moorings")

    def overload(self) -> None:
        if not self._capacity:
            self.capacity()
        with serving() as server, sampling_memory(server) as megabytes, ProcessPoolExecutor(1) as other:
            probes = other.submit(probe_ms, server.address, 30)
            print(f"{3 * self._capacity} moorings for 30 s: {self._post(server, 3 * self._capacity, 30)}")
            p99, worst = np.percentile(probes.result(), [99, 100])
            print(f"  /livez: p99 {p99:.0f} ms, worst {worst:.0f} ms; peak {max(megabytes):.0f} MB")

    def in_step(self) -> None:
        with serving() as server, sampling_memory(server) as megabytes:
            posts = self._post(server, MOORINGS, 15, in_step=True)
            print(f"{MOORINGS} moorings that post at the same instant: {posts}; peak {max(megabytes):.0f} MB")

    def uploads(self) -> None:
        path, done = write_recording(self._folder / "long.wav", 1200), Event()

        def keep_uploading() -> list[float]:
            return [upload(server, path)[1] for _ in iter(done.is_set, True)]

        with serving() as server, ThreadPoolExecutor(2) as pool:
            uploaders = [pool.submit(keep_uploading) for _ in range(2)]
            posts = self._post(server, MOORINGS, 30)
            done.set()
            times = [seconds for uploader in uploaders for seconds in uploader.result()]
        print(f"{MOORINGS} moorings beside two 20-minute uploads: {posts}")
        print(f"  {len(times)} uploads finished, the slowest in {max(times):.1f} s")

    def sigterm(self) -> None:
        path = write_recording(self._folder / "long.wav", 1200)

        async def run() -> None:
            posting = asyncio.create_task(post_from_moorings(server.address, self._recordings, 400, 9))
            await asyncio.sleep(6)
            long = asyncio.create_task(asyncio.to_thread(upload, server, path))
            await asyncio.sleep(0.3)
            signalled = perf_counter()
            server.process.terminate()
            posts = (await posting).all
            before = [post for post in posts if post.due < signalled]
            print(f"SIGTERM under 400 moorings and an upload. Posts begun before it: {Posts(before)}")
            print(f"  {sum(post.ended > signalled for post in before)} of those were open at the signal")
            print(f"  the upload got {len((await long)[0]['segments'])} of 400 rows")
            print(f"  later posts: {dict(Posts([post for post in posts if post.due >= signalled]).outcomes)}")

        with serving() as server:
            uvloop.run(run())
            print(f"  exit status {server.process.wait(30)}")

    def drops(self) -> None:
        bodies = [write_recording(self._folder / f"drop.{kind}", 30).read_bytes() for kind in ("wav", "flac")]
        spool = self._folder / "spool"
        spool.mkdir()
        with serving(TMPDIR=str(spool)) as server:
            for thousands in range(4):
                for index in range(1000 if thousands else 50):
                    drop(server, bodies[index % 2], index // 2)
                time.sleep(2)
                process, gauges = server.process, read_metrics(server)
                held = [
                    gauges[f"otolith_{name}"] for name in ("open_requests", "open_streams", "buffer_bytes")
                ]
                print(
                    f"After {1000 * thousands or 50} dropped connections: {rss_mb(server):.0f} MB, "
                    f"{process.num_threads()} threads, {process.num_fds()} descriptors, "
                    f"{sum(path.is_file() for path in spool.rglob('*'))} temporary files; "
                    f"requests, streams and bytes held: {held}"
                )

    def _post(self, server: Server, count: int, seconds: float, *, in_step: bool = False) -> Posts:
        posts = uvloop.run(
            post_from_moorings(server.address, self._recordings, count, seconds, in_step=in_step)
        )

        assert not posts.outcomes.keys() & {"WRONG", "ERROR"}, posts
        return posts

    def _most_held(self, core: int | None) -> int:
        """To the nearest 50: every answer right, and p99 within the limit. Short trials narrow it down."""

        def holds(count: int, seconds: float) -> bool:
            with serving(core) as server:  # a new one, with nothing left from a trial that overloaded it
                posts = self._post(server, count, seconds)
            print(f"  {count} for {seconds:g} s: {posts}")
            return set(posts.outcomes) == {"right"} and posts.ms(99) < HELD_P99_MS

        held, failed = 0, 2400
        while failed - held > 50:
            count = (held + failed) // 100 * 50
            held, failed = (count, failed) if holds(count, 5 * PERIOD_S) else (held, count)
        return next((count for count in range(held, 0, -50) if holds(count, HELD_S)), 0)


def rss_mb(server: Server) -> float:
    return server.process.memory_info().rss / 1e6


@contextmanager
def sampling_memory(server: Server) -> Iterator[list[float]]:
    megabytes, done = [], Event()

    def sample() -> None:
        while not done.wait(0.25):
            megabytes.append(rss_mb(server))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(sample)
        try:
            yield megabytes
        finally:
            done.set()


def probe_ms(address: str, seconds: float) -> list[float]:
    """On a new connection each time, as a kubelet does."""
    times, end = [], perf_counter() + seconds
    while (started := perf_counter()) < end:
        get(address, "/livez")
        times.append(1000 * (perf_counter() - started))
        time.sleep(0.05)
    return times


def read_metrics(server: Server) -> dict[str, float]:
    families = text_string_to_metric_families(get(server.address, "/metrics"))
    return {sample.name: sample.value for family in families for sample in family.samples}


def drop(server: Server, body: bytes, index: int) -> None:
    """Leave in the headers, within the body or after it, for either kind of reply, politely or by a reset."""
    accept = ["application/json", "application/x-ndjson"][index % 2]
    headers = f"Host: localhost\r\nAccept: {accept}\r\nContent-Length: {len(body)}"
    head = f"POST /v1/classify HTTP/1.1\r\n{headers}\r\n\r\n"
    host, port = server.address.split(":")
    with socket.create_connection((host, int(port))) as connection:
        if index // 2 % 2:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.sendall((head.encode() + body)[: [30, 1000, 700_000, 2_500_000, None][index % 5]])
        time.sleep(0.005)


def main() -> None:
    names = ["steady", "capacity", "overload", "in-step", "uploads", "sigterm", "drops"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=names, help=f"by default all: {', '.join(names)}")
    parser.add_argument("--minutes", type=float, default=10, help="the length of the steady run")
    parser.add_argument("--capacity", type=int, help="in moorings, for overload, if it is known already")
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(f"{len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder:
        load = Load(Path(folder), arguments.minutes, arguments.capacity)
        for part in arguments.parts:
            getattr(load, part.replace("-", "_"))()


if __name__ == "__main__":
    main()
