"""Rows for labelling without a server: the command line, the Python API and the paper's systems."""

import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from http_harness import OTOLITH
from suite.inputs import WINDOW_S, Audio, Bench
from suite.measure import Job, Measure, cold_starts, python_calling, warm_calls
from suite.models import SHIPPED, untrained_bundle
from suite.peers import RUNTIMES, Pipeline, from_file, librosa_peers
from suite.table import Peer, Row, times_faster, within

PAPER_SYSTEMS = ("cmlc", "br", "hps", "nddr")
PAPER_SHARE = 20  # how many times shorter than an upload the paper's systems' longer recording is
TYPER_HELP = "import typer; typer.run(lambda: None)"


def rows(bench: Bench) -> Iterator[Row]:
    short, long = Audio(WINDOW_S), Audio(bench.sizes.seconds)
    empty_app = partial(cold_starts, bench.repeats, lambda _: [sys.executable, "-c", TYPER_HELP, "--help"])
    yield Row(
        "help",
        "`otolith --help`",
        partial(cold_starts, bench.repeats, lambda _: [*OTOLITH, "--help"]),
        [Peer("An empty Typer command", empty_app, within(0.3))],
    )
    yield Row(
        "classify-cold",
        f"`otolith classify` from a cold start: {short}",
        partial(cold_starts, bench.repeats, lambda _: [*OTOLITH, "classify", bench.recording(short)]),
        [
            Peer(f"A script: {name}", partial(script, bench, short, pipeline), within(1))
            for name, pipeline in (
                ("stock pipeline", Pipeline(None)),
                ("librosa + onnxruntime", Pipeline(SHIPPED)),
            )
        ],
    )
    for name, audio in ("short", short), ("long", long):
        peers = librosa_peers(partial(from_file, bench, audio, WINDOW_S))
        yield Row(
            f"api-{name}", f"`Classifier.classify`: {audio}", partial(api, bench, audio, SHIPPED), peers
        )

    longer = Audio(WINDOW_S * max(2, long.windows() // PAPER_SHARE))
    for system in PAPER_SYSTEMS:
        for name, audio in ("short", short), ("long", longer):
            yield _paper_row(bench, system, name, audio)


def _paper_row(bench: Bench, system: str, name: str, audio: Audio) -> Row:
    given = bench.bundle if system == "cmlc" else None

    def bundle() -> Path:
        return given or untrained_bundle(bench, system)

    def peer(runtime: str) -> Measure:
        return from_file(bench, audio, WINDOW_S, Pipeline(bundle(), runtime))

    targets = {("cmlc", "OpenVINO"): times_faster(2)}
    model = f"The bundle {given.name}" if given else f"Paper-size {system.upper()}, untrained, int8"
    return Row(
        f"paper-{system}-{name}",
        f"{model}, end to end: {audio}",
        lambda: api(bench, audio, bundle()),
        [
            Peer(
                f"librosa + {runtime}",
                partial(peer, runtime),
                targets.get((system, runtime)),
                same_weights=True,
            )
            for runtime in RUNTIMES
        ],
        ""
        if given
        else "Untrained networks have the paper's front end. They show time, and as they barely "
        "react to their input, their agreement with a peer says little; `--bundle` takes a trained CMLC.",
        by_default=system == "cmlc",
    )


def script(bench: Bench, audio: Audio, pipeline: Pipeline) -> Measure:
    command = python_calling(
        "stock", "classify", pipeline.folder(bench), pipeline.runtime, bench.recording(audio)
    )
    return cold_starts(bench.repeats, lambda _: command)


@cache
def api(bench: Bench, audio: Audio, model: str | Path) -> Measure:
    return warm_calls(bench.repeats, _classifying, model, bench.recording(audio))


def _classifying(model: str | Path, recording: Path) -> Job:
    from otolith import Classifier

    classifier = Classifier(model, device="cpu", threads=1)
    return lambda: np.array([segment.scores for segment in classifier.classify(recording).segments], float)
