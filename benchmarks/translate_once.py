"""One tool's timing of one job. translate_speed.py runs it in that tool's own environment.

The job is JSON on standard input, and the result is JSON on standard output. Both tools start from raw text
and end with it. Loading the model, and one sentence to warm up, are not timed.
"""

import json
import re
import sys
import time
from pathlib import Path


def nmtkit(job):
    import nmtkit

    translator = nmtkit.Translator.load(job["model"], device="cpu", langs="en-de", **job["load"])
    return lambda lines: translator.translate(lines, split="none", protect=False, **job["search"])


def ctranslate2(job):
    import ctranslate2
    import sentencepiece

    pieces = sentencepiece.SentencePieceProcessor(f"{job['model']}/spiece.model")
    translator = ctranslate2.Translator(job["model"], **job["load"])

    def translate(lines):
        prefixed = [f"translate English to German: {line}" for line in lines]
        sources = [[*source, "</s>"] for source in pieces.encode(prefixed, out_type=str)]
        results = translator.translate_batch(sources, **job["search"])
        return [pieces.decode(result.hypotheses[0]) for result in results]

    return translate


def main():
    job = json.load(sys.stdin)
    translate = {"nmtkit": nmtkit, "ctranslate2": ctranslate2}[job["tool"]](job)
    lines = job["lines"]
    translate(["Hello."])
    start = time.perf_counter()
    texts = [translate([line])[0] for line in lines] if job["singly"] else translate(lines)
    seconds = time.perf_counter() - start
    peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    json.dump({"rate": len(lines) / seconds, "mib": peak_kib / 1024, "texts": texts}, sys.stdout)


if __name__ == "__main__":
    main()
