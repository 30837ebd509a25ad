"""The report's pictures, as data URLs. Users' text is never drawn: it stays text in the page."""

import base64
import io

import numpy as np
from matplotlib import colormaps, dates, ticker
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from otolith.frontends.kernels import magnitudes
from otolith.frontends.mel import hann
from otolith.ingest.presence import DAY, Presence, PresenceRule

NO_EFFORT, CONFIRMED, PRESENT, BELOW_RULE, EFFORT = "#d9d9d9", "#0b6e4f", "#2b7bba", "#f0b060", "#666666"
BLUES = ListedColormap(colormaps["Blues"](np.linspace(0.25, 1, 64)))  # one minute must differ from none
SPECTROGRAM_COLUMNS = 400
DYNAMIC_RANGE_DB = 60
MAP_COLUMNS = 500  # two pixels each


def presence_figure(presence: Presence, index: int, rule: PresenceRule) -> str:
    """Positive minutes by day, by hour of the day, and the effort behind them, on one axis of dates."""
    days, hours = presence.days, presence.hours
    edges = days.edges / DAY + rule.utc_offset_h / 24  # Matplotlib's dates are days since 1970
    figure = Figure(figsize=(10, 5.2))
    grid = figure.add_gridspec(
        3, 2, height_ratios=[2, 3, 1], width_ratios=[60, 1], left=0.09, right=0.93, top=0.93, bottom=0.09,
        hspace=0.15, wspace=0.03,
    )  # fmt: skip
    daily = figure.add_subplot(grid[0, 0])
    hourly, effort = (figure.add_subplot(grid[row, 0], sharex=daily) for row in (1, 2))

    minutes, present = days.positive_minutes[:, index], days.present[:, index]
    is_confirmed = days.confirmed[:, index] > 0
    top = max(1.5 * rule.min_minutes, 1.05 * np.nan_to_num(minutes).max())
    layers = {
        "Too little effort to tell": (NO_EFFORT, np.where(np.isnan(present), top, 0)),
        "Below the rule": (BELOW_RULE, np.where(present == 1, 0, minutes)),
        "Present, not confirmed": (PRESENT, np.where((present == 1) & ~is_confirmed, minutes, 0)),
        "Confirmed": (CONFIRMED, np.where(is_confirmed, np.fmax(minutes, top / 30), 0)),
    }
    for colour, heights in layers.values():
        _bars(daily, edges, heights, colour)
    keys = [Patch(color=colour, label=label) for label, (colour, _) in reversed(layers.items())]
    daily.legend(handles=keys, ncols=4, loc="lower left", bbox_to_anchor=(0, 0.98), frameon=False)
    daily.set(ylabel="Positive\nminutes", ylim=(0, top), xlim=(edges[0], edges[-1]))
    daily.yaxis.set_major_locator(ticker.MaxNLocator(4, integer=True))

    width = -(-len(minutes) // MAP_COLUMNS)  # days that share a column, as none may fall between pixels
    positive, watched = (
        np.add.reduceat(np.nan_to_num(counts[:, index]).reshape(-1, 24), range(0, len(minutes), width))
        for counts in (hours.positive_minutes, hours.effort_minutes)
    )
    share = 100 * positive / np.where(watched, watched, np.nan)
    image = hourly.imshow(
        share.T, BLUES.with_extremes(bad=NO_EFFORT, under="white"),
        vmin=1e-6, vmax=max(10, np.nan_to_num(share).max()), origin="lower", aspect="auto",
        extent=(edges[0], edges[0] + width * len(share), 0, 24), interpolation="nearest",
    )  # fmt: skip
    hourly.set(ylabel=f"Hour ({rule.zone})", yticks=range(0, 25, 6))
    figure.colorbar(image, figure.add_subplot(grid[1, 1]), label="% of minutes positive")

    effort_h = days.effort_s[:, index] / 3600
    _bars(effort, edges, effort_h, EFFORT)
    effort.set(ylabel="Effort (h)", ylim=(0, 1.1 * effort_h.max() or 1))
    locator = dates.DayLocator() if len(edges) <= 8 else dates.AutoDateLocator(minticks=4, maxticks=10)
    effort.xaxis.set(major_locator=locator, major_formatter=dates.DateFormatter("%Y-%m-%d"))
    for axes in (daily, hourly):
        axes.tick_params(labelbottom=False)
    return _data_url(figure, "png")


def _bars(axes: Axes, edges: np.ndarray, heights: np.ndarray, colour: str) -> None:
    """The lines keep a day in sight when it is narrower than a pixel."""
    axes.stairs(np.nan_to_num(heights), edges, fill=True, color=colour, linewidth=0)
    axes.vlines(edges[:-1][heights > 0] + 0.5, 0, heights[heights > 0], colour, linewidth=0.7, zorder=1)


def spectrogram_figure(samples: np.ndarray, sample_rate: int, start_s: float, fmax_hz: float) -> str:
    """Up to the highest frequency that the model hears."""
    top_hz = min(fmax_hz, sample_rate / 2)
    wanted = max(sample_rate / top_hz * 128, 64)
    size = int(min(2 ** round(np.log2(wanted)), max(8, len(samples) // 8)))
    samples = np.pad(samples - samples.mean(), (0, max(0, size - len(samples))))
    step = int(np.clip(len(samples) // SPECTROGRAM_COLUMNS, 1, size // 2))
    hz, power = np.fft.rfftfreq(size, 1 / sample_rate), magnitudes(samples, hann(size), step).T ** 2
    # The loudest frame of each column keeps a click that averaging would hide.
    columns = np.arange(0, power.shape[1], max(1, power.shape[1] // SPECTROGRAM_COLUMNS))
    level_db = 10 * np.log10(np.maximum.reduceat(power[hz <= top_hz], columns, axis=1) + 1e-30)
    high_db = np.percentile(level_db, 99.9)
    figure = Figure(figsize=(2.9, 2))
    axes = figure.add_axes((0.17, 0.2, 0.78, 0.76))
    axes.imshow(
        level_db, "magma", vmin=max(high_db - DYNAMIC_RANGE_DB, np.percentile(level_db, 15)), vmax=high_db,
        extent=(start_s, start_s + len(samples) / sample_rate, 0, top_hz / 1000),
        origin="lower", aspect="auto",
    )  # fmt: skip
    axes.locator_params(nbins=4)
    axes.ticklabel_format(useOffset=False)
    axes.tick_params(labelsize=8)
    axes.set_xlabel("Seconds into the file", fontsize=8, labelpad=1)
    axes.set_ylabel("kHz", fontsize=8, labelpad=1)
    return _data_url(figure, "jpeg")


def _data_url(figure: Figure, kind: str) -> str:
    figure.savefig(content := io.BytesIO(), format=kind, dpi=130)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
