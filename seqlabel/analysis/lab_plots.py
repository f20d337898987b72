"""Charts with a line for each cell. As in `plots`, only numbers enter them, and the legend is HTML."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator, PercentFormatter, ScalarFormatter

from seqlabel.analysis.formatting import METRIC_NAMES
from seqlabel.analysis.plots import GREY, chart
from seqlabel.analysis.plots import numbered_colour as colour

Cells = Mapping[str, Mapping[str, Any]]


@chart
def intervals(axes: Axes, cells: Cells, label: str, in_percent: bool) -> None:
    """Each cell's mean and interval, beside a dot for each of its seeds."""
    for number, cell in enumerate(cells.values()):
        scores = np.array(cell["scores"], float)
        axes.plot(np.full(len(scores), number + 0.2), scores, ".", color=colour(number), alpha=0.5)
        axes.plot([number] * 2, np.array(cell["interval"] or [None] * 2, float), color=colour(number))
        axes.plot(number, np.array(cell["mean"], float), "o", color=colour(number), markersize=7)
    axes.set(ylabel=label, xticks=[], xlim=(-0.6, len(cells) - 0.3))
    if in_percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))


@chart
def by_epoch(axes: Axes, cells: Cells, key: str, timed: bool = False) -> None:
    """A figure of the history against the epoch or, if `timed`, against seconds."""
    for number, cell in enumerate(cells.values()):
        values = cell["by_epoch"][key]
        if values:
            steps = np.arange(1, len(values) + 1) * (cell["epoch_seconds"] if timed else 1)
            axes.plot(steps, values, color=colour(number), marker="o" if len(values) <= 30 else "")
        elif timed and cell[key] is not None:  # the linear model has no epochs
            axes.plot(cell["seconds"], cell[key], "D", color=colour(number), markersize=6)
    axes.set(xlabel="Seconds" if timed else "Epoch", ylabel=METRIC_NAMES[key.rpartition("_")[2]])
    if not timed:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    if key.endswith("accuracy"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))


@chart
def by_length(axes: Axes, cells: Cells, parts: Sequence[str], score: str) -> None:
    """A score against length. Two parts make one line, with a mark where the second begins."""
    for number, cell in enumerate(cells.values()):
        if not cell["by_length"]:
            continue
        binned = [cell["by_length"][part] for part in parts]
        lengths, values = (np.concatenate([one[key] for one in binned]) for key in ("lengths", score))
        axes.plot(lengths, values, "o-", color=colour(number))
        if len(parts) > 1:
            border = (binned[0]["lengths"][-1] + binned[1]["lengths"][0]) / 2
            axes.axvline(border, color=GREY, linestyle="--", linewidth=1)
    axes.set(xlabel="Length", ylabel=METRIC_NAMES[score])
    if score == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))


@chart
def by_shape(
    axes: Axes, rows: Sequence[Mapping[str, Any]], cells: Sequence[str], across: str, key: str, label: str
) -> None:
    """A figure of the benchmark against one of "length", "width" and "batch_size"."""
    for number, name in enumerate(cells):
        points = sorted((row[across], row[key]) for row in rows if row["cell"] == name)
        axes.plot(*np.array(points, float).T, "o-", color=colour(number))
    axes.set(xscale="log", xlabel=across.replace("_", " ").capitalize(), ylabel=label)
    axes.set_xticks(sorted({row[across] for row in rows}))
    axes.set_ylim(bottom=0, top=1.05 * axes.get_ylim()[1])
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
