"""A student beside its teacher, both with their defaults: BLEU, speed, size, and the names that they copy."""

import argparse
import re
import time
from pathlib import Path

from common import machine
from sacrebleu import corpus_bleu

from nmtkit import Translator
from nmtkit.convert.resolve import resolve_model
from nmtkit.store.model import LoadedModel
from nmtkit.training.distill.comparison import int8_megabytes

CAPITALIZED = re.compile(r"(?<=\w )[A-Z][a-z]{2,}\b")


def names_of(source: str, reference: str) -> list[str]:
    """The capitalized words inside a source that its reference has too."""
    return [word for word in CAPITALIZED.findall(source) if word in reference]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("reference", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--langs", default="en-de")
    arguments = parser.parse_args()
    sources, references = (
        path.read_text("utf-8").removesuffix("\n").split("\n")
        for path in (arguments.source, arguments.reference)
    )
    names = list(map(names_of, sources, references))
    print(machine())
    for model in arguments.models:
        translator = Translator.load(model, langs=arguments.langs, split="none", protect=False)
        translator.translate(sources[:1])
        started = time.perf_counter()
        outputs = translator.translate(sources)
        rate = len(sources) / (time.perf_counter() - started)
        copied = sum(name in output for own, output in zip(names, outputs, strict=True) for name in own)
        size = int8_megabytes(LoadedModel.load(resolve_model(model)).weights)
        print(
            f"{model}: {corpus_bleu(outputs, [references]).score:.2f} BLEU, {rate:.0f} sentences/s, "
            f"{size:.1f} MB in int8, {copied:,} of {sum(map(len, names)):,} names"
        )


if __name__ == "__main__":
    main()
