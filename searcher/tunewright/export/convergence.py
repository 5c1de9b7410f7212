"""Draws how quickly strategies approach the optimum."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tunewright.core.errors import InputError

_PANEL_INCHES = (4.2, 3.1)
_LINE_STYLES = ("-", "--", "-.", ":")


def check_plot_path(path: Path) -> None:
    if path.suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes():
        raise InputError("is not a picture's name; end it in .png, .svg or .pdf", file=str(path))
    if path.is_dir() or not path.parent.is_dir():
        raise InputError("cannot be written; name a file in a folder that exists", file=str(path))


def plot_convergence(panels: Mapping[str, Mapping[str, Sequence[Sequence[float]]]], path: Path) -> None:
    """`panels` has, by title and then by strategy, one curve for each seed."""
    columns = math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    width, height = _PANEL_INCHES
    # A file's name may hold `$`.
    with rc_context({"text.parse_math": False}):
        figure = Figure((1 + columns * width, 1 + rows * height), dpi=130, layout="constrained")
        for position, (title, strategies) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(rows, columns, position, title=title)
            lowest = 1.0
            for order, (strategy, curves) in enumerate(strategies.items()):
                mean, trials = np.mean(curves, axis=0), np.arange(1, len(curves[0]) + 1)
                style = _LINE_STYLES[order % len(_LINE_STYLES)]
                axes.plot(trials, mean, style, color=f"C{order}", label=strategy)
                if len(curves) > 1:
                    error = np.std(curves, axis=0, ddof=1) / math.sqrt(len(curves))
                    axes.fill_between(trials, mean - error, mean + error, color=f"C{order}", alpha=0.15, lw=0)
                # The first few trials are far off for every strategy, and would flatten the rest.
                lowest = min(lowest, mean[len(mean) // 20])
            margin = max(1 - lowest, 0.001) / 25
            axes.set_ylim(lowest - margin, 1 + margin)
            axes.set_xlim(left=0)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
            axes.grid(alpha=0.3)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
        figure.supxlabel("Trials")
        figure.supylabel("Fraction of the optimum")
        try:
            figure.savefig(path)
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}", file=str(path)) from None
