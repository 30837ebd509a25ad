"""Class counts and co-occurrence, before and after curation."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from otolith_training.data.curation import ambient_rows
from otolith_training.data.segments import SegmentTable

_MOST_SEASONS = 10  # The colours that can be told apart. Smaller seasons are drawn as one.


@matplotlib.rc_context({"text.parse_math": False})
def save_curation_plot(table: SegmentTable, seasons: np.ndarray, kept: np.ndarray, path: Path) -> None:
    side = max(4.2, 0.55 * len(table.classes))
    figure = Figure(figsize=(2.9 * side, 2 * side), layout="constrained")
    axes = figure.subplots(2, 2, width_ratios=(1.4, 1))
    shown = _season_masks(seasons)
    stages = ("Before", np.ones(len(table), dtype=bool)), ("After", kept)
    for (counts, pairs), (stage, rows) in zip(axes, stages, strict=True):
        _draw_counts(counts, table, [mask & rows for mask in shown.values()])
        _draw_pairs(pairs, table.subset(rows))
        counts.set_title(f"{stage}: {rows.sum():,} segments", loc="left")
    figure.legend(axes[0, 0].containers, list(shown), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def _season_masks(seasons: np.ndarray) -> dict[str, np.ndarray]:
    names, sizes = np.unique(seasons, return_counts=True)
    if len(names) <= _MOST_SEASONS:
        return {str(name): seasons == name for name in names}
    largest = np.sort(names[np.argsort(-sizes, kind="stable")[: _MOST_SEASONS - 1]])
    masks = {str(name): seasons == name for name in largest}
    return masks | {f"{len(names) - len(largest)} others": ~np.isin(seasons, largest)}


def _draw_counts(axes: Axes, table: SegmentTable, seasons: list[np.ndarray]) -> None:
    members = np.column_stack([table.labels == 1, ambient_rows(table.labels)])
    positions = np.arange(members.shape[1])
    totals = np.zeros(members.shape[1], dtype=np.int64)
    for rows in seasons:
        counts = members[rows].sum(axis=0)
        bars = axes.bar(positions, counts, bottom=totals)
        totals = totals + counts
    axes.bar_label(bars, [f"{total:,}" for total in totals], padding=2)
    axes.set_xticks(positions, [*table.classes, "ambient"], rotation=30, ha="right")
    axes.set(ylabel="Segments", ylim=(0, 1.1 * max(totals.max(), 1)))
    axes.spines[["top", "right"]].set_visible(False)


def _draw_pairs(axes: Axes, table: SegmentTable) -> None:
    present = (table.labels == 1).astype(np.int64)
    together = present.T @ present
    most = max(together.max(), 1)
    axes.imshow(np.where(np.tri(len(together)), together, np.nan), cmap="Blues", vmin=0, vmax=most)
    for row, column in np.argwhere(np.tri(len(together))).tolist():
        count = together[row, column]
        colour = "white" if count > 0.6 * most else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, fontsize=9)
    axes.set_xticks(range(len(together)), table.classes, rotation=30, ha="right")
    axes.set_yticks(range(len(together)), table.classes)
    axes.set_title("Segments that hold both classes", loc="left")
    axes.spines[:].set_visible(False)
