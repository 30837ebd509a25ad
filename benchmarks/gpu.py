"""Checks the GPU path's scores against the CPU's, and times both, from samples to scores.

    python benchmarks/gpu.py RECORDINGS [--model soundscape] [--seconds 3]

It compares the first minute of each recording in a folder, with a short clip from each. Without a GPU, the
joined graph runs on onnxruntime's CPU provider. `--seconds 0` skips the timings. It fails if a score differs
by more than 0.001.
"""

import argparse
import sys
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter

import numpy as np
import onnxruntime

from otolith import DEFAULT_MODEL
from otolith.audio import find_recordings, probe, read_windows
from otolith.inference.bundle import Bundle, load_bundle
from otolith.inference.card import Card
from otolith.inference.model import Model
from otolith.inference.pipelines import JoinedPipeline, SplitPipeline, Windows, probe_windows
from otolith.inference.sessions import open_network

TOLERANCE = 1e-3
COMPARED_S = 60
BATCH_SIZES = {"1": [1], "4": [4], "32": [32], "changing": [1, 17, 5, 32, 11]}


def candidates(bundle: Bundle) -> dict[str, Model]:
    """The ways to run a bundle, other than wholly on the CPU."""
    model = Model(bundle, "auto")
    if model.device == "cpu":
        print("No GPU: the joined graph runs on the CPU provider, which says nothing of its speed on CUDA.")
        model.pipeline = JoinedPipeline(bundle, "cpu")
        return {"joined graph on the CPU": model}
    if isinstance(model.pipeline, SplitPipeline):
        return {"network on CUDA": model}
    split = Model(bundle, "cuda")
    split.pipeline = SplitPipeline(bundle.card.frontend, open_network(bundle, "cuda"))
    return {"network on CUDA": split, "joined graph on CUDA": model}


def batches(folder: Path, card: Card) -> Iterator[Windows]:
    """One for each recording."""
    for path in find_recordings(folder):
        audio = probe(path)
        starts_s = card.window_s * np.arange(int(min(audio.duration_s, COMPARED_S) / card.window_s))
        spans = [(start_s, start_s + card.window_s) for start_s in starts_s]
        spans.append((0, min(audio.duration_s, card.window_s / 4)))
        clips = read_windows(path, spans, sample_rate=card.frontend.sample_rate)
        yield [(samples, audio.sample_rate / 2) for samples in clips]


def compare(reference: Model, models: dict[str, Model], folder: Path) -> bool:
    """Print how far each model is from the reference, and say whether all are close enough."""
    everyone = [reference, *models.values()]
    rows = [[model.score(batch).scores for model in everyone] for batch in batches(folder, reference.card)]
    if not rows:
        sys.exit(f"{folder} holds no recordings")
    expected, *others = np.concatenate(rows, axis=1)
    thresholds = reference.card.thresholds
    differences = [np.nanmax(np.abs(scores - expected)) for scores in others]
    for name, scores, difference in zip(models, others, differences, strict=True):
        changed = np.count_nonzero((scores >= thresholds) != (expected >= thresholds))
        print(
            f"{name}: {len(expected)} windows of {len(rows)} recordings, "
            f"largest score difference {difference:.1e}, {changed} labels changed"
        )
    return max(differences) <= TOLERANCE


def ms_per_window(model: Model, sizes: list[int], seconds: float) -> float:
    window, turns = probe_windows(model.card.frontend)[0], cycle(sizes)
    for size in islice(turns, len(sizes)):
        model.score([window] * size)
    started, done = perf_counter(), 0
    while not done or perf_counter() - started < seconds:
        done += len(model.score([window] * next(turns)).scores)
    return 1000 * (perf_counter() - started) / done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--seconds", type=float, default=3, help="for each timing")
    arguments = parser.parse_args()

    bundle = load_bundle(arguments.model)
    print(f"{bundle.name}, onnxruntime {onnxruntime.__version__}")
    reference, models = Model(bundle, "cpu"), candidates(bundle)
    is_close = compare(reference, models, arguments.recordings)
    if arguments.seconds:
        print(f"\n| ms per window, one thread | {' | '.join(f'Batch: {name}' for name in BATCH_SIZES)} |")
        print("| --- " * (1 + len(BATCH_SIZES)) + "|")
        for name, model in {"CPU": reference, **models}.items():
            times = [ms_per_window(model, sizes, arguments.seconds) for sizes in BATCH_SIZES.values()]
            print(f"| {name} | {' | '.join(f'{ms:.2f}' for ms in times)} |")
    if not is_close:
        sys.exit(f"A score differs from the CPU's by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
