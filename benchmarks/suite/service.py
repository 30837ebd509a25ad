"""Rows for the HTTP service: single requests, uploads and a live stream."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from http_harness import SERVER_CORE, listening, serving
from suite import clients
from suite.inputs import WINDOW_S, Audio, Bench
from suite.measure import Measure, python_calling
from suite.peers import NOTE, Pipeline, from_file, librosa_peers
from suite.table import Peer, Row, at_most_times, times_faster

FORMATS: dict[str, dict] = {
    "96k": {},
    "48k": {"rate": 48_000},
    "192k": {"rate": 192_000},
    "384k": {"rate": 384_000},
    "24bit": {"bits": 24},
    "stereo": {"channels": 2},
    "flac": {"container": "flac"},
}
REQUEST_FORMATS = ("96k", "48k", "384k")
HELD_TO_96K = ("48k", "384k")
UNSHARED_HOP_S = 1.0  # not a whole number of spectrogram frames
HOPS = {UNSHARED_HOP_S: 4, 0.512: 10, 0.1: 20}  # the recording is this many times shorter, for like work
STOCK_TARGET = times_faster(30)


def rows(bench: Bench) -> Iterator[Row]:
    short, long = Audio(WINDOW_S), Audio(bench.sizes.seconds)

    def at_96k(name: str, side: partial) -> list[Peer]:
        return [Peer("Otolith at 96 kHz", side, at_most_times(2))] if name in HELD_TO_96K else []

    for name in REQUEST_FORMATS:
        audio = replace(short, **FORMATS[name])
        peers = librosa_peers(partial(behind_fastapi, bench, audio), stock_target=STOCK_TARGET)
        peers += at_96k(name, partial(request, bench, short))
        note = f"{NOTE} For requests and the stream, they are behind a plain FastAPI route."
        yield Row(f"request-{name}", f"One request: {audio}", partial(request, bench, audio), peers, note)

    def upload_row(
        name: str, audio: Audio, more: list[Peer], hop_s: float = WINDOW_S, multipart: bool = False
    ) -> Row:
        how = ", multipart" * multipart + f", hop {hop_s:g} s" * (hop_s != WINDOW_S)
        peers = librosa_peers(partial(from_file, bench, audio, hop_s), stock_target=STOCK_TARGET)
        side = partial(upload, bench, audio, hop_s, multipart)
        note = "For uploads, the librosa peers read the file from disk and pay nothing for HTTP."
        return Row(f"upload-{name}", f"Upload: {audio}{how}", side, peers + more, note)

    for name, changes in FORMATS.items():
        yield upload_row(
            name, replace(long, **changes), at_96k(name, partial(upload, bench, long, WINDOW_S, False))
        )
    yield replace(upload_row("multipart", long, [], multipart=True), by_default=False)
    for hop_s in HOPS:
        unshared = Peer("Otolith, as many windows at a 1 s hop", partial(without_sharing, bench, hop_s))
        yield upload_row(
            f"hop-{hop_s:g}", _for_hop(bench, hop_s), [unshared] * (hop_s != UNSHARED_HOP_S), hop_s
        )

    yield Row(
        "stream",
        "Live 96 kHz stream: from a segment's last bytes to its row",
        partial(stream, bench, short),
        librosa_peers(partial(behind_fastapi, bench, short, live=True)),
        "The stream's peers get each segment as a request, and are timed from its last bytes too.",
    )


@cache
def request(bench: Bench, audio: Audio) -> Measure:
    recording = bench.recording(audio)
    with serving(SERVER_CORE) as server:
        return clients.requests(server, bench.repeats, recording)


@cache
def upload(bench: Bench, audio: Audio, hop_s: float, multipart: bool, bundle: Path | None = None) -> Measure:
    recording, query = bench.recording(audio), f"hop_s={hop_s}" + (f"&model={bundle.name}" if bundle else "")
    with serving(SERVER_CORE, **({"OTOLITH_MODELS": str(bundle.parent)} if bundle else {})) as server:
        return clients.uploads(server, bench.repeats, recording, query, multipart=multipart)


def stream(bench: Bench, audio: Audio) -> Measure:
    recording = bench.recording(audio)
    with serving(SERVER_CORE) as server:
        return clients.stream(server, bench.repeats, recording)


def behind_fastapi(bench: Bench, audio: Audio, pipeline: Pipeline, *, live: bool = False) -> Measure:
    recording, command = (
        bench.recording(audio),
        python_calling("stock", "serve", pipeline.folder(bench), pipeline.runtime),
    )
    with listening(command, SERVER_CORE) as server:
        return clients.requests(server, bench.repeats, recording, live=live)


def without_sharing(bench: Bench, hop_s: float) -> Measure:
    audio = _for_hop(bench, UNSHARED_HOP_S)
    factor = _for_hop(bench, hop_s).windows(hop_s) / audio.windows(UNSHARED_HOP_S)
    return upload(bench, audio, UNSHARED_HOP_S, False).scaled(factor)


def _for_hop(bench: Bench, hop_s: float) -> Audio:
    return Audio(max(2 * WINDOW_S, bench.sizes.seconds // HOPS[hop_s]))
