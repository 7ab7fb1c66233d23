"""Measure `nmtkit clean`: its scores against people's labels, its speed, and the BLEU that it wins back.

Files go to benchmarks/scratch, or to NMTKIT_BENCH_DIR. docs/tasks/cleaning.md has the figures.
"""

import argparse
import itertools
import random
import string
import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sacrebleu
from common import NMTKIT, WORK, machine, measure
from numpy.typing import ArrayLike

from nmtkit.formats.lines import read_lines

FOLDER = WORK / "cleaning"
METHODS = {
    "rules": [],
    "similarity": ["--metric", "similarity"],
    "model": ["--model", "MODEL"],
}
NOISE_SHARE = 0.3
NOISE_KINDS = (
    "misaligned",
    "wrong language",
    "copy",
    "mojibake",
    "truncated",
    "shuffled words",
    "boilerplate",
    "near-duplicate",
)
BOILERPLATE = (
    ("Startseite | Über uns | Kontakt | Seite {}", "Home | About us | Contact | Page {}"),
    ("Copyright {} Alle Rechte vorbehalten.", "Copyright {} All rights reserved."),
    ("Klicken Sie hier, um das Bild zu vergrößern.", "Click here to enlarge the picture."),
    ("Diese Website verwendet Cookies.", "This website uses cookies."),
    ("https://example.org/de/fotos/{}.html", "https://example.org/en/photos/{}.html"),
    ('<div class="foto"><img src="{}.jpg"></div>', '<div class="photo"><img src="{}.jpg"></div>'),
)

Pair = tuple[str, str]


class Scored(NamedTuple):
    method: str
    label: str
    score: float
    is_rejected: bool


def nmtkit(*arguments: str | Path) -> None:
    subprocess.run([*NMTKIT, *map(str, arguments)], check=True)


def write_pairs(prefix: Path, languages: list[str], pairs: list[Pair]) -> None:
    for side, language in enumerate(languages):
        Path(f"{prefix}.{language}").write_text("".join(f"{pair[side]}\n" for pair in pairs))


def rejected_reasons(folder: Path) -> dict[int, str]:
    """The reason for each rejected pair, by its index."""
    rows = (line.split("\t") for line in list(read_lines(folder / "rejected.tsv"))[1:])
    return {int(row[0]) - 1: row[1] for row in rows}


def auc(good: ArrayLike, bad: ArrayLike) -> float:
    """The chance that a good pair scores above a bad one. A tie counts half."""
    return float(np.mean(np.sign(np.subtract.outer(good, bad))) + 1) / 2


def scored_rows(path: Path, arguments: argparse.Namespace) -> list[Scored]:
    """Each method's judgement of each pair of a labelled file."""
    rows = [line.split("\t") for line in read_lines(path)]
    write_pairs(FOLDER / "crawl", arguments.langs.split("-"), [(row[0], row[1]) for row in rows])
    scored = [Scored("Bicleaner", row[2], float(row[3]), is_rejected=False) for row in rows]
    out = FOLDER / "crawl-cleaned"
    for method, flags in METHODS.items():
        flags = [arguments.model if flag == "MODEL" else flag for flag in flags]
        nmtkit("clean", FOLDER / "crawl", "--langs", arguments.langs, "--out", out, *flags)
        rejected = rejected_reasons(out)
        for index, score in enumerate(np.loadtxt(out / "scores.txt")):
            scored.append(Scored(method, rows[index][2], score, index in rejected))
    return scored


def labels(arguments: argparse.Namespace) -> None:
    """ParaCrawl's human evaluations: source, target, label and Bicleaner's score, with tabs between."""
    by_file = {path.name: scored_rows(path, arguments) for path in arguments.files}
    by_file["all files"] = [row for rows in by_file.values() for row in rows]
    for name, rows in by_file.items():
        for method in ("Bicleaner", *METHODS):
            good = [row for row in rows if row.method == method and row.label in ("V", "F")]
            bad = [row for row in rows if row.method == method and row.label in ("A", "L")]
            print(
                f"{name}, {method}: AUC {auc([row.score for row in good], [row.score for row in bad]):.3f}, "
                f"rejected {np.mean([row.is_rejected for row in good]):.1%} of good pairs "
                f"and {np.mean([row.is_rejected for row in bad]):.1%} of bad ones"
            )


def speed(arguments: argparse.Namespace) -> None:
    """Time the whole command on a corpus that is repeated up to the wanted size.

    Each repetition starts its sentences with a word of its own, so that they are no duplicates.
    """
    pairs = list(zip(*map(read_lines, arguments.files), strict=True))
    words = ("".join(letters) for letters in itertools.product(string.ascii_uppercase, repeat=2))
    repeated = ((f"{word} {source}", f"{word} {target}") for word in words for source, target in pairs)
    write_pairs(
        FOLDER / "large", arguments.langs.split("-"), list(itertools.islice(repeated, arguments.pairs))
    )
    command = [*NMTKIT, "clean", FOLDER / "large", "--langs", arguments.langs, "--out", FOLDER / "timed"]
    result = measure(command)
    rate = arguments.pairs / result.seconds
    print(f"{rate:,.0f} pairs a second, {result.peak_mib:,.0f} MiB at the peak, on {machine()}")


def noisy_pair(kind: str, triples: list[tuple[str, str, str]], rng: random.Random) -> Pair:
    """A German-English pair with one kind of noise, made from a German, English and French triple."""
    german, english, french = rng.choice(triples)
    while kind == "mojibake" and german.isascii():
        german, english, french = rng.choice(triples)
    pair = [german, english]
    side = rng.randrange(2)
    words = pair[side].split()
    if kind == "misaligned":
        pair[side] = rng.choice(triples)[side]
    elif kind == "wrong language":
        pair[side] = french
    elif kind == "copy":
        pair[side] = pair[1 - side]
    elif kind == "mojibake":
        pair = [text.encode().decode("cp1252", errors="replace") for text in pair]
    elif kind == "truncated":
        pair[side] = " ".join(words[: max(1, round(len(words) * rng.uniform(0.3, 0.7)))])
    elif kind == "shuffled words":
        pair[side] = " ".join(rng.sample(words, len(words)))
    elif kind == "boilerplate":
        number = rng.randrange(1990, 2030)
        texts = [text.format(number) for text in rng.choice(BOILERPLATE)]
        for replaced in rng.choice([[side], [0, 1]]):
            pair[replaced] = texts[replaced]
    else:
        pair = [text.lower().rstrip(".") for text in pair]
    return pair[0], pair[1]


def with_noise(multi30k: Path, split: str, seed: int) -> list[tuple[str, Pair]]:
    """All of a split's pairs, shuffled together with generated noise. Each comes with its kind."""
    rng = random.Random(seed)
    sides = [read_lines(multi30k / f"{split}.{language}.gz") for language in ("de", "en", "fr")]
    triples = [tuple(" ".join(text.split()) for text in triple) for triple in zip(*sides, strict=True)]
    count = round(len(triples) * NOISE_SHARE / (1 - NOISE_SHARE))
    kinds = [NOISE_KINDS[index % len(NOISE_KINDS)] for index in range(count)]
    rows = [("original", triple[:2]) for triple in triples]
    rows += [(kind, noisy_pair(kind, triples, rng)) for kind in kinds]
    rng.shuffle(rows)
    return rows


def trained_bleu(name: str, text: Path, multi30k: Path, seed: int) -> float:
    """Train the quick recipe on a text, and score it on test2016. A finished run is not repeated."""
    data = FOLDER / f"data-{name}"
    run = FOLDER / f"run-{name}-{seed}"
    output = FOLDER / f"test-{name}-{seed}.en"
    if not output.exists():
        splits = ["--train", text, "--valid", multi30k / "val"]
        nmtkit("prepare", "--langs", "de-en", *splits, "--vocab-size", "4000", "--out", data)
        overrides = ["data.corpus=null", f"data.path={data}", f"train.seed={seed}"]
        nmtkit("train", "multi30k-de-en-quick", *overrides, "--threads", "1", "--out", run)
        source = "\n".join(read_lines(multi30k / "test_2016_flickr.de.gz")).encode()
        command = [*NMTKIT, "translate", "--model", run, "--threads", "1"]
        output.write_bytes(subprocess.run(command, input=source, stdout=subprocess.PIPE, check=True).stdout)
    references = list(read_lines(multi30k / "test_2016_flickr.en.gz"))
    return sacrebleu.corpus_bleu(list(read_lines(output)), [references]).score


def bleu(arguments: argparse.Namespace) -> None:
    """Train on the original, the noisy and the cleaned text. The noisy text's model does the cleaning."""
    rows = with_noise(arguments.multi30k, "train", seed=1)
    write_pairs(FOLDER / "noisy", ["de", "en"], [pair for _, pair in rows])
    totals = Counter(kind for kind, _ in rows)
    for seed in arguments.seeds:
        original = trained_bleu("original", arguments.multi30k / "train", arguments.multi30k, seed)
        noisy = trained_bleu("noisy", FOLDER / "noisy", arguments.multi30k, seed)
        out = FOLDER / "cleaned"
        nmtkit(
            "clean",
            FOLDER / "noisy",
            "--langs",
            "de-en",
            "--out",
            out,
            "--model",
            FOLDER / f"run-noisy-{seed}",
        )
        rejected = Counter(rows[index][0] for index in rejected_reasons(out))
        print("Rejected:", ", ".join(f"{kind} {rejected[kind] / totals[kind]:.1%}" for kind in totals))
        cleaned = trained_bleu("cleaned", out / "kept", arguments.multi30k, seed)
        print(
            f"Seed {seed}: BLEU {original:.2f} original, {noisy:.2f} noisy, {cleaned:.2f} cleaned", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("labels", help="compare scores.txt with people's labels")
    command.add_argument("files", nargs="+", type=Path)
    command.add_argument("--langs", default="en-de")
    command.add_argument("--model", default="google-t5/t5-small")
    command.set_defaults(run=labels)
    command = commands.add_parser("speed", help="time the rules")
    command.add_argument("files", nargs=2, type=Path)
    command.add_argument("--langs", default="en-de")
    command.add_argument("--pairs", type=int, default=500_000)
    command.set_defaults(run=speed)
    command = commands.add_parser("bleu", help="train on Multi30k as it is, with noise, and cleaned")
    command.add_argument("multi30k", type=Path, help="the folder of its published .gz files")
    command.add_argument("--seeds", nargs="+", type=int, default=[1])
    command.set_defaults(run=bleu)
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    arguments.run(arguments)


if __name__ == "__main__":
    main()
