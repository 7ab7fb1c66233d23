"""Translation speed: nmtkit and CTranslate2 on the same weights, alternately and in separate processes.

One workload is a trained Multi30k model on the validation set. The other is Transformer base with random
weights and 32,000 pieces, held to 28 tokens in and out. CTranslate2 first tries several settings, and the
rounds use its fastest. The trained model searches with its own beam margin, and is also timed over the whole
file without one.
"""

import argparse
import itertools
import json
import platform
import statistics
import sys
from pathlib import Path

import numpy as np
import sacrebleu
import torch
from common import NMTKIT, WORK, forward_flops, install, machine, matmul_rate, measure, pinned, spread

from nmtkit.models.registry import ModelConfig
from nmtkit.models.weights import ModuleWeights
from nmtkit.store.directions import Directions
from nmtkit.store.locate import find_model
from nmtkit.store.model import LoadedModel
from nmtkit.store.search_settings import SearchSettings
from nmtkit.system.hardware import core_count
from nmtkit.vocab import KINDS, Vocabulary

BASE_LENGTH = 28
BLEU_TOLERANCE = 0.2
WAYS = {
    "whole file": {"singly": False, "options": {}},
    "a sentence at a time": {"singly": True, "options": {}},
    "whole file, no margin": {"singly": False, "options": {"beam_margin": 1000, "length_penalty": 1}},
}
ONCE = Path(__file__).resolve().with_name("translate_once.py")


def make_base() -> tuple[Path, Path]:
    folder, text = WORK / "base", WORK / "base.txt"
    if not text.exists():
        rng = np.random.default_rng(0)
        words = ["".join(row) for row in rng.choice(list("abcdefghijklmnop"), (30_000, 5))]
        subwords = KINDS["bpe"].learn([" ".join(row) for row in rng.choice(words, (10_000, 20))], 32_000)
        whole = [word for word, ids in zip(words, subwords.encode(words), strict=True) if len(ids) == 1]
        torch.manual_seed(0)
        spec, vocabulary = ModelConfig.parse({}), Vocabulary({"": subwords})
        model = spec.build(vocabulary.sizes("a", "b"))
        model.output_weight.data[subwords.template.end] = 0  # so that it never wants to end
        directions = Directions.only("a", "b", subwords.template)
        search = SearchSettings(max_extra_tokens=0)
        LoadedModel(spec.dump(), ModuleWeights(model), vocabulary, directions, 250, 250, search).save(folder)
        text.write_text("".join(" ".join(row) + "\n" for row in rng.choice(whole, (64, BASE_LENGTH))))
    return folder, text


def run(python: Path | str, contender: str, job: dict) -> dict:
    measured = measure([python, ONCE, contender, json.dumps(job)])
    result = json.loads(measured.lines[-1][1])
    return result | {"rate": result["tokens"] / result["seconds"], "mib": measured.peak_mib}


def their_best(peer: Path, job: dict, references: list[str] | None) -> dict:
    """The job with the settings, found one at a time, at which CTranslate2 is fastest and loses no BLEU."""
    cores, fixed = core_count(), references is None
    search = dict.fromkeys(("min_decoding_length", "max_decoding_length"), BASE_LENGTH) if fixed else {}
    if job["singly"]:
        changes = [{"threads": {"intra_threads": count}, "search": search} for count in {1, cores}]
    else:
        threads, sizes = {"inter_threads": cores, "intra_threads": 1}, (32,) if fixed else (16, 32, 64)
        changes = [{"threads": threads, "search": search | {"max_batch_size": size}} for size in sizes]
    if platform.machine() == "x86_64":  # by itself it takes MKL, with packed weights, only on Intel
        changes.append({"environment": {"CT2_USE_MKL": "1", "CT2_PACKED_GEMM": "1"}})
    if not (fixed or job["options"]):  # the nearest that it has to a margin: waiting for fewer endings
        changes += [{"patience": 0.5}, {"patience": 0.25}]
    best, highest, least_bleu = job, 0.0, None
    for change in changes:
        result = run(peer, "ctranslate2", best | change)
        score = 0 if fixed else bleu(result, references)
        least_bleu = score - BLEU_TOLERANCE if least_bleu is None else least_bleu
        if result["rate"] > highest and score >= least_bleu:
            best, highest = best | change, result["rate"]
    return best


def bleu(result: dict, references: list[str]) -> float:
    return sacrebleu.corpus_bleu(result["texts"], [references]).score


def compare(peer: Path, job: dict, references: list[str] | None, rounds: int) -> str:
    best = their_best(peer, job, references)
    pairs = [(run(sys.executable, "nmtkit", job), run(peer, "ctranslate2", best)) for _ in range(rounds)]
    rates, memory = (
        [statistics.median(one[key] for one in side) for side in zip(*pairs, strict=True)]
        for key in ("rate", "mib")
    )
    cells = [
        f"{rates[0]:,.0f}",
        f"{rates[1]:,.0f}",
        spread([ours["rate"] / theirs["rate"] for ours, theirs in pairs]),
    ]
    cells.append(f"{memory[0]:,.0f} / {memory[1]:,.0f}")
    cells.append(f"patience {best.get('patience', 1)}" + ", MKL" * ("environment" in best))
    if references is None:  # at a fixed length the work is known: one row in the first step, and then four
        source, target = forward_flops(ModelConfig.parse({}).dump(), 32_000)
        work = ((BASE_LENGTH + 1) * source + (1 + 4 * BASE_LENGTH) * target) / BASE_LENGTH
        return " | ".join([*cells, f"{rates[0] * work / matmul_rate():.0%} of the fp32 product rate"])
    scores = (bleu(one, references) for one in pairs[0])
    return " | ".join([*cells, "BLEU {:.2f} / {:.2f}".format(*scores)])


def first_line(model: Path, rounds: int) -> str:
    """From the start of the process to its first line of output."""
    translating = ["sh", "-c", 'echo "Ein Hund rennt." | "$@"', "sh", *NMTKIT, "translate", "--model", model]
    commands = translating, [sys.executable, "-c", "import torch; print(flush=True)"]
    times = [[measure(command).lines[0][0] for command in commands] for _ in range(2 * rounds + 1)]
    return "first line after {:.2f} s; import torch takes {:.2f} s".format(*np.median(times, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a Multi30k de-en model. By default one is trained")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    peer = install("ctranslate2", [pinned("ctranslate2"), pinned("sentencepiece")])
    data = WORK / "data" / "multi30k-de-en"
    measure([*NMTKIT, "prepare" if arguments.model else "train", "multi30k-de-en"])
    trained = find_model(arguments.model or WORK / "runs" / "multi30k-de-en").resolve()
    references = (data / "valid.en").read_text(encoding="utf-8").splitlines()

    print(f"{machine()}, {matmul_rate() / 1e9:.0f} GFLOP/s in large products")
    print(first_line(trained, arguments.rounds))
    print("workload | tokens/s: nmtkit | CTranslate2 | ratio | peak MiB | its settings | notes", flush=True)
    workloads = (
        ("trained", trained, data / "valid.de", references, (1014, 1014)),
        ("base", *make_base(), None, (64, 6)),
    )
    for (name, model, text, wanted, lines), precision in itertools.product(workloads, ("fp32", "int8")):
        exported = WORK / f"exported-{name}-{precision}"
        measure(
            [
                *NMTKIT,
                "export",
                "ctranslate2",
                model,
                "--out",
                exported,
                *["--quantize", "int8"] * (precision == "int8"),
            ]
        )
        job = {"model": str(model), "exported": str(exported), "input": str(text), "precision": precision}
        for way in list(WAYS)[: 3 if wanted else 2]:
            settings = job | WAYS[way] | {"lines": lines[WAYS[way]["singly"]]}
            print(
                f"{name}, {precision}, {way} | {compare(peer, settings, wanted, arguments.rounds)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
