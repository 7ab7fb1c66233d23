"""Attention as a heat map, a grid of heat maps, or a graph of its strongest links."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nmtkit.reports.plots.figures import save_picture
from nmtkit.reports.plots.weights import Attention
from nmtkit.system.log import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

_LONGEST_LABEL = 30
_INCHES_PER_CHARACTER = 0.08


def plot_attention(attention: Attention, paths: Sequence[Path], *, grid: bool, links: int | None) -> None:
    """Draw a heat map for each head with `grid`, or else their mean: as a graph if `links` is given."""
    shown = dataclasses.replace(attention, queries=_shorten(attention.queries), keys=_shorten(attention.keys))
    if grid:
        draw = functools.partial(_draw_grid, shown)
    elif links:
        draw = functools.partial(_draw_graph, links, shown)
    else:
        draw = functools.partial(_draw_map, shown)
    save_picture(draw, [*shown.queries, *shown.keys], paths)


def strongest_links(weights: NDArray[np.float32], count: int) -> list[tuple[int, int]]:
    """The queries and keys of the largest weights, the largest first. Masked pairs are left out."""
    order = np.argsort(-weights, axis=None, kind="stable")[: min(count, np.count_nonzero(weights))]
    return [divmod(int(index), weights.shape[1]) for index in order]


def _shorten(labels: list[str]) -> list[str]:
    shown = map(printable, labels)
    return [label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…" for label in shown]


def _title(attention: Attention) -> str:
    heads = attention.heads
    which = f"head {heads[0]}" if len(heads) == 1 else f"mean of {len(heads)} heads"
    return f"{attention.kind} attention, layer {attention.layers[0]}, {which}"


def _headings(attention: Attention) -> tuple[str, str]:
    return "reading" if attention.kind == "encoder" else "predicting", "attends to"


def _margin(labels: list[str]) -> float:
    return _INCHES_PER_CHARACTER * max(map(len, labels))


def _heat_map(
    axes: "Axes", attention: Attention, weights: NDArray[np.float32], top: float, font_size: int
) -> "AxesImage":
    image = axes.imshow(weights, cmap="Blues", vmin=0, vmax=top, interpolation="nearest")
    slanted = {"rotation": 60, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(attention.keys)), attention.keys, fontsize=font_size, **slanted)  # type: ignore[arg-type]
    axes.set_yticks(range(len(attention.queries)), attention.queries, fontsize=font_size)
    axes.tick_params(length=0, pad=5)
    axes.spines[:].set(visible=True, color="0.8")
    return image


def _draw_map(attention: Attention, figure: "Figure") -> None:
    weights = attention.weights.mean((0, 1))
    rows, columns = weights.shape
    figure.set_size_inches(
        0.3 * max(columns, 10) + _margin(attention.queries) + 1.5, 0.3 * rows + _margin(attention.keys) + 1
    )
    figure.set_layout_engine("compressed")
    axes = figure.subplots()
    figure.colorbar(_heat_map(axes, attention, weights, weights.max(), 10), aspect=30).outline.set_visible(
        False
    )
    query_heading, key_heading = _headings(attention)
    axes.set(title=_title(attention), ylabel=query_heading, xlabel=key_heading)


def _draw_grid(attention: Attention, figure: "Figure") -> None:
    layers, heads, rows, columns = attention.weights.shape
    figure.set_size_inches(
        heads * (0.16 * max(columns, 8) + 0.2) + _margin(attention.queries) + 1,
        layers * (0.16 * rows + 0.35) + _margin(attention.keys) + 0.7,
    )
    figure.set_layout_engine("compressed")
    panels = figure.subplots(layers, heads, squeeze=False)
    for (layer, head), axes in np.ndenumerate(panels):
        image = _heat_map(axes, attention, attention.weights[layer, head], attention.weights.max(), 8)
        axes.set_title(f"layer {attention.layers[layer]}, head {attention.heads[head]}", fontsize=9)
        if head:
            axes.set_yticks([])
        if layer < layers - 1:
            axes.set_xticks([])
    figure.colorbar(image, ax=panels, aspect=25 * layers).outline.set_visible(False)
    query_heading, key_heading = _headings(attention)
    figure.suptitle(f"{attention.kind} attention", fontsize=11)
    figure.supylabel(query_heading, fontsize=10)
    figure.supxlabel(key_heading, fontsize=10)


def _draw_graph(count: int, attention: Attention, figure: "Figure") -> None:
    from matplotlib import cm, colors

    weights = attention.weights.mean((0, 1))
    links = strongest_links(weights, count)
    shades = cm.ScalarMappable(colors.Normalize(0, weights.max()), "Blues")
    sides = attention.queries, attention.keys
    height = max(weights.shape)
    figure.set_size_inches(4 + sum(map(_margin, sides)), 0.28 * height + 1.2)
    axes = figure.subplots()
    tops = [(height - len(labels)) / 2 for labels in sides]
    for query, key in reversed(links):
        weight = weights[query, key]
        ends = [tops[0] + query, tops[1] + key]
        axes.plot(
            [0, 1],
            ends,
            color=shades.to_rgba(weight),
            lw=1 + 4 * weight / weights.max(),
            solid_capstyle="round",
        )
    for side, (labels, heading) in enumerate(zip(sides, _headings(attention), strict=True)):
        x, align = (1.04, "left") if side else (-0.04, "right")
        axes.text(x, -1.2, heading, ha=align, va="center", style="italic")
        linked = {link[side] for link in links}
        for index, label in enumerate(labels):
            axes.text(
                x, tops[side] + index, label, ha=align, va="center", color="k" if index in linked else "0.55"
            )
    axes.set(xlim=(-0.02, 1.02), ylim=(height - 0.5, -1.8))
    axes.set_title(f"{_title(attention)}\nthe {len(links)} strongest links")
    axes.set_axis_off()
    figure.colorbar(shades, ax=axes, aspect=30, shrink=0.8).outline.set_visible(False)
