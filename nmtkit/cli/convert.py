"""`nmtkit import` and `nmtkit export`: convert models from and to other toolkits' formats."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nmtkit.cli.common import check_choice
from nmtkit.system.log import logger


def marian(
    name: Annotated[
        str,
        Argument(
            metavar="NAME_OR_FOLDER",
            help="A model's name on the Hugging Face hub, or a folder with its files.",
        ),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    langs: Annotated[
        str | None,
        Option(
            metavar="A-B", help="The source and target language, such as en-de. Default: the checkpoint's."
        ),
    ] = None,
) -> None:
    """Convert a Hugging Face Marian checkpoint, such as an OPUS-MT model, into a model folder."""
    from nmtkit.data.options import parse_languages
    from nmtkit.store import formats

    formats.MODEL.check_replaceable(out)
    languages = parse_languages(langs) if langs else None

    from nmtkit.convert.marian import import_marian
    from nmtkit.store.weights import count_parameters
    from nmtkit.vocab.marian import Marian

    model = import_marian(name, languages)
    model.save(out)
    source, target, _ = model.direction
    logger.info(
        f"Imported {count_parameters(model.weights):,} parameters, from {source} to {target}, into {out}"
    )
    if isinstance(subwords := model.source_subwords, Marian) and subwords.tags:
        logger.info(f"A tag at the start of each line names its target language: {subwords.describe_tags()}")


def ctranslate2(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model folder, checkpoint or run.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    quantize: Annotated[str | None, Option(metavar="int8", help="Store the weights in 8 bits.")] = None,
) -> None:
    """Export a model and its tokenizer for CTranslate2, and check that the scores agree."""
    from nmtkit.convert.ctranslate2 import export_ctranslate2
    from nmtkit.inference.ensemble import Ensemble
    from nmtkit.inference.runtime import Runtime
    from nmtkit.store.locate import find_model

    check_choice("--quantize", quantize or "int8", ["int8"])
    folder = find_model(model)
    ensemble = Ensemble.load([folder], Runtime(device="cpu"))
    export_ctranslate2(ensemble.first, ensemble.decode, out, quantize)
    logger.info(f"Exported {folder} to {out}")
