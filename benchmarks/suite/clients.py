"""Clients that time a running server from the other core."""

import json
import struct
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from time import perf_counter, sleep

import numpy as np
import soundfile

from http_harness import CLIENT_CORE, Server, on_core, upload
from suite.inputs import WINDOW_S
from suite.measure import Measure, Repeats, peak_mb

Exchange = Callable[[], tuple[list[dict], float]]  # gives a reply's segments, and the seconds that it took

ROUTE = "/v1/classify"
TIMEOUT_S = 120
LAST_BYTES = 4096
PAUSE_S = 0.03  # for the server to take in all that came before, as it would from a recorder


def requests(server: Server, repeats: Repeats, recording: Path, *, live: bool = False) -> Measure:
    """Posts on one connection. When `live`, the time runs from the body's last bytes."""
    body = recording.read_bytes()

    def exchange() -> tuple[list[dict], float]:
        started = perf_counter()
        connection.putrequest("POST", ROUTE)
        connection.putheader("Content-Length", str(len(body)))
        connection.endheaders()
        if live:
            started = _send_live(connection.send, body)
        else:
            connection.send(body)
        reply = connection.getresponse()
        text, seconds = reply.read(), perf_counter() - started
        assert reply.status == 200, text
        return json.loads(text)["segments"], seconds

    with closing(HTTPConnection(server.address, timeout=TIMEOUT_S)) as connection:
        return _measure(server, repeats, exchange)


def uploads(server: Server, repeats: Repeats, recording: Path, query: str, *, multipart: bool) -> Measure:
    def exchange() -> tuple[list[dict], float]:
        result, seconds = upload(server, recording, multipart=multipart, query=query)
        return result["segments"], seconds

    return _measure(server, repeats, exchange)


def stream(server: Server, repeats: Repeats, recording: Path) -> Measure:
    """An endless chunked WAV. The time runs from a segment's last bytes to its row."""
    samples, rate = soundfile.read(recording, dtype="int16")
    segments = cycle(each.tobytes() for each in samples.reshape(-1, WINDOW_S * rate))
    unknown = 0xFFFFFFFF
    header = struct.pack(
        "<4sI4s4sIHHIIHH4sI",
        b"RIFF",
        unknown,
        b"WAVE",
        b"fmt ",
        16,
        1,
        1,
        rate,
        2 * rate,
        2,
        16,
        b"data",
        unknown,
    )

    def send(piece: bytes) -> None:
        connection.send(b"%x\r\n%b\r\n" % (len(piece), piece))

    def next_row() -> dict:
        while (line := json.loads(reply.readline()))["type"] != "segment":
            assert line["type"] == "header", line
        return line

    def exchange() -> tuple[list[dict], float]:
        started = _send_live(send, next(segments))
        return [next_row()], perf_counter() - started

    with closing(HTTPConnection(server.address, timeout=TIMEOUT_S)) as connection:
        connection.putrequest("POST", ROUTE)
        connection.putheader("Transfer-Encoding", "chunked")
        connection.putheader("Accept", "application/x-ndjson")
        connection.endheaders()
        send(header + next(segments))
        reply = connection.getresponse()
        assert reply.status == 200, reply.read()
        next_row()
        return _measure(server, repeats, exchange)


def _send_live(send: Callable[[bytes], None], body: bytes) -> float:
    """Send the last bytes after a pause, and return the time at which they set off."""
    send(body[:-LAST_BYTES])
    sleep(PAUSE_S)
    started = perf_counter()
    send(body[-LAST_BYTES:])
    return started


def _measure(server: Server, repeats: Repeats, exchange: Exchange) -> Measure:
    with on_core(CLIENT_CORE):
        segments, _ = exchange()
        seconds = repeats.median_s(lambda: exchange()[1])
    return Measure(seconds, peak_mb(server.process.pid), np.array([row["scores"] for row in segments], float))
