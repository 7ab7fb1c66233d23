from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nmtkit.cli.common import Device, ModelPath, Runs, check_choice
from nmtkit.errors import InputError

_PICTURES = (".png", ".svg", ".pdf")
_LINKS = 15


def _check_suffixes(paths: list[Path], suffixes: tuple[str, ...]) -> None:
    for path in paths:
        if path.suffix.lower() not in suffixes:
            raise InputError(
                f"--out {path}: the name decides the format, so end it in {', '.join(suffixes)}."
            )


def curves(
    runs: Runs,
    out: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A .png, .svg or .pdf file (curves.png). Repeatable.")
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="loss (the default), perplexity, bleu or f1. Repeatable."),
    ] = None,
    against: Annotated[str, Option(metavar="X", help="steps or time.")] = "steps",
) -> None:
    """Lay the loss, perplexity, BLEU or F1 of runs over one another."""
    from nmtkit.reports.plots.curves import METRICS, plot_curves

    out = out or [Path("curves.png")]
    metrics = list(dict.fromkeys(map(str.lower, metric or ["loss"])))
    _check_suffixes(out, _PICTURES)
    check_choice("--against", against, ("steps", "time"))
    for name in metrics:
        check_choice("--metric", name, METRICS)
    plot_curves(runs, metrics, against == "time", out)


def attention(
    sentence: Annotated[str, Argument(metavar="SENTENCE", help="Text as the model reads it.")],
    model: ModelPath = None,
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A .png, .svg or .pdf file (attention.png), or .json. Repeatable."),
    ] = None,
    target: Annotated[
        str | None, Option(metavar="TEXT", help="The translation to attend from. By default the model's own.")
    ] = None,
    kind: Annotated[
        str | None,
        Option(metavar="NAME", help="cross (the default), encoder, or decoder (a language model's)."),
    ] = None,
    layer: Annotated[
        int | None, Option(metavar="N", help="From 1. By default the last, or all in a grid and in JSON.")
    ] = None,
    head: Annotated[
        int | None, Option(metavar="N", help="From 1. By default their mean, or all in a grid and in JSON.")
    ] = None,
    grid: Annotated[bool, Option("--grid", help="Draw a heat map for each layer and head.")] = False,
    graph: Annotated[bool, Option("--graph", help="Draw the strongest links.")] = False,
    links: Annotated[
        int | None, Option(min=1, metavar="N", help=f"Draw a graph of this many links, not {_LINKS}.")
    ] = None,
    pieces: Annotated[
        bool, Option("--pieces", help="Show subwords, and do not join them into words.")
    ] = False,
    device: Device = None,
) -> None:
    """Draw what a model attends to in one sentence."""
    out = out or [Path("attention.png")]
    _check_suffixes(out, (*_PICTURES, ".json"))
    check_choice("--kind", kind or "cross", ("cross", "encoder", "decoder"))
    if grid and (graph or links):
        raise InputError("Choose one of --grid and --graph.")

    from nmtkit.models.weights import build_module
    from nmtkit.nn.device import choose_device
    from nmtkit.reports.plots.attention import plot_attention
    from nmtkit.reports.plots.figures import write_output
    from nmtkit.reports.plots.weights import attention_of
    from nmtkit.store.locate import find_model
    from nmtkit.store.model import LoadedModel

    loaded = LoadedModel.load(find_model(model))
    module = build_module(loaded).to(choose_device(device))
    chosen = attention_of(loaded, module, sentence, target, kind, whole_words=not pieces).select(layer, head)
    pictures = [path for path in out if path.suffix.lower() in _PICTURES]
    for path in out:
        if path not in pictures:
            write_output(path, chosen.to_json())
    if pictures:
        shown = chosen if grid else chosen.select(chosen.layers[-1], None)
        plot_attention(shown, pictures, grid=grid, links=links or (_LINKS if graph else None))
