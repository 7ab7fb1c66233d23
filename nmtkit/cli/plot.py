"""`nmtkit plot`: draw training curves and attention weights."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nmtkit.cli.common import Device, Force, Langs, ModelPath, Runs, with_flags
from nmtkit.errors import InputError, check_choice
from nmtkit.translation.options import Flag

_IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
_DEFAULT_LINKS = 15


def _check_outputs(paths: list[Path], suffixes: tuple[str, ...], force: bool) -> None:
    from nmtkit.system.outputs import require_replaceable

    for path in paths:
        if path.suffix.lower() not in suffixes:
            raise InputError(
                f"--out {path}: the name decides the format, so end it in {', '.join(suffixes)}."
            )
        if not force:
            require_replaceable(path)


def curves(
    runs: Runs,
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="The .png, .svg or .pdf file to write. Repeatable. Default: curves.png."),
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="loss, perplexity, bleu or f1. Repeatable. Default: loss."),
    ] = None,
    against: Annotated[str, Option(metavar="X", help="The x axis: steps or time.")] = "steps",
    force: Force = False,
) -> None:
    """Plot the loss, perplexity, BLEU or F1 of one or more runs during training."""
    from nmtkit.reports.plots.curves import METRICS, plot_curves

    out = out or [Path("curves.png")]
    metrics = list(dict.fromkeys(map(str.lower, metric or ["loss"])))
    _check_outputs(out, _IMAGE_SUFFIXES, force)
    check_choice("against", against, ("steps", "time"))
    for name in metrics:
        check_choice("metric", name, METRICS)
    plot_curves(runs, metrics, against == "time", out)


_CHOOSING = {
    "target": Flag(str, "TEXT", "Use this translation instead of the model's own."),
    "kind": Flag(str, "NAME", "cross, encoder or decoder attention. Default: cross, or decoder for an LM."),
    "layer": Flag(int, "N", "The layer, counted from 1. Default: the last, or all in a grid and in JSON."),
    "head": Flag(int, "N", "The head, counted from 1. Default: the mean, or all in a grid and in JSON."),
}


@with_flags(_CHOOSING)
def attention(
    sentence: Annotated[
        str, Argument(metavar="SENTENCE", help="The source sentence, or a language model's text.")
    ],
    model: ModelPath = None,
    langs: Langs = None,
    out: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="The .png, .svg, .pdf or .json file to write. Repeatable. Default: attention.png.",
        ),
    ] = None,
    grid: Annotated[bool, Option("--grid", help="Draw a heat map for each layer and head.")] = False,
    graph: Annotated[
        bool, Option("--graph", help=f"Draw a graph of the {_DEFAULT_LINKS} strongest links between words.")
    ] = False,
    links: Annotated[
        int | None, Option(min=1, metavar="N", help="Draw a graph of the N strongest links.")
    ] = None,
    pieces: Annotated[bool, Option("--pieces", help="Show subwords instead of whole words.")] = False,
    device: Device = None,
    force: Force = False,
    **flags: Any,
) -> None:
    """Plot a model's attention weights for one sentence."""
    target, kind, layer, head = (flags[name] for name in _CHOOSING)
    out = out or [Path("attention.png")]
    _check_outputs(out, (*_IMAGE_SUFFIXES, ".json"), force)
    check_choice("kind", kind or "cross", ("cross", "encoder", "decoder"))
    if grid and (graph or links):
        raise InputError("Choose one of --grid and --graph.")

    from nmtkit.convert.resolve import resolve_model
    from nmtkit.decoding.decoder import Decoder
    from nmtkit.models.backend import TorchBackend
    from nmtkit.models.weights import build_module
    from nmtkit.nn.device import choose_device
    from nmtkit.reports.plots.attention import plot_attention
    from nmtkit.reports.plots.figures import write_output
    from nmtkit.reports.plots.weights import attention_of
    from nmtkit.store.model import LoadedModel

    loaded = LoadedModel.load(resolve_model(model, langs, ["translate", "lm", "parse"]))
    module = build_module(loaded).to(choose_device(device))
    decoder = Decoder([loaded], TorchBackend([module])).in_direction(langs)
    chosen = attention_of(decoder, module, sentence, target, kind, whole_words=not pieces).select(layer, head)
    pictures = [path for path in out if path.suffix.lower() in _IMAGE_SUFFIXES]
    for path in out:
        if path not in pictures:
            write_output(path, chosen.to_json())
    if pictures:
        shown = chosen if grid else chosen.select(chosen.layers[-1], None)
        plot_attention(shown, pictures, grid=grid, links=links or (_DEFAULT_LINKS if graph else None))
