"""Rows for training: caching features, and one step of each system."""

import csv
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from suite.inputs import WINDOW_S, Audio, Bench
from suite.measure import Job, Measure, warm_calls
from suite.models import CLASSES, scene_features
from suite.table import Peer, Row, times_faster

BATCH_SIZES = {"compact": 32, "cmlc": 16, "br": 16, "hps": 16, "nddr": 16}  # the default recipe's
LEARNING_RATE = 1e-3
LONG_SHARE = 4  # how many times shorter than an upload the cached recording is


def rows(bench: Bench) -> Iterator[Row]:
    long = Audio(max(WINDOW_S, bench.sizes.seconds // LONG_SHARE), rate=192_000)
    tables = {
        "scenes": (f"{bench.sizes.scenes} files of {Audio(WINDOW_S, bits=24)}", bench.scene_table),
        "long": (str(long), partial(_table_of, bench, long)),
    }
    for name, (case, table) in tables.items():
        peer = Peer("librosa to .npy", partial(caching, bench, _caching_with_librosa, table))
        yield Row(
            f"cache-{name}", f"Feature caching: {case}", partial(caching, bench, _caching, table), [peer]
        )
    for system, size in BATCH_SIZES.items():
        size = min(size, bench.sizes.largest_batch)
        yield Row(
            f"train-{system}",
            f"A training step: {system}, batch of {size}",
            partial(step, bench, _stepping, system, size),
            [
                Peer(
                    "Plain float32 PyTorch",
                    partial(step, bench, _stepping_plainly, system, size),
                    times_faster(2),
                )
            ],
            "Both sides of a training step have the default recipe's front end and optimisers, and one batch "
            "of ready features. Both keep kernels channels-last, which that recipe's Muon needs.",
        )


def _table_of(bench: Bench, audio: Audio) -> Path:
    recording, table = bench.recording(audio), bench.scratch / "long.csv"
    lines = [f"{recording},{WINDOW_S * n},{WINDOW_S * (n + 1)},all,{n % 2}" for n in range(audio.windows())]
    table.write_text("\n".join(["file,start_s,end_s,group,sound", *lines]))
    return table


def caching(bench: Bench, prepare: Callable[..., Job], table: Callable[[], Path]) -> Measure:
    from otolith.frontends import LevelFreePcen

    return warm_calls(bench.repeats, prepare, table(), LevelFreePcen().mel.model_dump())


def _caching(table: Path, mel: dict[str, Any]) -> Job:
    from otolith.frontends.mel import MelSpectrogram
    from otolith_training.data.cache import SegmentCache
    from otolith_training.data.table import read_table

    def job() -> None:
        with tempfile.TemporaryDirectory() as folder:
            SegmentCache(read_table(table), MelSpectrogram(**mel), Path(folder))

    return job


def _caching_with_librosa(table: Path, mel: dict[str, Any]) -> Job:
    import librosa

    from stock import mel_power

    power = mel_power(mel)

    def job() -> None:
        with tempfile.TemporaryDirectory() as folder, table.open() as lines:
            for number, (file, segments) in enumerate(
                groupby(csv.DictReader(lines), lambda row: row["file"])
            ):
                samples, rate = librosa.load(table.parent / file, sr=mel["sample_rate"])
                spans = [
                    [round(float(row[edge]) * rate) for edge in ("start_s", "end_s")] for row in segments
                ]
                np.save(Path(folder, f"{number}.npy"), [power(samples[start:end]) for start, end in spans])

    return job


def step(bench: Bench, prepare: Callable[..., Job], system: str, size: int) -> Measure:
    return warm_calls(bench.repeats, prepare, system, bench.scenes()[:size], bench.seed)


def _set_up(system: Any, scenes: list[Path], seed: int) -> tuple[Any, list[Any], Any, Any]:
    """A network, its optimisers, and a batch's features and targets."""
    import torch

    from otolith_training.crnn.recipes import recipe_for
    from otolith_training.crnn.settings import TrainSettings
    from otolith_training.crnn.systems import build_system

    torch.manual_seed(seed)
    recipe = recipe_for(TrainSettings(system=system))
    network = build_system(system, n_classes=len(CLASSES), shape=recipe.frontend.shape)
    network.to(memory_format=torch.channels_last).train()
    features = torch.from_numpy(scene_features(recipe.frontend, scenes))
    return network, recipe.optimisers(network), features, torch.rand(len(scenes), len(CLASSES)).round()


def _stepping(system: str, scenes: list[Path], seed: int) -> Job:
    import torch

    from otolith_training.crnn.loop import _take_step

    return partial(_take_step, *_set_up(system, scenes, seed), rate=LEARNING_RATE, device=torch.device("cpu"))


def _stepping_plainly(system: str, scenes: list[Path], seed: int) -> Job:
    from torch.nn.functional import binary_cross_entropy_with_logits

    from otolith_training.crnn.fused import standard_layers
    from otolith_training.crnn.systems import penalty

    network, optimisers, features, targets = _set_up(system, scenes, seed)

    def job() -> None:
        network.zero_grad()
        with standard_layers():
            (binary_cross_entropy_with_logits(network(features), targets) + penalty(network)).backward()
        for optimiser in optimisers:
            optimiser.step()

    return job
