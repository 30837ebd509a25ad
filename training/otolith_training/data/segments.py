"""Labelled stretches of audio, held in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from otolith.errors import OtolithError


@dataclass(frozen=True, eq=False)
class SegmentTable:
    """One row for each segment. Every array has the rows on its first axis."""

    files: np.ndarray  # absolute Paths
    start_s: np.ndarray
    end_s: np.ndarray
    channels: np.ndarray  # counted from 1
    groups: np.ndarray  # names; a split never divides a group
    labels: np.ndarray  # float32 (rows, classes): 1 present, 0 absent, NaN unknown
    classes: list[str]

    def __post_init__(self) -> None:
        columns = self.files, self.start_s, self.end_s, self.channels, self.groups
        if any(self.labels.shape != (len(column), len(self.classes)) for column in columns):
            raise ValueError("labels must be (rows, classes), and every column must have one value a row")

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        """The rows of tables that have the same classes, one after another."""
        columns = ((t.files, t.start_s, t.end_s, t.channels, t.groups, t.labels) for t in tables)
        files, start_s, end_s, channels, groups, labels = map(np.concatenate, zip(*columns, strict=True))
        return cls(files, start_s, end_s, channels, groups, labels, tables[0].classes)

    def __len__(self) -> int:
        return len(self.files)

    @property
    def duration_s(self) -> np.ndarray:
        return self.end_s - self.start_s

    def subset(self, rows: np.ndarray | Sequence[int] | slice) -> Self:
        """The rows picked by indices, a boolean mask or a slice."""
        chosen = np.arange(len(self))[rows]
        return replace(
            self,
            files=self.files[chosen],
            start_s=self.start_s[chosen],
            end_s=self.end_s[chosen],
            channels=self.channels[chosen],
            groups=self.groups[chosen],
            labels=self.labels[chosen],
        )

    def with_classes(self, classes: Sequence[str]) -> Self:
        """The same rows with these classes, in this order. A class that the table lacks is unknown."""
        labels = np.full((len(self), len(classes)), np.nan, dtype=np.float32)
        for column, name in enumerate(classes):
            if name in self.classes:
                labels[:, column] = self.labels[:, self.classes.index(name)]
        return replace(self, labels=labels, classes=list(classes))

    def require_classes(self, names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in self.classes]:
            raise OtolithError(f"No class named {missing[0]!r}. The classes are {', '.join(self.classes)}.")
