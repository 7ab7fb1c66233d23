"""One contender's timing of one job, as a line of JSON. It is run by translate_speed.py, in its own process.

Each starts from raw text and ends with it. Loading the model, and one sentence to warm up, are not timed.
"""

import functools
import json
import os
import sys
import time
from pathlib import Path


def nmtkit(job):
    import nmtkit

    translator = nmtkit.Translator.load(job["model"], device="cpu", precision=job["precision"])
    search = functools.partial(translator.hypotheses, beam=4, **job["options"])
    return lambda lines: [(best.text, len(best.tokens)) for (best,) in search(lines)]


def ctranslate2(job):
    os.environ.update(job.get("environment", {}))
    import ctranslate2
    import sentencepiece

    pieces = sentencepiece.SentencePieceProcessor(f"{job['exported']}/sentencepiece.model")
    kind = {"fp32": "float32", "int8": "int8"}[job["precision"]]
    translator = ctranslate2.Translator(job["exported"], compute_type=kind, **job["threads"])
    search = job["search"] | {"patience": job.get("patience", 1)}

    def translate(lines):
        results = translator.translate_batch(pieces.encode(lines, out_type=str), beam_size=4, **search)
        return [(pieces.decode(one.hypotheses[0]), len(one.hypotheses[0])) for one in results]

    return translate


def main():
    job = json.loads(sys.argv[2])
    translate = {"nmtkit": nmtkit, "ctranslate2": ctranslate2}[sys.argv[1]](job)
    lines = Path(job["input"]).read_text(encoding="utf-8").splitlines()[: job["lines"]]
    translate(lines[:1])
    start = time.perf_counter()
    outputs = [translate([line])[0] for line in lines] if job["singly"] else translate(lines)
    seconds = time.perf_counter() - start
    texts, lengths = zip(*outputs, strict=True)
    print(json.dumps({"seconds": seconds, "texts": texts, "tokens": sum(lengths)}))


if __name__ == "__main__":
    main()
