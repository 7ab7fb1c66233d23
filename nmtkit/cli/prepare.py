"""`nmtkit prepare`: turn a named corpus or the user's files into a folder to train on."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nmtkit.cli.common import Encoding, as_flag
from nmtkit.cli.completion import corpus_names
from nmtkit.errors import InputError
from nmtkit.system.stdout import print_lines


def prepare(
    corpus: Annotated[
        str | None,
        Argument(
            metavar="[CORPUS]",
            help="A named corpus, such as multi30k-de-en. `nmtkit info` lists them.",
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
            "or a treebank. Repeatable.",
        ),
    ] = None,
    valid: Annotated[
        str | None, Option(metavar="PATH", help="Validation text, in any format of --train.")
    ] = None,
    test: Annotated[str | None, Option(metavar="PATH", help="Test text, in any format of --train.")] = None,
    column: Annotated[
        str | None, Option(metavar="NAME", help="With --task lm: the column of a CSV that holds the text.")
    ] = None,
    columns: Annotated[
        str | None,
        Option(metavar="A,B", help="A table's two columns, by name or number, in the order of --langs."),
    ] = None,
    header: Annotated[
        bool | None,
        Option("--header/--no-header", help="Whether a table's first row is a header, if that is unclear."),
    ] = None,
    rows: Annotated[
        int | None, Option(metavar="N", help="Take only the first N rows of each training corpus.")
    ] = None,
    hold_out: Annotated[
        int | None,
        Option(metavar="N", help="Instead of --valid: validate on the last N rows of each training corpus."),
    ] = None,
    hold_out_sample: Annotated[
        int | None,
        Option(metavar="N", help="Instead of --valid: validate on a seeded sample of N training pairs."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder to write. Default for a named corpus: data/CORPUS."),
    ] = None,
    subwords: Annotated[
        str | None, Option(metavar="KIND", help="bpe, unigram, subword-nmt, wordpiece or word. Default: bpe.")
    ] = None,
    vocab_size: Annotated[
        int | None, Option(metavar="N", help="The maximum size of the vocabulary. Default: 8000.")
    ] = None,
    separate_vocabularies: Annotated[
        bool | None, Option("--separate-vocabularies", help="Learn a vocabulary for each language.")
    ] = None,
    lowercase: Annotated[bool | None, Option("--lowercase", help="Lowercase all text.")] = None,
    min_count: Annotated[
        int | None,
        Option(
            metavar="N",
            help="With --subwords word: words seen fewer than N times are unknown. Default: 1.",
        ),
    ] = None,
    reserved: Annotated[
        str | None, Option(metavar="A,B", help="Tokens that are never split, such as '<bt>,<medical>'.")
    ] = None,
    vocab_from: Annotated[
        str | None, Option(metavar="DIR", help="Use the vocabulary of a prepared folder, a model or a run.")
    ] = None,
    max_length: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Drop pairs with over N subwords on a side. Default: 250 (lm: 1000, parse: 500).",
        ),
    ] = None,
    max_ratio: Annotated[
        float | None,
        Option(metavar="X", help="Drop pairs whose length ratio is over X times the usual one. Default: 4."),
    ] = None,
    keep_duplicates: Annotated[bool | None, Option("--keep-duplicates", help="Keep repeated pairs.")] = None,
    keep_held_out: Annotated[
        bool | None,
        Option("--keep-held-out", help="Keep training pairs that contain a validation or test sentence."),
    ] = None,
    drop_held_out: Annotated[
        bool | None, Option("--drop-held-out", help="Drop those pairs even from the WMT14 corpora.")
    ] = None,
    encoding: Encoding = None,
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
) -> None:
    """Clean text, learn subwords, and write shards for training."""
    from nmtkit.convert.resolve import published_model
    from nmtkit.data.corpora import named
    from nmtkit.data.corpora.catalog import CORPORA, find_corpus
    from nmtkit.data.options import PrepareOptions
    from nmtkit.data.prepare.folder import prepare_corpus, prepare_texts
    from nmtkit.languages import parse_pair
    from nmtkit.tasks import find_task

    named_corpus = find_corpus(corpus) if corpus else None
    chosen_task = find_task(task, "--task")
    if chosen_task.sides and (named_corpus or langs):
        raise InputError(
            f"--task {task} takes neither a named corpus nor --langs. Name your files with --train."
        )
    options = PrepareOptions(
        **named_corpus.options if named_corpus else chosen_task.defaults.get("data", {})
    ).override(
        as_flag,
        task=task,
        column=column,
        columns=columns,
        header=header,
        rows=rows,
        hold_out=hold_out,
        hold_out_sample=hold_out_sample,
        subwords=subwords,
        vocab_size=vocab_size,
        separate_vocabularies=separate_vocabularies,
        lowercase=lowercase,
        min_count=min_count,
        reserved=reserved,
        vocab_from=vocab_from and str(published_model(vocab_from) or vocab_from),
        max_length=max_length,
        max_ratio=max_ratio,
        keep_duplicates=keep_duplicates,
        drop_held_out=drop_held_out,
        keep_held_out=keep_held_out,
        encoding=encoding,
    )
    if named_corpus:
        if langs or train or valid or test or encoding or columns:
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
    validation = valid or hold_out or hold_out_sample
    if not (sides and train and validation and out):
        needed = {
            "--langs": sides,
            "--train": train,
            "--valid (or --hold-out)": validation,
            "--out": out,
        }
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
