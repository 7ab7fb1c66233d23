"""`nmtkit import` and `nmtkit export`: convert models from and to other toolkits' formats."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nmtkit.errors import InputError, check_choice
from nmtkit.system.log import logger

if TYPE_CHECKING:
    from nmtkit.store.model import LoadedModel

Name = Annotated[
    str,
    Argument(
        metavar="NAME_OR_FOLDER", help="A model's name on the Hugging Face hub, or a folder with its files."
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="The model folder to write.")]
OwnLangs = Annotated[
    str | None,
    Option(
        metavar="A-B",
        help="The model's source and target language, such as en-de. Default: the checkpoint's.",
    ),
]


def huggingface(name: Name, out: Out, langs: OwnLangs = None) -> None:
    """Convert a T5, Marian, M2M100, NLLB, BART or mBART checkpoint into a model folder."""
    from nmtkit.convert.families import FAMILIES

    _import(name, out, langs, FAMILIES)


def marian(name: Name, out: Out, langs: OwnLangs = None) -> None:
    """Convert a Marian checkpoint, such as an OPUS-MT model, and refuse any other."""
    _import(name, out, langs, ["marian"])


def fairseq(
    checkpoint: Annotated[Path, Argument(metavar="CHECKPOINT", help="A .pt file of a `transformer` model.")],
    out: Out,
    data: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="The folder with dict.LANG.txt. Default: the checkpoint's folder."),
    ] = None,
    bpe_codes: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="The codes of subword-nmt or fastBPE. Give it twice if the target has its own.",
        ),
    ] = None,
    sentencepiece: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="The SentencePiece model. Give it twice if the target has its own."),
    ] = None,
    langs: OwnLangs = None,
    moses: Annotated[
        bool | None,
        Option("--moses/--no-moses", help="Whether the text was tokenized. Default: the dictionaries tell."),
    ] = None,
) -> None:
    """Convert a fairseq Transformer into a model folder that translates raw text."""
    from nmtkit.convert.fairseq import Splitter, import_fairseq
    from nmtkit.languages import parse_pair
    from nmtkit.store import formats

    splitters = [Splitter(path) for path in bpe_codes or ()]
    splitters += [Splitter(path, is_sentencepiece=True) for path in sentencepiece or ()]
    if (bpe_codes and sentencepiece) or len(splitters) > 2:
        raise InputError("Give --bpe-codes or --sentencepiece: once, or once for each language.")
    splitters = splitters or [Splitter(None)]
    formats.MODEL.check_replaceable(out)
    languages = parse_pair(langs) if langs else None
    sides = splitters[0], splitters[-1]
    _save(import_fairseq(checkpoint, data or checkpoint.parent, sides, languages, moses=moses), out)


def _import(name: str, out: Path, langs: str | None, model_types: Collection[str]) -> None:
    from nmtkit.convert.huggingface import import_checkpoint
    from nmtkit.convert.precision import with_fastest_precision
    from nmtkit.languages import parse_pair
    from nmtkit.store import formats

    formats.MODEL.check_replaceable(out)
    model = import_checkpoint(name, parse_pair(langs) if langs else None, model_types)
    _save(with_fastest_precision(model), out)


def _save(model: "LoadedModel", out: Path) -> None:
    from nmtkit.store.weights import count_parameters
    from nmtkit.vocab.marian import MarianSubwords

    model.save(out)
    logger.info(f"Imported {count_parameters(model.weights):,} parameters into {out}")
    logger.info(f"It translates {'; '.join(model.directions.describe())}")
    if isinstance(subwords := model.source_subwords, MarianSubwords) and subwords.tags:
        logger.info(
            f"Without --langs, each line starts with its target language's tag: {subwords.describe_tags()}"
        )


def ctranslate2(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A model folder, checkpoint, run, or name on the hub.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    quantize: Annotated[str | None, Option(metavar="int8", help="Store the weights in 8 bits.")] = None,
) -> None:
    """Export a model and its tokenizer for CTranslate2, and check that the scores agree."""
    from nmtkit.convert.ctranslate2 import export_ctranslate2
    from nmtkit.convert.resolve import resolve_model
    from nmtkit.decoding.decoder import Decoder
    from nmtkit.decoding.runtime import Runtime

    check_choice("quantize", quantize or "int8", ["int8"])
    folder = resolve_model(model)
    decoder = Decoder.load([folder], Runtime(device="cpu"))
    export_ctranslate2(decoder.first, decoder.decode, out, quantize)
    logger.info(f"Exported {folder} to {out}")
