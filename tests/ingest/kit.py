"""Sources, hand-filled stores and ways to run the commands, for the tests of ingestion."""

import csv
import io
import os
import shutil
import signal
import socket
import struct
import sys
import time
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from otolith.audio.clocks import Clock
from otolith.cli import main
from otolith.ingest.deployment import Deployment
from otolith.ingest.parts import Record, Rows, encode_part
from otolith.ingest.sources import Recording
from otolith.ingest.timing import place
from otolith.ingest.verdicts import Verdict
from runtime.kit import RATE, chunk, encode, scene


class Done(NamedTuple):
    status: int
    out: str
    err: str


def otolith(*arguments):
    """The command, run in this process."""
    out, err, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    argv = ["otolith", *map(str, arguments)]
    with mock.patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as exit:
            code = exit.code or 0
        finally:
            signal.signal(signal.SIGTERM, handler)
    if isinstance(code, str):
        return Done(1, out.getvalue(), err.getvalue() + code)
    return Done(code, out.getvalue(), err.getvalue())


def program(name):
    """The path of a program that a test needs. Only CI must have it."""
    if path := shutil.which(name) or shutil.which(name, path=Path(sys.prefix, "tools", "bin")):
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed: see .ci/run")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in sockets]


def record(path, script="l.h", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(scene(script, **options), options.get("rate", RATE), format=path.suffix[1:]))
    return path


def mooring(folder, files=5, script="l.hb"):
    """Files an hour apart, each with noise of its own."""
    starts = [datetime(2024, 5, 1) + timedelta(hours=hour) for hour in range(files)]
    return [record(folder / f"{it:%Y%m%dT%H%M%SZ}.wav", script, seed=n) for n, it in enumerate(starts)]


def with_chunk(wav, name, content):
    """The WAV file with another chunk before its audio."""
    at, added = wav.index(b"data"), chunk(name, content)
    return b"RIFF" + struct.pack("<I", len(wav) + len(added) - 8) + wav[8:at] + added + wav[at:]


def harp_file(script, pieces):
    """`pieces` are pairs of a start and a length in seconds."""
    table = bytes(36) + struct.pack("<H", len(pieces)) + bytes(18)
    for start, seconds in pieces:
        clock = start.year - 2000, *start.timetuple()[1:6], start.microsecond // 1000
        table += struct.pack("<6BH4IB7x", *clock, 0, round(2 * RATE * seconds), 0, RATE, 1)
    return with_chunk(encode(scene(script)), b"harp", table)


def table(store):
    """The store as pandas reads it, in a form that can be compared."""
    frame = pd.read_parquet(Path(store) / "segments")
    frame["flags"], frame["scores"] = frame["flags"].map(tuple), frame["scores"].map(lambda it: it.tobytes())
    return frame.sort_values(["deployment", "model", "file", "start_s", "channel"], ignore_index=True)


def same_rows(store, other):
    pd.testing.assert_frame_equal(table(store), table(other), check_exact=True)


def parts(store):
    """Each part's name, with what changes when it is written again."""
    return {it.name: (it.stat().st_ino, it.stat().st_mtime_ns) for it in Path(store).glob("segments/*")}


def wait_until(condition, process=None):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        assert process is None or process.poll() is None, "the process ended"
        time.sleep(0.01)


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def fill(store, bundle, start, scores, *, hop_s=1, flags=0, channel=1, deployment=None, url=None):
    """Put a recording's scores into a store, as if a model with a window of 1 s had given them."""
    deployment = deployment or Deployment(name="sea")
    scores, url = np.array(scores, float), url or f"/sea/{start[:19]}.{channel}.wav"
    start_s, count = np.arange(len(scores)) * hop_s * RATE // 1 / RATE, len(scores)
    entry = Record(deployment.name, url, bundle.name, bundle.card.version, "", "", RATE, 1, start_s[-1] + 1)
    columns = np.full(count, channel, np.int32), start_s, start_s + 1, start_s
    rows = Rows(entry, *columns, np.zeros(count, np.uint8) | np.uint8(flags), scores)
    rows = place(rows, Recording(url, 0, ""), Clock.starting(datetime.fromisoformat(start)), deployment)
    store.add_card(bundle.name, bundle.card)
    store.add_deployment(deployment, "/sea")
    store.add_part(deployment.name, url, bundle.name, encode_part(rows))
    return rows.record


def calls(seconds, *at, classes=2):
    """Scores with the first class positive in the given rows."""
    scores = np.full((seconds, classes), 0.1)
    scores[list(at), 0] = 0.9
    return scores


def judge(store, entry, start_s, label, present):
    where = entry.deployment, entry.url, entry.model, entry.model_version, 1, start_s, start_s + 1
    store.verdicts.add(Verdict(*where, label, present, 0.9, head=entry.head))
