"""Learning curves of repeated trials, as a table, a CSV and a picture."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import t as student

from otolith_training.agile.experiments.measures import MEASURES
from otolith_training.agile.experiments.trial import Point
from otolith_training.evaluation.display import figure, print_table

PLOTTED = ("average_precision", "precision", "recall", "auc_roc")
DASHES = ("-", "--", ":")

Curves = Mapping[str, Sequence[Sequence[Point]]]  # for each variant, the points of each run


def mean_and_margin(values: Sequence[float]) -> tuple[float, float]:
    """The mean of the runs that have a figure, and half the width of its 95% interval by Student's t."""
    known = np.array([value for value in values if not np.isnan(value)])
    if len(known) < 2:
        return float(known[0]) if len(known) else np.nan, np.nan
    margin = student.ppf(0.975, len(known) - 1) * known.std(ddof=1) / np.sqrt(len(known))
    return float(known.mean()), float(margin)


def print_final(curves: Curves) -> None:
    """Each variant's last round, as means over the runs."""
    rows = []
    for variant, tested_on, by_labels in _series(curves):
        points = by_labels[max(by_labels)]
        counts = np.mean([(point.labels, point.positives, point.looked_at) for point in points], axis=0)
        means, margins = np.transpose([mean_and_margin([p.figures[key] for p in points]) for key in MEASURES])
        figures = (figure(None if np.isnan(value) else value) for value in (*means, margins[-1]))
        rows.append((variant, tested_on, *(f"{count:.0f}" for count in counts), *figures))
    print_table(("Variant", "Set", "Labels", "Positives", "Looked at", *MEASURES.values(), "+/- AP"), rows)


def curves_csv(curves: Curves) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["variant", "run", "set", "labels", "positives", "looked_at", *MEASURES])
    for variant, runs in curves.items():
        for run, points in enumerate(runs):
            for *counts, figures in points:
                cells = ("" if np.isnan(figures[key]) else f"{figures[key]:.6g}" for key in MEASURES)
                writer.writerow([variant, run, *counts, *cells])
    return text.getvalue().encode()


def curves_png(curves: Curves, title: str) -> bytes:
    """A colour for each variant and a dash for each set, with the 95% interval of the mean shaded."""
    picture = Figure(figsize=(10, 6), layout="constrained")
    panels = picture.subplots(2, 2, sharex=True).ravel()
    series = list(_series(curves))
    sets = list(dict.fromkeys(tested_on for _, tested_on, _ in series))
    for panel, key in zip(panels, PLOTTED, strict=True):
        for variant, tested_on, by_labels in series:
            labels = sorted(by_labels)
            mean, margin = np.transpose(
                [mean_and_margin([p.figures[key] for p in by_labels[n]]) for n in labels]
            )
            colour, dash = f"C{list(curves).index(variant)}", DASHES[sets.index(tested_on) % len(DASHES)]
            panel.plot(labels, mean, dash, marker=".", color=colour, label=f"{variant}, {tested_on}")
            panel.fill_between(labels, mean - margin, mean + margin, color=colour, alpha=0.12, linewidth=0)
        panel.set(ylabel=MEASURES[key], ylim=(0, 1.02))
        panel.grid(alpha=0.3)
    picture.supxlabel("Labels")
    picture.suptitle(title, parse_math=False)
    picture.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    file = io.BytesIO()
    picture.savefig(file, format="png", dpi=90)
    return file.getvalue()


def _series(curves: Curves) -> Iterator[tuple[str, str, dict[int, list[Point]]]]:
    """For each variant and set, the runs' points by their number of labels."""
    for variant, runs in curves.items():
        by_set: dict[str, dict[int, list[Point]]] = defaultdict(lambda: defaultdict(list))
        for points in runs:
            for point in points:
                by_set[point.tested_on][point.labels].append(point)
        for tested_on, by_labels in by_set.items():
            yield variant, tested_on, by_labels
