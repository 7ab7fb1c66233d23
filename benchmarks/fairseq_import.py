"""A model that the real fairseq has trained, in fairseq and after `nmtkit import fairseq`.

fairseq runs in an environment of its own, from conda-forge, which needs micromamba. It trains a small
Transformer on Multi30k. Both tools then translate the start of test2016.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from common import NMTKIT, WORK, machine, measure, spread
from sacremoses import MosesTokenizer

from nmtkit import Translator
from nmtkit.data.corpora.catalog import CORPORA
from nmtkit.data.corpora.named import corpus_texts
from nmtkit.decoding.decoder import Decoder
from nmtkit.decoding.runtime import Runtime
from nmtkit.recipe.texts import mirror_folder
from nmtkit.translation.seq2seq.likelihood import token_log_probs

FOLDER = WORK / "fairseq"
LANGUAGES = "de", "en"
LINES = 500
TRAINING = """--arch transformer --share-all-embeddings --encoder-layers 2 --decoder-layers 2
--encoder-embed-dim 128 --encoder-ffn-embed-dim 256 --encoder-attention-heads 4 --decoder-attention-heads 4
--encoder-normalize-before --decoder-normalize-before --dropout 0 --optimizer adam --lr 3e-3
--lr-scheduler inverse_sqrt --warmup-updates 100 --max-tokens 1024 --no-epoch-checkpoints --num-workers 0
--disable-validation --save-dir checkpoints"""
# fairseq prints four decimals, in base 2, which is within 4e-5 of the natural logarithm.
NATS_PER_BIT = 0.6931471805599453


def install() -> Path:
    environment = WORK / "fairseq-environment"
    if not (environment / "bin" / "fairseq-train").exists():
        packages = "fairseq=0.12.3", "pytorch=*=cpu*"
        command = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
        subprocess.run([*command, "--prefix", environment, *packages], check=True)
    return environment / "bin"


def fairseq(programs: Path, name: str, arguments: str) -> list[str | Path]:
    """Since torch 2.6, fairseq cannot load its own checkpoints without this variable."""
    return ["env", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1", programs / f"fairseq-{name}", *arguments.split()]


def write_lines(name: str, lines: list[str]) -> None:
    (FOLDER / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def prepare(programs: Path) -> None:
    """As fairseq's examples do it: Moses, subword-nmt and `fairseq-preprocess`."""
    with tempfile.TemporaryDirectory() as scratch:
        texts = corpus_texts(CORPORA["multi30k-de-en"], mirror_folder(), Path(scratch), verify=True)
        splits = {"train": list(texts.train[0].read()), "test": list(texts.test.read())[:LINES]}
    tokenized = {}
    for side, language in enumerate(LANGUAGES):
        tokenizer = MosesTokenizer(language)
        write_lines(f"raw.{language}", [pair[side] for pair in splits["test"]])
        for split, pairs in splits.items():
            lines = [
                tokenizer.tokenize(pair[side], aggressive_dash_splits=True, return_str=True) for pair in pairs
            ]
            tokenized[f"{split}.{language}"] = lines
    write_lines("both", tokenized["train.de"] + tokenized["train.en"])
    subword_nmt = Path(sys.executable).with_name("subword-nmt")
    measure([subword_nmt, "learn-bpe", "-s", "3000", "-i", "both", "-o", "codes"], FOLDER)
    for name, lines in tokenized.items():
        write_lines("tokenized", lines)
        measure([subword_nmt, "apply-bpe", "-c", "codes", "-i", "tokenized", "-o", name], FOLDER)
    options = "-s de -t en --trainpref train --validpref test --testpref test --joined-dictionary"
    measure(fairseq(programs, "preprocess", options), FOLDER)


def generate(programs: Path, beam: int) -> tuple[dict[str, dict[int, str]], float, float]:
    """fairseq's lines by their letter and number, its seconds of decoding, and those of the whole command."""
    options = f"data-bin --path checkpoints/checkpoint_last.pt --beam {beam} --max-len-a 2 --max-len-b 50"
    run = measure(fairseq(programs, "generate", f"{options} --batch-size 128"), FOLDER)
    lines: dict[str, dict[int, str]] = {"H": {}, "P": {}}
    seconds = 0.0
    for _, line in run.lines:
        if found := re.fullmatch(r"([HP])-(\d+)\t(?:.*\t)?(.*)", line):
            lines[found[1]][int(found[2])] = found[3]
        elif found := re.search(r"\(([\d.]+) sentences/s", line):
            seconds = LINES / float(found[1])
    return lines, seconds, run.seconds


def compare_outputs(programs: Path, sources: list[str]) -> None:
    theirs, _, _ = generate(programs, beam=1)
    decoder = Decoder.load([FOLDER / "imported"], Runtime("cpu"))
    subwords = decoder.target_subwords
    outputs = [list(map(subwords.pieces.index, theirs["H"][number].split())) for number in range(LINES)]
    translator = Translator.load(FOLDER / "imported", beam=1, protect=False, split="none")
    same = cut = 0
    for (ours,), ids in zip(translator.hypotheses(sources), outputs, strict=True):
        # fairseq's length limit follows the longest source of a batch, so it cuts a loop off later.
        is_cut = any(warning.kind == "cut off" for warning in ours.warnings)
        cut += is_cut
        same += ours.text == subwords.decode(ids[: len(ours.tokens)] if is_cut else ids)
    pairs = list(zip(decoder.source_subwords.encode(sources), outputs, strict=True))
    difference = max(
        abs(own - float(printed) * NATS_PER_BIT)
        for number, log_probs in enumerate(token_log_probs(decoder, pairs))
        for own, printed in zip(log_probs, theirs["P"][number].split(), strict=True)
    )
    print(
        f"greedy: {same} of {LINES} lines are the same. {cut} loop, and are compared up to our length limit"
    )
    print(f"the tokens' log-probabilities are within {difference:.1e}")


def compare_speed(programs: Path, rounds: int) -> None:
    command = [*NMTKIT, "translate", "--model", "imported", "raw.de", "--beam", "5"]
    runs = [(measure(command, FOLDER).seconds, *generate(programs, beam=5)[1:]) for _ in range(rounds)]
    ours, decoding, whole = runs[-1]
    print(f"beam 5: nmtkit {ours:.1f} s, fairseq-generate {whole:.1f} s with {decoding:.1f} s of decoding")
    print(f"our whole command against fairseq's: {spread([whole / ours for ours, _, whole in runs])}")
    print(f"our whole command against its decoding alone: {spread([part / ours for ours, part, _ in runs])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--updates", type=int, default=800)
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    programs = install()
    if not (FOLDER / "data-bin").exists():
        prepare(programs)
    measure(fairseq(programs, "train", f"data-bin {TRAINING} --max-update {arguments.updates}"), FOLDER)
    files = "checkpoints/checkpoint_last.pt", "--data", "data-bin", "--bpe-codes", "codes"
    measure([*NMTKIT, "import", "fairseq", *files, "--out", "imported"], FOLDER)
    print(machine())
    compare_outputs(programs, (FOLDER / "raw.de").read_text("utf-8").splitlines())
    if arguments.rounds:
        compare_speed(programs, arguments.rounds)


if __name__ == "__main__":
    main()
