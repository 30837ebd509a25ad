"""The time and memory of a labelling round (retrain, score, pick) on a million windows.

The embeddings are simulated, and as wide as Perch 2's, the widest that is offered. They need twice their
size, 6 GB by default, in the temporary folder. The rounds run in a process of their own.

    python benchmarks/agile_round.py [--windows 1000000] [--dimension 1536]
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from otolith.inference.card import GRAPH_INPUT
from otolith_training.agile import indexing
from otolith_training.agile.bands import Band
from otolith_training.agile.clips import wav_bytes
from otolith_training.agile.embedders import Embedder, load_embedder
from otolith_training.agile.embedders.embedder import EMBEDDING
from otolith_training.agile.examples import Prepared, add_sound
from otolith_training.agile.graphs import GraphWriter
from otolith_training.agile.index import CHECKED_PLACE, VECTOR, Entry, Index, Part
from otolith_training.agile.project import Project
from otolith_training.agile.project_desk import ProjectDesk
from otolith_training.agile.schemas import Marking, Tile, Training, Wanted
from suite.agile import TARGET_EVERY
from suite.measure import peak_mb

BAND = Band(low_hz=50, high_hz=1000, window_s=3)
WINDOWS_PER_FILE = 2000
ROUNDS = 8


def target(dimension: int) -> np.ndarray:
    return np.random.default_rng(1).normal(0, 8 / np.sqrt(dimension), dimension)


def stand_in(dimension: int) -> Embedder:
    """It hears the target in everything, and embeds only the example."""
    embedder, node = load_embedder("builtin", BAND), GraphWriter("stand-in")
    mean = node("ReduceMean", node("Flatten", GRAPH_INPUT), axes=[1])
    node("Add", node("Mul", mean, 0.0), target(dimension), out=EMBEDDING)
    return replace(
        embedder, graph=node.model(GRAPH_INPUT, embedder.frontend.shape, EMBEDDING).SerializeToString()
    )


def build(path: Path, windows: int, dimension: int, seed: int = 0) -> None:
    rng, project = np.random.default_rng(seed), Project.create(path, str(path))
    add_sound(project, "call", Prepared("builtin", BAND, wav_bytes(rng.normal(0, 0.1, 12_000), 4000), ""))
    index = Index(project.index_path(stand_in(dimension).key), dimension)
    noise = rng.standard_normal((20 * WINDOWS_PER_FILE, dimension), np.float32).astype(VECTOR)
    places = np.array([(1, 3 * row, 3 * row + 3, row) for row in range(WINDOWS_PER_FILE)], CHECKED_PLACE)
    names = [f"{number:06}.wav" for number in range(windows // WINDOWS_PER_FILE)]
    for name in names:
        vectors = np.roll(
            noise[rng.choice(len(noise), len(places), replace=False)], rng.integers(dimension), 1
        )
        vectors[::TARGET_EVERY] += target(dimension)
        index.add(Part(Entry(name, "", len(places), 4000), places, vectors))
    index.assemble(dict.fromkeys(names, ""))


@contextmanager
def timed(name: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(
        f"{name:<42}{time.perf_counter() - wall:6.2f} s  ({time.process_time() - cpu:.2f} s of CPU)",
        flush=True,
    )


def label(desk: ProjectDesk, wanted: Wanted, name: str) -> None:
    with timed(name):
        tiles = desk.tiles(desk.choose(wanted))
    answer(desk, tiles, review=wanted.source == "review")


def answer(desk: ProjectDesk, tiles: Iterable[Tile], *, review: bool = False) -> None:
    for tile in tiles:
        truth = "other" if tile.window % TARGET_EVERY else "target"
        desk.mark(Marking(windows=[tile.window], answer=truth, review=review))


def open_desk(path: Path, dimension: int) -> ProjectDesk:
    with patch.object(indexing, "cached_embedder", lambda *_: stand_in(dimension)):
        return ProjectDesk(Project(path), "call")


def play(path: Path, dimension: int) -> None:
    with timed("Open the project"):
        desk = open_desk(path, dimension)
    print(f"{len(desk.windows):,} windows of {dimension} values")
    label(desk, Wanted(source="similar"), "Search for the example")
    for _ in range(ROUNDS):
        label(desk, Wanted(source="default", train=Training()), f"Round with {len(desk.marks)} labels")
    with timed("Histogram and learning curve"):
        desk.overview("train")
    label(desk, Wanted(source="review", count=100), "Train, and draw the review's first batch")
    with timed("The review's figures"):
        desk.overview("review")
    print(f"Peak resident memory: {peak_mb(os.getpid()) / 1000:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--windows", type=int, default=1_000_000)
    parser.add_argument("--dimension", type=int, default=1536)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder), options.windows, options.dimension)
        process = multiprocessing.get_context("spawn").Process(
            target=play, args=(Path(folder), options.dimension)
        )
        process.start()
        process.join()
    raise SystemExit(process.exitcode)


if __name__ == "__main__":
    main()
