"""`auto` on corpora of different sizes and kinds: the validation scores that its rules are fitted to.

DATA is a folder with the corpora, as `CORPORA` names them. Overrides apply to every run, so that a change
to a rule can be tried: `auto_table.py DATA train.consistency=1`.
"""

import argparse
import shutil
from pathlib import Path

from common import NMTKIT, WORK, machine, measure

from nmtkit.recipe.loading import load_recipe
from nmtkit.store.runs import RECIPE_FILE, read_metrics

CORPORA = {
    "captions, a small sample": ("multi30k/train", "de", "en", "data.rows=2000", "data.hold_out_sample=300"),
    "captions": ("multi30k/train", "de", "en"),
    "Guarani news": ("es-gn/train", "es", "gn"),
    "Sorbian, mixed": ("de-hsb/train", "de", "hsb"),
    "Tatoeba's short sentences": ("en-de/tatoeba.tsv.gz", "en", "de"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    run = WORK / "auto-table"
    WORK.mkdir(parents=True, exist_ok=True)
    print(machine())
    print("| text | vocabulary | layers, width | epochs | validation BLEU | chrF | seconds |", flush=True)
    for name, (path, source, target, *keys) in CORPORA.items():
        shutil.rmtree(run, ignore_errors=True)
        keys += [
            f"data.train={arguments.data.resolve() / path}",
            f"data.source={source}",
            f"data.target={target}",
        ]
        keys += [f"train.minutes={arguments.minutes}", *arguments.overrides]
        threads = [f"--threads={arguments.threads}"] if arguments.threads else []
        seconds = measure([*NMTKIT, "train", "auto", *keys, *threads, "--out", run]).seconds
        recipe = load_recipe(run / RECIPE_FILE, resolved=True)
        model = recipe.model.dump()
        last = {key: value for line in read_metrics(run) for key, value in line.items()}
        size = "{encoder_layers} + {decoder_layers}, {d_model}".format(**model)
        print(
            f"| {name} | {recipe.data.vocab_size:,} | {size} | {last['epoch']:.0f} "
            f"| {last['valid_bleu']:.1f} | {last['valid_chrf']:.1f} | {seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
