"""Time recordings through HTTP with the server on one core, beside the stock pipeline on the same core.

python benchmarks/http_speed.py [--seconds 1200] [--repeats 3] [--requests 300]
"""

import argparse
import tempfile
from http.client import HTTPConnection
from pathlib import Path
from time import perf_counter

import numpy as np

from http_harness import CLIENT_CORE, SERVER_CORE, Server, on_core, serving, upload, write_recording
from stock import StockPipeline

CASES = [  # name, sample rate, subtype, suffix, multipart
    ("96 kHz 16-bit WAV", 96_000, "PCM_16", "wav", False),
    ("96 kHz 16-bit WAV, multipart", 96_000, "PCM_16", "wav", True),
    ("96 kHz 24-bit WAV", 96_000, "PCM_24", "wav", False),
    ("96 kHz 16-bit FLAC", 96_000, "PCM_16", "flac", False),
    ("48 kHz 16-bit WAV", 48_000, "PCM_16", "wav", False),
    ("192 kHz 16-bit WAV", 192_000, "PCM_16", "wav", False),
    ("384 kHz 16-bit WAV", 384_000, "PCM_16", "wav", False),
]


def upload_ms(server: Server, path: Path, *, multipart: bool) -> tuple[float, float]:
    """Elapsed time and the server's CPU time, for each segment."""
    before_s = server.cpu_s()
    result, elapsed_s = upload(server, path, multipart=multipart)
    segments = len(result["segments"])
    return 1000 * elapsed_s / segments, 1000 * (server.cpu_s() - before_s) / segments


def request_ms(connection: HTTPConnection, body: bytes) -> float:
    started = perf_counter()
    connection.request("POST", "/v1/classify", body)
    reply = connection.getresponse()
    text = reply.read()
    assert reply.status == 200, text
    return 1000 * (perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=1200, help="the length of each recording")
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    parser.add_argument("--requests", type=int, default=300, help="how many 3 s requests to time")
    arguments = parser.parse_args()
    repeats, stock = range(arguments.repeats), StockPipeline()

    with tempfile.TemporaryDirectory() as folder, serving(SERVER_CORE) as server:
        print(f"Milliseconds per 3 s segment of a {arguments.seconds} s recording\n")
        print(
            "| Recording | Through HTTP | Server CPU | Stock pipeline | Times faster |\n" + "| --- " * 5 + "|"
        )
        for name, rate, subtype, suffix, multipart in CASES:
            path = write_recording(Path(folder, f"long.{suffix}"), arguments.seconds, rate, subtype)
            with on_core(CLIENT_CORE):
                ours, cpu = np.median([upload_ms(server, path, multipart=multipart) for _ in repeats], axis=0)
            with on_core(SERVER_CORE):
                theirs = np.median([stock.ms_per_segment(path) for _ in repeats])
            print(f"| {name} | {ours:.2f} | {cpu:.2f} | {theirs:.1f} | {theirs / ours:.1f} |", flush=True)

        body = write_recording(Path(folder, "short.wav"), 3).read_bytes()
        connection, before_s = HTTPConnection(server.address), server.cpu_s()
        with on_core(CLIENT_CORE):
            times = [request_ms(connection, body) for _ in range(arguments.requests)]
        median, p99 = np.percentile(times, [50, 99])
        cpu = 1000 * (server.cpu_s() - before_s) / len(times)
        print(
            f"\nOne 3 s request at 96 kHz: median {median:.2f} ms, p99 {p99:.2f} ms, server CPU {cpu:.2f} ms"
        )


if __name__ == "__main__":
    main()
