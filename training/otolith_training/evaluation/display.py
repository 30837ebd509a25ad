"""How figures are written, on the terminal and in reports."""

from collections.abc import Iterable, Sequence

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from otolith.inference.bundle import Bundle
from otolith.inference.card import Quality
from otolith_training.data.segments import SegmentTable
from otolith_training.evaluation.ranking import Interval

NO_FIGURE = "n/a"


def figure(value: float | None, spec: str = ".3f") -> str:
    return NO_FIGURE if value is None else format(value, spec)


def with_interval(value: float | None, interval: Interval | None, *, signed: bool = False) -> str:
    """`0.912 (0.85 to 0.96)`. A signed difference is small, so its interval has one more digit."""
    if value is None or interval is None:
        return figure(value, "+.3f" if signed else ".3f")
    low, high = interval
    return f"{value:+.3f} ({low:+.3f} to {high:+.3f})" if signed else f"{value:.3f} ({low:.2f} to {high:.2f})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print names and figures to stdout. A narrow terminal wraps the lines; it never cuts a figure."""
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)


def print_counts(table: SegmentTable) -> None:
    rows = []
    for name, labels in zip(table.classes, table.labels.T, strict=True):
        counts = (
            (labels == 1).sum(),
            (labels == 0).sum(),
            np.isnan(labels).sum(),
            len(set(table.groups[labels == 1])),
        )
        rows.append((name, *(f"{count:,}" for count in counts)))
    print_table(("Class", "Present", "Absent", "Unknown", "Groups with it"), rows)


def print_quality(quality: Quality) -> None:
    print(f"{quality.method}\n")
    print_table(
        ("Class", "Present", "Absent", "AP (95% interval)", "Precision", "Recall", "False/hour"),
        [
            (
                name,
                f"{found.positives:,}",
                f"{found.negatives:,}",
                with_interval(found.average_precision, found.average_precision_interval),
                figure(found.precision, ".2f"),
                figure(found.recall, ".2f"),
                figure(found.false_alarms_per_hour, ",.1f"),
            )
            for name, found in quality.classes.items()
        ],
    )
    mean = with_interval(quality.mean_average_precision, quality.mean_average_precision_interval)
    print(f"\nMean average precision {mean}")
    print(f"Accuracy {figure(quality.accuracy)}, exact match {figure(quality.exact_match)}", end=", ")
    print(f"over {quality.segments:,} segments")


def print_bundle(bundle: Bundle) -> None:
    """What a user needs to know of a model that has just been trained."""
    card = bundle.card
    if card.quality:
        print_quality(card.quality)
    else:
        print("No labelled groups were held out, so quality is unmeasured and the thresholds are not tuned.")
    print()
    print_table(
        ("Class", "Threshold", "Least sample rate (Hz)"),
        [
            (name, f"{threshold:.2f}", f"{2 * hz:,.0f}")
            for name, threshold, hz in zip(card.classes, card.thresholds, card.min_bandwidth_hz, strict=True)
        ],
    )
    precision = f", {card.export.precision}" if card.export else ""
    print(f"\nWrote {bundle.path} ({card.parameters:,} parameters{precision})")
