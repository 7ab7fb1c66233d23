"""`nmtkit align`: print the word alignments of given sentence pairs."""

import itertools
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from nmtkit.cli.common import ModelPath, with_flags
from nmtkit.errors import InputError
from nmtkit.system.stdout import print_lines
from nmtkit.translation.options import FLAGS, TranslateOptions

_PAIRS_AT_ONCE = 2000


@with_flags(FLAGS, "langs", "precision", "device", "threads", "encoding")
def align(
    source: Annotated[Path, Argument(metavar="SOURCE", help="The source sentences, one on each line.")],
    target: Annotated[Path, Argument(metavar="TARGET", help="Their translations.")],
    model: ModelPath = None,
    **flags: Any,
) -> None:
    """Align the words of sentence pairs, and print links such as 0-0 1-2."""
    from nmtkit.convert.resolve import resolve_model
    from nmtkit.formats.lines import read_lines
    from nmtkit.translation.result import format_alignment
    from nmtkit.translation.seq2seq.alignment import align_pairs
    from nmtkit.translation.seq2seq.stored import StoredModel

    options = TranslateOptions(**flags)
    sources, targets = (list(read_lines(path, options.encoding)) for path in (source, target))
    if len(sources) != len(targets):
        raise InputError(f"{source} has {len(sources):,} lines, and {target} has {len(targets):,}.")
    decoder = StoredModel([resolve_model(model, options.langs)], None, owns_process=True).exact_decoder(
        options
    )
    pairs = enumerate(zip(sources, targets, strict=True), 1)
    while block := list(itertools.islice(pairs, _PAIRS_AT_ONCE)):
        print_lines(map(format_alignment, align_pairs(decoder, block)))
