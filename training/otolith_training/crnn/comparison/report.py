"""A comparison as one HTML file that needs nothing else, with its JSON beside it."""

import base64
import io
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from otolith_training.crnn.comparison.results import Comparison
from otolith_training.evaluation import display

_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"  # Okabe and Ito's
_PANELS_ACROSS = 3
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}


def write_report(comparison: Comparison, path: Path) -> None:
    """Write `path`, and the same name with `.json`."""
    path.with_suffix(".json").write_text(comparison.model_dump_json(indent=1), encoding="utf-8")
    path.write_text(render_report(comparison), encoding="utf-8")


def render_report(comparison: Comparison) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string((files(__package__) / "report.html.j2").read_text(encoding="utf-8"))
    with matplotlib.rc_context(_STYLE):
        images = {
            "curves": _data_url(_plot_curves(comparison)),
            "overlap": _data_url(_plot_overlap(comparison)),
        }
    return template.render(
        comparison=comparison,
        systems=comparison.systems,
        images=images,
        combinations=_combination_rows(comparison),
        figure=display.figure,
        with_interval=display.with_interval,
    )


def _combination_rows(comparison: Comparison) -> dict[tuple[str, ...], dict[str, object]]:
    rows: dict[tuple[str, ...], dict[str, object]] = {}
    for name, system in comparison.systems.items():
        for errors in system.errors_by_combination:
            rows.setdefault(tuple(errors.present), {})[name] = errors
    return rows


def _plot_curves(comparison: Comparison) -> Figure:
    n_rows = -(-len(comparison.classes) // _PANELS_ACROSS)
    figure = Figure(figsize=(10, 0.4 + 2.9 * n_rows), layout="constrained")
    for index, name in enumerate(comparison.classes):
        _draw_curves(figure.add_subplot(n_rows, _PANELS_ACROSS, index + 1), comparison, name)
    _add_legend(figure, comparison)
    return figure


def _draw_curves(axes: Axes, comparison: Comparison, name: str) -> None:
    for index, system in enumerate(comparison.systems.values()):
        if curves := system.curves[name]:
            colour, recalls = _colour(index), comparison.recalls
            axes.fill_between(
                recalls, curves.min_precision, curves.max_precision, color=colour, alpha=0.12, lw=0
            )
            axes.plot(recalls, curves.mean_precision, color=colour)
    if not axes.lines:
        axes.text(0.5, 0.5, "No fold has both\npositives and negatives", ha="center", va="center")
    axes.set(title=name, xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))


def _plot_overlap(comparison: Comparison) -> Figure:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    axes = figure.subplots()
    width = 0.8 / len(comparison.systems)
    ticks: dict[int, str] = {}
    for index, system in enumerate(comparison.systems.values()):
        rows = system.errors_by_overlap
        positions = np.array([row.classes_present for row in rows]) - 0.4 + (index + 0.5) * width
        bars = axes.bar(
            positions, [row.wrong_segments / row.segments for row in rows], width, color=_colour(index)
        )
        axes.bar_label(bars, [str(row.wrong_segments) for row in rows], padding=1, fontsize=8)
        ticks |= {row.classes_present: f"{row.classes_present}\n{row.segments:,} segments" for row in rows}
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(xlabel="Classes present", ylabel="Segments with an error")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylim(bottom=0)
    _add_legend(figure, comparison)
    return figure


def _add_legend(figure: Figure, comparison: Comparison) -> None:
    keys = [Line2D([], [], color=_colour(index), lw=4) for index in range(len(comparison.systems))]
    figure.legend(keys, list(comparison.systems), loc="outside upper left", ncols=len(keys), frameon=False)


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
