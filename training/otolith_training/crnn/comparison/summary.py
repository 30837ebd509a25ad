"""A comparison on the terminal."""

from otolith_training.crnn.comparison.results import Comparison
from otolith_training.evaluation import display


def print_comparison(comparison: Comparison) -> None:
    display.print_table(
        ("System", "mAP (95% interval)", "Accuracy at 0.5", "Exact match at 0.5", "Parameters"),
        [
            (
                name,
                display.with_interval(
                    system.quality.mean_average_precision, system.quality.mean_average_precision_interval
                ),
                display.figure(system.accuracy_at_half),
                display.figure(system.exact_match_at_half),
                f"{system.parameters:,}",
            )
            for name, system in comparison.systems.items()
        ],
    )
