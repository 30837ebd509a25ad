"""What a graph that holds a front end takes, and how it reports bad samples."""

from collections.abc import Sequence

import numpy as np

from otolith.frontends import FrontEnd, ZoomStack
from otolith.frontends.graph import PREFIX

SAMPLES = PREFIX + "samples_{}"  # float32 (batch, window_samples), for each part
LENGTHS = PREFIX + "lengths_{}"  # int64 (batch,), for each part: how many of a row's samples count
BANDWIDTHS = PREFIX + "bandwidths_hz"  # float64 (batch,)
FAULTS = PREFIX + "faults"  # an output, float32 (batch,): NaN if a feature is not finite, else 0


def parts(frontend: FrontEnd) -> Sequence[FrontEnd]:
    """The front ends whose channels follow one another. A stack's are resampled outside the graph."""
    return frontend.zooms if isinstance(frontend, ZoomStack) else [frontend]


def feed(frontend: FrontEnd, windows: Sequence[tuple[np.ndarray, float]]) -> dict[str, np.ndarray]:
    """The graph's inputs for (samples, bandwidth_hz) pairs."""
    inputs: dict[str, np.ndarray] = {BANDWIDTHS: np.array([hz for _, hz in windows], np.float64)}
    signals = [frontend.resampled(x) if isinstance(frontend, ZoomStack) else [x] for x, _ in windows]
    for index, part in enumerate(parts(frontend)):
        clips = [signal[index] for signal in signals]
        rows = np.empty((len(clips), part.window_samples), np.float32)
        for row, clip in zip(rows, clips, strict=True):
            row[: len(clip)], row[len(clip) :] = clip, 0
        inputs[SAMPLES.format(index)] = rows
        inputs[LENGTHS.format(index)] = np.array([len(clip) for clip in clips], np.int64)
    return inputs
