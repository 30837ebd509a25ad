"""The strongest and the borderline detections of each class, at most one of each from a recording."""

import heapq
from typing import NamedTuple

import numpy as np

from otolith.ingest.parts import Record, Rows
from otolith.ingest.timing import heard_from_s


class Example(NamedTuple):
    score: float
    start_s: float
    end_s: float
    channel: int
    record: Record


class Examples:
    """Keeps the best so far as rows go by."""

    def __init__(self, classes: int, count: int) -> None:
        self._count, self._seen = count, 0
        self._heaps: dict[tuple[int, int], list[tuple[float, int, Example]]] = {
            (index, sign): [] for index in range(classes) for sign in (1, -1)
        }

    def add(self, rows: Rows, positive: np.ndarray) -> None:
        self._seen += 1
        for sign in (1, -1) if self._count else ():
            ranks = np.where(positive, sign * rows.scores, -np.inf)
            for index, row in enumerate(ranks.argmax(axis=0).tolist()):
                heap, rank = self._heaps[index, sign], float(ranks[row, index])
                if rank > (heap[0][0] if len(heap) == self._count else -np.inf):
                    span = float(heard_from_s(rows)[row]), float(rows.end_s[row])
                    example = Example(sign * rank, *span, int(rows.channel[row]), rows.record)
                    push = heapq.heapreplace if len(heap) == self._count else heapq.heappush
                    push(heap, (rank, -self._seen, example))

    def strongest(self, index: int) -> list[Example]:
        return [example for *_, example in sorted(self._heaps[index, 1], reverse=True)]

    def borderline(self, index: int, threshold: float) -> list[Example]:
        """The weakest that still count, if they are nearer to the threshold than to 1."""
        weakest = [example for *_, example in sorted(self._heaps[index, -1], reverse=True)]
        return [it for it in weakest if it.score <= (threshold + 1) / 2 and it not in self.strongest(index)]
