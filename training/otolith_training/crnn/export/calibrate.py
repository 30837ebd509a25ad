"""What the tensors inside a float graph hold on typical windows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from otolith.inference.card import GRAPH_INPUT
from otolith_training.crnn.export.graph import open_probe

# Scores hang on the maximum over time, so the rare peaks that percentile ranges would clip are the signal.
HEADROOM = 1.25


@dataclass
class Seen:
    """A tensor's range, which includes zero for the sake of padding, and its mean over the windows."""

    low: float = 0.0
    high: float = 0.0
    mean: Any = 0.0

    @property
    def scale(self) -> np.float32:
        """The step between the 256 levels that span the range, with room for louder windows."""
        return np.float32(HEADROOM * (self.high - self.low) / 255 or 1)

    @property
    def zero_point(self) -> np.uint8:
        return np.uint8(round(-HEADROOM * self.low / self.scale))


def calibrate(graph: bytes, names: list[str], features: np.ndarray) -> dict[str, Seen]:
    """Run the windows one at a time, and record the tensors of these names."""
    session = open_probe(graph, names)
    seen = {name: Seen() for name in names}
    for window in features:
        tensors = session.run(names, {GRAPH_INPUT: np.array(window[None], np.float32)})
        for record, values in zip(seen.values(), tensors, strict=True):
            record.low, record.high = min(record.low, values.min()), max(record.high, values.max())
            record.mean += values / len(features)
    return seen
