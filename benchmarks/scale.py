"""`prepare` on as many pairs as WMT14 en-de has, and the start of training on as many as en-fr has.

The pairs are made by varying the English-German corpora that are named on the command line.
"""

import argparse
import itertools
import random
import shutil
from pathlib import Path

from common import NMTKIT, WORK, machine, measure

from nmtkit.data.pairs import Pair, find_text
from nmtkit.store import formats

VOCABULARY = {"bpe": 37_000, "unigram": 37_000, "subword-nmt": 37_000, "wordpiece": 32_000}
COMPOUND_FRACTION = 0.2  # new words, so that their number grows with the text as it does in a real corpus


def write_varied(name: str, seeds: list[Pair], count: int) -> None:
    """Each round through the seeds appends another word, which keeps the pairs distinct."""
    rng = random.Random(0)
    for side, language in enumerate(("en", "de")):
        words = sorted({word for pair in seeds for word in pair[side].split() if word.isalpha()})
        rng.shuffle(words)
        with (WORK / f"{name}.{language}").open("w", encoding="utf-8") as file:
            for number, pair in zip(range(count), itertools.cycle(seeds)):
                new = (
                    f"{rng.choice(words)}{rng.choice(words).lower()} "
                    if rng.random() < COMPOUND_FRACTION
                    else ""
                )
                file.write(f"{new}{pair[side]} {words[number // len(seeds)]}\n")


def time_prepare(name: str, kind: str) -> Path:
    out = WORK / f"{name}-{kind}"
    options = ["--subwords", kind, "--vocab-size", str(VOCABULARY[kind]), "--out", out]
    run = measure([*NMTKIT, "prepare", "--langs", "en-de", "--train", name, "--valid", "valid", *options])
    counts = formats.DATA.read(out)["pairs"]["train"]
    print(
        f"prepare, {kind}: {counts['read']:,} pairs ({counts['dropped']['duplicate']:,} duplicates) "
        f"in {run.seconds:.0f} s and {run.peak_mib:,.0f} MiB",
        flush=True,
    )
    return out


def repeat_shards(folder: Path, times: int) -> Path:
    """A prepared folder that holds each shard several times."""
    out = WORK / "repeated"
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(folder, out)
    manifest = formats.DATA.read(out)
    for copy, shard in itertools.product(range(1, times), list(manifest["shards"])):
        manifest["shards"].append({**shard, "name": f"{shard['name']}-{copy}"})
        for suffix in ("tokens.npy", "lengths.npy"):
            original, new = f"{shard['name']}.{suffix}", f"{shard['name']}-{copy}.{suffix}"
            shutil.copyfile(out / original, out / new)
            manifest["checksums"][new] = manifest["checksums"][original]
    manifest["corpora"][0]["kept"] *= times
    formats.DATA.write(out, manifest)
    return out


def time_first_step(folder: Path) -> None:
    """Time the first step with a tiny model, so that the time and the memory are those of the data."""
    pairs = formats.DATA.read(folder)["corpora"][0]["kept"]
    (WORK / "first-step.yaml").write_text(
        f"data: {{path: {folder.name}}}\n"
        "model: {encoder_layers: 1, decoder_layers: 1, d_model: 8, d_ff: 8, heads: 1}\n"
        "train: {batch_tokens: 25000, log_every: 1, valid_beam: 1}\n"
    )
    shutil.rmtree(WORK / "run", ignore_errors=True)
    for step, name in ((1, "starting"), (2, "resuming")):
        run = measure([*NMTKIT, "train", "first-step.yaml", f"train.max_steps={step}", "--out", "run"])
        seconds = next(when for when, line in run.lines if line.startswith(f"step {step}/"))
        print(
            f"{name} on {pairs:,} pairs: first step done after {seconds:.0f} s, in {run.peak_mib:,.0f} MiB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "corpora", nargs="+", metavar="PATH", help="as for `nmtkit prepare --langs en-de --train`"
    )
    parser.add_argument("--pairs", type=int, default=4_500_000)
    parser.add_argument("--kinds", nargs="+", choices=VOCABULARY, default=list(VOCABULARY))
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    read = (pair for path in arguments.corpora for pair in find_text(path, ("en", "de"), None).read())
    seeds = list(dict.fromkeys(filter(all, read)))
    write_varied("valid", seeds[:20], 20)
    write_varied("tenth", seeds[20:], arguments.pairs // 10)
    write_varied("whole", seeds[20:], arguments.pairs)

    print(machine())
    time_prepare("tenth", arguments.kinds[0])
    folders = [time_prepare("whole", kind) for kind in arguments.kinds]
    time_first_step(repeat_shards(folders[0], 8))


if __name__ == "__main__":
    main()
