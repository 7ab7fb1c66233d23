"""The neural metrics beside their makers' packages, and against people's scores.

python benchmarks/neural_metrics.py peers mqm-ted.en-de.tsv.gz PYTHON [SEGMENTS]
python benchmarks/neural_metrics.py similarity mlqe.ro-en.dev.tsv.gz...
python benchmarks/neural_metrics.py report newstest2013.en newstest2013.de

PYTHON is that of an environment with unbabel-comet and bert-score. Times include loading the model, and not
Python's imports. docs/tasks/scoring.md and docs/tasks/reviewing.md have the figures.
"""

import csv
import json
import logging
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import sacrebleu
from common import WORK, machine

import nmtkit.metrics.comet  # so that no timing includes the imports
from nmtkit.formats.lines import read_lines
from nmtkit.metrics.registry import MetricOptions, find_metric
from nmtkit.scoring.base import Batch

FOLDER = WORK / "metrics"
PEER = Path(__file__).with_name("metrics_peer.py")
KIWI_ROWS = 200  # it reads the texts joined, so it is only compared for its scores


def read_table(path):
    return list(csv.DictReader(read_lines(Path(path)), delimiter="\t", quoting=csv.QUOTE_NONE))


def ours(name, model, rows, precision):
    references = [[row["reference"] for row in rows]] if "reference" in rows[0] else []
    batch = Batch([row["translation"] for row in rows], references, [row["source"] for row in rows])
    start = time.perf_counter()
    scores = find_metric(name, MetricOptions(model=model, precision=precision)).segment_scores(batch)
    return scores, time.perf_counter() - start


def correlation(scores, rows):
    return np.corrcoef(scores, [float(row["score"]) for row in rows])[0, 1]


def peers(path, python, segments=None):
    by_system = defaultdict(list)
    for row in read_table(path):
        by_system[row["system"]].append(row)
    everything = [row for own in by_system.values() for row in own[: segments and int(segments)]]
    if not (FOLDER / "kiwi").exists():
        subprocess.run([python, PEER, "build", FOLDER], check=True, capture_output=True)
    print(f"{len(by_system)} systems, {len(everything):,} translations, on {machine()}")
    for name, model, rows, precisions in (
        ("comet", str(FOLDER / "kiwi"), everything[:KIWI_ROWS], ["fp32"]),
        ("bertscore", "google-bert/bert-base-multilingual-cased", everything, ["fp32", "int8"]),
        ("comet", str(FOLDER / "comet"), everything, ["fp32"]),
    ):
        named = [{"src": row["source"], "mt": row["translation"], "ref": row["reference"]} for row in rows]
        (FOLDER / "rows.json").write_text(json.dumps(named))
        output = subprocess.run(
            [python, PEER, name, model, FOLDER / "rows.json"], check=True, capture_output=True
        )
        theirs = json.loads(output.stdout.splitlines()[-1])
        for precision in precisions:
            scores, seconds = ours(name, model, rows, precision)
            print(
                f"{Path(model).name}, {precision}: {seconds:.1f} s against {theirs['seconds']:.1f} s; "
                f"the largest difference {np.abs(scores - theirs['scores']).max():.1e}; "
                f"r with theirs {np.corrcoef(scores, theirs['scores'])[0, 1]:.5f}; "
                f"r with people {correlation(scores, rows):.4f}",
                flush=True,
            )


def similarity(*paths):
    for path in paths:
        rows = read_table(path)
        for precision in ("int8", "fp32"):
            scores, seconds = ours("similarity", None, rows, precision)
            print(f"{Path(path).name}, {precision}: r {correlation(scores, rows):.3f}, {seconds:.1f} s")


def report(sources, references):
    logging.disable(logging.WARNING)
    translator = nmtkit.Translator.load("google-t5/t5-small", langs="en-de", precision="int8")
    found = translator.translate(read_lines(Path(sources)), report=FOLDER / "report.tsv", force=True)
    wanted = list(read_lines(Path(references)))
    rows = csv.DictReader(read_lines(FOLDER / "report.tsv"), dialect=csv.excel_tab)
    order = [int(row["location"].split()[-1]) - 1 for row in rows]
    fifth = len(order) // 5
    for name, part in (("the most doubtful fifth", order[:fifth]), ("the rest", order[fifth:])):
        score = sacrebleu.corpus_chrf([found[index] for index in part], [[wanted[index] for index in part]])
        by_line = [sacrebleu.sentence_chrf(found[index], [wanted[index]]).score for index in part]
        print(f"{name}: chrF {score.score:.2f}, or {np.mean(by_line):.2f} as the mean of its lines")


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    {"peers": peers, "similarity": similarity, "report": report}[sys.argv[1]](*sys.argv[2:])
