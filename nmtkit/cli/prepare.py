"""`nmtkit prepare`: turn a named corpus or the user's files into a folder to train on."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nmtkit.cli.common import as_flag, with_flags
from nmtkit.cli.completion import corpus_names
from nmtkit.errors import InputError
from nmtkit.system.stdout import print_lines
from nmtkit.translation.options import FLAGS, Flag

PREPARE_FLAGS = {
    "column": Flag(str, "NAME", "With --task lm: the column of a CSV that holds the text."),
    "columns": Flag(str, "A,B", "A table's two columns, by name or number, in the order of --langs."),
    "header": Flag(bool | None, None, "Whether a table's first row is a header, if that is unclear."),
    "rows": Flag(int, "N", "Take only the first N rows of each training corpus."),
    "hold_out": Flag(int, "N", "Instead of --valid: validate on the last N rows of each training corpus."),
    "hold_out_sample": Flag(int, "N", "Instead of --valid: validate on a seeded sample of N training pairs."),
    "subwords": Flag(str, "KIND", "bpe, unigram, subword-nmt, wordpiece or word. Default: bpe."),
    "vocab_size": Flag(int, "N", "The maximum size of the vocabulary. Default: 8000."),
    "separate_vocabularies": Flag(bool, None, "Learn a vocabulary for each language."),
    "lowercase": Flag(bool, None, "Lowercase all text."),
    "min_count": Flag(int, "N", "With --subwords word: words seen under N times are unknown. Default: 1."),
    "reserved": Flag(str, "A,B", "Tokens that are never split, such as '<bt>,<medical>'."),
    "vocab_from": Flag(str, "DIR", "Use the vocabulary of a prepared folder, a model or a run."),
    "max_length": Flag(
        int, "N", "Drop pairs with over N subwords on a side. Default: 250 (lm: 1000, parse: 500)."
    ),
    "max_ratio": Flag(float, "X", "Drop pairs whose length ratio is over X times the usual one. Default: 4."),
    "keep_duplicates": Flag(bool, None, "Keep repeated pairs."),
    "keep_held_out": Flag(bool, None, "Keep training pairs that contain a validation or test sentence."),
    "drop_held_out": Flag(bool, None, "Drop those pairs even from the WMT14 corpora."),
    "encoding": FLAGS["encoding"],
}
"""Each sets the field of `PrepareOptions` that has its name."""


@with_flags(PREPARE_FLAGS)
def prepare(
    corpus: Annotated[
        str | None,
        Argument(
            metavar="[CORPUS]",
            help="A named corpus, such as multi30k-de-en, or a fairseq data-bin folder. "
            "`nmtkit info` lists the names.",
            autocompletion=corpus_names,
        ),
    ] = None,
    task: Annotated[
        str,
        Option(metavar="NAME", help="translate, lm (language modelling) or parse (constituency parsing)."),
    ] = "translate",
    langs: Annotated[
        str | None, Option(metavar="A-B", help="The two languages of your files, such as de-en.")
    ] = None,
    train: Annotated[
        list[str] | None,
        Option(
            metavar="PATH",
            help="Training text: the prefix of two files (corpus for corpus.de and corpus.en), "
            "two files as A,B, one file with both sides (a table, JSON, TMX, XLIFF, PO or zip), "
            "a fairseq data-bin folder, or a treebank. Repeatable.",
        ),
    ] = None,
    valid: Annotated[
        str | None, Option(metavar="PATH", help="Validation text, in any format of --train.")
    ] = None,
    test: Annotated[str | None, Option(metavar="PATH", help="Test text, in any format of --train.")] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder to write. Default for a named corpus: data/CORPUS."),
    ] = None,
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="The number of cores that encode the text. Default: all.")
    ] = None,
    mirror: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            envvar="NMTKIT_MIRROR",
            help="Read a named corpus's files from this folder instead of downloading.",
        ),
    ] = None,
    no_checksum: Annotated[
        bool, Option("--no-checksum", help="Do not verify the checksums of a named corpus's files.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only show what would be downloaded, and the disk space needed.")
    ] = False,
    **flags: Any,
) -> None:
    """Clean text, learn subwords, and write shards for training."""
    from nmtkit.convert.resolve import published_model
    from nmtkit.data import data_bin
    from nmtkit.data.corpora import named
    from nmtkit.data.corpora.catalog import CORPORA, find_corpus
    from nmtkit.data.options import PrepareOptions
    from nmtkit.data.prepare.folder import prepare_corpus, prepare_texts
    from nmtkit.languages import parse_pair
    from nmtkit.tasks import find_task

    if corpus and corpus not in CORPORA and data_bin.find_split(Path(corpus)):
        train = [corpus, *(train or ())]
        corpus = None
    if train and Path(train[0]).is_dir() and data_bin.find_split(folder := Path(train[0])):
        pairs = data_bin.languages_in(folder)
        langs = langs or ("-".join(pairs[0]) if len(pairs) == 1 else None)
        own = {split: str(folder / split) for split in data_bin.SPLITS if data_bin.find_split(folder / split)}
        valid = valid or (None if flags["hold_out"] or flags["hold_out_sample"] else own.get("valid"))
        test = test or own.get("test")
    named_corpus = find_corpus(corpus) if corpus else None
    chosen_task = find_task(task, "--task")
    if chosen_task.sides and (named_corpus or langs):
        raise InputError(
            f"--task {task} takes neither a named corpus nor --langs. Name your files with --train."
        )
    if vocab_from := flags["vocab_from"]:
        flags["vocab_from"] = str(published_model(vocab_from) or vocab_from)
    defaults = named_corpus.options if named_corpus else chosen_task.defaults.get("data", {})
    options = PrepareOptions(**defaults).override(as_flag, task=task, **flags)
    if named_corpus:
        if langs or train or valid or test or flags["encoding"] or flags["columns"]:
            raise InputError(
                "A named corpus takes none of --langs, --train, --valid, --test, --columns and --encoding."
            )
        if dry_run:
            print_lines(named.describe_fetch(named_corpus.published, mirror))
        else:
            out = out or named.default_folder(named_corpus, options)
            prepare_corpus(
                named_corpus, options, out, mirror, verify=not no_checksum, replace=True, threads=threads
            )
        return

    sides = parse_pair(langs) if langs else chosen_task.sides
    validation = valid or flags["hold_out"] or flags["hold_out_sample"]
    if not (sides and train and validation and out):
        needed = {"--langs": sides, "--train": train, "--valid (or --hold-out)": validation, "--out": out}
        missing = ", ".join(flag for flag, value in needed.items() if not value)
        start = (
            "Add" if chosen_task.sides else f"Name a corpus ({', '.join(CORPORA)}), or for your own files add"
        )
        raise InputError(f"{start} {missing}.")
    texts = chosen_task.find_texts(sides, train, valid, test, options)
    if dry_run:
        print_lines(["Nothing to fetch: the files are all here."])
    else:
        prepare_texts(texts, options, out, threads=threads)
