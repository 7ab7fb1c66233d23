"""Training curves of several runs, drawn on the same axes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nmtkit.errors import InputError
from nmtkit.reports.plots.figures import save_picture
from nmtkit.store.runs import distinct_runs, read_metrics
from nmtkit.system.log import logger, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Records = list[dict[str, float]]


class Metric(NamedTuple):
    title: str
    keys: tuple[str, ...]
    logarithmic: bool = False


METRICS = {
    "loss": Metric("training loss", ("loss",)),
    "perplexity": Metric(
        "perplexity: validation (dots) and training", ("perplexity", "valid_perplexity"), logarithmic=True
    ),
    "bleu": Metric("validation BLEU", ("valid_bleu",)),
    "f1": Metric("validation F1", ("valid_f1",)),
}
_DASHES = ("-", "--", ":", "-.")  # for when the ten colours run out


def plot_curves(runs: Sequence[Path], metrics: Sequence[str], by_time: bool, paths: Sequence[Path]) -> None:
    """Draw a panel for each metric, with a colour for each run."""
    runs = distinct_runs(runs)
    common = os.path.commonpath([run.resolve().parent for run in runs])
    keys = {key for metric in metrics for key in METRICS[metric].keys}
    named = {}
    for run in runs:
        # The score of the final averaged model is not part of the curve.
        if records := [line for line in read_metrics(run) if keys & line.keys() and "averaged" not in line]:
            named[printable(str(run.resolve().relative_to(common)))] = records
        else:
            logger.warning(f"{run} has recorded no {' or '.join(metrics)} yet.")
    if not named:
        raise InputError("There is nothing to plot yet.")

    def draw(figure: "Figure") -> None:
        from matplotlib.lines import Line2D

        figure.set_size_inches(5 * len(metrics) + 0.5, 3.6 + 0.22 * len(named))
        for axes, metric in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True):
            _draw_panel(axes, METRICS[metric], list(named.values()), by_time)
        handles = [Line2D([], [], **_style(number)) for number in range(len(named))]
        figure.legend(handles, list(named), loc="outside lower center", ncols=len(metrics))

    save_picture(draw, named, paths)


def _style(number: int) -> dict[str, Any]:
    return {"color": f"C{number % 10}", "linestyle": _DASHES[number // 10 % len(_DASHES)]}


def _draw_panel(axes: "Axes", metric: Metric, runs: list[Records], by_time: bool) -> None:
    from matplotlib import ticker

    for number, records in enumerate(runs):
        for key in metric.keys:
            lines = [line for line in records if key in line]
            axes.plot(
                [line["seconds"] / 60 if by_time else line["step"] for line in lines],
                [line[key] for line in lines],
                marker="o" if key.startswith("valid_") or len(lines) == 1 else "",
                markersize=4,
                alpha=1 if key == metric.keys[-1] else 0.35,
                **_style(number),
            )
    axes.set(xlabel="minutes" if by_time else "step", title=metric.title, xlim=(0, None))
    axes.grid(alpha=0.3)
    plain = ticker.StrMethodFormatter("{x:,.7g}")
    axes.xaxis.set_major_formatter(plain)
    if metric.logarithmic:
        axes.set_yscale("log")
        axes.yaxis.set(
            major_locator=ticker.LogLocator(subs=(1, 2, 5)),
            major_formatter=plain,
            minor_locator=ticker.NullLocator(),
        )
