"""Rows for ingestion, export and the report. Each is timed as a whole command."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from http_harness import OTOLITH
from suite.inputs import WINDOW_S, Audio, Bench
from suite.local import api
from suite.measure import Measure, cold_starts, python_calling
from suite.models import SHIPPED
from suite.peers import Pipeline, from_file
from suite.table import Peer, Row, Side

LONG_FILES = 2
OUTPUTS = {  # a row's name: Otolith's command, the query in `duckdb_peer`, and what that gives
    "export-segments": ("export --format csv", "segments", "the same columns"),
    "export-days": ("export --format csv --rows days", "days", "daily presence"),
    "report": ("report", "days", "daily presence, and no figures"),
}


def rows(bench: Bench) -> Iterator[Row]:
    archives = {
        "long": (Audio(bench.sizes.seconds), LONG_FILES),
        "short": (Audio(WINDOW_S), bench.sizes.short_files),
    }
    for name, (audio, files) in archives.items():
        one_file: dict[str, Side] = {
            "The bare Classifier": partial(api, bench, audio, SHIPPED),
            "Stock pipeline": partial(from_file, bench, audio, WINDOW_S, Pipeline(None)),
            "librosa + onnxruntime": partial(from_file, bench, audio, WINDOW_S, Pipeline(SHIPPED)),
            "librosa + OpenVINO": partial(from_file, bench, audio, WINDOW_S, Pipeline(SHIPPED, "OpenVINO")),
        }
        yield Row(
            f"ingest-{name}",
            f"`otolith ingest`: {files} files of {audio}",
            partial(ingest, bench, audio, files),
            [Peer(peer, partial(_each_file, side, files)) for peer, side in one_file.items()],
            "Ingestion includes starting up and writing the store; its peers only score, once loaded.",
        )
    for name, (command, query, gives) in OUTPUTS.items():
        yield Row(
            name,
            f"`otolith {command}`: a {bench.sizes.days}-day store",
            partial(output, bench, command),
            [Peer(f"A DuckDB script: {gives}", partial(duckdb_script, bench, query))],
            "The store's scores are invented. Both sides of an export or a report include starting up.",
        )


def _each_file(side: Side, files: int) -> Measure:
    return side().scaled(files)


def ingest(bench: Bench, audio: Audio, files: int) -> Measure:
    source = bench.archive(audio, files)
    return cold_starts(
        bench.repeats, lambda out: [*OTOLITH, "ingest", source, "--out", out / "store", "--device=cpu"]
    )


def output(bench: Bench, command: str) -> Measure:
    store = _store(bench)
    return cold_starts(
        bench.repeats, lambda out: [*OTOLITH, *command.split(), store, "--out", out / "output"]
    )


def duckdb_script(bench: Bench, query: str) -> Measure:
    store = _store(bench)
    return cold_starts(
        bench.repeats, lambda out: python_calling("suite.duckdb_peer", "export", store, query, out / "output")
    )


def _store(bench: Bench) -> Path:
    from store_scale import prepare

    days = bench.sizes.days
    return bench.kept(f"store-{days}", partial(prepare, days=days, seed=bench.seed)) / "store"
